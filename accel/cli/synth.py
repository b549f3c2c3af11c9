"""``accel synth``."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from accel.cli.common import Outcome, design_command, force_option

if TYPE_CHECKING:
    from accel.design import Design

_PATH = click.Path(path_type=Path)
_RESOURCES = {"luts": "LUTs", "ffs": "flip-flops", "dsps": "DSP blocks", "brams": "block RAMs"}


@design_command
@click.option(
    "--target",
    help="ecp5-25k, -45k or -85k; ice40-up5k or -hx8k; for resources only, xc7a35t, xc7a100t or "
    "xc7z020. [default: budget.target]",
)
@click.option("--board", metavar="icebreaker|ulx3s-85f", help="Write a bitstream for this board.")
@click.option("-o", "--output", type=_PATH, help="Its folder.  [default: build/board]")
@click.option("--checkpoint", type=_PATH, help="Build the chip that ships these trained weights.")
@click.option("--seeds", default=1, show_default=True, help="Placements to take the median of.")
@click.option("--route/--no-route", default=True, help="Without it, count resources only.")
@force_option
def command(design: "Design", **options: Any) -> Outcome:
    """Place and route on an FPGA: resources, Fmax, time per step, and a board's bitstream."""
    from accel.flows.synthesis.boards import BOARDS
    from accel.flows.synthesis.chips import CHIPS
    from accel.flows.synthesis.flow import synth

    result = synth(design, **options)
    data = asdict(result)
    place = f"{result.board} ({result.target})" if result.board else result.target
    tools = "and nextpnr" if CHIPS[result.target].routes else "alone, as it cannot be routed here"
    lines = [f"{design.name} on {place}, measured with Yosys {tools}"]
    lines += [
        f"  {title:14}{data[key]:>8,} of {result.capacity[key]:,}"
        for key, title in _RESOURCES.items()
    ]
    if path := result.critical_path:
        each = ", ".join(f"{fmax:.1f}" for fmax in result.fmax_by_seed)
        lines += [
            f"  {'Fmax':14}{result.fmax_mhz:8.1f} MHz"
            + (f" (median of {each})" if len(result.fmax_by_seed) > 1 else ""),
            f"  {'worst step':14}{result.step_us:8.1f} µs ({result.cycles:,} cycles)"
            + (f" at the board's {result.clock_mhz:g} MHz" if result.board else ""),
            f"  critical path: {path['start']} to {path['end']}, "
            f"{path['logic_ns']} ns of logic and {path['routing_ns']} ns of routing",
        ]
    if result.board and result.bitstream:
        folder = shlex.quote(str(Path(result.bitstream).parent))
        lines += [
            "Wrote the bitstream, beside its bundle. No physical board has run one yet.",
            f"Load it:  {BOARDS[result.board].loader} {shlex.quote(result.bitstream)}",
            f"Check it: accel verify {folder} --port PORT",
        ]
    lines += [f"FAILED: {problem}" for problem in result.problems]
    return Outcome(data, "\n".join([*lines, f"Logs: {result.logs}"]), passed=not result.problems)
