"""Adamax (Kingma & Ba 2015), dividing by a power of two so that hardware needs only a shift."""

import numpy as np

from golden.activations import Array


class Adamax:
    """The state beside one array of weights. A peak below ``least_peak`` counts as that."""

    def __init__(self, weights: Array, least_peak: float, peak_steps: int = 128) -> None:
        self.mean, self.peak = np.zeros_like(weights), np.zeros_like(weights)
        self.least_peak, self.peak_steps = least_peak, peak_steps

    def direction(self, gradient: Array) -> Array:
        """Return what moves the weights, once it is multiplied by the rate."""
        self.mean += (gradient - self.mean) / 8
        self.peak = np.maximum(np.abs(gradient), self.peak * (1 - 1 / self.peak_steps))
        return self.mean / 2 ** np.floor(np.log2(np.maximum(self.peak, self.least_peak)))
