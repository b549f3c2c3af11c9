"""How far a plant goes, and what it pays, under noise that uses all of its actuator."""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from accel.design.because import rounded_to
from accel.plants.dynamics import Floats
from accel.plants.environment import Environment, PlantError
from accel.plants.probe import Findings, centre_and_spread, large_value
from accel.plants.regression import MOST_INPUTS
from accel.plants.traces import Policy, Trace, record

_MOST_EPISODES, _MOST_STEPS, _EPISODE_STEPS = 40, 6000, 1000
# The noise's share of the actions' reach, and the steps that it takes to change.
_DEVIATION, _LAG_STEPS = 0.6, 20
# A last reward this many times the size of any usual one is the pay for reaching a goal.
_PAYOFF = 10


@dataclass(frozen=True)
class Roaming:
    """The episodes that ``roam`` saw."""

    episodes: list[Trace]

    @property
    def median_steps(self) -> float:
        return float(np.median([len(each.rewards) for each in self.episodes]))

    @property
    def has_payoff(self) -> bool:
        """Whether some episode ended with a reward that dwarfs all on the way there."""
        if len({len(each.rewards) for each in self.episodes}) == 1:
            return False  # Their time was up.
        usual = max(np.abs(each.before_failure().rewards).max() for each in self.episodes)
        return any(each.terminated and each.rewards[-1] > _PAYOFF * usual for each in self.episodes)

    @property
    def often_terminates(self) -> bool:
        return 2 * sum(each.terminated for each in self.episodes) > len(self.episodes)

    @cached_property
    def state_scaling(self) -> tuple[list[float], list[float]]:
        """The offset and the scale that give each state a spread of 1, and keep it within 4."""
        offset, spread = centre_and_spread(self.episodes)
        seen = np.vstack([each.observations for each in self.episodes])
        spread = np.maximum(spread, np.abs(seen - offset).max(axis=0) / 4)
        spread = np.where(spread > 0, spread, np.maximum(np.abs(offset), 1.0))
        return list(map(rounded_to, offset, spread)), list(map(rounded_to, spread, spread))

    @property
    def usual_change(self) -> float:
        """How far the median state moves in a step, as a share of its scale."""
        changes = np.vstack([np.diff(each.observations, axis=0) for each in self.episodes])
        return float(np.median(np.sqrt(np.mean(changes**2, axis=0)) / self.state_scaling[1]))

    @property
    def has_quadratic_reward(self) -> bool:
        """Whether a quadratic in the state and the action explains most of the reward."""
        offset, scale = self.state_scaling
        steps = [each.before_failure() for each in self.episodes]
        states = (np.vstack([each.observations[:-1] for each in steps]) - offset) / scale
        actions = np.vstack([each.actions for each in steps])
        if states.shape[1] + actions.shape[1] > MOST_INPUTS:
            return False
        actions = actions / np.maximum(np.abs(actions).max(axis=0), 1e-300)
        points = np.column_stack([states, actions, np.ones(len(states))])
        rows, columns = np.triu_indices(points.shape[1])
        products = points[:, rows] * points[:, columns]
        rewards = np.concatenate([each.rewards for each in steps])
        left = rewards - products @ np.linalg.lstsq(products, rewards)[0]
        return bool(left.var() <= 0.1 * rewards.var())

    def large_value(self, reward_offset: float, horizon_steps: int) -> float:
        """Return a size that few discounted returns exceed, and no episode's last reward."""
        last = max(abs(each.rewards[-1] - reward_offset) for each in self.episodes)
        return float(max(large_value(self.episodes, reward_offset, horizon_steps), last))


def roam(plant: Environment, findings: Findings) -> Roaming | None:
    """Run whole episodes, seeded. Return None if the plant cannot stand them, or needs none.

    The noise is slow, to carry the plant far; but white for one that soon falls in any case.
    """
    if findings.start:
        return None
    centre, reach = (np.array(findings.scaling[f"action_{key}"]) for key in ("offset", "scale"))
    rng, share = np.random.default_rng(0), 1 if findings.kind == "balance" else 1 / _LAG_STEPS

    def drifting() -> Policy:
        drift = np.zeros(len(centre))

        def act(step: int, observation: Floats) -> Floats:
            drift[:] += sqrt(share * (2 - share)) * rng.normal(size=len(centre)) - share * drift
            return centre + reach * np.clip(_DEVIATION * drift, -1, 1)

        return act

    episodes: list[Trace] = []
    steps = min(findings.length.steps, _EPISODE_STEPS)
    while len(episodes) < _MOST_EPISODES and sum(len(e.rewards) for e in episodes) < _MOST_STEPS:
        try:
            episodes.append(record(plant, len(episodes), steps, drifting()))
        except PlantError:
            return None
        if episodes[-1].ran_away:
            return None
    return Roaming(episodes)
