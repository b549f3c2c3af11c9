"""Turns the beats in the pipeline into the control signals that all lanes share."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.beat import AWAKE, beat_layout, is_any, named, pipe
from accel.hw.core.lane import WRITE_PORTS, control_layout, operand_sources, read_ports, read_stage
from accel.isa.codes import SCALAR_RESULT_OPS, Op, Space
from accel.isa.datapath import ACTIVATION_STAGES, MEMORIES, STAGES, Writer
from accel.isa.machine import Machine


def keeps_in(beat: data.View, space: Space) -> Value:
    """Tell whether ``beat`` keeps something in ``space``: a product, or a finished sum."""
    products = beat.op == Op.DOT
    kinds = {Space.VECTOR: products, Space.SUM: ~products & beat.last_term}
    return beat.keep & kinds.get(space, 0)


def crosses_tree(beat: data.View) -> Value:
    return is_any(beat.op, SCALAR_RESULT_OPS) & ~beat.ends_in_lane


class Decoder(wiring.Component):
    """Drives the lanes' memory ports and selectors, each a stage ahead where it can.

    Members
    -------
    i, r, o, m, a : In
        The beat at issue, and in each stage.
    control : Out
        For every lane.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        beats = dict.fromkeys(("i", *STAGES), In(beat_layout(machine)))
        super().__init__(beats | {"control": Out(control_layout(machine))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._drive_reads(m)
        self._drive_writes(m)
        o, control = self.o, self.control
        in_lanes = o.ends_in_lane
        # A kept product is a sum of one term, and starts from no addend.
        keeps_product = named(m, keeps_in(o, Space.VECTOR), "keeps_product")
        m.d.comb += [
            control.o_from_sum.eq(o.c.space == Space.SUM),
            control.o_addend.eq(o.first_term & in_lanes & ~control.o_from_sum | keeps_product),
            control.o_subtract.eq(in_lanes & o.subtract),
            control.o_first.eq(o.first_term | keeps_product),
            control.m_function.eq(self.m.function),
        ]
        m.d[AWAKE] += [
            control.m_reduce.eq(o.valid & crosses_tree(o)),
            control.m_accumulate.eq(in_lanes | keeps_product),
        ]
        return m

    def _drive_reads(self, m: Module) -> None:
        r, control, machine = self.r, self.control, self._machine
        for name, space, operands in read_ports(machine):
            beat = getattr(self, read_stage(machine, space))
            address = beat[operands[0]].address
            for operand in operands[1:]:
                address = Mux(beat[operand].space == space, beat[operand].address, address)
            m.d.comb += [
                control.read[name].enable.eq(Cat(beat[x].space == space for x in operands).any()),
                control.read[name].address.eq(address),
            ]
        with m.If(r.valid):
            m.d.sync += control.o_by_one.eq((r.a.space == Space.ONE) | (r.b.space == Space.ONE))
            for operand in "abc":
                # The 1 that a sum over the lanes starts from is the scalar unit's to add.
                ours = r.ends_in_lane if operand == "c" else 1
                for name, space in operand_sources(machine, operand).items():
                    m.d.sync += control[f"o_{operand}"][name].eq(ours & (r[operand].space == space))

    def _drive_writes(self, m: Module) -> None:
        beat, control, valid = self.m, self.control, self.a.valid
        finishes = named(m, beat.last_term & beat.ends_in_lane, "finishes")
        keeps_product = keeps_in(beat, Space.VECTOR)
        updates = (beat.op == Op.MAP) & (beat.result.space == Space.WEIGHT)
        results = Signal()
        with m.If(beat.valid):
            m.d.sync += [
                results.eq(finishes | keeps_product),
                control.a_update.eq(updates & (beat.c.space == Space.WEIGHT)),
            ]
        m.d.comb += control.a_result.eq(valid & results)
        for name, space in WRITE_PORTS.items():
            keeps = named(m, keeps_in(beat, space), f"keeps_in_{name}")
            writer = MEMORIES[space].writer
            wanted, port = (
                Signal.like(control.write[name], name=f"{x}_{name}_write") for x in ("wanted", "a")
            )
            address = Mux(
                keeps | (writer == Writer.UNROUNDED), beat.keep_address, beat.result.address
            )
            with m.If(beat.valid):
                m.d.sync += [
                    wanted.enable.eq(keeps | finishes & (beat.result.space == space)),
                    wanted.address.eq(address),
                ]
            m.d.comb += [port.enable.eq(valid & wanted.enable), port.address.eq(wanted.address)]
            if writer == Writer.ACTIVATED:
                m.d.comb += control.a_activate.eq(port.enable)
                for stage in ACTIVATION_STAGES:
                    port = pipe(m, port, f"{stage}_{name}_write")
            m.d.comb += control.write[name].eq(port)
