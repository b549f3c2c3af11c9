"""A design's plant as the chip sees it: scaled samples in, scaled actions out."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from accel.design import Design
from accel.errors import AccelError
from accel.plants.dynamics import Floats
from accel.plants.environment import Environment
from accel.plants.scaling import Scaling, scale_reward, scale_state, unscale_action


class Sample(NamedTuple):
    """The input of one controller step."""

    state: Floats
    reward: float
    """For the previous action; 0 on a first sample."""
    first: bool
    terminal: bool
    """The episode terminated here. One that is merely cut off ends with this false."""


class ClosedLoop:
    """Episodes without end: give ``sample`` to the controller, and its action to ``apply``."""

    def __init__(self, design: Design, seed: int = 0) -> None:
        self._environment = Environment(design)
        self._scaling = scaling_of(design, self._environment)
        self._episode_steps = design.training.episode_steps
        self._restart(seed)

    def apply(self, scaled_action: ArrayLike) -> Sample:
        """Move on to the next sample. The action for an episode's last sample is dropped."""
        if self._ended:
            return self._restart(None)
        action = np.empty(self._environment.actions)
        unscale_action(self._scaling, np.array(scaled_action, np.float64), action)
        observation, reward, terminal, truncated = self._environment.step(action)
        self._age += 1
        self._ended = terminal or truncated or self._age >= self._episode_steps
        scaled_reward = scale_reward(self._scaling, reward, terminal)
        self.sample = Sample(self._scaled(observation, reward), scaled_reward, False, terminal)
        return self.sample

    def _restart(self, seed: int | None) -> Sample:
        self._age, self._ended = 0, False
        self.sample = Sample(self._scaled(self._environment.reset(seed), 0.0), 0.0, True, False)
        return self.sample

    def _scaled(self, observation: Floats, reward: float) -> Floats:
        state = np.empty_like(observation)
        if not (scale_state(self._scaling, observation, state) and math.isfinite(reward)):
            raise self._environment.not_finite(observation, reward)
        return state


def scaling_of(design: Design, environment: Environment) -> Scaling:
    """Return the design's scaling, having checked that its sizes are the plant's."""
    plant, network = design.plant, design.network
    if (network.states, network.actions) != (environment.states, environment.actions):
        raise AccelError(
            f"{environment.name} has {environment.states} states and {environment.actions} "
            f"actions, but network.states is {network.states} and network.actions is "
            f"{network.actions}; accel init --plant writes a design that fits"
        )
    low, high = environment.action_bounds

    def vector(key: str, size: int, default: ArrayLike) -> Floats:
        value = getattr(plant, key)
        if isinstance(value, list) and len(value) != size:
            raise AccelError(f"plant.{key} has {len(value)} values, not {size}")
        return np.full(size, default if value is None else value, np.float64)

    discount = design.learning.discount
    return Scaling(
        vector("state_offset", network.states, 0.0),
        vector("state_scale", network.states, 1.0),
        vector("action_offset", network.actions, (low + high) / 2),
        vector("action_scale", network.actions, (high - low) / 2),
        low,
        high,
        plant.reward_offset,
        plant.reward_scale or 1.0,
        plant.reward_offset and plant.reward_offset * discount / (1 - discount),
    )
