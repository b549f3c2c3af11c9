"""The report's plots."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from accel.flows.reporting.control import Trace
from accel.flows.reporting.findings import Findings
from accel.flows.reporting.sheets import value_peaks
from accel.isa.format import Format
from accel.support.plot import COLOURS, draw_svg, short_number
from accel.support.sheet import shown
from accel.training.verdict import Assessment

# Narrow enough to stay legible on a phone.
_WIDTH_INCHES = 4.8
_MOST_RANGES = 12
_MOST_SIGNALS = {"observations": 4, "actions": 2}


@dataclass(frozen=True)
class Plot:
    title: str
    draw: Callable[[Figure], None]
    height_inches: float = 2.9

    def svg(self) -> str:
        return draw_svg(self.draw, (_WIDTH_INCHES, self.height_inches))


def report_plots(findings: Findings) -> dict[str, Plot]:
    """Return each plot that there is data for, by a name fit for a file."""
    cost, learning, subject = findings.cost, findings.learning, findings.subject
    steps = cost.schedules
    cycles = {name: step.profile_cycles for name, step in steps.items()}
    energy = {
        name: {part: pj / 1e3 for part, pj in step.energy.parts_pj.items()}
        for name, step in steps.items()
    }
    height = 1.4 + 0.5 * len(steps)
    plots = {
        "cycles": Plot(
            "Cycles in a worst-case step (counted)", partial(_stacks, cycles, "cycles"), height
        ),
        "energy": Plot(
            f"Dynamic energy of a worst-case step (ASIC estimate, {cost.table.label})",
            partial(_stacks, energy, "nJ"),
            height,
        ),
    }
    # A bundle holds its weights, but not how they came about.
    if isinstance(learning, Assessment) and not (subject.weights and subject.manifest):
        plots["learning"] = Plot(learning.plot_title, learning.draw)
    if findings.trace:
        panels = _panels(findings.trace)
        plots["trace"] = Plot(
            "The closed loop from one start, in the plant's units (simulated)",
            partial(_trace, findings.trace, panels),
            0.9 + 0.62 * len(panels),
        )
    if peaks := list(value_peaks(cost).items())[:_MOST_RANGES]:
        format = cost.worst.program.machine.format
        plots["ranges"] = Plot(
            f"The largest values against {format} (measured)",
            partial(_ranges, dict(peaks), format),
            0.9 + 0.22 * len(peaks),
        )
    return plots


def _stacks(bars: Mapping[str, Mapping[str, float]], unit: str, figure: Figure) -> None:
    draw_stacks(figure.subplots(), bars, unit)
    figure.legend(loc="outside lower center", ncols=3, fontsize=8, handlelength=1)


def draw_stacks(axes: Axes, bars: Mapping[str, Mapping[str, float]], unit: str) -> None:
    ends = np.zeros(len(bars))
    for part in next(iter(bars.values())):
        amounts = [bar[part] for bar in bars.values()]
        last = axes.barh(list(bars), amounts, left=ends, height=0.6, label=part)
        ends = ends + amounts
    axes.bar_label(last, [shown(round(end, 6)) for end in ends], padding=3)
    axes.set(xlabel=unit, xlim=(0, 1.22 * ends.max() or 1))
    axes.xaxis.set_major_formatter(short_number)
    axes.invert_yaxis()
    axes.grid(axis="x")


def _panels(trace: Trace) -> list[tuple[str, int]]:
    first = next(iter(trace.values()))
    return [
        (signal, at)
        for signal, most in _MOST_SIGNALS.items()
        for at in range(min(most, getattr(first, signal).shape[1]))
    ]


def _trace(trace: Trace, panels: list[tuple[str, int]], figure: Figure) -> None:
    styles: list[dict[str, Any]] = [{"color": COLOURS[0], "zorder": 3}, {"color": COLOURS[4]}]
    for axes, (signal, at) in zip(figure.subplots(len(panels), sharex=True), panels, strict=True):
        for (name, episode), style in zip(trace.items(), styles, strict=False):
            values = getattr(episode, signal)[:, at]
            axes.plot(values, linewidth=1, label=name + "; × ends it" * episode.ended, **style)
            if episode.ended:
                axes.plot(len(values) - 1, values[-1], "x", **style)
        axes.set_ylabel(f"{'obs.' if signal == 'observations' else 'action'} {at}", fontsize=8)
        axes.tick_params(labelsize=7)
        axes.grid()
    axes.set_xlabel("step")
    figure.align_ylabels()
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, fontsize=8
    )


def _ranges(peaks: Mapping[str, float], format: Format, figure: Figure) -> None:
    axes = figure.subplots()
    bits = np.log2(np.maximum(list(peaks.values()), format.lsb) / format.lsb)
    full = [peak >= format.limit - format.lsb for peak in peaks.values()]
    axes.barh(list(peaks), bits, height=0.6, color=[COLOURS[5 if each else 0] for each in full])
    top = format.word_bits - 1
    axes.axvline(top, color=COLOURS[5], linestyle="--", linewidth=1)
    ticks = {0: "LSB", format.frac_bits: "1", top: f"{format.limit:g}"}
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(xlabel="largest magnitude, on a log scale", xlim=(0, top + 0.5))
    axes.invert_yaxis()
    axes.grid(axis="x")
