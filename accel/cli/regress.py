"""``accel regress``"""

from pathlib import Path
from typing import Any

import click

from accel.cli.common import Outcome, force_option, plain_command

_PATH = click.Path(path_type=Path)


@plain_command
@click.argument("design", metavar="[DIR|DESIGN]", default="cartpole")
@click.option(
    "--suite",
    "suites",
    type=click.Choice(["bus", "stream", "reset", "saturation", "golden"]),
    multiple=True,
    help="Run just this suite. May be repeated.",
)
@click.option("--only", metavar="REGEX", help="Run just the tests whose names hold this.")
@click.option("--seed", default=0, show_default=True, help="Draws stimuli, and a design's weights.")
@click.option("--thorough", is_flag=True, help="Try every cycle and address, not a sample.")
@click.option(
    "--sim", type=click.Choice(["icarus", "verilator"]), default="icarus", show_default=True
)
@click.option("--rtl", type=_PATH, help="Test this Verilog file in place of the bundle's.")
@click.option("--checkpoint", type=_PATH, help="Give a design these trained weights.")
@click.option("--waves", is_flag=True, help="Record a waveform of each bench.")
@click.option("--jobs", type=int, help="Simulators at a time.  [default: one for each core]")
@click.option("-o", "--output", type=_PATH, default="regress", show_default=True, help="Folder.")
@force_option
def command(design: str, settings: tuple[str, ...], suites: Any, **options: Any) -> Outcome:
    """Run the cocotb regressions on a build, and write JUnit and coverage."""
    from accel.design import load_design
    from accel.flows.regression.run import SUITES, regress
    from accel.flows.verification.run import names_bundle

    as_given = not settings or names_bundle(design, changed=True)
    subject = design if as_given else load_design(design, settings)
    result = regress(subject, suites=suites or SUITES, **options)
    return Outcome(result.as_dict(), str(result), result.passed)
