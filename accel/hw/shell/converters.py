"""The pins of a chip that runs its own loop: a sample timer, counts in and counts out."""

from amaranth import Cat, Const, Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.hw.converters import ConverterRows
from accel.hw.core.beat import named
from accel.hw.core.scalar import written_layout
from accel.hw.shell.stream import sample_signature
from accel.isa.machine import Machine


def converter_members(rows: ConverterRows) -> dict[str, wiring.Member]:
    return {
        "enable": In(1),
        "sensor": In(len(rows.state) * rows.sensor.bits),
        "sampled": Out(1),
        "actuator": Out(len(rows.rest_levels) * rows.actuator.bits),
        "actuator_valid": Out(1),
        "past_limits": Out(1),
    }


def rest_counts(rows: ConverterRows) -> int:
    """Return the ``actuator`` port at rest."""
    count = rows.actuator
    return sum(
        (level ^ count.sign_mask) << at * count.bits for at, level in enumerate(rows.rest_levels)
    )


class Converters(wiring.Component):
    """Offers the sensors' counts once a period, and holds the counts that each step answers with.

    The program does all the arithmetic. While the loop is not running, the actuators rest.

    Members
    -------
    enable : In(1)
        The loop runs while this is high and the stream port is on.
    written : In
        The core's writes to scalar memory, among which are the actuators' levels.
    """

    def __init__(self, machine: Machine, rows: ConverterRows) -> None:
        self._machine, self._rows = machine, rows
        members = converter_members(rows)
        members["actuator"] = Out(members["actuator"].shape, init=rest_counts(rows))
        super().__init__(
            members
            | {"samples": Out(sample_signature(rows)), "written": In(written_layout(machine))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        samples, running = self.samples, Signal()
        # A step that was under way when the loop stopped must end before it starts again.
        m.d.sync += running.eq(self.enable & samples.enabled & (running | samples.free))
        m.d.comb += [samples.paused.eq(~running), self.sampled.eq(samples.ready)]
        self._offer(m, running)
        self._follow(m, running)
        return m

    def _offer(self, m: Module, running: Signal) -> None:
        rows, samples, count = self._rows, self.samples, self._rows.sensor
        # It counts down to -1, so that its sign is the tick.
        wait = Signal(signed(rows.period_cycles.bit_length() + 1), name="wait_cycles", init=-1)
        due, tick = Signal(), named(m, wait[-1], "tick")
        m.d.sync += [wait.eq(wait - 1), due.eq(tick | due & ~samples.ready)]
        with m.If(tick):
            m.d.sync += wait.eq(rows.period_cycles - 2)
        with m.If(~running):
            m.d.sync += [wait.eq(-1), due.eq(0)]
        m.d.comb += samples.valid.eq(due & running)
        *levels, sensed = samples.payload.words
        for at, word in enumerate(levels):
            level = self.sensor.word_select(at, count.bits) ^ count.sign_mask
            m.d.comb += word.eq(Cat(Const(0, count.shift_bits), level))
        m.d.comb += sensed.eq(1 << self._machine.format.frac_bits)

    def _follow(self, m: Module, running: Signal) -> None:
        """All counts change together, when the last is written. Steps from the bus move none."""
        rows, written, count = self._rows, self.written, self._rows.actuator
        awaited = Signal()
        writes = named(m, written.valid & awaited, "writes")
        newest = named(m, written.word[count.shift_bits :][: count.bits] ^ count.sign_mask, "count")
        *first_rows, last_row = rows.actuator_levels
        staged = [Signal(count.bits, name=f"staged_{at}") for at in range(len(first_rows))]
        for row, held in zip(first_rows, staged, strict=True):
            with m.If(writes & (written.row == row)):
                m.d.sync += held.eq(newest)
        with m.If(writes & (written.row == rows.past_limits)):
            m.d.sync += self.past_limits.eq(written.word[self._machine.format.frac_bits])
        m.d.sync += self.actuator_valid.eq(0)
        with m.If(self.samples.ready):
            m.d.sync += awaited.eq(1)
        with m.If(writes & (written.row == last_row)):
            m.d.sync += [self.actuator.eq(Cat(*staged, newest)), self.actuator_valid.eq(1)]
            m.d.sync += awaited.eq(0)
        # A converter that loads on the pulse must get the rest action too, and so after a reset.
        was_running = Signal(init=1)
        m.d.sync += was_running.eq(running)
        with m.If(~running):
            m.d.sync += [self.actuator.eq(rest_counts(rows)), self.actuator_valid.eq(was_running)]
            m.d.sync += [self.past_limits.eq(0), awaited.eq(0)]
