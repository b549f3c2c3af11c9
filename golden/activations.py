"""The activation functions, and their derivatives in terms of their outputs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from golden.counting import Counts

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Activation:
    """The derivative at output ``h`` is ``gain × slope(h)``; callers fold ``gain`` into a rate."""

    function: Callable[[Array], Array]
    slope: Callable[[Counts, Array], Array]
    gain: float = 1.0

    def __call__(self, count: Counts, sums: Array) -> Array:
        return count.activate(self.function(sums))


ACTIVATIONS = {
    "tanh": Activation(np.tanh, lambda count, h: count.mac(1 - h * h)),
    "half-tanh": Activation(lambda x: np.tanh(x / 2), lambda count, h: count.mac(1 - h * h), 0.5),
    "logistic": Activation(lambda x: 1 / (1 + np.exp(-x)), lambda count, h: count.mac(h - h * h)),
    "relu": Activation(lambda x: np.maximum(x, 0), lambda count, h: count.activate(1.0 * (h > 0))),
}
