"""Driving a plant with no chip, to find out about it."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from accel.plants.dynamics import Floats
from accel.plants.environment import Environment

Policy = Callable[[int, Floats], Floats]
"""From the step's number and an observation to an action, in the plant's units."""

# A state that is this many times its usual size has run away, and may soon overflow.
RUNAWAY = 1e6


class Step(NamedTuple):
    action: Floats
    observation: Floats
    reward: float
    terminated: bool
    truncated: bool


class Trace(NamedTuple):
    """One episode. It has one more observation than it has actions and rewards."""

    observations: Floats
    actions: Floats
    rewards: Floats
    terminated: bool

    @property
    def ran_away(self) -> bool:
        return bool(np.abs(self.observations[-1]).max() > _runaway_size(self.observations[0]))

    def part(self, start: int, stop: int) -> "Trace":
        """Return the steps from ``start`` to ``stop``."""
        steps, ends = slice(start, stop), self.terminated and stop >= len(self.rewards)
        return Trace(
            self.observations[start : stop + 1], self.actions[steps], self.rewards[steps], ends
        )

    def before_failure(self) -> "Trace":
        """Drop a terminating step, whose penalty says nothing about the cost of other steps."""
        steps = len(self.rewards)
        return self.part(0, steps - 1) if self.terminated and steps > 1 else self


def drive(plant: Environment, seed: int, steps: int, policy: Policy) -> Iterator[Step]:
    """Yield the start, then each step until the episode ends, runs away or has had ``steps``."""
    plant.next_seed, low, high = seed, plant.actions.low, plant.actions.high
    step = Step(low, plant.reset(), 0.0, False, False)
    limit = _runaway_size(step.observation)
    for number in range(steps + 1):
        # The norm is quicker to find, and no less than the largest value.
        if not (size := math.sqrt(step.observation.dot(step.observation))) <= limit:
            size = np.abs(step.observation).max()
        if not (math.isfinite(size) and math.isfinite(step.reward)):
            raise plant.not_finite(step.observation, step.reward)
        yield step
        if step.terminated or step.truncated or number == steps or size > limit:
            return
        action = np.minimum(np.maximum(policy(number, step.observation), low), high)
        step = Step(action, *plant.step(action))


def _runaway_size(start: Floats) -> float:
    return RUNAWAY * max(1.0, np.abs(start).max())


def record(plant: Environment, seed: int, steps: int, policy: Policy) -> Trace:
    actions, observations, rewards, ends, _ = zip(*drive(plant, seed, steps, policy), strict=True)
    return Trace(np.array(observations), np.array(actions[1:]), np.array(rewards[1:]), ends[-1])


def noise(
    rng: np.random.Generator, centre: Floats, deviation: Floats, hold_steps: int = 1
) -> Policy:
    """Return a policy that draws a new action about ``centre`` every ``hold_steps``."""
    draws = centre + deviation * rng.normal(size=(200 // hold_steps + 1, len(centre)))
    return lambda step, _: draws[step // hold_steps % len(draws)]
