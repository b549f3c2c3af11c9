"""``accel explore``."""

import logging
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from accel.cli.common import INTERRUPTED, Outcome, design_command, force_option

if TYPE_CHECKING:
    from accel.design import Design


@design_command
@click.option(
    "--vary",
    multiple=True,
    metavar="SECTION.KEY=A,B,C",
    help="Values to try; repeatable. Keys joined by commas share each value.",
)
@click.option("--tie", multiple=True, metavar="KEY,KEY", help="Step these varied keys together.")
@click.option(
    "--plot",
    multiple=True,
    metavar="FIGURE",
    help="Draw score, mac, mul, add, cycles, time, energy, power, luts, ffs, dsps or brams; "
    "repeatable.",
)
@click.option("--against", metavar="KEY", help="The plots' x axis. Default: the first varied key.")
@click.option("--normalise", is_flag=True, help="Plot each cost as a share of conventional's.")
@click.option("--train/--no-train", default=True, help="Without, there are costs alone.")
@click.option("--seeds", default=4, show_default=True, help="Trainings to take the median of.")
@click.option(
    "--min-score",
    type=float,
    help="The least score that meets the task. Default: by the verdict, and near the top score.",
)
@click.option(
    "--finalists",
    type=click.IntRange(min=0),
    default=3,
    show_default=True,
    help="Most points to route and verify until one passes. 0 trusts the estimates.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Folder for the results, and to resume from. Default: runs/explore-NAME.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask scheduler's workers.")
@click.option(
    "--jobs", type=click.IntRange(min=1), help="Local processes. Default: one for each core."
)
@force_option
def command(design: "Design", output: Path | None, **options: Any) -> Outcome:
    """Sweep design keys, and find the smallest design within a budget.

    With budget.period_us, budget.target or budget.power_mw set, in the design or by --set, it
    writes the best design or names the constraint that blocks. Run it again to resume.
    """
    from accel.flows.exploration.sweep import explore
    from accel.flows.exploration.views import summarise

    output = output or Path("runs", "explore-" + re.sub(r"[^\w.-]+", "-", design.name)[:50])
    if options["scheduler"]:
        logging.disable(logging.ERROR)  # Dask logs tracebacks for faults that get a message here.
    try:
        result = explore(design, output=output, **options)
    except KeyboardInterrupt:
        click.echo(f"accel: interrupted; the same command resumes from {output}", err=True)
        sys.exit(INTERRUPTED)
    own = ("trainings_run", "trainings_reused", "best_file", "plot_files")
    data = result.as_dict() | {key: getattr(result, key) for key in own} | {"output": output}
    lines = [summarise(result), f"Results: {output}", *(f"Plot: {p}" for p in result.plot_files)]
    return Outcome(data, "\n".join(lines), result.passed)
