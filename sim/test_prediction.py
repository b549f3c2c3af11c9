"""The value-prediction programs on the emitted Verilog, in lock step with the model."""

import pytest

import accel
from accel.design import load_design
from sim.slices import sliced
from tests.prediction_oracle import APPROXIMATORS, METHODS


def check(settings, steps):
    result = accel.verify(load_design("gridworld", settings), steps=steps)
    assert result.passed, str(result)
    assert result.steps == steps and result.mismatches == 0
    assert result.cycles_measured == result.cycles_predicted
    assert result.measured["weight_writes"] > 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", sliced(APPROXIMATORS, quick=2))
def test_each_approximator_is_bit_and_cycle_exact(name, method):
    # One whole episode, and the start of the next.
    check(APPROXIMATORS[name] | {"prediction.method": method}, 6 if method == "td0" else 5)


@pytest.mark.parametrize(
    ("method", "optimizer"),
    sliced(zip(2 * [*METHODS], ["momentum", "adam", "adam", "momentum"], strict=True), quick=1),
)
def test_optimizers_tanh_and_decay_on_awkward_sizes(method, optimizer):
    settings = {
        "prediction.method": method,
        "prediction.values": "action",
        "prediction.hidden": [4, 1, 5],
        "prediction.activation": "tanh",
        "prediction.optimizer": optimizer,
        # Few enough that the rate decays after every episode.
        "prediction.episodes": 10,
        "hardware.lanes": 3,
        "hardware.word_bits": 16,
    }
    check(settings, 16)
