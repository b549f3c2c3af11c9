"""Exploration noise."""

from amaranth import Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.beat import named
from accel.isa.format import NOISE_FRAC_BITS, NOISE_SHIFTS, Format


class Noise(wiring.Component):
    """A xorshift32 generator.

    Members
    -------
    advance : In(1)
        Go on to the next state.
    load, seed : In
        Replace the state.
    state : Out
        Never 0.
    sample, uniform : Out(word)
        Drawn from the state: bell-shaped in (-1, 1), and even in [-1/2, 1/2).
    """

    def __init__(self, format: Format, initial_state: int) -> None:
        self._format = format
        super().__init__(
            {
                "advance": In(1),
                "load": In(1),
                "seed": In(32),
                "state": Out(32, init=initial_state),
                "sample": Out(signed(format.word_bits)),
                "uniform": Out(signed(format.word_bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        left, right, last = NOISE_SHIFTS
        mixed = named(m, (self.state ^ self.state << left)[:32], "mixed")
        folded = named(m, mixed ^ mixed >> right, "folded")
        with m.If(self.load):
            m.d.sync += self.state.eq(self.seed)
        with m.Elif(self.advance):
            m.d.sync += self.state.eq(folded ^ folded << last)

        dropped = self._format.noise_dropped_bits
        b0, b1, b2, b3 = (self.state.word_select(byte, 8)[dropped:] for byte in range(4))
        spread = Signal(signed(NOISE_FRAC_BITS + 1))
        m.d.comb += [
            spread.eq((b0 + b1) - (b2 + b3)),
            self.sample.eq(spread << max(0, self._format.frac_bits - NOISE_FRAC_BITS)),
            self.uniform.eq(self.state[: self._format.frac_bits].as_signed()),
        ]
        return m
