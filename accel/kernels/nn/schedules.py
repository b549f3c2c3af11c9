"""Loops over one input, in which most of a first layer's work need not be done again.

docs/algorithm.md has the equations of the three schedules.
"""

from accel.isa.codes import Space
from accel.kernels.errors import KernelError
from accel.kernels.ir import View
from accel.kernels.nn.activations import slope_gain
from accel.kernels.nn.backward import Backward, Factors
from accel.kernels.nn.layers import Gradient
from accel.kernels.nn.network import Network

# From here on, an operation that rounds E once costs less than storing its word in each iteration.
MANY_LAPS = 8


class _Conventional:
    """Each iteration changes the first layer's weights, and runs the whole layer again."""

    headroom = 1
    leaves_sums_behind = False
    """The layer's kept sums are needed after the loop, and the iterations did not move them."""

    def __init__(self, network: Network) -> None:
        self.network, self.k, self.layer = network, network.k, network.layers[0]

    def begin(self) -> None:
        pass

    def scaled(self, name: str, steps: View) -> View:
        """Return a lone hidden layer's steps, from those of the output layer."""
        factor = slope_gain(self.layer.function) * self.headroom
        # A hoisted layer scales even by 1, so that an iteration costs the same for any inputs.
        if factor == 1 and self.network.schedule != "hoisted":
            return steps
        return self._times(name, steps, factor, "step_scale")

    def _times(self, name: str, values: View, factor: float, setting: str) -> View:
        buffers, ours = self.network.buffers, self.network.name
        result = buffers.like(f"{ours}_{name}", values)
        return self.k.map(result, values, buffers.setting(f"{ours}_{setting}", factor))

    def update(self, change: Factors, step: View, subtract: bool) -> None:
        layer, weights = self.layer, self.layer.weights
        self.k.map(weights, change.product(self.k), layer.inputs, weights, subtract=subtract)
        layer.forward(layer.inputs, layer.output)

    def end(self) -> None:
        pass

    def carry_to(self, twin: Network) -> None:
        twin.run_hidden()


class _Virtual(_Conventional):
    """Iterations only sum their changes E: the layer's sums are then o + Λ E, with Λ = p · p."""

    _gain = 1.0
    """A constant factor of each change, which goes into Λ."""

    def __init__(self, network: Network, sums: View) -> None:
        super().__init__(network)
        buffers, name, format = network.buffers, network.name, network.k.format
        self.leaves_sums_behind = network.schedule == "hoisted"
        self._sums, self._spread = sums, network.inputs
        """The weights change by E times this."""
        self._change = buffers.like(f"{name}_change", sums)
        self._exact_change = buffers.get(f"{name}_exact_change", Space.SUM, sums.length)
        self._norm = buffers.scalars(f"{name}_norm")
        # Λ grows with the number of inputs. To keep it within a word for inputs up to √2, it is
        # held divided by a power of two, and E multiplied by the same.
        limit, most = format.limit, min(format.limit / 2, 1 / format.lsb)
        while 2 * network.inputs.columns > self.headroom * limit and self.headroom < most:
            self.headroom *= 2

    def begin(self) -> None:
        self._spread = self._inputs_times("shrink", self._gain / self.headroom)
        self.k.scalar_dot(self._norm, self.layer.inputs, self._spread)
        self.k.map(self._exact_change, 0)

    def update(self, change: Factors, step: View, subtract: bool) -> None:
        k, layer = self.k, self.layer
        self._add_change(self._change, change, subtract)
        k.map(layer.output, self._change, self._norm, self._sums, function=layer.function)

    def end(self) -> None:
        self.k.map(self.layer.weights, self._change, self._spread, self.layer.weights)

    def carry_to(self, twin: Network) -> None:
        if self.network.schedule != "hoisted" or not twin.first_sums:
            return super().carry_to(twin)
        overlap = self._norm
        if twin is not self.network:
            overlap = twin.buffers.scalars(f"{twin.name}_overlap")
            self.k.scalar_dot(overlap, twin.inputs, self._spread)
        first, sums = twin.layers[0], twin.first_sums
        self.k.map(first.output, self._change, overlap, sums, keep=sums, function=first.function)
        twin.run_middle()

    def _add_change(self, result: View, change: Factors, subtract: bool) -> None:
        exact = self._exact_change
        self.k.map(result, change.a, change.b, exact, keep=exact, subtract=subtract)

    def _inputs_times(self, name: str, factor: float) -> View:
        inputs = self.layer.inputs
        return inputs if factor == 1 else self._times(f"inputs_by_{name}", inputs, factor, name)


class _Direct(_Virtual):
    """With one output a change is a vector times a scalar, so Λ can go into that scalar.

    The sums then move by one operation, and E is added up while the activation unit works.
    """

    def __init__(self, network: Network, sums: View, laps: int) -> None:
        super().__init__(network, sums)
        self.leaves_sums_behind = False
        self._rounds_once, self._gain = laps > MANY_LAPS, slope_gain(self.layer.function)

    def scaled(self, name: str, steps: View) -> View:
        result = self.network.buffers.like(f"{self.network.name}_{name}", steps)
        if self.headroom > 1:
            steps = self._times(name, steps, self.headroom, "step_scale")
        return self.k.map(result, steps, self._norm)

    def update(self, change: Factors, step: View, subtract: bool) -> None:
        layer, sums = self.layer, self._sums
        options = {"keep": sums, "subtract": subtract, "function": layer.function}
        self.k.map(layer.output, change.a, change.b, sums, **options)
        result = self._exact_change if self._rounds_once else self._change
        self._add_change(result, Factors(change.a, step), subtract)

    def end(self) -> None:
        if self._rounds_once:
            self.k.map(self._change, 0, 1, self._exact_change)
        if self.headroom > 1:
            # E is of the output layer's steps, which lack the headroom.
            self._spread = self._inputs_times("slope_gain", self._gain)
        super().end()


class Descent:
    """Iterations of gradient descent on the input that ``network`` has just run on.

    Call ``begin`` before the loop, ``update`` in it, and ``end`` after it. The network's schedule
    decides how the first layer is computed. ``subtract`` moves against the steps that it is given.
    ``laps``, the iterations to expect, changes only the cost.
    """

    def __init__(self, network: Network, *, subtract: bool = False, laps: int = 1) -> None:
        _need_hidden_layer(network)
        self._network, self._subtract, sums = network, subtract, network.first_sums
        # A lone hidden layer's constant factors can go into a scalar, which saves work on vectors.
        self._folded = len(network.hidden) == 1
        direct = self._folded and network.single_sum and network.schedule == "hoisted"
        self._first = _Conventional(network)
        if sums:
            self._first = _Direct(network, sums, laps) if direct else _Virtual(network, sums)

    def begin(self) -> None:
        self._first.begin()

    def for_hidden(self, steps: View, name: str = "hidden_steps") -> View:
        """Return the hidden layers' steps for these of the output layer, or a rate for a rate."""
        return self._first.scaled(name, steps) if self._folded else steps

    def backward(self, *, kept: bool = False) -> Backward:
        """Return the pass for one ``update``, with all done that need not wait for its step."""
        return Backward(self._network, folded=self._folded).prepare(kept=kept)

    def update(
        self, step: View, hidden_step: View | None = None, backward: Backward | None = None
    ) -> None:
        """Move the weights, and bring the hidden layers up to date.

        ``step`` is the rate times a gradient at the last layer's sums. A caller that can make
        ``hidden_step`` beside it, from ``for_hidden`` of the rate, saves the wait for a product.
        """
        network, k, backward = self._network, self._network.k, backward or self.backward()
        passed_down = (hidden_step or self.for_hidden(step)) if self._folded else None
        change = backward.to_first_layer(step, self._move, passed_down=passed_down, factored=True)
        if not self._folded and self._first.headroom > 1:
            headroom = network.buffers.setting(f"{network.name}_headroom", self._first.headroom)
            k.map(change.a, change.a, headroom)
        self._first.update(change, step, self._subtract)
        network.run_middle()

    def end(self) -> None:
        """Leave the weights up to date."""
        self._first.end()

    def carry_to(self, twin: Network) -> None:
        """After ``end``, bring up to date the hidden layers of one that ran before ``begin``.

        ``twin`` shares the weights, and may be the network itself.
        """
        if twin is not self._network or self._first.leaves_sums_behind:
            self._first.carry_to(twin)

    def _move(self, gradient: Gradient) -> None:
        weights, a, b = gradient
        self._network.k.map(weights, a, b, weights, subtract=self._subtract)


class Held:
    """A network with one output, for a loop in which only its last ``count`` inputs change.

    Make it before the loop, when the network's hidden layers are up to date. A ``scale`` goes into
    a copy of those inputs' weights, and so into each ``gradient`` at no cost in the loop.
    """

    def __init__(self, network: Network, count: int, scale: View | None = None) -> None:
        _need_hidden_layer(network)
        if network.layers[-1].dense.units != 1:
            raise KernelError(f"a held network has one output, unlike {network.name}")
        fixed, first = network.inputs.columns - count, network.layers[0]
        self._network, self._weights = network, first.weights.part(fixed, count)
        self._varying = network.inputs.part(fixed, count)
        self._fixed_sums, self._scaled = None, self._weights
        if scale:
            shape = Space.WEIGHT, first.weights.length, count
            self._scaled = network.buffers.get(f"{network.name}_scaled_weights", *shape)
            network.k.map(self._scaled, self._weights, scale)
        if network.schedule == "hoisted" and (sums := network.first_sums):
            self._fixed_sums = network.k.matvec(
                sums, self._weights, self._varying, sums, subtract=True
            )

    @staticmethod
    def gain(network: Network) -> float:
        """Return the factor that ``gradient`` leaves out, for the caller to fold into a rate."""
        return slope_gain(network.hidden[0].function) if len(network.hidden) == 1 else 1.0

    def run_hidden(self) -> None:
        """Bring the hidden layers up to date with the inputs."""
        network, first = self._network, self._network.layers[0]
        if self._fixed_sums:
            network.k.matvec(
                first.output,
                self._weights,
                self._varying,
                self._fixed_sums,
                function=first.function,
            )
        else:
            first.forward(first.inputs, first.output)
        network.run_middle()

    def gradient(self, result: View, *, kept: bool = False) -> View:
        """Compute the derivative of the last layer's sum by each changing input, over ``gain``."""
        network, backward = self._network, Backward(self._network)
        if len(network.hidden) == 1:
            errors = backward.prepare(kept=kept, spend=True).sensitivity
        else:
            errors = backward.to_first_layer(network.buffers.setting(f"{network.name}_one", 1.0)).a
        assert errors
        return network.k.dot(result, self._scaled, errors)


def _need_hidden_layer(network: Network) -> None:
    if not network.hidden:
        raise KernelError(f"a schedule is for a hidden layer, and {network.name} has none")
