"""The Verilog against ``golden/``, with no fixed-point model in between."""

import cocotb
import numpy as np
from cocotb.task import bridge

from accel.isa.codes import Flag
from sim.harness import Harness
from tests.oracle import golden_twin, golden_weights
from tests.test_golden import FIXED_POINT_BOUND, FLAGS


def follow_golden(harness):
    design, driver = harness.target.design, harness.target.load(harness)
    # The model is never stepped: it only hands its first weights to the twin.
    twin = golden_twin(design, harness.model)
    largest_error = 0.0
    for flags in FLAGS:
        state = driver.to_words(harness.random.uniform(-1, 1, design.network.states))
        reward = driver.to_words(-harness.random.random())
        action = driver.to_floats(driver.step(state, reward, flags))
        wanted = twin.step(
            driver.to_floats(state),
            driver.to_floats(reward),
            first=bool(flags & Flag.FIRST),
            terminal=bool(flags & Flag.TERMINAL),
            frozen=bool(flags & Flag.FROZEN),
        )
        errors = [action - wanted, driver.to_floats(driver.value()) - twin.j]
        weights = driver.weights()
        errors += [driver.to_floats(weights[name]) - w for name, w in golden_weights(twin).items()]
        largest_error = max(largest_error, *(np.abs(error).max() for error in errors))

        counters = driver.counters()
        assert [counters["critic_iterations"], counters["actor_iterations"]] == twin.iterations
        ours = [counters[name] for name in ("mac", "mul", "add", "activation")]
        assert ours == list(vars(twin.count).values())
    cocotb.log.info("largest error %.2e", largest_error)
    assert 0 < largest_error < FIXED_POINT_BOUND


@cocotb.test(timeout_time=20, timeout_unit="ms")
async def values_and_operation_counts_match_golden(dut):
    harness = Harness(dut)
    await harness.reset()
    await bridge(follow_golden)(harness)
