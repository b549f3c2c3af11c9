"""A design's plant as the chip sees it: scaled samples in, scaled actions out."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from accel.design import Design
from accel.plants.dynamics import Floats
from accel.plants.environment import Environment
from accel.plants.probe import with_scaling
from accel.plants.scaling import scale_reward, scale_state, scaling_of, unscale_action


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
        self._scaling = scaling_of(with_scaling(design), self._environment)
        self._training = design.training
        self._age, self._ended = 0, False
        self._environment.next_seed = int(np.random.default_rng(seed).integers(2**31))
        self._restart()

    def apply(self, scaled_action: ArrayLike) -> Sample:
        """Move on to the next sample. The action for an episode's last sample is dropped."""
        if self._ended:
            return self._restart()
        action = np.empty(self._environment.actions)
        unscale_action(self._scaling, np.array(scaled_action, np.float64), action)
        observation, reward, terminal, truncated = self._environment.step(action)
        self._age += 1
        scaled_reward = scale_reward(self._scaling, reward, terminal)
        self.sample = Sample(self._scaled(observation, reward), scaled_reward, False, terminal)
        strayed = np.abs(self.sample.state).max() > self._training.state_limit
        self._ended = terminal or truncated or strayed or self._age >= self._training.episode_steps
        return self.sample

    def _restart(self) -> Sample:
        self._age, self._ended = 0, False
        self.sample = Sample(self._scaled(self._environment.reset(), 0.0), 0.0, True, False)
        return self.sample

    def _scaled(self, observation: Floats, reward: float) -> Floats:
        state = np.empty_like(observation)
        if not (scale_state(self._scaling, observation, state) and math.isfinite(reward)):
            raise self._environment.not_finite(observation, reward)
        return state
