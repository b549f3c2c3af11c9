"""What the approximator is told about a cell."""

import numpy as np
from scipy import sparse

from accel.algorithms.prediction.settings import Prediction


def feature_table(prediction: Prediction) -> sparse.csr_array:
    """Return a row of ``prediction.inputs`` features for each node of the design's chain."""
    grid = prediction.grid
    table = sparse.eye_array(grid.cells, format="csr")
    if prediction.features == "crafted":
        row, column = np.divmod(np.arange(grid.cells), grid.columns)
        r, c = row / max(grid.rows - 1, 1), column / max(grid.columns - 1, 1)
        polynomial = np.column_stack([np.ones(grid.cells), r, c, r * c, r * r, c * c])
        table = sparse.hstack([sparse.csr_array(polynomial), table[:, grid.marked_cells]])
    moves = len(grid.moves) if prediction.values == "action" else 1
    return sparse.csr_array(sparse.kron(table, sparse.eye_array(moves)))


def feature_names(prediction: Prediction) -> list[str]:
    """Return a name for each column of ``feature_table``."""
    grid = prediction.grid
    names = [grid.name(cell) for cell in range(grid.cells)]
    if prediction.features == "crafted":
        names = ["1", "r", "c", "rc", "r²", "c²", *(names[cell] for cell in grid.marked_cells)]
    if prediction.values == "state":
        return names
    return [f"{name} {move}" for name in names for move in grid.moves]
