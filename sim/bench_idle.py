"""Between steps the accelerator must stand still. Its ports cannot show that, so look inside."""

import cocotb
from cocotb.task import bridge
from cocotb.triggers import ClockCycles, FallingEdge

from accel.isa.codes import Flag
from sim.harness import Harness, nets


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
