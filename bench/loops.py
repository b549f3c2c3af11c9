"""Drawn control loops as engineers meet them, each with a PID that is optimised for it."""

from functools import cached_property

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from scipy.optimize import differential_evolution
from scipy.signal import cont2discrete, tf2ss

EPISODE_STEPS = 200
_PID_EPISODES = 100


class Loop(gymnasium.Env):
    """Plant ``number`` of the family. Only its one output is measured, with noise.

    It has order 1 to 4: lags of 2 to 20 samples, among which may be an integrator or a pair that
    rings. Actions act 0 to 4 samples late. Each episode starts away from the set-point, and draws a
    load at the input, which changes once. Output and action each have their own unit and zero.
    """

    observation_space = Box(-np.inf, np.inf, (1,), np.float64)

    def __init__(self, number=0):
        rng = np.random.default_rng([1618, number])
        self.order, self.delay = int(rng.integers(1, 5)), int(rng.integers(5))
        poles = -1 / _log_uniform(rng, 2, 20, self.order).astype(complex)
        self.form = str(rng.choice(["lags", "integrator", "rings"][: 2 + (self.order > 1)]))
        if self.form == "rings":
            damping = rng.uniform(0.2, 0.7)
            poles[:2] = poles[0] * (damping + np.array([1j, -1j]) * np.sqrt(1 - damping**2))
        gain = _log_uniform(rng, 1, 4) * np.prod(-poles).real
        if self.form == "integrator":
            gain, poles[0] = gain / -poles[0].real / 60, 0
        a, b, c, d = tf2ss([gain], np.poly(poles).real)
        self.a, b, c = cont2discrete((a, b, c, d), 1.0)[:3]
        self.b, self.c = b[:, 0], c[0]
        self.noise, self.effort = _log_uniform(rng, 0.001, 0.03), _log_uniform(rng, 0.003, 0.3)
        self.output_unit, self.action_unit = _log_uniform(rng, 0.03, 30, 2)
        self.output_zero, self.action_zero = rng.choice([0.0, 1.0], 2) * [rng.uniform(2, 10), 1]
        low, high = self.action_unit * (self.action_zero + np.array([-1.0, 1.0]))
        self.action_space = Box(low, high, (1,), np.float64)

    def draw(self, rng):
        """Return an episode's first state, and each step's load and sensor noise."""
        # In this canonical form, only the last state is not 0 while the output stands still.
        state = np.eye(self.order)[-1] * rng.uniform(-1, 1) / self.c[-1]
        changed = np.arange(EPISODE_STEPS) >= rng.integers(50, 150)
        loads = rng.uniform(-0.4, 0.4, 2)[changed.astype(int)]
        return state, loads, self.noise * rng.normal(size=EPISODE_STEPS + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.loads, self.errors = self.draw(self.np_random)
        self.sent, self.t = [0.0] * self.delay, 0
        return self._measured(self.c @ self.x), {}

    def step(self, action):
        effort = float(action[0]) / self.action_unit - self.action_zero
        self.sent.append(effort)
        self.x = self.a @ self.x + self.b * (self.sent.pop(0) + self.loads[self.t])
        output, self.t = self.c @ self.x, self.t + 1
        reward = -(output**2) - self.effort * effort**2
        return self._measured(output), reward, False, self.t >= EPISODE_STEPS, {}

    def _measured(self, output):
        return np.array([self.output_unit * (self.output_zero + output + self.errors[self.t])])

    @cached_property
    def pid_gains(self):
        """The best of a global search, on the true plant and on episodes of its own."""
        rng = np.random.default_rng(0)
        episodes = zip(*(self.draw(rng) for _ in range(_PID_EPISODES)), strict=True)
        first, loads, errors = map(np.array, episodes)

        def costs(logs):
            pid, sent = _Pid(10 ** logs[:, :, None]), [0.0] * self.delay
            x, total = np.tile(first.T[:, None], (1, logs.shape[1], 1)), 0.0
            output = np.tensordot(self.c, x, 1)
            for t in range(EPISODE_STEPS):
                sent.append(effort := pid(output + errors[:, t]))
                x = np.tensordot(self.a, x, 1) + self.b[:, None, None] * (sent.pop(0) + loads[:, t])
                output = np.tensordot(self.c, x, 1)
                total += output**2 + self.effort * effort**2
            return total.mean(axis=1)

        bounds = [(-2.5, 1.5), (-5, 0.5), (-2.5, 2.5), (-1.5, 0)]
        options = {"vectorized": True, "updating": "deferred", "polish": False}
        found = differential_evolution(costs, bounds, popsize=8, tol=1e-3, seed=0, **options)
        return 10**found.x

    def classical(self, gains=None):
        """Return the PID, fresh for an episode."""
        pid = _Pid(self.pid_gains if gains is None else gains)
        return lambda y: (
            self.action_unit * (self.action_zero + pid(y / self.output_unit - self.output_zero))
        )


class _Pid:
    """With a filtered derivative. It integrates unless that would push further into a limit."""

    def __init__(self, gains):
        self.kp, self.ki, self.kd, self.quickness = gains
        self.integral, self.slope, self.last = 0.0, 0.0, None

    def __call__(self, error):
        change = 0.0 if self.last is None else error - self.last
        self.slope, self.last = self.slope + self.quickness * (change - self.slope), error
        wanted = -self.kp * error - self.integral - self.kd * self.slope
        winds_up = (np.abs(wanted) > 1) & (wanted * error < 0)
        self.integral = self.integral + self.ki * error * ~winds_up
        return np.clip(wanted, -1, 1)


def _log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))
