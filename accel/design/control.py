"""What the design of every controller has: a plant, sizes, an actuator and a training run."""

import json
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from accel.design.actuator import Actuator
from accel.design.inputs import Inputs, Positive
from accel.design.model_keys import Cost, ModelKeys
from accel.design.schema import Design
from accel.design.section import Section
from accel.design.sharing import shareable
from accel.design.supervision import Supervision
from accel.isa.machine import MAX_ACTIONS

MAX_WIDTH = 4096
MAX_EPISODES = 100_000
SCALING_KEYS = tuple(
    f"{signal}_{part}" for signal in ("state", "action", "reward") for part in ("offset", "scale")
)


class Sizes(Section):
    """What goes into a controller and what comes out."""

    states: int = Field(4, ge=1, le=MAX_WIDTH)
    """Values in one observation. With a plant, the default is the plant's."""
    actions: int = Field(1, ge=1, le=MAX_ACTIONS)
    """Values in one action. Likewise."""


class Plant(Section):
    """What is controlled, and how its units map to the chip's. `accel init` fills this in."""

    name: str | None = None
    """A built-in plant, `gym:ID`, `FILE.fmu` or `FILE.py:NAME`: an environment or a system."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the plant's constructor, or an FMU's parameters."""
    options_from: str | None = None
    """A design file whose `plant.options` fill in those that are not given here. The module
    of `gym:MODULE:ID` is looked for beside it too."""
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
    model: ModelKeys | None = None
    cost: Cost | None = None

    @property
    def label(self) -> str:
        """The name without its folders, fit for a file that is handed on."""
        return str(shareable({"plant": {"name": self.name}})["plant"]["name"])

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
    whole_share: float = Field(0.5, ge=0, le=1)
    """But this share of the steps goes to whole episodes, to meet what happens late in them."""
    state_limit: Positive = 4.0
    """Any training episode is cut off when a scaled state goes beyond ± this."""
    round_steps: int = Field(10_000, ge=1)
    """Steps in a round. Each round ends with a validation and a checkpoint."""
    validation_episodes: int = Field(10, ge=1, le=MAX_EPISODES)
    """Frozen episodes after each round, for the learning curve."""
    start_gains: list[list[float]] | None = None
    """A linear controller to [start from](inputs.md#the-start). A row for each action, in the
    plant's units: a gain on each input, then a constant. Unset or empty: random weights."""
    critic_steps: int | None = Field(None, ge=0, le=10**12)
    """Steps in which only the critic learns, after such a start. Unset: three rounds."""
    validation_steps: int | None = Field(None, ge=1, le=10**8)
    """Each of those runs this long, past the plant's time limit, to show a slow drift. Its return
    is scaled to a whole episode's length. Unset: as in scoring."""
    keep: Literal["best", "last"] = "best"
    """Which round's weights to score and deliver: the best in validation, or the last."""
    score_episodes: int = Field(100, ge=1, le=MAX_EPISODES)
    """Frozen episodes, from fresh starts, that make the score."""
    score_steps: int | None = Field(None, ge=1)
    """A frozen episode is cut off after this many steps. Unset: whole, or 1,000 if endless."""
    target_score: float | None = None
    """The least score that meets the task. Unset: the plant's own threshold, if it has one."""
    termination: Literal["failure", "success"] | None = None
    """What it means when an episode terminates. Unset: judged from the rewards on the way there."""


class ControlDesign(Design):
    """An algorithm that controls a plant adds its own sections to these."""

    plant: Plant = Field(default_factory=Plant)
    inputs: Inputs = Field(default_factory=Inputs)
    network: Sizes = Field(default_factory=Sizes)
    actuator: Actuator = Field(default_factory=Actuator)
    training: Training = Field(default_factory=Training)
    deploy: Supervision = Field(default_factory=Supervision)

    @model_validator(mode="after")
    def _check_actuator(self) -> Self:
        # Otherwise the number is the plant's, and the check comes when that is filled in.
        if "actions" in self.network.model_fields_set or self.plant.name is None:
            self.actuator.check(self.network.actions)
        return self
