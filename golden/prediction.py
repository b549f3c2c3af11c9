"""Value prediction: a grid world, a multi-layer perceptron, and TD(0) or Monte Carlo targets.

value    h0 = x     hk = σ(Wk hk−1 + bk)     V = w · h + b
target   TD(0): y = r + γ V(x'), or r at the episode's end     Monte Carlo: y = G = r + γ G'
update   θ += α (y − V(x)) ∇V(x), with y held fixed
"""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np

from golden.activations import ACTIVATIONS, Array
from golden.optimisers import Adamax

MOVES = {"right": (0, 1), "down": (1, 0), "left": (0, -1), "up": (-1, 0)}

Cell = tuple[int, int]
# The features of each state that an episode left, with the reward for leaving it.
Episode = list[tuple[Array, float]]


@dataclass(frozen=True, kw_only=True)
class Grid:
    """Cells are (row, column), from 0. ``rewards`` come on top of ``move_reward``, on arrival."""

    rows: int
    columns: int
    discount: float
    move_reward: float
    rewards: dict[Cell, float]
    terminals: list[Cell]
    policy: dict[str, float]

    @property
    def cells(self) -> list[Cell]:
        return [(row, column) for row in range(self.rows) for column in range(self.columns)]

    def moves(self, cell: Cell) -> Iterator[tuple[str, float, Cell, float]]:
        """Yield each move from ``cell``: its name, probability, destination and reward."""
        legal = {}
        for move, odds in self.policy.items():
            row, column = cell[0] + MOVES[move][0], cell[1] + MOVES[move][1]
            inside = 0 <= row < self.rows and 0 <= column < self.columns
            if odds and inside and cell not in self.terminals:
                legal[move] = row, column
        total = sum(self.policy[move] for move in legal)
        for move, to in legal.items():
            yield move, self.policy[move] / total, to, self.move_reward + self.rewards.get(to, 0)

    def exact_values(self) -> dict[Cell, float]:
        """Solve the Bellman equations, V(s) = Σ π(a | s) (r + γ V(s'))."""
        index = {cell: at for at, cell in enumerate(self.cells)}
        system, expected_reward = np.eye(len(index)), np.zeros(len(index))
        for cell, at in index.items():
            for _, probability, to, reward in self.moves(cell):
                system[at, index[to]] -= self.discount * probability
                expected_reward[at] += probability * reward
        return dict(zip(index, np.linalg.solve(system, expected_reward), strict=True))

    def features(self, cell: Cell, crafted: bool) -> Array:
        if not crafted:
            return np.array([other == cell for other in self.cells], float)
        r, c = cell[0] / max(self.rows - 1, 1), cell[1] / max(self.columns - 1, 1)
        flags = [cell == other for other in sorted(self.rewards) if other not in self.terminals]
        return np.array([1, r, c, r * c, r * r, c * c, *flags])

    def episodes(self, start: Cell, crafted: bool, random: Random) -> Iterator[Episode]:
        features = {cell: self.features(cell, crafted) for cell in self.cells}
        moves = {cell: list(self.moves(cell)) for cell in self.cells}
        while True:
            cell, episode = start, []
            while moves[cell]:
                ((_, _, to, reward),) = random.choices(moves[cell], [m[1] for m in moves[cell]])
                episode.append((features[cell], reward))
                cell = to
            yield episode


@dataclass(frozen=True, kw_only=True)
class Settings:
    monte_carlo: bool
    activation: str
    optimizer: str
    momentum: float
    discount: float
    rate: float
    final_rate: float
    decay_every: int
    """Episodes between two multiplications of the rate by ``decay``; 0 for none."""
    decay: float
    least_peak: float = 2**-14
    """See ``Adamax``."""


class Predictor:
    """``weights`` have a row for each output. A linear approximator has no ``biases``."""

    def __init__(self, settings: Settings, weights: list[Array], biases: list[Array]) -> None:
        self.settings, self.rate = settings, settings.rate
        self.sigma, self.slope = ACTIVATIONS[settings.activation]
        self.weights, self.biases = [w.copy() for w in weights], [b.copy() for b in biases]
        self.parameters = self.weights + self.biases
        self.means = [np.zeros_like(each) for each in self.parameters]
        self.adamax = [Adamax(each, settings.least_peak, 2048) for each in self.parameters]
        self.episodes = 0

    def forward(self, x: Array) -> list[Array]:
        """Return ``x`` and each layer's output; the last is V."""
        h = [x]
        for k, w in enumerate(self.weights):
            sums = w @ h[k] + self.biases[k] if self.biases else w @ h[k]
            h.append(sums if k == len(self.weights) - 1 else self.sigma(sums))
        return h

    def value(self, x: Array) -> float:
        return float(self.forward(x)[-1][0])

    def descent(self, x: Array, y: float) -> list[Array]:
        """Return (y − V) ∇V for each of ``parameters``."""
        h = self.forward(x)
        deltas = [y - h[-1]]
        for k in range(len(self.weights) - 1, 0, -1):
            deltas.insert(0, (deltas[0] @ self.weights[k]) * self.slope(h[k]))
        for_weights = [np.outer(delta, h[k]) for k, delta in enumerate(deltas)]
        return for_weights + deltas[: len(self.biases)]

    def update(self, x: Array, y: float) -> None:
        s = self.settings
        for k, g in enumerate(self.descent(x, y)):
            if s.optimizer == "momentum":
                g = self.means[k] = s.momentum * self.means[k] + (1 - s.momentum) * g
            elif s.optimizer == "adam":
                g = self.adamax[k].direction(g)
            self.parameters[k] += self.rate * g

    def learn(self, episode: Episode) -> None:
        s = self.settings
        self.episodes += 1
        if s.decay_every and self.episodes % s.decay_every == 0:
            self.rate = max(self.rate * s.decay, s.final_rate)
        if s.monte_carlo:
            g = 0.0
            for x, reward in reversed(episode):
                g = reward + s.discount * g
                self.update(x, g)
        else:
            for t, (x, reward) in enumerate(episode, 1):
                future = self.value(episode[t][0]) if t < len(episode) else 0.0
                self.update(x, reward + s.discount * future)
