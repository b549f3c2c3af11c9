"""``accel.verify`` on the benchmark shapes, on awkward ones and on every preset."""

from itertools import product

import pytest

import accel
from accel.algorithms.adhdp.settings import SCHEDULES
from accel.design import load_design, preset_names, with_settings
from accel.flows.bundle.shipment import Shipment
from accel.support.tools import find_tool
from sim.coverage import loop_bins
from sim.random_designs import FORMS
from sim.slices import sliced
from tests.strategies import shape

# Thresholds and rates at which random samples skip each loop, leave it early and reach its cap.
ALL_EXITS = {
    "learning.objective": "target",
    "learning.critic_iterations": 3,
    "learning.actor_iterations": 3,
    "learning.critic_threshold": 0.02,
    "learning.actor_threshold": 0.02,
    "learning.critic_rate": 0.1,
    "learning.actor_rate": 0.3,
    "learning.output_weight_range": 1.0,
}


def sizes(states, actions, actor, critic, **hardware):
    network = {"states": states, "actions": actions, "actor_hidden": actor, "critic_hidden": critic}
    return {f"network.{key}": value for key, value in network.items()} | {
        f"hardware.{key}": value for key, value in hardware.items()
    }


AWKWARD = {
    "sizes of 1": sizes(1, 1, 1, 1, lanes=2),
    "lanes ± 1": sizes(3, 1, 3, 5, lanes=4),
    "primes": sizes(5, 2, 11, 13, lanes=7),
    "3 actions": sizes(4, 3, 6, 6, lanes=2),
    "1 lane": sizes(3, 1, 4, 5, lanes=1),
    "12-bit words": sizes(4, 1, 6, 6, lanes=3, word_bits=12, frac_bits=8),
}
QUICK_PRESETS = ("cartpole", "cartpole-classic", "gridworld")
ALGORITHMS = list(product(SCHEDULES, FORMS))


def exact(design, **options):
    result = accel.verify(design, **options)
    assert result.passed, str(result)
    assert result.mismatches == 0 and result.steps == options["steps"]
    assert result.measured == result.predicted and result.cycles_measured > 0
    return result


@pytest.mark.parametrize(
    ("name", "schedule", "form"),
    sliced([(name, *algorithm) for name in ("small", "medium") for algorithm in ALGORITHMS], 1),
)
def test_benchmark_shape(name, schedule, form):
    design = shape(name, learning__schedule=schedule, learning__form=form)
    result = exact(design, steps=2)
    assert result.measured["critic_iterations"] > 0 and result.measured["actor_iterations"] > 0


@pytest.mark.parametrize(
    ("name", "schedule", "form"),
    sliced([("small", *ALGORITHMS[0]), *(("medium", *each) for each in ALGORITHMS)], 1),
)
def test_worst_case_takes_the_cycles_that_cost_reports(name, schedule, form):
    design = shape(name, learning__schedule=schedule, learning__form=form)
    result = exact(design, steps=2, worst_case=True)
    assert result.loops["critic"]["at_cap"] == result.loops["actor"]["at_cap"] == 2
    assert result.cycles_measured == 2 * accel.cost(design, compare=False).worst.cycles


# Each awkward shape and each algorithm comes once in the quick slice.
@pytest.mark.parametrize(
    ("name", "schedule", "form"),
    sliced(
        [
            (name, *ALGORITHMS[(at + turn) % len(ALGORITHMS)])
            for turn in range(len(ALGORITHMS))
            for at, name in enumerate(AWKWARD)
        ],
        len(AWKWARD),
    ),
)
def test_awkward_shape(name, schedule, form):
    design = shape("small", learning__schedule=schedule, learning__form=form)
    exact(with_settings(design, AWKWARD[name] | ALL_EXITS), steps=8)


# Each schedule, form and depth comes at least once in the quick slice.
DEEP = [
    (hidden, SCHEDULES[(at + turn) % 3], FORMS[(at + turn // 3) % 2])
    for turn in range(6)
    for at, hidden in enumerate([[5, 3], [4, 9, 3], [9, 2]])
]


@pytest.mark.parametrize(("hidden", "schedule", "form"), sliced(DEEP, 1), ids=str)
def test_deep_networks(hidden, schedule, form):
    design = shape("small", learning__schedule=schedule, learning__form=form)
    result = exact(with_settings(design, sizes(3, 2, hidden, hidden, lanes=4) | ALL_EXITS), steps=5)
    assert result.measured["critic_iterations"] > 0 and result.measured["actor_iterations"] > 0


@pytest.mark.parametrize(("schedule", "form"), sliced(ALGORITHMS[::-1], 1))
def test_each_loop_is_skipped_left_early_and_run_to_its_cap(schedule, form, cover):
    design = shape("small", learning__schedule=schedule, learning__form=form)
    result = exact(with_settings(design, ALL_EXITS), steps=24)
    for loop in ("critic", "actor"):
        assert all(result.loops[loop].values()), result.loops
    cover(loop_bins(design, result.loops))


@pytest.mark.parametrize(
    ("preset", "steps"),
    sliced(product(sorted(preset_names(), key=QUICK_PRESETS.__contains__)[::-1], [6]), 3)
    + sliced(product(preset_names(), [120]), 0),
)
def test_preset_in_closed_loop(preset, steps):
    # Episodes are cut short, so that a few steps cross the end of one.
    design = load_design(preset)
    if hasattr(design, "plant") and steps < 10:
        design = with_settings(design, {"training.episode_steps": 3})
    assert exact(design, steps=steps).source != "random samples"


@pytest.mark.regress
@pytest.mark.skipif(not find_tool("verilator"), reason="run `accel doctor --fetch verilator`")
def test_verilator_agrees():
    exact(load_design("cartpole"), steps=40, sim="verilator")


@pytest.mark.regress
def test_compiled_simulator_runs_long():
    result = exact(load_design("cartpole"), steps=1000, sim="compiled")
    assert result.loops["critic"]["skipped"] > 1, "no episode ended"


@pytest.mark.regress
def test_a_whole_training_run_ends_with_the_models_weights():
    design = load_design("cartpole")
    result = exact(design, steps=max(design.training.steps, 100_000), sim="compiled")
    assert result.measured["weight_writes"] > result.steps


@pytest.mark.regress
@pytest.mark.parametrize("name", ["large", "huge"])
def test_large_shapes_in_the_worst_case(name):
    exact(shape(name), steps=2, worst_case=True, sim="compiled")


def test_a_checkpoint_is_a_warm_start(tmp_path, monkeypatch):
    brief = {"training.steps": 2000, "training.score_episodes": 2}
    design = load_design("cartpole", brief | {"deploy.mode": "frozen"})
    (run,) = accel.train(design, seeds=1, output=tmp_path, jobs=1).runs
    load, loaded = Shipment.load, {}

    def load_and_read_back(shipment, bus):
        driver = load(shipment, bus)
        loaded.update({name: driver.to_floats(words) for name, words in driver.weights().items()})
        return driver

    monkeypatch.setattr(Shipment, "load", load_and_read_back)
    exact(design, steps=3, checkpoint=run.checkpoint)
    trained = [name for name in run.values if name.endswith("weights")]
    assert trained and all((run.values[name] == loaded[name]).all() for name in trained)
