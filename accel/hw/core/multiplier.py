"""A lane's multiplier, which may be narrower than a word."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.beat import delay, named
from accel.isa.format import Format


def factor_layout(format: Format) -> data.StructLayout:
    """Return a word as a multiplier takes it. One that is ``large`` has lost its ``low`` bits."""
    dropped = format.dropped_bits
    return data.StructLayout(
        {"window": signed(format.operand_bits), "large": min(dropped, 1), "low": dropped}
    )


def as_factor(m: Module, format: Format, word: Value, name: str) -> data.View:
    """Narrow ``word``. The factor of 0 is all 0, so factors can be merged as words can."""
    word, factor = named(m, word, f"{name}_word"), Signal(factor_layout(format), name=name)
    if not (dropped := format.dropped_bits):
        m.d.comb += factor.window.eq(word)
        return factor
    top = word[format.operand_bits - 1 :]
    large = named(m, top.any() & ~top.all(), f"{name}_is_large")
    m.d.comb += [
        factor.window.eq(Mux(large, word[dropped:], word[: format.operand_bits])),
        factor.large.eq(large),
        factor.low.eq(word[:dropped]),
    ]
    return factor


class Multiplier(wiring.Component):
    """Takes two factors, and gives their product in the next cycle.

    Members
    -------
    load, a, b : In
        The factors, which it holds until the next ``load``.
    by_one : In(1)
        One of them is the constant 1, so the other must keep all its bits.
    product : Out
        Shifted back up for each large factor, to twice a word's fraction bits.
    """

    def __init__(self, format: Format) -> None:
        self._format, factor = format, In(factor_layout(format))
        product = Out(signed(2 * format.word_bits))
        super().__init__(
            {"load": In(1), "a": factor, "b": factor, "by_one": In(1), "product": product}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        format, factors = self._format, {"a": self.a, "b": self.b}
        a, b = (delay(m, each.window, f"held_{name}", self.load) for name, each in factors.items())
        product: Value = named(m, a * b, "narrow_product")
        if dropped := format.dropped_bits:
            for name, each in factors.items():
                is_large = delay(m, each.large, f"{name}_is_large", self.load)
                product = named(
                    m, Mux(is_large, product.shift_left(dropped), product), f"shifted_{name}"
                )
            # The low bits of 1.0 are 0, and so are the product's where those of the other belong.
            low = delay(m, Mux(self.by_one, self.a.low | self.b.low, 0), "low_bits", self.load)
            product |= low.shift_left(format.frac_bits)
        m.d.comb += self.product.eq(product)
        return m
