"""``accel cost``"""

from typing import TYPE_CHECKING

from accel.cli.common import Outcome, design_command

if TYPE_CHECKING:
    from accel.design import Design


@design_command
def command(design: "Design") -> Outcome:
    """Count a step's operations and cycles, and estimate its energy."""
    from accel.costing import cost

    result = cost(design)
    steps = result.schedules.values()
    lines = [f"{'':24}" + "".join(f"{name:>16}" for name in result.schedules)]
    for key in result.worst.totals():
        lines.append(f"{key:24}" + "".join(f"{step.totals()[key]:16,.0f}" for step in steps))
    return Outcome(result.as_dict(), "\n".join([*lines, *result.missed.values()]), result.passed)
