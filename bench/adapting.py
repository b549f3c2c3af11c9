"""The evidence that a chip can be left on: ``accel train``, then ``accel simulate``.

Run ``make adapting``, or ``python -m bench.adapting PART ... [--seeds A:B]``. No setting was chosen
on the default seeds. Each part prints a Markdown table for docs/adapting.md.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import accel
from accel.design import algorithm_of, with_settings
from accel.model import Model
from accel.plants.length import Length
from accel.training.rollout import Rollout
from bench.learning import header, row

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "build" / "adapting"
MAGLEV, RIGS = f"{ROOT}/examples/maglev.py:Maglev", f"{ROOT}/tests/rigs.py"
# The tutorial's small design.
SMALL = {"hardware.word_bits": 18, "network.critic_hidden": 8, "hardware.lanes": 1}
PLANTS = {
    "maglev": (MAGLEV, {}),
    "maglev, small": (MAGLEV, SMALL),
    **{name: (name, {}) for name in ("cartpole", "ball-beam", "dc-motor")},
    **{
        name: (f"{RIGS}:{name}", {})
        for name in ("Buck", "LoadedMotor", "EncoderServo", "DelayedServo", "SlowOven", "Servo")
    },
    "Room": (f"{ROOT}/tests/awkward_plants.py:Room", {}),
}
# The plant, its option, and that option's value before and after.
CHANGES = {
    "the motor's load doubles": ("dc-motor", "load", 0.15, 0.3),
    "the ball is 15% heavier": ("maglev", "mass", 1.0, 1.15),
    "the buck's supply drops 20%": ("Buck", "supply_volts", 24.0, 19.2),
    "the servo's actuator gains an offset of 0.2": ("Servo", "offset", 0.0, 0.2),
    "outside the room it gets 10 K colder": ("Room", "outside_kelvin", 280.0, 270.0),
}
BEFORE_STEPS, ALLOWED_STEPS, AFTER_STEPS = 2000, 30_000, 10_000


def design_of(name, options=None):
    """Return what ``accel init`` writes, with only the unused scoring cut short."""
    plant, keys = PLANTS[name]
    path = FOLDER / f"{name} {options or ''}".strip() / "design.toml"
    if not path.exists():
        few = {"training.score_episodes": 2, "plant.options": options or {}}
        accel.init(path, plant, keys | few)
    return accel.load_design(path)


def trained(design, seed):
    folder = design.folder / str(seed)
    if not (folder / "done").exists():
        accel.train(design, [seed], output=folder, jobs=1)
        (folder / "done").touch()
    return folder / f"seed-{seed}.npz"


def simulated(design, seed, steps, changes=None, settings=()):
    checkpoint = trained(design, seed)
    design = with_settings(design, settings)
    return accel.simulate(design, checkpoint=checkpoint, steps=steps, seed=seed, changes=changes)


def closed_gap(design, retrained, option, values, seed):
    """Return the share of the gap that is closed after the last of ``values``, and the failures."""
    span = ALLOWED_STEPS + AFTER_STEPS
    last = BEFORE_STEPS + span * (len(values) - 1)
    changes = {BEFORE_STEPS + span * at: {option: value} for at, value in enumerate(values)}
    # A change too small to matter, to start the stretch that is measured.
    mark = {last + ALLOWED_STEPS: {option: values[-1] * (1 + 1e-9)}}
    run = simulated(design, seed, last + span, changes | mark)
    best = simulated(retrained, seed, last + span, mark, {"deploy.mode": "frozen"}).stretches[-1]
    after = run.stretches[-1]
    share = (after.score - after.frozen_score) / (best.score - after.frozen_score)
    # If retraining is no better than the frozen policy, there is no gap to close.
    return share if best.score > after.frozen_score else np.nan, after.cost_ratio, run


def quiet(each_seed, names):
    header("plant", "failures", "frozen", "cost ÷ frozen: median", "worst", "seeds that woke")
    for name in names or list(PLANTS)[:-2]:
        runs = each_seed(partial(simulated, design_of(name), steps=1_000_000))
        ratios = [run.cost_ratio for run in runs]
        row(
            name,
            *(sum(getattr(run, key) for run in runs) for key in ("failures", "frozen_failures")),
            *(f"{figure(ratios):.3f}" for figure in (np.median, max)),
            sum(run.wakes > 0 for run in runs),
        )


def changes(each_seed, names, repeated=False):
    header(
        "change",
        "seeds that close 80%",
        "gap closed: median",
        "least",
        "cost ÷ frozen: median",
        "worst",
        "failures",
        "frozen",
    )
    for title, (name, option, usual, value) in CHANGES.items():
        if names and name not in names:
            continue
        shares = (1, -0.5, 0.5, 0, 1, -1, 0.7, -0.3, 0, 1) if repeated else (1,)
        values = [usual + share * (value - usual) for share in shares]
        designs = design_of(name), design_of(name, {option: value})
        closed, ratios, runs = zip(
            *each_seed(partial(closed_gap, *designs, option, values)), strict=True
        )
        gaps = np.count_nonzero(~np.isnan(closed))
        row(
            title,
            f"{np.count_nonzero(np.array(closed) >= 0.8)} of {gaps}",
            *(f"{figure(closed):.2f}" for figure in (np.nanmedian, np.nanmin)),
            *(f"{figure(ratios):.2f}" for figure in (np.median, max)),
            *(sum(getattr(run, key) for run in runs) for key in ("failures", "frozen_failures")),
        )


def wear(each_seed, names):
    """The same, as the last of ten changes in a row."""
    changes(each_seed, names, repeated=True)


def sabotaged(design, endless, flipped, seed):
    """Wake the supervisor, with rates 100 times too high or the reward negated."""
    learning, checkpoint = design.learning, trained(design, seed)
    rates = {
        f"learning.{key}": 100 * getattr(learning, key) for key in ("critic_rate", "actor_rate")
    }
    keys = {"deploy.usual_cost": -design.plant.reward_scale} | ({} if flipped else rates)
    fit = algorithm_of(with_settings(design, keys)).fit(checkpoint)
    model = Model(algorithm_of(fit.design).whole_kernel(), seed)
    model.restore(fit.start)
    scaling = replace(fit.scaling, reward_scale=fit.scaling.reward_scale * (-1 if flipped else 1))
    if endless:
        # As shipped, it gives up and goes quiet after four attempts.
        model.restore({"least_boldness": -np.ones((1, 1)), "caution": np.ones((1, 1))})
    with closing(Rollout(fit.design, scaling, Length(1, 1))) as rollout:
        run = rollout.recorder(model, seed, frozen=False, timeless=True)
        return sum(int(run(4000).terminated.sum()) for _ in range(50))


def sabotage(each_seed, names, endless=False):
    header("plant", "seeds that never fail: rates × 100", "reward's sign flipped")
    for name in names or ("maglev", "maglev, small", "cartpole", "ball-beam"):
        work = partial(sabotaged, design_of(name), endless)
        row(name, *(each_seed(partial(work, flipped)).count(0) for flipped in (False, True)))


def endless_sabotage(each_seed, names):
    """The same, with a supervisor that never gives up."""
    sabotage(each_seed, names, endless=True)


def main():
    parts = {part.__name__: part for part in (quiet, changes, wear, sabotage, endless_sabotage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", default="7000:7010")
    parser.add_argument("--plant", action="append")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    seeds = range(*map(int, given.seeds.split(":")))
    with ProcessPoolExecutor(given.jobs) as pool:
        for name in given.parts:
            parts[name](lambda work: list(pool.map(work, seeds)), given.plant)


if __name__ == "__main__":
    main()
