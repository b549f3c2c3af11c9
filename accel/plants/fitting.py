"""Least-squares fits to a probe's steps. They set scales only: no weight ever comes from them.

``inputs`` has a row for each step, state then action, and ``following`` the state after it; all
in units of about 1.
"""

import math
from typing import NamedTuple

import numpy as np

from accel.plants.dynamics import Floats

# The quadratic fit has about half this number squared of unknowns, and some 2,000 steps.
_MOST_INPUTS = 30
_HORIZONS = (20, 33, 50, 100)
_FAR_HORIZON = 200


class Regulator(NamedTuple):
    gains: Floats
    """The action is ``gains @ [state, 1]``."""
    horizon_steps: int
    """The shortest horizon that costs little in the long run."""


def is_nonlinear(inputs: Floats, following: Floats) -> bool:
    """Whether some state's change is explained far better by curves than by a plane."""
    changes, plane = following - inputs[:, : following.shape[1]], _with_ones(inputs)
    mixing = np.random.default_rng(0).normal(size=(plane.shape[1], 100)) / math.sqrt(plane.shape[1])
    flat, curved = (
        np.var(changes - basis @ np.linalg.lstsq(basis, changes)[0], axis=0)
        for basis in (plane, np.hstack([plane, np.tanh(plane @ mixing)]))
    )
    return bool(np.any(flat - curved > 0.5 * changes.var(axis=0) + 1e-12))


def fit_regulator(inputs: Floats, following: Floats, rewards: Floats) -> Regulator | None:
    """Return the best control of a linear plant with a quadratic cost fitted to the steps."""
    if inputs.shape[1] > _MOST_INPUTS or not rewards.std():
        return None
    points, states = _with_ones(inputs), following.shape[1]
    size = points.shape[1]
    dynamics = np.vstack([np.linalg.lstsq(points, following)[0].T, np.eye(size)[-1]])
    rows, columns = np.triu_indices(size)
    cost = np.zeros((size, size))
    products = points[:, rows] * points[:, columns]
    cost[rows, columns] = np.linalg.lstsq(products, -rewards / rewards.std())[0]
    cost = (cost + cost.T) / 2
    # Every direction must cost something, or free actions would call for infinite gains.
    curvatures, axes = np.linalg.eigh(cost[:-1, :-1])
    cost[:-1, :-1] = axes * np.maximum(curvatures, 0) @ axes.T
    acting = np.arange(states, size - 1)
    cost[acting, acting] += 1e-2 * (np.diag(cost)[acting] < 1e-4)
    given = np.delete(np.arange(size), acting)

    def solve(horizon: int, gains: Floats | None = None) -> tuple[Floats, float]:
        """Return the best gains, or those given, and their mean cost from the probed states."""
        value, closed = np.zeros((states + 1, states + 1)), np.eye(size)[:, given]
        for _ in range(3 * horizon):
            total = cost + (1 - 1 / horizon) * dynamics.T @ value @ dynamics
            curvature, coupling = total[np.ix_(acting, acting)], total[np.ix_(acting, given)]
            closed[acting] = -np.linalg.solve(curvature, coupling) if gains is None else gains
            value = closed.T @ total @ closed
            value = (value + value.T) / 2
        return closed[acting], float(
            np.mean(np.sum(points[:, given] @ value * points[:, given], 1))
        )

    with np.errstate(all="ignore"):
        try:
            least = solve(_FAR_HORIZON)[1]
            for horizon in _HORIZONS:
                gains = solve(horizon)[0]
                if solve(_FAR_HORIZON, gains)[1] <= least + 0.25 * abs(least):
                    break
        except np.linalg.LinAlgError:
            return None
    return Regulator(gains, horizon) if np.isfinite(gains).all() else None


def _with_ones(inputs: Floats) -> Floats:
    return np.column_stack([inputs, np.ones(len(inputs))])
