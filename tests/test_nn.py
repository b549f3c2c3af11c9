"""The network library, the keys that shape a network, and settings that words cannot hold."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel.algorithms.adhdp.recipes import RECIPES, settings_for
from accel.design import algorithm_of, preset_names
from accel.isa.codes import Condition, Flag
from accel.isa.format import Format
from accel.kernels import Builder, faithful, nn
from accel.model import Model
from accel.plants.length import Length
from sim.random_designs import random_settings
from tests.prediction_oracle import APPROXIMATORS
from tests.strategies import DESIGNS, examples

RATE = 0.125
quick = settings(max_examples=examples(40), deadline=None, derandomize=True, database=None)
stacks = st.builds(
    lambda hidden, activation, outputs: [
        *(nn.Dense(units, activation) for units in hidden),
        nn.Dense(outputs),
    ],
    st.lists(st.integers(1, 5), max_size=3),
    st.sampled_from(["tanh", "half-tanh", "logistic"]),
    st.integers(1, 3),
)


def model_of(k, inputs, outputs):
    action = k.map(k.scalars("action", outputs.columns), outputs, emit=True)
    reward, rest = k.state("reward", 0.0), (0.0,) * outputs.columns
    kernel = k.finish(state=inputs, reward=reward, value=reward, action=action, rest_action=rest)
    return Model(kernel, 1, floating=True)


@quick
@given(stacks, st.booleans(), st.sampled_from(["sgd", "conventional", "virtual"]))
def test_a_step_follows_the_gradient_of_the_networks_own_outputs(layers, biases, method):
    if len(layers) == 1:
        method = "sgd"
    k = Builder(Format(24, 18))
    inputs, errors = k.state("inputs", 0.0, 0.0, 0.0), [0.5, -1.0, 0.25][: layers[-1].units]
    schedule = "virtual" if method == "virtual" else "conventional"
    network = nn.Network(k, "net", inputs, layers, biases=biases, schedule=schedule)
    outputs = network.forward()
    with k.unless(Condition.FROZEN):
        if method == "sgd":
            nn.Sgd(k, k.setting("rate", RATE)).learn(network, k.setting("errors", *errors))
        else:
            descent = nn.Descent(network)
            descent.begin()
            descent.update(k.setting("steps", *(RATE * each for each in errors)))
            descent.end()
    model, x = model_of(k, inputs, outputs), np.array([0.5, -0.3, 0.8])
    before = model.weights()
    model.step(x, 0.0, 0)
    after = model.weights()

    generator = np.random.default_rng(0)
    for name, weights in before.items():
        direction, ends = generator.uniform(-1, 1, weights.shape), []
        for nudge in (1e-6, -1e-6):
            model.restore(before | {name: weights + nudge * direction})
            ends.append(model.step(x, 0.0, Flag.FROZEN) @ errors)
        moved = ((after[name] - weights) * direction).sum() / RATE
        assert moved and moved == pytest.approx((ends[0] - ends[1]) / 2e-6, abs=1e-8)


@quick
@given(stacks, st.booleans())
def test_a_copy_keeps_what_it_was_assigned_and_a_twin_follows(layers, biases):
    k, count = Builder(Format(24, 18)), layers[-1].units
    inputs, outputs = k.state("inputs", 0.0, 0.0), k.scalars("outputs", 3 * count)
    network = nn.Network(k, "net", inputs, layers, biases=biases)
    twin, kept = network.on("twin", k.setting("other", 0.5, -0.25)), network.copy("kept")
    with k.unless(Condition.NOT_FIRST):
        kept.assign(network)
    for at, each in enumerate((network, twin, kept)):
        each.forward(outputs.part(at * count, count))
    nn.Sgd(k, k.setting("rate", RATE)).learn(network, k.setting("errors", *[1.0] * count))
    model, x = model_of(k, inputs, outputs), np.array([0.5, -0.25])
    first, second = (model.step(x, 0.0, flags).reshape(3, -1).copy() for flags in (Flag.FIRST, 0))
    assert (first == first[0]).all() and (second[2] == first[0]).all()
    assert (second[1] == second[0]).all() and (second[0] != first[0]).all()


def test_one_layer_in_a_list_is_the_same_network():
    number, listed, deep = (
        algorithm_of(accel.load_design("cartpole", [f"network.actor_hidden={hidden}"]))
        for hidden in ("8", "[8]", "[8, 8]")
    )
    assert number.network_keys() == listed.network_keys() != deep.network_keys()
    assert number.learning_keys() == listed.learning_keys() != deep.learning_keys()
    assert "Actor 4-8-8-1, critic 5-24-1" in deep.outline


@pytest.mark.parametrize("hidden", [[], [0], [8, 4097], [8] * 9, [8.0], [True], [[8]], 0, "8"])
def test_bad_layers_are_refused_by_key(hidden):
    with pytest.raises(accel.AccelError, match=r"network\.critic_hidden"):
        accel.load_design("cartpole", {"network.critic_hidden": hidden})


def check_words(source, keys):
    faithful(algorithm_of(accel.load_design(source, keys)).kernel())


Q4_8 = {"hardware.word_bits": 12, "hardware.frac_bits": 8}
HELD = Q4_8 | {"learning.actor_rate": 0.02, "learning.decay_every": 10}


@pytest.mark.parametrize("form", ["classic", "semi-gradient"])
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("discount", 0.999),
        ("discount", 0.9983),
        ("critic_rate", 0.001),
        ("actor_rate", 0.0025),
        ("noise", 0.0003),
        ("rate_decay", 0.999),
        ("rate_decrement", 0.001),
        ("min_rate", 0.001),
        ("noise_decay", 0.999),
        ("min_noise", 0.0003),
        ("saturation_pull", 0.001),
    ],
)
def test_a_setting_that_words_distort_is_refused_by_key(form, key, value):
    keys = HELD | {"learning.form": form, "learning.noise": 0.3}
    check_words(DESIGNS / "small.toml", keys)
    with pytest.raises(accel.AccelError, match=rf"learning\.{key} .*Q4\.8"):
        accel.cost(accel.load_design(DESIGNS / "small.toml", keys | {f"learning.{key}": value}))


@pytest.mark.parametrize(
    ("key", "value"),
    [("grid.discount", 0.999), ("momentum", 0.999), ("rate", 0.001), ("final_rate", 0.001)],
)
def test_a_distorted_prediction_setting_is_refused_by_key(key, value):
    keys = Q4_8 | {"prediction.optimizer": "momentum", f"prediction.{key}": value}
    with pytest.raises(accel.AccelError, match=rf"prediction\.{key} .*Q4\.8"):
        accel.cost(accel.load_design("gridworld", keys))


@pytest.mark.parametrize("word_bits", [8, 12, 16])
def test_rates_that_prediction_chooses_itself_are_never_refused(word_bits):
    held = {"prediction.grid.discount": 0.875} if word_bits == 8 else {}
    for keys in APPROXIMATORS.values():
        check_words("gridworld", keys | held | {"hardware.word_bits": word_bits})


@pytest.mark.parametrize("word_bits", [16, 18, 24])
def test_presets_and_recipes_fit_the_usual_words(word_bits):
    words = {"hardware.word_bits": word_bits}
    for preset in preset_names():
        check_words(preset, words)
    for kind, start in [*((kind, None) for kind in RECIPES), ("regulator", [[0.0] * 5])]:
        for states in (1, 4, 12, 40):
            for horizon in (5, 100, 1000):
                sizes = {"states": states, "actions": 1, "horizon_steps": horizon, "hold_steps": 1}
                findings = SimpleNamespace(
                    kind=kind, start=start, centred=True, length=Length(200, 200), **sizes
                )
                keys = settings_for(findings) | {"training.start_gains": None}
                check_words("cartpole", keys | words)


def test_random_designs_reach_the_shortest_and_the_longest_words():
    drawn = [random_settings(seed) for seed in range(30)]
    assert {8, 28} <= {each["hardware.word_bits"] for each in drawn if "learning.form" in each}
