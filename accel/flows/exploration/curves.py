"""One figure of a sweep against one of its keys, with a line for each setting of the others."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from operator import attrgetter
from typing import Any, NamedTuple

from accel.design import Design, algorithm_of
from accel.flows.exploration.grid import Axis, values_by_key
from accel.flows.exploration.points import Point
from accel.support.errors import AccelError
from accel.support.sheet import Entry, Sheet, as_entry, shown

MAX_LINES = 24


class Figure(NamedTuple):
    attribute: str
    title: str
    kind: str
    unit: float = 1
    """That of the title, in the attribute's."""


FIGURES = {
    "score": Figure("score", "score", "measured"),
    "mac": Figure("mac", "MAC", "counted"),
    "mul": Figure("mul", "MUL", "counted"),
    "add": Figure("add", "ADD", "counted"),
    "cycles": Figure("cycles", "cycles", "counted"),
    "time": Figure("time_us", "time, µs", "counted"),
    "energy": Figure("energy_pj", "energy, nJ", "ASIC estimate", 1e3),
    "power": Figure("power_mw", "power, mW", "ASIC estimate"),
    "luts": Figure("resources.luts", "LUTs", "estimated"),
    "ffs": Figure("resources.ffs", "flip-flops", "estimated"),
    "dsps": Figure("resources.dsps", "DSP blocks", "estimated"),
    "brams": Figure("resources.brams", "block RAMs", "estimated"),
}
_BY_ATTRIBUTE = {figure.attribute: name for name, figure in FIGURES.items()}


class Reading(NamedTuple):
    at: Entry
    value: float
    lowest: float
    """Over the seeds. Only a score has a spread."""
    highest: float


@dataclass(frozen=True)
class Curves:
    x_title: str
    y_title: str
    lines: dict[str, list[Reading]]
    """By the other keys' values; the only line has no name."""
    normalised: bool = False

    def sheet(self) -> Sheet:
        rows = [[name, *each] for name, line in self.lines.items() for each in line]
        header = ["line", self.x_title, self.y_title, "lowest", "highest"]
        return Sheet(f"{self.y_title} against {self.x_title}", header, rows)


@dataclass(frozen=True)
class Request:
    """What to plot. ``of`` checks it, so that a slip is found before the long work."""

    figure: str
    against: str
    normalise: bool

    @classmethod
    def of(
        cls,
        figure: str,
        against: str | None,
        normalise: bool,
        axes: Sequence[Axis],
        designs: Iterable[Design],
        trained: bool,
    ) -> "Request":
        name = str(figure).strip().lower()
        if (name := _BY_ATTRIBUTE.get(name, name)) not in FIGURES:
            nearest = get_close_matches(name, FIGURES, n=1, cutoff=0)[0]
            raise AccelError(
                f"there is no figure {figure!r:.40}; did you mean {nearest}? ({', '.join(FIGURES)})"
            )
        key = _swept_key(against, list(values_by_key(axes)))
        if (lines := math.prod(len(axis) for axis in axes if key not in axis[0])) > MAX_LINES:
            raise AccelError(f"the other keys make {lines:,} lines; a plot has up to {MAX_LINES}")
        algorithms = list(map(algorithm_of, designs))
        if name == "score" and not (trained and any(each.has_task for each in algorithms)):
            raise AccelError("a sweep that trains nothing has no score to plot")
        # A score has no zero, so a ratio of two would mean nothing.
        normalise = normalise and name != "score"
        if normalise and any(len(each.variants) < 2 for each in algorithms):
            raise AccelError("this algorithm has one schedule, so there is none to normalise to")
        return cls(name, key, normalise)

    @property
    def name(self) -> str:
        """Fit for a file."""
        return f"plot-{self.figure}{'-normalised' * self.normalise}"

    def curves(self, points: Sequence[Point], axes: Sequence[Axis]) -> Curves:
        figure, lines = FIGURES[self.figure], dict[str, list[Reading]]()
        others = [axis[0] for axis in axes if self.against not in axis[0] and len(axis) > 1]
        for point in points:
            if (value := attrgetter(figure.attribute)(point)) is None:
                continue
            if self.normalise:
                baseline = attrgetter(figure.attribute)(_as_baseline(point))
                value = value / baseline if baseline else math.nan
            elif figure.unit != 1:
                value /= figure.unit
            spread = point.score_range if self.figure == "score" else None
            name = ", ".join(_label(key, point.settings[key]) for key, *_ in others)
            at = as_entry(point.settings[self.against])
            lines.setdefault(name, []).append(Reading(at, value, *(spread or (value, value))))
        algorithm = algorithm_of(points[0].design)
        title = algorithm.score_title if self.figure == "score" else figure.title
        if self.normalise:
            title = f"{title.partition(',')[0]} / {next(iter(algorithm.variants))}'s"
        tied = values_by_key([axis for axis in axes if self.against in axis[0]])
        alike = [key for key, values in tied.items() if values == tied[self.against]]
        x_title = " = ".join(key.rpartition(".")[2] for key in alike)
        return Curves(x_title, f"{title} ({figure.kind})", lines, self.normalise)


def _swept_key(against: str | None, keys: list[str]) -> str:
    if not keys:
        raise AccelError("a plot needs a key to run along: give --vary")
    found = [key for key in keys if f".{key}".endswith(f".{against}")] if against else keys[:1]
    if len(found) != 1:
        raise AccelError(f"--against is one of {', '.join(keys)}, not {against!r:.60}")
    return found[0]


def _as_baseline(point: Point) -> Point:
    algorithm = algorithm_of(point.design)
    return Point.of(point.index, {}, algorithm.as_variant(next(iter(algorithm.variants))))


def _label(key: str, value: Any) -> str:
    return value if isinstance(value, str) else f"{key.rpartition('.')[2]} {shown(as_entry(value))}"
