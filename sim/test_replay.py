"""The replay form on the emitted Verilog, in lock step with the model."""

import pytest

import accel
from sim.slices import sliced
from sim.test_designs import exact
from tests.strategies import replaying

SHAPES = {
    "two critics, deep": {
        "network__actor_hidden": [5, 2],
        "network__critic_hidden": [4, 3],
        "network__activation": "relu",
        "network__actions": 2,
        "network__states": 2,
        "hardware__lanes": 3,
        "hardware__operand_bits": 18,
        "replay__critics": 2,
        "replay__reward_steps": 2,
        "replay__target_noise": 0.2,
        "replay__noise_steps": 4,
        "replay__every": 2,
        "replay__batch": 2,
    },
    "one layer": {},
    "three layers": {"network__actor_hidden": [3, 2, 9], "network__critic_hidden": [9, 3, 4]},
    "a batch of 1 on 1 lane": {"replay__batch": 1, "hardware__lanes": 1},
    "held actions": {"inputs__hold_steps": 2, "inputs__past_actions": 1},
}


@pytest.mark.parametrize("name", sliced(SHAPES, quick=1))
def test_bit_and_cycle_exact_over_a_wrap_of_the_memory(name):
    result = exact(replaying(replay__memory=4, **SHAPES[name]), steps=10)
    assert result.measured["critic_iterations"] > 1 and result.measured["actor_iterations"] > 1


@pytest.mark.regress
@pytest.mark.parametrize("name", SHAPES)
def test_worst_case_takes_the_cycles_that_cost_reports(name):
    design = replaying(**SHAPES[name])
    result = exact(design, steps=2, worst_case=True)
    worst = accel.cost(design).worst.cycles
    assert 0.9 * 2 * worst < result.cycles_measured <= 2 * worst


@pytest.mark.regress
def test_under_the_supervisor():
    deploy = {"mode": "adapt", "settle_steps": 1, "learn_steps": 40, "alarm_cost": 0.01}
    design = replaying(**{f"deploy__{key}": each for key, each in deploy.items()})
    assert exact(design, steps=1500, sim="compiled").measured["critic_iterations"] > 7
