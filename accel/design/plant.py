"""The sections that describe the plant and the training run."""

import json
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from accel.design.section import Section

Positive = Annotated[float, Field(gt=0)]

MAX_EPISODES = 100_000


class Plant(Section):
    """What is controlled, and how its units map to the chip's. `accel init` fills this in."""

    name: str | None = None
    """A built-in plant, `gym:ID` or `FILE.py:Class`."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the plant's constructor."""
    state_offset: float | list[float] = 0.0
    """The chip sees (observation - state_offset) / state_scale."""
    state_scale: Positive | list[Positive] | None = None
    """One value, or one for each state. Unset: each run probes the plant for all unset scaling."""
    action_offset: float | list[float] | None = None
    """The plant gets action_offset + action_scale × the chip's action. Unset: mid-range."""
    action_scale: Positive | list[Positive] | None = None
    """Unset: half the range."""
    reward_offset: float = 0.0
    """The chip sees (reward - reward_offset) / reward_scale."""
    reward_scale: Positive = 1.0
    """Values must fit in a word: aim at returns within ±10."""

    @field_validator("options")
    @classmethod
    def _as_plain_data(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Turn arrays into lists, so that design files and checkpoints can hold the options."""

        def as_list(value: Any) -> Any:
            if not hasattr(value, "tolist"):
                raise ValueError(f"only numbers, text, lists and tables, not {value!r:.60}")
            return value.tolist()

        return json.loads(json.dumps(options, default=as_list))


class Training(Section):
    """How `accel train` runs and scores the controller."""

    steps: int = Field(100_000, ge=1, le=10**12)
    """Learning steps for each seed."""
    episode_steps: int = Field(100, ge=1)
    """A training episode is cut off after this many steps."""
    state_limit: Positive = 4.0
    """It is also cut off when a scaled state goes beyond ± this."""
    round_steps: int = Field(10_000, ge=1)
    """Steps in a round. Each round ends with a validation and a checkpoint."""
    validation_episodes: int = Field(10, ge=1, le=MAX_EPISODES)
    """Frozen episodes after each round, for the learning curve."""
    keep: Literal["best", "last"] = "best"
    """Which round's weights to score and deliver: the best in validation, or the last."""
    score_episodes: int = Field(100, ge=1, le=MAX_EPISODES)
    """Frozen episodes, from fresh starts, that make the score."""
    score_steps: int | None = Field(None, ge=1)
    """A frozen episode is cut off after this many steps. Unset: the plant's limit, or 1,000."""
