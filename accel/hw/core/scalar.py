"""The scalar unit: scalar memory, comparisons, and the far end of every reduction."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.activation import Activation
from accel.hw.core.arithmetic import Accumulator, add_pairs, as_sum, one, one_of
from accel.hw.core.beat import AWAKE, beat_layout, delay, is_any, named, pipe
from accel.hw.core.decoder import crosses_tree
from accel.hw.core.multiplier import as_factor, factor_layout
from accel.hw.core.ram import ram
from accel.isa.codes import RANDOM_OPS, TABLE_OPS, Op, Space
from accel.isa.datapath import ACTIVATION_STAGES, MEMORIES, STAGES, TREE_LEVELS_PER_CYCLE
from accel.isa.machine import Machine, bits_for

_AGES = ("newest", "older")


def written_layout(machine: Machine) -> data.StructLayout:
    """Return a write to scalar memory."""
    row, word = bits_for(machine.scalar_words), signed(machine.format.word_bits)
    return data.StructLayout({"valid": 1, "row": row, "word": word})


def written_members(machine: Machine) -> dict[str, wiring.Member]:
    return {"written": Out(written_layout(machine))} if machine.shown_words else {}


def _starts_sum(beat: data.View) -> Value:
    return beat.valid & beat.first_term & crosses_tree(beat)


class ScalarUnit(wiring.Component):
    """Has no multiplier: lane 0 makes the products of scalars.

    Members
    -------
    i, r, o, m, a : In
        The beat at issue, and in each stage.
    r_bus_word : In(word)
        What the host writes.
    m_commits : In(1)
        The beat in the multiply stage will not be dropped.
    o_a, o_b, o_c : Out
        Scalar operands for the lanes, or 0.
    m_within : Out(1)
        ``b <= a <= c``.
    a_products, a_word : In
        From each lane for the tree, and lane 0's own sum.
    a_noise : In(word)
        The sample for a beat that draws one.
    finished, word : Out
        The beat whose word is ready: ``machine.tree_cycles`` after the answer stage.
    saturated : Out(1)
        One cycle after that.
    written : Out
        The last cycle's write to memory, even in reset. Only if the machine shows words.
    """

    def __init__(self, machine: Machine, contents: Mapping[Space, Sequence[int]]) -> None:
        self._machine, self._contents = machine, contents
        word, beat = signed(machine.format.word_bits), beat_layout(machine)
        super().__init__(
            {
                **dict.fromkeys(("i", *STAGES), In(beat)),
                "r_bus_word": In(word),
                "m_commits": In(1),
                "o_a": Out(word),
                "o_b": Out(factor_layout(machine.format)),
                "o_c": Out(word),
                "m_within": Out(1),
                "a_products": In(signed(2 * word.width)).array(machine.lanes),
                "a_word": In(word),
                "a_noise": In(word),
                "finished": Out(beat),
                "word": Out(word),
                "saturated": Out(1),
                **written_members(machine),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        machine, format = self._machine, self._machine.format
        result = Signal(written_layout(machine))
        a, b, c = self._read(m, result)
        o = self.o
        m.d.comb += [
            self.o_a.eq(a),
            self.o_b.eq(as_factor(m, format, b, "b")),
            self.o_c.eq(Mux(o.ends_in_lane, c, 0)),
        ]

        below, above = pipe(m, a < b, "m_below"), pipe(m, c < a, "m_above")
        m.d.comb += self.m_within.eq(~below & ~above)
        local = [op for op in (Op.CLAMP, *TABLE_OPS) if op in machine.ops]
        keeps = named(m, o.valid & is_any(o.op, local), "keeps_operands")
        m_a, m_b = delay(m, a, "m_a", keeps), delay(m, b, "m_b", keeps)
        m_c = delay(m, c, "m_c", _starts_sum(o))
        clamps = pipe(m, o.op == Op.CLAMP, "m_clamps")
        # Clamped, drawn and fetched values join as the start of a sum that has no terms.
        start: Value = Mux(clamps & below, m_b, Mux(clamps & ~above, m_a, m_c))
        start = delay(m, start, "a_start", _starts_sum(self.m))
        start = Mux(pipe(m, is_any(self.m.op, RANDOM_OPS), "a_draws"), self.a_noise, start)
        if machine.table_words:
            start |= self._table(m, m_a, m_b)

        beat = Signal.like(self.a, name="tree_beat")
        m.d.comb += [beat.eq(self.a), beat.valid.eq(self.a.valid & crosses_tree(self.a))]
        terms: list[Value] = list(self.a_products)
        for stage in range(machine.tree_cycles):
            if stage:
                start, *terms = (
                    delay(m, each, f"tree_{stage}_held_{at}", beat.valid)
                    for at, each in enumerate((start, *terms))
                )
                beat = pipe(m, beat, f"tree_beat_{stage}")
            for level in range(TREE_LEVELS_PER_CYCLE):
                terms = add_pairs(m, terms, f"tree_{stage}_{level}")

        m.submodules.accumulator = accumulator = Accumulator(
            format, len(terms[0]), machine.accumulator_bits, late=True
        )
        last = self.finished
        with m.If(beat.valid):
            m.d.sync += last.eq(beat)
        m.d.sync += last.valid.eq(beat.valid & beat.last_term)
        m.d[AWAKE] += self.saturated.eq(last.valid & accumulator.saturated)
        m.d.comb += [
            accumulator.advance.eq(beat.valid),
            accumulator.first.eq(beat.first_term),
            accumulator.start.eq(as_sum(format, start)),
            accumulator.subtract.eq(beat.subtract),
            accumulator.term.eq(terms[0]),
            self.word.eq(accumulator.word),
        ]
        self._write(m, result)
        return m

    def _read(self, m: Module, result: data.View) -> list[Value]:
        """Return the three operands. Each read port has its own copy of the memory.

        A result reaches the memory a cycle late, and a RAM is addressed at issue, so until then
        it comes from the registers that it passes.
        """
        machine, format = self._machine, self._machine.format
        newest, older = (Signal.like(result, name=name, reset_less=True) for name in _AGES)
        for earlier, later in pairwise((result, newest, older)):
            with m.If(earlier.valid):
                m.d.sync += later.eq(earlier)
            m.d.sync += later.valid.eq(earlier.valid)
        if machine.shown_words:
            m.d.comb += self.written.eq(newest)
        stored: dict[str, Value] = {}
        for _, space, served in machine.ports(Space.SCALAR):
            wanted = {name: self.i[name].space == space for name in served}
            address = self.i[served[0]].address
            for name in served[1:]:
                address = Mux(wanted[name], self.i[name].address, address)
            word = ram(
                m,
                f"{served}_memory",
                result.word.shape(),
                machine.scalar_words,
                read=(self.i.valid & Cat(wanted.values()).any(), address),
                write=(newest.valid, newest.row, newest.word),
                init=self._contents.get(space, ()),
                block=MEMORIES[space].block_ram,
            )
            stored |= dict.fromkeys(served, word)
        operands = []
        for name in "abc":
            place = self.r[name]
            reads = named(m, place.space == Space.SCALAR, f"{name}_reads")
            fresh, *waiting = (
                named(
                    m, each.valid & (each.row == place.address[: len(each.row)]), f"{name}_is_{x}"
                )
                for each, x in zip((result, newest, older), ("fresh", *_AGES), strict=True)
            )
            word = Mux(waiting[0], newest.word, Mux(waiting[1], older.word, stored[name]))
            from_bus = self.r.from_bus if name == "b" else Const(0)
            if name == "b":
                word = Mux(from_bus, self.r_bus_word, word)
            word = delay(m, word, f"o_{name}_word", self.r.valid & (reads | from_bus))
            choices = [
                (pipe(m, reads & ~fresh | from_bus, f"o_{name}_held"), word),
                (pipe(m, reads & fresh, f"o_{name}_fresh"), newest.word),
            ]
            if name != "a":
                choices.append((pipe(m, place.space == Space.ONE, f"o_{name}_one"), one(format)))
            operands.append(named(m, one_of(choices), f"{name}_operand"))
        return operands

    def _table(self, m: Module, slot: Value, word: Value) -> Value:
        """Store ``word``, or return the fetched one in the answer stage; at other times 0."""
        beat = self.m
        stores = named(m, beat.op == Op.STORE, "stores_record")
        exists = named(m, self.m_commits & (slot.as_unsigned() < beat.slots), "slot_exists")
        fetches = named(m, exists & (beat.op == Op.FETCH), "fetches_record")
        first = Mux(stores, beat.result.address, beat.c.address)
        address = named(m, (first + slot[: len(first)])[: len(first)], "table_address")
        fetched = ram(
            m,
            "table_memory",
            word.shape(),
            self._machine.table_words,
            read=(fetches, address),
            write=(exists & stores, address, word),
            init=self._contents.get(Space.TABLE, ()),
        )
        return Mux(pipe(m, fetches, "a_fetched"), fetched, 0)

    def _write(self, m: Module, result: data.View) -> None:
        """Give ``result`` from one of three places. The compiler keeps them apart in time."""
        last, a = self.finished, self.a
        m.submodules.activation = activation = Activation(
            self._machine.format, self._machine.scalar_functions
        )
        stores = named(m, last.valid & (last.result.space == Space.SCALAR), "stores")
        slow = Signal(data.StructLayout({"valid": 1, "row": len(result.row)}))
        m.d.comb += [
            slow.valid.eq(stores & last.function.any()),
            slow.row.eq(last.result.address),
            activation.load.eq(slow.valid),
            activation.function.eq(last.function),
            activation.word.eq(self.word),
        ]
        for stage in ACTIVATION_STAGES:
            slow = pipe(m, slow, f"{stage}_write")
        quick = a.valid & a.last_term & a.ends_in_lane & (a.result.space == Space.SCALAR)
        quick = named(m, quick, "lane_stores")
        m.d.comb += [
            result.valid.eq(slow.valid | quick | stores & ~last.function.any()),
            result.row.eq(
                Mux(slow.valid, slow.row, Mux(quick, a.result.address, last.result.address))
            ),
            result.word.eq(Mux(slow.valid, activation.result, Mux(quick, self.a_word, self.word))),
        ]
