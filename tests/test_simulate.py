"""``accel simulate``: its figures against the trace and the chip, its margins against algebra."""

import gc
import json
import shutil
import sys
import tracemalloc
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel import AccelError, simulate
from accel.cli import main
from accel.design.load import build_design
from accel.flows.simulation import run, trace
from accel.flows.simulation.loop import Part
from accel.flows.simulation.margins import LinearLoop
from accel.flows.simulation.tally import Tally
from tests import bundles, rigs
from tests.strategies import examples

TESTS = Path(__file__).parent
A, B = np.array([[1.0, 0.2], [0.1, 1.0]]), np.array([[0.05], [0.5]])
GAINS = [[-1.25, -1.25]]
quick = settings(max_examples=examples(25), deadline=None, derandomize=True)


def law(plant, gains, options=None, **keys):
    """Return a design with known gains. ``keys`` have __ for a dot."""
    values = {
        "algorithm": {"name": "simulated.py:Linear"},
        "plant": {"name": plant, "options": options or {}, "state_scale": 1.0, "action_scale": 1.0},
        "law": {"gains": np.array(gains).tolist()},
    }
    return build_design(values, {k.replace("__", "."): v for k, v in keys.items()}, "law", TESTS)


def lag(options=None, plant="Lag", **keys):
    return law(f"simulated.py:{plant}", [[0.0]], options, **keys)


def read(result):
    return np.genfromtxt(result.trace, delimiter=",", names=True)


def command(*words):
    return CliRunner().invoke(main, ["simulate", *map(str, words)])


@pytest.fixture
def no_plot(monkeypatch):
    monkeypatch.setattr("accel.flows.simulation.plot.plot_run", lambda *_: "")


def test_the_figures_are_those_of_the_trace_however_the_run_is_cut(tmp_path, monkeypatch, no_plot):
    options = {"limit": 1.2, "actuator_noise": 6.0, "alive_reward": 2.0}
    design = law("linear", GAINS, options, law__push=0.2, plant__reward_offset=2.0)
    whole = simulate(design, steps=500, changes={200: {"q": 3}})
    monkeypatch.setattr("accel.flows.simulation.loop.RECORD_STEPS", 1)
    result = simulate(design, steps=500, changes={200: {"q": 3}}, output=tmp_path)
    rows = read(result)
    moved = rows["first"] == 0
    applied = np.where(moved[1:], rows["action_0"][:-1], np.nan)
    changes = np.abs(np.diff(applied))
    limited = np.sum(np.abs(applied) >= 0.99) / 500
    assert rows["step"][moved].tolist() == list(range(1, 501)) and 0 < limited < 1
    assert np.array_equal(rows["failed"][:-1], rows["first"][1:])
    for each in (whole, result):
        assert each.failures == rows["failed"].sum() > 5
        assert each.score == pytest.approx(rows["reward"].sum())
        assert each.cost == pytest.approx(1000 - each.score)
        assert each.stretches[1].score == pytest.approx(rows["reward"][rows["step"] > 200].sum())
        activity = np.sqrt(np.nanmean(changes**2)), np.nanmax(changes), limited
        assert astuple(each.actuators[0]) == pytest.approx(activity, rel=1e-5)
        above = rows["observation_0"] > 0
        assert each.wakes == above.sum() and each.awake_share == above[moved].mean()
        assert each.learning_share == each.promotions == 0


def test_the_twin_is_the_frozen_chip_on_the_same_seed():
    keys = {"plant": "linear", "gains": GAINS, "options": {"sensor_noise": 0.1}, "law__push": 0.1}
    shipped = simulate(law(**keys), steps=300, seed=4)
    frozen = simulate(law(**keys, deploy__mode="frozen"), steps=300, seed=4)
    assert shipped.frozen_score == frozen.score == frozen.frozen_score != shipped.score
    assert shipped.frozen_actuators == frozen.actuators
    assert shipped.cost_ratio == shipped.cost / frozen.cost and frozen.awake_share == 0
    assert simulate(law(**keys), steps=300, seed=4).stability == shipped.stability
    assert simulate(law(**keys), steps=300, seed=5).score != shipped.score


def test_a_frozen_chip_has_no_twin(monkeypatch):
    monkeypatch.delattr(run, "_frozen_run")
    assert simulate(lag(deploy__mode="frozen"), steps=10).passed


def test_a_chip_that_never_woke_needs_no_twin(monkeypatch):
    quiet = {"deploy.mode": "adapt", "deploy.usual_cost": 100.0}
    frozen = simulate("dc-motor", settings={"deploy.mode": "frozen"}, steps=300)
    monkeypatch.delattr(run, "_frozen_run")
    shipped = simulate("dc-motor", settings=quiet, steps=300)
    assert (shipped.wakes, shipped.frozen_score) == (0, frozen.score)


def test_failing_more_often_than_frozen_exits_with_1(tmp_path):
    shutil.copy(TESTS / "simulated.py", tmp_path)
    accel.generate(
        law("linear", GAINS, {"limit": 0.3, "start": 0.01}, law__push=0.9), tmp_path / "ip"
    )
    result = command(tmp_path / "ip", "--steps", 200, "--json")
    data = json.loads(result.stdout)
    assert result.exit_code == 1 and data["failures"] > 0 == data["frozen_failures"]
    assert data["score"] < data["frozen_score"]
    result = command(tmp_path / "ip", "--steps", 200, "--set", "training.termination=success")
    assert result.exit_code == 0


def test_a_runaway_is_a_failure_whatever_a_termination_means():
    design = law("linear", [[0.0, 0.0]], training__termination="success")
    result = simulate(design, steps=1000)
    assert result.episodes >= result.failures >= result.episodes - 1 > 3
    assert "no settled operating point" in result.stability.reason


def test_only_episodes_reset_the_plant_at_its_time_limit():
    assert simulate(lag(), steps=120).episodes == 1
    with pytest.raises(AccelError, match=r"IndexError.*pass --episodes"):
        simulate(lag({"profile": 50}), steps=120)
    assert simulate(lag({"profile": 50}), steps=120, episodes=True).episodes == 3
    with pytest.raises(AccelError, match=r"IndexError(?!.*episodes)"):
        simulate(lag({"profile": 20}), steps=120)


def test_a_bundle_is_simulated_as_load_bundle_runs_it(tmp_path, monkeypatch):
    home = tmp_path / "project"
    home.mkdir()
    shutil.copy(TESTS / "simulated.py", home)
    plant = {"name": f"{home}/simulated.py:Lag", "options": {"shape": "sine", "start": 0.5}}
    design = bundles.tiny({"network.states": 1, "plant": plant | {"state_scale": 1.0}})
    accel.generate(design, home / "ip", seed=2)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AccelError, match=r"needs --set plant.options.shape=\.\.\."):
        simulate(home / "ip")
    shape = {"plant.options.shape": "sine"}
    result = simulate(home / "ip", steps=200, settings=shape)
    chip, x, score = accel.load_bundle(home / "ip"), 0.5, 0.0
    action = chip.step([x], first=True)
    for _ in range(200):
        x = x / 2 + np.sin(action[0])
        score, action = score - x**2, chip.step([x], -(x**2))
    assert result.score == pytest.approx(score, rel=1e-12) != result.frozen_score
    assert result.score == simulate(design, steps=200, seed=2).score and result.learning_share == 1

    (home / "simulated.py").rename(tmp_path / "moved.py")
    for keys, message in [
        (shape, r"simulated.py:Lag, whose file is not in .*--set plant.name="),
        ({"plant.name": "cartpole", "plant.options": {}}, "has 4 states and 1 actions, but the"),
        ({"learning.noise": 0}, "learning.noise cannot be set"),
    ]:
        with pytest.raises(AccelError, match=message):
            simulate(home / "ip", settings=keys)
    moved = simulate(home / "ip", steps=200, settings=shape | {"plant.name": "moved.py:Lag"})
    assert moved.score == result.score


def test_a_released_bundle_runs(tmp_path):
    result = simulate(bundles.released("trained", tmp_path)[0], steps=200)
    assert result.mode == "learn" and result.score != result.frozen_score


def test_a_checkpoint_gives_the_weights_and_what_a_termination_means(tmp_path, no_plot):
    counts = ("steps", "score_episodes", "validation_episodes")
    keys = {"plant.options.horizon": 20} | {f"training.{key}": 2 for key in counts}
    success = {"training.termination": "success"}
    accel.train(accel.load_design("cartpole", keys | success), [7], output=tmp_path)
    saved = tmp_path / "seed-7.npz"
    result, policy = simulate(checkpoint=saved, steps=300), accel.load_policy(saved)
    assert result.episodes > 1 and result.failures == 0
    again = simulate(checkpoint=saved, steps=300, settings=["training.termination=failure"])
    assert again.failures >= result.episodes - 1
    start = read(simulate(checkpoint=saved, steps=1, output=tmp_path)).tolist()[0]
    assert policy(start[1:5]) == pytest.approx(start[5], abs=1e-3)


def test_a_two_valued_action_is_counted_as_the_plant_takes_it():
    result = simulate(law("gym:CartPole-v1", [[0.1, 0.5, 5, 1]]), steps=200)
    assert "two-valued" in result.stability.reason
    assert result.actuators[0].max_change == result.actuators[0].limit_share == 1


def test_a_change_reaches_parts_and_wrappers_and_keeps_the_state(tmp_path, no_plot):
    changes = {0: {"offset": 1}, 5: {"offset": 3, "start": 9}, 8: {"price": 10}}
    result = simulate(lag({"start": 1.0}, "wrapped"), steps=12, changes=changes, output=tmp_path)
    x, rewards = 1.0, [0.0]
    for step in range(12):
        x = x / 2 + (0.1 if step < 5 else 0.3)
        rewards.append(-(x**2) * (1 if step < 8 else 10))
    assert read(result)["reward"] == pytest.approx(rewards)
    assert result.frozen_score == result.score
    assert [(each.start, each.steps) for each in result.stretches] == [(0, 5), (5, 3), (8, 4)]


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        (lag(), {"offset": 0}, "alters nothing"),
        (lag(), {"unheard_of": 1}, "alters nothing"),
        (lag(), {"offset": 1, "shape": "sine"}, "more in .* than can be set"),
        (lag(), {"most": 2.0}, "alters the plant's spaces"),
        (lag(plant="Primed"), {"level": 2.0}, "keeps its state"),
        (law("linear", GAINS), {"a": [[1]], "b": [[1, 1]]}, "alters the plant's spaces"),
        (law("linear", GAINS), {"limt": 1}, "did you mean limit"),
        (law("gym:Pendulum-v1", [[0, 0, 0]]), {"g": 10.0}, "alters nothing"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused(design, options, message):
    with pytest.raises(AccelError, match=rf"the change at step 5 \(.*{message}"):
        simulate(design, steps=10, changes={5: options})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dc-motor --steps 0", "from 1 to 1,000,000,000"),
        ("dc-motor --steps 1000000001", "from 1 to 1,000,000,000"),
        ("dc-motor --seed -1", "a seed is 0 or more"),
        ("dc-motor --change load=2", "STEP:OPTION=VALUE"),
        ("dc-motor --change 5:load", "STEP:OPTION=VALUE"),
        ("dc-motor --change 10:load=2 --steps 10", "outside a run of 10 steps"),
        ("dc-motor --reference 0=2", "observations 0 to 1"),
        ("dc-motor --reference 0=1", "give -o DIR"),
        ("dc-motor --reference speed", "STATE=REFERENCE"),
        ("gridworld", "controls nothing"),
        (". --checkpoint x.npz", "give its design with --checkpoint"),
        (".", "holds no bundle"),
    ],
)
def test_bad_input_gets_one_message(words, message):
    result = command(*words.split())
    assert result.exit_code == 2 and message in result.stderr


def test_the_outputs_are_thinned_and_replace_no_file_of_the_users(tmp_path, monkeypatch):
    monkeypatch.setattr(trace, "MAX_CELLS", 1000)
    design = law("linear", GAINS, name="<b>$x$")
    result = simulate(design, steps=400, output=tmp_path, references={0: 1})
    assert result.trace_every == 4 and read(result)["step"].tolist() == list(range(0, 401, 4))
    assert "one step in 4" in str(result)
    svg = result.plot.read_text()
    assert "&lt;b&gt;$x$" in svg and ">reference<" in svg and "observation 1" not in svg
    result.trace.write_text("mine")
    with pytest.raises(AccelError, match="not as accel wrote it"):
        simulate(design, steps=10**9, output=tmp_path)
    assert result.trace.read_text() == "mine"


@quick
@given(st.integers(1, 9000), st.integers(1, 4096), st.data())
def test_the_plot_loses_no_spike(steps, size, data):
    spike, envelope = data.draw(st.integers(0, steps)), trace.Envelope(steps)
    for numbers in np.array_split(np.arange(steps + 1), min(20, 1 + steps // (size + 1))):
        signal, flags = np.outer([1.0, -1.0], numbers == spike), numbers < 0
        envelope.add(Part(0, numbers, flags, flags, signal[0], signal[0], signal, signal, signal))
    marked = 1.0 * (envelope.steps == spike - spike % envelope.bin_steps)
    assert np.array_equal(envelope.greatest["observations"][0], marked) and marked.any()
    assert np.array_equal(envelope.least["observations"][1], -marked)


def test_memory_does_not_grow_with_the_steps(monkeypatch):
    add, held_bytes = Tally.add, []

    def measuring(tally, part):
        add(tally, part)
        if part.steps[-1] in (10 * 4096, 100 * 4096):
            # Garbage and the interpreter's bounded caches would hide a leak.
            gc.collect()
            sys._clear_type_cache()
            held_bytes.append(tracemalloc.get_traced_memory()[0])
        elif part.steps[-1] == 4096:
            tracemalloc.start()

    monkeypatch.setattr(Tally, "add", measuring)
    try:
        simulate(law("linear", GAINS, deploy__mode="frozen"), steps=100 * 4096)
    finally:
        tracemalloc.stop()
    early, late = held_bytes
    assert late < early + 20_000


def radius(matrix):
    return np.abs(np.linalg.eigvals(matrix)).max()


def delayed(loop, action, steps):
    """Return the closed loop with a line of ``steps`` registers before one action."""
    column, row, size = loop.inputs[:, action], loop.gains[action], len(loop.dynamics)
    if not steps:
        return loop.closed
    matrix = np.eye(size + steps, k=-1)
    matrix[:size, :size] = loop.closed - np.outer(column, row)
    matrix[:size, -1], matrix[size, :size] = column, row
    return matrix


def test_the_margins_of_an_integrator_and_of_an_unstable_lag():
    margins = LinearLoop(np.eye(1), np.eye(1), -0.5 * np.eye(1)).margins(0)
    crossover = 2 * np.arcsin(0.25)
    phase = (np.pi - crossover) / 2
    exact = 4, None, phase / crossover, np.degrees(phase)
    assert astuple(margins) == pytest.approx(exact)
    margins = LinearLoop(1.5 * np.eye(1), np.eye(1), -np.eye(1)).margins(0)
    assert (margins.gain_up, margins.gain_down) == pytest.approx((2.5, 0.5))


@quick
@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(1, 2))
def test_a_loop_is_stable_just_within_its_margins(seed, states, actions):
    rng = np.random.default_rng(seed)
    closed, inputs = rng.normal(size=(states, states)), rng.normal(size=(states, actions))
    gains = 0.4 * rng.normal(size=(actions, states))
    loop = LinearLoop(0.9 * closed / radius(closed) - inputs @ gains, inputs, gains)
    margins, path = loop.margins(0), np.outer(inputs[:, 0], gains[0])
    for factor in filter(None, (margins.gain_up, margins.gain_down)):
        within, beyond = (radius(loop.closed + (factor**x - 1) * path) for x in (0.999, 1.001))
        assert within < 1 < beyond
    borne = min(int(margins.delay_steps or 20), 20)
    assert all(radius(delayed(loop, 0, steps)) < 1 for steps in range(borne + 1))


def assert_exact(stability, loop, tolerance=1e-3):
    poles = [complex(*pole) for pole in stability.poles]
    assert np.poly(poles) == pytest.approx(np.poly(loop.closed), abs=tolerance), stability.reason
    for at in range(len(loop.gains)):
        found, exact = (
            np.array(astuple(x), float) for x in (stability.margins[at], loop.margins(at))
        )
        assert found == pytest.approx(exact, rel=tolerance, nan_ok=True)


@pytest.mark.parametrize("episodes", [False, True])
def test_the_estimate_is_exact_on_a_linear_plant_as_it_was_changed(episodes):
    b, gains = np.array([[0.3, 0.1], [0.0, 0.5]]), np.array([[-1.0, 0.25], [-0.5, -1.0]])
    scales = {"plant__state_scale": [2.0, 0.5], "plant__action_scale": [4.0, 8.0]}
    design = law("linear", gains * [2, 0.5] / [[4], [8]], {"b": b / 2}, **scales)
    result = simulate(design, steps=100, changes={50: {"b": b}}, episodes=episodes)
    assert_exact(result.stability, LinearLoop(A, b, gains))


def test_the_poles_include_the_policys_own_integrator_but_not_its_rate_limit():
    gains = np.array([[-2.0, -1.25, -0.125]])
    design = law("linear", gains, {"start": 0.1}, actuator__max_change=0.5)
    a = np.block([[A, np.zeros((2, 1))], [1, 0, 1]])
    assert_exact(simulate(design, steps=100).stability, LinearLoop(a, np.vstack([B, 0]), gains))


def test_the_poles_leave_out_a_set_point_that_steps():
    gains = np.array([[-0.0625, -0.03125, 0.0859375]])
    design = law("rigs.py:Buck", gains * 8, plant__state_scale=8.0)
    loop = LinearLoop(rigs.Buck().a, rigs.Buck().b, gains[:, :2])
    assert_exact(simulate(design, steps=100).stability, loop)


def test_a_noisy_plant_gets_more_dither():
    design = law("simulated.py:Lag", [[-0.75]], {"noise": 0.01})
    loop = LinearLoop(np.eye(1) / 2, np.eye(1), -0.75 * np.eye(1))
    assert_exact(simulate(design, steps=10).stability, loop, 0.03)


@pytest.mark.parametrize(
    ("design", "reason"),
    [
        (law("rigs.py:EncoderServo", [[-0.01]]), "do not hold the plant's state"),
        (law("rigs.py:DelayedServo", [[-0.5, -0.4]]), "do not hold the plant's state"),
        (law("simulated.py:Lag", [[-1.0]], {"offset": 30}), "action 0 is saturated at -1"),
        (law("simulated.py:Lag", [[-2.0]], {"start": 1.0}), "keeps moving"),
        (law("simulated.py:Lag", [[-0.5]], {"noise": 0.04}), "too noisy"),
        (law("rigs.py:SlowOven", [[0, 0]], plant__state_scale=50.0), "still on its way"),
        (law("linear", [[0] * 30], {"a": np.eye(30), "b": np.ones((30, 1))}), "too many states"),
    ],
)
def test_without_margins_there_is_a_reason(design, reason):
    result = simulate(design, steps=10)
    assert reason in result.stability.reason and not result.stability.margins
    assert f"No poles or margins: {result.stability.reason}" in str(result)
