"""Levenberg-Marquardt for tall problems with few unknowns.

It solves the normal equations, which for such a shape is many times quicker than the
factorisations of SciPy's ``least_squares``.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_FIRST_DAMPING, _MOST_DAMPING = 1e-3, 1e4
_SLOW_STEPS = 3


def least_squares(
    errors: Callable[[Floats], Floats],
    slopes: Callable[[Floats, Floats], Floats],
    start: Floats,
    *,
    ridge: float,
    steps: int,
    tolerance: float,
) -> Floats:
    """Return the ``x`` that lowers ``|errors(x)|² × (1 + ridge |x|²)`` as far as it can.

    ``slopes(x, errors(x))`` has a row for each unknown. The search ends after ``steps``, or once a
    few in a row have each gained less than the share ``tolerance``.
    """

    def merit(x: Floats, wrong: Floats) -> float:
        return float(wrong @ wrong * (1 + ridge * x @ x))

    x, wrong, damping, slow = start, errors(start), _FIRST_DAMPING, 0
    for _ in range(steps):
        rows, now = slopes(x, wrong), merit(x, wrong)
        weight = ridge * (wrong @ wrong) / (1 + ridge * x @ x)
        curvature, gradient = rows @ rows.T + weight * np.eye(len(x)), rows @ wrong + weight * x
        level = np.eye(len(x)) * np.trace(curvature) / len(x)
        if not 0 < level[0, 0] < np.inf:
            break
        while damping < _MOST_DAMPING:
            tried = x - np.linalg.solve(curvature + damping * level, gradient)
            if (found := merit(tried, result := errors(tried))) < now:
                break
            damping *= 6
        else:
            break
        x, wrong, damping = tried, result, max(damping / 8, 1e-12)
        slow = slow + 1 if found > now * (1 - tolerance) else 0
        if slow == _SLOW_STEPS:
            break
    return x
