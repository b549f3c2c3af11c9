"""Fetches instructions and unrolls each into beats."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.arithmetic import one_of
from accel.hw.core.beat import AWAKE, COPIED_FIELDS, beat_layout, delay, is_any, kept, named
from accel.hw.core.ram import ram
from accel.isa.codes import ARITHMETIC_OPS, LANE_OPS, Index, Op, Space
from accel.isa.instruction import (
    BUS_BITS,
    instruction_bus_words,
    instruction_layout,
    instruction_parts,
)
from accel.isa.machine import CAP_BITS, WAIT_BITS, Machine, bits_for

_OPERANDS = ("a", "b", "c", "result")


def program_write_layout(machine: Machine) -> data.StructLayout:
    return data.StructLayout(
        {
            "enable": 1,
            "address": bits_for(machine.program_words),
            "part": bits_for(instruction_bus_words(machine)),
            "word": BUS_BITS,
        }
    )


class Sequencer(wiring.Component):
    """Issues one beat a cycle, with no gap between instructions or round a loop.

    Every program ends: branches go forward only, and only :meth:`_count_laps` lets a loop go
    back. An instruction that breaks those rules, or its parity, or that lies past the end of the
    memory, issues as ``illegal``.

    Members
    -------
    program : In
        Writes one 32-bit part of an instruction.
    caps : In
        The most laps of each loop.
    beat : Out
        The beat that issues in this cycle, if it is valid.
    jump, target : In
        Drop what is under way. The first beat at ``target`` issues two cycles later.
    stop : In(1)
        Drop what is under way, and wait.
    """

    def __init__(self, machine: Machine, instructions: Sequence[int] = ()) -> None:
        self._machine, self._instructions = machine, instructions
        super().__init__(
            {
                "program": In(program_write_layout(machine)),
                "caps": In(CAP_BITS).array(machine.loops),
                "jump": In(1),
                "target": In(bits_for(machine.program_words)),
                "stop": In(1),
                "beat": Out(beat_layout(machine)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        instruction = Signal(instruction_layout(self._machine), reset_less=True)
        advance = Signal()
        issuing = Signal()
        wait_left = Signal(WAIT_BITS)
        row = Signal(self._machine.count_bits)
        column = Signal(self._machine.count_bits)
        element = Signal(self._machine.address_bits)
        member = Signal.like(instruction.last_member)
        spaced = Signal.like(instruction.spacing)
        fetched, fetched_valid, here, misplaced = self._fetch(m, advance)

        last_row = named(m, row == instruction.last_row, "last_row")
        last_column = named(m, column == instruction.last_column, "last_column")
        member_ends = named(m, last_row & last_column, "member_ends")
        last_beat = named(m, member_ends & (member == instruction.last_member), "last_beat")
        across = named(m, instruction.op == Op.MATVEC, "across")
        m.d.comb += advance.eq(Mux(issuing, last_beat & ~wait_left.any(), wait_left <= 1))

        with m.If(advance):
            m.d[AWAKE] += [
                issuing.eq(fetched_valid),
                wait_left.eq(Mux(fetched_valid, fetched.wait, 0)),
            ]
            with m.If(fetched_valid):
                m.d.sync += [instruction.eq(fetched), Cat(row, column, element, member).eq(0)]
        with m.Elif(~issuing):
            m.d[AWAKE] += wait_left.eq(wait_left - 1)
        with m.Elif(last_beat):
            m.d[AWAKE] += issuing.eq(0)
        if len(member):
            with m.Elif(member_ends):
                m.d.sync += [Cat(row, column, element).eq(0), member.eq(member + 1)]
                for operand in (instruction[name] for name in _OPERANDS):
                    m.d.sync += operand.address.eq(operand.address + operand.step)
        with m.Elif(across & last_column):
            m.d.sync += [column.eq(0), row.eq(row + 1), element.eq(row + 1)]
        with m.Elif(across):
            m.d.sync += [column.eq(column + 1), element.eq(element + instruction.last_row + 1)]
        with m.Elif(last_row):
            m.d.sync += [row.eq(0), column.eq(column + 1), element.eq(element + 1)]
        with m.Else():
            m.d.sync += [row.eq(row + 1), element.eq(element + 1)]
        with m.If(self.jump | self.stop):
            m.d[AWAKE] += [issuing.eq(0), wait_left.eq(0)]

        if len(spaced):
            restarts = ~issuing | member_ends | across & last_column
            m.d[AWAKE] += spaced.eq(Mux(restarts, 0, spaced + instruction.spacing))

        here = delay(m, here, "i_here", advance & fetched_valid)
        misplaced = delay(m, misplaced, "i_misplaced", advance & fetched_valid)
        single = named(m, instruction.op == Op.MAP, "single")
        plain_scalar = (
            (instruction.op == Op.SCALAR) & ~instruction.function.any() & ~instruction.emit
        )
        # Later members have moved the addresses, and so the parity.
        m.d.comb += [
            self.beat.valid.eq(issuing),
            self.beat.first_term.eq(single | ~Mux(across, column, row).any()),
            self.beat.last_term.eq(single | Mux(across, last_column, last_row)),
            self.beat.last_beat.eq(last_beat),
            self.beat.ends_in_lane.eq(is_any(instruction.op, LANE_OPS) | plain_scalar),
            self.beat.illegal.eq(self._illegal(m, instruction, here, misplaced) & ~member.any()),
        ]
        offsets = {Index.ROW: row, Index.COLUMN: column, Index.MATRIX: element}
        self._address(m, instruction, offsets, spaced)
        self._choose_lanes(m, instruction, last_row)
        return m

    def _address(
        self, m: Module, instruction: data.View, offsets: dict[Index, Signal], spaced: Signal
    ) -> None:
        beat = self.beat
        for name in COPIED_FIELDS:
            m.d.comb += beat[name].eq(instruction[name])
        for name in _OPERANDS:
            operand = instruction[name]
            offset = one_of((operand.index == index, value) for index, value in offsets.items())
            if len(spaced) and name != "a":
                shared = is_any(operand.space, (Space.SCALAR, Space.TABLE))
                offset = Mux(shared & (operand.index == Index.MATRIX), spaced, offset)
            # A sum reads its addend once.
            space = (
                Mux(beat.first_term, operand.space, Space.NONE) if name == "c" else operand.space
            )
            m.d.comb += [
                beat[name].space.eq(space),
                beat[name].address.eq(operand.address + offset),
            ]
        m.d.comb += [
            beat.slots.eq(instruction.spacing),
            beat.keep_address.eq(instruction.keep_address + offsets[Index.ROW]),
            beat.column.eq(offsets[Index.COLUMN]),
        ]

    def _choose_lanes(self, m: Module, instruction: data.View, last_row: Value) -> None:
        lanes = self._machine.lanes
        partial = named(m, last_row | (instruction.op == Op.SCALAR), "partial")
        computes = named(m, is_any(instruction.op, ARITHMETIC_OPS), "computes")
        beyond_first = (~partial | (instruction.last_lane >= lane) for lane in range(1, lanes))
        m.d.comb += [
            self.beat.lanes.eq(Mux(computes, Cat(1, *beyond_first), 0)),
            self.beat.lane_count.eq(Mux(partial, instruction.last_lane + 1, lanes)),
        ]

    def _fetch(self, m: Module, advance: Value) -> tuple[data.View, Value, Signal, Value]:
        """Return the next instruction, its valid bit, its address, and if no loop may end there."""
        machine, layout = self._machine, instruction_layout(self._machine)
        # One more bit, so that running off the end does not wrap round to the start.
        here = Signal(bits_for(machine.program_words) + 1)
        address = Signal.like(here)
        valid = Signal(name="fetched_valid")
        fetch = Signal()

        parts = []
        for part, width in enumerate(instruction_parts(machine)):
            writes = self.program.enable & (self.program.part == part)
            parts.append(
                ram(
                    m,
                    f"program_memory_{part}",
                    width,
                    machine.program_words,
                    read=(fetch, address),
                    write=(writes, self.program.address, self.program.word),
                    init=[
                        word >> part * BUS_BITS & (1 << width) - 1 for word in self._instructions
                    ],
                )
            )
        fetched = Signal(layout)
        again, misplaced = self._count_laps(m, fetched, here, valid & advance)
        # The RAM's word comes late, so all that does not depend on it is settled first.
        onward = kept(m, Mux(self.jump, self.target, here + 1)[: len(here)], "onward")
        m.d.comb += [
            fetched.eq(Cat(parts)),
            fetch.eq(self.jump | valid & advance),
            address.eq(Mux(again, fetched.target, onward)),
        ]
        with m.If(fetch):
            m.d.sync += [here.eq(address), valid.eq(1)]
        with m.If(self.stop):
            m.d.sync += valid.eq(0)
        return fetched, valid, here, misplaced

    def _count_laps(
        self, m: Module, fetched: data.View, here: Value, passing: Value
    ) -> tuple[Value, Value]:
        """Return whether ``fetched`` goes back for another lap, and whether its level forbids it.

        Each level of nesting remembers the last loop that went back, by its end, and that loop's
        lap. A level only moves on, to a later lap or a later end, until a level outside it does.
        So no program can go back for ever, and a branch has nothing to undo.
        """
        machine = self._machine
        agains, fitting, restart = [], [], self.stop
        for level in range(machine.loop_levels):
            end = Signal(bits_for(machine.program_words), name=f"level_{level}_end")
            laps = Signal(CAP_BITS, init=1, name=f"level_{level}_laps")
            lap = named(m, Mux(here == end, laps, 1), f"level_{level}_lap")
            fits = named(m, (here >= end) & (here < machine.program_words), f"level_{level}_fits")
            more = Cat(Mux(here == end, laps < cap, cap[1:].any()) for cap in self.caps)
            more = kept(m, Mux(fits & ~self.jump, more, 0), f"level_{level}_more")
            ours = fetched.level == level if machine.loop_levels > 1 else 1
            fitting.append(fits & ours)
            # Not an index, which a simulator would make unknown where no word was loaded.
            chosen = Cat(fetched.loop == at for at in range(machine.loops))
            again = fetched.repeat & ours & (more & chosen).any()
            agains.append(named(m, again, f"level_{level}_again"))
            with m.If(restart):
                m.d.sync += [end.eq(0), laps.eq(1)]
            with m.Elif(passing & agains[-1]):
                m.d.sync += [end.eq(here), laps.eq(lap + 1)]
            restart = restart | passing & agains[-1]
        return reduce(or_, agains, Const(0)), ~reduce(or_, fitting, Const(0))

    def _illegal(self, m: Module, instruction: data.View, here: Value, misplaced: Value) -> Value:
        backward = named(m, instruction.target <= here, "backward")
        return (
            ~is_any(instruction.op, self._machine.ops)
            | ~instruction.as_value().xor()
            | (here >= self._machine.program_words)
            | (instruction.op == Op.BRANCH) & (backward | instruction.repeat)
            | instruction.repeat & (~backward | misplaced)
        )
