"""The files that a sweep leaves in its folder."""

import json
from collections.abc import Sequence
from pathlib import Path

from accel.flows.exploration.curves import Request
from accel.flows.exploration.result import Exploration
from accel.flows.exploration.sharing import shared, shared_design_text, without_paths
from accel.flows.exploration.views import origin, pareto_sheet, points_sheet
from accel.support.files import check_outputs, write_outputs

BEST_FILE = "best.toml"
_EARLIER_BEST_FILE = "earlier-best.toml"
_FILES = ("sweep.json", "points.csv", "pareto.csv", "pareto.md", "pareto.tex", "pareto.svg")


def check_folder(folder: Path, plots: Sequence[Request], *, force: bool) -> Path:
    """Raise, before any long work, if the outputs would replace a file of the user's."""
    drawn = [f"{plot.name}.{ending}" for plot in plots for ending in ("svg", "csv")]
    check_outputs(folder, (*_FILES, *drawn, BEST_FILE, _EARLIER_BEST_FILE), force=force)
    return folder


def write_folder(
    folder: Path, result: Exploration, plots: Sequence[Request], *, force: bool
) -> None:
    # Matplotlib is slow to import, and a sweep with no folder draws nothing.
    from accel.flows.exploration.plot import curves_svg, pareto_svg

    result = shared(result)
    pareto, source, best = pareto_sheet(result), origin(result), folder / BEST_FILE
    contents = (
        json.dumps(without_paths(result.as_dict()), indent=1, default=str) + "\n",
        points_sheet(result).csv(source),
        pareto.csv(source),
        pareto.markdown(source),
        pareto.latex(source),
        pareto_svg(result),
    )
    files: dict[str, str | bytes] = dict(zip(_FILES, contents, strict=True))
    for plot in plots:
        curves = plot.curves(result.points, result.axes)
        files[f"{plot.name}.svg"] = curves_svg(curves, source)
        files[f"{plot.name}.csv"] = curves.sheet().csv(source)
    if result.choice and result.best_design:
        proof = "routed and verified" if result.choice.confirmed else "NOT routed or verified"
        note = f"The smallest design that accel explore found within the budget: {proof}."
        files[BEST_FILE] = shared_design_text(best, result.best_design, note)
    elif best.is_file():
        # Left under its name, it would pass for this sweep's answer.
        files[_EARLIER_BEST_FILE] = best.read_bytes()
    write_outputs(folder, files, force=force, remove={BEST_FILE} - files.keys())
