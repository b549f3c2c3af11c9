"""Feeds episodes to the model, and reads back what it has learnt."""

import numpy as np

from accel.algorithms.prediction.episodes import Batch, Episodes
from accel.algorithms.prediction.kernel import prediction_kernel
from accel.algorithms.prediction.settings import PredictionDesign
from accel.isa.codes import Flag
from accel.isa.format import Floats, Words
from accel.kernels import checked, faithful
from accel.model import Model
from accel.model.interpreter import Memory, run_step
from accel.support.jit import jit

_FROZEN, _FIRST = int(Flag.FROZEN), int(Flag.FIRST)


class Learner:
    """The model of a prediction design, from the weights that ``seed`` draws."""

    def __init__(self, design: PredictionDesign, seed: int = 0, *, floating: bool = False) -> None:
        kernel = checked(prediction_kernel(design))
        kernel = kernel if floating else faithful(kernel)
        self.episodes = Episodes(design)
        self.model = Model(kernel, seed, floating=floating)
        table = self.episodes.features
        self._features = table.indptr.astype(np.int64), table.indices.astype(np.int64), table.data

    def run(self, batch: Batch) -> Floats:
        """Take a step for each sample, and return the scaled value that each step gave."""
        state = np.zeros(self.model.kernel.state.columns)
        return _run(self.model.arrays, self._features, state, batch)

    def values(self) -> Floats:
        """Return the value of each node in the grid's own units; 0 where there is none to learn."""
        nodes = np.flatnonzero(self.episodes.chain.live)
        values = np.zeros(len(self.episodes.chain.starts))
        queries = Batch(nodes, np.zeros(len(nodes)), np.full(len(nodes), _FROZEN | _FIRST))
        values[nodes] = self.run(queries) * self.episodes.reward_scale
        return values


@jit
def _run(
    arrays: tuple[Words, Memory, Words, Words],
    features: tuple[Words, Words, Floats],
    state: Floats,
    batch: Batch,
) -> Floats:
    code, memory, registers, table = arrays
    starts, positions, amounts = features
    values, value = np.empty(len(batch.nodes)), np.empty(1)
    for step, node in enumerate(batch.nodes):
        for at in range(starts[node], starts[node + 1]):
            state[positions[at]] = amounts[at]
        flags = batch.flags[step]
        run_step(code, memory, registers, table, state, batch.rewards[step], flags, value)
        values[step] = value[0]
        for at in range(starts[node], starts[node + 1]):
            state[positions[at]] = 0.0
    return values
