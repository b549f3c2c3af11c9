"""A score is the return of whole episodes, and the verdict says what it amounts to."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner

import accel
from accel.cli import main
from accel.design import with_settings
from accel.training import Verdict
from accel.training.summary import summarise
from tests import awkward_plants, odd_plants, rigs
from tests.episodes import play

SHORT = {"training.steps": 20_000, "training.round_steps": 5000, "training.score_episodes": 20}


def trained(folder, module, name, seed=0, **keys):
    keys = SHORT | {key.replace("__", "."): value for key, value in keys.items()}
    design = accel.init(folder / "design.toml", f"{module.__file__}:{name}", keys)
    return accel.train(design, [seed], output=folder)


def replayed(training, plant):
    """Return the mean return of the first run's policy, in a loop that owes nothing to accel's."""
    run = training.runs[0]
    seeds = range(run.score_seed, run.score_seed + training.design.training.score_episodes)
    policy = accel.load_policy(run.checkpoint)
    return np.mean([play(plant, policy, seed).total for seed in seeds])


def test_a_late_set_point_is_trained_on_and_scored(tmp_path):
    training = trained(tmp_path, awkward_plants, "LateSetPoint", training__steps=40_000)
    assert training.score == pytest.approx(replayed(training, awkward_plants.LateSetPoint()))
    # No action at all scores -82.
    assert training.score > -5 and training.baseline_score > -2


def test_a_long_episode_is_scored_whole(tmp_path):
    keys = {"training__steps": 8000, "training__round_steps": 8000, "training__score_episodes": 2}
    training = trained(tmp_path, rigs, "SlowOven", **keys)
    assert training.score == pytest.approx(replayed(training, rigs.SlowOven()))
    assert training.episode_steps == 4000 and training.runs[0].cut_off_steps is None


def test_a_time_limit_without_a_spec_is_found(tmp_path):
    assert trained(tmp_path, awkward_plants, "own_time_limit").score > 490


@pytest.mark.parametrize(
    "name", ["LongBalance", pytest.param("HardBalance", marks=pytest.mark.regress)]
)
def test_a_limit_that_only_a_good_controller_reaches_is_found(name, tmp_path):
    training = trained(tmp_path, odd_plants, name, training__score_episodes=5)
    assert training.score == pytest.approx(replayed(training, getattr(odd_plants, name)()))
    assert training.score > 2000


def test_training_reaches_the_end_of_an_episode_that_is_longer_than_its_own(tmp_path):
    design = accel.init(tmp_path / "design.toml", f"{odd_plants.__file__}:Reactor")
    assert design.training.episode_steps < 30
    loop = accel.plants.ClosedLoop(design)
    goals = {loop.apply([0.0]).state[1] for _ in range(200)}
    assert len(goals) == 2


def test_a_plant_with_no_end_is_cut_off_and_that_is_said(tmp_path):
    training = trained(tmp_path, awkward_plants, "Room", training__steps=5000)
    assert training.runs[0].cut_off_steps == training.design.training.score_steps
    assert "cut off after" in summarise(training)


def test_better_than_untrained_is_not_yes_if_it_still_falls(tmp_path):
    keys = {"training.steps": 5000, "training.score_episodes": 30}
    design = accel.load_design("cartpole", keys)
    report = accel.report(design, tmp_path, seeds=1, verify=False)
    run = report.findings.learning.runs[0]
    assert run.verdict == Verdict.FAILS and run.learnt and run.failures > 15
    answer = report.answers["learns"]
    assert answer.status == "no" and "Better than untrained but fails" in answer.detail


def test_a_controller_that_falls_only_after_an_episodes_end_does_not_meet_the_task():
    design = accel.load_design("cartpole", {"training.score_episodes": 10})
    runs = accel.train(design, [7005, 7017], jobs=1).runs
    assert [run.failures for run in runs] == [0, 0]
    assert [run.verdict for run in runs] == [Verdict.FAILS, Verdict.MEETS]
    assert "lasts an episode but fails later" in runs[0].diagnosis[0]


def test_doing_nothing_is_not_learning_and_a_bounded_action_keeps_its_range(tmp_path):
    keys = {"training.steps": 40_000, "training.score_episodes": 6}
    design = accel.init(
        tmp_path / "car.toml", "gym:MountainCarContinuous-v0", keys, learner="online"
    )
    assert design.plant.action_scale == [1.0]
    run = accel.train(with_settings(design, {"training.validation_episodes": 1}), 1).runs[0]
    assert run.untrained_score < run.score < 0 and run.verdict == Verdict.NOT_LEARNT


def test_crashing_because_it_is_cheaper_is_named(tmp_path):
    training = trained(tmp_path, awkward_plants, "CrashPays", training__score_episodes=100)
    assert training.verdict != Verdict.MEETS and training.runs[0].failures == 100
    assert "ends every episode because that is cheaper" in summarise(training)


def test_a_batch_that_terminates_on_time_has_not_failed(tmp_path):
    run = trained(tmp_path, awkward_plants, "Batch", training__steps=100_000).runs[0]
    assert (run.verdict, run.failures, run.held) == (Verdict.MEETS, 0, 0) and run.score > 90


def test_reaching_a_goal_is_success_unless_the_design_says_otherwise(tmp_path):
    training = trained(tmp_path, odd_plants, "Docking")
    assert (training.verdict, training.runs[0].failures) == (Verdict.MEETS, 0)
    stated = with_settings(training.design, {"training.termination": "failure"})
    assert accel.train(stated, 1).runs[0].failures == 20


def test_a_warm_start_is_judged_against_its_start_and_against_no_training(tmp_path):
    design = accel.load_design("dc-motor", {"training.score_episodes": 30})
    good = accel.train(design, 1, output=tmp_path).runs[0]
    wild = {"learning.actor_rate": 2.0, "learning.critic_rate": 0.5, "training.steps": 2000}
    worse = accel.train(with_settings(design, wild), 1, start_from=good.checkpoint)
    assert worse.verdict == Verdict.WORSE and "got worse" in summarise(worse)
    same = with_settings(design, {"training.steps": 100})
    assert accel.train(same, 1, start_from=good.checkpoint).verdict == Verdict.MEETS


def test_a_stated_target_decides_in_place_of_the_classical_controller():
    design = accel.load_design("dc-motor", {"training.score_episodes": 30})
    run = accel.train(design, 1).runs[0]
    assert run.verdict == Verdict.MEETS and run.score < run.baseline_score < 0.9 * run.score
    strict = with_settings(design, {"training.target_score": run.baseline_score})
    assert accel.train(strict, 1).verdict == Verdict.FAILS


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        ("FixedStart", "from one fixed start", "fresh starts"),
        ("GlobalRandom", "does not repeat an episode for the same seed", "fixed start"),
    ],
)
def test_starts_that_are_not_fresh_or_do_not_repeat_are_named(name, said, unsaid, tmp_path):
    text = summarise(trained(tmp_path, odd_plants, name, training__steps=500))
    assert said in text and unsaid not in text


@pytest.mark.parametrize(("episodes", "verdict"), [(25, Verdict.FAILS), (3000, Verdict.MEETS)])
def test_prediction_has_one_verdict_in_every_command(episodes, verdict, tmp_path):
    design = accel.load_design(
        "gridworld", {"prediction.episodes": episodes, "prediction.rate": 0.7}
    )
    assert accel.predict(design).verdict == verdict
    assert accel.explore(design, seeds=1, jobs=1).points[0].verdict == verdict
    answer = accel.report(design, tmp_path, seeds=1, verify=False).answers["learns"]
    assert (answer.status == "yes") == (verdict == Verdict.MEETS)


@pytest.mark.parametrize("command", [["train"], ["verify"], ["report", "--no-verify"]])
def test_a_plant_that_exits_is_an_error(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d.toml").write_text(
        f"[plant]\nname = {json.dumps(awkward_plants.__file__ + ':GivesUp')}\n"
        "state_scale = 1.0\noptions = { after = 3 }"
    )
    result = CliRunner().invoke(main, [*command, "d.toml"])
    assert result.exit_code == 2 and "SystemExit" in result.stderr


def test_the_threshold_of_a_registered_plant_is_the_task(tmp_path):
    gymnasium.register("Exacting-v0", awkward_plants.Cart, reward_threshold=-0.1)
    design = accel.init(tmp_path / "design.toml", "gym:Exacting-v0", SHORT)
    run = accel.train(design, 1).runs[0]
    assert run.verdict == Verdict.FAILS and "below -0.1" in run.diagnosis[0]
