"""``accel verify``"""

import shlex
from pathlib import Path
from typing import Any

import click

from accel.cli.common import Outcome, force_option, plain_command

_PATH = click.Path(path_type=Path)


@plain_command
@click.argument("design", metavar="[DESIGN|DIR]", default="cartpole")
@click.option("--steps", type=int, help="Steps to run.  [default: 3 to 40, by the design's size]")
@click.option("--seed", default=0, show_default=True, help="Draws weights, noise and samples.")
@click.option("--worst-case", is_flag=True, help="Run every loop to its cap.")
@click.option("--rtl", type=_PATH, help="Check this Verilog file in place of a fresh one.")
@click.option(
    "--sim",
    type=click.Choice(["icarus", "verilator", "compiled"]),
    help="compiled is for long runs.  [default: icarus, or compiled for a large design]",
)
@click.option("--port", metavar="URL", help="Run the bundle on the board at this serial port.")
@click.option("--checkpoint", type=_PATH, help="Start from these trained weights.")
@click.option("-o", "--output", type=_PATH, help="Folder for a failure's waveform.")
@force_option
def command(design: str, settings: tuple[str, ...], **options: Any) -> Outcome:
    """Run the Verilog beside the model, and compare every bit and cycle.

    Given a folder, check the bundle in it exactly as it ships.
    """
    from accel.design import load_design
    from accel.flows.verification.run import names_bundle, verify

    as_given = not settings or names_bundle(design, changed=True)
    result = verify(design if as_given else load_design(design, settings), **options)
    if result.failure is None:
        return Outcome(result.as_dict(), str(result), result.passed)
    replay = _replay(click.get_current_context().params, max(result.failure.step, 1))
    return Outcome(result.as_dict() | {"replay": replay}, f"{result}\n  replay: {replay}", False)


def _replay(given: dict[str, Any], steps: int) -> str:
    words = ["accel", "verify", given["design"], "--steps", steps]
    for setting in given["settings"]:
        words += ["--set", setting]
    for name in ("seed", "sim", "rtl", "checkpoint", "port"):
        if given[name] is not None:
            words += [f"--{name}", given[name]]
    return shlex.join(map(str, words + ["--worst-case"] * given["worst_case"]))
