"""Fully connected layers, each laid out for the part of the datapath that runs it.

The lanes turn scalars into a vector, and the adder tree turns a vector into scalars, so the layers
of a network alternate between the two. Back-propagation runs each layer the other way.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from accel.isa.codes import Space
from accel.kernels.builder import Value
from accel.kernels.ir import Role, View
from accel.kernels.nn.activations import FUNCTIONS, Activation
from accel.kernels.nn.buffers import Buffers


class Dense(NamedTuple):
    """What a layer is to be."""

    units: int
    activation: Activation | None = None
    """Only the last layer may go without."""
    spread: float | None = None
    """Weights start uniformly within ± this. By default, the sums' variance stays steady."""
    name: str = ""
    """Its weights are ``<name>_weights``. By default the network names it."""


class Gradient(NamedTuple):
    """The gradient of ``weights`` is ``a × b``, as ``Builder.map`` multiplies them."""

    weights: View
    a: View
    b: Value


class Layer(ABC):
    """A layer on one input. Layers with one ``buffers`` and one ``dense`` share their weights.

    ``label`` starts the names of the buffers that depend on the input.
    """

    weights: View

    def __init__(self, buffers: Buffers, dense: Dense, label: str, inputs: View, biased: bool):
        self.k, self.buffers, self.dense, self.label = buffers.k, buffers, dense, label
        self.name, self.function = dense.name, FUNCTIONS[dense.activation]
        self.inputs, self.biased = inputs, biased
        self._declare()

    @property
    def output(self) -> View:
        return self.buffers.scalars(f"{self.label}_output", self.dense.units)

    @property
    def next_inputs(self) -> View:
        """``output``, after a constant 1 if the next layer takes its biases from that."""
        return self.output

    @property
    def parameters(self) -> list[View]:
        return [self.weights]

    @abstractmethod
    def _declare(self) -> None:
        """Declare what outlives a step."""

    @abstractmethod
    def forward(self, inputs: View, result: View, plus: Value = 0) -> View:
        """Compute ``result``, with ``plus`` added to the sums before the activation."""

    def accept(self, change: View) -> View:
        """Return ``change``, a gradient at the sums, where the next two methods need it."""
        return change

    @abstractmethod
    def backward(self, change: View) -> View:
        """Compute the gradient at the inputs."""

    @abstractmethod
    def gradients(self, change: View) -> list[Gradient]: ...

    def _weights(self, length: int, columns: int) -> View:
        name, spread = f"{self.name}_weights", self.dense.spread
        return self.buffers.get(
            name, Space.WEIGHT, length, columns, role=Role.WEIGHT, spread=spread
        )


class LaneLayer(Layer):
    """From scalars to a vector. If ``biased``, the first input is a constant 1."""

    def _declare(self) -> None:
        self.weights = self._weights(self.dense.units, self.inputs.columns)

    @property
    def output(self) -> View:
        return self.buffers.get(f"{self.label}_output", Space.HIDDEN, self.dense.units)

    def forward(self, inputs: View, result: View, plus: Value = 0) -> View:
        return self.k.matvec(result, self.weights, inputs, plus, function=self.function)

    def backward(self, change: View) -> View:
        weights = self.weights.part(1) if self.biased else self.weights
        errors = self.buffers.scalars(f"{self.name}_input_errors", weights.columns)
        return self.k.dot(errors, weights, change)

    def gradients(self, change: View) -> list[Gradient]:
        return [Gradient(self.weights, change, self.inputs)]


class TreeLayer(Layer):
    """From a vector to scalars. Its weights are stored transposed, and its biases as scalars."""

    def _declare(self) -> None:
        units = self.dense.units
        self.weights = self._weights(self.inputs.length, units)
        if self.biased:
            name = f"{self.name}_biases"
            self._biases = self.buffers.get(name, Space.SCALAR, 1, units, role=Role.WEIGHT)
            self._after_one = self.k.state(f"{self.label}_output", 1.0, *[0.0] * units)

    @property
    def output(self) -> View:
        return self._after_one.part(1, self.dense.units) if self.biased else super().output

    @property
    def next_inputs(self) -> View:
        return self._after_one if self.biased else self.output

    @property
    def parameters(self) -> list[View]:
        return [self.weights, self._biases] if self.biased else [self.weights]

    @property
    def products(self) -> View:
        """Where a single unit can keep each weight times its input."""
        return self.buffers.like(f"{self.label}_products", self.inputs)

    def forward(self, inputs: View, result: View, plus: Value = 0, keep: bool = False) -> View:
        if self.biased:
            plus = self.k.map(result, self._biases, 1, plus) if plus else self._biases
        kept = self.products if keep else None
        return self.k.dot(result, self.weights, inputs, plus, function=self.function, keep=kept)

    def backward(self, change: View) -> View:
        errors = self.buffers.like(f"{self.name}_input_errors", self.inputs)
        return self.k.matvec(errors, self.weights, change)

    def gradients(self, change: View) -> list[Gradient]:
        biases = [Gradient(self._biases, change, 1)] if self.biased else []
        return [Gradient(self.weights, self.inputs, change), *biases]


class NarrowLayer(Layer):
    """From scalars to scalars, to end a network. If ``biased``, the first input is a constant 1.

    The tree cannot pick a vector's elements apart, so each unit is a vector of length 1, and the
    units' weights stand one after another in a single row.
    """

    def _declare(self) -> None:
        units, count = self.dense.units, self.inputs.columns
        self.weights = self._weights(1, units * count)
        self._rows = [self.weights.part(unit * count, count) for unit in range(units)]

    def forward(self, inputs: View, result: View, plus: Value = 0) -> View:
        sums = self.buffers.get(f"{self.name}_sums", Space.VECTOR, 1, self.dense.units)
        for unit, row in enumerate(self._rows):
            self.k.matvec(sums.part(unit, 1), row, inputs)
        return self.k.dot(result, sums, 1, plus, function=self.function)

    def accept(self, change: View) -> View:
        in_lanes = self.buffers.get(f"{self.name}_change", Space.VECTOR, 1, self.dense.units)
        return self.k.map(in_lanes, 1, change)

    def backward(self, change: View) -> View:
        rows = [row.part(1) for row in self._rows] if self.biased else self._rows
        errors = self.buffers.scalars(f"{self.name}_input_errors", rows[0].columns)
        for unit, row in enumerate(rows):
            self.k.dot(errors, row, change.part(unit, 1), errors if unit else 0)
        return errors

    def gradients(self, change: View) -> list[Gradient]:
        return [
            Gradient(row, change.part(unit, 1), self.inputs) for unit, row in enumerate(self._rows)
        ]
