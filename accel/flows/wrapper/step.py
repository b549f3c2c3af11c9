"""One step as the core's pins showed it, for comparing with what is outside the wrapper."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from accel.isa.format import Floats


@dataclass(frozen=True, eq=False)
class Reading:
    """Values in the plant's units that have crossed the core's pins as whole numbers."""

    values: Floats
    resolution: Floats
    """What one count, or the last bit of a word, stands for."""
    limits: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf)
    """A converter shows no more than its range."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Step:
    """The core has given the model's action. The checks tell whether the wrapper did its part."""

    number: int
    """From 1."""
    first: bool
    terminal: bool
    frozen: bool
    readings: dict[str, Reading] = field(repr=False)
    sensor_counts: tuple[int, ...] | None = None
    actuator_counts: tuple[int, ...] | None = None
    """Both are set in a step of the converters' loop."""

    @property
    def observation(self) -> Floats:
        """What the core was given, flat and in the plant's units."""
        return self.readings["observation"].values

    @property
    def action(self) -> Floats:
        """What it answered, likewise."""
        return self.readings["action"].values

    @property
    def reward(self) -> float | None:
        """None if the step is a first one, or the chip worked the reward out itself."""
        return self.readings["reward"].values.item() if "reward" in self.readings else None

    def check(
        self,
        *,
        observation: ArrayLike | None = None,
        reward: float | None = None,
        action: ArrayLike | None = None,
        tolerance: ArrayLike | None = None,
    ) -> None:
        """Fail unless the plant's values, as given, are within ``tolerance`` of the core's.

        That is in the plant's units. The default is just under one count, or one last bit.
        """
        given = {"observation": observation, "reward": reward, "action": action}
        if all(each is None for each in given.values()):
            raise TypeError("give an observation, a reward or an action to check")
        for name, outside in given.items():
            if outside is not None and name in self.readings:
                self._compare(name, np.ravel(outside).astype(np.float64), tolerance)

    def _compare(self, name: str, outside: Floats, tolerance: ArrayLike | None) -> None:
        reading = self.readings[name]
        if outside.shape != reading.values.shape:
            raise ValueError(f"the {name} has {reading.values.size} values, not {outside.size}")
        # Rounding down passes, and a wrapper that is off by one does not.
        allowed = 0.999 * np.abs(reading.resolution) if tolerance is None else tolerance
        close = np.abs(np.clip(outside, *reading.limits) - reading.values) <= allowed
        if not close.all():
            at = int(np.argmin(close))
            raise AssertionError(
                f"step {self.number}: {name}[{at}] is {outside[at]:.7g} outside the wrapper and "
                f"{reading.values[at]:.7g} at the core"
            )
