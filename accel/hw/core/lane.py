"""One lane of the array: its memories, a multiplier, an accumulator and an activation unit."""

from collections.abc import Mapping, Sequence

from amaranth import Module, Mux, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.activation import Activation
from accel.hw.core.arithmetic import Accumulator, as_sum, inverted_if, one, one_of
from accel.hw.core.beat import delay, named, pipe
from accel.hw.core.multiplier import Multiplier
from accel.hw.core.ram import ram
from accel.isa.codes import Function, Space
from accel.isa.datapath import ACTIVATION_STAGES, MEMORIES, PORTS, Writer
from accel.isa.machine import Machine, bits_for

READ_PORTS = {port.name: port for port in PORTS if MEMORIES[port.space].in_lanes}
WRITE_PORTS = {port.space.name.lower(): port.space for port in READ_PORTS.values()}
# Unrounded sums go straight to the accumulator, so they are read a stage later than the rest.
OPERAND_PORTS = {
    name: port
    for name, port in READ_PORTS.items()
    if MEMORIES[port.space].writer != Writer.UNROUNDED
}
# What each operand can be. A 1 for b comes from the scalar unit.
SOURCES = {
    operand: {
        **({} if operand == "b" else {"one": Space.ONE}),
        **{name: port.space for name, port in OPERAND_PORTS.items() if operand in port.operands},
    }
    for operand in "abc"
}


def control_layout(machine: Machine) -> data.StructLayout:
    """Return what the decoder tells every lane. Each field is timed for the stage that uses it."""

    def ports(spaces: dict[str, Space]) -> data.StructLayout:
        return data.StructLayout(
            {
                name: data.StructLayout({"enable": 1, "address": bits_for(machine.depth(space))})
                for name, space in spaces.items()
            }
        )

    return data.StructLayout(
        {
            "read": ports({name: port.space for name, port in READ_PORTS.items()}),
            **{f"o_{name}": data.StructLayout(dict.fromkeys(SOURCES[name], 1)) for name in SOURCES},
            "o_addend": 1,
            **dict.fromkeys(("m_by_one", "m_accumulate", "m_reduce", "m_subtract"), 1),
            **dict.fromkeys(("m_first", "m_from_sum"), 1),
            **dict.fromkeys(("a_result", "a_update", "a_activate"), 1),
            "a_function": Function,
            "write": ports(WRITE_PORTS),
        }
    )


class Lane(wiring.Component):
    """Computes ``c ± Σ a·b``, one product a cycle. While it has no work, no register changes.

    Members
    -------
    control : In
        From the decoder, the same for every lane.
    r_active : In(1)
        The beat in the read stage has work for this lane.
    o_a, o_b : In(word)
        Operands from the scalar unit, or 0.
    a_product : Out
        For the reduction tree; 0 if that beat does not use this lane.
    saturated, lost_update : Out(1)
        One cycle after the accumulate stage.
    """

    def __init__(self, machine: Machine, contents: Mapping[Space, Sequence[int]]) -> None:
        self._machine, self._contents = machine, contents
        word = signed(machine.format.word_bits)
        super().__init__(
            {
                "control": In(control_layout(machine)),
                "r_active": In(1),
                "o_a": In(word),
                "o_b": In(word),
                "a_product": Out(signed(2 * word.width)),
                "saturated": Out(1),
                "lost_update": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        machine, control, format = self._machine, self.control, self._machine.format
        m.submodules.multiplier = multiplier = Multiplier(format)
        m.submodules.accumulator = accumulator = Accumulator(
            format, 2 * format.word_bits, machine.accumulator_bits
        )
        m.submodules.activation = activation = Activation(format, machine.lane_functions)
        o_active = pipe(m, self.r_active, "o_active")
        m_active = pipe(m, o_active, "m_active")
        activated = a_active = pipe(m, m_active, "a_active")
        for stage in ACTIVATION_STAGES:
            activated = pipe(m, activated, f"{stage}_active")

        written = {
            Writer.ROUNDED: (a_active, accumulator.word),
            Writer.UNROUNDED: (a_active, accumulator.kept),
            Writer.ACTIVATED: (activated, activation.result),
        }
        sources: dict[str, Value] = {"one": one(format)}
        for name, (_, space, _) in READ_PORTS.items():
            reader, writer = control.read[name], control.write[space.name.lower()]
            active, word = written[MEMORIES[space].writer]
            reading = self.r_active if name in OPERAND_PORTS else o_active
            sources[name] = ram(
                m,
                f"{name}_memory",
                word.shape(),
                machine.depth(space),
                read=(reader.enable & reading, reader.address),
                write=(writer.enable & active, writer.address, word),
                init=self._contents.get(space, ()),
                block=MEMORIES[space].block_ram,
                register_file=machine.is_register_file(space),
            )

        def operand(name: str) -> Value:
            return one_of((control[f"o_{name}"][key], sources[key]) for key in SOURCES[name])

        addend = delay(m, operand("c"), "addend", o_active & control.o_addend)
        product = named(m, inverted_if(control.m_subtract, multiplier.product), "product")
        # Each adder has a register of its own for the product, so that the other does not toggle.
        accumulates = named(m, control.m_accumulate & m_active, "accumulates")
        term = delay(m, product, "term", accumulates | (machine.lanes == 1) & m_active)
        subtracts = delay(m, control.m_subtract, "subtracts", accumulates)
        to_tree = term
        if machine.lanes > 1:
            to_tree = delay(m, Mux(m_active, product, 0), "tree_term", control.m_reduce)
        m.d.comb += [
            multiplier.load.eq(o_active),
            multiplier.a.eq(operand("a") | self.o_a),
            multiplier.b.eq(operand("b") | self.o_b),
            multiplier.by_one.eq(control.m_by_one),
            self.a_product.eq(to_tree),
            accumulator.advance.eq(accumulates),
            accumulator.first.eq(control.m_first),
            accumulator.start.eq(Mux(control.m_from_sum, sources["sum"], as_sum(format, addend))),
            accumulator.term.eq(term),
            accumulator.carry.eq(subtracts),
            activation.load.eq(control.a_activate & a_active),
            activation.function.eq(control.a_function),
            activation.word.eq(accumulator.word),
        ]
        a_result = named(m, control.a_result & a_active, "a_result")
        above_half = term[format.frac_bits - 1 :]
        is_zero = ~inverted_if(subtracts, term)[: format.frac_bits].any()
        tiny = (above_half.all() | ~above_half.any()) & ~is_zero
        m.d.sync += [
            self.saturated.eq(a_result & accumulator.saturated),
            self.lost_update.eq(a_result & control.a_update & tiny),
        ]
        return m
