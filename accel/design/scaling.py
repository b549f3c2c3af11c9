"""Between a plant's units and the chip's, as data. ``accel.plants.episode`` applies it."""

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from accel.design.control import SCALING_KEYS, ControlDesign
from accel.design.load import with_settings
from accel.design.observations import Observations
from accel.design.schema import Design
from accel.isa.format import Floats
from accel.support.errors import AccelError

MAX_CHOICES = 256


@dataclass(frozen=True, eq=False)
class Actions:
    """What a plant takes. The bounds are flat, and may be infinite."""

    low: Floats
    high: Floats
    shape: tuple[int, ...]
    dtype: str = "float64"
    choices: tuple[int, ...] = ()
    """Of a discrete action. -1 to 1 is cut into one equal bin for each, in this order."""

    @classmethod
    def unbounded(cls, count: int) -> "Actions":
        return cls(np.full(count, -np.inf), np.full(count, np.inf), (count,))

    @classmethod
    def discrete(cls, first: int, count: int) -> "Actions":
        return cls(-np.ones(1), np.ones(1), (1,), choices=tuple(range(first, first + count)))

    @classmethod
    def within(cls, low: np.ndarray, high: np.ndarray) -> "Actions":
        """Environments often write infinity as the largest float32."""
        least, most = (np.array(bound, np.float64).ravel() for bound in (low, high))
        least[least < -1e30], most[most > 1e30] = -np.inf, np.inf
        return cls(least, most, low.shape, low.dtype.name)

    @property
    def idle(self) -> Floats:
        """The action nearest 0."""
        if self.choices:
            # As far from the other bins as can be, so that no rounding makes it another choice.
            safest = [-1.0, *np.add(self._edges[:-1], self._edges[1:]) / 2, 1.0]
            return np.array([safest[np.argmin(np.abs(self.choices))]])
        return np.clip(0.0, self.low, self.high)

    @cached_property
    def _edges(self) -> list[float]:
        """Between the bins. A number on an edge belongs to the bin above."""
        count = len(self.choices)
        return [(2 * at - count) / count for at in range(1, count)]

    def binned(self, actions: Floats, values: ArrayLike) -> Floats:
        """Replace each number by the one of ``values`` that stands for its choice."""
        return np.asarray(values, np.float64)[np.searchsorted(self._edges, actions, "right")]

    def member(self, action: Floats) -> Any:
        """Return a flat action as the plant's ``step`` takes it."""
        if self.choices:
            return self.choices[bisect_right(self._edges, action[0])]
        typed = action.astype(self.dtype)
        return typed if len(self.shape) == 1 else typed.reshape(self.shape)


@dataclass(frozen=True, eq=False)
class Scaling:
    """The ``[plant]`` keys of the same names, with one value for each state or action."""

    state_offset: Floats
    state_scale: Floats
    action_offset: Floats
    action_scale: Floats
    reward_offset: float
    reward_scale: float
    terminal_offset: float
    """The offsets that an episode would have gone on paying, had it not terminated.

    Taking them off its last reward keeps the best policy the same whatever the offset.
    """
    actions: Actions
    observations: Observations = field(default_factory=Observations)

    @classmethod
    def plain(cls, states: int, actions: int, unit: float = 1.0) -> "Scaling":
        """Return the scaling without a plant: states as they are, and all else in ``unit``."""
        inputs, outputs = np.ones(states), np.ones(actions)
        free = Actions.unbounded(actions)
        return cls(0 * inputs, inputs, 0 * outputs, unit * outputs, 0.0, unit, 0.0, free)

    @classmethod
    def of(cls, design: ControlDesign, actions: Actions, discount: float) -> "Scaling":
        """Return ``design``'s scaling, for a plant that takes ``actions``."""
        plant, network = design.plant, design.network

        def vector(key: str, size: int, default: ArrayLike) -> Floats:
            value = getattr(plant, key)
            if isinstance(value, list) and len(value) != size:
                raise AccelError(f"plant.{key} has {len(value)} values, not {size}")
            return np.full(size, default if value is None else value, np.float64)

        if plant.reward_offset and discount == 1:
            raise AccelError("plant.reward_offset needs a learning.discount below 1")
        bounded = np.isfinite(actions.low) & np.isfinite(actions.high)
        if plant.action_scale is None and plant.name and not bounded.all():
            raise AccelError(f"{plant.name} has unbounded actions; set plant.action_scale")
        least, most = np.where(bounded, actions.low, -1.0), np.where(bounded, actions.high, 1.0)
        return cls(
            vector("state_offset", network.states, 0.0),
            vector("state_scale", network.states, 1.0),
            vector("action_offset", network.actions, (least + most) / 2),
            vector("action_scale", network.actions, np.where(most > least, most - least, 2) / 2),
            plant.reward_offset,
            plant.reward_scale,
            plant.reward_offset and plant.reward_offset * discount / (1 - discount),
            actions,
        )

    @property
    def keys(self) -> dict[str, Any]:
        """The values of ``SCALING_KEYS``, as a design holds them."""
        return {key: np.asarray(getattr(self, key)).tolist() for key in SCALING_KEYS}

    def as_dict(self) -> dict[str, Any]:
        """Return what JSON can hold. An infinite bound is ``None``."""
        actions = self.actions
        return self.keys | {
            "terminal_offset": self.terminal_offset,
            "action_low": [bound if bound > -np.inf else None for bound in actions.low.tolist()],
            "action_high": [bound if bound < np.inf else None for bound in actions.high.tolist()],
            "action_shape": list(actions.shape),
            "action_dtype": actions.dtype,
            "action_choices": list(actions.choices),
            "observation_parts": self.observations.as_list(),
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Scaling":
        low, high = (np.array(data[f"action_{side}"], np.float64) for side in ("low", "high"))
        low[np.isnan(low)], high[np.isnan(high)] = -np.inf, np.inf
        form = tuple(data["action_shape"]), data["action_dtype"], tuple(data["action_choices"])
        names = (*SCALING_KEYS, "terminal_offset")
        numbers: dict[str, Any] = {name: np.array(data[name], np.float64)[()] for name in names}
        observations = Observations.from_list(data.get("observation_parts", []))
        if observations.parts and observations.size != np.size(numbers["state_scale"]):
            raise ValueError("observation_parts do not add up to the states")
        return cls(**numbers, actions=Actions(low, high, *form), observations=observations)

    def confine(self, design: ControlDesign) -> ControlDesign:
        """Return ``design`` with an actuator that holds the plant's bounds and a safe rest."""
        actuator, count, actions = design.actuator, design.network.actions, self.actions

        def scaled(action: Floats) -> Floats:
            return (action - self.action_offset) / self.action_scale + 0.0

        low, high = (np.array(actuator.per_action(key, count)) for key in ("low", "high"))
        if not actions.choices:
            low, high = np.maximum(low, scaled(actions.low)), np.minimum(high, scaled(actions.high))
        bounds = f"the plant's bounds, {actions.low} to {actions.high}"
        if (low > high).any():
            raise AccelError(f"plant.action_offset and [actuator] allow no action within {bounds}")
        wanted = (
            scaled(actions.idle) if actuator.rest is None else actuator.per_action("rest", count)
        )
        rest = np.clip(wanted, low, high)
        if actuator.rest is not None and not np.allclose(rest, wanted):
            raise AccelError(
                f"actuator.rest is {actuator.rest}, which means "
                f"{self.action_offset + self.action_scale * wanted} and is outside {bounds}"
            )
        limits = {"low": low, "high": high, "rest": rest}
        return with_settings(design, {f"actuator.{key}": v.tolist() for key, v in limits.items()})


class Fit(NamedTuple):
    """A design with all that its plant decides filled in: what is trained, built and shipped."""

    design: Design
    scaling: Scaling
    start: dict[str, Floats]
    """Buffers that a checkpoint gives, by name."""
