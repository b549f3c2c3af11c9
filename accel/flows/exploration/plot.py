"""A sweep's points, its Pareto front, and its curves, drawn."""

from collections.abc import Collection
from operator import attrgetter
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from accel.flows.exploration.curves import Curves
from accel.flows.exploration.points import Point
from accel.flows.exploration.result import Exploration
from accel.flows.exploration.views import origin, score_title
from accel.support.plot import COLOURS, LINE_COLOURS, draw_svg, short_number
from accel.support.sheet import one_line

_MOST_LABELS, _MOST_TICKS = 24, 10
# Positive values that span more than this get a logarithmic axis.
_LOG_SPAN = 20
_MARKERS = "os^Dv"
_STYLES: dict[str, dict[str, Any]] = {
    "beaten by another point": {"color": COLOURS[-1], "marker": "."},
    "on the front, but misses a constraint": {"color": COLOURS[5], "marker": "x"},
    "on the front": {"color": COLOURS[0], "marker": "o"},
    "best": {"color": COLOURS[2], "marker": "o", "markersize": 12, "fillstyle": "none"},
}


def pareto_svg(result: Exploration) -> str:
    """Draw the score, the time and the energy against the LUTs."""
    slowest_us = max(point.time_us for point in result.points)
    # A period far above every point would flatten them all.
    periods = {point.design.budget.period_us for point in result.points}
    periods = {period for period in periods if period and period < 3 * slowest_us}
    panels = [
        ("score", f"{score_title(result)} (measured)", {result.min_score}),
        ("time_us", "worst-case step, µs (counted)", periods),
        ("energy_pj", "energy of that step, pJ (ASIC estimate)", set()),
    ][not result.seeds :]

    def draw(figure: Figure) -> None:
        for axes, (key, title, limits) in zip(figure.subplots(1, len(panels)), panels, strict=True):
            _draw_panel(axes, result, key, limits)
            axes.set(xlabel="LUTs (estimated)", ylabel=title)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)

    footnote = (
        f"Numbers are points, a bar spans the seeds, and a dashed line is a limit. {origin(result)}"
    )
    return draw_svg(draw, (3.8 * len(panels), 3.6), footnote)


def curves_svg(curves: Curves, source: str) -> str:
    def draw(figure: Figure) -> None:
        draw_curves(figure.subplots(), curves)
        if len(curves.lines) > 1:
            figure.legend(loc="outside right center", fontsize=8)

    spread = any(each.lowest < each.highest for line in curves.lines.values() for each in line)
    note = "Medians; a bar runs from the lowest seed to the highest. " * spread
    legend_inches = 0.5 + 0.065 * min(max(map(len, curves.lines), default=0), 60)
    return draw_svg(draw, (4.3 + legend_inches, max(3, 0.2 * len(curves.lines))), note + source)


def draw_curves(axes: Axes, curves: Curves) -> None:
    readings = [each for line in curves.lines.values() for each in line]
    ats = list(dict.fromkeys(each.at for each in readings))
    numbers = [at for at in ats if not isinstance(at, str)]
    places = {at: at if len(numbers) == len(ats) else n for n, at in enumerate(ats)}
    for number, (name, line) in enumerate(curves.lines.items()):
        x, y, low, high = np.array(sorted((places[at], *rest) for at, *rest in line), float).T
        colour = LINE_COLOURS[number % len(LINE_COLOURS)]
        marker = _MARKERS[number % len(_MARKERS)]
        axes.plot(x, y, marker=marker, markersize=4, color=colour, label=one_line(name)[:60])
        axes.vlines(x, low, high, colour, linewidth=1, alpha=0.6)
    if len(numbers) == len(ats) and _is_wide(numbers):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(short_number)
        axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    if len(ats) <= _MOST_TICKS or len(numbers) < len(ats):
        labels = [one_line(at)[:20] if isinstance(at, str) else short_number(at) for at in ats]
        axes.set_xticks(np.array(list(places.values()), float), labels)
    values = [each.value for each in readings if np.isfinite(each.value)]
    if _is_wide(values) and not curves.normalised:
        axes.set_yscale("log")
        axes.yaxis.set_minor_formatter(NullFormatter())
        if max(values) < 300 * min(values):
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    elif min((each.lowest for each in readings), default=0) > 0:
        axes.set_ylim(0, None)
    axes.yaxis.set_major_formatter(short_number)
    axes.set(xlabel=one_line(curves.x_title), ylabel=fill(curves.y_title, 28))
    axes.grid()


def _is_wide(values: Collection[float]) -> bool:
    return min(values, default=0) > 0 and max(values) > _LOG_SPAN * min(values)


def _draw_panel(
    axes: Axes, result: Exploration, key: str, limits: Collection[float | None]
) -> None:
    place, front = attrgetter("resources.luts", key), {point.index for point in result.pareto}
    groups: tuple[list[Point], ...] = (
        [point for point in result.points if point.index not in front],
        [point for point in result.pareto if point.missed],
        [point for point in result.pareto if not point.missed],
        [result.best] if result.best else [],
    )
    for points, (label, style) in zip(groups, _STYLES.items(), strict=True):
        if points:
            axes.plot(*zip(*map(place, points), strict=True), linestyle="", label=label, **style)
    for point in result.pareto if key == "score" else ():
        lowest, highest = point.score_range or (0, 0)
        axes.vlines(point.resources.luts, lowest, highest, COLOURS[1], zorder=0)
    for point in result.pareto if len(front) <= _MOST_LABELS else ():
        axes.annotate(str(point.index), place(point), (6, 4), textcoords="offset points", size=7)
    for limit in sorted(limit for limit in limits if limit is not None):
        axes.axhline(limit, color=COLOURS[-2], linestyle="--", linewidth=0.8)
