"""Back-propagation."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from accel.isa.codes import Function
from accel.kernels.builder import Builder, Value
from accel.kernels.ir import View
from accel.kernels.nn.activations import slope, slope_gain
from accel.kernels.nn.layers import Gradient, Layer
from accel.kernels.nn.network import Network


class Factors(NamedTuple):
    """A gradient at a layer's sums, ``a ∘ b``, left so that the product can join a sum."""

    a: View
    b: Value

    def product(self, k: Builder) -> View:
        """Multiply them out, in place of ``a``."""
        return k.map(self.a, self.a, self.b) if isinstance(self.b, View) else self.a


class Backward:
    """One pass back through a network, from the hidden values that its last run left.

    Networks that share weights share this pass's buffers, so finish one before starting another.
    With ``folded``, the caller has multiplied each hidden layer's ``slope_gain`` into the gradient.
    """

    def __init__(self, network: Network, *, folded: bool = False) -> None:
        self._network, self._k, self._folded = network, network.k, folded
        self._slopes: dict[Layer, View] = {}
        self.sensitivity: View | None = None

    def slopes(self, layer: Layer) -> View:
        if layer not in self._slopes:
            name = f"{layer.name}_slopes"
            self._slopes[layer] = slope(self._network.buffers, name, layer.output, layer.function)
        return self._slopes[layer]

    def prepare(self, *, kept: bool = False, spend: bool = False) -> "Backward":
        """Compute now what need not wait for the gradient.

        That is the hidden layers' slopes, and a single output's derivative by the sums below it.
        Say ``kept`` if on every path the network's last run ended with ``run_output(keep=True)``,
        and ``spend`` if what that kept is needed no more.
        """
        network, k = self._network, self._k
        last, below = network.single_sum, network.hidden[-1]
        for layer in network.hidden[:-1] if last else network.hidden:
            self.slopes(layer)
        if not last:
            return self
        kept = kept and network.keeper is not None
        name = f"{last.name}_input_errors"
        result = last.products if kept and spend else network.buffers.like(name, last.weights)
        if kept:
            # With t = w h, tanh's w (1 - h²) is w - t h, and the logistic w h (1 - h) is t - t h.
            start = last.products if below.function == Function.LOGISTIC else last.weights
            self.sensitivity = k.map(result, last.products, below.output, start, subtract=True)
        else:
            self.sensitivity = k.map(result, last.weights, self.slopes(below))
        return self

    def to_first_layer(
        self,
        change: View,
        move: Callable[[Gradient], None] | None = None,
        *,
        passed_down: View | None = None,
        factored: bool = False,
    ) -> Factors:
        """Carry ``change``, a gradient at the last layer's sums, down to the first layer's.

        ``move`` gets the gradients of the weights on the way, each once the pass has used them.
        ``passed_down`` replaces ``change`` for all below the last layer. Unless ``factored``, the
        result's second factor is 1.
        """
        layers = self._network.layers
        factors = Factors(layers[-1].accept(change), 1)
        for layer, below in pairwise(reversed(layers)):
            change = factors.a
            factors, passed_down = self._through(layer, below, passed_down or change), None
            if not (factored and below is layers[0]):
                factors = Factors(factors.product(self._k), 1)
            if move:
                for gradient in layer.gradients(change):
                    move(gradient)
        return factors

    def _through(self, layer: Layer, below: Layer, change: View) -> Factors:
        if self.sensitivity and layer is self._network.layers[-1]:
            factors = Factors(self.sensitivity, change)
        else:
            factors = Factors(layer.backward(change), self.slopes(below))
        gain = slope_gain(below.function)
        if gain != 1 and not self._folded:
            setting = self._network.buffers.setting(f"{below.name}_slope_gain", gain)
            self._k.map(factors.a, factors.a, setting)
        return factors
