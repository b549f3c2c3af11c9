"""``accel init``: a design for a plant, with a memory that fits its target."""

from pathlib import Path

from accel.design import Design, algorithm_of, load_design, with_settings
from accel.design.load import Settings
from accel.flows.programs import compile_design
from accel.flows.synthesis.chips import find_chip
from accel.flows.synthesis.room import memory_shortage, most_slots
from accel.support.errors import AccelError
from accel.training.design_file import Draft, draft, write_design

# A fuller chip is slow to route, and leaves nothing for the logic round the core.
_BLOCK_RAM_SHARE = 0.92


def init(
    file: str | Path,
    plant: str = "cartpole",
    settings: Settings = (),
    *,
    learner: str | None = None,
    force: bool = False,
) -> Design:
    """Write a commented design for ``plant`` to ``file``, and return it.

    A preset's plant gets that preset's settings. Any other, or one with other ``plant.options``
    than its defaults, is probed. ``learner`` overrides the algorithm's choice among its ways to
    learn. ``settings`` have the last word.
    """
    return written(Path(file), draft(file, plant, settings, learner=learner, force=force)).design


def written(path: Path, drafted: Draft) -> Draft:
    """Write ``drafted`` with its memory fitted to the target, and return that."""
    drafted = _fitted(drafted)
    write_design(path, drafted.design, drafted.note, drafted.reasons)
    return drafted._replace(design=load_design(path))


def _fitted(drafted: Draft) -> Draft:
    design = drafted.design
    if (key := algorithm_of(design).memory_key) is None:
        return drafted
    program, chip = (
        compile_design(algorithm_of(design).as_shipped()),
        find_chip(design.budget.target),
    )
    # Only a key that init chose has a reason.
    if key in drafted.reasons:
        slots = most_slots(design, program, chip, _BLOCK_RAM_SHARE)
        if slots := slots or most_slots(design, program, chip):
            why = f"{drafted.reasons[key]} This many fit the block RAMs of an {chip.name}."
            design = with_settings(design, {key: slots})
            return drafted._replace(design=design, reasons={**drafted.reasons, key: why})
    if shortage := memory_shortage(design, program, chip):
        raise AccelError(shortage)
    return drafted
