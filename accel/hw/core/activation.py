"""The activation unit: a table of tanh with linear interpolation, and functions that need none."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.arithmetic import inverted_if, one, one_of
from accel.hw.core.beat import delay, is_any, named, pipe
from accel.isa.codes import TABULATED, Function
from accel.isa.format import RECIPROCAL_FLOOR_BITS, TABLE_GUARD_BITS, Format, tanh_rows


class Activation(wiring.Component):
    """Takes one word a cycle, and has logic only for the functions that it is built with.

    tanh(x/2) and the logistic function, (1 + tanh(x/2)) / 2, use the table of tanh. Magnitudes are
    rounded, so each of them is exactly symmetric.

    Members
    -------
    load, function, word : In
        What to apply to what. Nothing moves without ``load``.
    result : Out
        Two cycles later.
    """

    def __init__(self, format: Format, functions: Sequence[Function]) -> None:
        self._format, self._functions = format, functions
        word = signed(format.word_bits)
        super().__init__(
            {"load": In(1), "function": In(Function), "word": In(word), "result": Out(word)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        function = delay(m, self.function, "function_1", self.load)
        loaded = pipe(m, self.load, "loaded")
        plain = [each for each in self._functions if each not in TABULATED]
        word = delay(m, self.word, "word_1", self.load)
        direct = one_of((self._is(function, each), self._plain(m, each, word)) for each in plain)
        if len(plain) == len(self._functions):
            m.d.comb += self.result.eq(delay(m, direct, "result_2", loaded))
        else:
            m.d.comb += self.result.eq(self._interpolated(m, function, word, direct, loaded))
        return m

    def _is(self, function: Value, *codes: Function) -> Value:
        """Test for ``codes``, with a constant where the unit's functions leave no doubt."""
        built = [each for each in self._functions if each in codes]
        if len(built) in (0, len(self._functions)):
            return Const(bool(built))
        return is_any(function, built)

    def _plain(self, m: Module, function: Function, word: Signal) -> Value:
        format, negative = self._format, word[-1]
        if function == Function.RELU:
            return Mux(negative, 0, word)
        if function == Function.STEP:
            return Mux(~negative & word.any(), one(format), 0)
        if function == Function.ABS:
            is_lowest = named(m, word == format.word_min, "is_lowest")
            return named(m, inverted_if(negative, word) + (negative & ~is_lowest), "magnitude")[:-1]
        # The reciprocal of a power of 2 is its word mirrored.
        above = named(m, Mux(negative, 0, word[RECIPROCAL_FLOOR_BITS:-1]) | 1, "above_floor")
        highest = [above[at] & ~above[at + 1 :].any() for at in range(len(above))]
        return named(m, Cat(Const(0, RECIPROCAL_FLOOR_BITS), *reversed(highest)), "mirrored")

    def _interpolated(
        self, m: Module, function: Value, word: Signal, direct: Value, loaded: Value
    ) -> Value:
        """Return the curve, or ``direct`` with the rise of the last segment, which is flat."""
        format, offset_bits = self._format, self._format.table_offset_bits
        range_bits, (rows, stored_bits) = offset_bits + format.table_index_bits, tanh_rows(format)
        dropped = format.dropped_bits
        m.submodules.tanh_segments = table = memory.Memory(
            shape=int(rows.max()).bit_length(), depth=len(rows), init=rows.tolist()
        )
        segment = table.read_port()

        def position(function: Value, word: Value, name: str) -> Signal:
            wide = Signal(signed(max(len(word) + 1, range_bits + 1)), name=name)
            m.d.comb += wide.eq(Mux(self._is(function, Function.TANH), word << 1, word))
            return wide

        # A negative word is only inverted, which keeps a carry chain away from the table. Its low
        # bits, taken as negative, are then minus its way into that segment.
        early = position(self.function, self.word, "position")
        within = named(m, early[range_bits:].all() | ~early[range_bits:].any(), "within_table")
        index = inverted_if(self.word[-1], early[offset_bits:range_bits])
        m.d.comb += [
            segment.addr.eq(
                Mux(within & self._is(self.function, *TABULATED), index, len(rows) - 1)
            ),
            segment.en.eq(self.load),
        ]

        place, tabulated = position(function, word, "position_1"), self._is(function, *TABULATED)
        negative = named(m, word[-1] & tabulated, "negative_1")
        size = segment.data[:stored_bits].shift_left(dropped)
        base = Mux(tabulated, inverted_if(negative, size), direct << TABLE_GUARD_BITS)
        if all(each in TABULATED for each in self._functions):
            base = base[: stored_bits + dropped + 1].as_signed()
        base_2 = delay(m, base, "base_2", loaded)
        rise_2 = delay(m, segment.data[stored_bits:], "rise_2", loaded)
        offset_2 = delay(m, Cat(place[:offset_bits], negative).as_signed(), "offset_2", loaded)
        logistic_2 = self._is(delay(m, function, "function_2", loaded), Function.LOGISTIC)

        half = 1 << (TABLE_GUARD_BITS - 1)
        centred = 2 * half + (1 << (format.frac_bits + TABLE_GUARD_BITS))
        start = named(m, base_2 + Mux(logistic_2, centred, half), "start_2")
        # With ones below it, an inverted base rounds as its magnitude would.
        below = offset_2[-1].replicate(offset_bits)
        curve = named(
            m, Cat(below, start).as_signed() + (rise_2 * offset_2).shift_left(dropped), "curve_2"
        )
        result = curve >> (offset_bits + TABLE_GUARD_BITS)
        return Mux(logistic_2, result >> 1, result)
