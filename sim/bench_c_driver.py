"""Both drivers beside a stream port, with the harness of ``accel regress``."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from cocotb.task import bridge
from cocotbext.axi import AxiResp

from accel.flows.bundle.driver import BusError, Driver, DriverError
from accel.flows.regression.bench_stream import receive, send
from accel.flows.regression.harness import Step, test
from sim.c_driver import BUSY, OK, CDriver


@test
async def no_driver_call_is_refused_by_the_hardware(harness):
    """A processor may not see a bus error, so each call must find out by itself, beforehand."""
    driver, harness.in_step = harness.driver, False
    refused = []

    def write(address, words):
        try:
            harness.bus.write(address, words)
        except BusError:
            refused.append(hex(address))

    bus = SimpleNamespace(read=harness.bus.read, write=write, wait_irq=harness.bus.wait_irq)
    c = CDriver(Path(harness.plan.manifest).parent, bus)
    python = await bridge(Driver)(bus, harness.map)
    state, room = np.zeros(harness.kernel.state.columns, np.int32), np.zeros(999, np.int32)
    assert await bridge(lambda: (c.init(c.base), c.stream(0), c.save(room)))() == (OK,) * 3
    saved, caps = room.copy(), [1] * len(harness.map["caps"])

    def try_everything(obstacle, stopped):
        assert c.step(state, 0, 0, room) == BUSY
        with pytest.raises(DriverError, match=obstacle):
            python.step(state)
        results = {c.set_caps(*caps), c.write_buffer(0, room), c.save(room)}
        assert results == {OK if stopped else BUSY}
        assert c.restore(saved) == (OK if stopped else BUSY)
        assert not refused

    await bridge(driver.stream)()
    await bridge(try_everything)("stream port is on", stopped=False)
    await send(harness, Step(state, 0, 0, []))
    assert await bridge(lambda: c.stream(0))() == OK
    await bridge(try_everything)("m_axis_tready", stopped=True)
    await receive(harness)

    await bridge(driver.start)(state)
    assert await harness.poke(harness.map["state"]["address"], 5) == AxiResp.SLVERR
    await bridge(driver.wait)()
    await bridge(try_everything)("overrun", stopped=True)

    await bridge(driver.set_caps)(*[99] * len(caps))
    await bridge(driver.start)(state)
    await bridge(try_everything)("has not ended", stopped=False)
    assert (
        await bridge(lambda: (c.abort(), c.load(c.image), c.step(state, 0, 0, room)))() == (OK,) * 3
    )
    assert not refused
