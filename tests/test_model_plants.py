"""Linear systems and FMUs as plants."""

import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from pythonfmu import FmuBuilder
from scipy import signal

import accel
from accel import AccelError
from accel.cli import main
from accel.design import with_settings
from accel.design.load import build_design
from accel.flows.exploration.planning import Planner
from accel.flows.exploration.sharing import shared_design_text
from accel.flows.simulation.run import simulate
from accel.plants.environment import Environment
from accel.plants.linear_system import LinearSystem
from accel.plants.survey import code_digest
from accel.plants.traces import noise, record
from tests.model_plants import task

TESTS = Path(__file__).parent
FILE = TESTS / "model_plants.py"
QUICK = {"steps": 2000, "round_steps": 1000, "score_episodes": 10, "validation_episodes": 3}
QUICK = {f"training.{key}": value for key, value in QUICK.items()}
FMU_TASK = task("volts", "speed")


def design_of(plant, keys, folder=TESTS):
    return build_design({}, {"plant.name": str(plant)} | keys, "test", folder)


def episode(plant, keys, seed=3):
    with Environment(design_of(plant, keys)) as opened:
        policy = noise(np.random.default_rng(0), np.zeros(1), np.ones(1))
        record(opened, 0, 5, policy)  # It must leave nothing behind.
        trace = record(opened, seed, 1000, policy)
    return np.column_stack([trace.observations, [0, *trace.rewards]])


@pytest.fixture(scope="module")
def fmu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fmu")
    return FmuBuilder.build_FMU(TESTS / "fmu_motor.py", folder / "motor.fmu")


def altered(fmu, path, text=("", ""), name=("", "")):
    """Copy an FMU, with a pattern replaced in its description, or in its files' names."""
    with zipfile.ZipFile(fmu) as old, zipfile.ZipFile(path, "w") as new:
        for each in old.namelist():
            content = old.read(each)
            if each == "modelDescription.xml":
                content = re.sub(*text, content.decode())
            new.writestr(re.sub(*name, each), content)
    return path


@pytest.mark.parametrize(
    "name", ["transfer", "poles", "states", "sampled", "sampled_transfer", "motor"]
)
def test_every_form_of_a_system_steps_like_the_environment(name):
    expected = episode(f"{FILE}:Motor", {})
    assert episode(f"{FILE}:{name}", task()) == pytest.approx(expected, abs=1e-9)


def test_a_transfer_function_an_fmu_and_an_environment_learn_the_same(fmu):
    own = design_of(f"{FILE}:Motor", QUICK | {"plant.state_scale": 2.0})
    assert episode(fmu, FMU_TASK) == pytest.approx(episode(f"{FILE}:Motor", {}), abs=1e-4)
    (expected,) = accel.train(own, 1).runs
    assert expected.score > expected.untrained_score / 2
    for name, keys in ((f"{FILE}:transfer", task()), (str(fmu), FMU_TASK)):
        same = with_settings(own, {"plant.name": name} | keys)
        assert accel.train(same, 1).runs[0].score == pytest.approx(expected.score, rel=0.01)


@pytest.mark.regress
def test_an_fmu_from_init_to_the_rtl(fmu, tmp_path):
    shutil.copy(fmu, tmp_path)
    design = accel.init(tmp_path / "motor.toml", "motor.fmu", FMU_TASK | QUICK)
    own = accel.init(tmp_path / "own.toml", f"{FILE}:Motor", QUICK)
    assert design.plant.state_scale == pytest.approx(own.plant.state_scale, rel=0.01)
    scores = [run.score for run in accel.train(design, 2, jobs=2, output=tmp_path).runs]
    assert scores == pytest.approx(
        [run.score for run in accel.train(own, 2, jobs=1).runs], rel=0.01
    )
    assert accel.verify(design, steps=100).passed


def test_init_writes_what_it_was_told_and_what_it_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["init", "out.toml", "--plant", f"{FILE}:transfer"]
    told = CliRunner().invoke(main, command)
    assert told.exit_code == 2 and not list(tmp_path.iterdir())
    values = ["0.05", "[-3, 3]", "[1, 2]"]
    keys = re.findall(r"--set\s+'(\S+)=", told.output)
    command += [f"--set={key}={value}" for key, value in zip(keys, values, strict=True)]
    assert CliRunner().invoke(main, command).exit_code == 0
    plant = accel.load_design("out.toml").plant
    assert (plant.model.inputs, plant.model.episode_steps, plant.cost.q) == (["u[0]"], 200, [1])
    assert "# The sample period." in Path("out.toml").read_text()


def test_an_fmu_gives_its_own_defaults_parameters_and_inner_variables(fmu, tmp_path):
    bounded = altered(
        fmu, tmp_path / "b.fmu", (r'(name="volts"[^>]*>\s*<Real)', r'\1 min="0" max="9"')
    )
    keys = {"plant.model.outputs": ["shaft.rate", "speed"], "plant.model.setpoints.speed": 1}
    keys |= {"plant.model.output_high.shaft.rate": 5, "plant.cost.alive_reward": 2}
    with Environment(design_of(bounded, keys | {"plant.options.gain": 0.5})) as plant:
        model = plant.settings["plant.model"]
        assert (model["period_s"], plant.time_limit) == (0.05, 250)
        assert model["input_limits"] == {"volts": [0, 9]}
        gentle = record(plant, 0, 1000, lambda *_: np.array([4.0]))
        assert gentle.observations[-1] == pytest.approx([0, 1], abs=1e-6)
        assert (gentle.rewards[-1], gentle.terminated) == (pytest.approx(1), False)
        assert record(plant, 0, 1000, lambda *_: np.array([9.0])).terminated


def test_a_held_input_a_direct_path_and_a_whole_cost_matrix():
    model = {"inputs": ["u[0]"], "period_s": 50, "input_limits": {"u[0]": [-1, 4]}}
    model |= {"start": {"x[0]": 3, "u[1]": 0.5}, "setpoints": {"y[0]": 1}}
    model |= {"output_low": {"y[0]": -1, "y[1]": -9}, "output_high": {"y[0]": 5, "y[1]": 8}}
    cost = {"q": [[2, -1], [-1, 3]], "r": [0.5]}
    keys = {"plant.model": model, "plant.cost": cost}
    with Environment(design_of(f"{FILE}:loaded", keys)) as plant:
        assert plant.reset() == pytest.approx([2, 6])
        observation, reward, failed, _ = plant.step(np.array([2.0]))
    alive = 2 * 4**2 + 2 * 4 * 9 + 3 * 9**2 + 0.5 * 4**2
    assert observation == pytest.approx([0.5, 5]) and not failed
    assert reward == pytest.approx(alive - (0.5 - 5 + 75) - 2)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 5), st.sampled_from([1e-3, 1, 1e5]))
def test_drawn_transfer_functions_follow_scipy_and_start_steady(seed, order, speed):
    rng = np.random.default_rng(seed)
    zeros, poles = -rng.uniform(0.2, 3, rng.integers(order + 1)), -rng.uniform(0.2, 3, order)
    gain, inputs = 10 ** rng.uniform(-4, 4), rng.normal(size=20)
    top, bottom = (
        gain * speed ** (order - len(zeros)) * np.poly(speed * zeros),
        np.poly(speed * poles),
    )
    model = LinearSystem(SimpleNamespace(num=np.atleast_1d(top), den=bottom, dt=None), "drawn")
    model.connect(["u[0]"], ["y[0]"], ["y[0]"], 0.3 / speed)
    steady = gain * np.prod(-zeros) / np.prod(-poles)
    outputs = [model.reset(np.array([steady]))[0], *(model.step(1 + u[None])[0] for u in inputs)]
    slow = signal.ZerosPolesGain(zeros, poles, gain).to_ss().to_discrete(0.3)
    states = signal.dlsim(slow, [*inputs, 0])[2][1:]
    expected = steady + np.r_[0, states @ slow.C[0] + slow.D[0, 0] * inputs]
    assert outputs == pytest.approx(expected, abs=1e-7 * np.abs(expected).max())


def test_a_matrix_of_transfer_functions_as_python_control_holds_it():
    def system(bottoms):
        tops, labels = [[[1.0], [3.0]], [[2.0, 0.0], [0.0]]], {"input_labels": ["a", "b"]}
        return LinearSystem(SimpleNamespace(num=tops, den=bottoms, dt=0, **labels), "matrix")

    model = system([[[1, 1], [1, 2]], [[1, 1], [1]]])
    model.connect(["b", "a"], ["y[1]", "y[0]"], [], 1.0)
    model.reset(np.empty(0))
    expected = [2 * np.exp(-1), 1 - np.exp(-1) + 15 * (1 - np.exp(-2))]
    assert model.step(np.array([10.0, 1.0])) == pytest.approx(expected)
    with pytest.raises(AccelError, match="share an unstable pole"):
        system([[[1, -1], [1, -1]], [[1, 1], [1]]])


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("improper", {}, "improper: a numerator of degree 2 over a denominator of degree 1"),
        ("sampled", {"model.period_s": 0.1}, "period of 0.05 s, but plant.model.period_s is 0.1"),
        ("sampled_transfer", {"model.period_s": None}, "give --set 'plant.model.period_s="),
        ("washout", {}, r"names y\[0\], but .* no steady state"),
        ("not_finite", {}, "infinite or NaN"),
        ("huge", {}, "order 501 .* up to 500"),
        ("Motor", {}, "are for a linear system or an FMU"),
        ("transfer", {"options.gain": 1}, "takes no plant.options"),
        ("transfer", {"model.inputs": ["v"]}, r"inputs names 'v', .* the inputs of .*: u\[0\]"),
        ("transfer", {"model.outputs": ["y"]}, r"outputs names 'y', .*: y\[0\]"),
        ("transfer", {"model.outputs": ["y", "y"]}, "'y' is named twice"),
        ("transfer", {"model.start.x[0]": 1}, r"start names 'x\[0\]'"),
        ("transfer", {"model.setpoints.z": 1}, "setpoints names 'z'"),
        ("transfer", {"model.input_limits.u[0]": [1, -1]}, r"must be \[low, high\]"),
        ("transfer", {"model.output_high.y[0]": 1.5}, "set-point of .* must lie between"),
        ("transfer", {"model.output_high.y[0]": 3}, "failing early could pay"),
        ("transfer", {"model.episode_steps": 10**6}, "episode_steps should be less than"),
        ("transfer", {"cost.q": [1, 2]}, "q must be one number, a list of 1 or"),
        ("transfer", {"cost.q": [[1], []]}, "q must be one number"),
        ("transfer", {"cost.r": -1}, "r must make no cost negative"),
        ("transfer", {"cost.q": 0, "cost.r": 0}, "are all 0"),
    ],
)
def test_a_bad_system_or_task_gets_one_clear_error(name, keys, message):
    with pytest.raises(AccelError, match=message):
        episode(f"{FILE}:{name}", task() | {f"plant.{key}": each for key, each in keys.items()})


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (
            {"name": ("linux64|darwin64", "win32")},
            {},
            "has code for win32, win64, and this machine",
        ),
        ({"text": ("CoSimulation", "ModelExchange")}, {}, "export it for co-simulation"),
        ({"text": ("</fmiModelDescription>", "")}, {}, "is damaged, or is not an FMU"),
        ({"name": ("modelDescription", "other")}, {}, "is damaged, or is not an FMU"),
        ({"name": (r"FmuMotor\.", "Other.")}, {}, "cannot be loaded"),
        ({}, {"model.inputs": ["volt"]}, "names 'volt', .*: volts"),
        ({}, {"options.gian": 1}, "names 'gian', .*: gain"),
        ({}, {"options.gain": "high"}, "gain must be of the type Real"),
        ({}, {"options.trips_s": 0.1}, r"failed in step\(\).*at 0.1 s.*the fuse has blown"),
    ],
)
def test_a_bad_fmu_gets_one_clear_error_and_leaves_nothing(
    change, keys, message, fmu, tmp_path, monkeypatch
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    keys, before = FMU_TASK | {f"plant.{key}": each for key, each in keys.items()}, Path.cwd()
    with pytest.raises(AccelError, match=message) as kept:
        episode(altered(fmu, tmp_path / "bad.fmu", **change), keys)
    assert kept.traceback and not list(scratch.iterdir()) and Path.cwd() == before


def test_a_cut_off_fmu_and_a_missing_fmpy(fmu, tmp_path, monkeypatch):
    (cut := tmp_path / "cut.fmu").write_bytes(fmu.read_bytes()[:5000])
    with pytest.raises(AccelError, match="is damaged"):
        episode(cut, FMU_TASK)
    monkeypatch.delitem(sys.modules, "accel.plants.fmu")
    monkeypatch.setitem(sys.modules, "fmpy", None)
    with pytest.raises(AccelError, match=r"needs FMPy.*\[fmu\]"):
        episode(fmu, FMU_TASK)


def test_an_fmu_is_part_of_the_plant_and_travels_with_it(fmu, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCEL_CACHE", str(tmp_path / "cache"))
    (tmp_path / "models").mkdir()
    path = shutil.copy(fmu, tmp_path / "models")
    design = design_of("models/motor.fmu", FMU_TASK | {"plant.state_scale": 1.0}, tmp_path)
    look, code = Planner().look(design), code_digest(design)
    assert '"../models/motor.fmu"' in shared_design_text(tmp_path / "out/best.toml", design, "")
    altered(fmu, path, ("<ModelVariables>", "<ModelVariables> "))
    assert Planner().look(design) != look and code_digest(design) != code
    with pytest.raises(AccelError, match="was edited during the sweep"):
        look.files["plant"].check_unedited()
    Path(path).unlink()
    assert look.run(look.files).states == 2


def test_a_bundle_keeps_its_task_and_a_checkpoint_follows_new_limits(tmp_path):
    shutil.copy(FILE, tmp_path)
    keys = task() | QUICK | {"plant.state_scale": 1.0, "training.steps": 100}
    design = design_of("model_plants.py:motor", keys, tmp_path)
    checkpoint = accel.train(design, 1, output=tmp_path).runs[0].checkpoint
    weaker = with_settings(design, {"plant.model.input_limits.u[0]": [0.5, 1]})
    accel.generate(weaker, tmp_path / "ip", checkpoint=checkpoint)
    assert accel.load_bundle(tmp_path / "ip").rest_action == pytest.approx([0.5], abs=1e-3)
    assert simulate(tmp_path / "ip", steps=100, changes={50: {"gain": 1.0}}).steps == 100
