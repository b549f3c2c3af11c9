"""The replay form on the tasks that others publish: frozen policies, in fixed point.

Run ``make replay``, or ``python -m bench.replay PART ...``; ``race`` takes the Python that has
Stable-Baselines3 from ``SB3_PYTHON``. No setting was chosen on these seeds. Each part prints a
Markdown table for docs/replay.md.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np

import accel
from accel.design import with_settings
from accel.flows.programs import compile_design
from accel.model import Model
from accel.training.rollout import Rollout
from bench.learning import header, model_of, row

SEEDS = range(9000, 9005)
DOUBLE_PENDULUM = "InvertedDoublePendulum-v5"
# The race ends at this mean score, which is looked for after each round over so many episodes.
SOLVED, ROUND_STEPS, EPISODES, MOST_STEPS = 9000, 1000, 10, 50_000


def initialised(plant, learner=None, settings=()):
    with TemporaryDirectory() as folder:
        return accel.init(Path(folder, "design.toml"), plant, settings, learner=learner)


def table(designs):
    header(
        *("task", "learner", "memory", "steps", "median", "worst", "best", "as shipped"),
        *("untrained", "LQR", "Gymnasium's threshold"),
    )
    for task, design in designs:
        runs = accel.train(design, SEEDS, jobs=1).runs
        scores, classical = [run.score for run in runs], [run.baseline_score for run in runs]
        figures = [np.median(scores), min(scores), max(scores)]
        figures += [np.median([run.shipped_score for run in runs])]
        figures += [np.median([run.untrained_score for run in runs])]
        figures += [None if None in classical else np.median(classical)]
        figures += [gymnasium.spec(task).reward_threshold]
        replays = design.learning.replays
        row(
            task,
            "replay" if replays else "online",
            f"{design.replay.memory:,}" if replays else "",
            f"{design.training.steps:,}",
            *("" if each is None else f"{each:,.4g}" for each in figures),
        )


def tasks():
    names = ["InvertedPendulum-v5", DOUBLE_PENDULUM, "Reacher-v5"]
    names += ["MountainCarContinuous-v0", "LunarLanderContinuous-v3"]
    table((task, initialised(f"gym:{task}")) for task in names)


def pendulum():
    table([("Pendulum-v1", initialised("gym:Pendulum-v1", "replay", ["training.steps=5000"]))])


def untried():
    """No setting was chosen with these tasks in view. Their steps are slow, so fewer are scored."""
    fewer = ["training.score_episodes=20", "training.validation_episodes=3"]
    table((task, initialised(f"gym:{task}", None, fewer)) for task in ("Hopper-v5", "Swimmer-v5"))


def triple_link():
    design = initialised("triple-link", "replay", ["training.score_episodes=20"])
    runs = accel.train(design, range(9000, 9020), jobs=1).runs
    long = with_settings(design, {"plant.options.horizon": 600_000})
    held = [
        Rollout.of(long).evaluate(model_of(long, run.seed, run.values), 31, 1).steps[0]
        for run in runs
    ]
    scores = [run.score for run in runs]
    header("steps", "median", "worst", "untrained", "hold for 600,000 steps", "the others")
    row(
        f"{design.training.steps:,}",
        *(f"{each:,.0f}" for each in (np.median(scores), min(scores))),
        f"{np.median([run.untrained_score for run in runs]):.1f}",
        f"{held.count(600_000)} of {len(held)}",
        ", ".join(f"{each:,}" for each in held if each < 600_000),
    )


def time_to_solve(design, seed):
    """Return the steps and the CPU time of learning, the plant's steps included."""
    learner, judge = model_of(design, seed), model_of(design, seed)
    steps, seconds, score = 0, 0.0, -np.inf
    with closing(Rollout.of(design)) as rollout:
        rollout.learn(judge, 0, 1)  # Loads the compiled code.
        while score < SOLVED and steps < MOST_STEPS:
            began = time.process_time()
            rollout.learn(learner, MOST_STEPS * seed + steps, ROUND_STEPS)
            steps, seconds = steps + ROUND_STEPS, seconds + time.process_time() - began
            judge.restore(learner.snapshot())
            score = rollout.evaluate(judge, seed + 1, EPISODES).total.mean()
    return {"steps": steps, "seconds": seconds, "score": score}


def race():
    design = initialised(f"gym:{DOUBLE_PENDULUM}")
    results = {f"accel, seed {seed}": time_to_solve(design, seed) for seed in SEEDS}
    if python := os.environ.get("SB3_PYTHON"):
        terms = map(str, (SEEDS[0], SOLVED, ROUND_STEPS, EPISODES, MOST_STEPS))
        command = [python, Path(__file__).with_name("sac.py"), DOUBLE_PENDULUM, *terms]
        found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        results[f"Stable-Baselines3 {found['version']} SAC, seed {SEEDS[0]}"] = found
    header("learner", "steps", "CPU time, s", "score")
    for name, each in results.items():
        row(name, f"{each['steps']:,}", f"{each['seconds']:.2f}", f"{each['score']:,.0f}")


def speed():
    """Time the model alone, on steps that all learn. The best of several rounds counts."""
    header("networks", "batch", "products in a step", "µs", "G products a second")
    wide = {"network.actor_hidden": [64, 64], "network.critic_hidden": [64, 64]}
    for keys in ({}, wide, wide | {"replay.batch": 128}):
        design = accel.load_design("designs/double-pendulum.toml", keys)
        program = compile_design(design)
        model, rng, times = Model(program.kernel), np.random.default_rng(0), []
        for _ in range(8):
            states, began = rng.normal(size=(200, design.network.states)), time.process_time()
            for state in states:
                model.step(state, -0.1 * state[0] ** 2)
            times.append((time.process_time() - began) / len(states))
            counts = program.counts(model.take_activity()[0])
        products, seconds = (counts["mac"] + counts["mul"]) / len(states), min(times[2:])
        sizes = design.network.actor_hidden, design.network.critic_hidden
        row(
            "{} and {}".format(*sizes),
            design.replay.batch,
            *(f"{each:,.0f}" for each in (products, seconds * 1e6)),
            f"{products / seconds / 1e9:.1f}",
        )


PARTS = {part.__name__: part for part in (tasks, pendulum, untried, triple_link, race, speed)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
