"""In reset and between steps the accelerator must stand still, inside as well as at its ports."""

import cocotb
from cocotb.task import bridge
from cocotb.triggers import ClockCycles, FallingEdge, ReadOnly, RisingEdge, Timer

from accel.isa.codes import Flag
from sim.harness import Harness, nets


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def reset_gives_the_power_up_state(dut):
    """First in this file. A chip that never gets a reset pulse must start as the benches do."""
    Harness(dut)
    await Timer(1, "ns")
    at_power_up = [(net, net.value) for net in nets(dut)]
    await RisingEdge(dut.clk)
    await FallingEdge(dut.clk)
    await ReadOnly()
    assert not [net._path for net, value in at_power_up if net.value != value]


@cocotb.test(timeout_time=5, timeout_unit="ms")
async def no_net_changes_between_steps(dut):
    harness = Harness(dut)
    await harness.reset()
    driver = await bridge(harness.target.load)(harness)
    await bridge(harness.follow)(driver, Flag.FIRST, 0)
    await ClockCycles(dut.clk, 20)
    await FallingEdge(dut.clk)
    settled = [(net, net.value) for net in nets(dut)]
    assert any(len(net) > 1 for net, _ in settled)
    for _ in range(12):
        await FallingEdge(dut.clk)
        assert not [net._path for net, value in settled if net.value != value]


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def nothing_is_signalled_in_reset(dut):
    Harness(dut)
    await ClockCycles(dut.clk, 1)
    for _ in range(3):
        await FallingEdge(dut.clk)
        for name in ("action_valid", "irq", "s_axi_bvalid", "s_axi_rvalid"):
            assert not dut[name].value, name
