"""The evidence that ``accel init`` and ``accel train`` match the controller that an engineer has.

Run ``make inputs``, or ``python -m bench.inputs PART ... [--seeds A:B] [--plants A:B]``. No setting
was chosen on the default seeds or plants. Each part prints a Markdown table for docs/inputs.md.
The part ``others`` needs gym-electric-motor and pcgym.
"""

import argparse
import shutil
import time
from pathlib import Path

import gymnasium
import numpy as np
from pythonfmu import FmuBuilder

import accel
from bench import foreign
from bench.learning import header, row
from bench.loops import Loop
from tests import model_plants, rigs
from tests.episodes import mean_return, play

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "build" / "inputs"
RIGS = ("Buck", "LoadedMotor", "EncoderServo", "DelayedServo", "SlowOven")
POOR = {
    "sluggish_motor": "LoadedMotor",
    "ringing_motor": "LoadedMotor",
    "sluggish_buck": "Buck",
    "ringing_oven": "SlowOven",
}
AGAINST_CLASSICAL = ("inputs", "classical", "ours", "cost ÷ classical", "worst seed", "start")
AGAINST_CLASSICAL += ("untrained", "verifies")
_LETTERS = {"integrals": "I", "differences": "D", "past_actions": "A", "hold_steps": "H"}


def trained(given, name, plant, settings=(), start_from=None):
    folder = FOLDER / name
    shutil.rmtree(folder, ignore_errors=True)
    design = accel.init(folder / "design.toml", plant, settings)
    return accel.train(design, given.seeds, output=folder, start_from=start_from, jobs=given.jobs)


def verifies(training):
    checkpoint = training.runs[0].checkpoint
    design = accel.load_design(checkpoint.with_name("design.toml"))
    return "yes" if accel.verify(design, checkpoint=checkpoint, steps=40).passed else "**no**"


def inputs_of(training):
    chosen = training.design.inputs.model_dump(include=set(_LETTERS), exclude_defaults=True)
    counts = {key: len(each) if key == "integrals" else each for key, each in chosen.items()}
    return " ".join(f"{_LETTERS[key]}{count}" for key, count in counts.items()) or "none"


def against(training, plant, new_controller):
    """Return the cells of ``AGAINST_CLASSICAL``, and each seed's ratio. The starts are the same."""
    runs, count = training.runs, training.design.training.score_episodes
    theirs = np.array(
        [
            mean_return(plant, new_controller, range(run.score_seed, run.score_seed + count))
            for run in runs
        ]
    )
    ours, start, untrained = (
        np.array([getattr(run, key) for run in runs], float) / theirs
        for key in ("score", "start_score", "untrained_score")
    )
    cells = [inputs_of(training), f"{np.median(theirs):.4g}", f"{training.score:.4g}"]
    cells += [f"{each:.3f}" for each in (np.median(ours), ours.max(), np.median(start))]
    return [*cells, f"{np.median(untrained):.3g}", verifies(training)], ours


def lasting_error(plant, run):
    """Return the largest share of the set-point that is missed, just before each one's end."""
    policy = accel.load_policy(run.checkpoint)
    seen = np.array([play(plant, policy, run.score_seed + at).observations for at in range(20)])
    if isinstance(plant, rigs.LoadedMotor):
        return np.abs(seen[:, -10:, 0]).max() / 80
    settled = seen.reshape(len(seen), 3, 100, 3)[:, :, -10:]
    return np.abs(settled[..., 1] / settled[..., 2] - 1).max()


def textbook(given):
    header("plant", *AGAINST_CLASSICAL)
    errors = {}
    for name in given.only or RIGS:
        plant, training = getattr(rigs, name)(), trained(given, name, f"{rigs.__file__}:{name}")
        row(name, *against(training, plant, plant.classical)[0])
        if name in ("Buck", "LoadedMotor"):
            errors[name] = [lasting_error(plant, run) for run in training.runs]
    header("plant", "lasting error: median seed", "worst seed")
    for name, each in errors.items():
        row(name, f"{np.median(each):.3%}", f"{max(each):.3%}")


def late_error(plant, run):
    """Return the output's r.m.s. late in a run of ten episodes' length with a constant load."""
    policy, observation, outputs = accel.load_policy(run.checkpoint), plant.reset(seed=0)[0], []
    plant.loads = np.full(2000, plant.loads[0])
    plant.errors = plant.noise * np.random.default_rng(0).normal(size=2001)
    policy.reset()
    for _ in range(2000):
        observation = plant.step(policy(observation))[0]
        outputs.append(plant.c @ plant.x)
    return np.sqrt(np.mean(np.square(outputs[-500:])))


def loops(given):
    header("plant", "order", "delay", "form", *AGAINST_CLASSICAL, "late error")
    medians = []
    for number in given.plants:
        plant, options = Loop(number), {"plant.options.number": number}
        training = trained(given, f"loop-{number}", f"{ROOT}/bench/loops.py:Loop", options)
        cells, ratios = against(training, plant, plant.classical)
        late = max(late_error(plant, run) for run in training.runs)
        row(number, plant.order, plant.delay, plant.form, *cells, f"{late:.3f}")
        medians.append(np.median(ratios))
    print(f"\n{np.sum(np.array(medians) <= 1.1)} of {len(medians)} are within 1.1 times the PID.")


def others(given):
    header("plant", *AGAINST_CLASSICAL)
    given = argparse.Namespace(**vars(given) | {"seeds": given.seeds[:3]})
    for make in foreign.LOOPS:
        if make.__name__ in (given.only or [make.__name__]):
            training = trained(given, make.__name__, f"{foreign.__file__}:{make.__name__}")
            row(make.__name__, *against(training, make(), foreign.best_pi(make))[0])


def acrobot(given):
    header("steps", "median score", "worst seed", "untrained", "verifies")
    training = trained(given, "acrobot", "gym:Acrobot-v1")
    scores = training.score, min(run.score for run in training.runs), training.untrained_score
    row(f"{training.design.training.steps:,}", *(f"{x:.1f}" for x in scores), verifies(training))


def forms(given):
    header("the motor as", "inputs", "median score", "worst seed", "untrained", "verifies")
    FOLDER.mkdir(parents=True, exist_ok=True)
    fmu = FmuBuilder.build_FMU(ROOT / "tests" / "fmu_motor.py", FOLDER / "motor.fmu")
    plants = {
        "a Gymnasium class": (f"{model_plants.__file__}:Motor", {}),
        "a transfer function": (f"{model_plants.__file__}:transfer", model_plants.task()),
        "an FMU": (str(fmu), model_plants.task("volts", "speed")),
    }
    for form, (plant, settings) in plants.items():
        training = trained(given, form.split()[1], plant, settings)
        scores = training.score, min(run.score for run in training.runs), training.untrained_score
        row(form, inputs_of(training), *(f"{x:.4g}" for x in scores), verifies(training))


def start(given):
    header(
        *("plant", "PI", "its score", "ours", "cost ÷ the PI's", "worst seed"),
        *("worst round of any seed", "verifies"),
    )
    for controller in given.only or POOR:
        name, theirs = POOR[controller], f"{ROOT}/tests/controllers.py:{controller}"
        training = trained(given, controller, f"{rigs.__file__}:{name}", start_from=theirs)
        ratios = [run.score / run.baseline_score for run in training.runs]
        worst = max(run.worst_validation / run.baseline_validation for run in training.runs)
        row(
            *(name, controller.split("_")[0]),
            *(f"{each:.4g}" for each in (training.baseline_score, training.score)),
            *(f"{each:.3f}" for each in (np.median(ratios), max(ratios), worst)),
            verifies(training),
        )


class _Counted(gymnasium.Wrapper):
    steps = 0

    def step(self, action):
        _Counted.steps += 1
        return self.env.step(action)


def waiting(_):
    """How long ``init`` takes, and would take if each of the plant's steps took 50 µs more."""
    header("plant", "steps", "CPU seconds", "with 50 µs more a step")
    plants = {name: getattr(rigs, name) for name in RIGS} | {"Loop": Loop}
    for name, make in plants.items():
        gymnasium.register(f"{name}-v0", lambda make=make: _Counted(make()))
        _Counted.steps, began = 0, time.process_time()
        accel.init(FOLDER / f"{name}.toml", f"gym:{name}-v0", force=True)
        seconds = time.process_time() - began
        row(
            name, f"{_Counted.steps:,}", f"{seconds:.1f}", f"{seconds + 50e-6 * _Counted.steps:.1f}"
        )


def main():
    def span(text):
        return range(*map(int, text.split(":")))

    usual = (textbook, loops, acrobot, forms, start, waiting)
    parts = {part.__name__: part for part in (*usual, others)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[part.__name__ for part in usual])
    parser.add_argument("--seeds", type=span, default="8000:8010")
    parser.add_argument("--plants", type=span, default="8000:8030")
    parser.add_argument("--only", action="append", help="one row of the table")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    for name in given.parts:
        parts[name](given)


if __name__ == "__main__":
    main()
