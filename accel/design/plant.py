"""The sections that describe the plant and the training run."""

from typing import Annotated, Any

from pydantic import Field

from accel.design.section import Section

Positive = Annotated[float, Field(gt=0)]


class Plant(Section):
    """What is controlled, and how its units map to the chip's. `accel init` fills this in."""

    name: str | None = None
    """A built-in plant, `gym:ID` or `FILE.py:Class`."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the plant's constructor."""
    state_offset: float | list[float] = 0.0
    """The chip sees (observation - state_offset) / state_scale."""
    state_scale: Positive | list[Positive] | None = None
    """One value, or one for each state. Unset: the plant is probed."""
    action_offset: float | list[float] | None = None
    """The plant gets action_offset + action_scale × the chip's action. Unset: mid-range."""
    action_scale: Positive | list[Positive] | None = None
    """Unset: half the range, or probed where that is infinite."""
    reward_offset: float = 0.0
    """The chip sees (reward - reward_offset) / reward_scale."""
    reward_scale: Positive | None = None
    """Unset: the plant is probed."""


class Training(Section):
    """How `accel train` runs and scores the controller."""

    steps: int = Field(200_000, ge=1, le=10**12)
    """Learning steps for each seed."""
    episode_steps: int = Field(100, ge=1)
    """A training episode is cut off after this many steps."""
