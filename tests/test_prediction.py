"""Value prediction: against the golden model, against exact values, and from the command line."""

import csv
import json
from pathlib import Path
from random import Random

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel.algorithms.prediction.chain import chain_of
from accel.algorithms.prediction.episodes import Episodes
from accel.algorithms.prediction.features import feature_table
from accel.algorithms.prediction.learner import Learner
from accel.algorithms.prediction.views import summary
from accel.cli import main
from accel.design import algorithm_of, load_design, with_settings
from accel.isa.codes import Flag
from accel.kernels import build_kernel
from accel.model import Model
from golden.prediction import Predictor, Settings
from sim.slices import sliced
from tests.prediction_oracle import (
    APPROXIMATORS,
    METHODS,
    golden_grid,
    golden_parameters,
    golden_predictor,
)
from tests.strategies import examples

GRID10 = Path(__file__).parent.parent / "examples" / "grid10.toml"
PUBLISHED_VALUES = [-4.435, -2.15, -1, -2.15, -1, 0, -1, 0, 0]
TD_BOUNDS = dict(zip(APPROXIMATORS, (0.09, 0.03, 0.10, 0.045), strict=True))
RANDOM_WALK = {"right": 1.0, "down": 1.0, "left": 1.0, "up": 1.0}
quick = settings(max_examples=examples(40), deadline=None, derandomize=True)


def gridworld(**keys):
    """``grid_rows=4`` sets ``prediction.grid.rows``."""
    keys = {f"prediction.{key.replace('grid_', 'grid.')}": value for key, value in keys.items()}
    return load_design("gridworld", keys)


def invoke(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments])


@st.composite
def grids(draw):
    rows, columns = draw(st.integers(1, 5)), draw(st.integers(2, 5))
    cells = st.builds("r{}c{}".format, st.integers(1, rows), st.integers(1, columns))
    odds, back = st.sampled_from([1.0, 3.0]), st.sampled_from([0.0, 0.5])
    return {
        "rows": rows,
        "columns": columns,
        "discount": draw(st.sampled_from([0.0, 0.9, 1.0])),
        "move_reward": draw(st.sampled_from([-1.0, 0.0, 300.0])),
        "rewards": draw(st.dictionaries(cells, st.integers(-9, 9), max_size=3)),
        "terminals": [f"r{rows}c{columns}", *draw(st.lists(cells, max_size=min(1, rows - 1)))],
        "policy": {"up": draw(back), "right": draw(odds), "left": draw(back), "down": draw(odds)},
    }


def test_the_preset_has_the_published_exact_values():
    assert accel.predict(gridworld(episodes=1)).exact == pytest.approx(PUBLISHED_VALUES, abs=1e-12)


@quick
@given(grids(), st.sampled_from(["crafted", "one-hot"]))
def test_exact_values_and_features_match_golden(grid, features):
    design = gridworld(grid=grid, features=features, episodes=1)
    twin = golden_grid(design.prediction.grid)
    exact = twin.exact_values()
    assert accel.predict(design).exact == pytest.approx(list(exact.values()), abs=1e-8)
    expected = np.array([twin.features(cell, features == "crafted") for cell in twin.cells])
    assert feature_table(design.prediction).toarray() == pytest.approx(expected)

    q = accel.predict(with_settings(design, {"prediction.values": "action"}))
    assert q.exact == pytest.approx(list(exact.values()), abs=1e-8)
    assert {(entry.cell, entry.move): entry.exact for entry in q.entries} == pytest.approx(
        {
            (f"r{row + 1}c{column + 1}", move): reward + twin.discount * exact[to]
            for row, column in twin.cells
            for move, _, to, reward in twin.moves((row, column))
        },
        abs=1e-8,
    )


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_golden_gradients_match_finite_differences(activation):
    generator = np.random.default_rng(0)
    weights = [generator.uniform(-1, 1, shape) for shape in ((5, 3), (4, 5), (1, 4))]
    biases = [generator.uniform(0, 1, len(each)) for each in weights]
    rates = {"rate": 0.1, "final_rate": 0.1, "decay_every": 0, "decay": 1.0, "momentum": 0.0}
    net = Predictor(
        Settings(monte_carlo=False, activation=activation, optimizer="sgd", discount=1, **rates),
        weights,
        biases,
    )
    x, target = generator.uniform(-1, 1, 3), 2.0
    for parameter, descent in zip(net.parameters, net.descent(x, target), strict=True):
        assert descent.any()
        for at in np.ndindex(parameter.shape):
            losses = []
            for nudge in (1e-6, -1e-6):
                parameter[at] += nudge
                losses.append((target - net.value(x)) ** 2 / 2)
                parameter[at] -= nudge
            assert descent[at] == pytest.approx((losses[1] - losses[0]) / 2e-6, abs=1e-7)


def distance_from_golden(design, seed, floating):
    """Return the weights' distance from golden's after the same episodes, and from their start."""
    prediction, learner = design.prediction, Learner(design, seed, floating=floating)
    twin = golden_predictor(prediction, learner.model)
    start = [each.copy() for each in twin.parameters]
    for batch in learner.episodes.batches(seed, prediction.episodes):
        learner.run(batch)
    forwards = Episodes(with_settings(design, {"prediction.method": "td0"}))
    table, episode = forwards.features.toarray(), []
    for nodes, rewards, flags in forwards.batches(seed, prediction.episodes):
        for at in np.flatnonzero(flags & Flag.FIRST == 0):
            episode.append((table[nodes[at - 1]], rewards[at]))
            if flags[at] & Flag.TERMINAL:
                twin.learn(episode)
                episode = []
    matrices, biases = golden_parameters(prediction, learner.model.weights())
    return tuple(
        max(np.abs(a - b).max() for a, b in zip(others, twin.parameters, strict=True))
        for others in (matrices + biases, start)
    )


@settings(quick, max_examples=examples(100))
@given(
    st.fixed_dictionaries(
        {
            "method": st.sampled_from(METHODS),
            "values": st.sampled_from(["state", "action"]),
            "features": st.sampled_from(["crafted", "one-hot"]),
            "hidden": st.lists(st.sampled_from([1, 3, 8, 17]), max_size=4),
            "activation": st.sampled_from(["relu", "tanh"]),
            "optimizer": st.sampled_from(["sgd", "momentum", "adam"]),
            "episodes": st.sampled_from([7, 60]),
            "final_rate": st.sampled_from([0.001, 0.02]),
            "grid_start": st.sampled_from(["any", "r1c1"]),
        }
    ),
    st.integers(0, 1000),
)
def test_the_float_model_matches_golden(keys, seed):
    distance, moved = distance_from_golden(gridworld(rate=0.02, **keys), seed, floating=True)
    assert distance < 1e-10 < 1e-4 < moved


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("optimizer", ["sgd", "momentum"])
def test_fixed_point_stays_near_golden(method, optimizer):
    design = gridworld(
        method=method, optimizer=optimizer, hidden=[9, 5], activation="tanh", episodes=100
    )
    distance, moved = distance_from_golden(design, 1, floating=False)
    assert distance < 1e-3 < 0.05 < moved


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", sliced(APPROXIMATORS, quick=len(APPROXIMATORS) - 1))
def test_default_settings_halve_the_tutorials_error(name, method):
    design = load_design("gridworld", APPROXIMATORS[name] | {"prediction.method": method})
    results = [accel.predict(design, seed=seed) for seed in range(11)]
    bound = TD_BOUNDS[name] if method == "td0" else 0.1
    assert np.median([result.max_error for result in results]) <= bound
    assert all(result.untrained_max_error > 2 and not result.saturations for result in results)


@pytest.mark.parametrize(
    "keys",
    [
        {"optimizer": "momentum"},
        {"optimizer": "momentum", "hidden": [16, 8], "features": "crafted"},
        {"optimizer": "adam"},
        {"optimizer": "adam", "hidden": [32]},
        {"hidden": [12, 12, 12], "activation": "tanh"},
        {"values": "action"},
        {"values": "action", "method": "monte-carlo", "hidden": [32]},
        {"grid_policy": RANDOM_WALK, "grid_discount": 0.5, "values": "action"},
    ],
    ids=str,
)
def test_other_settings_converge(keys):
    assert accel.predict(gridworld(**keys)).max_error < 0.1


@pytest.mark.parametrize("method", METHODS)
def test_a_larger_grid_converges_though_its_values_exceed_a_word(method):
    result = accel.predict(load_design(GRID10, {"prediction.method": method}))
    assert result.exact.max() > 32
    assert result.max_error < 1.0
    assert not result.saturations


@pytest.mark.parametrize("unit", [2.0**-30, 2.0**30])
def test_the_units_of_reward_do_not_matter(unit):
    usual = gridworld(episodes=500)
    rewards = {name: unit * reward for name, reward in usual.prediction.grid.rewards.items()}
    scaled = gridworld(episodes=500, grid_move_reward=-unit, grid_rewards=rewards)
    assert (accel.predict(scaled).values == accel.predict(usual).values * unit).all()


def test_a_velocity_that_rounding_keeps_alive_moves_no_weight():
    model = Model(build_kernel(gridworld(method="monte-carlo", optimizer="momentum", rate=0.05)))
    first, second = np.eye(9)[:2]
    model.step(first, 1.0, Flag.FIRST)
    seen = []
    for _ in range(2):
        for _ in range(300):
            model.step(second, 0.0)
        seen.append(model.weights()["layer1_weights"][0, 0])
    assert model.snapshot()["layer1_weights_velocity"][0, 0] > 0
    assert seen[0] == seen[1] == pytest.approx(0.05, rel=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_the_sample_source_gives_what_predict_learns_from(method):
    design = gridworld(method=method, hidden=[5], features="crafted", episodes=30)
    result, source = accel.predict(design, seed=3), algorithm_of(design).samples(3)[1]
    model = Model(build_kernel(design), 3)
    for _ in range(30 * (5 if method == "td0" else 4)):
        model.step(*next(source))
    assert all((model.weights()[name] == each).all() for name, each in result.weights.items())


def test_episodes_follow_the_policy():
    design = gridworld(grid_policy={"right": 3.0, "down": 1.0, "up": 0.5}, grid_start="any")
    chain = chain_of(design.prediction)
    expected = np.linalg.solve(np.eye(9) - chain.transitions.toarray().T, chain.starts) * chain.live
    assert accel.predict(design).visits / 20_000 == pytest.approx(expected, rel=0.05)


def test_golden_learns_by_itself():
    design = gridworld(episodes=5000)
    grid = golden_grid(design.prediction.grid)
    twin = golden_predictor(design.prediction, Learner(design).model)
    for _, episode in zip(range(5000), grid.episodes((0, 0), False, Random(0)), strict=False):
        twin.learn(episode)
    assert twin.weights[0][0] == pytest.approx(PUBLISHED_VALUES, abs=0.1)


def test_the_command_prints_a_table_and_repeats_by_seed():
    text = invoke("predict").stdout
    assert "r1c1" in text and "-4.435" in text and "Largest error" in text
    runs = [invoke("predict", "gridworld", "--json", "--seed", seed).stdout for seed in (1, 1, 2)]
    first, again, other = map(json.loads, runs)
    assert first == again and first["values"] != other["values"]
    errors = np.abs(np.subtract(first["values"], PUBLISHED_VALUES))
    assert first["max_error"] == pytest.approx(errors.max())


def test_the_command_writes_its_files_and_spares_edited_ones(tmp_path):
    arguments = ["predict", "--set", "prediction.values=action", "-o", tmp_path, "--json"]
    data = json.loads(invoke(*arguments).stdout)
    assert data["action_values"][2] == [None, pytest.approx(-1, abs=0.01)]
    assert (tmp_path / "heatmap.png").read_bytes().startswith(b"\x89PNG")
    rows = list(csv.DictReader((tmp_path / "values.csv").read_text().splitlines()))
    assert len(rows) == 12 and float(rows[1]["learnt"]) == data["action_values"][0][1]
    (tmp_path / "values.csv").write_text("mine")
    assert invoke(*arguments).exit_code == 2
    assert (tmp_path / "values.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("setting", "note"),
    [("grid.start=r2c2", "never visited"), ("reward_scale=0.01", "did not fit a word")],
)
def test_the_command_explains_a_large_error(setting, note):
    assert note in invoke("predict", "--set", f"prediction.{setting}").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict cartpole", "no [prediction] section"),
        ("predict --set learning.discount=0.5", "learning.discount is for a controller"),
        ("predict --set prediction.discount=0.5", "prediction.grid.discount?"),
        ("predict --set prediction.grid.rows=2", "no cell 'r3c3'"),
        ("predict --set prediction.grid.rows=101", "100"),
        ("predict --set prediction.grid.start=r3c3", "terminal"),
        ("predict --set prediction.grid.policy.north=1", "north"),
        ("predict --set prediction.grid.policy={}", "needs a move"),
        ("predict --set prediction.grid.policy.down=0", "reached from r2c3"),
        ("predict --set prediction.grid.policy={right=1,down=1,up=1e9,left=1e9}", "limit"),
        ("predict --set prediction.hidden=[4096,4096]", "limit"),
        ("predict --set prediction.rate=0.1 --set prediction.final_rate=0.2", "above"),
        ("predict --float --set prediction.features=crafted --set prediction.rate=1", "diverged"),
    ],
)
def test_bad_input_gets_one_message(arguments, message):
    result = invoke(*arguments.split())
    assert result.exit_code == 2 and message in result.stderr
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("values", ["state", "action"])
def test_a_linear_models_weights_are_named_and_give_its_values(values):
    keys = {"features": "crafted", "values": values, "episodes": 200, "reward_scale": 2.0}
    design = accel.load_design("gridworld", {f"prediction.{k}": v for k, v in keys.items()})
    result, move = accel.predict(design), " right" * (values == "action")
    features = {"1": 1, "r": 0.5, "r²": 0.25, "r2c1": 1}
    value = sum(result.linear_weights[name + move] * x for name, x in features.items())
    assert value == pytest.approx(result.learnt_and_exact[0][3, 0], abs=1e-4)
    assert f"r²{move}: {result.linear_weights['r²' + move]:.3f}" in summary(result)
