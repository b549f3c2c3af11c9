"""The inputs that the chip forms: the kernel's stage, against the host's and against by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel import AccelError
from accel.design import algorithm_of
from accel.design.inputs import Forming
from accel.design.load import build_design
from accel.isa.codes import Flag
from accel.model import Model
from accel.plants.forming import formed
from accel.plants.traces import Trace
from tests.strategies import examples

ALL = {
    "network.states": 3,
    "network.actions": 2,
    "inputs.integrals": [[1.0, 0.0, -1.0]],
    "inputs.integral_target": 0.1,
    "inputs.differences": 2,
    "inputs.past_observations": 1,
    "inputs.remembered": [2, 0],
    "inputs.past_actions": 3,
    "inputs.hold_steps": 2,
}


def designed(keys):
    return build_design({}, keys, "test", accel.load_design().folder)


def chip(keys, floating=False):
    """Return a model, and a function that reads what its algorithm was last given."""
    algorithm = algorithm_of(designed(keys))
    model, inner = (
        Model(algorithm.whole_kernel(), floating=floating),
        algorithm.on_inputs().kernel(),
    )
    buffers = {buffer.name: buffer for buffer in model.kernel.buffers}

    def given_as(name):
        view = getattr(inner, name)
        return model.read(view._replace(buffer=buffers[view.buffer.name]))[0]

    return model, given_as


@settings(max_examples=examples(25), deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_chip_forms_what_the_host_does(seed):
    rng = np.random.default_rng(seed)
    states, actions, hold = (int(each) for each in rng.integers(1, 4, 3))
    keys = {
        f"inputs.{key}": int(rng.integers(4))
        for key in ("differences", "past_observations", "past_actions")
    } | {
        "network.states": states,
        "network.actions": actions,
        "plant.state_scale": rng.uniform(0.1, 10, states).tolist(),
        "plant.state_offset": rng.normal(0, 0.2, states).tolist(),
        "actuator": {"low": -0.3, "high": 0.2, "rest": 0.125},
        "inputs.integrals": rng.normal(size=(rng.integers(3), states)).tolist(),
        "inputs.integral_limit": 0.125,
        "inputs.remembered": rng.permutation(states)[: rng.integers(1, 4)].tolist(),
        "inputs.hold_steps": hold,
        "learning.noise": 0.8,
    }
    (model, given_as), forming = chip(keys, floating=True), Forming.of(designed(keys))
    for _ in range(2):
        seen, sent, inputs = rng.uniform(-1, 1, (31, states)), [], []
        for step, state in enumerate(seen[:-1]):
            sent.append(model.step(state, -0.1, Flag.FIRST * (step == 0)))
            inputs.append(given_as("state"))
        expected = formed(forming, Trace(seen, np.array(sent), np.zeros(30), False))[:, :-1]
        np.testing.assert_allclose(inputs[::hold], expected, atol=1e-9)
        assert np.array_equal(sent, np.repeat(sent[::hold], hold, axis=0))


def test_the_inputs_are_those_of_the_manual():
    keys = ALL | {"inputs.hold_steps": 1, "inputs.integral_scale": 4.0, "plant.state_scale": 2.0}
    model, given_as = chip(keys)
    first = model.step([0.5, 0.25, 0.125], 0, Flag.FIRST | Flag.FROZEN)
    model.step([0.25, 0, 0], 0, Flag.FROZEN)
    integral = (1.0 - 0.25 - 0.1) / 4
    expected = [0.25, 0, 0, integral, -0.5, -1, 0, 0, 0.125, 0.5, *first, 0, 0, 0, 0]
    np.testing.assert_allclose(given_as("state"), expected, atol=1e-5)


def test_an_integral_does_not_wind_up_at_a_limit_but_may_unwind():
    keys = {"network.states": 1, "inputs.integrals": [[1.0]], "inputs.integral_scale": 10.0}
    model, given_as = chip(keys | {"actuator.high": 0.5})
    weights = model.weights()
    model.restore({name: 0 * each for name, each in weights.items()})

    def integral_after(steps, error):
        for _ in range(steps):
            model.step([error], 0, Flag.FROZEN)
        return given_as("state")[1]

    assert integral_after(11, 1.0) == pytest.approx(1.0, abs=1e-3)
    assert integral_after(100, 1.0) == 4.0
    model.step([0.0], 0, Flag.FIRST | Flag.FROZEN)
    integral_after(20, 1.0)
    model.restore({name: 0 * each + 1 for name, each in weights.items()})
    assert integral_after(50, 1.0) == pytest.approx(2.0, abs=1e-3)
    assert integral_after(6, -1.0) == pytest.approx(1.5, abs=1e-3)


def test_a_held_action_earns_the_sum_of_its_rewards_and_a_termination_is_not_missed():
    model, given_as = chip({"network.states": 1, "inputs.hold_steps": 4})
    earned = []
    for step, flags in enumerate([Flag.FIRST, 0, 0, 0, 0, 0, Flag.TERMINAL, Flag.FIRST]):
        model.step([0.5], -step / 8 * (flags != Flag.FIRST), flags)
        earned.append(-8 * given_as("reward")[0])
    assert earned == [0, 0, 0, 0, 1 + 2 + 3 + 4, 10, 5 + 6, 0]


@pytest.mark.parametrize("mode", ["learn", "adapt"])
def test_every_kind_of_input_can_be_costed(mode):
    plain = {key: value for key, value in ALL.items() if key.startswith("network")}
    costs = [accel.cost(designed(keys | {"deploy.mode": mode})) for keys in (plain, ALL)]
    assert costs[0].worst.counts["cycles"] < costs[1].worst.counts["cycles"]


@pytest.mark.regress
@pytest.mark.parametrize("mode", ["learn", "adapt"])
def test_every_kind_of_input_verifies(mode):
    assert accel.verify(designed(ALL | {"deploy.mode": mode})).passed


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"inputs.integrals": [[1.0]]}, "a weight for each of 3 states"),
        ({"inputs.integrals": [[0.0] * 3]}, "not all of them 0"),
        ({"inputs.remembered": [3]}, "states from 0 to 2"),
        ({"inputs.integral_scale": [1.0, 2.0]}, "integral_scale has 2 values, not 1"),
        ({"inputs.difference_scale": 0.001}, "1e.03 times finer than plant.state_scale"),
        ({"inputs.hold_steps": 200, "hardware.word_bits": 8}, "counts inputs.hold_steps to 127"),
        ({"network.actions": 64, "inputs.past_actions": 64}, "4,106 inputs; the limit"),
    ],
)
def test_inputs_that_cannot_be_formed_are_refused(keys, message):
    with pytest.raises(AccelError, match=message):
        algorithm_of(designed(ALL | keys)).whole_kernel()
