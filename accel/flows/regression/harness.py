"""What the benches share: a clocked top, a bus manager, the driver, and the model beside it."""

import json
import logging
import os
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import cocotb
import numpy as np
import pytest
from cocotb.clock import Clock
from cocotb.handle import HierarchyObject, LogicArrayObject, LogicObject, PackedObject
from cocotb.simtime import get_sim_time
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles, First, RisingEdge, Timer
from cocotbext.axi import AxiLiteBus, AxiLiteMaster

from accel.flows.bundle.driver import WORD_BYTES, Driver
from accel.flows.bundle.stored import read_bundle
from accel.flows.bundle.target import Target
from accel.flows.regression.guests import host_of
from accel.flows.regression.plan import NOTES, PLAN_VARIABLE, Plan
from accel.flows.verification.protocol import (
    CLOCK_NS,
    SAMPLE_INPUTS,
    WORD_TIMEOUT_CYCLES,
    check_response,
)
from accel.flows.verification.scoreboard import Scoreboard, signed_words
from accel.isa.codes import Flag
from accel.isa.format import Words
from accel.isa.sample import Sample, random_samples
from accel.kernels.ir import Role
from accel.kernels.values import worst_case_words

# A test fails once nothing that it waits for has come for this long.
_PATIENCE_CYCLES = 2000
_SIGN_OF_LIFE_SECONDS = 10
# What a test may spend on repeating one thing, unless the run is thorough.
_REPEAT_CYCLES = 25_000
_CYCLES_PER_WORD = 10
_BURST_WORDS = 16
# Up to this many stored words, every check of memory reads them all.
_FEW_WORDS = 1000


class Step(NamedTuple):
    """A sample that the model has answered, in words."""

    state: Words
    reward: Words
    flags: int
    action: list[int]


class _Bus:
    """The driver's bus. Its callers run in a thread, through ``bridge``."""

    def __init__(self, harness: "Harness") -> None:
        self._harness = harness

    @resume
    async def read(self, address: int, count: int) -> Sequence[int]:
        data = b""
        for at in range(0, count, _BURST_WORDS):
            self._harness.allow(_BURST_WORDS * WORD_TIMEOUT_CYCLES)
            size_bytes = WORD_BYTES * min(_BURST_WORDS, count - at)
            reply = await self._harness.axi.read(address + WORD_BYTES * at, size_bytes)
            check_response(reply.resp, "read", reply.address)
            data += reply.data
        return np.frombuffer(data, "<u4").tolist()

    @resume
    async def write(self, address: int, words: Sequence[int]) -> None:
        for at in range(0, len(words), _BURST_WORDS):
            self._harness.allow(_BURST_WORDS * WORD_TIMEOUT_CYCLES)
            data = np.array(words[at : at + _BURST_WORDS], "<u4").tobytes()
            reply = await self._harness.axi.write(address + WORD_BYTES * at, data)
            check_response(reply.resp, "write", reply.address)

    @resume
    async def wait_irq(self, timeout_cycles: int) -> bool:
        irq = self._harness.dut.irq
        self._harness.allow(timeout_cycles)
        if not irq.value:
            await First(RisingEdge(irq), Timer(timeout_cycles * CLOCK_NS, "ns"))
        return bool(irq.value)

    @resume
    async def action_port(self) -> int:
        return int(self._harness.dut.action.value)

    @resume
    async def reset(self) -> None:
        await self._harness.reset()


class Harness:
    """One serves all the tests of a simulation, so that the image is not loaded for each."""

    board: Scoreboard
    step_cycles: int
    """How long a step takes once ``load`` has made it short."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.bundle = plan, read_bundle(Path(plan.manifest), any_verilog=True)
        shipment = self.bundle.shipment
        self.map, self.kernel, self.bus = shipment.map, shipment.kernel, _Bus(self)
        self.format = self.kernel.format
        self.rest = self.format.to_words(self.kernel.rest_action).tolist()
        self.stored_words = sum(words.size for words in shipment.words.values())
        self.in_step = False
        """The hardware holds what ``board`` has."""

    def attach(self, dut: Any, test: str) -> None:
        """Start the clock, in reset. cocotb has stopped all that the last test started."""
        self.dut, self._test, self._deadline_ns = dut, test, 0.0
        self.random = Random(f"{self.plan.seed} {test}")
        self._samples = random_samples(self.kernel.state.columns, self.random.getrandbits(32))
        logging.getLogger(f"cocotb.{dut._name}.s_axi").setLevel(logging.ERROR)
        for name in ("rst_n", *SAMPLE_INPUTS):
            if hasattr(dut, name):
                dut[name].value = 0
        bus = AxiLiteBus.from_prefix(dut, "s_axi")
        self.axi = AxiLiteMaster(bus, dut.clk, dut.rst_n, reset_active_level=False)
        Clock(dut.clk, CLOCK_NS, unit="ns", impl="gpi").start(start_high=False)
        self.allow(0)
        cocotb.start_soon(self._watch())

    @property
    def driver(self) -> Driver:
        return self.board.driver

    @cached_property
    def _host(self) -> Target | None:
        return host_of(self.bundle)

    def host(self) -> Target:
        """Return the hardware to compile for, or skip the test."""
        self.require(self._host, "the bundle's instruction set is that of another release")
        assert self._host
        return self._host

    def require(self, condition: object, otherwise: str) -> None:
        if not condition:
            self.note(remark=otherwise)
            pytest.skip(otherwise)

    def cover(self, bins: dict[str, object]) -> None:
        """Record what this test set out to reach, and whether it did."""
        self.note(coverage={name: bool(hit) for name, hit in bins.items()})

    def note(self, **facts: object) -> None:
        with Path(NOTES).open("a") as notes:
            print(json.dumps({"test": self._test} | facts), file=notes)

    def some(self, cases: Sequence[Any], cycles: int = 0, words: int = 0) -> list[Any]:
        """Return as many ``cases`` as there is time for, in order, the first and last among them.

        Each takes ``cycles``, and moves ``words`` over the bus.
        """
        count = max(_REPEAT_CYCLES // (cycles + _CYCLES_PER_WORD * words), 2)
        if self.plan.thorough or count >= len(cases):
            return list(cases)
        between = sorted(self.random.sample(range(1, len(cases) - 1), count - 2))
        return [cases[at] for at in (0, *between, -1)]

    def allow(self, cycles: int) -> None:
        """Say that something may take ``cycles`` from now."""
        end_ns = get_sim_time("ns") + (cycles + _PATIENCE_CYCLES) * CLOCK_NS
        self._deadline_ns = max(self._deadline_ns, end_ns)

    async def wait(self, cycles: int) -> None:
        self.allow(cycles)
        await ClockCycles(self.dut.clk, cycles)

    async def reset(self) -> None:
        self.dut.rst_n.value = 0
        await self.wait(1)
        self.dut.rst_n.value = 1
        await RisingEdge(self.dut.clk)

    async def load(self) -> None:
        """Reset, and go one step into an episode. Steps learn, and go once round each loop."""
        await self.reset()
        resumes, self.in_step = self.in_step, False
        if resumes:
            await self.recover()
            await self.follow(Flag.FIRST)
        else:
            shipment = self.bundle.shipment
            caps = [min(cap, 1) for cap in shipment.image["caps"]]
            start = shipment.changed(worst_case_words(self.kernel), caps=caps, frozen=False)
            self.board = await bridge(Scoreboard)(start, self.bus)
            await self.follow(Flag.FIRST, 0)
            self.step_cycles = (await bridge(self.driver.counters)())["cycles"]
        self.in_step = True

    @bridge
    def recover(self) -> None:
        """Write the registers again that a reset has cleared."""
        self.driver.stream(False)
        self.driver.set_caps(*self.board.shipment.image["caps"])
        self.driver.write_register("noise_state", self.board.model.noise_state)
        self.driver.freeze(self.board.frozen)

    async def restore(self) -> None:
        """Reset, and give the hardware all that the model has."""
        await self.reset()
        await bridge(self.driver.load)(self.board.now().image)

    def draw(self, flags: int = 0) -> Sample:
        return next(self._samples)._replace(flags=int(flags))

    def predict(self, flags: int = 0, scale: float = 1.0) -> Step:
        """Step the model alone, on a random sample."""
        state, reward, flags = self.draw(flags)
        sample = Sample(scale * state, scale * reward, flags)
        words = self.driver.to_words(sample.state), self.driver.to_words(sample.reward)
        return Step(*words, flags, self.board.predict(sample).words)

    async def start(self, flags: int = 0) -> list[int]:
        """Start a step over the bus, and return the action that it should give."""
        step = self.predict(flags)
        await bridge(self.driver.start)(step.state, step.reward, step.flags)
        return step.action

    @bridge
    def follow(self, *flags: int) -> None:
        """Run a step for each of ``flags``, and hold its action and counters to the model's."""
        for each in flags:
            self.board.step(self.draw(each))

    @bridge
    def check_memory(self, whole: bool = False) -> None:
        whole = whole or self.plan.thorough or self.stored_words <= _FEW_WORDS
        self.board.check_memory(*[Role.SETTING] * (not whole))

    async def events(self) -> set[str]:
        return {name for name, is_set in (await bridge(self.driver.status)()).items() if is_set}

    def address(self, register: str) -> int:
        return self.map["registers"][register]["address"]

    def words_of(self, window: str) -> list[int]:
        """Return the address of each word of a memory."""
        place = self.map["windows"][window]
        return [
            place["address"] + row * place["row_bytes"] + WORD_BYTES * column
            for row, column in np.ndindex(place["rows"], place["columns"])
        ]

    @property
    def data_windows(self) -> list[str]:
        return [name for name in self.map["windows"] if name != "program"]

    async def poke(self, address: int, word: int) -> int:
        """Write one word, and return the response."""
        self.allow(0)
        return (await self.axi.write(address, (word % 2**32).to_bytes(WORD_BYTES, "little"))).resp

    async def peek(self, address: int) -> tuple[int, int]:
        """Read one word, and return the response and the signed word."""
        self.allow(0)
        reply = await self.axi.read(address, WORD_BYTES)
        return reply.resp, int.from_bytes(reply.data, "little", signed=True)

    def action_pins(self) -> list[int]:
        return signed_words(int(self.dut.action.value), self.format.word_bits, len(self.rest))

    async def _watch(self) -> None:
        logged = time.monotonic()
        while get_sim_time("ns") < self._deadline_ns:
            await Timer(WORD_TIMEOUT_CYCLES * CLOCK_NS, "ns")
            if time.monotonic() > logged + _SIGN_OF_LIFE_SECONDS:
                cocotb.log.info("still running")
                logged = time.monotonic()
        raise AssertionError("the hardware hung: a transfer or a step did not end")


Bench = Callable[[Harness], Awaitable[None]]


@cache
def _harness() -> Harness:
    return Harness(Plan.model_validate_json(os.environ[PLAN_VARIABLE]))


def unloaded_test(bench: Bench) -> Any:
    """Make a cocotb test of ``bench``. It starts in reset, and may leave the hardware any way."""

    async def run(dut: Any) -> None:
        harness = _harness()
        harness.attach(dut, bench.__name__)
        harness.in_step = False
        await bench(harness)

    return _registered(run, bench)


def test(bench: Bench) -> Any:
    """Make a cocotb test of ``bench``. It starts loaded, and must leave hardware and model equal.

    One that cannot clears ``in_step``.
    """

    async def run(dut: Any) -> None:
        harness = _harness()
        harness.attach(dut, bench.__name__)
        await harness.load()
        try:
            await bench(harness)
            if harness.in_step:
                await harness.check_memory()
                await harness.follow(0)
                await harness.check_memory()
        except BaseException:
            harness.in_step = False
            raise

    return _registered(run, bench)


def _registered(run: Any, bench: Bench) -> Any:
    run.__module__, run.__doc__ = bench.__module__, bench.__doc__
    return cocotb.test(name=bench.__name__)(run)


def nets(scope: Any) -> Iterator[Any]:
    """Yield every net in ``scope`` and below it. Verilator shows only the top's."""
    for child in scope:
        if isinstance(child, HierarchyObject) and child._type == "GPI_MODULE":
            yield from nets(child)
        elif isinstance(child, LogicObject | LogicArrayObject | PackedObject):
            yield child
