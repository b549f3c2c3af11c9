from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from accel.cli.common import Outcome, design_command, force_option
from accel.cli.train import float_option, jobs_option

if TYPE_CHECKING:
    from accel.design import Design


@design_command
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The design file to write.",
)
@click.option("--trials", default=30, show_default=True, help="Settings to try.")
@click.option("--search-seeds", default=4, show_default=True, help="Seeds for each trial.")
@click.option("--seeds", default=8, show_default=True, help="Other seeds, for the final score.")
@float_option
@jobs_option
@force_option
def command(design: "Design", **options: Any) -> Outcome:
    """Search the learning settings, and write the best design."""
    from accel.training.summary import headline
    from accel.training.tuning import tune

    tuning = tune(design, **options)
    changes = [f"  {key} = {value}" for key, value in tuning.settings.items()]
    lines = [
        f"Wrote {tuning.file}" + (", with:" if changes else ": no trial beat the given settings."),
        *changes,
        f"Median frozen score on {len(tuning.tuned.runs)} seeds that the search did not use:",
        f"  tuned     {headline(tuning.tuned)}",
        f"  as given  {headline(tuning.original)}",
    ]
    if tuning.tuned.score < tuning.original.score:
        lines.append("The gain did not carry over to these seeds; try more --search-seeds.")
    return Outcome(tuning.as_dict(), "\n".join(lines))
