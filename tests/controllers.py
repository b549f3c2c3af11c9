"""Controllers that a user might start from: poorly tuned ones, and ones that must be refused."""

import sys

import numpy as np


class _Pi:
    def __init__(self, error, usual, limits, proportional, integral):
        self.error, self.usual, self.limits = error, usual, limits
        self.proportional, self.integral, self.sum = proportional, integral, 0.0

    def __call__(self, observation):
        error, (low, high) = self.error(observation), self.limits
        action = self.usual + self.proportional * error + self.integral * self.sum
        self.sum += error * (low < action < high)
        return np.clip(action, low, high)


def sluggish_motor():
    return _Pi(lambda y: -y[0], 11, (-24, 24), 0.1, 0.005)


def ringing_motor():
    return _Pi(lambda y: -y[0], 11, (-24, 24), 0.15, 0.045)


def sluggish_buck():
    return _Pi(lambda y: y[2] - y[1], 0.5, (0, 1), 0.002, 0.0004)


def ringing_oven():
    return _Pi(lambda y: 50 - y[0], 0.3, (0, 1), 0.02, 0.00008)


def proportional(observation):
    return 11 - 0.1 * observation[0]


def raises(observation):
    return 1 / 0


def exits(observation):
    sys.exit()


def two_actions(observation):
    return [1.0, 2.0]


def not_finite(observation):
    return np.nan


def two_arguments(observation, time):
    return 0.0


never_reset = sluggish_motor()


def filtered_pid():
    pi, slope, last = sluggish_motor(), 0.0, None

    def control(observation):
        nonlocal slope, last
        slope += 0.3 * ((0.0 if last is None else observation[0] - last) - slope)
        last = observation[0]
        return pi(observation) - 0.2 * slope

    return control


def scheduled_pi():
    pi = sluggish_motor()
    return lambda y: pi(y) - 0.002 * y[0] * abs(y[0])
