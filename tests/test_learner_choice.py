"""Which learner ``accel init`` picks, how large its memory is, and that it learns and resumes."""

import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

import accel
from accel import AccelError
from accel.cli import main
from accel.design import with_settings
from accel.flows.synthesis.chips import find_chip
from accel.training import load_checkpoint
from tests.strategies import DESIGNS

FEW = {"training.score_episodes": 5, "training.validation_episodes": 2}


def said_by_init(folder, *arguments):
    found = CliRunner().invoke(main, ["init", str(folder / "d.toml"), "--json", *arguments])
    assert found.exit_code == 0, found.output
    return json.loads(found.stdout)


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    path = tmp_path_factory.mktemp("pendulum") / "pendulum.toml"
    return accel.init(path, "gym:Pendulum-v1", FEW, learner="replay")


@pytest.mark.parametrize(
    ("arguments", "learner", "why"),
    [
        ("--plant gym:CartPole-v1", "online", "cheaper"),
        ("--plant gym:CartPole-v1 --set replay.batch=8", "replay", "asked for"),
        ("--plant cartpole --set plant.options.period_s=0.1", "replay", "topples"),
        ("--plant cartpole --set plant.options.period_s=0.1 --learner online", "online", "asked"),
    ],
)
def test_init_says_which_learner_it_picked_and_why(tmp_path, arguments, learner, why):
    said = said_by_init(tmp_path, *arguments.split())
    assert said["learner"] == learner and why in said["why"]
    assert accel.load_design(tmp_path / "d.toml").learning.replays == (learner == "replay")


def test_a_preset_for_replay_is_used_and_fits(tmp_path):
    design = accel.init(tmp_path / "d.toml", "triple-link", learner="replay")
    assert design.learning.replays and design.learning.min_noise != 0.4
    assert design.plant.state_scale == accel.load_design("triple-link").plant.state_scale


def test_a_memory_that_does_not_fit_is_refused_with_the_size_that_would(tmp_path):
    path, keys = tmp_path / "d.toml", {"replay.memory": 100_000}
    with pytest.raises(AccelError, match=r"replay.memory = \d+ would fit") as refusal:
        accel.init(path, "triple-link", keys)
    assert not path.exists()
    slots = int(re.findall(r"= (\d+)", str(refusal.value))[0])
    fits = accel.init(path, "triple-link", {"replay.memory": slots})
    too_large = with_settings(fits, {"replay.memory": slots + 512})
    have = find_chip("ecp5-85k").capacity.brams
    assert accel.estimate(fits).brams <= have < accel.estimate(too_large).brams
    assert accel.cost(fits).passed and f"= {slots} " in accel.cost(too_large).missed["target"]
    with pytest.raises(AccelError, match="would fit"):
        accel.synth(too_large)
    small = with_settings(fits, {"budget.target": "ice40-up5k"})
    assert "none fits" in accel.cost(small).missed["target"]


def test_cost_prices_the_memory(pendulum):
    small, large = (
        accel.cost(with_settings(pendulum, {"replay.memory": slots})).worst for slots in (512, 8192)
    )
    assert small.cycles == large.cycles
    assert 0 < small.energy.parts_pj["table memory"] < large.energy.parts_pj["table memory"]


def test_the_pendulum_is_learnt_in_5000_steps(pendulum):
    (run,) = accel.train(with_settings(pendulum, {"training.steps": 5000}), 1, jobs=1).runs
    assert run.untrained_score < -1000 and run.score > -250


def test_resuming_is_bit_identical_over_a_wrap_of_the_memory(pendulum, tmp_path):
    def trained(folder, steps, **options):
        keys = {"replay.memory": 512, "training.round_steps": 400, "training.steps": steps}
        design = with_settings(pendulum, keys | {"training.score_episodes": 1})
        (run,) = accel.train(design, 1, output=tmp_path / folder, jobs=1, **options).runs
        progress = load_checkpoint(run.checkpoint).progress
        return progress.latest, progress.noise_state, run.curve

    halfway = trained("resumed", 400)
    resumed, whole = trained("resumed", 1200, resume=True), trained("whole", 1200)
    np.testing.assert_equal(resumed, whole)
    assert (halfway[0]["replay_memory"] != whole[0]["replay_memory"])[:300].any()


def test_long_validation_goes_past_the_time_limit():
    keys = FEW | {"training.steps": 200, "training.keep": "last", "plant.options.horizon": 5}
    usual, long = (
        accel.train(accel.load_design("cartpole", keys | more), 1, jobs=1).runs[0]
        for more in ({}, {"training.validation_steps": 500})
    )
    # Untrained, the pole stands for 5 steps, but not for 500.
    assert usual.curve[0][1] > 3 and 0 < long.curve[0][1] < 1 and long.score == usual.score


def test_the_double_pendulums_design_fits_and_keeps_its_multipliers_busy():
    design = accel.load_design(DESIGNS / "double-pendulum.toml")
    cost = accel.cost(design)
    assert cost.passed and cost.shipped.utilisation > 0.75
