"""Which formed inputs a plant needs, found by tuning a linear controller with and without each."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from accel.design.because import Because, rounded_to
from accel.design.inputs import Forming, Inputs
from accel.plants.dynamics import Floats
from accel.plants.environment import Environment
from accel.plants.forming import formed, in_plant_units, linear_controller, regained
from accel.plants.identification import (
    Cost,
    Response,
    Twins,
    disturbances,
    fit_cost,
    fit_response,
    free_run_error,
    repeats,
)
from accel.plants.rehearsal import Rehearsal
from accel.plants.traces import Policy, Trace, noise, record

MOST_STATES, MOST_ACTIONS = 12, 4
_MOST_DIFFERENCES, _MOST_PAST_ACTIONS = 3, 8
# Steps in one episode, and in all: of the first twins, and of later ones.
_FIRST_TWINS, _TWINS = (40, 600), (300, 1500)
# Of an episode; and the episodes and the steps, at least and at most, that are rehearsed.
_LONGEST_STEPS, _EPISODES, _STEPS = 5000, (6, 64), 12_000
_MOST_ROUNDS = 5
STAGES = _MOST_ROUNDS + 1
# An input stays if doing without it costs this many times as much.
_WORTH = 1.01
# With hold_steps, a disturbance should pass in about this many decisions.
_RECOVERY_DECISIONS = 25
_TRIAL_SEED = 100_000
# The most that a difference is magnified. Every default number format holds this.
_FINEST = 7.5


class Range(NamedTuple):
    """Of the actions, in the plant's units."""

    centre: Floats
    reach: Floats
    rest: Floats


class Tuned(NamedTuple):
    """A linear controller in the plant's units."""

    inputs: Inputs
    forming: Forming
    gains: Floats

    def policy(self, push: Policy | None = None) -> Policy:
        return linear_controller(self.forming, self.gains, push)


class Needs(NamedTuple):
    controller: Tuned
    reasons: dict[str, str]
    """For keys of ``[inputs]``."""
    recovery_steps: int
    """How long a disturbance goes on costing."""
    quiet: list[Trace]
    """Whole episodes under the controller."""


class _Signs(NamedTuple):
    """What a controller without memory, learnt from random weights, would do badly at."""

    hidden: bool
    disturbed: bool
    tracking: bool


def find_needs(
    plant: Environment,
    actions: Range,
    episode_steps: int,
    whole: Sequence[Trace],
    rival: Policy,
    advance: Callable[[int], None],
    *,
    slow: bool,
) -> Needs | None:
    """Return None if the plant needs nothing, or is no plant for a linear controller.

    ``whole`` are episodes that show what happens late, and ``rival`` is a controller to beat.
    ``advance`` counts up to ``STAGES``.
    """
    if plant.actions.choices or plant.states > MOST_STATES or len(actions.rest) > MOST_ACTIONS:
        return None
    search = _Search(plant, actions, min(episode_steps, _LONGEST_STEPS))
    twins = search.twins(search.noise, *_FIRST_TWINS)
    if (response := fit_response(twins)) is None:
        return None
    traces = [each for pair in twins for each in pair]
    signs = _signs(response, twins, [*traces, *whole])
    if not (slow or any(signs)):
        return None
    # Noise that twins do not share spoils any free run, so then the trial alone decides.
    if repeats(twins) and free_run_error(response, twins) > 0.1:
        return None
    found = search.run(response, traces, signs, advance)
    return found if found and search.beats(found.quiet, rival) else None


def _signs(response: Response, twins: Sequence[Twins], traces: Sequence[Trace]) -> _Signs:
    gain = 100 if repeats(twins) else 1.2
    hidden = response.without_memory > max(1e-3, gain * response.unexplained)
    unmoved = np.vstack([each.observations[:, ~response.moved] for each in traces])
    tracking = bool(np.ptp(unmoved, axis=0).any())
    if not (left := disturbances(response, traces)):
        return _Signs(hidden, False, tracking)
    variances = np.vstack(left).var(axis=0)
    changes = np.vstack([np.diff(each.observations, axis=0) for each in traces]).var(axis=0)
    # What a linear model cannot explain shows in twins too; what comes from outside does not.
    outside = variances > (30 * response.errors + 1e-8 * changes)[response.moved]
    return _Signs(hidden, bool(outside.any()), tracking)


class _Search:
    def __init__(self, plant: Environment, actions: Range, steps: int) -> None:
        self._plant, self._range, self._steps = plant, actions, steps
        self._rng, self._seed = np.random.default_rng(0), 0
        self._dither = 0.3 * actions.reach

    def noise(self) -> Policy:
        centre, reach, _ = self._range
        shake = self._shake()
        return lambda step, seen: np.clip(
            centre + shake(step, seen), centre - reach, centre + reach
        )

    def twins(self, new_policy: Callable[[], Policy], steps: int, total_steps: int) -> list[Twins]:
        made, steps = list[Twins](), min(steps, self._steps)
        while total_steps > 0:
            self._seed += 1
            one, two = (record(self._plant, self._seed, steps, new_policy()) for _ in range(2))
            made.append((one.before_failure(), two.before_failure()))
            total_steps -= min(len(one.actions), len(two.actions))
        return made

    def run(
        self, response: Response, traces: list[Trace], signs: _Signs, advance: Callable[[int], None]
    ) -> Needs | None:
        """Tune, record under that controller, and fit again, until it lasts whole episodes."""
        tuned = None
        for number in range(_MOST_ROUNDS):
            if tuned:
                traces = self._episodes(tuned, _STEPS if number > 1 else _STEPS // 4)
                twins = self.twins(partial(self._shaken, tuned), *_TWINS)
                response = fit_response(twins) or response
            failed = np.mean(
                [each.terminated and len(each.rewards) < self._steps for each in traces]
            )
            traces = [each.before_failure() for each in traces if not each.ran_away]
            if not traces or (cost := fit_cost(traces)) is None:
                return None
            rehearsal = Rehearsal(traces, response, cost)
            tuned = self._tuned(rehearsal, self._all_inputs(response, cost, traces), tuned)
            used = np.vstack([each.actions for each in traces]).std(axis=0)
            self._dither = np.minimum(self._dither / (2 if failed > 0.1 else 1), used / 3)
            advance(1)
            if number > 1 and failed <= 0.1:
                break
        assert tuned
        tuned, reasons = self._pruned(rehearsal, tuned, response, signs)
        count = max(2, len(traces) // 3)
        quiet = [self._trial(tuned.policy(), number) for number in range(count)]
        return Needs(tuned, reasons, rehearsal.recovery_steps(*tuned[1:]), quiet)

    def beats(self, quiet: list[Trace], rival: Policy) -> bool:
        """Tell whether those episodes last and earn as ``rival``'s do, and better than at rest."""

        def merit(traces: list[Trace], allowance: float = 0.0) -> tuple[int, float]:
            lasted = sum(len(each.rewards) if each.terminated else self._steps for each in traces)
            total = sum(each.rewards.sum() for each in traces)
            return lasted, total + allowance * abs(total)

        theirs, idle = (
            merit([self._trial(policy, number) for number in range(len(quiet))])
            for policy in (rival, lambda *_: self._range.rest)
        )
        return merit(quiet, 0.05) >= theirs and merit(quiet) > idle

    def _trial(self, policy: Policy, number: int) -> Trace:
        return record(self._plant, _TRIAL_SEED + number, self._steps, policy)

    def _shaken(self, tuned: Tuned) -> Policy:
        return tuned.policy(self._shake())

    def _shake(self) -> Policy:
        return noise(self._rng, 0 * self._dither, self._dither, int(self._rng.integers(1, 4)))

    def _episodes(self, tuned: Tuned, total_steps: int) -> list[Trace]:
        least, most = _EPISODES
        count = int(np.clip(total_steps // self._steps, least * total_steps // _STEPS + 1, most))
        self._seed += count
        seeds = range(self._seed - count + 1, self._seed + 1)
        return [record(self._plant, seed, self._steps, self._shaken(tuned)) for seed in seeds]

    def _all_inputs(self, response: Response, cost: Cost, traces: list[Trace]) -> Inputs:
        """Return every input that the model could have a use for."""
        spread = np.vstack([each.observations for each in traces]).std(axis=0)
        rows, targets = _errors(response, cost, spread, self._steps)
        return Inputs(
            integrals=rows,
            integral_target=targets,
            differences=int(np.clip(len(response.by_states) - 1, 1, _MOST_DIFFERENCES)),
            remembered=np.flatnonzero(response.moved).tolist(),
            past_actions=int(np.clip(len(response.by_actions) - 1, 1, _MOST_PAST_ACTIONS)),
        )

    def _with(self, inputs: Inputs, before: Tuned | None) -> Tuned:
        """Return a controller on ``inputs`` that acts as nearly like ``before`` as it can."""
        centre, reach, rest = self._range
        forming = in_plant_units(inputs, self._plant.states, rest, centre - reach, centre + reach)
        if before:
            return Tuned(inputs, forming, regained(before.gains, before.forming, forming))
        gains = np.zeros((len(centre), inputs.count(self._plant.states, len(centre))))
        return Tuned(inputs, forming, np.column_stack([gains, centre]))

    def _tuned(self, rehearsal: Rehearsal, inputs: Inputs, before: Tuned | None) -> Tuned:
        """Go on from ``before``, and start afresh too, looking ever further ahead."""
        _, forming, gains = self._with(inputs, None)
        steps = 10
        while steps < rehearsal.longest_steps:
            gains, steps = rehearsal.improved(forming, gains, steps), 4 * steps
        starts = [gains, *([self._with(inputs, before).gains] if before else [])]
        start = min(starts, key=lambda each: rehearsal.cost(forming, each))
        return Tuned(inputs, forming, rehearsal.improved(forming, start))

    def _pruned(
        self, rehearsal: Rehearsal, tuned: Tuned, response: Response, signs: _Signs
    ) -> tuple[Tuned, dict[str, str]]:
        """Hold actions as long, and drop as many inputs, as costs next to nothing."""
        best, reasons = rehearsal.cost(*tuned[1:]), {}

        def tried(**changes: Any) -> tuple[Tuned, float]:
            inputs, forming, gains = self._with(tuned.inputs.model_copy(update=changes), tuned)
            other = Tuned(inputs, forming, rehearsal.improved(forming, gains))
            if rehearsal.cost(*other[1:]) > _WORTH * best:
                other = self._tuned(rehearsal, inputs, other)
            return other, rehearsal.cost(*other[1:]) / best

        recovery = rehearsal.recovery_steps(*tuned[1:])
        hold = recovery // _RECOVERY_DECISIONS
        while hold > 2:
            held, ratio = tried(hold_steps=hold)
            if ratio <= _WORTH:
                tuned = held
                reasons["hold_steps"] = (
                    f"the plant is slow: a disturbance takes {recovery} samples to pass, too many "
                    "for a learner to look ahead, and acting less often costs next to nothing."
                )
                break
            hold //= 2

        for key, cause in _causes(response, signs).items():
            if (
                key == "integrals"
                and tuned.inputs.integrals
                and (signs.disturbed or signs.tracking)
            ):
                reasons[key] = f"{cause}, and only an integral leaves no lasting error."
                continue
            while now := getattr(tuned.inputs, key):
                fewer = {key: now - 1} if key != "integrals" else {key: [], "integral_target": []}
                smaller, ratio = tried(**fewer)
                if not ratio <= _WORTH:
                    much = f"{ratio:.2f} times as much" if ratio < 10 else "over 10 times as much"
                    less = "one fewer" if key != "integrals" and now > 1 else "none"
                    reasons[key] = f"{cause}. With {less}, a linear controller costs {much}."
                    break
                tuned, best = smaller, best * min(ratio, 1.0)
        return tuned, reasons


def _causes(response: Response, signs: _Signs) -> dict[str, str]:
    """Return the kinds of input in the order in which to drop them, each with what calls for it."""
    delay, noisy = response.delay_steps, "they show sooner what disturbs the plant"
    unseen = "the observation does not hold the plant's whole state"
    return {
        "differences": unseen if signs.hidden and len(response.by_states) > 1 else noisy,
        "past_actions": (
            f"an action takes effect {delay} sample{'s' * (delay > 1)} late"
            if delay
            else (unseen if signs.hidden else noisy)
        ),
        "integrals": (
            "a set-point moves"
            if signs.tracking and not signs.disturbed
            else "something that is not observed, such as a load, moves the plant"
        ),
    }


def _errors(
    response: Response, cost: Cost, spread: Floats, steps: int
) -> tuple[list[list[float]], list[float]]:
    """Return the errors that are 0 where no lasting change of an action lowers the states' cost."""
    square = cost.roots.T @ cost.roots
    rows, targets = list[list[float]](), list[float]()
    for slope in response.lasting_effect(4 * steps).T @ square[: len(spread)]:
        weights, sizes = slope[: len(spread)], np.abs(slope[: len(spread)]) * spread
        if not sizes[response.moved].max() > 0:
            continue
        main = np.argmax(sizes * response.moved)
        kept = np.where(sizes > 0.05 * sizes[main], weights / weights[main], 0.0)
        row = [rounded_to(each, each) for each in kept]
        if np.linalg.matrix_rank(np.array([*rows, row]) * spread, rtol=0.05) > len(rows):
            rows.append(row)
            # What was left out of the row counts at its mean.
            left_out = (
                slope[:-1] - weights[main] * np.pad(row, (0, len(slope) - 1 - len(row)))
            ) @ cost.centre
            targets.append(rounded_to(-(slope[-1] + left_out) / weights[main], spread[main]) + 0.0)
    return rows, targets


def input_keys(needs: Needs, traces: Sequence[Trace], state_scale: Floats) -> dict[str, Any]:
    """Return the keys of ``[inputs]``, scaled for ``traces``."""
    inputs, forming, _ = needs.controller
    keys = {key: Because(getattr(inputs, key), why) for key, why in needs.reasons.items()}
    more: dict[str, Any] = input_scales(forming, traces, state_scale)
    if np.any(inputs.integral_target):
        more["integral_target"] = inputs.integral_target
    if inputs.differences and len(forming.remembered) < len(state_scale):
        more["remembered"] = inputs.remembered
    return {f"inputs.{key}": value for key, value in (keys | more).items()}


def input_scales(
    forming: Forming, traces: Sequence[Trace], state_scale: Floats
) -> dict[str, list[float]]:
    """Return scales that bring the integrals and differences of ``traces`` to about 1."""
    inputs = np.vstack([formed(forming, each) for each in traces])[:, len(state_scale) :]
    sizes = np.maximum(2.8 * np.sqrt(np.mean(inputs**2, axis=0)), np.abs(inputs).max(axis=0) / 1.5)
    sums, changes = np.split(sizes, [len(forming.rates)])
    errors = np.abs(forming.weights * forming.rates[:, None] * state_scale).max(axis=1)
    scales = {"integral_scale": np.maximum(sums, errors)}
    if forming.differences:
        finest = state_scale[forming.remembered] / _FINEST
        scales["difference_scale"] = np.maximum(changes[: len(finest)], finest)
    return {key: [rounded_to(x, x) for x in each] for key, each in scales.items() if len(each)}
