"""The scoreboard in a cocotb test. It only reads the core's ports, and drives nothing."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import cocotb
from cocotb.queue import Queue
from cocotb.triggers import Event, RisingEdge

from accel.flows.bundle.stored import one_manifest, read_bundle
from accel.flows.wrapper.monitor import Monitor
from accel.flows.wrapper.ports import Ports
from accel.flows.wrapper.shadow import Shadow
from accel.flows.wrapper.step import Step
from accel.support.errors import AccelError


class Scoreboard:
    """Holds a core, wherever it stands in a design, to the bit-exact model of its bundle.

    The core's memories outlast a test, so make one for the whole simulation. ``prefix`` chooses
    among the bundles of a folder. With ``strict`` an overrun, a sample that saturates and a refused
    write fail too.
    """

    def __init__(
        self, bundle: str | Path, prefix: str | None = None, *, strict: bool = True
    ) -> None:
        self._bundle = read_bundle(one_manifest(Path(bundle), prefix), any_verilog=True)
        self.steps: list[Step] = []
        """All that have been checked."""
        self._monitor = Monitor(Shadow(self._bundle), strict, self._publish)
        self._unread: Queue[Step] | None = None
        self._idle = Event()

    @asynccontextmanager
    async def watch(self, core: Any) -> AsyncIterator["Scoreboard"]:
        """Watch ``core``, the instance of ``PREFIX_top``. A difference fails the test at once.

        Leaving waits for the step under way, and fails if no step was checked.
        """
        if self._unread is not None:
            raise AccelError("this scoreboard is watching already; make one for each core")
        names = self._monitor.ports
        if lacking := [name for name in ("clk", *names) if not hasattr(core, name)]:
            raise AccelError(
                f"{core._path} has no port {lacking[0]}: give the instance of "
                f"{self._bundle.shipment.top}, and have the simulator keep its ports visible"
            )
        before, self._unread = len(self.steps), Queue()
        ports = Ports(core, names, self._monitor.wakers)
        task = cocotb.start_soon(self._follow(core.clk, ports))
        try:
            yield self
            await self.idle()
        finally:
            task.cancel()
            ports.close()
            self._unread = None
        if len(self.steps) == before:
            raise AssertionError("the core finished no step, so nothing was compared")

    async def next_step(self) -> Step:
        """Return the oldest step not yet returned, once the core has given its action."""
        if self._unread is None:
            raise AccelError("steps come inside `async with scoreboard.watch(core)`")
        return await self._unread.get()

    async def idle(self) -> None:
        """Return once no step is under way. Learning goes on after the action."""
        while self._monitor.is_stepping:
            self._idle.clear()
            await self._idle.wait()

    def _publish(self, step: Step) -> None:
        self.steps.append(step)
        if self._unread is not None:
            self._unread.put_nowait(step)

    async def _follow(self, clock: Any, ports: Ports) -> None:
        monitor, edge = self._monitor, RisingEdge(clock)
        while True:
            await edge
            # Before a test drives it, too.
            if ports.held("rst_n") != 1:
                monitor.in_reset()
            else:
                monitor.edge(ports.number)
            if not monitor.is_stepping:
                self._idle.set()
            if monitor.is_quiet:
                await ports.sleep()
