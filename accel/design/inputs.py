"""The inputs that the chip forms from its observations and actions. docs/inputs.md defines them."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from accel.design.section import Section
from accel.isa.format import Floats
from accel.isa.machine import MAX_ACTIONS
from accel.support.errors import AccelError

if TYPE_CHECKING:
    from accel.design.control import ControlDesign

Positive = Annotated[float, Field(gt=0)]

MAX_HISTORY_STEPS = 64
MAX_HOLD_STEPS = 10_000
# An actor's tanh only nears its ends, so an action within this share of its range is at a limit.
LIMIT_BAND = 0.01
_INTEGRAL_STEPS, _DIFFERENCE_SHARE = 20, 0.25


class Inputs(Section):
    """What the chip adds to each observation, for a plant that [needs memory](inputs.md)."""

    integrals: list[list[float]] = Field(default_factory=list, max_length=MAX_ACTIONS)
    """Errors to sum over time. Each is a row of weights: error = row · observation - target."""
    integral_target: float | list[float] = 0.0
    """One value, or one for each integral."""
    integral_scale: Positive | list[Positive] | None = None
    """The networks see each sum divided by this. Unset: 20 times the error's own scale."""
    integral_limit: Positive = 4.0
    """A scaled sum stays within ± this. Nor does it grow while all actions are at a limit."""
    differences: int = Field(0, ge=0, le=MAX_HISTORY_STEPS)
    """How many of the latest changes from one observation to the next are inputs."""
    difference_scale: Positive | list[Positive] | None = None
    """The networks see a change divided by this. Unset: a quarter of `plant.state_scale`."""
    past_observations: int = Field(0, ge=0, le=MAX_HISTORY_STEPS)
    """How many earlier observations are inputs."""
    remembered: list[Annotated[int, Field(ge=0)]] | None = Field(None, min_length=1)
    """The states, counted from 0, that have differences and past values. Unset: all."""
    past_actions: int = Field(0, ge=0, le=MAX_HISTORY_STEPS)
    """How many of the latest actions are inputs."""
    hold_steps: int = Field(1, ge=1, le=MAX_HOLD_STEPS)
    """The algorithm runs on one sample in this many, and its action is held until the next."""

    def count(self, states: int, actions: int) -> int:
        """Return how many values the algorithm gets, the observation's own among them."""
        remembered = len(self.remembered) if self.remembered else states
        history = remembered * (self.differences + self.past_observations)
        return states + len(self.integrals) + history + actions * self.past_actions

    @property
    def used(self) -> bool:
        return self.count(1, 1) > 1 or self.hold_steps > 1


class Forming(NamedTuple):
    """``[inputs]`` in the chip's scaled units, as the kernel and the host's own loops need it."""

    weights: Floats
    targets: Floats
    rates: Floats
    """Integral i gains ``rates[i] × (weights[i] · state − targets[i])`` at each decision."""
    limit: float
    remembered: NDArray[np.int64]
    differences: int
    difference_gains: Floats
    past_observations: int
    past_actions: int
    hold_steps: int
    rest: Floats
    """What the past actions are at an episode's start."""
    low: Floats
    high: Floats
    """The actuator's range."""

    @classmethod
    def of(cls, design: "ControlDesign") -> "Forming":
        network, plant, actuator = design.network, design.plant, design.actuator
        offset = _each("plant.state_offset", plant.state_offset, network.states)
        scale = _each("plant.state_scale", plant.state_scale or 1.0, network.states)
        rest, low, high = (
            np.array(actuator.per_action(key, network.actions)) for key in ("rest", "low", "high")
        )
        return cls.scaled(design.inputs, offset, scale, rest, low, high)

    @classmethod
    def scaled(
        cls, inputs: Inputs, offset: Floats, scale: Floats, rest: Floats, low: Floats, high: Floats
    ) -> "Forming":
        """``offset`` and ``scale`` are the states'."""
        states, integrals = len(scale), len(inputs.integrals)
        remembered = np.array(inputs.remembered or range(states), np.int64)
        if remembered.max() >= states or len(set(remembered)) < len(remembered):
            raise AccelError(
                f"inputs.remembered must name states from 0 to {states - 1}, each once, "
                f"not {inputs.remembered!s:.60}"
            )
        for row in inputs.integrals:
            if len(row) != states or not any(row):
                raise AccelError(
                    f"a row of inputs.integrals has a weight for each of {states} states, not all "
                    f"of them 0; {row!s:.60} does not"
                )
        rows = np.reshape(inputs.integrals, (integrals, states))
        sizes = np.abs(rows * scale).max(axis=1)
        targets = _each("inputs.integral_target", inputs.integral_target, integrals)
        sums = inputs.integral_scale or list(_INTEGRAL_STEPS * sizes)
        changes = inputs.difference_scale or list(_DIFFERENCE_SHARE * scale[remembered])
        return cls(
            rows * scale / sizes[:, None],
            (targets - rows @ offset) / sizes,
            sizes / _each("inputs.integral_scale", sums, integrals),
            inputs.integral_limit,
            remembered,
            inputs.differences,
            scale[remembered] / _each("inputs.difference_scale", changes, len(remembered)),
            inputs.past_observations,
            inputs.past_actions,
            inputs.hold_steps,
            rest,
            low,
            high,
        )


def _each(key: str, value: ArrayLike, count: int) -> Floats:
    if isinstance(value, list) and len(value) != count:
        raise AccelError(f"{key} has {len(value)} values, not {count}")
    return np.full(count, value, np.float64)
