"""The keys that make a control task of a model: a linear system, or an FMU."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from accel.design.section import Section
from accel.isa.machine import MAX_ACTIONS

MAX_OUTPUTS = 256
MAX_STARTS = 4096
MAX_EPISODE_STEPS = 100_000

# Beyond any unit's range, and small enough that no cost made of it overflows.
Amount = Annotated[float, Field(ge=-1e18, le=1e18)]
Range = Annotated[list[Amount], Field(min_length=2, max_length=2)]
Weights = Amount | list[Amount] | list[list[Amount]]


class ModelKeys(Section):
    """For a plant that is a linear system or an FMU: its ports, and what an episode is.

    A table here has an entry for each port or variable that it names.
    """

    inputs: list[str] | None = Field(None, min_length=1, max_length=MAX_ACTIONS)
    """The inputs that the controller drives, in the order of its actions. Unset: all."""
    outputs: list[str] | None = Field(None, min_length=1, max_length=MAX_OUTPUTS)
    """The outputs that it reads, in the order of its states. Unset: all."""
    period_s: float | None = Field(None, ge=1e-12, le=1e9)
    """The sample period. Unset: a discrete system's own, or an FMU's default step."""
    episode_steps: int | None = Field(None, ge=1, le=MAX_EPISODE_STEPS)
    """Samples in a whole episode. Unset: an FMU's default experiment, but at least 200."""
    input_limits: dict[str, Range] = Field(default_factory=dict, max_length=MAX_ACTIONS)
    """`[low, high]` for each input. Unset: an FMU's own `min` and `max`."""
    output_low: dict[str, float] = Field(default_factory=dict, max_length=MAX_OUTPUTS)
    """An episode fails when an output is below this."""
    output_high: dict[str, float] = Field(default_factory=dict, max_length=MAX_OUTPUTS)
    """An episode fails when an output is above this."""
    setpoints: dict[str, float | Range] = Field(default_factory=dict, max_length=MAX_OUTPUTS)
    """What an output should be: a value, or `[low, high]` to draw from in each episode. Else 0."""
    start: dict[str, float | Range] = Field(default_factory=dict, max_length=MAX_STARTS)
    """What a variable starts an episode at: a value, or `[low, high]`. Else the model's own."""

    @field_validator("inputs", "outputs")
    @classmethod
    def _check_unique(cls, names: list[str] | None) -> list[str] | None:
        if names and len(set(names)) < len(names):
            raise ValueError(f"{max(names, key=names.count)!r:.60} is named twice")
        return names

    @field_validator(
        "input_limits", "output_low", "output_high", "setpoints", "start", mode="before"
    )
    @classmethod
    def _join_names(cls, table: Any) -> Any:
        return dotted(table) if isinstance(table, dict) else table

    @field_validator("input_limits", "setpoints", "start")
    @classmethod
    def _check_ranges(cls, table: dict[str, Any]) -> dict[str, Any]:
        for name, each in table.items():
            if isinstance(each, list) and not 0 < each[1] - each[0] < 1e30:
                raise ValueError(f"{name} must be [low, high], less than 1e30 apart, not {each}")
        return table


class Cost(Section):
    """For a plant that is a linear system or an FMU: a step earns alive_reward − e'Qe − u'Ru.

    u is the inputs, and e the outputs less their set-points at the end of the step.
    """

    q: Weights | None = None
    """A matrix, its diagonal, or a multiple of the identity. Unset: 1 for each output that has a
    set-point, or for all if none has."""
    r: Weights = 0.0
    """A matrix, its diagonal, or a multiple of the identity."""
    alive_reward: float | None = Field(None, ge=0)
    """What makes failing worse than going on. Unset: 0 if no output has a limit, and else the
    largest cost within the limits."""


def dotted(table: dict[str, Any]) -> dict[str, Any]:
    """Undo what TOML and ``--set`` make of a name such as ``mass.s``: a table in a table."""
    flat: dict[str, Any] = {}
    for name, each in table.items():
        if isinstance(each, dict):
            flat |= {f"{name}.{inner}": value for inner, value in dotted(each).items()}
        else:
            flat[name] = each
    return flat
