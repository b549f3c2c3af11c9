from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from accel.cli.common import Outcome, design_command, force_option

if TYPE_CHECKING:
    from accel.design import Design

float_option = click.option(
    "--float", "floating", is_flag=True, help="Compute in float64, not in the hardware's words."
)
jobs_option = click.option(
    "--jobs", type=click.IntRange(min=1), help="Seeds to run at once. Default: one for each core."
)


@design_command
@click.option("--seeds", default=4, show_default=True, help="Controllers to train.")
@click.option("--first-seed", default=0, show_default=True, help="Seeds count up from this.")
@float_option
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Folder for the checkpoints. Default: a new one under runs/.",
)
@click.option("--resume", is_flag=True, help="Go on from the checkpoints in DIR.")
@click.option(
    "--start-from",
    metavar="CHECKPOINT|FILE.py:function",
    help="Start with a checkpoint's weights, or from a controller of your own.",
)
@jobs_option
@force_option
def command(
    design: "Design", seeds: int, first_seed: int, output: Path | None, **options: Any
) -> Outcome:
    """Learn the plant, and score the frozen policy."""
    from accel.training.summary import summarise
    from accel.training.trainer import train

    if output is None and not options["resume"]:
        folders = (Path("runs", str(number)) for number in count(1))
        output = next(folder for folder in folders if not folder.exists())
    training = train(design, range(first_seed, first_seed + seeds), output=output, **options)
    return Outcome(training.as_dict(), summarise(training))
