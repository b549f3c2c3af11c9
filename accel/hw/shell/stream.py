"""The stream port: it copies a sample into scalar memory, starts a step and offers the action."""

from amaranth import Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.build import Build, SampleRows
from accel.hw.converters import ConverterRows
from accel.hw.core.arithmetic import one_of
from accel.hw.core.beat import named
from accel.hw.shell.link import command_signature
from accel.isa.codes import Flag, Space
from accel.isa.instruction import BUS_BITS
from accel.isa.machine import Machine

# iCE40 block RAM reads 0 for about 3 µs after configuration, which is 36 cycles at 12 MHz. This
# covers that time at any clock that an iCE40 can give the core, several times over. A power of 2.
POWER_UP_CYCLES = 512


def sample_layout(rows: SampleRows) -> data.ArrayLayout:
    """Return ``s_axis_tdata``: the state's words from bit 0 up, then the reward."""
    return data.ArrayLayout(BUS_BITS, len(rows.state) + 1)


def sample_signature(rows: SampleRows) -> wiring.Signature:
    """Return a stream of samples. The sample timer's has three more members.

    Members
    -------
    enabled, free : In(1)
        The port is on; it could take a sample at once.
    paused : Out(1)
        The actuators rest, so the next sample is treated as the first after a reset.
    """
    sample = data.StructLayout({"words": sample_layout(rows), "flags": len(Flag)})
    if not isinstance(rows, ConverterRows):
        return stream.Signature(sample)
    timed = {"enabled": In(1), "free": In(1), "paused": Out(1)}
    return wiring.Signature({**stream.Signature(sample).members, **timed})


def stream_members(rows: SampleRows) -> dict[str, wiring.Member]:
    return {"samples": In(sample_signature(rows)), "actions": Out(stream.Signature(0))}


class StreamPort(wiring.Component):
    """Passes the command of ``bus`` on, and puts in its own while it has a sample.

    Members
    -------
    samples : In
        Ready once the whole sample has been copied.
    actions : Out
        Offered after each step that this port started. No step starts until it is taken.
    busy, bus_busy : In(1)
        A step is under way; the bus has a request that may need the core.
    done, action_valid : In(1)
        The core's.
    """

    def __init__(self, build: Build) -> None:
        assert build.stream
        self._build, self._rows = build, build.stream
        command = command_signature(build.machine)
        super().__init__(
            {
                **stream_members(build.stream),
                "bus": In(command),
                "command": Out(command),
                **dict.fromkeys(("enabled", "busy", "bus_busy", "done", "action_valid"), In(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        command, samples, actions = self.command, self.samples, self.actions
        m.submodules.feeder = feeder = Feeder(self._build.machine, self._rows)
        words = feeder.writes
        after_reset = Signal(init=1)
        streamed = Signal()
        offered = named(m, samples.valid & self.enabled, "offered")
        free = ~(self.busy | self.bus_busy | actions.valid)
        if self._build.contents:
            free &= _powered_up(m)
        wiring.connect(m, wiring.flipped(self.bus), wiring.flipped(command))
        m.d.comb += [
            feeder.take.eq(offered & free),
            feeder.after_reset.eq(after_reset),
            feeder.sample.eq(samples.payload.words),
            words.ready.eq(command.ready),
            command.claim.eq(self.bus.claim | feeder.take),
        ]
        with m.If(words.valid):
            m.d.comb += [command.word.eq(words.payload.word), command.store.eq(1)]
            with m.If(words.ready):
                m.d.comb += [
                    *(command.aim.eq(1), command.access.eq(1), command.write.eq(1)),
                    *(command.space.eq(Space.SCALAR), command.lane.eq(0)),
                    command.row.eq(words.payload.row),
                ]
        with m.Elif(samples.ready):
            first = Mux(after_reset, int(Flag.FIRST), 0)
            m.d.comb += [command.start.eq(1), command.flags.eq(samples.payload.flags | first)]
        with m.Elif(offered & self.busy):
            m.d.comb += command.late.eq(1)

        # A host that writes to memory has taken charge of what it holds.
        with m.If(command.start | self.bus.store & ~words.valid):
            m.d.sync += after_reset.eq(0)
        if isinstance(self._rows, ConverterRows):
            m.d.comb += [samples.enabled.eq(self.enabled), samples.free.eq(free)]
            with m.If(samples.paused):
                m.d.sync += after_reset.eq(1)
        m.d.sync += [
            samples.ready.eq(words.valid & words.ready & words.payload.last),
            streamed.eq(feeder.take | streamed & ~self.done),
            actions.valid.eq(streamed & self.action_valid | actions.valid & ~actions.ready),
        ]
        return m


def _powered_up(m: Module) -> Signal:
    """Count from configuration, not from reset, so that a later reset costs no wait."""
    cycles = Signal(range(POWER_UP_CYCLES + 1), name="power_up_cycles", reset_less=True)
    powered_up = named(m, cycles[-1], "powered_up")
    with m.If(~powered_up):
        m.d.sync += cycles.eq(cycles + 1)
    return powered_up


class Feeder(wiring.Component):
    """After ``take``, offers the words of ``sample`` one a cycle. ``sample`` holds meanwhile.

    A reset puts the rest action on the pins but leaves memory alone. While ``after_reset``, the
    rest action is therefore written first, so that the rate limit starts from what was applied.
    """

    def __init__(self, machine: Machine, rows: SampleRows) -> None:
        self._machine, self._rows = machine, rows
        write = data.StructLayout({"row": machine.address_bits, "word": BUS_BITS, "last": 1})
        super().__init__(
            {
                "take": In(1),
                "after_reset": In(1),
                "sample": In(sample_layout(rows)),
                "writes": Out(stream.Signature(write)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        machine, writes = self._machine, self.writes
        rows = (*self._rows.action, *self._rows.state, self._rows.reward)
        words = (*(Const(word, BUS_BITS) for word in machine.rest_action), *self.sample)
        position = Signal(len(rows))  # one-hot
        m.d.comb += [
            writes.payload.row.eq(one_of(zip(position, rows, strict=True))),
            writes.payload.word.eq(one_of(zip(position, words, strict=True))),
            writes.payload.last.eq(position[-1]),
        ]
        with m.If(self.take):
            first = Mux(self.after_reset, 1, 1 << machine.actions)
            m.d.sync += [writes.valid.eq(1), position.eq(first)]
        with m.Elif(writes.valid & writes.ready):
            m.d.sync += [writes.valid.eq(~writes.payload.last), position.eq(position << 1)]
        return m
