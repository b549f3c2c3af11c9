"""Finds a plant's scales and character by driving it with a few thousand seeded actions."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from accel.design import Design, with_settings
from accel.plants.dynamics import Floats
from accel.plants.environment import Environment, PlantError
from accel.progress import progress

Kind = Literal["regulator", "balance", "nonlinear"]
Policy = Callable[[int, Floats], Floats]

# A state that is this many times its usual size has run away, and may soon overflow.
RUNAWAY = 1e6
_LONGEST = 200


@dataclass(frozen=True)
class Findings:
    """What a probe saw."""

    kind: Kind
    """`balance` fails soon under random actions; of the rest, `regulator` is nearly linear."""
    states: int
    actions: int
    horizon_steps: int
    """How far ahead the controller must look."""
    scaling: dict[str, Any]
    """Values for the ``[plant]`` keys."""
    endless: bool
    """The plant has no time limit of its own, as far as the probe saw."""


class _Episode(NamedTuple):
    observations: Floats
    actions: Floats
    rewards: Floats
    terminated: bool


def with_scaling(design: Design) -> Design:
    """Return ``design``; if it has no ``plant.state_scale``, with its unset scaling probed."""
    if design.plant.state_scale is not None:
        return design
    found, given = probe(design).scaling, design.plant.model_dump(exclude_unset=True)
    unset = {key: value for key, value in found.items() if given.get(key) is None}
    return with_settings(design, {f"plant.{key}": value for key, value in unset.items()})


def probe(design: Design) -> Findings:
    """Probe the design's plant. The same plant gives the same findings."""
    with closing(Environment(design)) as environment, progress(f"probing {environment.name}"):
        return _Probe(environment).run()


class _Probe:
    def __init__(self, environment: Environment) -> None:
        self.environment, self.rng = environment, np.random.default_rng(0)
        self.low, self.high = environment.action_bounds
        self.bounded = np.isfinite(self.low) & np.isfinite(self.high)
        low, high = (np.where(self.bounded, bound, 0.0) for bound in environment.action_bounds)
        self.centre = np.clip((low + high) / 2, self.low, self.high)
        self.reach = (high - low) / 2
        self.rest = np.zeros(environment.actions)

    def run(self) -> Findings:
        for action in np.flatnonzero(~self.bounded).tolist():
            self._fit_reach(action, 2.0**-20 * 2.0 ** np.arange(50))
        wandering = self._episodes(20, _LONGEST, lambda: self._noise(0.5))
        lengths = [len(episode.rewards) for episode in wandering]
        kind: Kind
        if _fails_soon(wandering):
            kind, horizon = "balance", int(np.clip(3 * np.median(lengths), 50, 100))
            offset, scale, reward_offset, reward_scale = self._balance(wandering, horizon)
        else:
            continuous = isinstance(self.environment.action_space, Box)
            for action in np.flatnonzero(self.bounded & (self.centre == 0) & continuous).tolist():
                self._fit_reach(action, self.reach[action] * 2.0 ** np.arange(-20, 1))
            response = self._response_steps()
            horizon = int(np.clip(4 * response, 20, 100))
            steps = max(4, 2 * response)
            early = self._episodes(2000 // steps, steps, lambda: self._noise(0.4, response))
            offset, spread = _centre_and_spread(early)
            kind = "nonlinear" if self._is_nonlinear(early, offset, spread) else "regulator"
            rewards = np.concatenate([episode.rewards for episode in early])
            reward_offset = _best_reward(rewards)
            cost = np.abs(rewards - reward_offset).mean() * horizon / 20
            if kind == "regulator":
                scale, reward_scale = 2.8 * spread, 2.8 * cost
            else:
                offset, spread = _centre_and_spread(wandering)
                scale, reward_scale = 0.8 * spread, 0.85 * cost

        scale = np.where(scale > 0, scale, np.maximum(np.abs(offset), 1.0))
        return Findings(
            kind,
            self.environment.states,
            self.environment.actions,
            horizon,
            {
                "state_offset": list(map(_rounded_to, offset, scale)),
                "state_scale": [_rounded_to(value, value) for value in scale],
                "action_offset": self.centre.tolist(),
                "action_scale": np.where(self.reach > 0, self.reach, 1.0).tolist(),
                "reward_offset": _rounded_to(reward_offset, reward_scale / 10),
                "reward_scale": _rounded_to(reward_scale, reward_scale) or 1.0,
            },
            endless=self.environment.time_limit is None and max(lengths) == _LONGEST,
        )

    def _episode(self, seed: int, steps: int, policy: Policy) -> _Episode:
        environment, terminated = self.environment, False
        observations, actions, rewards = [environment.reset(seed)], [], [0.0]
        limit = RUNAWAY * max(1.0, np.abs(observations[0]).max())
        truncated = False
        for step in range(steps + 1):
            size = np.abs(observations[-1]).max()
            if not (math.isfinite(size) and math.isfinite(rewards[-1])):
                raise environment.not_finite(observations[-1], rewards[-1])
            if terminated or truncated or step == steps or size > limit:
                break
            actions.append(np.clip(policy(step, observations[-1]), -1, 1))
            action = np.clip(self.centre + self.reach * actions[-1], self.low, self.high)
            observation, reward, terminated, truncated = environment.step(action)
            observations.append(observation)
            rewards.append(reward)
        return _Episode(
            np.array(observations), np.array(actions), np.array(rewards[1:]), terminated
        )

    def _episodes(self, count: int, steps: int, new_policy: Callable[[], Policy]) -> list[_Episode]:
        """Run one policy from each of the same ``count`` starts."""
        return [self._episode(seed, steps, new_policy()) for seed in range(count)]

    def _noise(self, deviation: float | Floats, hold_steps: int = 1) -> Policy:
        draws = deviation * self.rng.normal(size=(_LONGEST // hold_steps + 1, len(self.rest)))
        return lambda step, _: draws[step // hold_steps]

    def _fit_reach(self, action: int, choices: Floats) -> None:
        """Choose the widest range for one action in which noise is not ruinous.

        Bounds may be infinite, or far wider than any good controller would use. The search goes
        upwards, so that the plant never gets an action much larger than it can stand.
        """
        alone = np.eye(len(self.rest))[action]
        passive = self._episodes(12, 20, lambda: self._noise(0.0))
        usual = np.array([episode.rewards.sum() for episode in passive])
        usual_steps = sum(len(episode.rewards) for episode in passive)
        if np.abs(usual).mean() == 0 and not any(episode.terminated for episode in passive):
            self.reach[action] = self.reach[action] or 1.0
            return

        def ruinous(reach: float) -> bool:
            self.reach[action] = reach
            try:
                driven = self._episodes(12, 20, lambda: self._noise(0.4 * alone))
            except PlantError:
                return True
            harm = np.mean(usual - [episode.rewards.sum() for episode in driven])
            steps = sum(len(episode.rewards) for episode in driven)
            return harm > 10 * np.abs(usual).mean() or (
                not self.bounded[action] and steps < 0.7 * usual_steps
            )

        if self.bounded[action] and not ruinous(choices[-1]):
            return
        chosen = choices[0]
        for reach in choices:
            if ruinous(reach):
                break
            chosen = reach
        else:
            chosen = choices[-1] if self.bounded[action] else 1.0
        self.reach[action] = chosen

    def _response_steps(self) -> int:
        """Return how long a full action must be held to change the reward by its own size."""
        for steps in (1, 2, 3, 4, 6, 8, 12, 16):

            def pulse(steps: int = steps) -> Policy:
                push = self.rng.choice([-1.0, 1.0], len(self.rest))
                # The last step is at rest, so that the action's own cost does not count.
                return lambda step, _: push * (step < steps)

            passive, driven = (
                np.array([episode.rewards[-1] for episode in self._episodes(24, steps + 1, policy)])
                for policy in (lambda: self._noise(0.0), pulse)
            )
            if np.abs(driven - passive).mean() > 0.5 * np.abs(passive).mean():
                return steps
        return 25

    def _is_nonlinear(self, episodes: list[_Episode], offset: Floats, spread: Floats) -> bool:
        """Whether some state's change is explained far better by curves than by a plane."""
        scale = np.where(spread > 0, spread, 1.0)
        states = [(episode.observations - offset) / scale for episode in episodes]
        changes = np.vstack([np.diff(each, axis=0) for each in states])
        inputs = np.hstack(
            [np.vstack([each[:-1] for each in states]), np.vstack([e.actions for e in episodes])]
        )
        plane = np.column_stack([inputs, np.ones(len(inputs))])
        mixing = self.rng.normal(size=(plane.shape[1], 100)) / math.sqrt(plane.shape[1])
        flat, curved = (
            np.var(changes - basis @ np.linalg.lstsq(basis, changes)[0], axis=0)
            for basis in (plane, np.hstack([plane, np.tanh(plane @ mixing)]))
        )
        return bool(np.any(flat - curved > 0.5 * changes.var(axis=0) + 1e-12))

    def _balance(
        self, wandering: list[_Episode], horizon: int
    ) -> tuple[Floats, Floats, float, float]:
        """Return the offsets and scales of the states and the reward, for a plant that fails.

        Noise ends an episode before the slow states have moved. Some random feedback laws last
        much longer, and show how far those go.
        """
        offset, spread = _centre_and_spread(wandering)
        weight = 1 / np.where(spread > 0, spread, np.inf)

        def feedback() -> Policy:
            gains = self.rng.normal(size=(len(self.rest), len(offset))) * weight
            return lambda _, observation: gains @ (observation - offset)

        episodes = wandering + self._episodes(150, _LONGEST, feedback)
        extent = np.abs(np.vstack([episode.observations for episode in episodes]) - offset)
        rewards = np.concatenate([episode.rewards[:-1] for episode in episodes] + [[0.0]])
        best = _best_reward(rewards[:-1]) if len(rewards) > 1 else 0.0
        discount, values = 1 - 1 / horizon, []
        for episode in wandering:
            value = -best * horizon * episode.terminated
            for reward in episode.rewards[::-1]:
                value = reward - best + discount * value
                values.append(abs(value))
        return offset, 0.65 * extent.max(axis=0), best, float(np.quantile(values, 0.95)) / 10


def _fails_soon(episodes: list[_Episode]) -> bool:
    """Whether termination, more than the reward on the way there, is what tells good from bad."""
    ended = [episode.rewards for episode in episodes if episode.terminated]
    # Episodes that all terminate at the same step have merely run out of time.
    if 2 * len(ended) < len(episodes) or len({len(rewards) for rewards in ended}) == 1:
        return False
    first, late = np.abs([(rewards[0], rewards[max(0, len(rewards) - 2)]) for rewards in ended]).T
    return bool(late.mean() <= 10 * first.mean())


def _centre_and_spread(episodes: list[_Episode]) -> tuple[Floats, Floats]:
    """Return each state's mean, or 0 if that is as good, and its r.m.s. distance from there."""
    observations = np.vstack([episode.observations for episode in episodes])
    mean = observations.mean(axis=0)
    centre = np.where(np.abs(mean) > observations.std(axis=0), mean, 0.0)
    spread = np.sqrt(np.mean((observations - centre) ** 2, axis=0))
    return centre, np.where(spread > 1e-12 * np.abs(centre), spread, 0.0)


def _best_reward(rewards: Floats) -> float:
    """Return about what a step earns when all is well; 0 if the reward is a plain cost."""
    best = float(np.quantile(rewards, 0.99))
    return 0.0 if abs(best) <= best - rewards.mean() else best


def _rounded_to(value: float, size: float) -> float:
    """Round ``value`` at the third significant digit of ``size``."""
    return round(float(value), 2 - math.floor(math.log10(size))) if size else float(value)
