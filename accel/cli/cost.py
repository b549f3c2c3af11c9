"""``accel cost``"""

from typing import TYPE_CHECKING

import click

from accel.cli.common import Outcome, design_command

if TYPE_CHECKING:
    from accel.design import Design


@design_command
@click.option("--full", is_flag=True, help="Add every count, and where cycles and energy go.")
@click.option("--run", is_flag=True, help="Also train the model, and cost that run's mean step.")
@click.option("--seed", default=0, show_default=True, help="Of that run.")
def command(design: "Design", full: bool, run: bool, seed: int) -> Outcome:
    """Count a step's operations and cycles, and estimate its energy."""
    from accel.flows.costing import cost
    from accel.flows.costing.sheets import cost_answer, cost_sheets

    result = cost(design, run=run, seed=seed)
    details = [sheet.text() for sheet in cost_sheets(result).values()] if full else []
    text = "\n\n".join([cost_answer(result), *details])
    return Outcome(result.as_dict, text, result.passed)
