"""A lane's multiplier, which may be narrower than a word."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.beat import delay, named
from accel.isa.format import Format


class Multiplier(wiring.Component):
    """Takes two words, and gives their product in the next cycle.

    A factor that does not fit the format's ``operand_bits`` is multiplied without its low bits, and
    the product is shifted back up.

    Members
    -------
    load, a, b : In
        The factors, which it holds until the next ``load``.
    by_one : In(1)
        In the product's cycle: a factor is the constant 1, so the other must keep all its bits.
    product : Out
        With twice a word's fraction bits.
    """

    def __init__(self, format: Format) -> None:
        self._format, word = format, signed(format.word_bits)
        super().__init__(
            {
                "load": In(1),
                "a": In(word),
                "b": In(word),
                "by_one": In(1),
                "product": Out(signed(2 * word.width)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        format, dropped = self._format, self._format.dropped_bits
        held = {name: delay(m, getattr(self, name), f"held_{name}", self.load) for name in "ab"}
        if not dropped:
            m.d.comb += self.product.eq(held["a"] * held["b"])
            return m

        large: dict[str, Signal] = {}
        factors: dict[str, Value] = {}
        for name, word in held.items():
            top = getattr(self, name)[format.operand_bits - 1 :]
            large[name] = delay(m, top.any() & ~top.all(), f"{name}_is_large", self.load)
            window = Mux(large[name], word[dropped:], word[: format.operand_bits])
            factors[name] = named(m, window.as_signed(), f"{name}_factor")
        product = named(m, factors["a"] * factors["b"], "narrow_product")
        for name, is_large in large.items():
            product = named(m, Mux(is_large, product << dropped, product), f"shifted_for_{name}")
        # The low bits of 1.0 are 0, and so are the product's bits where those of the other belong.
        low = named(m, Mux(self.by_one, Cat(held["a"] | held["b"])[:dropped], 0), "low_bits")
        m.d.comb += self.product.eq(product | low << format.frac_bits)
        return m
