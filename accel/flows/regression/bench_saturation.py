"""The arithmetic at its extremes, with programs that are written for the purpose."""

from cocotb.task import bridge

from accel.flows.regression import extremes
from accel.flows.regression.harness import Harness, test, unloaded_test


@unloaded_test
async def each_path_saturates_at_the_limit_and_is_counted(h: Harness) -> None:
    for path in extremes.SATURATION_PATHS:
        for direction in extremes.DIRECTIONS:
            ran = await bridge(extremes.saturation)(h.bus, h.host(), path, direction)
            h.cover({f"{path}, {direction}": ran})


@unloaded_test
async def a_tie_rounds_to_the_even_word(h: Harness) -> None:
    ran = await bridge(extremes.rounding)(h.bus, h.host())
    h.require(ran, "this build's memories or multipliers are too small for the test's program")


@test
async def its_own_program_survives_extreme_weights_and_samples(h: Harness) -> None:
    words = extremes.extreme_weights(h.kernel, h.plan.seed)
    await bridge(h.board.write)(words, h.board.model.noise_state)
    for _ in range(2):
        state, reward, _ = sample = h.draw()
        beyond = 2 * h.format.limit
        await bridge(h.board.step)(sample._replace(state=beyond * state, reward=beyond * reward))
    await h.check_memory(whole=True)
