"""Finds a plant's scales and character by driving it with seeded actions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np

from accel.design.scaling import Scaling
from accel.plants.classical import explore, summed, within_reach
from accel.plants.dynamics import Floats
from accel.plants.environment import Environment
from accel.plants.length import ENDLESS_STEPS, Length
from accel.plants.regression import (
    Regulator,
    fit_regulator,
    is_nonlinear,
    linear_policy,
    scaled_steps,
)
from accel.plants.survey import length_and_gains
from accel.plants.traces import Policy, Trace, noise, record
from accel.support.progress import progress

Kind = Literal["regulator", "balance", "sparse", "nonlinear"]

_EARLY_STEPS = 200
_WHOLE_EPISODES, _WHOLE_STEPS = 10, 24_000
# How long an episode that has no end is watched for events.
_WATCHED_STEPS = 8000
# A late state this many times its scale would soon have a training episode cut off.
_LATE_REACH = 2.0
_SPARSE_HORIZON, _SPARSE_STEPS = 100, 1000


@dataclass(frozen=True)
class Findings:
    """What a probe saw."""

    kind: Kind
    """`balance` fails soon under random actions, and in `sparse` every step costs the same. Of
    the rest, `regulator` is nearly linear."""
    states: int
    actions: int
    horizon_steps: int
    """How far ahead the controller must look."""
    episode_steps: int
    """Long enough to settle, and short enough to see many starts."""
    scaling: dict[str, Any]
    """Values for the ``[plant]`` keys."""
    centred: bool
    """The best action at scaled state 0 is known to be 0."""
    length: Length
    """Of a whole episode. If the plant has no end, of one that shows all that the probe saw."""
    learner: str | None = None
    """The one of the algorithm's ``learners`` that the user asked for; None leaves it open."""


class _View(NamedTuple):
    kind: Kind
    horizon_steps: int
    episode_steps: int
    offset: Floats
    scale: Floats
    reward_offset: float
    reward_scale: float
    centred: bool = False


def probe(plant: Environment) -> Findings:
    """Probe ``plant``. The same plant gives the same findings."""
    with progress(f"probing {plant.name}"):
        return _Probe(plant).run()


class _Probe:
    def __init__(self, plant: Environment) -> None:
        self.plant, self.rng = plant, np.random.default_rng(0)
        self.low, self.high = plant.actions.low, plant.actions.high
        self.bounded = np.isfinite(self.low) & np.isfinite(self.high)
        low, high = (np.where(self.bounded, bound, 0.0) for bound in (self.low, self.high))
        # Actions range over the anchor ± the swing, as far as that is within the bounds.
        self.anchor = np.clip((low + high) / 2, self.low, self.high)
        self.swing = (high - low) / 2

    def run(self) -> Findings:
        for action in np.flatnonzero(~self.bounded).tolist():
            self._fit_swing(action)
        # How long that search took depends on the units; what follows should not.
        self.rng, first_swing = np.random.default_rng(0), self.swing
        wandering = self._episodes(20, _EARLY_STEPS, lambda: self._noise(0.5))
        view = self._balance(wandering) if _fails_soon(wandering) else self._lasting(wandering)
        view, length = self._with_late_events(view, first_swing)
        scaling = self._scaling(view.offset, view.scale)
        return Findings(
            view.kind,
            self.plant.states,
            len(self.anchor),
            view.horizon_steps,
            view.episode_steps,
            {
                "state_offset": list(map(_rounded_to, view.offset, scaling.state_scale)),
                "state_scale": [_rounded_to(value, value) for value in scaling.state_scale],
                "action_offset": scaling.action_offset.tolist(),
                "action_scale": scaling.action_scale.tolist(),
                "reward_offset": _rounded_to(view.reward_offset, view.reward_scale / 10),
                "reward_scale": _rounded_to(view.reward_scale, view.reward_scale) or 1.0,
            },
            view.centred,
            length,
        )

    def _range(self, swing: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the middle of the actions' range, and half of its width."""
        swing = self.swing if swing is None else swing
        low, high = (np.clip(self.anchor + side * swing, self.low, self.high) for side in (-1, 1))
        centre = np.where(self.bounded, self.anchor, (low + high) / 2)
        return centre, np.where(self.bounded, swing, (high - low) / 2)

    def _scaling(self, offset: Floats, scale: Floats, swing: Floats | None = None) -> Scaling:
        centre, reach = self._range(swing)
        scale = np.where(scale > 0, scale, np.maximum(np.abs(offset), 1.0))
        reach = np.where(reach > 0, reach, 1.0)
        return Scaling(offset, scale, centre, reach, 0.0, 1.0, 0.0, self.plant.actions)

    def _with_late_events(self, view: _View, first_swing: Floats) -> tuple[_View, Length]:
        """Watch whole episodes, and make room for what they do after training's short ones end."""
        scaling = self._scaling(view.offset, view.scale, first_swing)
        length, gains = length_and_gains(self.plant, scaling)
        held = np.zeros((len(self.anchor), self.plant.states + 1)) if gains is None else gains
        watched = _WATCHED_STEPS if length.endless else length.steps
        total = min(_WHOLE_EPISODES * watched, _WHOLE_STEPS)
        # What comes before a failure is no event, and a runaway has no size.
        traces = [
            each
            for each in explore(self.plant, scaling, held, watched, total)
            if (not each.terminated or len(each.rewards) == watched) and not each.ran_away
        ]
        seen = _EARLY_STEPS if view.kind == "nonlinear" else view.episode_steps

        def widened(steps: int) -> _View:
            late = [each.part(seen, steps) for each in traces if len(each.rewards) > seen]
            return self._widened(view, late, first_swing) if late and steps > seen else view

        if not length.endless:
            return widened(watched), length
        # An episode is twice as long as it takes to see all the states that are ever seen.
        steps, final = ENDLESS_STEPS, widened(watched)
        while steps < watched and (widened(steps // 2).scale < final.scale / 2).any():
            steps *= 2
        if final is view and view.kind != "balance":
            steps = min(10 * view.horizon_steps, steps)
        return final, length._replace(steps=steps, cap=steps)

    def _widened(self, view: _View, late: list[Trace], first_swing: Floats) -> _View:
        """Return ``view`` itself if it holds the states, actions and values of ``late``."""
        extent = np.abs(np.vstack([each.observations for each in late]) - view.offset).max(axis=0)
        beyond = extent > _LATE_REACH * view.scale + 1e-12 * np.abs(view.offset)
        value = _large_value(late, view.reward_offset, view.horizon_steps) / 16
        if not beyond.any() and value <= 2 * view.reward_scale:
            return view
        used = np.abs(np.vstack([each.actions for each in late]) - self.anchor).max(axis=0)
        wanted = np.array([_rounded_to(each, each) for each in 1.5 * used])
        self.swing = np.clip(wanted, self.swing, np.maximum(self.swing, first_swing))
        return view._replace(
            scale=np.where(beyond, extent / 1.5, view.scale),
            reward_scale=max(view.reward_scale, value),
            centred=False,
        )

    def _lasting(self, wandering: list[Trace]) -> _View:
        """Describe a plant that does not fail soon."""
        response = self._response_steps()
        steps = max(4, 2 * response)
        early = self._episodes(2000 // steps, steps, lambda: self._noise(0.4, response))
        early = [episode.before_failure() for episode in early]
        offset, spread = _centre_and_spread(early)
        scaling = self._scaling(offset, np.where(spread > 0, spread, 1.0))
        inputs, following, rewards = scaled_steps(early, scaling)
        best = _best_reward(rewards)
        cost = float(np.abs(rewards - best).mean())

        earned = np.concatenate([each.before_failure().rewards for each in wandering])
        if best < 0 and not np.ptp(earned):
            return _sparse(wandering, best, self.plant.observation_bounds)
        if is_nonlinear(inputs, following):
            offset, spread = _centre_and_spread(wandering)
            horizon = max(20, response)
            return _View(
                "nonlinear", horizon, 6 * horizon, offset, 0.7 * spread, best, cost * horizon / 24
            )
        regulator = fit_regulator(inputs, following, rewards)
        if regulator and (view := self._regulated(regulator, scaling, response)):
            return view
        horizon = int(np.clip(4 * response, 20, 100))
        steps = horizon + 4 * response
        return _View("regulator", horizon, steps, offset, 2.8 * spread, best, cost * horizon / 10)

    def _regulated(self, regulator: Regulator, scaling: Scaling, response: int) -> _View | None:
        """Describe the plant as it moves under ``regulator``; None if that does it no good."""
        horizon, control = regulator.horizon_steps, linear_policy(regulator.gains, scaling)
        steps = horizon + 4 * response

        def run(new_policy: Callable[[], Policy]) -> list[Trace]:
            return self._episodes(2000 // steps, steps, new_policy)

        def beats(episodes: list[Trace], others: list[Trace], margin: float = 0.0) -> bool:
            ours, theirs = (
                np.array([e.rewards.sum() for e in each]) for each in (episodes, others)
            )
            return bool(np.mean(ours >= theirs + margin * np.abs(theirs) + 1e-300) >= 0.6)

        quiet = run(lambda: control)
        if not beats(quiet, run(lambda: self._noise(0.3))):
            return None
        # Bounds may be infinite, or far wider than any good controller would use. But one that
        # does no better than no action has found no use for them, and says nothing of their size.
        if not scaling.actions.choices and beats(quiet, run(lambda: self._steady(0.0)), 0.01):
            wanted = [control(0, x) for episode in quiet for x in episode.observations]
            needed = 1.5 * np.abs(np.array(wanted) - self.anchor).max(axis=0)
            narrow = ~self.bounded | (needed < self.swing / 1.5)
            needed = np.array([_rounded_to(value, value) for value in needed])
            self.swing = np.where(narrow & (needed > 0), needed, self.swing)

        # Noise can tip an unstable plant beyond what its actuator can bring back.
        centre, reach = self._range()
        noisy = run(lambda: summed(control, noise(self.rng, 0 * centre, 0.3 * reach)))
        explored = [episode.before_failure() for episode in noisy]
        costs = np.array([np.ptp(episode.rewards) for episode in explored])
        explored = list(compress(explored, costs <= 10 * np.median(costs)))
        offset, spread = _centre_and_spread(explored)
        best = _best_reward(np.concatenate([episode.rewards for episode in quiet + explored]))
        cost = np.abs(np.concatenate([episode.rewards for episode in explored]) - best).mean()
        at_rest = np.abs(control(0, offset) - centre) / scaling.action_scale
        centred = not offset.any() and bool(at_rest.max() < 0.01)
        # A plant that settles quickly has starts far beyond its typical state and cost.
        extent = np.abs([episode.observations[0] - offset for episode in explored]).max(axis=0)
        scale = np.maximum(2.8 * spread, extent / 1.5)
        reward_scale = max(cost * horizon / 30, _large_value(explored, best, horizon) / 16)
        return _View("regulator", horizon, steps, offset, scale, best, reward_scale, centred)

    def _episodes(self, count: int, steps: int, new_policy: Callable[[], Policy]) -> list[Trace]:
        """Run one policy from each of the same ``count`` starts."""
        centre, reach = self._range()
        limits = replace(self._scaling(centre, reach), action_scale=reach)
        return [
            record(self.plant, seed, steps, within_reach(new_policy(), limits))
            for seed in range(count)
        ]

    def _noise(self, deviation: float | Floats, hold_steps: int = 1) -> Policy:
        centre, reach = self._range()
        return noise(self.rng, centre, deviation * reach, hold_steps)

    def _steady(self, push: float | Floats, steps: int = 0) -> Policy:
        """Hold the scaled action ``push`` for ``steps`` steps, and then the middle one."""
        centre, reach = self._range()
        return lambda step, _: centre + reach * push * (step < steps)

    def _fit_swing(self, action: int) -> None:
        """Choose, for an unbounded action, the widest range in which noise is not ruinous.

        The search goes upwards, so that the plant never gets much more than it can stand.
        """
        alone = np.eye(len(self.anchor))[action]

        def outcome(swing: float) -> tuple[Floats, int]:
            self.swing[action] = swing
            episodes = self._episodes(8, 10, lambda: self._noise(0.4 * alone))
            returns = np.array([episode.rewards.sum() for episode in episodes])
            return returns, sum(len(episode.rewards) for episode in episodes)

        usual, usual_steps = outcome(0.0)
        for swing in 2.0 ** np.arange(-20, 30):
            returns, steps = outcome(swing)
            if np.abs(usual - returns).mean() > np.abs(usual).mean() or steps < 0.9 * usual_steps:
                return
        self.swing[action] = 1.0

    def _response_steps(self) -> int:
        """Return how long a full action must be held to change the reward by its own size."""
        for steps in (1, 2, 3, 4, 6, 8, 12, 16):

            def pulse(steps: int = steps) -> Policy:
                # The last step is at rest, so that the action's own cost does not count.
                return self._steady(self.rng.choice([-1.0, 1.0], len(self.anchor)), steps)

            passive, driven = (
                np.array([episode.rewards[-1] for episode in self._episodes(24, steps + 1, policy)])
                for policy in (lambda: self._noise(0.0), pulse)
            )
            if np.abs(driven - passive).mean() > 0.5 * np.abs(passive).mean():
                return steps
        return 25

    def _balance(self, wandering: list[Trace]) -> _View:
        """Describe a plant that fails soon.

        Noise ends an episode before the slow states have moved. Some random feedback laws last
        much longer, and show how far those go.
        """
        horizon = int(np.clip(3 * np.median([len(each.rewards) for each in wandering]), 50, 100))
        offset, spread = _centre_and_spread(wandering)
        weight = 1 / np.where(spread > 0, spread, np.inf)

        def feedback() -> Policy:
            centre, reach = self._range()
            gains = self.rng.normal(size=(len(centre), len(offset))) * weight
            return lambda _, observation: centre + reach * (gains @ (observation - offset))

        episodes = wandering + self._episodes(150, _EARLY_STEPS, feedback)
        extent = np.abs(np.vstack([episode.observations for episode in episodes]) - offset)
        rewards = np.concatenate([episode.rewards[:-1] for episode in episodes] + [[0.0]])
        best = _best_reward(rewards[:-1]) if len(rewards) > 1 else 0.0
        reward_scale = _large_value(wandering, best, horizon) / 10
        return _View(
            "balance", horizon, 4 * horizon, offset, 0.65 * extent.max(axis=0), best, reward_scale
        )


def _sparse(wandering: list[Trace], reward: float, bounds: tuple[Floats, Floats]) -> _View:
    """Describe a plant whose steps all cost the same: all that counts is when an episode ends."""
    offset, spread = _centre_and_spread(wandering)
    # The goal lies beyond what noise reaches, so make room for bounds that are no formality.
    farthest = np.abs(np.array(bounds) - offset).max(axis=0)
    scale = np.maximum(2 * spread, np.where(farthest < 100 * spread, farthest / 8, 0))
    # Values start near 0, so a cost that is left in draws the learner to where it has not been.
    unit = -reward * _SPARSE_HORIZON / 10
    return _View("sparse", _SPARSE_HORIZON, _SPARSE_STEPS, offset, scale, 0.0, unit)


def _fails_soon(episodes: list[Trace]) -> bool:
    """Whether termination, more than the reward on the way there, is what tells good from bad."""
    ended = [episode.rewards for episode in episodes if episode.terminated]
    # Episodes that all terminate at the same step have merely run out of time.
    if 2 * len(ended) < len(episodes) or len({len(rewards) for rewards in ended}) == 1:
        return False
    first, late = np.abs([(rewards[0], rewards[max(0, len(rewards) - 2)]) for rewards in ended]).T
    return bool(late.mean() <= 3 * first.mean())


def _centre_and_spread(episodes: list[Trace]) -> tuple[Floats, Floats]:
    """Return each state's mean, or 0 if that is as good, and its r.m.s. distance from there."""
    observations = np.vstack([episode.observations for episode in episodes])
    mean = observations.mean(axis=0)
    centre = np.where(np.abs(mean) > observations.std(axis=0), mean, 0.0)
    spread = np.sqrt(np.mean((observations - centre) ** 2, axis=0))
    # The mean of a constant is off by its rounding, which is no spread.
    moves = np.ptp(observations, axis=0) > 1e-12 * np.abs(centre)
    return np.where(moves, centre, observations[0]), np.where(moves, spread, 0.0)


def _best_reward(rewards: Floats) -> float:
    """Return about what a step earns when all is well; 0 if the reward is a plain cost."""
    best = float(np.quantile(rewards, 0.99))
    return 0.0 if abs(best) <= best - rewards.mean() else best


def _large_value(episodes: list[Trace], reward_offset: float, horizon: int) -> float:
    """Return a size that few discounted returns exceed, once ``reward_offset`` is taken off."""
    values = []
    for episode in episodes:
        value = -reward_offset * horizon * episode.terminated
        for reward in episode.rewards[::-1]:
            value = reward - reward_offset + (1 - 1 / horizon) * value
            values.append(abs(value))
    return float(np.quantile(values, 0.99))


def _rounded_to(value: float, size: float) -> float:
    """Round ``value`` at the third significant digit of ``size``."""
    return round(float(value), 2 - math.floor(math.log10(size))) if size else float(value)
