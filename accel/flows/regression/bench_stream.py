"""The stream port: from power-up, under back-pressure, and beside the bus."""

import cocotb
import numpy as np
import pytest
from cocotb.simtime import get_sim_time
from cocotb.task import bridge
from cocotb.triggers import RisingEdge, Timer
from cocotbext.axi import AxiResp

from accel.flows.bundle.driver import DriverError
from accel.flows.regression.harness import Harness, Step, test, unloaded_test
from accel.flows.verification.protocol import CLOCK_NS
from accel.flows.verification.scoreboard import Scoreboard, signed_words
from accel.isa.codes import Flag
from accel.isa.instruction import BUS_BITS
from accel.kernels.ir import Role

# 3 µs at 100 MHz, which is more than an iCE40 gives the core.
_BLOCK_RAM_READY_CYCLES = 300


async def send(h: Harness, step: Step) -> None:
    dut, words = h.dut, np.array([*step.state, step.reward]).astype("<i4")
    dut.s_axis_tdata.value = int.from_bytes(words.tobytes(), "little")
    dut.s_axis_tuser.value = step.flags
    dut.s_axis_tvalid.value = 1
    h.allow(h.map["worst_step_cycles"] + 4 * len(words))
    await RisingEdge(dut.clk)
    while not dut.s_axis_tready.value:
        await RisingEdge(dut.clk)
    dut.s_axis_tvalid.value = 0
    dut.s_axis_tdata.value = h.random.getrandbits(len(dut.s_axis_tdata))


async def receive(h: Harness, stall_cycles: int = 0) -> list[int]:
    dut = h.dut
    h.allow(2 * h.map["worst_step_cycles"] + 4 * h.kernel.state.columns + stall_cycles)
    while not dut.m_axis_tvalid.value:
        await RisingEdge(dut.clk)
    offered = int(dut.m_axis_tdata.value)
    for cycle in range(stall_cycles, -1, -1):
        dut.m_axis_tready.value = cycle == 0
        await RisingEdge(dut.clk)
        assert dut.m_axis_tvalid.value and int(dut.m_axis_tdata.value) == offered
    dut.m_axis_tready.value = 0
    await RisingEdge(dut.clk)
    return signed_words(offered, BUS_BITS, len(h.rest))


@unloaded_test
async def it_runs_from_power_up_with_no_processor(h: Harness) -> None:
    """First in this file, while the memories hold what was built in."""
    h.require(h.bundle.standalone, "this build is not standalone")
    shipment, words = h.bundle.shipment, h.format.to_words
    model, step_cycles = shipment.model(), h.map["worst_step_cycles"]

    async def follow(flags: int, implied: int = 0) -> float:
        """Return the cycles for which the sample waited."""
        state, reward, flags = h.draw(flags)
        action = model.step(state, reward, flags | implied | Flag.FROZEN * shipment.image["frozen"])
        step, offered_ns = (
            Step(words(state), words(reward), flags, words(action).tolist()),
            get_sim_time("ns"),
        )
        await send(h, step)
        waited_cycles = (get_sim_time("ns") - offered_ns) / CLOCK_NS
        assert await receive(h) == step.action == h.action_pins()
        await h.wait(step_cycles)
        return waited_cycles

    await h.reset()
    at_power_up = await follow(0, Flag.FIRST)
    for flags in h.some((0, 0, Flag.FROZEN, Flag.TERMINAL, Flag.FIRST, 0), step_cycles):
        await follow(flags)
    assert not h.dut.overrun.value and not h.dut.fault.value

    # The weights stay; the episode, the noise and the rate limit start afresh.
    await h.reset()
    model.raw(h.kernel.action)[:] = h.rest
    model.noise_state = shipment.image["noise_state"]
    after_reset = await follow(0, Flag.FIRST)
    assert at_power_up - after_reset > _BLOCK_RAM_READY_CYCLES, "only configuration costs a wait"
    await follow(0)
    learnt = shipment.changed(model.snapshot(), noise_state=model.noise_state)
    await bridge(Scoreboard)(learnt, h.bus, built_in=True)
    h.cover({"samples with no processor": True})


@test
async def an_early_sample_waits_and_raises_overrun(h: Harness) -> None:
    stalls = h.some([0, 3, 2 * h.step_cycles] * 3, 2 * h.step_cycles)
    steps = [h.predict(Flag.FIRST * (at == 0)) for at in range(len(stalls))]

    async def produce() -> None:
        for step in steps:
            await send(h, step)

    await bridge(h.driver.stream)()
    cocotb.start_soon(produce())
    for step, stall_cycles in zip(steps, stalls, strict=True):
        assert await receive(h, stall_cycles) == step.action
    await bridge(h.driver.stream)(False)
    assert h.dut.overrun.value and not h.dut.m_axis_tvalid.value
    h.cover({"an action taken at once": 0 in stalls, "an action kept waiting": max(stalls) > 0})


@test
async def the_bus_and_the_stream_take_turns(h: Harness) -> None:
    weights = h.kernel.stored(Role.WEIGHT)
    h.require(weights, "this kernel has no weights")
    address, responses = h.map["buffers"][weights[0].name]["address"], set()

    async def send_after(cycles: int, step: Step) -> None:
        await h.wait(cycles)
        await send(h, step)

    await bridge(h.driver.stream)()
    for delay in h.some(range(20), h.step_cycles):
        step, weight = h.predict(Flag.FROZEN), int(h.board.model.raw(weights[0])[0, 0])
        cocotb.start_soon(send_after(delay, step))
        await h.wait(6)
        if delay % 2:
            response, word = await h.peek(address)
            assert response == AxiResp.SLVERR or word == weight
        else:
            response = await h.poke(address, weight)
        responses.add(response)
        assert await receive(h) == step.action
        await bridge(h.driver.wait)()
    assert responses == {AxiResp.OKAY, AxiResp.SLVERR}
    assert await h.poke(h.address("start"), 0) == AxiResp.SLVERR
    with pytest.raises(DriverError, match="stream"):
        await bridge(h.driver.save)()
    await bridge(h.driver.stream)(False)


@test
async def a_host_start_waits_for_the_action_on_offer(h: Harness) -> None:
    await bridge(h.driver.stream)()
    await send(h, step := h.predict(Flag.FIRST))
    await bridge(h.driver.stream)(False)
    assert await h.poke(h.address("start"), 0) == AxiResp.SLVERR
    assert await receive(h) == step.action
    h.dut.s_axis_tvalid.value = 1
    await h.follow(0)
    assert not h.dut.m_axis_tvalid.value and not h.dut.overrun.value, "the port is off"


@test
async def oversize_words_saturate(h: Harness) -> None:
    await bridge(h.driver.stream)()
    await send(h, step := h.predict(Flag.FIRST, scale=1000 * h.format.limit))
    assert await receive(h) == step.action
    assert "clipped" in await h.events()
    await bridge(h.driver.stream)(False)
    await h.check_memory(whole=True)


@test
async def a_fault_shows_on_its_pin_and_gives_no_action(h: Harness) -> None:
    before, h.in_step = h.action_pins(), False
    await bridge(h.driver.stream)()
    await h.poke(h.map["windows"]["program"]["address"], 0)
    await send(h, h.predict())
    await h.wait(30)
    assert h.dut.fault.value and not h.dut.m_axis_tvalid.value
    assert h.action_pins() == before


@test
async def an_action_on_offer_is_withdrawn_as_reset_falls(h: Harness) -> None:
    h.in_step = False
    await bridge(h.driver.stream)()
    await send(h, h.predict())
    h.allow(h.map["worst_step_cycles"])
    await RisingEdge(h.dut.m_axis_tvalid)
    await Timer(1, "ns")
    h.dut.rst_n.value = 0
    await Timer(1, "ns")
    assert not h.dut.m_axis_tvalid.value
