"""The programmable core: sequencer, lanes and scalar unit, behind a bus-neutral interface."""

from itertools import pairwise

from amaranth import (
    Cat,
    DomainRenamer,
    Elaboratable,
    EnableInserter,
    Module,
    Mux,
    Signal,
    Value,
    signed,
)
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.build import Contents
from accel.hw.core.beat import AWAKE, beat_layout, delay, is_any, named, pipe
from accel.hw.core.counters import Counters, counters_layout
from accel.hw.core.decoder import Decoder
from accel.hw.core.lane import Lane
from accel.hw.core.noise import Noise
from accel.hw.core.scalar import ScalarUnit, written_members
from accel.hw.core.sequencer import Sequencer, program_write_layout
from accel.isa.codes import (
    CAP_CONDITIONS,
    FLAG_CONDITIONS,
    RANDOM_OPS,
    Condition,
    Flag,
    Function,
    Op,
    Space,
)
from accel.isa.datapath import STAGES
from accel.isa.machine import CAP_BITS, Machine, bits_for

FLAG_BITS = len(Flag)


def access_layout(machine: Machine) -> data.StructLayout:
    """Return the host's request for a word of a memory."""
    return data.StructLayout(
        {
            "write": 1,
            "space": Space,
            "row": machine.address_bits,
            "lane": bits_for(machine.lanes),  # 0 for a memory outside the lanes
            "word": signed(machine.format.word_bits),
        }
    )


class Core(wiring.Component):
    """Runs the program from address 0 to its ``HALT``, once for each ``start``.

    Members
    -------
    start : In(stream of Flag bits)
        Ready when not busy and no access is under way.
    abort : In(1)
        Ends a step at once, as a fault.
    busy, done, fault : Out(1)
        ``done`` pulses in the first cycle that is not busy, when the counters are final;
        ``fault`` pulses with it after an illegal instruction or an abort.
    access : In(stream)
        Never ready while busy. Writes are taken one a cycle. A read is answered by a pulse of
        ``read_valid``, with ``read_word``, a few cycles later. Accesses travel down the datapath
        as beats, which spares every lane a write mux and the core a read mux.
    program : In
        Writes one 32-bit part of an instruction. Not while busy.
    caps : In
        Each loop's cap. Hold them while busy.
    action, action_valid : Out
        The words of ``action`` change one a cycle; ``action_valid`` pulses when all are new.
    noise_load, noise_seed, noise_state : In, In, Out
        The noise generator's state, which must not be 0.
    counters : Out
        Those that the build has.
    written : Out
        Each write to scalar memory, a cycle later. Only if the machine shows words.
    """

    def __init__(self, machine: Machine, contents: Contents | None = None) -> None:
        self._machine, self._contents = machine, contents or Contents()
        word = signed(machine.format.word_bits)
        super().__init__(
            {
                "start": In(stream.Signature(FLAG_BITS)),
                "abort": In(1),
                "busy": Out(1),
                "done": Out(1),
                "fault": Out(1),
                "access": In(stream.Signature(access_layout(machine))),
                "read_valid": Out(1),
                "read_word": Out(word),
                "program": In(program_write_layout(machine)),
                "caps": In(CAP_BITS).array(machine.loops),
                "action": Out(data.ArrayLayout(word, machine.actions), init=machine.rest_action),
                "action_valid": Out(1),
                "noise_load": In(1),
                "noise_seed": In(32),
                "noise_state": Out(32),
                "counters": Out(counters_layout(machine)),
                **written_members(machine),
            }
        )

    def elaborate(self, platform: object) -> Elaboratable:
        m = Module()
        machine, contents = self._machine, self._contents
        m.submodules.sequencer = sequencer = Sequencer(machine, contents.instructions)
        m.submodules.decoder = decoder = Decoder(machine)
        m.submodules.scalar_unit = scalars = ScalarUnit(machine, contents.of_lane(0))
        m.submodules.noise = noise = Noise(machine.format, contents.noise_state)
        m.submodules.counters = counters = Counters(machine)

        layout = beat_layout(machine)
        beats = {stage: Signal(layout, name=f"{stage}_beat") for stage in STAGES}
        r, stage_m, a = (beats[stage] for stage in "rma")
        flags = Signal(FLAG_BITS)
        a_jump = Signal()
        a_stop = Signal()
        a_fault = Signal()
        starting = named(m, self.start.valid & self.start.ready, "starting")
        drop = named(m, a_jump | a_stop, "drop")
        entering = Signal(layout)
        m.d.comb += entering.eq(Mux(self.busy, sequencer.beat, self._host_beat(m, scalars)))
        for earlier, later in pairwise((entering, *beats.values())):
            with m.If(earlier.valid):
                m.d.sync += later.eq(earlier)
            m.d.sync += later.valid.eq(earlier.valid & ~drop)

        tests = {
            Condition.WITHIN: scalars.m_within,
            **{test: _flag(flags, flag) for flag, test in FLAG_CONDITIONS.items()},
            # The limits are powers of 2, so a cap is below one if its upper bits are 0.
            **{
                test: Cat(~cap[bits:].any() for cap in self.caps).bit_select(stage_m.loop, 1)
                for bits, test in enumerate(CAP_CONDITIONS)
            },
        }
        negated, tested = stage_m.condition[0], stage_m.condition[1:]
        passes = Cat((tested == test >> 1) & outcome for test, outcome in tests.items()).any()
        holds = named(m, passes ^ negated, "holds")
        deciding = named(m, stage_m.valid & ~drop, "deciding")
        stopping = pipe(m, a_stop, "stopping")
        aborting = named(m, self.abort & self.busy & ~a_stop & ~stopping, "aborting")
        failing = named(m, deciding & stage_m.illegal | aborting, "failing")
        m.d.sync += [
            a_jump.eq(deciding & ~failing & (stage_m.op == Op.BRANCH) & holds),
            a_stop.eq(failing | deciding & (stage_m.op == Op.HALT)),
            a_fault.eq(failing),
        ]
        with m.If(failing):
            m.d.sync += a.valid.eq(0)

        acting = Signal()
        m.d.sync += [self.done.eq(stopping), self.fault.eq(pipe(m, a_fault, "faulting"))]
        with m.If(starting):
            m.d.sync += [self.busy.eq(1), acting.eq(1), flags.eq(self.start.payload)]
        with m.If(stopping):
            m.d.sync += [self.busy.eq(0), acting.eq(0)]

        last = scalars.finished
        emits = named(m, last.valid & last.emit, "emits")
        for index, word in enumerate(self.action):
            with m.If(emits & (last.column == index)):
                m.d.sync += word.eq(scalars.word)
        m.d.sync += self.action_valid.eq(emits & last.last_beat)
        with m.If(emits & last.last_beat):
            m.d.sync += acting.eq(0)

        frozen, sample = _flag(flags, Flag.FROZEN), noise.sample
        if machine.draws_uniform:
            sample = Mux(a.op == Op.UNIFORM, noise.uniform, sample)
        m.d.comb += [
            sequencer.program.eq(self.program),
            *(theirs.eq(ours) for theirs, ours in zip(sequencer.caps, self.caps, strict=True)),
            sequencer.jump.eq(a_jump | starting),
            sequencer.target.eq(Mux(a_jump, a.target, 0)),
            sequencer.stop.eq(a_stop),
            *(
                getattr(unit, stage).eq(beat)
                for unit in (decoder, scalars)
                for stage, beat in ({"i": entering} | beats).items()
            ),
            scalars.m_commits.eq(deciding & ~failing),
            scalars.a_noise.eq(Mux(frozen, 0, sample)),
            noise.advance.eq(a.valid & is_any(a.op, RANDOM_OPS) & ~frozen),
            noise.load.eq(self.noise_load),
            noise.seed.eq(self.noise_seed),
            self.noise_state.eq(noise.state),
            counters.clear.eq(starting),
            counters.busy.eq(self.busy),
            counters.acting.eq(acting),
            counters.a.eq(a),
            counters.saturated[-1].eq(scalars.saturated),
            self.counters.eq(counters.values),
        ]
        if machine.shown_words:
            m.d.comb += self.written.eq(scalars.written)
        for index in range(machine.lanes):
            m.submodules[f"lane_{index}"] = lane = Lane(machine, contents.of_lane(index))
            m.d.comb += [
                lane.control.eq(decoder.control),
                lane.i_active.eq(entering.valid & entering.lanes[index]),
                lane.r_active.eq(r.valid & r.lanes[index]),
                lane.o_b.eq(scalars.o_b),
                scalars.a_products[index].eq(lane.a_product),
                counters.saturated[index].eq(lane.saturated),
                counters.lost_update[index].eq(lane.lost_update),
            ]
            if index == 0:
                m.d.comb += [
                    lane.o_a.eq(scalars.o_a),
                    lane.o_c.eq(scalars.o_c),
                    scalars.a_word.eq(lane.a_word),
                ]
        return DomainRenamer({AWAKE: "sync"})(EnableInserter({AWAKE: self._awake(m)})(m))

    def _awake(self, m: Module) -> Value:
        """Return whether there is work, or some of the last is still on its way."""
        drain_cycles = self._machine.latency_cycles(Space.SCALAR, Function.TANH) + 1
        draining = Signal(range(drain_cycles + 1))
        working = named(m, self.busy | self.start.valid | self.access.valid, "working")
        with m.If(working):
            m.d.sync += draining.eq(drain_cycles)
        with m.Elif(draining.any()):
            m.d.sync += draining.eq(draining - 1)
        return named(m, working | draining.any(), "awake")

    def _host_beat(self, m: Module, scalars: ScalarUnit) -> data.View:
        """Return an access as a beat: a write computes 1 × word, and a read sums word × 1."""
        machine, access = self._machine, self.access.payload
        beat = Signal(beat_layout(machine), name="host_beat")
        # Counts down until the last write can be read, or the last read has been answered.
        settle_cycles = machine.latency_cycles(Space.SCALAR) + 1
        settling = Signal(range(settle_cycles + 1))
        writing = Signal()
        free = named(m, ~self.busy & ~settling.any(), "free")
        m.d.comb += [
            self.access.ready.eq(free | writing & access.write),
            self.start.ready.eq(free & ~self.access.valid),
            beat.valid.eq(self.access.valid & self.access.ready),
            beat.op.eq(Mux(access.write, Op.MAP, Op.DOT)),
            beat.ends_in_lane.eq(access.write),
            beat.a.space.eq(Mux(access.write, Space.ONE, access.space)),
            beat.b.space.eq(Mux(access.write, Space.NONE, Space.ONE)),
            beat.from_bus.eq(access.write),
            beat.result.space.eq(Mux(access.write, access.space, Space.NONE)),
            beat.a.address.eq(access.row),
            beat.result.address.eq(access.row),
            beat.lanes.eq(1 << access.lane),
            scalars.r_bus_word.eq(delay(m, access.word, "bus_word", beat.valid)),
            beat.first_term.eq(1),
            beat.last_term.eq(1),
        ]
        if machine.table_words:
            # Slot 0 of a table that starts at the word.
            with m.If(access.space == Space.TABLE):
                m.d.comb += [
                    beat.op.eq(Mux(access.write, Op.STORE, Op.FETCH)),
                    Cat(beat.a.space, beat.lanes, beat.ends_in_lane).eq(0),
                    beat.c.address.eq(access.row),
                    beat.slots.eq(1),
                ]
        with m.If(beat.valid):
            m.d.sync += [settling.eq(settle_cycles), writing.eq(access.write)]
        with m.Elif(settling.any()):
            m.d.sync += settling.eq(settling - 1)
        with m.Else():
            m.d.sync += writing.eq(0)

        last = scalars.finished
        answers = named(m, last.valid & (last.result.space == Space.NONE) & ~self.busy, "answers")
        m.d.sync += self.read_valid.eq(answers)
        with m.If(answers):
            m.d.sync += self.read_word.eq(scalars.word)
        return beat


def _flag(flags: Signal, flag: Flag) -> Value:
    return flags[flag.bit_length() - 1]
