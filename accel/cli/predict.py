"""``accel predict``."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from accel.cli.common import Outcome, design_command, force_option

if TYPE_CHECKING:
    from accel.design import Design


@click.option("--seed", default=0, type=click.IntRange(0), help="Draws weights and episodes.")
@click.option("--float", "floating", is_flag=True, help="Compute in float64.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write values.csv and heatmap.png in this folder.",
)
@force_option
def _predict(
    design: "Design", seed: int, floating: bool, output: Path | None, force: bool
) -> Outcome:
    """Learn a policy's values on a grid, beside the exact ones.

    DESIGN has a [prediction] section, and is the gridworld preset by default.
    """
    from accel.algorithms.prediction.run import predict
    from accel.algorithms.prediction.views import FILES, summary

    result = predict(design, seed=seed, floating=floating, output=output, force=force)
    files = [str(output / name) for name in FILES] if output else []
    wrote = f"\nWrote {' and '.join(files)}" if files else ""
    return Outcome(result.as_dict() | {"files": files}, summary(result) + wrote)


command = design_command(_predict, default="gridworld")
