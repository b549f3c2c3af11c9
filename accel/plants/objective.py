"""The reward that a chip computes for itself: found from its plant, and checked against it."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel.design import ControlDesign, Design, with_settings
from accel.design.converters import Reward, one_for_each
from accel.design.loop import Loop
from accel.design.objective import Objective
from accel.design.scaling import Scaling
from accel.isa.format import Floats
from accel.plants.environment import Environment
from accel.plants.task import Task, weight_matrix
from accel.plants.traces import Trace, noise, record
from accel.support.errors import AccelError
from accel.support.progress import progress

_STEPS, _EPISODE_STEPS = 12_000, 300
# A full Q has half the square of this many entries to fit.
_MOST_COUPLED = 32
# A reward's error is taken as a share of the step's cost plus this share of the mean cost, so that
# it counts most near the target, where a supervisor judges. Its r.m.s. may be _TOLERANCE.
_COST_FLOOR, _TOLERANCE = 0.1, 0.03
# Plant and chip may disagree on a state this near a limit, in scaled units.
_LIMIT_BAND = 0.01
_NEGLIGIBLE = 1e-5
_AS_GIVEN = {"alive_reward", "before_step", "terminal_reward", "terminal_penalty"}


class _Steps(NamedTuple):
    """A row for each step."""

    before: Floats
    actions: Floats
    after: Floats
    terminal: NDArray[np.bool_]
    rewards: Floats


def with_reward(design: ControlDesign, scaling: Scaling) -> ControlDesign:
    """Return ``design`` with its plant's reward written out, if its converters need that."""
    if design.interface.converters is None:
        return design
    reward, objective = _settled(design, scaling)
    # Only to refuse converters that do not suit it, before any training.
    Loop.of(design, scaling, objective)
    keys = {"interface.reward": reward.model_dump(exclude_unset=True)} if reward else {}
    return with_settings(design, keys)


def objective_of(design: Design, scaling: Scaling) -> Objective:
    """Return what the chip computes, or raise unless that is the plant's own reward and limits."""
    return _settled(design, scaling)[1]


def _settled(design: Design, scaling: Scaling) -> tuple[Reward | None, Objective]:
    """Return the keys, unless the design needs none, and what they or the plant's model mean."""
    given, frozen = design.interface.reward, design.deploy.mode == "frozen"
    if not (isinstance(design, ControlDesign) and design.plant.name):
        if given is None and not frozen:
            raise AccelError(
                f"{design.name} has converters, and no plant to take a reward from; "
                "give [interface.reward], or set deploy.mode to frozen"
            )
        return given, _stated(given or Reward(), scaling)
    with Environment(design) as plant:
        if given is None and isinstance(plant.env, Task):
            return None, _of_model(plant)
        with progress(f"checking the reward of {plant.name}"):
            steps = _driven(plant, scaling)
    reward, fault = (given, _fault(given, steps, scaling)) if given else _found(steps, scaling)
    if not fault:
        return reward, _stated(reward, scaling)
    if given:
        raise AccelError(
            f"[interface.reward] is not that of {plant.name}: {fault}. The chip would judge by "
            "another reward than training did; correct it, or remove it to have it found"
        )
    if not frozen:
        raise AccelError(
            f"the chip cannot compute the reward of {plant.name}, as it is no quadratic cost with "
            f"a limit on each observation: {fault}. Change the plant's reward, or set deploy.mode "
            "to frozen, which needs none"
        )
    return None, _stated(Reward(), scaling)


def _stated(reward: Reward, scaling: Scaling) -> Objective:
    states, actions = len(scaling.state_scale), len(scaling.action_scale)

    def weights(key: str, what: str, count: int) -> Floats:
        names = [f"{what} {at}" for at in range(count)]
        return weight_matrix(f"interface.reward.{key}", getattr(reward, key), names)

    def targets(key: str, count: int) -> Floats:
        return one_for_each(f"interface.reward.{key}", getattr(reward, key), count)

    def limits(key: str, default: float) -> Floats:
        given = {int(at): each for at, each in getattr(reward, key).items()}
        if max(given, default=0) >= states:
            raise AccelError(f"interface.reward.{key} names {max(given)}; the last is {states - 1}")
        return np.array([given.get(at, default) for at in range(states)])

    low, high = limits("observation_low", -np.inf), limits("observation_high", np.inf)
    if (low >= high).any():
        raise AccelError("interface.reward.observation_low must be below observation_high")
    return Objective(
        q=weights("q", "observation", states),
        r=weights("r", "action", actions),
        observation_target=targets("observation_target", states),
        action_target=targets("action_target", actions),
        low=low,
        high=high,
        **reward.model_dump(include=_AS_GIVEN),
    )


def _of_model(plant: Environment) -> Objective:
    """A ``Task`` observes each output less its set-point, and then the set-points that it draws."""
    keys, cost = plant.settings["plant.model"], plant.settings["plant.cost"]
    outputs, wanted = keys["outputs"], keys.get("setpoints", {})
    drawn = [at for at, name in enumerate(outputs) if isinstance(wanted.get(name), list)]
    fixed = [0.0 if at in drawn else wanted.get(name, 0.0) for at, name in enumerate(outputs)]

    def limits(key: str, default: float) -> Floats:
        given = [keys.get(key, {}).get(name, default) for name in outputs]
        return np.append(np.subtract(given, fixed), [default] * len(drawn))

    return Objective(
        q=np.pad(weight_matrix("plant.cost.q", cost["q"], outputs), (0, len(drawn))),
        r=weight_matrix("plant.cost.r", cost["r"], keys["inputs"]),
        alive_reward=cost["alive_reward"],
        observation_target=np.zeros(plant.states),
        action_target=np.zeros(len(keys["inputs"])),
        low=limits("output_low", -np.inf),
        high=limits("output_high", np.inf),
        setpoints=tuple((at, len(outputs) + number) for number, at in enumerate(drawn)),
    )


def _driven(plant: Environment, scaling: Scaling) -> _Steps:
    """Drive the plant with noisy linear laws, each near the one that has lasted longest.

    Noise alone would end an episode before a slow state had reached its limit.
    """
    rng, centre, reach = np.random.default_rng(0), scaling.action_offset, scaling.action_scale
    best, longest, total = np.zeros((len(centre), plant.states + 1)), 0, 0
    traces: list[Trace] = []
    while total < _STEPS:
        gains = best + rng.normal(size=best.shape) * rng.choice([0.3, 1.0, 3.0])
        shaking = noise(rng, 0 * centre, 0.3 + 0 * centre)

        def policy(step: int, seen: Floats, gains: Floats = gains, shake: Any = shaking) -> Floats:
            state = np.append((seen - scaling.state_offset) / scaling.state_scale, 0.2)
            return centre + reach * np.clip(gains @ state + shake(step, seen), -1, 1)

        trace = record(plant, len(traces), _EPISODE_STEPS, policy)
        traces.append(trace)
        total += len(trace.rewards)
        if trace.terminated and len(trace.rewards) > longest:
            best, longest = gains, len(trace.rewards)
    ends = [np.append(np.zeros(len(each.rewards) - 1, bool), each.terminated) for each in traces]
    return _Steps(
        np.vstack([each.observations[:-1] for each in traces]),
        np.vstack([each.actions for each in traces]),
        np.vstack([each.observations[1:] for each in traces]),
        np.concatenate(ends),
        np.concatenate([each.rewards for each in traces]),
    )


def _fault(reward: Reward, steps: _Steps, scaling: Scaling) -> str:
    """Return how ``reward`` differs from what the plant did in ``steps``, if it does."""
    objective = _stated(reward, scaling)
    excess = (objective.excess(steps.after) / scaling.state_scale).max(axis=1)
    for at in np.flatnonzero(((excess > 0) != steps.terminal) & (np.abs(excess) > _LIMIT_BAND)):
        does = "ends" if steps.terminal[at] else "goes on with"
        return f"at {_shown(steps.after[at])} the plant {does} its episode, and the chip would not"
    ours = objective.rewards(*steps[:4])
    errors = np.abs(ours - steps.rewards) * _importance(steps)
    if all(np.mean(part**2) <= _TOLERANCE**2 for part in _by_kind(errors, steps)):
        return ""
    at = errors.argmax()
    return (
        f"at {_shown(steps.after[at])} after the action {_shown(steps.actions[at])} the plant "
        f"gives {steps.rewards[at]:.6g}, and the chip would give {ours[at]:.6g}"
    )


def _by_kind(values: Floats, steps: _Steps) -> list[Floats]:
    """Keep the few terminal steps apart, as a mean over all would hide them."""
    return [part for part in (values[~steps.terminal], values[steps.terminal]) if len(part)]


def _importance(steps: _Steps) -> Floats:
    usual = _by_kind(steps.rewards, steps)[0]
    floor = _COST_FLOOR * (usual.max() - usual.mean()) + _NEGLIGIBLE * np.abs(usual).max()
    return 1 / (np.abs(usual.max() - steps.rewards) + (floor or _NEGLIGIBLE))


def _shown(values: Floats) -> str:
    return np.array2string(values, threshold=8, precision=4)


def _found(steps: _Steps, scaling: Scaling) -> tuple[Reward, str]:
    """Return the simplest keys that describe ``steps``; or else the first tried, and its fault."""
    tried, limits = [], _limits(steps)
    for reward in _candidates(steps, scaling, limits):
        tried.append((reward, _fault(reward, steps, scaling)))
        if not tried[-1][1]:
            return tried[-1]
    return tried[0]


def _candidates(steps: _Steps, scaling: Scaling, limits: dict[str, Any]) -> Iterator[Reward]:
    small = steps.after.shape[1] + steps.actions.shape[1] <= _MOST_COUPLED
    for coupled, early in product((False, True)[: 1 + small], (False, True)):
        keys = _fitted(steps, scaling, early, coupled)
        if early:
            keys["before_step"] = True
        yield Reward(**keys, **limits, **_ending(_stated(Reward(**keys), scaling), steps))


def _ending(usual: Objective, steps: _Steps) -> dict[str, Any]:
    """Return the key for what sets the reward of a terminal step apart, if anything does."""
    last = steps.rewards[steps.terminal]
    shortfalls = (usual.rewards(*steps[:4]) - steps.rewards)[steps.terminal]
    if (np.abs(shortfalls) * _importance(steps)[steps.terminal] <= _TOLERANCE).all():
        return {}
    if np.ptp(last):
        return {"terminal_penalty": _rounded([np.median(shortfalls)])[0]}
    return {"terminal_reward": float(last[0])}


def _fitted(steps: _Steps, scaling: Scaling, early: bool, coupled: bool) -> dict[str, Any]:
    """Return the quadratic nearest to the rewards of the steps that end no episode."""
    signals = {
        ("q", "observation_target"): (
            steps.before if early else steps.after,
            scaling.state_offset,
            scaling.state_scale,
        ),
        ("r", "action_target"): (steps.actions, scaling.action_offset, scaling.action_scale),
    }
    blocks, pairs = [np.ones((len(steps.rewards), 1))], []
    for values, offset, scale in signals.values():
        x = (values - offset) / scale
        rows, columns = np.triu_indices(len(scale)) if coupled else np.diag_indices(len(scale))
        blocks += [x, x[:, rows] * x[:, columns]]
        pairs.append((rows, columns))
    importance = _importance(steps) * ~steps.terminal
    terms = np.linalg.lstsq(np.hstack(blocks) * importance[:, None], steps.rewards * importance)[0]
    negligible = _NEGLIGIBLE * np.abs(terms).max()
    terms[np.abs(terms) < negligible] = 0
    (alive,), *parts = np.split(terms, np.cumsum([each.shape[1] for each in blocks])[:-1])

    keys: dict[str, Any] = {}
    for ((weights_key, target_key), (_, offset, scale)), where, slopes, curves in zip(
        signals.items(), pairs, parts[::2], parts[1::2], strict=True
    ):
        weights = np.zeros((len(scale), len(scale)))
        weights[where] = -curves / 2
        sizes, axes = np.linalg.eigh(weights + weights.T)
        weights = axes * np.maximum(sizes, 0) @ axes.T
        target = np.linalg.pinv(weights, _NEGLIGIBLE) @ slopes / 2
        alive += target @ weights @ target
        weights = weights / np.outer(scale, scale)
        # A full matrix keeps its digits, as rounding could make some cost negative.
        keys[weights_key] = weights.tolist() if coupled else _rounded(np.diag(weights))
        target = offset + scale * target
        keys[target_key] = _rounded(target * (np.abs(target) > _NEGLIGIBLE * scale))
    return keys | {"alive_reward": _rounded([alive * (abs(alive) > negligible)])[0]}


def _rounded(values: Any) -> list[float]:
    return [float(f"{value:.6g}") + 0.0 for value in values]


def _limits(steps: _Steps) -> dict[str, dict[str, float]]:
    """Return few limits that every terminal state is past and no other is, as far as any are."""
    if steps.terminal.all():
        return {}
    # A low limit is a high one on the negated observation.
    sides = np.hstack([-steps.after, steps.after])
    reached, unexplained = sides[~steps.terminal].max(axis=0), sides[steps.terminal]
    states, limits = steps.after.shape[1], dict[str, dict[str, float]]()
    while (past := unexplained > reached).any():
        side = int(past.sum(axis=0).argmax())
        limit = _roundest(reached[side], unexplained[past[:, side], side].min())
        key, sign = ("observation_low", -1) if side < states else ("observation_high", 1)
        limits.setdefault(key, {})[str(side % states)] = sign * limit + 0.0
        unexplained = unexplained[~past[:, side]]
    return limits


def _roundest(least: float, beyond: float) -> float:
    """Return the number with the fewest digits from ``least`` up to, but not at, ``beyond``."""
    digits = -math.floor(math.log10(beyond - least)) - 1
    while not least <= (number := round(float(least + beyond) / 2, digits)) < beyond:
        digits += 1
        if 10.0**-digits < math.ulp(least):
            return float(least)
    return number
