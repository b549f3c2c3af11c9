"""A hidden layer h = σ(W p), trained on one input p by conventional or by virtual updates."""

import numpy as np

from golden.activations import Activation, Array
from golden.counting import Counts


class Conventional:
    """Each update is W += ε pᵀ, in place, and the layer is run again."""

    def __init__(self, count: Counts, sigma: Activation, w: Array, p: Array) -> None:
        self.count, self.sigma, self.w, self.p = count, sigma, w, p
        self.step_scale, self.scales_steps = sigma.gain, sigma.gain != 1
        self.forward()

    def forward(self) -> None:
        self.o = self.count.dot(self.w, self.p)
        self.h = self.sigma(self.count, self.o)

    def begin(self) -> None:
        pass

    def update(self, u: Array, v: Array, sign: int) -> None:
        """Apply ε = ± u ∘ v."""
        epsilon = self.count.mul(sign * u * v)
        self.w += self.count.mac(np.outer(epsilon, self.p))
        self.forward()

    def end(self) -> None:
        pass


class Virtual(Conventional):
    """Updates only add up E = Σ ε, as W p is then o + Λ E with Λ = p · p. W += E pᵀ comes last.

    With ``headroom`` K, it works with Λ / K and K E, as fixed point must when p is long.
    """

    def __init__(self, count: Counts, sigma: Activation, w: Array, p: Array, headroom: int) -> None:
        super().__init__(count, sigma, w, p)
        self.headroom = headroom
        self.step_scale, self.scales_steps = sigma.gain * headroom, True

    def begin(self) -> None:
        self.shrunk = self.count.mul(self.p / self.headroom) if self.headroom > 1 else self.p
        self.norm = self.count.dot(self.p, self.shrunk)
        self.e = np.zeros_like(self.o)

    def update(self, u: Array, v: Array, sign: int) -> None:
        self.e = self.count.mac(self.e + sign * u * v)
        self.h = self.sigma(self.count, self.count.mac(self.o + self.norm * self.e))

    def end(self) -> None:
        self.w += self.count.mac(np.outer(self.e, self.shrunk))
