"""A steel ball that hangs under an electromagnet. Left alone, it falls or sticks to the coil."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box

STEP_S = 0.002
GAP_M = 0.010  # where the ball should hang
HOLD_A = 1.0  # the current that holds it there
GRAVITY = 9.81


class Maglev(gymnasium.Env):
    """Observes the gap's error (m) and the speed (m/s); the action is the coil's current (A)."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(0.0, 2.0, (1,), np.float64)
    dt = STEP_S  # optional: accel takes it as the period, for power

    def __init__(self, mass=1.0):
        self.mass = mass  # as a share of the ball that the coil was built for

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.error = self.np_random.uniform(-0.002, 0.002)
        self.speed = self.np_random.uniform(-0.02, 0.02)
        return np.array([self.error, self.speed]), {}

    def step(self, action):
        current = float(action[0])
        pull = GRAVITY * (current / HOLD_A * GAP_M / (GAP_M + self.error)) ** 2
        self.speed += (GRAVITY - pull / self.mass) * STEP_S
        self.error += self.speed * STEP_S
        lost = abs(self.error) > 0.006
        reward = 0.0 if lost else 1 - (self.error / 0.006) ** 2 - 0.1 * (current - HOLD_A) ** 2
        return np.array([self.error, self.speed]), reward, lost, False, {}
