"""The golden model against calculus, and the kernels against the golden model."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from accel.algorithms.adhdp.settings import SCHEDULES
from accel.algorithms.adhdp.twin import expected_work, follow, golden_twin, weight_errors
from accel.flows.programs import compile_design
from accel.isa.codes import Flag
from accel.kernels import build_kernel
from accel.kernels.ir import Path as KernelPath
from accel.model import Model
from golden.activations import ACTIVATIONS
from golden.adhdp import Adhdp, Settings
from tests.strategies import designs, examples, shape

ROOT = Path(__file__).parent.parent
FLAGS = [Flag.FIRST, 0, 0, Flag.TERMINAL, Flag.FIRST, Flag.FROZEN, 0, 0]
FIXED_POINT_BOUNDS = {24: 1e-3, 18: 5e-3}  # docs/algorithm.md


def lock_step(design, seed, floating, **changes):
    """Yield the model, its twin and the difference of their outputs, after each step."""
    model = Model(build_kernel(design), seed, floating=floating)
    twin, rng = golden_twin(design, model, **changes), np.random.default_rng(seed)
    for flags in FLAGS:
        state, reward = rng.uniform(-1, 1, design.network.states), rng.uniform(-1, 0)
        action = model.step(state, reward, flags)
        errors = [action - follow(twin, model, state, reward, flags), model.value - twin.j]
        errors += weight_errors(design, model.weights(), twin)
        yield model, twin, max(np.abs(error).max() for error in errors)


@settings(max_examples=examples(150), deadline=None, derandomize=True)
@given(designs, st.integers(0, 99))
def test_float_model_equals_golden(design, seed):
    program = compile_design(design)
    for model, twin, error in lock_step(design, seed, floating=True):
        assert error < 1e-12
        counts = program.counts(model.take_activity()[0])
        assert [counts["critic_iterations"], counts["actor_iterations"]] == twin.iterations
        assert counts["weight_writes"] == expected_work(design, twin)["weight_writes"]


@settings(max_examples=examples(100), deadline=None, derandomize=True)
@given(designs, st.integers(0, 99))
def test_the_work_on_layers_is_that_of_the_plain_equations(design, seed):
    network = design.network
    if len(network.actor_layers + network.critic_layers) > 2:
        # In a deep network these two cost a further product for each unit, in place of a scalar.
        assume(network.activation != "half-tanh" and network.states < 13)
    # A loop that leaves early has begun its next iteration, which the equations do not.
    program = compile_design(design)
    sizes = [(each.length, each.columns) for each in program.kernel.operations]
    on_layers = [any(getattr(n, "symbol", "").startswith("H") for n in each) for each in sizes]
    model = Model(program.kernel, seed, floating=True, worst_case=True)
    twin = golden_twin(design, model, critic_threshold=-1.0, actor_threshold=-1.0)
    for flags in FLAGS[:5]:
        state = np.full(network.states, 0.1)
        model.step(state, -0.1, flags)
        follow(twin, model, state, -0.1, flags)
        path = model.take_activity()[0]
        layers = program.counts(KernelPath(path.visits * on_layers, path.taken * on_layers))
        counts = program.counts(path) | {"products": layers["mac"] + layers["mul"]}
        expected = expected_work(design, twin)
        assert {name: counts[name] for name in expected} == expected


@pytest.mark.parametrize("hidden", [6, 20, [7, 9], [9, 5, 12]], ids=str)
@pytest.mark.parametrize("form", ["classic", "semi-gradient"])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_every_schedule_agrees_with_conventional_golden(hidden, form, schedule):
    design = shape(
        "small" if hidden == 6 else "medium",
        learning__form=form,
        learning__schedule=schedule,
        network__actor_hidden=hidden,
        network__critic_hidden=hidden,
        network__actions=2 if isinstance(hidden, list) else 1,
    )
    assert max(error for *_, error in lock_step(design, 3, True, virtual=False)) < 1e-12


@pytest.mark.parametrize("name", ["small", "medium"])
@pytest.mark.parametrize("form", ["classic", "semi-gradient"])
@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("operand_bits", FIXED_POINT_BOUNDS)
def test_fixed_point_stays_within_its_bound(name, form, schedule, operand_bits):
    keys = {"learning__schedule": schedule, "hardware__operand_bits": operand_bits}
    design = shape(name, learning__form=form, **keys)
    errors = [error for seed in range(3) for *_, error in lock_step(design, seed, floating=False)]
    assert 0 < max(errors) < FIXED_POINT_BOUNDS[operand_bits]


def golden_controller(hidden, **changes):
    rng = np.random.default_rng(5)
    values = {
        "classic": True,
        "virtual": False,
        "activation": "tanh",
        "critic_bias": True,
        "actor_bias": True,
        "target": 0.3,
        "discount": 0.9,
        "critic_rate": 0.1,
        "actor_rate": 0.1,
        "critic_iterations": 0,
        "actor_iterations": 0,
        "critic_threshold": 0.0,
        "actor_threshold": 0.0,
    }
    actor, critic = (
        [rng.uniform(-1, 1, (units, inputs)) for inputs, units in pairwise(sizes)]
        for sizes in ([4, *hidden, 2], [6, *(units + 1 for units in hidden), 1])
    )
    return Adhdp(Settings(**values | changes), actor, critic)


def finite_difference(loss, weights):
    gradient = np.zeros_like(weights)
    for at in np.ndindex(weights.shape):
        middle, ends = weights[at], []
        for weights[at] in (middle + 1e-6, middle - 1e-6):
            ends.append(loss())
        weights[at], gradient[at] = middle, (ends[0] - ends[1]) / 2e-6
    return gradient


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("virtual", [False, True])
@pytest.mark.parametrize("learner", ["classic", "semi-gradient", "target", "maximise"])
@pytest.mark.parametrize("hidden", [[5], [5, 6], [7, 6, 5]], ids=str)
def test_one_iteration_is_a_step_down_the_gradient(activation, virtual, learner, hidden):
    trains_critic = learner in ("classic", "semi-gradient")
    net = golden_controller(
        hidden,
        activation=activation,
        virtual=virtual,
        classic=learner != "semi-gradient",
        target=None if learner == "maximise" else 0.3,
        **{"critic_iterations" if trains_critic else "actor_iterations": 1},
    )
    x, reward = np.array([0.5, -0.3, 0.8]), -0.4
    net.step(np.array([-0.2, 0.6, 0.1]), 0, first=True, frozen=True)

    def sums(weights, h):
        for w in weights[:-1]:
            h = net.sigma.function(w @ h)
        return weights[-1] @ h

    def critic(p):
        return sums(net.wc, p)[0]

    def j():
        return critic([1, *x, *net.squash.function(sums(net.wa, [1, *x]))])

    frozen_target = reward + 0.9 * j()
    loss = {
        "classic": lambda: (0.9 * j() - (net.last_j - reward)) ** 2 / 2,
        "semi-gradient": lambda: (critic(net.last_p) - frozen_target) ** 2 / 2,
        "target": lambda: (j() - 0.3) ** 2 / 2,
        "maximise": lambda: -j(),
    }[learner]
    weights = net.wc if trains_critic else net.wa
    gradients = [finite_difference(loss, w) for w in weights]
    before = [w.copy() for w in weights]
    net.step(x, reward)
    for old, new, gradient in zip(before, weights, gradients, strict=True):
        assert np.abs(gradient).max() > (1e-4 if len(hidden) == 1 else 1e-6)
        np.testing.assert_allclose((old - new) / 0.1, gradient, atol=1e-8)


KNOWN_ANSWERS = json.loads((ROOT / "golden/known_answers.json").read_text())


@pytest.mark.parametrize("case", KNOWN_ANSWERS["cases"], ids=lambda case: case["name"])
@pytest.mark.parametrize("virtual", [False, True])
def test_golden_still_gives_its_frozen_answers(case, virtual):
    w = {name: np.atleast_2d(values) for name, values in KNOWN_ANSWERS["weights"].items()}
    settings = Settings(virtual=virtual, **case["settings"])
    net = Adhdp(settings, [w["wa1"], w["wa2"]], [w["wc1"], w["wc2"]])
    for at, (x, reward) in enumerate(KNOWN_ANSWERS["samples"]):
        action = net.step(np.array(x), reward, first=at == 0)
        np.testing.assert_allclose([*action, net.j], case["action_and_j"][at], rtol=0, atol=1e-12)
