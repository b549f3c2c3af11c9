"""The scalar unit: scalar memory, comparisons, and the far end of every reduction."""

from collections.abc import Mapping, Sequence

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.activation import Activation
from accel.hw.core.arithmetic import Accumulator, add_pairs, as_sum, inverted_if, one, one_of
from accel.hw.core.beat import beat_layout, delay, is_any, named, pipe
from accel.hw.core.ram import ram
from accel.isa.codes import RANDOM_OPS, SCALAR_RESULT_OPS, TABLE_OPS, Op, Space
from accel.isa.datapath import ACTIVATION_STAGES, MEMORIES, TREE_LEVELS_PER_CYCLE
from accel.isa.machine import Machine, bits_for


def written_layout(machine: Machine) -> data.StructLayout:
    """Return a write to scalar memory."""
    row, word = bits_for(machine.scalar_words), signed(machine.format.word_bits)
    return data.StructLayout({"valid": 1, "row": row, "word": word})


def written_members(machine: Machine) -> dict[str, wiring.Member]:
    return {"written": Out(written_layout(machine))} if machine.shown_words else {}


class ScalarUnit(wiring.Component):
    """Has no multiplier: a scalar product is a reduction that uses lane 0 alone.

    Members
    -------
    r, o, m, a : In
        The beat in each stage.
    m_commits : In(1)
        The beat in the multiply stage will not be dropped.
    o_a, o_b : Out(word)
        Scalar operands for the lanes, or 0.
    m_within : Out(1)
        ``b <= a <= c``.
    a_products : In
        From the lanes.
    a_noise : In(word)
        The sample for a beat that draws one.
    finished, word : Out
        The beat whose word is ready: ``machine.tree_cycles`` after the accumulate stage.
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
                **dict.fromkeys(("r", "o", "m", "a"), In(beat)),
                "m_commits": In(1),
                "o_a": Out(word),
                "o_b": Out(word),
                "m_within": Out(1),
                "a_products": In(signed(2 * word.width)).array(machine.lanes),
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
        port = Signal(data.StructLayout({"enable": 1, "address": bits_for(machine.scalar_words)}))
        port_word = Signal.like(self.word)
        operands = self._read(m, port, port_word)
        m.d.comb += [self.o_a.eq(operands["a"]), self.o_b.eq(operands["b"])]

        local = [op for op in (Op.CLAMP, Op.BRANCH, *TABLE_OPS) if op in machine.ops]
        compares = named(m, self.o.valid & is_any(self.o.op, local), "compares")
        starts = named(m, self.o.valid & is_any(self.o.op, (Op.DOT, Op.SCALAR)), "starts")
        m_a, m_b = (delay(m, operands[name], f"m_{name}", compares) for name in "ab")
        m_c = delay(m, operands["c"], "m_c", compares | starts)
        below, above = named(m, m_a < m_b, "below"), named(m, m_a > m_c, "above")
        m.d.comb += self.m_within.eq(~below & ~above)
        m_clamps = pipe(m, self.o.op == Op.CLAMP, "m_clamps")
        chosen = Mux(m_clamps & below, m_b, Mux(m_clamps & ~above, m_a, m_c))
        # Clamped, drawn and fetched values join as the start of a sum that has no terms.
        draws = pipe(m, is_any(self.m.op, RANDOM_OPS), "a_draws")
        start = Mux(draws, self.a_noise, delay(m, chosen, "a_start", self.m.valid))
        if machine.table_words:
            start |= self._table(m, m_a, m_b)

        beat = Signal.like(self.a, name="tree_beat")
        m.d.comb += [
            beat.eq(self.a),
            beat.valid.eq(self.a.valid & is_any(self.a.op, SCALAR_RESULT_OPS)),
        ]
        terms: list[Value] = list(self.a_products)
        if machine.lanes == 1:
            # A lone lane has one register for all its products, and does not clear it.
            terms = [Mux(self.a.lanes, terms[0], 0)]
        for stage in range(machine.tree_cycles):
            if stage:
                beat = pipe(m, beat, f"tree_beat_{stage}")
                start = delay(m, start, f"tree_start_{stage}")
            for level in range(TREE_LEVELS_PER_CYCLE):
                terms = add_pairs(m, terms, f"tree_{stage}_{level}")
            if len(terms) == 1:
                terms = [inverted_if(beat.subtract, terms[0])]
            terms = [
                delay(m, term, f"tree_{stage}_sum_{at}", beat.valid)
                for at, term in enumerate(terms)
            ]

        m.submodules.accumulator = accumulator = Accumulator(
            format, len(terms[0]), machine.accumulator_bits
        )
        last = self.finished
        with m.If(beat.valid):
            m.d.sync += last.eq(beat)
        m.d.sync += [
            last.valid.eq(beat.valid & beat.last_term),
            self.saturated.eq(last.valid & accumulator.saturated),
        ]
        m.d.comb += [
            accumulator.advance.eq(beat.valid),
            accumulator.first.eq(beat.first_term),
            accumulator.start.eq(as_sum(format, start)),
            accumulator.term.eq(terms[0]),
            accumulator.carry.eq(last.subtract),
            self.word.eq(accumulator.word),
        ]
        self._write(m, port, port_word)
        return m

    def _read(self, m: Module, port: data.View, port_word: Signal) -> dict[str, Value]:
        """Return the three operands. Each read port has its own copy of the memory."""
        machine, format, memory = self._machine, self._machine.format, MEMORIES[Space.SCALAR]
        forwarded = delay(m, port_word, "forwarded", port.enable)
        if machine.shown_words:
            m.d.comb += [
                self.written.valid.eq(delay(m, port.enable, "wrote")),
                self.written.row.eq(delay(m, port.address, "wrote_row", port.enable)),
                self.written.word.eq(forwarded),
            ]
        wanted = {
            name: named(m, self.r.valid & (self.r[name].space == Space.SCALAR), f"{name}_reads")
            for name in "abc"
        }
        copies: dict[str, Value] = {}
        for served in memory.ports:
            address = self.r[served[0]].address
            for name in served[1:]:
                address = Mux(wanted[name], self.r[name].address, address)
            word = ram(
                m,
                f"{served}_memory",
                port_word.shape(),
                machine.scalar_words,
                read=(Cat(wanted[name] for name in served).any(), address),
                write=(port.enable, port.address, port_word),
                init=self._contents.get(Space.SCALAR, ()),
                block=memory.block_ram,
            )
            copies |= dict.fromkeys(served, word)
        operands = {}
        for name in "abc":
            place, reads, stored = self.r[name], wanted[name], copies[name]
            address = place.address[: len(port.address)]
            fresh = named(m, port.enable & (port.address == address), f"{name}_fresh")
            choices = [
                (pipe(m, reads & ~fresh, f"o_{name}_stored"), stored),
                (pipe(m, reads & fresh, f"o_{name}_forwarded"), forwarded),
            ]
            if name != "a":
                choices.append((pipe(m, place.space == Space.ONE, f"o_{name}_one"), one(format)))
            if name == "b":
                choices.append((self.o.from_bus, self.o.bus_word))
            operands[name] = named(m, one_of(choices), f"{name}_operand")
        return operands

    def _table(self, m: Module, slot: Value, word: Value) -> Value:
        """Store ``word``, or return the fetched one in the accumulate stage; at other times 0."""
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

    def _write(self, m: Module, port: data.View, port_word: Signal) -> None:
        last = self.finished
        m.submodules.activation = activation = Activation(
            self._machine.format, self._machine.scalar_functions
        )
        stores = named(m, last.valid & (last.result.space == Space.SCALAR), "stores")
        slow = Signal.like(port)
        m.d.comb += [
            slow.enable.eq(stores & last.function.any()),
            slow.address.eq(last.result.address),
            activation.load.eq(slow.enable),
            activation.function.eq(last.function),
            activation.word.eq(self.word),
        ]
        for stage in ACTIVATION_STAGES:
            slow = pipe(m, slow, f"{stage}_write")
        m.d.comb += [
            port.enable.eq(slow.enable | stores & ~last.function.any()),
            port.address.eq(Mux(slow.enable, slow.address, last.result.address)),
            port_word.eq(Mux(slow.enable, activation.result, self.word)),
        ]
