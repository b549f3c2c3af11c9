"""Sets up ``golden/prediction.py`` as the twin of a prediction design."""

from golden.prediction import Grid, Predictor, Settings

# The four approximators of docs/prediction.md.
APPROXIMATORS = {
    "linear, crafted": {"prediction.features": "crafted", "prediction.hidden": []},
    "linear, one-hot": {"prediction.features": "one-hot", "prediction.hidden": []},
    "9-32-1": {"prediction.features": "one-hot", "prediction.hidden": [32]},
    "8-64-64-1": {"prediction.features": "crafted", "prediction.hidden": [64, 64]},
}
METHODS = ("td0", "monte-carlo")


def golden_grid(grid, reward_scale=1.0):
    def cell(name):
        row, column = name[1:].split("c")
        return int(row) - 1, int(column) - 1

    return Grid(
        rows=grid.rows,
        columns=grid.columns,
        discount=grid.discount,
        move_reward=grid.move_reward / reward_scale,
        rewards={cell(name): reward / reward_scale for name, reward in grid.rewards.items()},
        terminals=[cell(name) for name in grid.terminals or [f"r{grid.rows}c{grid.columns}"]],
        policy=grid.policy,
    )


def golden_parameters(prediction, weights):
    """Return a model's ``weights`` as golden's matrices and biases."""
    if not prediction.hidden:
        return [weights["layer1_weights"]], []
    matrices, biases = [], []
    for layer in range(1, len(prediction.sizes)):
        matrix = weights[f"layer{layer}_weights"]
        matrices.append(matrix[:, 1:] if layer % 2 else matrix.T)
        biases.append(matrix[:, 0] if layer % 2 else weights[f"layer{layer}_biases"][0])
    return matrices, biases


def golden_predictor(prediction, model):
    """Return a golden predictor with ``model``'s present weights and its schedule of rates."""
    settings = {buffer.name: buffer.initial for buffer in model.kernel.stored()}
    lsb, decays = model.kernel.format.lsb, "decay_wait" in settings
    return Predictor(
        Settings(
            monte_carlo=prediction.method == "monte-carlo",
            activation=prediction.activation,
            optimizer=prediction.optimizer,
            momentum=prediction.momentum,
            least_peak=16 * lsb / settings.get("peak_shrink", [1])[0],
            discount=prediction.grid.discount,
            rate=prediction.first_rate,
            final_rate=prediction.last_rate(lsb),
            decay_every=round(settings["decay_wait"][1] / lsb) + 2 if decays else 0,
            decay=1 - settings["decay_losses"][0] if decays else 1.0,
        ),
        *golden_parameters(prediction, model.weights()),
    )
