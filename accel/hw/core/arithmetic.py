"""Selection, sums and rounding: the arithmetic that lanes and the scalar unit share."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.beat import delay, kept, named
from accel.isa.format import Format


def one_of(choices: Iterable[tuple[Value, Value]]) -> Value:
    """Return the value whose select is set, or 0. Flatter and faster than a chain of muxes."""
    return reduce(or_, [Mux(select, value, 0) for select, value in choices] or [Const(0)])


def one(format: Format) -> Const:
    return Const(1 << format.frac_bits, signed(format.word_bits))


def as_sum(format: Format, word: Value) -> Value:
    """Return ``word`` as the start of a sum. Half a bit is added, so that a shift will round."""
    return Cat(Const(1 << (format.frac_bits - 1), format.frac_bits), word).as_signed()


def add_pairs(m: Module, terms: Sequence[Value], name: str) -> list[Value]:
    """Return one level of an adder tree."""
    # Yosys would merge the levels into full adders, at twice the LUTs of carry chains.
    sums = [
        kept(m, terms[at] + terms[at + 1], f"{name}_{at // 2}")
        for at in range(0, len(terms) - 1, 2)
    ]
    return [*sums, *terms[2 * len(sums) :]]


def inverted_if(condition: Value, value: Value) -> Value:
    return value ^ condition.as_signed()


class Accumulator(wiring.Component):
    """Adds one term a cycle, exactly; rounds to the nearest even word and saturates.

    Members
    -------
    advance, term : In
        A product, or the sum of several.
    first, start, subtract : In
        The term begins a new sum; that sum's start; and whether its terms are taken away.
    word, saturated : Out
        For the sum up to and including that term, from the next cycle on.
    kept : Out
        The same with all its fraction bits, as a later ``start``.
    """

    def __init__(self, format: Format, term_bits: int, sum_bits: int, late: bool = False) -> None:
        """With ``late`` it adds in the cycle in which it rounds, for terms that come too late."""
        self._format, self._sum_bits, self._late = format, sum_bits, late
        unrounded = signed(format.word_bits + format.frac_bits)
        super().__init__(
            {
                "advance": In(1),
                "first": In(1),
                "start": In(unrounded),
                "subtract": In(1),
                "term": In(signed(term_bits)),
                "word": Out(signed(format.word_bits)),
                "kept": Out(unrounded),
                "saturated": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        format, point = self._format, self._format.frac_bits
        added = Signal(signed(self._sum_bits))
        # c - t is ~(~c + t), which keeps the inverters off the multiplier's path.
        so_far = named(m, Mux(self.first, inverted_if(self.subtract, self.start), added), "so_far")
        if self._late:
            parts = {"held_sum": so_far, "held_term": self.term}
            held_sum, held_term = (delay(m, each, key, self.advance) for key, each in parts.items())
            m.d.comb += added.eq(held_sum + held_term)
        else:
            m.d.comb += added.eq(delay(m, (so_far + self.term)[: len(added)], "sum", self.advance))
        subtracts = delay(m, self.subtract, "subtracts", self.advance)
        total = named(m, inverted_if(subtracts, added), "total")

        top, sign = added[point + format.word_bits - 1 :], total[-1]
        limit, fitting = (
            (~sign).replicate(format.word_bits - 1),
            total[point:][: format.word_bits - 1],
        )
        whole = named(m, Cat(Mux(self.saturated, limit, fitting), sign), "whole")
        tie = named(m, ~total[:point].any() & ~self.saturated, "tie")
        m.d.comb += [
            self.saturated.eq(top.any() & ~top.all()),
            self.word.eq(whole ^ (whole[0] & tie)),
            self.kept.eq(Cat(total[:point], whole)),
        ]
        return m
