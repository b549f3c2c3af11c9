"""``accel init``, ``train`` and ``tune``, and checkpoints."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import solve_discrete_are

import accel
from accel import AccelError
from accel.cli import main
from accel.design import with_settings
from accel.kernels import build_kernel
from accel.model import Model
from accel.plants import CartPole, ClosedLoop
from accel.training import checkpoint, load_checkpoint, warm_start
from accel.training.rollout import Rollout
from accel.training.summary import summarise
from tests.learning_plants import Spring
from tests.strategies import examples

FILE = Path(__file__).parent / "learning_plants.py"
QUICK = {
    "training.steps": 1500,
    "training.round_steps": 500,
    "training.validation_episodes": 2,
    "training.score_episodes": 10,
    "training.score_steps": 100,
}


def quick(design="cartpole", **keys):
    design = accel.load_design(design) if isinstance(design, str) else design
    return with_settings(design, QUICK | {key.replace("__", "."): v for key, v in keys.items()})


def same(one, other):
    """Whether two runs agree in every result and in every bit of the controller."""
    bits = all(np.array_equal(values, other.values[name]) for name, values in one.values.items())
    return bits and replace(one, checkpoint=None) == replace(other, checkpoint=None)


@pytest.fixture(scope="module")
def spring(tmp_path_factory):
    return accel.init(tmp_path_factory.mktemp("spring") / "spring.toml", f"{FILE}:Spring")


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    return accel.train("cartpole", [77], output=tmp_path_factory.mktemp("cartpole")).runs[0]


def test_loaded_cartpole_policy_balances_the_real_plant(cartpole):
    assert cartpole.learnt and cartpole.held >= 0.9 and cartpole.untrained_held == 0
    assert cartpole.score_interval[0] < cartpole.score < cartpole.score_interval[1]
    policy, plant = accel.load_policy(cartpole.checkpoint), CartPole()
    observation, _ = plant.reset(seed=123)
    for _ in range(1000):
        observation, _, terminated, *_ = plant.step(policy(observation))
        assert not terminated
    with pytest.raises(AccelError, match="4 values, not 2"):
        policy([0, 0])
    with pytest.raises(AccelError, match="not finite"):
        policy([np.nan] * 4)


def test_init_and_train_reach_the_lqr_optimum_with_wild_units_and_no_bounds(spring, tmp_path):
    run = accel.train(with_settings(spring, {"training.steps": 40_000}), 1, output=tmp_path).runs[0]
    policy, plant, discount = accel.load_policy(run.checkpoint), Spring(), spring.learning.discount
    root = discount**0.5
    value = solve_discrete_are(root * plant.A, root * plant.B[:, None], np.eye(2), [[0.5]])
    cost = optimum = 0
    for seed in range(30):
        observation, _ = plant.reset(seed=seed)
        optimum += 1000 * plant.x @ value @ plant.x
        for step in range(100):
            observation, reward, *_ = plant.step(policy(observation))
            cost -= discount**step * reward
    assert 0.999 < cost / optimum < 1.05
    assert run.learnt and np.isfinite(run.untrained_score)


def test_init_and_train_reach_a_distant_set_point(tmp_path):
    design = accel.init(tmp_path / "oven.toml", f"{FILE}:Oven", ["training.steps=30000"])
    run = accel.train(design, 1).runs[0]
    assert run.learnt and run.score > run.untrained_score / 2


def test_learning_recovers_from_a_doubled_load_where_frozen_does_not(tmp_path):
    before = accel.train("dc-motor", [3], output=tmp_path).runs[0]
    heavier = accel.load_design("dc-motor", {"plant.options.load": 0.3, "training.steps": 10_000})
    after = accel.train(heavier, [3], start_from=before.checkpoint).runs[0]
    assert after.untrained_score < 3 * before.score < 2 * after.score


def test_a_discrete_policy_answers_in_its_space(tmp_path):
    design = quick(accel.init(tmp_path / "design.toml", f"{FILE}:Countdown"))
    run = accel.train(design, 1, output=tmp_path).runs[0]
    assert run.score == 3 and not run.learnt
    assert accel.load_policy(run.checkpoint)(np.ones((2, 2))) in (4, 5)


def test_compiled_and_python_loops_and_closed_loop_agree(tmp_path):
    # One fixed start, as the three draw their starts differently.
    design = quick(plant__options__start=0.0)
    (tmp_path / "wrapped.py").write_text("from accel.plants import CartPole")
    wrapped = with_settings(design, {"plant.name": f"{tmp_path}/wrapped.py:CartPole"})
    models = [Model(build_kernel(design), 5) for _ in range(3)]
    for each, model in zip((design, wrapped), models, strict=False):
        Rollout.of(each).learn(model, 0, 400)
    loop, steps = ClosedLoop(design), 0
    while steps < 400:
        steps += not loop.sample.first
        loop.apply(models[2].step(*loop.sample))
    for model in models[1:]:
        np.testing.assert_equal(model.snapshot(), models[0].snapshot())


@settings(max_examples=examples(6), deadline=None, derandomize=True)
@given(st.integers(1, 1500), st.booleans())
def test_resuming_is_bit_identical(tmp_path_factory, stop, floating):
    folder, design = tmp_path_factory.mktemp("resume"), quick(learning__decay_every=300)
    unbroken = accel.train(design, [4], floating=floating).runs[0]
    accel.train(
        with_settings(design, {"training.steps": stop}), [4], floating=floating, output=folder
    )
    assert same(
        accel.train(design, [4], floating=floating, output=folder, resume=True).runs[0], unbroken
    )


def test_results_do_not_depend_on_the_number_of_jobs(spring):
    gymnasium.register("AccelTestSpring-v0", entry_point=Spring)
    for design in (quick(), quick(spring, plant__name="gym:AccelTestSpring-v0")):
        alone, together = (accel.train(design, 2, jobs=jobs).runs for jobs in (1, 2))
        assert all(map(same, alone, together)) and alone[0].score != alone[1].score


def test_a_nan_stops_training_and_keeps_the_last_good_checkpoint(spring, tmp_path):
    spring = quick(spring, training__steps=15_000, training__round_steps=5000)
    faulty = with_settings(spring, {"plant.options": {"fault": "nan", "after": 7000}})
    with pytest.raises(AccelError, match=r"gave a NaN.*checkpoint at step 5,000 is kept"):
        accel.train(faulty, 1, output=tmp_path)
    saved = load_checkpoint(tmp_path / "seed-0.npz")
    sound = accel.train(with_settings(spring, {"training.steps": 5000}), 1).runs[0]
    np.testing.assert_equal(saved.values, sound.values)


# Each setting is a whole number of the word's steps, so the design is not refused.
COARSE = {"hardware__word_bits": 12, "hardware__frac_bits": 6, "learning__noise": 0.25}
COARSE |= {f"learning__{key}_rate": 1 / 64 for key in ("critic", "actor", "min")}


@pytest.mark.parametrize(
    ("keys", "floating", "reason"),
    [
        ({"learning__actor_rate": 0.0}, False, "actor_rate is 0"),
        ({"plant__reward_scale": 1e-3, "learning__critic_rate": 3.0}, False, "saturated in Q6.18"),
        (COARSE | {"training__steps": 600}, False, "round to nothing"),
        ({"learning__critic_rate": 30.0}, True, "diverged"),
    ],
)
def test_it_says_when_nothing_was_learnt_and_why(keys, floating, reason):
    training = accel.train(quick(training__score_episodes=30, **keys), 3, floating=floating)
    assert not training.learnt
    assert f"Verdict: {training.verdict}" in summarise(training) and reason in summarise(training)
    json.dumps(training.as_dict(), allow_nan=False)


def test_checkpoints_are_not_lost(tmp_path):
    accel.train(quick(), 1, output=tmp_path)
    accel.train(quick(), 1, output=tmp_path)
    kept = (tmp_path / "seed-0.npz").read_bytes()
    for design, options, message in [
        (quick(learning__noise=0.1), {}, r"in the way \(it has learning.noise = 0.6, not 0.1"),
        (quick(training__steps=500), {}, "in the way"),
        (quick(), {"resume": True, "floating": True}, "cannot resume.*--float"),
        (quick(training__steps=500), {"resume": True}, "already at step 1,500"),
    ]:
        with pytest.raises(AccelError, match=message):
            accel.train(design, 1, output=tmp_path, **options)
    assert (tmp_path / "seed-0.npz").read_bytes() == kept
    accel.train(quick(learning__noise=0.1), 1, output=tmp_path, force=True)
    assert (tmp_path / "seed-0.npz").read_bytes() != kept


def test_a_damaged_or_newer_checkpoint_is_refused(cartpole, tmp_path, monkeypatch):
    whole, path = cartpole.checkpoint.read_bytes(), tmp_path / "bad.npz"
    flipped = whole[:500] + bytes([whole[500] ^ 1]) + whole[501:]
    for content in (b"", b"text", whole[: len(whole) // 2], whole[:-1], flipped):
        path.write_bytes(content)
        with pytest.raises(AccelError, match="damaged, or is not a checkpoint"):
            accel.load_policy(path)
    monkeypatch.setattr(checkpoint, "FORMAT_VERSION", 0)
    with pytest.raises(AccelError, match="upgrade"):
        accel.load_policy(cartpole.checkpoint)


def test_warm_start_carries_over_to_other_hardware_but_not_another_network(cartpole):
    keys = {"hardware.lanes": 3, "hardware.word_bits": 20, "learning.schedule": "conventional"}
    design = accel.load_design("cartpole", keys)
    model = Model(build_kernel(design), 1)
    model.restore(warm_start(design, cartpole.checkpoint))
    assert not Rollout.of(design).evaluate(model, 9, 10).terminated.any()
    assert warm_start(design, cartpole.checkpoint)["current_rates"][0, 0] < 0.045
    with pytest.raises(AccelError, match=r'network.activation = "tanh"'):
        warm_start(with_settings(design, {"network.activation": "relu"}), cartpole.checkpoint)


def test_init_keeps_files_finds_plants_and_obeys_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FILE, "my plant.py")
    design = accel.init("sub/a.toml", "my plant.py:Oven", ["network.critic_hidden=5"])
    assert (design.plant.name, design.network.critic_hidden) == ("../my plant.py:Oven", 5)
    assert "# Hidden units of the critic.\ncritic_hidden = 5" in Path("sub/a.toml").read_text()
    with pytest.raises(AccelError, match="already exists"):
        accel.init("sub/a.toml")
    for preset in ("cartpole-classic", "dc-motor"):
        written = accel.init(f"{preset}.toml", preset)
        assert written.model_dump() == accel.load_design(preset).model_dump()
    with pytest.raises(AccelError, match="run accel predict"):
        accel.init("grid.toml", "gridworld")


def test_arrays_and_infinities_survive_the_design_file_and_the_checkpoint(tmp_path):
    options = {"a": np.eye(2), "b": np.array([[1.0], [2.0]]), "limit": [np.inf, 50.0]}
    design = accel.init(tmp_path / "linear.toml", "linear", {"plant.options": options})
    run = accel.train(quick(design), 1, output=tmp_path).runs[0]
    np.testing.assert_equal(load_checkpoint(run.checkpoint).keys["plant"]["options"], options)


def test_tune_improves_a_poor_design_on_seeds_that_it_did_not_search(tmp_path):
    poor = quick("dc-motor", learning__actor_rate=2e-5, learning__min_rate=0.0)
    tuning = accel.tune(poor, tmp_path / "tuned.toml", trials=12, search_seeds=3, seeds=7)
    assert not set(tuning.search_seeds) & {run.seed for run in tuning.tuned.runs}
    assert tuning.tuned.score > tuning.original.score
    assert accel.train(tmp_path / "tuned.toml", 7).score == tuning.tuned.score


def test_json_is_alone_on_standard_output_even_if_the_plant_prints(spring, tmp_path):
    keys = [f"--set={key}={value}" for key, value in QUICK.items()]
    command = [sys.executable, "-m", "accel", "train", spring.folder / "spring.toml", *keys]
    command += ["--set=plant.options.chatty=true", "--seeds=2", "--jobs=2", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    result = json.loads(done.stdout)
    assert result["steps_per_second"] > 0 and "hello" in done.stderr
    assert [run["seed"] for run in result["runs"]] == [0, 1]
    assert all((tmp_path / run["checkpoint"]).is_file() for run in result["runs"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "gridworld"], "run accel predict"),
        (["train", "--seeds", "0"], "seeds"),
        (["train", "--resume"], "give -o DIR"),
        (["train", "--start-from", "absent.npz"], "cannot read absent.npz"),
        (["train", "--set", "training.round_steps=1"], "at most 10,000 rounds"),
        (["tune", "-o", "out.toml", "--trials", "0"], "at least 1 trial"),
        (["init", "out.toml", "--plant", "gym:Absent-v1"], "Absent"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2 and message in result.output
    assert not list(tmp_path.iterdir())
