"""The cocotb test that runs inside the simulator: it performs the bus transfers that it is sent.

The driver, the model and the plant stay in the process that asked, so they are the same code for
every simulator, and a simulator that crashes or hangs cannot take them with it. Simulated time
stands still between requests.

Its bus manager is the least that will do, for speed. ``accel regress`` uses cocotbext-axi's.
"""

import itertools
import json
import os
import socket
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles, First, RisingEdge, Timer

from accel.flows.verification.protocol import (
    CLOCK_NS,
    SAMPLE_INPUTS,
    SOCKET_VARIABLE,
    WORD_TIMEOUT_CYCLES,
)

_HEARTBEAT_CYCLES = 2 * WORD_TIMEOUT_CYCLES
_AXI_INPUTS = "awaddr awvalid wdata wstrb wvalid bready araddr arvalid rready"
_AXI_OUTPUTS = "awready wready bvalid bresp arready rvalid rresp rdata"
_OUTPUTS = ("irq", "action", "action_valid", *(f"s_axi_{name}" for name in _AXI_OUTPUTS.split()))
_SAMPLE_OUTPUTS = "s_axis_tready m_axis_tdata m_axis_tvalid sampled actuator actuator_valid"
_OPTIONAL_OUTPUTS = (*_SAMPLE_OUTPUTS.split(), "past_limits", "fault", "overrun")


class _Manager:
    def __init__(self, dut: Any) -> None:
        self._dut = dut
        self._outputs = {name: dut[name] for name in _OUTPUTS}
        self._outputs |= {name: dut[name] for name in _OPTIONAL_OUTPUTS if hasattr(dut, name)}
        self._axi = {name: dut[f"s_axi_{name}"] for name in f"{_AXI_INPUTS} {_AXI_OUTPUTS}".split()}
        self._edge = RisingEdge(dut.clk)
        self.under_way: list[str] = []
        """Names the word being transferred. Each word has a new list."""
        dut.rst_n.value = 0
        for name in _AXI_INPUTS.split():
            self._axi[name].value = 0
        for name in SAMPLE_INPUTS:
            if hasattr(dut, name):
                dut[name].value = 0
        Clock(dut.clk, CLOCK_NS, unit="ns", impl="gpi").start(start_high=False)

    async def reset(self) -> None:
        self._dut.rst_n.value = 0
        await ClockCycles(self._dut.clk, 1)
        self._dut.rst_n.value = 1
        await self._edge

    async def read(self, address: int, count: int) -> tuple[int, list[int]]:
        """Return the worst response, and the words."""
        axi, worst, words = self._axi, 0, []
        axi["rready"].value = 1
        for at in range(address, address + 4 * count, 4):
            axi["araddr"].value = at
            worst = max(worst, await self._transfer(f"read at {at:#x}", ["ar"], "r"))
            words.append(int(axi["rdata"].value))
        return worst, words

    async def write(self, address: int, words: list[int]) -> int:
        axi, worst = self._axi, 0
        axi["bready"].value, axi["wstrb"].value = 1, 0b1111
        for at, word in zip(itertools.count(address, 4), words):
            axi["awaddr"].value, axi["wdata"].value = at, word
            worst = max(worst, await self._transfer(f"write at {at:#x}", ["aw", "w"], "b"))
        return worst

    async def _transfer(self, name: str, channels: list[str], reply: str) -> int:
        """Offer a word on ``channels``. Return the response, at the edge that takes it."""
        axi, valid, self.under_way = self._axi, self._axi[f"{reply}valid"], [name]
        for channel in channels:
            axi[f"{channel}valid"].value = 1
        while channels:
            await self._edge
            for taken in [each for each in channels if int(axi[f"{each}ready"].value)]:
                axi[f"{taken}valid"].value = 0
                channels.remove(taken)
        while True:
            # Python sleeps through the cycles in between.
            if not int(valid.value):
                await valid.value_change
            await self._edge
            if int(valid.value):
                self.under_way = []
                return int(axi[f"{reply}resp"].value)

    async def wait_irq(self, timeout_cycles: int) -> bool:
        irq = self._dut.irq
        if irq.value == 0:
            await First(irq.value_change, Timer(max(timeout_cycles, 1) * CLOCK_NS, "ns"))
        return irq.value == 1

    async def action_port(self) -> int:
        return int(self._dut.action.value)

    async def tick(self, inputs: dict[str, int], cycles: int, until: str | None) -> dict[str, int]:
        for name, value in inputs.items():
            self._dut[name].value = value
        for _ in range(cycles):
            await self._edge
            if until and self._outputs[until].value != 0:
                break
        if self.unknown():
            return {}
        return {name: int(port.value) for name, port in self._outputs.items()}

    async def cycles(self) -> int:
        return int(get_sim_time("ns")) // CLOCK_NS

    def unknown(self) -> str | None:
        """Describe the first output that holds an X or a Z."""
        for name, port in self._outputs.items():
            if bits := "".join(sorted(set(str(port.value)) - {"0", "1"})):
                return f"the output {name} holds {bits}"
        return None


@cocotb.test()
async def serve(dut: Any) -> None:
    """Answer each JSON line ``[method, *arguments]`` with a ``result`` or a ``failure``."""
    link = socket.socket(fileno=int(os.environ[SOCKET_VARIABLE]))

    def send(**message: Any) -> None:
        link.sendall(json.dumps(message).encode() + b"\n")

    async def heartbeat() -> None:
        while True:
            word = manager.under_way
            await Timer(_HEARTBEAT_CYCLES * CLOCK_NS, "ns")
            if word and word is manager.under_way:
                send(failure=manager.unknown() or f"the bus hung in a {word[0]}")
                # The transfer would go on waiting, with the clock running.
                cocotb.end_test()
            send()

    try:
        manager = _Manager(dut)
    except (AttributeError, KeyError) as error:
        return send(failure=f"the top module lacks a port: {error}")
    cocotb.start_soon(heartbeat())
    try:
        for line in link.makefile("rb"):
            method, *arguments = json.loads(line)
            result = await getattr(manager, method)(*arguments)
            if manager.unknown():
                break
            send(result=result)
    except KeyError as error:
        send(failure=f"the top module lacks a port: {error}")
    finally:
        # Also reached when the bus manager meets an X.
        if unknown := manager.unknown():
            send(failure=unknown)
