"""A network of any depth, from scalars to scalars."""

from collections.abc import Callable, Sequence
from copy import copy
from math import sqrt
from typing import Literal

from accel.isa.codes import TABULATED, Space
from accel.kernels.builder import Builder, Value
from accel.kernels.errors import KernelError
from accel.kernels.ir import View
from accel.kernels.nn.activations import slope, slope_gain
from accel.kernels.nn.buffers import Buffers
from accel.kernels.nn.layers import Dense, LaneLayer, Layer, NarrowLayer, TreeLayer

Schedule = Literal["conventional", "virtual", "hoisted"]

# The spread² × fan-in at which a layer passes on as much variance as it gets. An activation with
# a smaller slope at 0 needs larger weights.
_STEADY = {None: 1, "tanh": 3, "relu": 6, "half-tanh": 12, "logistic": 48}


class Network:
    """``layers`` on the scalars ``inputs``. All but the last layer are hidden.

    For biases in the first layer, make one input a constant 1; ``biases`` gives them to the others.
    ``schedule`` is how a ``Descent`` trains the first layer.
    """

    def __init__(
        self,
        k: Builder,
        name: str,
        inputs: View,
        layers: Sequence[Dense],
        *,
        biases: bool = False,
        schedule: Schedule = "conventional",
    ) -> None:
        if not layers or not all(each.activation for each in layers[:-1]):
            raise KernelError(f"the network {name} needs a layer, and an activation in hidden ones")
        self.k, self.buffers, self._biases = k, Buffers(k), biases
        self.outputs = layers[-1].units
        self.offset: Value = 0
        """Scalars that join the last layer's sums."""
        fan_ins = [inputs.columns, *(each.units for each in layers)]
        self._parts = ["hidden", *(f"hidden{n}" for n in range(2, len(layers)))][: len(layers) - 1]
        self._parts.append("output")
        self._plan = [
            each._replace(
                name=each.name or f"{name}_{part}",
                spread=_steady_spread(each, fan_in) if each.spread is None else each.spread,
            )
            for each, part, fan_in in zip(layers, self._parts, fan_ins, strict=False)
        ]
        self._connect(name, inputs, schedule, [each.name for each in self._plan])

    def on(self, name: str, inputs: View, *, schedule: Schedule = "conventional") -> "Network":
        """Return a network with these very weights, and its own inputs and hidden values."""
        self._check_inputs(inputs)
        twin = copy(self)
        twin._connect(name, inputs, schedule, [f"{name}_{part}" for part in self._parts])
        return twin

    def copy(self, name: str, inputs: View | None = None) -> "Network":
        """Return a network of this shape with its own weights, which are 0 until ``assign``."""
        inputs = inputs or self.inputs
        self._check_inputs(inputs)
        layers = [each._replace(name="", spread=0.0) for each in self._plan]
        return Network(self.k, name, inputs, layers, biases=self._biases)

    def assign(self, source: "Network") -> None:
        """Overwrite the weights with those of a network of the same shape."""
        for ours, theirs in zip(self.parameters, source.parameters, strict=True):
            self.k.map(ours, theirs)

    def approach(self, source: "Network", share: View, room: Callable[[View], View]) -> None:
        """Move each weight ``share`` of the way to ``source``'s. ``room`` gives scratch."""
        for ours, theirs in zip(self.parameters, source.parameters, strict=True):
            gap = self.k.map(room(ours), theirs)
            self.k.map(ours, self.k.map(gap, ours, 1, gap, subtract=True), share, ours)

    @property
    def parameters(self) -> list[View]:
        return [view for layer in self.layers for view in layer.parameters]

    def forward(self, result: View | None = None, *, inputs: View | None = None) -> View:
        """Compute the outputs, in ``result`` if given. ``inputs`` replaces the network's own.

        Learning uses the hidden values that this leaves, together with the network's own inputs.
        """
        if inputs:
            self._check_inputs(inputs)
        if not self.hidden:
            last = self.layers[-1]
            return last.forward(inputs or self.inputs, result or last.output, self.offset)
        self.run_hidden(inputs)
        return self.run_output(result)

    def run_hidden(self, inputs: View | None = None) -> None:
        """Do the first part of ``forward``: all the hidden layers."""
        first = self.hidden[0]
        self.k.matvec(
            first.output,
            first.weights,
            inputs or self.inputs,
            function=first.function,
            keep=self.first_sums,
        )
        self.run_middle()

    def run_middle(self) -> None:
        """Bring the other hidden layers up to date with the first."""
        for layer in self.hidden[1:]:
            layer.forward(layer.inputs, layer.output)

    def run_output(self, result: View | None = None, plus: Value = 0, keep: bool = False) -> View:
        """Do the rest of ``forward``. ``plus`` joins the last layer's sums, at no extra latency.

        ``keep`` leaves what shortens the next ``Backward.prepare``.
        """
        last = self.layers[-1]
        if plus and self.offset:
            raise KernelError(f"the network {self.name} has an offset, so it can take no other sum")
        result, plus = result or last.output, plus or self.offset
        if keep and self.keeper:
            return self.keeper.forward(last.inputs, result, plus, keep=True)
        return last.forward(last.inputs, result, plus)

    @property
    def single_sum(self) -> TreeLayer | None:
        """The last layer, if it is one sum over a vector."""
        last = self.layers[-1]
        return last if isinstance(last, TreeLayer) and last.dense.units == 1 else None

    @property
    def keeper(self) -> TreeLayer | None:
        """The same, if the slopes below it follow from its products."""
        return self.single_sum if self.hidden[-1].function in TABULATED else None

    def output_slopes(self, outputs: View) -> View:
        """Compute the last activation's derivative at ``outputs``, over ``output_gain``."""
        last = self.layers[-1]
        return slope(self.buffers, f"{last.name}_slopes", outputs, last.function)

    @property
    def output_gain(self) -> float:
        return slope_gain(self.layers[-1].function)

    def _connect(self, name: str, inputs: View, schedule: Schedule, labels: list[str]) -> None:
        self.name, self.inputs = name, inputs
        self.layers: list[Layer] = []
        for depth, (dense, label) in enumerate(zip(self._plan, labels, strict=True)):
            from_scalars = NarrowLayer if depth == len(labels) - 1 else LaneLayer
            kind = TreeLayer if depth % 2 else from_scalars
            self.layers.append(kind(self.buffers, dense, label, inputs, self._biases and depth > 0))
            if depth < len(labels) - 1:
                inputs = self.layers[-1].next_inputs
        self.hidden = self.layers[:-1]
        self.first_sums: View | None = None
        """Unless the schedule is conventional: the first layer's sums, with all their bits."""
        self.schedule = schedule
        if schedule != "conventional":
            self.first_sums = self.buffers.get(f"{name}_first_sums", Space.SUM, self._plan[0].units)

    def _check_inputs(self, inputs: View) -> None:
        if inputs.columns != self.inputs.columns:
            raise KernelError(
                f"the network {self.name} has {self.inputs.columns} inputs, not {inputs.columns}"
            )


def _steady_spread(layer: Dense, fan_in: int) -> float:
    return sqrt(_STEADY[layer.activation] / fan_in)
