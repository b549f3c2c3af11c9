"""A point of a sweep, and which points no other beats."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from statistics import median
from typing import Any

import numpy as np

from accel.design import Design, algorithm_of
from accel.flows.costing import cost
from accel.flows.synthesis.chips import Resources, find_chip, shortages
from accel.flows.synthesis.estimate import estimate_machine
from accel.training.verdict import Score, Verdict

_COUNTS = ("mac", "mul", "add", "cycles")


@dataclass(frozen=True, kw_only=True)
class Point:
    """Time is counted, for a worst-case step at ``budget.clock_mhz``; the rest is estimated."""

    index: int
    """Its place in the grid, from 0. Points that failed keep theirs."""
    settings: dict[str, Any]
    design: Design = field(repr=False)
    format: str
    operand_bits: int
    mac: int
    mul: int
    add: int
    cycles: int
    time_us: float
    resources: Resources
    energy_pj: float
    power_mw: float
    missed: dict[str, str]
    """Each constraint that it misses, and by how much."""
    runs: list[Score] = field(default_factory=list)
    """One for each seed; none if the design has no plant."""
    target_score: float | None = None
    """What meets the task, if the user has said."""

    @classmethod
    def of(cls, index: int, settings: dict[str, Any], design: Design) -> "Point":
        """Cost ``design``, which is not trained yet."""
        design, chip = algorithm_of(design).sized(), find_chip(design.budget.target)
        costed = cost(algorithm_of(design).as_shipped(), compare=False)
        step, missed = costed.worst, costed.missed
        resources = estimate_machine(design, step.program, chip)
        if lacking := shortages(chip, resources):
            missed["target"] = f"by the estimate it {lacking[0]}"
        counts: dict[str, Any] = {key: int(step.counts[key]) for key in _COUNTS}
        return cls(
            index=index,
            settings=settings,
            design=design,
            format=str(step.program.machine.format),
            operand_bits=step.program.machine.format.operand_bits,
            **counts,
            time_us=step.time_us,
            resources=resources,
            energy_pj=step.energy_pj,
            power_mw=step.power.total_mw,
            missed=missed,
        )

    @property
    def score(self) -> float | None:
        """The median over the seeds."""
        return median(run.score for run in self.runs) if self.runs else None

    @property
    def score_range(self) -> tuple[float, float] | None:
        """The lowest seed's score, and the highest's."""
        scores = [run.score for run in self.runs]
        return (min(scores), max(scores)) if scores else None

    @property
    def untrained_score(self) -> float | None:
        return median(run.untrained_score for run in self.runs) if self.runs else None

    @property
    def baseline_score(self) -> float | None:
        """The classical controller's, if one could be fitted."""
        known = [run.baseline_score for run in self.runs if run.baseline_score is not None]
        return median(known) if known else None

    @property
    def verdict(self) -> Verdict | None:
        """That of most seeds. For a point that learnt, ``target_score`` has the last word."""
        if self.score is None:
            return None
        verdict = Verdict.of_most(run.verdict for run in self.runs)
        if verdict.learnt and self.target_score is not None:
            return Verdict.MEETS if self.score >= self.target_score else Verdict.FAILS
        return verdict

    @property
    def learnt(self) -> bool | None:
        return self.verdict.learnt if self.verdict else None

    def __str__(self) -> str:
        return describe(self.index, self.settings)

    def as_dict(self) -> dict[str, Any]:
        figures = ["index", "settings", "format", "score", "score_range", "untrained_score"]
        figures += ["operand_bits", "learnt", *_COUNTS]
        figures += ["baseline_score", "verdict", "time_us", "energy_pj", "power_mw", "missed"]
        return (
            {key: getattr(self, key) for key in figures}
            | self.resources._asdict()
            | {"runs": [asdict(run) | {"learnt": run.learnt} for run in self.runs]}
        )


@dataclass(frozen=True)
class FailedPoint:
    index: int
    settings: dict[str, Any]
    error: str

    def __str__(self) -> str:
        return f"{describe(self.index, self.settings)}: {self.error}"


def describe(index: int, settings: dict[str, Any]) -> str:
    changes = ", ".join(f"{key}={value}" for key, value in settings.items())
    return f"point {index} ({changes})" if changes else f"point {index}"


def pareto_front(points: Sequence[Point]) -> list[Point]:
    """Return the points that no other matches in everything and beats in something.

    What counts is the score, the time, the energy, and the LUTs, DSP blocks and block RAMs.
    """
    costs = np.array([_costs(point) for point in points])
    return [
        point
        for point, own in zip(points, costs, strict=True)
        if not ((costs <= own).all(axis=1) & (costs < own).any(axis=1)).any()
    ]


def _costs(point: Point) -> tuple[float, ...]:
    luts, _, dsps, brams = point.resources
    return -(point.score or 0.0), point.time_us, point.energy_pj, luts, dsps, brams
