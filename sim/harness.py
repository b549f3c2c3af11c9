"""What the bus benches share: a clocked top, a bus manager, the driver, and the model beside it."""

import json
import logging
import os

import numpy as np
from cocotb.clock import Clock
from cocotb.task import resume
from cocotb.triggers import ClockCycles, First, RisingEdge, Timer
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiResp

from accel.bundle.driver import BusError
from accel.bundle.target import Target
from accel.design import Design
from accel.model import Model

CLOCK_NS = 10
SEED = 3


def environment(design):
    """Return the variables that pass ``design`` to a bench."""
    return {"ACCEL_DESIGN": design.model_dump_json(exclude_unset=True)}


class Harness:
    """``read``, ``write`` and ``wait_irq`` are the driver's bus: call it through ``bridge``."""

    def __init__(self, dut):
        self.dut = dut
        self.target = Target.of(Design(**json.loads(os.environ["ACCEL_DESIGN"])), SEED)
        self.map, self.kernel = self.target.register_map(), self.target.program.kernel
        self.model = Model(self.kernel, SEED)
        self.random = np.random.default_rng(SEED)
        logging.getLogger(f"cocotb.{dut._name}.s_axi").setLevel(logging.ERROR)
        dut.rst_n.value = 0
        if self.map["stream"]:
            dut.s_axis_tvalid.value = dut.m_axis_tready.value = 0
            dut.s_axis_tdata.value = dut.s_axis_tuser.value = 0
        bus = AxiLiteBus.from_prefix(dut, "s_axi")
        self.axi = AxiLiteMaster(bus, dut.clk, dut.rst_n, reset_active_level=False)
        Clock(dut.clk, CLOCK_NS, unit="ns", impl="gpi").start(start_high=False)

    async def reset(self, cycles=1):
        self.dut.rst_n.value = 0
        await ClockCycles(self.dut.clk, cycles)
        self.dut.rst_n.value = 1
        await RisingEdge(self.dut.clk)

    @resume
    async def read(self, address, count):
        reply = await self.axi.read(address, 4 * count)
        if reply.resp != AxiResp.OKAY:
            raise BusError(reply.resp.name)
        return np.frombuffer(reply.data, "<u4").tolist()

    @resume
    async def write(self, address, words):
        reply = await self.axi.write(address, np.array(words, "<u4").tobytes())
        if reply.resp != AxiResp.OKAY:
            raise BusError(reply.resp.name)

    @resume
    async def wait_irq(self, timeout_cycles):
        if not self.dut.irq.value:
            await First(RisingEdge(self.dut.irq), Timer(timeout_cycles * CLOCK_NS, "ns"))
        return bool(self.dut.irq.value)

    def sample(self, flags=0):
        """Step the model on a random sample. Return its state, reward and action, as words."""
        words = self.kernel.format.to_words
        state, reward = self.random.uniform(-1, 1, self.kernel.state.columns), -self.random.random()
        action = self.model.step(state, reward, flags)
        return words(state), words(reward), words(action).tolist()

    def follow(self, driver, *flags):
        """Run one step for each of ``flags``, and hold its action to the model's."""
        for each in flags:
            state, reward, action = self.sample(each)
            assert driver.step(state, reward, each).tolist() == action

    def check_memory(self, driver):
        saved = driver.save()
        assert saved["buffers"] == {k: v.tolist() for k, v in self.model.snapshot().items()}
        assert saved["noise_state"] == self.model.noise_state
