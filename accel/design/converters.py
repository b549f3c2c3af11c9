"""The keys for a loop that the chip runs by itself: its converters, and its reward."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, field_validator

from accel.design.model_keys import Amount, Cost, Weights
from accel.design.section import Section
from accel.isa.format import Floats, Words
from accel.support.errors import AccelError

Values = Amount | list[Amount]


class Converters(Section):
    """Give the chip a sample timer, and pins for [raw counts](converters.md) in and out.

    Ranges are in the plant's units: one value, or one for each observation or action.
    """

    sensor_low: Values
    """The observation that the lowest count stands for."""
    sensor_high: Values
    """The same for the highest count. It is below `sensor_low` if the sensor counts backwards."""
    sensor_bits: int = Field(12, ge=1, le=26)
    """Width of each sensor's count."""
    sensor_signed: bool = False
    """Counts are in two's complement, and not from 0 up."""
    actuator_low: Values | None = None
    """The action that the lowest count stands for. Unset: the plant's lower bound."""
    actuator_high: Values | None = None
    """The same for the highest count. Unset: its upper bound."""
    actuator_bits: int = Field(12, ge=1, le=26)
    """Width of each actuator's count."""
    actuator_signed: bool = False
    """Likewise."""


class Reward(Cost):
    """With converters the chip computes a step's reward as alive_reward − e'Qe − u'Ru.

    e is the observation less its target, and u the action less its own. Unset: a model's
    `[plant.cost]` and limits, or else what is found by driving the plant. `accel init` writes it.
    """

    q: Weights = 0.0
    """A matrix, its diagonal, or a multiple of the identity."""
    alive_reward: Amount = 0.0
    """What a step earns with both at their targets."""
    observation_target: Values = 0.0
    """One value, or one for each observation."""
    action_target: Values = 0.0
    """One value, or one for each action."""
    before_step: bool = False
    """e is taken where the step began, and not where it ended."""
    observation_low: dict[str, float] = Field(default_factory=dict)
    """An episode ends when an observation, named by its position from 0, is below this."""
    observation_high: dict[str, float] = Field(default_factory=dict)
    """An episode ends when an observation is above this."""
    terminal_reward: Amount | None = None
    """What the step that ends an episode earns. Unset: as any other step."""
    terminal_penalty: Amount = 0.0
    """This is taken off that."""

    @field_validator("observation_low", "observation_high")
    @classmethod
    def _check_positions(cls, limits: dict[str, float]) -> dict[str, float]:
        for name in limits:
            if not (name.isascii() and name.isdigit() and len(name) < 9):
                raise ValueError(f"name an observation by its position from 0, not {name!r:.60}")
        return limits


def one_for_each(key: str, values: ArrayLike, count: int) -> Floats:
    """Return the ``count`` values that the key ``key`` gives."""
    if np.shape(values) not in ((), (count,)):
        raise AccelError(f"{key} has {np.size(values)} values, not {count}")
    return np.full(count, values, np.float64)


@dataclass(frozen=True, eq=False)
class Channels:
    """Converters of one width. A *level* is a count less the lowest one."""

    bits: int
    signed: bool
    low: Floats
    high: Floats
    """What the lowest and the highest count stand for, in the plant's units."""

    @property
    def top_level(self) -> int:
        return (1 << self.bits) - 1

    @property
    def resolution(self) -> Floats:
        """What one count more adds."""
        return (self.high - self.low) / self.top_level

    def levels(self, values: ArrayLike) -> Floats:
        """Return where ``values`` lie, neither rounded nor limited."""
        return (np.asarray(values, np.float64) - self.low) / self.resolution

    def nearest_levels(self, values: ArrayLike) -> Words:
        return np.clip(np.rint(self.levels(values)), 0, self.top_level).astype(np.int64)

    def values(self, levels: ArrayLike) -> Floats:
        return self.low + self.resolution * np.asarray(levels)

    def to_pins(self, levels: Words) -> int:
        """Return the counts side by side, the first at bit 0."""
        counts = (levels ^ self._sign).tolist()
        return sum(count << at * self.bits for at, count in enumerate(counts))

    def from_pins(self, pins: int) -> Words:
        """Return the levels on a port."""
        counts = [pins >> at * self.bits & self.top_level for at in range(len(self.low))]
        return np.array(counts, np.int64) ^ self._sign

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"low": self.low.tolist(), "high": self.high.tolist()}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Channels":
        low, high = (np.array(data[side], np.float64) for side in ("low", "high"))
        return cls(int(data["bits"]), bool(data["signed"]), low, high)

    @property
    def _sign(self) -> int:
        return self.signed << self.bits - 1
