"""Ways to move a network's weights along their gradients."""

from abc import ABC, abstractmethod
from copy import copy

from accel.isa.codes import Function, Space
from accel.isa.format import Format
from accel.kernels.builder import Builder, Value
from accel.kernels.ir import Role, View
from accel.kernels.nn.backward import Backward
from accel.kernels.nn.buffers import Buffers
from accel.kernels.nn.layers import Gradient
from accel.kernels.nn.network import Network


class Optimiser(ABC):
    def __init__(self, k: Builder) -> None:
        self.k, self._buffers = k, Buffers(k)

    def learn(self, network: Network, errors: View) -> None:
        """Move the weights so that the last layer's sums move along ``errors``.

        For outputs with no activation, ``target - output`` descends half the squared error.
        ``network`` must have just run on its own inputs. The work gets the phases ``backward``
        and ``update``.
        """
        k, first = self.k, network.layers[0]

        def update(gradient: Gradient) -> None:
            k.phase = "update"
            self._move(gradient)
            k.phase = "backward"

        # Scaling the errors once scales every gradient.
        scaled = network.buffers.like(f"{network.name}_scaled_errors", errors)
        k.map(scaled, errors, self._gain())
        k.phase = "backward"
        change = Backward(network).to_first_layer(scaled, update).a
        for gradient in first.gradients(change):
            update(gradient)
        k.phase = "update"

    def _gain(self) -> Value:
        return 1

    @abstractmethod
    def _move(self, gradient: Gradient) -> None: ...

    def _beside(self, weights: View, suffix: str, role: Role) -> View:
        """Return a value for each of ``weights``."""
        buffer = weights.buffer
        whole = View(buffer, 0, buffer.columns)
        twin = self._buffers.like(f"{buffer.name}_{suffix}", whole, role=role)
        return twin.part(weights.start, weights.columns)


class Sgd(Optimiser):
    """``weights += rate × gradient``."""

    def __init__(self, k: Builder, rate: View) -> None:
        super().__init__(k)
        self._rate = rate

    def _gain(self) -> Value:
        return self._rate

    def _move(self, gradient: Gradient) -> None:
        weights, a, b = gradient
        self.k.map(weights, a, b, weights)


class Momentum(Optimiser):
    """``velocity = kept × velocity + (1 - kept) × gradient``, and ``weights += rate × velocity``.

    ``key`` is the design's key for ``kept``. A kernel can have one of these, for all its networks.
    """

    def __init__(self, k: Builder, rate: View, kept: float, key: str = "") -> None:
        super().__init__(k)
        self._rate, self._kept, self._keys = rate, kept, [key] if key else []

    def _gain(self) -> Value:
        return self._buffers.setting("gradient_share", 1 - self._kept, keys=self._keys)

    def _move(self, gradient: Gradient) -> None:
        k, (weights, a, b) = self.k, gradient
        # Rounding stops a velocity's decay a few bits short of 0. With the rate applied last,
        # that remainder rounds away instead of dragging the weight along at every step.
        velocity = self._beside(weights, "velocity", Role.STATE)
        k.map(velocity, velocity, self._gain(), velocity, subtract=True)
        k.map(velocity, a, b, velocity)
        k.map(weights, velocity, self._rate, weights)


class Adamax(Optimiser):
    """Adam with a falling peak for its scale (Kingma & Ba 2015), so that it needs no root.

        mean += (gradient − mean) / 8        peak = max(|gradient|, peak − peak / peak_steps)
        weights += rate × mean / (the power of two at or below peak)

    ``rate`` holds the rate times :meth:`rate_gain`, and the rate is at most ``largest_rate``.
    A kernel can have one of these, for all its networks.
    """

    MEAN_SHARE = 1 / 8

    def __init__(self, k: Builder, rate: View, largest_rate: float, peak_steps: int = 128) -> None:
        super().__init__(k)
        self._rate = rate
        shrink = self.rate_gain(k.format, largest_rate) * k.format.reciprocal_scale
        self._shrink: Value = 1 if shrink == 1 else k.setting("peak_shrink", shrink)
        self._mean_share = k.setting("mean_share", self.MEAN_SHARE)
        self._peak_share = k.setting("peak_share", max(1 / peak_steps, k.format.lsb))

    @staticmethod
    def rate_gain(format: Format, largest_rate: float) -> float:
        """Return the power of two by which the rate is raised, and the reciprocal lowered.

        Rounding stops a mean's decay 4 least significant bits short of 0. Times a rate of at most
        1/8 that remainder rounds away, instead of dragging an unused weight along for ever.
        """
        gain = 1 / format.reciprocal_scale
        while gain * largest_rate > Adamax.MEAN_SHARE:
            gain /= 2
        return gain

    def at(self, rate: View) -> "Adamax":
        """Return this optimiser with another rate."""
        twin = copy(self)
        twin._rate = rate
        return twin

    def room_for_gradient(self, weights: View) -> View:
        """Return scratch in the shape of ``weights``."""
        return self._scratch("gradient", weights, Space.VECTOR)

    def follow(self, weights: View, gradient: View) -> None:
        """Move ``weights`` along ``gradient``, which is overwritten."""
        k, size = self.k, self._scratch("size", weights, Space.HIDDEN)
        mean, peak = (self._beside(weights, name, Role.STATE) for name in ("mean", "peak"))
        k.map(size, gradient, function=Function.ABS)
        k.map(peak, peak, self._peak_share, peak, subtract=True)
        k.map(gradient, mean, 1, gradient, subtract=True)
        k.map(size, peak, 1, size, subtract=True, function=Function.RELU)
        k.map(mean, gradient, self._mean_share, mean)
        k.map(peak, size, 1, peak)
        k.map(size, peak, self._shrink, function=Function.RECIPROCAL)
        k.map(weights, k.map(gradient, mean, self._rate), size, weights)

    def _move(self, gradient: Gradient) -> None:
        weights, a, b = gradient
        self.follow(weights, self.k.map(self.room_for_gradient(weights), a, b))

    def _scratch(self, name: str, weights: View, lanes: Space) -> View:
        space = Space.SCALAR if weights.buffer.space == Space.SCALAR else lanes
        return self._buffers.shaped(name, space, weights.length, weights.columns)
