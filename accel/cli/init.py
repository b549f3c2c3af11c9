from pathlib import Path

import click

from accel.cli.common import Outcome, force_option, plain_command


@plain_command
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--plant",
    default="cartpole",
    show_default=True,
    help="cartpole, ball-beam, dc-motor, triple-link, linear, gym:ID, FILE.py:NAME (an "
    "environment or a linear system) or FILE.fmu.",
)
@click.option(
    "--learner", metavar="online|replay", help="How to learn. Default: what suits the plant."
)
@force_option
def command(
    settings: tuple[str, ...], file: Path, plant: str, learner: str | None, force: bool
) -> Outcome:
    """Probe a plant and write a commented design for it."""
    import shlex

    from accel.design import controller_of
    from accel.flows.initialising import written
    from accel.training.design_file import draft

    drafted = written(file, draft(file, plant, settings, learner=learner, force=force))
    algorithm = controller_of(drafted.design)
    name, network = algorithm.design.plant.name, algorithm.design.network
    sizes = {"states": network.states, "actions": network.actions}
    why = drafted.reasons.get("learning.form")
    return Outcome(
        {"file": str(file), "plant": name, **sizes, "learner": algorithm.learner, "why": why},
        f"Wrote {file} for {name} (states: {network.states}, actions: {network.actions}).\n"
        + (f"Learner: {algorithm.learner}, as {why}\n" if why else "")
        + f"Next: accel train {shlex.quote(str(file))}",
    )
