"""One lane of the array: its memories, a multiplier, an accumulator and an activation unit."""

from collections.abc import Mapping, Sequence

from amaranth import Module, Mux, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.activation import Activation
from accel.hw.core.arithmetic import Accumulator, as_sum, one, one_of
from accel.hw.core.beat import AWAKE, delay, named, pipe
from accel.hw.core.multiplier import Multiplier, as_factor, factor_layout
from accel.hw.core.ram import ram
from accel.isa.codes import Function, Space
from accel.isa.datapath import ACTIVATION_STAGES, MEMORIES, Port, Writer
from accel.isa.machine import Machine, bits_for

WRITE_PORTS = {space.name.lower(): space for space, each in MEMORIES.items() if each.in_lanes}
_SUM_CONTROLS = ("o_first", "o_subtract", "o_from_sum")


def read_ports(machine: Machine) -> list[Port]:
    return [port for space in WRITE_PORTS.values() for port in machine.ports(space)]


def read_stage(machine: Machine, space: Space) -> str:
    """Return the stage that addresses a memory. Sums go straight to the accumulator."""
    if MEMORIES[space].writer == Writer.UNROUNDED:
        return "o"
    return "i" if space in machine.read_at_issue else "r"


def operand_sources(machine: Machine, operand: str) -> dict[str, Space]:
    """Return what ``operand`` can be. A 1 for b comes from the scalar unit."""
    sources = ({} if operand == "b" else {"one": Space.ONE}) | {
        name: space
        for name, space, operands in read_ports(machine)
        if operand in operands and read_stage(machine, space) != "o"
    }
    return {
        key: each for key, each in sources.items() if (each, operand) not in machine.unused_routes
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
            "read": ports({port.name: port.space for port in read_ports(machine)}),
            **{
                f"o_{name}": data.StructLayout(dict.fromkeys(operand_sources(machine, name), 1))
                for name in "abc"
            },
            **dict.fromkeys(("o_addend", "o_by_one", *_SUM_CONTROLS), 1),
            **dict.fromkeys(("m_accumulate", "m_reduce"), 1),
            "m_function": Function,
            **dict.fromkeys(("a_result", "a_update", "a_activate"), 1),
            "write": ports(WRITE_PORTS),
        }
    )


class Lane(wiring.Component):
    """Computes ``c ± Σ a·b``, one product a cycle. While it has no work, no register changes.

    Members
    -------
    control : In
        From the decoder, the same for every lane.
    i_active, r_active : In(1)
        The beat at issue, or in the read stage, has work for this lane.
    o_a, o_b, o_c : In
        Operands from the scalar unit, or 0.
    a_product : Out
        For the reduction tree; 0 if that beat does not use this lane.
    a_word : Out(word)
        The rounded sum.
    saturated, lost_update : Out(1)
        One cycle after the answer stage.
    """

    def __init__(self, machine: Machine, contents: Mapping[Space, Sequence[int]]) -> None:
        self._machine, self._contents = machine, contents
        word = signed(machine.format.word_bits)
        super().__init__(
            {
                "control": In(control_layout(machine)),
                "i_active": In(1),
                "r_active": In(1),
                "o_a": In(word),
                "o_b": In(factor_layout(machine.format)),
                "o_c": In(word),
                "a_product": Out(signed(2 * word.width)),
                "a_word": Out(word),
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
        reading = {"i": self.i_active, "r": self.r_active, "o": o_active}
        sources: dict[str, Value] = {"one": one(format)}
        for name, space, _ in read_ports(machine):
            reader, writer = control.read[name], control.write[space.name.lower()]
            (active, word), stage = written[MEMORIES[space].writer], read_stage(machine, space)
            reads = named(m, reader.enable & reading[stage], f"reads_{name}")
            sources[name] = ram(
                m,
                f"{name}_memory",
                word.shape(),
                machine.depth(space),
                read=(reads, reader.address),
                write=(writer.enable & active, writer.address, word),
                init=self._contents.get(space, ()),
                block=MEMORIES[space].block_ram,
                register_file=machine.is_register_file(space),
            )
            if stage == "i":
                sources[name] = delay(m, sources[name], f"o_{name}", pipe(m, reads, f"r_{name}"))

        def operand(name: str) -> Value:
            chosen = control[f"o_{name}"]
            return one_of((chosen[key], sources[key]) for key in operand_sources(machine, name))

        addend = delay(m, operand("c") | self.o_c, "addend", o_active & control.o_addend)
        own_b, product = as_factor(m, format, operand("b"), "b"), multiplier.product
        accumulates = named(m, control.m_accumulate & m_active, "accumulates")
        # Each lane holds its own controls, so that the adder of an idle one lies still.
        first, subtract, from_sum = (
            delay(m, control[name], name.replace("o_", "m_", 1), o_active) for name in _SUM_CONTROLS
        )
        to_tree = delay(m, Mux(m_active, product, 0), "tree_term", control.m_reduce)
        m.d.comb += [
            multiplier.load.eq(o_active),
            multiplier.a.eq(as_factor(m, format, operand("a") | self.o_a, "a")),
            multiplier.b.eq(own_b.as_value() | self.o_b.as_value()),
            multiplier.by_one.eq(control.o_by_one),
            self.a_product.eq(to_tree),
            accumulator.advance.eq(accumulates),
            accumulator.first.eq(first),
            accumulator.start.eq(Mux(from_sum, sources["sum"], as_sum(format, addend))),
            accumulator.subtract.eq(subtract),
            accumulator.term.eq(product),
            self.a_word.eq(accumulator.word),
            activation.load.eq(control.a_activate & a_active),
            activation.function.eq(delay(m, control.m_function, "a_function", accumulates)),
            activation.word.eq(accumulator.word),
        ]
        a_result = named(m, control.a_result & a_active, "a_result")
        above_half = product[format.frac_bits - 1 :]
        tiny = (above_half.all() | ~above_half.any()) & product[: format.frac_bits].any()
        tiny = delay(m, tiny, "a_tiny", accumulates)
        m.d[AWAKE] += [
            self.saturated.eq(a_result & accumulator.saturated),
            self.lost_update.eq(a_result & control.a_update & tiny),
        ]
        return m
