"""The sections that describe value prediction: a grid world, and what learns its values."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from accel.design import ControlDesign, Design
from accel.design.control import MAX_WIDTH
from accel.design.section import Section

MAX_SIDE = 100
MAX_LAYERS = 64
MAX_REWARD = 1e12
# Steps in rows and in columns.
MOVES = {"right": (0, 1), "down": (1, 0), "left": (0, -1), "up": (-1, 0)}
# 1, r, c, rc, r² and c².
POLYNOMIAL_FEATURES = 6

Reward = Annotated[float, Field(ge=-MAX_REWARD, le=MAX_REWARD)]
Share = Annotated[float, Field(ge=0, le=1e9)]


class Grid(Section):
    """A grid world and the policy that walks it. `r2c1` names the cell in row 2, column 1."""

    rows: int = Field(3, ge=1, le=MAX_SIDE)
    """Height of the grid."""
    columns: int = Field(3, ge=1, le=MAX_SIDE)
    """Width of the grid."""
    discount: float = Field(0.9, ge=0, le=1)
    """γ."""
    move_reward: Reward = -1.0
    """Earned by every move."""
    rewards: dict[str, Reward] = Field(default_factory=dict)
    """Earned on top by a move into a cell, as in `{ r2c1 = -3.0 }`."""
    start: str = "any"
    """The cell in which each episode starts; `any` draws one at random."""
    terminals: list[str] | None = Field(None, min_length=1)
    """The cells that end an episode. Unset: the bottom right one."""
    policy: dict[str, Share] = Field(default_factory=lambda: {"right": 1.0, "down": 1.0})
    """Odds of `right`, `down`, `left` and `up`, among the moves that stay on the grid."""

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @property
    def moves(self) -> list[str]:
        """The moves that the policy makes."""
        return [move for move in MOVES if self.policy.get(move)]

    @property
    def terminal_cells(self) -> list[int]:
        return sorted({self.cell(name) for name in self.terminals or ()}) or [self.cells - 1]

    @property
    def marked_cells(self) -> list[int]:
        """The cells with a crafted feature of their own: those with a reward, unless terminal."""
        return sorted({self.cell(name) for name in self.rewards} - set(self.terminal_cells))

    def cell(self, name: str) -> int:
        """Return the position of the cell called ``name``, counting row by row from 0."""
        match = re.fullmatch(r"r([1-9][0-9]{0,8})c([1-9][0-9]{0,8})", name)
        if not match or int(match[1]) > self.rows or int(match[2]) > self.columns:
            last = self.name(self.cells - 1)
            raise ValueError(f"there is no cell {name!r:.40}; they run from r1c1 to {last}")
        return (int(match[1]) - 1) * self.columns + int(match[2]) - 1

    def name(self, cell: int) -> str:
        return f"r{cell // self.columns + 1}c{cell % self.columns + 1}"

    @model_validator(mode="after")
    def _check_cells_and_moves(self) -> Self:
        for move in self.policy.keys() - MOVES:
            raise ValueError(f"the policy's moves are {', '.join(MOVES)}, not {move!r:.40}")
        if not self.moves:
            raise ValueError("the policy needs a move with odds above 0")
        for name in self.rewards:
            self.cell(name)
        if len(self.terminal_cells) == self.cells:
            raise ValueError("every cell is terminal, so there is nothing to predict")
        if self.start != "any" and self.cell(self.start) in self.terminal_cells:
            raise ValueError(f"episodes cannot start in {self.start}, which is terminal")
        return self


class Prediction(Section):
    """With this section, a design predicts a policy's values and controls nothing."""

    values: Literal["state", "action"] = "state"
    """Learn V(s), or Q(s, a)."""
    method: Literal["td0", "monte-carlo"] = "td0"
    """The target: r + γ V(s'), or the rest of the episode's discounted return."""
    features: Literal["one-hot", "crafted"] = "one-hot"
    """`crafted` is a quadratic in row and column, and a flag for each cell with a reward."""
    hidden: list[Annotated[int, Field(ge=1, le=MAX_WIDTH)]] = Field([], max_length=MAX_LAYERS)
    """Units in each hidden layer; `[]` is linear."""
    activation: Literal["relu", "tanh"] = "relu"
    """Of the hidden layers."""
    optimizer: Literal["sgd", "momentum", "adam"] = "sgd"
    """`adam` is Adamax, which gives each weight its own step size."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """The share of the averaged gradient that `momentum` keeps at each step."""
    episodes: int | None = Field(None, ge=1, le=10**9)
    """Episodes to learn from. Unset: 20,000, or 40,000 with hidden layers."""
    rate: float | None = Field(None, gt=0, le=1)
    """The first step size. Unset: chosen to suit the features, the network and the optimizer."""
    final_rate: float | None = Field(None, gt=0, le=1)
    """The step size falls geometrically to this. Unset: `rate` / 1000, but at least 16 LSB, or
    1 for `adam`."""
    reward_scale: float | None = Field(None, ge=1 / MAX_REWARD)
    """The chip sees reward / reward_scale. Unset: a power of two that fits sampled returns."""
    grid: Grid = Field(default_factory=Grid)

    @property
    def inputs(self) -> int:
        """Features in one sample. Q(s, a) has a set of the state's features for each move."""
        grid = self.grid
        crafted = POLYNOMIAL_FEATURES + len(grid.marked_cells)
        each = crafted if self.features == "crafted" else grid.cells
        return each * (len(grid.moves) if self.values == "action" else 1)

    @property
    def sizes(self) -> list[int]:
        """Width of each layer, from the features to the value."""
        return [self.inputs, *self.hidden, 1]

    @property
    def episode_count(self) -> int:
        """``episodes`` with its default filled in."""
        return self.episodes or (40_000 if self.hidden else 20_000)

    @property
    def first_rate(self) -> float:
        """``rate`` with its default filled in."""
        if self.optimizer == "adam":
            usual = 0.003 if self.hidden else 0.03
        elif self.hidden:
            usual = min(0.02, 2 / sum(self.hidden))
        elif self.features == "crafted":
            # No update magnifies its error below 2 / |x|², and these features keep |x|² <= 7.
            usual = 0.28
        else:
            # The fewer episodes each entry of the table gets, the further each must move it.
            usual = min(max(0.1, 200 * self.inputs / self.episode_count), 0.7)
        return self.rate or max(usual, self.final_rate or 0)

    def last_rate(self, lsb: float) -> float:
        """Return ``final_rate`` with its default filled in, for words of resolution ``lsb``."""
        # Much nearer to the resolution, most updates would round to nothing.
        least = lsb if self.optimizer == "adam" else 16 * lsb
        return self.final_rate or min(max(self.first_rate / 1000, least), self.first_rate)

    @model_validator(mode="after")
    def _check_rates(self) -> Self:
        if self.rate and self.final_rate and self.final_rate > self.rate:
            raise ValueError(f"final_rate is {self.final_rate:g}, above the rate of {self.rate:g}")
        return self


class PredictionDesign(Design):
    prediction: Prediction = Field(default_factory=Prediction)

    @model_validator(mode="before")
    @classmethod
    def _refuse_control_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Format 1 allows a controller's sections to be empty, and a schedule, to no effect."""
        sections = {"learning", *ControlDesign.model_fields} - Design.model_fields.keys()
        tables = {name for name in sections if isinstance(values.get(name), dict)}
        for section in sorted(tables):
            for key in sorted(values[section].keys() - {"schedule"}):
                raise ValueError(
                    f"{section}.{key} is for a controller, but this design has a [prediction] "
                    "section, which holds all of its settings"
                )
        return {name: value for name, value in values.items() if name not in tables}
