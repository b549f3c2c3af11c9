"""``accel report``"""

from pathlib import Path
from typing import Any

import click

from accel.cli.common import Outcome, force_option, plain_command


@plain_command
@click.argument("design", metavar="[DESIGN|DIR|CHECKPOINT]", default="cartpole")
@click.option("--checkpoint", type=Path, metavar="FILE", help="Describe these trained weights.")
@click.option(
    "-o",
    "--output",
    type=Path,
    metavar="DIR",
    default="report",
    show_default=True,
    help="Folder for the page, its tables and its plots.",
)
@click.option("--seeds", default=4, show_default=True, help="Controllers to train.")
@click.option("--seed", default=0, show_default=True, help="The first seed.")
@click.option("--train/--no-train", default=True, help="Run the plant, for scores and a trace.")
@click.option("--verify/--no-verify", default=True, help="Run the Verilog beside the model.")
@click.option(
    "--sim",
    type=click.Choice(["icarus", "verilator", "compiled"]),
    help="The simulator for that.  [default: as for accel verify]",
)
@click.option("--synth", is_flag=True, help="Place and route too, which takes minutes.")
@click.option("--library", type=Path, help="Also measure gate-level energy in this Liberty file.")
@force_option
def command(design: str, output: Path, **options: Any) -> Outcome:
    """Write one page that says whether a design will do.

    Given a bundle's folder or a checkpoint, it describes that, and trains nothing.
    """
    from accel.flows.reporting.run import report

    result = report(design, output, **options)
    lines = [
        f"{answer.question:26}{answer.verdict.upper():14}{answer.headline or answer.detail}"
        for answer in result.answers.values()
    ]
    return Outcome(result.as_dict(), "\n".join([*lines, f"Wrote {result.html}"]), result.passed)
