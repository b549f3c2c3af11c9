"""Finds a plant's scales and character by driving it with seeded actions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from accel.design.because import rounded_to
from accel.design.scaling import Scaling
from accel.plants.classical import explore, summed, within_reach
from accel.plants.dynamics import Floats
from accel.plants.environment import Environment
from accel.plants.length import ENDLESS_STEPS, Length
from accel.plants.needs import STAGES, Needs, Range, find_needs, input_keys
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

if TYPE_CHECKING:
    from accel.plants.roaming import Roaming

Kind = Literal["regulator", "balance", "sparse", "nonlinear"]

_EARLY_STEPS = 200
_WHOLE_EPISODES, _WHOLE_STEPS = 10, 24_000
# How long an episode that has no end is watched for events.
_WATCHED_STEPS = 8000
# A late state this many times its scale would soon have a training episode cut off.
_LATE_REACH = 2.0
_SPARSE_HORIZON, _SPARSE_STEPS = 100, 1000
# A plant is slow if it responds no sooner than this, in episodes this long. One with no end gets
# episodes of the third length.
_SLOWEST_RESPONSE, _LONG_STEPS, _SLOW_STEPS = 25, 500, 4000
# Of the actions' reach: about the noise with which learning goes on from a tuned controller.
_SHAKE = 0.3
_STAGES = 3
TAUGHT_VALUE = 4
"""What a large value is scaled to, under a controller that training starts from."""


@dataclass(frozen=True)
class Findings:
    """What a probe saw."""

    kind: Kind
    """`balance` fails soon under random actions, and in `sparse` every step costs the same. Of
    the rest, `regulator` is nearly linear."""
    states: int
    """Of the algorithm: the observation's, and the inputs that are formed."""
    actions: int
    horizon_steps: int
    """How far ahead the controller must look, in decisions."""
    episode_steps: int
    """Long enough to settle, and short enough to see many starts."""
    scaling: dict[str, Any]
    """Values for the ``[plant]`` keys."""
    centred: bool
    """The best action at scaled state 0 is known to be 0."""
    length: Length
    """Of a whole episode. If the plant has no end, of one that shows all that the probe saw."""
    inputs: dict[str, Any] = field(default_factory=dict)
    """The keys of ``[inputs]`` that the plant needs, as ``section.key``."""
    hold_steps: int = 1
    """Samples for each decision."""
    start: list[list[float]] | None = None
    """For ``training.start_gains``: a linear controller that does well, if the plant needs one."""
    roaming: "Roaming | None" = None
    """Whole episodes under strong noise, for an algorithm that has a choice of learners."""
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


def probe(plant: Environment, *, for_inputs: bool = False) -> Findings:
    """Probe ``plant``, and ``for_inputs`` too if asked. The same plant gives the same findings."""
    with progress(f"probing {plant.name}", _STAGES + for_inputs * STAGES) as advance:
        return _Probe(plant, advance).run(for_inputs)


class _Probe:
    def __init__(self, plant: Environment, advance: Callable[[int], None]) -> None:
        self.plant, self.advance, self.rng = plant, advance, np.random.default_rng(0)
        self.slow = False
        self.low, self.high = plant.actions.low, plant.actions.high
        self.bounded = np.isfinite(self.low) & np.isfinite(self.high)
        low, high = (np.where(self.bounded, bound, 0.0) for bound in (self.low, self.high))
        # Actions range over the anchor ± the swing, as far as that is within the bounds.
        self.anchor = np.clip((low + high) / 2, self.low, self.high)
        self.swing = (high - low) / 2

    def run(self, for_inputs: bool) -> Findings:
        for action in np.flatnonzero(~self.bounded).tolist():
            self._fit_swing(action)
        # How long that search took depends on the units; what follows should not.
        self.rng, first_swing = np.random.default_rng(0), self.swing
        wandering = self._episodes(20, _EARLY_STEPS, lambda: self._noise(0.5))
        view = self._balance(wandering) if _fails_soon(wandering) else self._lasting(wandering)
        self.advance(1)
        scaling = self._scaling(view.offset, view.scale, first_swing)
        length, gains = length_and_gains(self.plant, scaling)
        self.advance(1)
        held = np.zeros((len(self.anchor), self.plant.states + 1)) if gains is None else gains
        view, length, whole = self._with_late_events(view, length, scaling, held, first_swing)
        self.advance(1)
        if for_inputs and view.kind != "sparse":
            actions = Range(*self._range(first_swing), self.plant.actions.idle)
            rival = within_reach(linear_policy(held, scaling), scaling)
            slow = self.slow and (length.endless or length.steps >= _LONG_STEPS)
            steps = max(length.steps, _SLOW_STEPS * (slow and length.endless))
            if needs := find_needs(
                self.plant, actions, steps, whole, rival, self.advance, slow=slow
            ):
                length = length._replace(steps=steps, cap=max(steps, length.cap))
                # A state that is hidden can make a linear plant look curved.
                kind = "regulator" if view.kind == "nonlinear" else view.kind
                return self._with_inputs(needs, kind, length, first_swing)
        return self._findings(view, length)

    def _with_inputs(
        self, needs: Needs, kind: Kind, length: Length, first_swing: Floats
    ) -> Findings:
        """Describe the plant as it moves under the controller that was tuned for it."""
        tuned, quiet = needs.controller, needs.quiet
        hold = tuned.inputs.hold_steps
        horizon = int(np.clip(2 * needs.recovery_steps / hold, 20, 100))
        used = np.vstack([tuned.forming.rest, *(each.actions for each in quiet)])
        needed = np.array([rounded_to(x, x) for x in 1.5 * np.abs(used - self.anchor).max(axis=0)])
        self.swing = np.where((needed > 0) & (needed < first_swing / 1.5), needed, first_swing)
        steps, shake = min(length.steps, 3 * horizon * hold), _SHAKE * self._range()[1]
        shaken = [
            record(self.plant, seed, steps, tuned.policy(noise(self.rng, 0 * shake, shake, hold)))
            for seed in range(max(8, 2000 // steps))
        ]
        shaken = [each.before_failure() for each in shaken if not each.ran_away]
        traces = [each.before_failure() for each in quiet] + shaken
        offset, spread = centre_and_spread(traces)
        extent = np.abs(np.vstack([each.observations for each in traces]) - offset).max(axis=0)
        best = _best_reward(np.concatenate([each.rewards for each in traces]))
        value = large_value(traces, best, horizon * hold)
        scale = np.maximum(2.8 * spread, extent / 1.5)
        found = self._findings(
            _View(kind, horizon, steps, offset, scale, best, value / TAUGHT_VALUE), length
        )
        return replace(
            found,
            states=tuned.gains.shape[1] - 1,
            inputs=input_keys(needs, traces, np.array(found.scaling["state_scale"])),
            hold_steps=hold,
            start=[[float(f"{each:.6g}") for each in row] for row in tuned.gains],
        )

    def _findings(self, view: _View, length: Length) -> Findings:
        scaling = self._scaling(view.offset, view.scale)
        return Findings(
            view.kind,
            self.plant.states,
            len(self.anchor),
            view.horizon_steps,
            view.episode_steps,
            {
                "state_offset": list(map(rounded_to, view.offset, scaling.state_scale)),
                "state_scale": [rounded_to(value, value) for value in scaling.state_scale],
                "action_offset": scaling.action_offset.tolist(),
                "action_scale": scaling.action_scale.tolist(),
                "reward_offset": rounded_to(view.reward_offset, view.reward_scale / 10),
                "reward_scale": rounded_to(view.reward_scale, view.reward_scale) or 1.0,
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

    def _with_late_events(
        self, view: _View, length: Length, scaling: Scaling, held: Floats, first_swing: Floats
    ) -> tuple[_View, Length, list[Trace]]:
        """Watch whole episodes, and make room for what they do after training's short ones end."""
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
            return widened(watched), length, traces
        # An episode is twice as long as it takes to see all the states that are ever seen.
        steps, final = ENDLESS_STEPS, widened(watched)
        while steps < watched and (widened(steps // 2).scale < final.scale / 2).any():
            steps *= 2
        if final is view and view.kind != "balance":
            steps = min(10 * view.horizon_steps, steps)
        return final, length._replace(steps=steps, cap=steps), traces

    def _widened(self, view: _View, late: list[Trace], first_swing: Floats) -> _View:
        """Return ``view`` itself if it holds the states, actions and values of ``late``."""
        extent = np.abs(np.vstack([each.observations for each in late]) - view.offset).max(axis=0)
        beyond = extent > _LATE_REACH * view.scale + 1e-12 * np.abs(view.offset)
        value = large_value(late, view.reward_offset, view.horizon_steps) / 16
        if not beyond.any() and value <= 2 * view.reward_scale:
            return view
        used = np.abs(np.vstack([each.actions for each in late]) - self.anchor).max(axis=0)
        wanted = np.array([rounded_to(each, each) for each in 1.5 * used])
        self.swing = np.clip(wanted, self.swing, np.maximum(self.swing, first_swing))
        return view._replace(
            scale=np.where(beyond, extent / 1.5, view.scale),
            reward_scale=max(view.reward_scale, value),
            centred=False,
        )

    def _lasting(self, wandering: list[Trace]) -> _View:
        """Describe a plant that does not fail soon."""
        response = self._response_steps()
        self.slow = response == _SLOWEST_RESPONSE
        steps = max(4, 2 * response)
        early = self._episodes(2000 // steps, steps, lambda: self._noise(0.4, response))
        early = [episode.before_failure() for episode in early]
        offset, spread = centre_and_spread(early)
        scaling = self._scaling(offset, np.where(spread > 0, spread, 1.0))
        inputs, following, rewards = scaled_steps(early, scaling)
        best = _best_reward(rewards)
        cost = float(np.abs(rewards - best).mean())

        earned = np.concatenate([each.before_failure().rewards for each in wandering])
        if best < 0 and not np.ptp(earned):
            return _sparse(wandering, best, self.plant.observation_bounds)
        if is_nonlinear(inputs, following):
            offset, spread = centre_and_spread(wandering)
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
            needed = np.array([rounded_to(value, value) for value in needed])
            self.swing = np.where(narrow & (needed > 0), needed, self.swing)

        # Noise can tip an unstable plant beyond what its actuator can bring back.
        centre, reach = self._range()
        noisy = run(lambda: summed(control, noise(self.rng, 0 * centre, 0.3 * reach)))
        explored = [episode.before_failure() for episode in noisy]
        costs = np.array([np.ptp(episode.rewards) for episode in explored])
        explored = list(compress(explored, costs <= 10 * np.median(costs)))
        offset, spread = centre_and_spread(explored)
        best = _best_reward(np.concatenate([episode.rewards for episode in quiet + explored]))
        cost = np.abs(np.concatenate([episode.rewards for episode in explored]) - best).mean()
        at_rest = np.abs(control(0, offset) - centre) / scaling.action_scale
        centred = not offset.any() and bool(at_rest.max() < 0.01)
        # A plant that settles quickly has starts far beyond its typical state and cost.
        extent = np.abs([episode.observations[0] - offset for episode in explored]).max(axis=0)
        scale = np.maximum(2.8 * spread, extent / 1.5)
        reward_scale = max(cost * horizon / 30, large_value(explored, best, horizon) / 16)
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
        return _SLOWEST_RESPONSE

    def _balance(self, wandering: list[Trace]) -> _View:
        """Describe a plant that fails soon.

        Noise ends an episode before the slow states have moved. Some random feedback laws last
        much longer, and show how far those go.
        """
        horizon = int(np.clip(3 * np.median([len(each.rewards) for each in wandering]), 50, 100))
        offset, spread = centre_and_spread(wandering)
        weight = 1 / np.where(spread > 0, spread, np.inf)

        def feedback() -> Policy:
            centre, reach = self._range()
            gains = self.rng.normal(size=(len(centre), len(offset))) * weight
            return lambda _, observation: centre + reach * (gains @ (observation - offset))

        episodes = wandering + self._episodes(150, _EARLY_STEPS, feedback)
        extent = np.abs(np.vstack([episode.observations for episode in episodes]) - offset)
        rewards = np.concatenate([episode.rewards[:-1] for episode in episodes] + [[0.0]])
        best = _best_reward(rewards[:-1]) if len(rewards) > 1 else 0.0
        reward_scale = large_value(wandering, best, horizon) / 10
        return _View(
            "balance", horizon, 4 * horizon, offset, 0.65 * extent.max(axis=0), best, reward_scale
        )


def _sparse(wandering: list[Trace], reward: float, bounds: tuple[Floats, Floats]) -> _View:
    """Describe a plant whose steps all cost the same: all that counts is when an episode ends."""
    offset, spread = centre_and_spread(wandering)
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


def centre_and_spread(episodes: list[Trace]) -> tuple[Floats, Floats]:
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


def large_value(episodes: list[Trace], reward_offset: float, horizon: int) -> float:
    """Return a size that few discounted returns exceed, once ``reward_offset`` is taken off."""
    values = []
    for episode in episodes:
        value = -reward_offset * horizon * episode.terminated
        for reward in episode.rewards[::-1]:
            value = reward - reward_offset + (1 - 1 / horizon) * value
            values.append(abs(value))
    return float(np.quantile(values, 0.99))
