"""A quadratic reward and the limits that end an episode, as numbers in the plant's units."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from accel.isa.format import Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Objective:
    """The keys of ``[interface.reward]``, with a value for each observation or action."""

    q: Floats
    r: Floats
    alive_reward: float
    observation_target: Floats
    action_target: Floats
    before_step: bool = False
    terminal_reward: float | None = None
    terminal_penalty: float = 0.0
    low: Floats
    high: Floats
    """Limits on each observation. They may be infinite."""
    setpoints: tuple[tuple[int, int], ...] = ()
    """Positions of an error and of its set-point. That error's limits are on the sum of the two."""

    @property
    def has_limits(self) -> bool:
        return bool(np.isfinite([self.low, self.high]).any())

    def excess(self, observations: Floats) -> Floats:
        """Return how far each value in each row is past its limits; negative if within them."""
        limited = observations.copy()
        for error, setpoint in self.setpoints:
            limited[:, error] += observations[:, setpoint]
        return np.maximum(self.low - limited, limited - self.high)

    def rewards(
        self, before: Floats, actions: Floats, after: Floats, terminal: NDArray[np.bool_]
    ) -> Floats:
        """Return what each step earns. Each argument has a row for each step."""
        e = (before if self.before_step else after) - self.observation_target
        u = actions - self.action_target
        usual = self.alive_reward - ((e @ self.q) * e).sum(1) - ((u @ self.r) * u).sum(1)
        last = usual if self.terminal_reward is None else self.terminal_reward
        return np.where(terminal, last - self.terminal_penalty, usual)
