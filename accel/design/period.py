"""How often the chip takes a step, as far as a design says so without opening its plant."""

from accel.design.control import ControlDesign
from accel.design.schema import Design

# Here, and not with their equations, so that a cost need not import Gymnasium.
BUILT_IN_PERIODS_S = {"cartpole": 0.02, "ball-beam": 0.05, "dc-motor": 0.005, "triple-link": 0.005}


def period_us(design: Design) -> float | None:
    """Return the budget's period, or else the plant's; None if neither is known."""
    given = design.budget.period_us or design.energy.period_us
    if given or not isinstance(design, ControlDesign):
        return given
    plant = design.plant
    seconds = plant.model.period_s if plant.model else None
    if plant.name in BUILT_IN_PERIODS_S:
        seconds = plant.options.get("period_s", BUILT_IN_PERIODS_S[plant.name])
    return as_period_us(seconds)


def as_period_us(seconds: object) -> float | None:
    """Return None for whatever is no period that a design could state."""
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        return None
    return float(f"{seconds * 1e6:.9g}") if 1e-9 <= seconds <= 1e6 else None
