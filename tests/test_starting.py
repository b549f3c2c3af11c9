"""What ``init`` finds that a plant needs, and training that starts from a controller."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import accel
from accel.cli import main
from accel.design import with_settings
from accel.design.inputs import Inputs
from accel.plants.identification import fit_response
from accel.plants.traces import Trace
from accel.support.least_squares import least_squares
from accel.training import Verdict
from accel.training.summary import summarise
from accel.training.trainer import first_job
from bench.loops import Loop
from tests import controllers, rigs
from tests.episodes import mean_return, play

QUICK = {"steps": 1000, "round_steps": 1000, "critic_steps": 0, "score_episodes": 10}
QUICK = {f"training.{key}": each for key, each in QUICK.items()}
LOOP = f"{Path(__file__).parent.parent}/bench/loops.py:Loop"


def theirs(name):
    return f"{controllers.__file__}:{name}"


def cost_ratio(training, plant):
    (run,) = training.runs
    seeds = range(run.score_seed, run.score_seed + training.design.training.score_episodes)
    return run.score / mean_return(plant, plant.classical, seeds)


@pytest.fixture(scope="module")
def motor(tmp_path_factory):
    path = tmp_path_factory.mktemp("motor") / "design.toml"
    return accel.init(path, f"{rigs.__file__}:LoadedMotor", QUICK)


@pytest.fixture
def bare(motor):
    return with_settings(motor, {"inputs": {}, "training.start_gains": None})


def test_an_unseen_load_gets_an_integral_and_leaves_no_error(motor, tmp_path):
    assert motor.inputs.integrals == [[1, 0]] and motor.hardware.operand_bits == 18
    assert "# Why: something that is not observed, such as a load" in motor.file.read_text()
    training, plant = accel.train(motor, 1, output=tmp_path), rigs.LoadedMotor()
    assert cost_ratio(training, plant) < 0.7
    policy = accel.load_policy(training.runs[0].checkpoint)
    assert max(abs(play(plant, policy, seed).observations[-1][0]) for seed in range(5)) < 0.4


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("EncoderServo", "differences"),
        pytest.param("SlowOven", "hold_steps", marks=pytest.mark.regress),
        pytest.param("Buck", "integrals", marks=pytest.mark.regress),
    ],
)
def test_a_plant_gets_just_the_inputs_that_match_its_classical_controller(name, key, tmp_path):
    design = accel.init(tmp_path / "design.toml", f"{rigs.__file__}:{name}", QUICK)
    kinds = ("integrals", "differences", "past_actions", "hold_steps")
    assert [each for each in kinds if getattr(design.inputs, each) != getattr(Inputs(), each)] == [
        key
    ]
    assert cost_ratio(accel.train(design, 1), getattr(rigs, name)()) < 1.05


@pytest.mark.regress
def test_an_integral_settles_before_the_next_set_point_though_that_costs_a_little(tmp_path):
    design = accel.init(tmp_path / "design.toml", f"{rigs.__file__}:Buck", QUICK)
    policy = accel.load_policy(accel.train(design, 1, output=tmp_path).runs[0].checkpoint)
    _, volts, wanted = np.array(play(rigs.Buck(), policy, 0).observations)[99::100].T
    assert volts == pytest.approx(wanted, rel=0.005)


def test_motion_that_no_action_causes_is_not_taken_for_a_load(tmp_path):
    keys = {"plant.options.a": [[0.9, 0], [0, 0.9]], "plant.options.b": [[0.1], [0.1]]}
    assert not accel.init(tmp_path / "design.toml", "linear", keys).inputs.used


@pytest.mark.regress
@pytest.mark.parametrize("number", range(4))
def test_a_drawn_loop_matches_its_pid_and_verifies(number, tmp_path):
    design = accel.init(tmp_path / "design.toml", LOOP, QUICK | {"plant.options.number": number})
    training = accel.train(design, 1, output=tmp_path)
    assert design.inputs.past_actions and cost_ratio(training, Loop(number)) < 1.1
    assert accel.verify(design, checkpoint=training.runs[0].checkpoint, steps=50).passed


@pytest.mark.parametrize("delay", range(5))
def test_twins_show_a_delay_through_any_load_and_noise(delay):
    rng, twins = np.random.default_rng(delay), []
    for _ in range(10):
        shared, pair = rng.normal(size=41).cumsum(), []
        for actions in rng.normal(size=(2, 40)):
            moved = np.convolve(actions, [0] * (1 + delay) + list(3 * 0.8 ** np.arange(40)))[:41]
            pair.append(Trace((shared + moved)[:, None], actions[:, None], actions, False))
        twins.append(tuple(pair))
    response = fit_response(twins)
    assert response.delay_steps == delay and response.by_states.ravel() == pytest.approx([0.8])
    assert response.lasting_effect(10**6).item() == pytest.approx(15, rel=1e-3)


def test_least_squares_finds_the_bottom_of_a_curved_valley():
    found = least_squares(
        lambda x: np.array([10 * (x[1] - x[0] ** 2), 1 - x[0]]),
        lambda x, _: np.array([[-20 * x[0], -1], [10, 0]]),
        np.array([-1.2, 1.0]),
        ridge=0,
        steps=100,
        tolerance=1e-6,
    )
    assert found == pytest.approx([1, 1])


@pytest.mark.regress
def test_a_poor_pi_is_improved_where_the_critics_slope_points_the_wrong_way(tmp_path):
    keys = {"training.score_episodes": 20, "training.steps": 48_000}
    design = accel.init(tmp_path / "design.toml", f"{rigs.__file__}:SlowOven", keys)
    (run,) = accel.train(design, 1, start_from=theirs("ringing_oven")).runs
    assert run.score > 0.95 * run.baseline_score
    assert run.worst_validation > 1.1 * run.baseline_validation


def test_a_poor_pi_is_copied_improved_and_shipped(bare, tmp_path):
    keys = {"steps": 16_000, "round_steps": 4000, "critic_steps": 8000}
    design = with_settings(bare, {f"training.{key}": each for key, each in keys.items()})
    training = accel.train(design, 1, output=tmp_path, start_from=theirs("sluggish_motor"))
    (run,) = training.runs
    seeds = range(run.score_seed, run.score_seed + 10)
    own = mean_return(rigs.LoadedMotor(), controllers.sluggish_motor, seeds)
    assert run.baseline_score == pytest.approx(own) == pytest.approx(run.start_score, rel=0.02)
    assert min(dict(run.curve).values()) >= run.worst_validation > 1.1 * run.baseline_validation
    assert run.score > 0.9 * own and run.verdict == Verdict.MEETS
    assert "controllers.py:sluggish_motor" in summarise(training)
    # The design has no integral, so the bundle's must come from the checkpoint.
    accel.generate(design, tmp_path / "ip", checkpoint=run.checkpoint)
    played = play(rigs.LoadedMotor(), accel.load_policy(run.checkpoint), 0, 20)
    chip = accel.load_bundle(tmp_path / "ip")
    shipped = [chip.step(each, first=at == 0) for at, each in enumerate(played.observations)]
    assert np.allclose(shipped, played.actions)


@pytest.mark.parametrize(
    ("name", "integrals", "differences", "gains"),
    [
        ("proportional", [], 0, [-0.1, 0, 11]),
        ("ringing_motor", [[1, 0]], 0, [-0.15, 0, -0.045, 11]),
        ("filtered_pid", [[1, 0]], 4, None),
        ("scheduled_pi", [[1, 0]], 0, None),
    ],
)
def test_a_controller_is_given_the_memory_that_it_has(name, integrals, differences, gains, bare):
    design = first_job(bare, False, theirs(name)).design
    assert (design.inputs.integrals, design.inputs.differences) == (integrals, differences)
    assert design.training.start_gains == (gains and [pytest.approx(gains, abs=1e-9)])


def test_a_run_from_a_controller_resumes_to_the_same_bits(bare, tmp_path):
    longer, start = with_settings(bare, {"training.steps": 2000}), theirs("ringing_motor")
    accel.train(bare, 1, output=tmp_path, start_from=start)
    (resumed,) = accel.train(longer, 1, output=tmp_path, start_from=start, resume=True).runs
    (unbroken,) = accel.train(longer, 1, start_from=start).runs
    assert (resumed.curve, resumed.score) == (unbroken.curve, unbroken.score)
    with pytest.raises(accel.AccelError, match="cannot resume"):
        accel.train(longer, 1, output=tmp_path, start_from=theirs("sluggish_motor"), resume=True)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (theirs("raises"), "controllers.py:raises failed: ZeroDivisionError"),
        (theirs("exits"), "SystemExit"),
        (theirs("two_actions"), "returned [1.0, 2.0], but an action is 1 finite number"),
        (theirs("not_finite"), "returned nan"),
        (theirs("two_arguments"), "must take an observation"),
        (theirs("never_reset"), "returns a fresh controller"),
        (theirs("absent"), "defines no function called absent"),
        ("nowhere.py:pi", "does not exist"),
        ("mine.py", "name the controller's function too"),
    ],
    ids=lambda each: each[-16:],
)
def test_a_bad_controller_gets_one_message(start, message, motor, tmp_path):
    arguments = ["train", str(motor.file), "--start-from", start, "-o", str(tmp_path / "out")]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1


def test_gains_for_other_inputs_are_refused(motor):
    with pytest.raises(accel.AccelError, match=r"start_gains needs 1 × 3 values"):
        accel.train(with_settings(motor, {"inputs": {}}), 1)
