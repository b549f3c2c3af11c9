"""One motor as linear systems and as an environment, and systems that must be refused."""

import math

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from scipy import signal

transfer = signal.TransferFunction([2], [0.05, 0.6, 1])
poles = signal.ZerosPolesGain([], [-2, -10], 40)
states = signal.StateSpace([[0, 1], [-20, -12]], [[0], [40]], [[1, 0]], [[0]])
sampled = states.to_discrete(0.05)
_top, _bottom = signal.ss2tf(sampled.A, sampled.B, sampled.C, sampled.D)
sampled_transfer = signal.dlti(_top[0, 1:], _bottom)
improper = signal.TransferFunction([1, 0, 0], [1, 1])
washout = signal.TransferFunction([1, 0], [1, 1])
not_finite = signal.StateSpace([[math.nan]], [[1]], [[1]], [[0]])
huge = signal.StateSpace(np.eye(501), np.ones((501, 1)), np.ones((1, 501)), [[0]])
loaded = signal.StateSpace([[-1]], [[1, -1]], [[1], [2]], [[0, 0], [1, 0]])


def motor(gain=2.0):
    return signal.TransferFunction([gain], [0.05, 0.6, 1])


class Motor(gymnasium.Env):
    """Its two modes are solved by hand."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(-3, 3, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.slow = self.fast = self.np_random.uniform(-1, 1)
        self.wanted, self.age = self.np_random.uniform(1, 2), 0
        return np.array([self.slow - self.wanted, self.wanted]), {}

    def step(self, action):
        steady, self.age = 2 * action[0], self.age + 1
        self.slow = steady + (self.slow - steady) * math.exp(-0.1)
        self.fast = steady + (self.fast - steady) * math.exp(-0.5)
        error = 1.25 * self.slow - 0.25 * self.fast - self.wanted
        reward = -(error**2) - 0.01 * action[0] ** 2
        return np.array([error, self.wanted]), reward, False, self.age >= 40, {}


def task(driven="u[0]", read="y[0]"):
    """Return the keys that make a model of the motor the same task as ``Motor``."""
    return {
        "plant.model.period_s": 0.05,
        "plant.model.episode_steps": 40,
        f"plant.model.input_limits.{driven}": [-3, 3],
        f"plant.model.start.{read}": [-1, 1],
        f"plant.model.setpoints.{read}": [1, 2],
        "plant.cost.r": 0.01,
    }
