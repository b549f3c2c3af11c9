"""A linear model from actions to observations, and a quadratic cost, both in the plant's units.

The model comes from *twins*: two episodes from one seed, under different actions. The start, the
load, the set-points and the noise are the same in both, so their difference is free of all that.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel.plants.dynamics import Floats
from accel.plants.regression import without_jumps
from accel.plants.traces import Trace

Twins = tuple[Trace, Trace]

_MOST_ORDER, _MOST_DELAY_STEPS = 5, 6
_EXACT = 1e-11
# A smaller model will do if it errs by no more than this many times the largest.
_AS_GOOD = 1.3
_FREE_RUN_STEPS = 25


class Response(NamedTuple):
    """A change of the next observation is ``Σ by_states[i] @ y[t − i] + by_actions[i] @ u[t − i]``.

    Here y and u are changes too, of the observations and the actions.
    """

    by_states: Floats
    by_actions: Floats
    moved: NDArray[np.bool_]
    """The states that actions move. A set-point is not among them."""
    errors: Floats
    """The variance of each state's error in one step."""
    unexplained: float
    """Those, as a share of what changes in one step."""
    without_memory: float
    """The same for a model with only the latest observation and action."""

    @property
    def delay_steps(self) -> int:
        sizes = np.abs(self.by_actions / np.abs(self.by_actions).max(axis=0).clip(1e-300))
        return int(np.argmax(sizes[:, self.moved].max(axis=(1, 2)) > 0.01))

    def predicted(self, states: Floats, actions: Floats) -> Floats:
        """Return each step's prediction, as if all had been 0 before the first."""
        past = _lagged(states[: len(actions)], len(self.by_states))
        sent = _lagged(actions, len(self.by_actions))
        slopes = np.hstack([*self.by_states, *self.by_actions])
        return np.hstack([past, sent]) @ slopes.T

    def lasting_effect(self, steps: int) -> Floats:
        """Return how far each action, held for about ``steps``, moves each state."""
        fading = (1 + 1 / steps) ** -np.arange(1.0, 2 + _MOST_ORDER + _MOST_DELAY_STEPS)
        own, driven = (np.tensordot(fading[: len(by)], by, 1) for by in self[:2])
        return np.asarray(np.linalg.lstsq(np.eye(len(own)) - own, driven)[0], np.float64)


def fit_response(twins: Sequence[Twins]) -> Response | None:
    """Return the smallest model that fits about as well as any; None if actions move nothing."""
    changes = list(map(_difference, twins))
    deepest = _MOST_ORDER, _MOST_ORDER + _MOST_DELAY_STEPS
    states = np.vstack([_lagged(y[:-1], deepest[0]) for y, _ in changes])
    actions = np.vstack([_lagged(u, deepest[1]) for _, u in changes])
    following = np.vstack([y[1:] for y, _ in changes])
    if not repeats(twins):
        # What came before the first steps is then not known to be 0.
        known = np.concatenate([np.arange(len(u)) >= _MOST_ORDER for _, u in changes])
        states, actions, following = states[known], actions[known], following[known]
    n, m = following.shape[1], changes[0][1].shape[1]
    columns = np.hstack([states, actions])
    moved = np.any(following, axis=0)
    if len(columns) < 2 * columns.shape[1] or not moved.any():
        return None
    units, sizes = _sizes(columns), _sizes(following - states[:, :n])
    # One factorisation serves every choice of columns.
    reduced = np.asarray(np.linalg.qr(np.hstack([columns / units, following / sizes]), "r"))

    def fitted(order: int, reach: int) -> tuple[float, Floats, Floats]:
        chosen = np.r_[: order * n, states.shape[1] : states.shape[1] + reach * m]
        slopes = np.linalg.lstsq(reduced[:, chosen], reduced[:, -n:], rcond=1e-9)[0]
        shares = np.sum((reduced[:, -n:] - reduced[:, chosen] @ slopes) ** 2, 0) / len(columns)
        return float(shares.max()), shares, (slopes / units[chosen, None] * sizes).T

    enough = max(_AS_GOOD * fitted(*deepest)[0], _EXACT)
    shapes = [(p, q) for p in range(1, deepest[0] + 1) for q in range(1, deepest[1] + 1)]
    for order, reach in sorted(shapes, key=lambda shape: 2 * shape[0] + shape[1]):
        share, shares, slopes = fitted(order, reach)
        if share <= enough:
            break
    by_states, by_actions = np.hsplit(slopes, [order * n])
    return Response(
        np.array(np.hsplit(by_states, order), order="C"),
        np.array(np.hsplit(by_actions, reach), order="C"),
        moved,
        shares * sizes**2,
        share,
        fitted(1, 1)[0],
    )


def repeats(twins: Sequence[Twins]) -> bool:
    """Tell whether the same seed gives the same start."""
    return all(np.array_equal(one.observations[0], two.observations[0]) for one, two in twins)


def free_run_error(response: Response, twins: Sequence[Twins]) -> float:
    """Return the share of the twins' differences that the model misses, given only the actions."""
    changes = list(map(_difference, twins))
    steps = min(_FREE_RUN_STEPS, max(len(u) for _, u in changes))
    real, sent = (
        np.array([np.pad(each[:steps], ((0, max(steps - len(each), 0)), (0, 0))) for each in side])
        for side in ([y[1:] for y, _ in changes], [u for _, u in changes])
    )
    made = np.zeros_like(real)
    for step in range(steps):
        for age, slopes in enumerate(response.by_actions[: step + 1]):
            made[:, step] += sent[:, step - age] @ slopes.T
        for age, slopes in enumerate(response.by_states[:step]):
            made[:, step] += made[:, step - 1 - age] @ slopes.T
    ran = np.array([np.arange(steps) < len(u) for _, u in changes])
    return float(((_sizes((made - real)[ran], 0.0) / _sizes(real[ran])) ** 2).max())


def disturbances(response: Response, traces: Sequence[Trace]) -> list[Floats]:
    """Return what moves the states, in each step, besides the actions and the other states."""
    depth = max(len(response.by_states), len(response.by_actions)) - 1
    traces = [each for each in traces if len(each.actions) > depth]
    if not traces:
        return []
    left = [
        (each.observations[1:] - response.predicted(each.observations, each.actions))[depth:]
        for each in traces
    ]
    # The model knows nothing of motion that no action can cause, so that is fitted here.
    seen = [each.observations[depth:] for each in traces]
    known = np.vstack([np.hstack([each[:-1], each[1:, ~response.moved]]) for each in seen])
    known = np.column_stack([known, np.ones(len(known))])
    known, whole = known / _sizes(known), np.vstack(left)[:, response.moved]
    whole -= known @ np.linalg.lstsq(known, whole)[0]
    return np.split(whole, np.cumsum([len(each) for each in left])[:-1])


class Cost(NamedTuple):
    """A step costs ``|roots @ [observation, action, 1]|²``, and a constant."""

    roots: Floats
    after: bool
    """The observation is the one that follows the action."""
    centre: Floats
    """The mean ``[observation, action]`` that it was fitted at."""


def fit_cost(traces: Sequence[Trace]) -> Cost | None:
    """Return the cost that explains the rewards; None if no quadratic does.

    Where the reward is only for staying alive, all states and actions cost alike.
    """
    actions, rewards = (np.concatenate([each[at] for each in traces]) for at in (1, 2))
    # What a failure costs says nothing of other steps.
    failed = np.concatenate(
        [np.arange(len(each.rewards))[::-1] < each.terminated for each in traces]
    )
    if not (steady := _without_jumps(traces) & ~failed).any():
        return None
    found = []
    actions, rewards = actions[steady], rewards[steady]
    # The square of a cost that is an error's size is a quadratic, and is lowest at the same point.
    for after, power in product((True, False), (1, 2) if rewards.max() <= 0 else (1,)):
        costs = (-rewards) ** power
        seen = np.vstack(
            [each.observations[1:] if after else each.observations[:-1] for each in traces]
        )
        points = np.hstack([seen[steady], actions])
        centre, varies = points.mean(axis=0), np.ptp(points, axis=0) > 0
        units = np.where(varies, points.std(axis=0), np.inf)
        if np.ptp(rewards):
            wrong, roots = _fitted_roots((points - centre) / units, costs / costs.std())
        else:
            starts = np.mean([each.observations[0] for each in traces], axis=0)
            centre[: len(starts)] = starts
            wrong, roots = 0.0, np.eye(len(units), len(units) + 1)
        # Where the observation holds the state, both fit. The true one is the simpler.
        terms = int(np.sum(np.abs(roots.T @ roots)[:-1, :-1] > 1e-6))
        slopes = roots[:, :-1] / units
        roots = np.column_stack([slopes, roots[:, -1] - slopes @ centre])
        found.append((max(wrong, 1e-9), terms, Cost(roots, after, centre)))
    wrong, _, cost = min(found, key=lambda each: each[:2])
    return cost if wrong < 0.5 and len(cost.roots) else None


def _without_jumps(traces: Sequence[Trace]) -> NDArray[np.bool_]:
    """After a set-point's jump, an observation belongs to the next reward and not to the last."""
    inputs = np.vstack([np.hstack([each.observations[:-1], each.actions]) for each in traces])
    following = np.vstack([each.observations[1:] for each in traces])
    return without_jumps(
        *((each - each.mean(0)) / _sizes(each - each.mean(0)) for each in (inputs, following))
    )


def _fitted_roots(points: Floats, costs: Floats) -> tuple[float, Floats]:
    """Return the share of ``costs`` that is missed, and the roots. Rare misfits are left out."""
    points = np.column_stack([points, np.ones(len(points))])
    rows, columns = np.triu_indices(points.shape[1])
    products, kept = points[:, rows] * points[:, columns], np.ones(len(points), bool)
    for _ in range(3):
        some = products[kept]
        terms = np.linalg.lstsq(some.T @ some, some.T @ costs[kept], rcond=1e-12)[0]
        misses = np.abs(products @ terms - costs)
        kept = misses <= 5 * np.quantile(misses, 0.9) + 1e-7
    square = np.zeros((points.shape[1],) * 2)
    square[rows, columns] = terms / 2
    square += square.T
    curvatures, axes = np.linalg.eigh(square[:-1, :-1])
    real = curvatures > 1e-6 * np.abs(curvatures).max()
    curvatures, axes = curvatures[real], axes[:, real].T
    # A direction that is nearly flat would have its lowest point far from all that was seen.
    shifts = np.clip(axes @ square[:-1, -1] / curvatures, -30, 30)
    roots = np.sqrt(curvatures)[:, None] * np.column_stack([axes, shifts])
    made = np.sum((points[kept] @ roots.T) ** 2, axis=1)
    return float(np.var(made - costs[kept]) / max(np.var(costs[kept]), 1e-12)), roots


def _difference(twins: Twins) -> tuple[Floats, Floats]:
    one, two = twins
    steps = min(len(one.actions), len(two.actions))
    return (
        one.observations[: steps + 1] - two.observations[: steps + 1],
        one.actions[:steps] - two.actions[:steps],
    )


def _lagged(signal: Floats, depth: int) -> Floats:
    """Return each row beside the ones before it, newest first."""
    padded = np.vstack([np.zeros((depth, signal.shape[1])), signal])
    return np.hstack([padded[depth - age : len(padded) - age] for age in range(depth)])


def _sizes(rows: Floats, for_zero: float = 1.0) -> Floats:
    sizes = np.sqrt(np.mean(rows**2, axis=0))
    return np.where(sizes > 0, sizes, for_zero)
