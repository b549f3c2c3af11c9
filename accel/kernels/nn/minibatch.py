"""A network on many samples at once. Each pass over a layer is one instruction for all of them."""

from abc import ABC, abstractmethod

from accel.isa.codes import Space
from accel.kernels.builder import Builder
from accel.kernels.errors import KernelError
from accel.kernels.ir import Stack, View
from accel.kernels.nn.activations import slope, slope_gain
from accel.kernels.nn.buffers import Buffers
from accel.kernels.nn.layers import LaneLayer, Layer, NarrowLayer, TreeLayer
from accel.kernels.nn.network import Network
from accel.kernels.nn.optimisers import Adamax


class Minibatch:
    """Room for ``size`` samples. A kernel can have one of these, for all its networks."""

    def __init__(self, k: Builder, size: int) -> None:
        self.k, self.size, self.buffers = k, size, Buffers(k)

    def scalars(self, name: str, count: int = 1) -> Stack:
        """Declare ``count`` scratch scalars for each sample."""
        return self.k.scalars(name, self.size * count).stacked(self.size)

    def forward(self, network: Network, inputs: Stack, result: Stack, room: str) -> "Pass":
        """Run ``network`` on each of ``inputs``.

        The hidden values stay in ``room``, a name, until the next pass that is given the same.
        """
        if not network.hidden or any(layer.biased for layer in network.layers):
            raise KernelError(
                f"on a minibatch, the network {network.name} needs a hidden layer, and takes "
                "its biases from a constant input alone"
            )
        layers = []
        for depth, layer in enumerate(network.layers):
            layers.append(_STACKED[type(layer)](self, layer, inputs))
            if layer in network.hidden:
                inputs = layers[-1].room_for_outputs(f"{room}_batch{depth}")
            layers[-1].forward(inputs if layer in network.hidden else result, network)
        return Pass(self, layers)

    def shared(self, name: str, space: Space, length: int, columns: int = 1) -> Stack:
        """Return scratch for each sample, which all who ask for that name and shape share."""
        return self.buffers.shaped(name, space, length, columns * self.size).stacked(self.size)


class Pass:
    """What a forward pass left. ``change`` is each sample's gradient at the last layer's sums."""

    def __init__(self, batch: Minibatch, layers: list["_Stacked"]) -> None:
        self._batch, self._layers = batch, layers

    def learn(self, change: Stack, optimiser: Adamax) -> None:
        """Move the weights along their gradients, each summed exactly over the samples."""
        self._layers[0].learn(self._to_first_layer(change, optimiser), optimiser)

    def input_gradient(self, change: Stack, result: Stack) -> Stack:
        """Compute the gradient at each sample's last inputs, as many as ``result`` has."""
        weights = self._layers[0].layer.weights
        last = weights.part(weights.columns - result.first.columns)
        return self._batch.k.dot(result, last, self._to_first_layer(change, None))

    def _to_first_layer(self, change: Stack, optimiser: Adamax | None) -> Stack:
        k, buffers = self._batch.k, self._batch.buffers
        change = self._layers[-1].accept(change)
        for depth in range(len(self._layers) - 1, 0, -1):
            above, function = self._layers[depth], self._layers[depth - 1].layer.function
            outputs = whole(above.inputs)
            plain = Space.SCALAR if outputs.buffer.space == Space.SCALAR else Space.VECTOR
            errors = self._batch.shared("errors", plain, outputs.length, above.inputs.first.columns)
            above.backward(change, errors)
            if optimiser:
                above.learn(change, optimiser)
            name = f"slopes_{function.name}_{plain.name}_{outputs.length}x{outputs.columns}".lower()
            k.map(whole(errors), whole(errors), slope(buffers, name, outputs, function))
            if (gain := slope_gain(function)) != 1:
                k.map(whole(errors), whole(errors), buffers.setting("batch_slope_gain", gain))
            change = errors
        return change


def whole(stack: Stack) -> View:
    """Return members that follow each other without a gap as one view."""
    return stack.first._replace(columns=stack.first.columns * stack.members)


class _Stacked(ABC):
    """A layer on a minibatch of inputs."""

    def __init__(self, batch: Minibatch, layer: Layer, inputs: Stack) -> None:
        self.batch, self.k, self.layer, self.inputs = batch, batch.k, layer, inputs
        self.units, self.weights = layer.dense.units, layer.weights

    def room_for_outputs(self, name: str) -> Stack:
        return self.batch.shared(name, Space.SCALAR, 1, self.units)

    def accept(self, change: Stack) -> Stack:
        """Return ``change`` where ``backward`` and ``learn`` need it."""
        return change

    def learn(self, change: Stack, optimiser: Adamax) -> None:
        phase, self.k.phase = self.k.phase, "gradient"
        gradient = optimiser.room_for_gradient(self.weights)
        self._sum_gradient(change, gradient)
        self.k.phase = "update"
        optimiser.follow(self.weights, gradient)
        self.k.phase = phase

    @abstractmethod
    def forward(self, result: Stack, network: Network) -> None: ...

    @abstractmethod
    def backward(self, change: Stack, errors: Stack) -> None: ...

    @abstractmethod
    def _sum_gradient(self, change: Stack, result: View) -> None: ...


class _Lanes(_Stacked):
    def room_for_outputs(self, name: str) -> Stack:
        return self.batch.shared(name, Space.HIDDEN, self.units)

    def forward(self, result: Stack, network: Network) -> None:
        self.k.matvec(result, self.weights, self.inputs, function=self.layer.function)

    def backward(self, change: Stack, errors: Stack) -> None:
        self.k.dot(errors, self.weights, change)

    def _sum_gradient(self, change: Stack, result: View) -> None:
        self.k.matvec(result.stacked(result.columns), whole(change), self.inputs.transposed())


class _Tree(_Stacked):
    def forward(self, result: Stack, network: Network) -> None:
        plus = 0 if self.layer in network.hidden else network.offset
        self.k.dot(result, self.weights, self.inputs, plus, function=self.layer.function)

    def backward(self, change: Stack, errors: Stack) -> None:
        self.k.matvec(errors, self.weights, change)

    def _sum_gradient(self, change: Stack, result: View) -> None:
        self.k.matvec(result.stacked(self.units), whole(self.inputs), change.transposed())


class _Narrow(_Stacked):
    def forward(self, result: Stack, network: Network) -> None:
        sums = self.batch.shared("sums", Space.VECTOR, 1, self.units)
        for unit in range(self.units):
            self.k.matvec(sums.part(unit, 1), self._row(self.weights, unit), self.inputs)
        self.k.dot(result, sums, 1, network.offset, function=self.layer.function)

    def accept(self, change: Stack) -> Stack:
        """Here a member is one unit's change in all the samples."""
        size = self.batch.size
        in_lanes = whole(self.batch.shared("changes", Space.VECTOR, 1, self.units))
        for unit in range(self.units):
            self.k.map(in_lanes.part(unit * size, size).stacked(size), 1, change.part(unit, 1))
        return in_lanes.stacked(self.units)

    def backward(self, change: Stack, errors: Stack) -> None:
        for unit in range(self.units):
            each = self._row(whole(change), unit).stacked(self.batch.size)
            self.k.dot(errors, self._row(self.weights, unit), each, errors if unit else 0)

    def _sum_gradient(self, change: Stack, result: View) -> None:
        for unit in range(self.units):
            row, changes = self._row(result, unit), self._row(whole(change), unit)
            self.k.matvec(row.stacked(row.columns), changes, self.inputs.transposed())

    def _row(self, view: View, unit: int) -> View:
        count = view.columns // self.units
        return view.part(unit * count, count)


_STACKED: dict[type[Layer], type[_Stacked]] = {
    LaneLayer: _Lanes,
    TreeLayer: _Tree,
    NarrowLayer: _Narrow,
}
