"""Value prediction: errors over 11 seeds, and the model's speed against ``golden/``.

Run ``python -m bench.prediction [accuracy] [speed]``; by default both.
"""

import sys
import time
from itertools import islice
from random import Random

import numpy as np

import accel
from accel.algorithms.prediction.learner import Learner
from accel.design import load_design
from tests.prediction_oracle import APPROXIMATORS, METHODS, golden_grid, golden_predictor

SEEDS = range(11)
TIMING_ROUNDS = 3
VARIANTS = {
    "TD(0)": {},
    "Monte Carlo": {"prediction.method": "monte-carlo"},
    "momentum": {"prediction.optimizer": "momentum"},
    "Adamax": {"prediction.optimizer": "adam"},
}


def errors(source, settings):
    design = load_design(source, settings)
    results = [accel.predict(design, seed=seed) for seed in SEEDS]
    largest = [result.max_error for result in results]
    untrained = np.median([result.untrained_max_error for result in results])
    return f"median {np.median(largest):.3f}  worst {max(largest):.3f}  untrained {untrained:.2f}"


def accuracy():
    print(f"Largest error over seeds {SEEDS[0]} to {SEEDS[-1]}")
    for name, approximator in APPROXIMATORS.items():
        for variant, settings in VARIANTS.items():
            print(f"{name:16} {variant:12} {errors('gridworld', approximator | settings)}")
    for method in METHODS:
        figures = errors("examples/grid10.toml", {"prediction.method": method})
        print(f"{'10 × 10':16} {method:12} {figures}")


def speed():
    """Time whole runs. Golden gets its episodes for free; ``predict`` draws its own and solves."""
    print(f"8-64-64-1, 40,000 episodes: least CPU time of {TIMING_ROUNDS} rounds")
    for method in METHODS:
        design = load_design(
            "gridworld", APPROXIMATORS["8-64-64-1"] | {"prediction.method": method}
        )
        prediction, learner = design.prediction, Learner(design, floating=True)
        grid = golden_grid(prediction.grid, learner.episodes.reward_scale)
        episodes = list(islice(grid.episodes((0, 0), True, Random(0)), prediction.episode_count))
        accel.predict(design)
        ours, theirs = [], []
        for _ in range(TIMING_ROUNDS):
            twin = golden_predictor(prediction, learner.model)
            start = time.process_time()
            for episode in episodes:
                twin.learn(episode)
            middle = time.process_time()
            result = accel.predict(design)
            ours.append(time.process_time() - middle)
            theirs.append(middle - start)
        golden_error = learner.episodes.reward_scale * max(
            abs(twin.value(grid.features(cell, True)) - exact)
            for cell, exact in grid.exact_values().items()
            if cell not in grid.terminals
        )
        print(
            f"{method:12} golden {min(theirs):.2f} s (error {golden_error:.3f})  "
            f"fixed-point model {min(ours):.2f} s (error {result.max_error:.3f})  "
            f"ratio {min(theirs) / min(ours):.1f}"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("accuracy", "speed"):
        {"accuracy": accuracy, "speed": speed}[part]()
