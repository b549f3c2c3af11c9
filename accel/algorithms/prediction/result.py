"""Learnt values beside exact ones."""

from dataclasses import dataclass
from itertools import product
from math import isnan
from typing import Any, ClassVar, NamedTuple

import numpy as np

from accel.algorithms.prediction.features import feature_names
from accel.algorithms.prediction.settings import Prediction
from accel.isa.format import Floats, Words
from accel.training.verdict import Verdict


class Entry(NamedTuple):
    """One line of the table: V of a cell, or Q of a cell and a move."""

    cell: str
    move: str
    learnt: float
    exact: float
    error: float
    visits: int


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictionResult:
    """Values are in the grid's own units, with cells row by row. A terminal cell's value is 0."""

    MET_ERROR_SHARE: ClassVar = 0.1
    LEARNT_ERROR_SHARE: ClassVar = 0.5

    prediction: Prediction
    seed: int
    arithmetic: str
    """The fixed-point format, or ``float64``."""
    values: Floats
    """V of each cell; when Q was learnt, its mean under the policy."""
    exact: Floats
    action_values: Floats | None
    """If Q was learnt: a column for each of ``prediction.grid.moves``, NaN where it is not made."""
    exact_action_values: Floats | None
    visits: Words
    """Updates of each learnt value, in the shape of ``values`` or of ``action_values``."""
    untrained_max_error: float
    reward_scale: float
    """The chip's rewards and values are the grid's, divided by this."""
    weights: dict[str, Floats]
    saturations: int
    lost_updates: int

    @property
    def learnt_and_exact(self) -> tuple[Floats, Floats]:
        """What was learnt, V or Q, with a row for each cell."""
        if self.action_values is None or self.exact_action_values is None:
            return self.values[:, None], self.exact[:, None]
        return self.action_values, self.exact_action_values

    @property
    def max_error(self) -> float:
        """The largest distance of a learnt value from its exact one."""
        learnt, exact = self.learnt_and_exact
        return float(np.nanmax(np.abs(learnt - exact)))

    @property
    def verdict(self) -> Verdict:
        """By the largest error, as a share of the untrained one."""
        error, untrained = self.max_error, self.untrained_max_error
        if error <= self.MET_ERROR_SHARE * untrained:
            return Verdict.MEETS
        if error < self.LEARNT_ERROR_SHARE * untrained:
            return Verdict.FAILS
        return Verdict.WORSE if self.LEARNT_ERROR_SHARE * error > untrained else Verdict.NOT_LEARNT

    @property
    def entries(self) -> list[Entry]:
        grid, (learnt, exact) = self.prediction.grid, self.learnt_and_exact
        moves = [""] if self.action_values is None else grid.moves
        numbers = (each.ravel().tolist() for each in (learnt, exact, learnt - exact, self.visits))
        labels = product(map(grid.name, range(grid.cells)), moves)
        lines = (Entry(*label, *rest) for label, *rest in zip(labels, *numbers, strict=True))
        return [entry for entry in lines if not isnan(entry.exact)]

    @property
    def linear_weights(self) -> dict[str, float] | None:
        """Each feature's weight in the grid's own units; None if there are hidden layers."""
        if self.prediction.hidden:
            return None
        weights = next(iter(self.weights.values())).ravel() * self.reward_scale
        return dict(zip(feature_names(self.prediction), weights.tolist(), strict=True))

    def as_dict(self) -> dict[str, Any]:
        """Return the result in JSON's types, without a network's weights."""
        grid = self.prediction.grid
        data = {
            "values": self.values.tolist(),
            "exact": self.exact.tolist(),
            "max_error": self.max_error,
            "untrained_max_error": self.untrained_max_error,
            "verdict": self.verdict,
            "linear_weights": self.linear_weights,
            "rows": grid.rows,
            "columns": grid.columns,
            "visits": self.visits.tolist(),
            "episodes": self.prediction.episode_count,
            "steps": int(self.visits.sum()),
            "seed": self.seed,
            "arithmetic": self.arithmetic,
            "reward_scale": self.reward_scale,
            "saturations": self.saturations,
            "lost_updates": self.lost_updates,
        }
        if self.action_values is not None:
            learnt, exact = (
                np.where(np.isnan(q), np.array(None), q) for q in self.learnt_and_exact
            )
            data |= {
                "moves": grid.moves,
                "action_values": learnt.tolist(),
                "exact_action_values": exact.tolist(),
            }
        return data
