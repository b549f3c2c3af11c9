"""``accel.Scoreboard`` on a bare core: sound use passes, and each misuse is named."""

import json
import os
from itertools import product
from pathlib import Path

import cocotb
import numpy as np
import pytest
from cocotb.task import bridge
from cocotb.triggers import RisingEdge

import accel
from accel.flows.bundle.driver import Driver
from accel.flows.regression.bench_stream import receive, send
from accel.flows.regression.harness import Step, unloaded_test
from accel.flows.regression.plan import PLAN_VARIABLE
from accel.isa.codes import Flag

FOLDER = Path(json.loads(os.environ[PLAN_VARIABLE])["manifest"]).parent
lenient = accel.Scoreboard(FOLDER, strict=False)


async def loaded(h):
    await h.reset()
    return await bridge(h.bundle.shipment.load)(h.bus)


def words(h, flags=0, scale=1.0):
    state, reward, _ = h.draw()
    return Step(
        *(np.rint(scale * x / h.format.lsb).astype(int) for x in (state, reward)), flags, []
    )


@unloaded_test
async def loop_sensors_enable_and_freeze_may_change_in_any_cycle(h):
    dut, bits = h.dut, h.map["registers"]["control"]["bits"]
    period_cycles = h.map["converters"]["period_cycles"]

    async def jitter():
        for _ in range(24):
            dut.sensor.value = h.random.getrandbits(len(dut.sensor)) & ~0x180
            await RisingEdge(dut.clk)

    async def stop():
        dut.enable.value = 0
        await RisingEdge(dut.clk)
        dut.enable.value = 1

    async def control(freeze):
        await h.poke(h.address("control"), freeze << bits["freeze"] | 1 << bits["stream"])

    events = (stop, lambda: control(True), lambda: h.peek(h.words_of("weight")[0]))
    async with lenient.watch(dut):
        await h.reset()
        for event, delay in product(events, range(3, 11)):
            await control(False)
            dut.enable.value = 1
            h.allow(2 * period_cycles)
            await RisingEdge(dut.sampled)
            await h.wait(period_cycles - 12)
            cocotb.start_soon(jitter())
            await h.wait(delay + 2)
            await event()
            await h.wait(20)
            await lenient.idle()
            dut.enable.value = 0
            await h.wait(10)
            await lenient.idle()
        driver = await bridge(Driver)(h.bus, h.map)
        await bridge(driver.stream)(False)
        await bridge(driver.save)()
    assert {step.frozen for step in lenient.steps} == {True, False}


@unloaded_test
async def loop_steps_tell_the_counts_and_the_episode(h):
    dut, scoreboard, before = h.dut, lenient, len(lenient.steps)
    async with scoreboard.watch(dut):
        await h.reset()
        dut.enable.value = 1
        for count in (0, 500, 500, 0):
            dut.sensor.value = count | 0x3FF << 10
            h.allow(h.map["converters"]["period_cycles"])
            step = await scoreboard.next_step()
            assert step.sensor_counts == (count, -1) and step.reward is None
            assert step.actuator_counts == (int(dut.actuator.value),)
    steps = scoreboard.steps[before:]
    assert [(each.first, each.terminal) for each in steps] == [(1, 0), (0, 1), (1, 0), (1, 0)]
    step.check(observation=[0.003, 0.002], action=-1.5 + 2.75 / 255 * step.actuator_counts[0])
    with pytest.raises(AssertionError, match=r"observation\[0\] is 0.009 outside"):
        step.check(observation=[0.009, 0.002])


@unloaded_test
async def bus_and_stream_steps_follow_what_the_host_writes(h):
    scoreboard, chip = accel.Scoreboard(FOLDER), accel.load_bundle(FOLDER)
    async with scoreboard.watch(h.dut):
        driver = await loaded(h)
        for first in (True, False):
            state, reward, _ = h.draw()
            await bridge(driver.step)(driver.to_words(state), driver.to_words(reward), first)
            step = await scoreboard.next_step()
            action = chip.step(state, reward, first=first)
            step.check(observation=state, reward=reward, action=action)
            assert (step.first, step.reward is None) == (first, first)
        with pytest.raises(AssertionError, match="reward"):
            step.check(reward=reward + 2 * h.format.lsb)
        await bridge(driver.set_caps)(2, 0)
        await bridge(driver.write_buffer)("actor_output_weights", [[999, -(1 << 30)]] * 2)
        await bridge(driver.write_register)("noise_state", 77)
        await bridge(driver.stream)()
        for flags in (0, Flag.FROZEN, Flag.TERMINAL, Flag.FIRST):
            await send(h, words(h, flags))
            await receive(h, 3)
            await scoreboard.idle()
        await bridge(driver.stream)(False)
        await bridge(driver.save)()
    assert [step.terminal for step in scoreboard.steps] == [0, 0, 0, 0, 1, 0]


@unloaded_test
async def bus_a_reset_loses_only_the_registers(h):
    async with lenient.watch(h.dut):
        driver = await loaded(h)
        await bridge(driver.start)([1 << 30, 5])
        await h.poke(h.address("start"), 0)
        await lenient.idle()
        await h.reset()
        await bridge(driver.set_caps)(1, 1)
        await bridge(driver.write_register)("noise_state", 5)
        await bridge(driver.stream)()
        await send(h, words(h))
        await receive(h)
    assert [step.first for step in lenient.steps] == [False, True]


def misuse(message):
    def make(bench):
        async def run(h):
            scoreboard = accel.Scoreboard(FOLDER)
            # The scoreboard's task would fail the test, and here that is what should happen.
            follow, failures = scoreboard._follow, []

            async def caught(*arguments):
                with pytest.raises(AssertionError, match=message) as failure:
                    await follow(*arguments)
                failures.append(failure)

            scoreboard._follow = caught
            watching = scoreboard.watch(h.dut)
            await watching.__aenter__()
            await bench(h, await loaded(h))
            await h.wait(10)
            assert failures

        run.__name__, run.__module__ = bench.__name__, __name__
        return unloaded_test(run)

    return make


@misuse("began before .* was written")
async def bus_no_restore_after_a_reset(h, driver):
    await h.reset()
    await bridge(driver.step)([0, 0])


@misuse("written to the program")
async def bus_another_program(h, driver):
    await h.poke(h.map["windows"]["program"]["address"], 1)


@misuse("answered with SLVERR")
async def bus_a_refused_write(h, driver):
    await h.poke(h.address("noise_state"), 0)


@misuse("does not fit Q")
async def bus_a_sample_that_saturates(h, driver):
    await bridge(driver.stream)()
    await send(h, words(h, scale=1000))


@misuse("changed or left before")
async def bus_a_sample_that_is_not_held(h, driver):
    h.dut.s_axis_tvalid.value = 1
    await h.wait(2)
    h.dut.s_axis_tdata.value = 1


@misuse("overrun")
async def bus_an_early_sample(h, driver):
    await bridge(driver.stream)()
    await send(h, words(h))
    h.dut.s_axis_tvalid.value = 1


@misuse("s_axis_tvalid is X")
async def bus_an_unknown_input(h, driver):
    h.dut.s_axis_tvalid.value = "X"


@misuse("in the model; a reset cut step 2 short")
async def bus_a_reset_amid_learning(h, driver):
    await bridge(driver.step)([9000, 9000], 0, Flag.FIRST)
    await bridge(driver.start)([9000, -9000], -9000)
    await h.reset()
    await bridge(driver.weights)()


@unloaded_test
async def bus_nothing_compared_is_no_pass(h):
    with pytest.raises(AssertionError, match="nothing was compared"):
        async with accel.Scoreboard(FOLDER).watch(h.dut):
            await h.reset()
    with pytest.raises(accel.AccelError, match="give the instance of accel_top"):
        async with lenient.watch(h.dut.core_unit):
            pass
