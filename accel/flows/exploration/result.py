"""What a sweep found."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from accel.design import Design
from accel.design.sharing import shareable
from accel.flows.exploration.choice import Choice
from accel.flows.exploration.curves import Curves, Request
from accel.flows.exploration.grid import Axis, values_by_key
from accel.flows.exploration.points import FailedPoint, Point, pareto_front
from accel.flows.exploration.trials import FORMAT_VERSION, release


@dataclass(frozen=True, kw_only=True)
class Exploration:
    design: Design
    axes: list[Axis]
    seeds: list[int]
    points: list[Point]
    failed: list[FailedPoint]
    min_score: float | None
    """What a point must score to count as still learning."""
    choice: Choice | None
    """``None`` if there is no budget to choose by."""
    trainings_run: int
    """Counted by seed."""
    trainings_reused: int
    """Those that an earlier run had stored."""
    best_file: Path | None
    plot_files: list[Path]

    @property
    def varied(self) -> dict[str, list[Any]]:
        return values_by_key(self.axes)

    def curves(self, figure: str, against: str | None = None, *, normalise: bool = False) -> Curves:
        """Return the numbers behind the plot that ``explore`` draws for these arguments."""
        designs = (point.design for point in self.points)
        request = Request.of(figure, against, normalise, self.axes, designs, bool(self.seeds))
        return request.curves(self.points, self.axes)

    @cached_property
    def pareto(self) -> list[Point]:
        return pareto_front(self.points)

    @property
    def best(self) -> Point | None:
        return self.choice.best if self.choice else None

    @property
    def best_design(self) -> Design | None:
        if self.choice and self.choice.confirmed:
            return self.choice.confirmed.design
        return self.best.design if self.best else None

    @property
    def blocked(self) -> dict[str, str]:
        return self.choice.blocked if self.choice else {}

    @property
    def passed(self) -> bool:
        return not self.blocked

    def as_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT_VERSION,
            "release": release(),
            "design": shareable(self.design.model_dump(mode="json", exclude_unset=True)),
            "varied": self.varied,
            "tied": [list(axis[0]) for axis in self.axes if len(axis[0]) > 1],
            "seeds": self.seeds,
            "min_score": self.min_score,
            "points": [point.as_dict() for point in self.points],
            "pareto": [point.as_dict() for point in self.pareto],
            "failed": [asdict(point) for point in self.failed],
            "passed": self.passed,
            "best": self.best and self.best.as_dict(),
            "confirmed": bool(self.choice and self.choice.confirmed),
            "finalists": [each.as_dict() for each in self.choice.finalists] if self.choice else [],
            "blocked": self.blocked,
        }
