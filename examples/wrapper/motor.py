"""A DC motor that must turn its shaft to the angle 0."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box

STEP_S = 0.004
TIME_CONSTANT_S = 0.05
RAD_PER_S_PER_V = 2.0


class Motor(gymnasium.Env):
    """Observes the angle (rad) and the speed (rad/s); the action is the mean voltage (V)."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(-12.0, 12.0, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.angle, self.speed = self.np_random.uniform([-1, -5], [1, 5])
        return np.array([self.angle, self.speed]), {}

    def step(self, action):
        volts = float(action[0])
        self.speed += (RAD_PER_S_PER_V * volts - self.speed) * STEP_S / TIME_CONSTANT_S
        self.angle += self.speed * STEP_S
        reward = -(self.angle**2) - 0.001 * volts**2
        return np.array([self.angle, self.speed]), reward, False, False, {}
