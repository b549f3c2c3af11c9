"""The smallest point that meets every constraint, confirmed by the real tools; or what blocks."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from accel.design import Design, with_settings
from accel.flows.costing import cost
from accel.flows.exploration.points import Point
from accel.flows.synthesis.chips import find_chip, shares, shortages
from accel.flows.synthesis.estimate import estimate_bounds
from accel.support.errors import AccelError
from accel.training.verdict import Verdict

if TYPE_CHECKING:
    from accel.flows.synthesis.flow import Synthesis
    from accel.flows.verification.result import Verification

SCORE_MARGIN = 0.1
# Lanes and placement move Fmax by about this much, at one word length on one chip.
_FMAX_SPREAD = 1.15


@dataclass(frozen=True)
class Finalist:
    """A point that went through the real tools."""

    point: Point
    design: Design
    """The point's, with ``budget.clock_mhz`` lowered if that was unset and is not reached."""
    synthesis: "Synthesis | None"
    """``None`` if a tool gave up, as nextpnr does on a chip that is too full."""
    verification: "Verification | None"
    missed: dict[str, str]

    def as_dict(self) -> dict[str, Any]:
        return {
            "index": self.point.index,
            "missed": self.missed,
            "synthesis": self.synthesis and asdict(self.synthesis),
            "verification": self.verification and self.verification.as_dict(),
        }


@dataclass(frozen=True)
class Choice:
    best: Point | None = None
    finalists: list[Finalist] = field(default_factory=list)
    blocked: dict[str, str] = field(default_factory=dict)
    """With no best point: each constraint in the way, and the point that comes nearest."""

    @property
    def confirmed(self) -> Finalist | None:
        return self.finalists[-1] if self.best and self.finalists else None


def default_min_score(points: Sequence[Point]) -> float | None:
    """Return a tenth below the top score: of its size or of its gain, whichever is smaller."""
    scored = [
        (p.verdict == Verdict.MEETS, p.score, p.untrained_score or 0.0)
        for p in points
        if p.learnt and p.score is not None
    ]
    if not scored:
        return None
    # A point that fails the task sets no bar for one that meets it.
    _, top, untrained = max(scored)
    return top - SCORE_MARGIN * min(abs(top), abs(top - untrained))


def judge_learning(point: Point, min_score: float | None) -> Point:
    """Return ``point``, with ``learning`` among its misses if it did not learn well enough."""
    score = point.score or 0.0
    if point.learnt and min_score is not None and score < min_score:
        miss = f"it scores {score:.5g}, below {min_score:.5g} (--min-score sets that)"
    elif point.verdict not in (None, Verdict.MEETS):
        reasons = [reason for run in point.runs for reason in run.diagnosis]
        miss = ": ".join([f"the verdict is '{point.verdict}'", *reasons[:1]])
        miss += " (--min-score says what meets the task)" * bool(point.learnt)
    else:
        return point
    return replace(point, missed=point.missed | {"learning": miss})


def choose(points: Sequence[Point], finalists: int) -> Choice:
    """Try up to ``finalists`` points, smallest first, on the real tools. 0 trusts the estimates."""
    candidates = sorted(
        (point for point in points if not point.missed or (finalists and _may_fit(point))),
        key=lambda point: (bool(point.missed), *_size(point)),
    )
    if not candidates:
        return Choice(blocked=_blocking(points))
    if not finalists:
        return Choice(candidates[0])
    tried: list[Finalist] = []
    while candidates and len(tried) < finalists:
        tried.append(_confirm(candidates.pop(0)))
        if not tried[-1].missed:
            return Choice(tried[-1].point, tried)
        candidates.sort(key=lambda point: any(_too_slow(point, each) for each in tried))
    untried = f"; {len(candidates)} more could be tried with --finalists" * bool(candidates)
    blocked: dict[str, str] = {}
    for each in tried:
        for key, reason in each.missed.items():
            blocked.setdefault(key, f"{each.point}: {reason}{untried}")
    return Choice(None, tried, blocked)


def _size(point: Point) -> tuple[float, ...]:
    # LUTs alone would mislead: a design can need fewer by moving a memory into block RAM.
    taken = _shares(point)
    size = taken["luts"] + taken["dsps"] + taken["brams"]
    return size, -(point.score or 0.0), point.energy_pj


def _shares(point: Point) -> dict[str, float]:
    """Return the share of each of the chip's resources that ``point`` takes."""
    capacity = find_chip(point.design.budget.target).capacity._asdict()
    return shares(point.resources._asdict(), capacity)


def _may_fit(point: Point) -> bool:
    """Tell whether all that ``point`` misses is the chip, by less than the estimate may be off."""
    chip, (least, _) = find_chip(point.design.budget.target), estimate_bounds(point.resources)
    return set(point.missed) == {"target"} and not shortages(chip, least)


def _too_slow(point: Point, routed: Finalist) -> bool:
    """Tell whether ``point`` needs a far faster clock than a like design reached."""
    budget, synthesis = point.design.budget, routed.synthesis
    if not (synthesis and synthesis.fmax_mhz):
        return False
    if (budget.target, point.format) != (synthesis.target, routed.point.format):
        return False
    needed_mhz = point.cycles / (budget.period_us or math.inf)
    if "clock_mhz" in budget.model_fields_set:
        needed_mhz = budget.clock_mhz
    return needed_mhz > synthesis.fmax_mhz * _FMAX_SPREAD


def _confirm(point: Point) -> Finalist:
    from accel.flows.synthesis.flow import synth
    from accel.flows.verification.run import verify

    design, budget = point.design, point.design.budget
    try:
        synthesis = synth(design)
    except AccelError as error:
        return Finalist(point, design, None, None, {"synthesis": str(error)})
    if synthesis.problems:
        too_late = (synthesis.step_us or 0) > (budget.period_us or math.inf)
        key = "target" if not synthesis.fits else "period_us" if too_late else "clock_mhz"
        return Finalist(point, design, synthesis, None, {key: synthesis.problems[0]})
    if synthesis.fmax_mhz and synthesis.fmax_mhz < budget.clock_mhz:
        design = with_settings(design, {"budget.clock_mhz": synthesis.fmax_mhz})
    missed = cost(design, compare=False).missed
    try:
        verification = verify(design)
    except AccelError as error:
        return Finalist(point, design, synthesis, None, missed | {"verification": str(error)})
    if not verification.passed:
        missed["verification"] = f"the Verilog differs from the model at {verification.failure}"
    return Finalist(point, design, synthesis, verification, missed)


def _blocking(points: Sequence[Point]) -> dict[str, str]:
    """Name what the points with the fewest misses miss. With one miss, easing it is enough."""
    fewest = min(len(point.missed) for point in points)
    nearest = [point for point in points if len(point.missed) == fewest]
    blocked = {}
    for key in ("period_us", "target", "power_mw", "learning"):
        if missing := [point for point in nearest if key in point.missed]:
            point = min(missing, key=lambda point: _distance(point, key))
            blocked[key] = f"the nearest is {point}: {point.missed[key]}"
    return blocked


def _distance(point: Point, constraint: str) -> float:
    if constraint == "target":
        return max(_shares(point).values())
    figures = {"period_us": point.time_us, "power_mw": point.power_mw}
    return figures.get(constraint, -(point.score or 0.0))
