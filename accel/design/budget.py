"""The sections that say what a design must meet, and how its energy is estimated."""

from pydantic import Field

from accel.design.section import Section


class Budget(Section):
    """What the design must meet. A command that finds a limit missed exits with 1."""

    period_us: float | None = Field(None, ge=1e-3, le=1e12)
    """The control period: a worst-case step must end within it."""
    clock_mhz: float = Field(50.0, ge=1e-3, le=1e5)
    """The accelerator's clock."""
    target: str = "ecp5-85k"
    """The FPGA that the design must fit."""
    power_mw: float | None = Field(None, gt=0)
    """Limit on the ASIC power estimate, with a worst-case step in every period."""


class Energy(Section):
    """How the ASIC energy estimate is made."""

    table: str = "45nm"
    """`45nm`, `7nm`, or a TOML file such as `accel calibrate` writes."""
    period_us: float | None = Field(None, ge=1e-3, le=1e12)
    """The plant's period, for power, where `budget.period_us` is unset. Unset: that of a built-in
    plant or of `plant.model`; else steps run back to back."""
    idle_clock: bool = False
    """Count the clock between steps too. Off, the chip is taken to stop it while idle."""
