"""The AXI4-Lite port under abuse: no hang, no lost transfer, no corrupted word."""

import itertools
from typing import Any

import cocotb
import pytest
from cocotb.task import bridge
from cocotb.triggers import RisingEdge
from cocotbext.axi import AxiResp
from cocotbext.axi.axil_channels import AxiLiteAWTransaction, AxiLiteWTransaction

from accel.flows.bundle.driver import WORD_BYTES, DriverError
from accel.flows.regression.harness import Harness, test
from accel.isa.codes import Condition, Flag, Op
from accel.isa.instruction import BUS_BITS, encode
from accel.isa.registers import REGISTER_WORDS
from accel.kernels.ir import Role

OKAY, SLVERR, DECERR = AxiResp.OKAY, AxiResp.SLVERR, AxiResp.DECERR
# A few transfers fit in a step of this length.
_LONG_STEP_CYCLES = 50


def _need_long_steps(h: Harness) -> None:
    h.require(h.step_cycles >= _LONG_STEP_CYCLES, "a step ends before a transfer can reach it")
    h.require("torn" in h.map["registers"]["status"]["bits"], "this hardware has no status.torn")


@test
async def address_and_data_come_in_either_order_under_back_pressure(h: Harness) -> None:
    writer, reader = h.axi.write_if, h.axi.read_if
    channels = (writer.aw_channel, writer.w_channel, writer.b_channel)
    channels += (reader.ar_channel, reader.r_channel)  # type: ignore[assignment]
    for channel in channels:
        channel.set_pause_generator(h.random.random() < 0.6 for _ in itertools.count())
    seen = set()

    async def watch() -> None:
        while True:
            await RisingEdge(h.dut.clk)
            seen.add(tuple(int(h.dut[f"s_axi_{name}valid"].value) for name in ("aw", "w", "ar")))

    async def write_and_read_back(addresses: list[int]) -> None:
        for address in addresses:
            _, old = await h.peek(address)
            for word in (h.random.randint(h.format.word_min, h.format.word_max), old):
                assert await h.poke(address, word) == OKAY
                assert await h.peek(address) == (OKAY, word)

    watcher = cocotb.start_soon(watch())
    memories = map(h.words_of, h.data_windows)
    chosen = [at for each in memories for at in h.random.sample(each, min(len(each), 8))]
    for task in [cocotb.start_soon(write_and_read_back(chosen[at::4])) for at in range(4)]:
        await task
    watcher.cancel()
    await h.wait(20)
    assert writer.b_channel.empty() and reader.r_channel.empty(), "a response too many"
    for channel in channels:
        channel.clear_pause_generator()
        channel.pause = False
    orders = {valids[:2] for valids in seen}
    h.cover({"address first": (1, 0) in orders, "data first": (0, 1) in orders})
    h.cover({"a read and a write at once": (1, 1, 1) in seen})


@test
async def neither_reads_nor_writes_starve(h: Harness) -> None:
    address = h.map["windows"]["vector"]["address"]
    _, word = await h.peek(address)
    transfers: list[Any] = [lambda: h.poke(address, word), lambda: h.peek(address)]
    for flood, single in itertools.permutations(transfers):
        queued = [cocotb.start_soon(flood()) for _ in range(8)]
        await h.wait(6)
        await single()
        assert sum(task.done() for task in queued) < 5
        await queued[-1]


@test
async def only_whole_words_are_written(h: Harness) -> None:
    writer, weight = h.axi.write_if, h.map["windows"]["weight"]["address"]
    for address in (weight, *map(h.address, ("start", "noise_state", "control"))):
        responses = []
        # Below the manager's own interface, which makes only contiguous strobes.
        for strobes in range(15):
            h.allow(0)
            await writer.aw_channel.send(AxiLiteAWTransaction(awaddr=address))
            await writer.w_channel.send(AxiLiteWTransaction(wdata=0x01010101, wstrb=strobes))
            responses.append(int((await writer.b_channel.recv()).bresp))
        assert responses == [OKAY, *[SLVERR] * 14], hex(address)


@test
async def every_address_gives_the_response_in_the_map(h: Harness) -> None:
    access = {each["address"]: each["access"] for each in h.map["registers"].values()}
    access |= dict.fromkeys(h.map["counters"].values(), "r")
    action = h.map["action"]
    access |= {action["address"] + WORD_BYTES * at: "r" for at in range(action["columns"])}
    certain = set(range(0, REGISTER_WORDS * WORD_BYTES, WORD_BYTES))
    for name in h.map["windows"]:
        words = h.words_of(name)
        access |= dict.fromkeys(words, "w" if name == "program" else "rw")
        certain |= {words[0] - WORD_BYTES, words[0], words[-1], words[-1] + WORD_BYTES}
    every = range(0, 1 << h.map["address_bits"], WORD_BYTES)
    seen = set()
    for address in sorted({*h.some(every, words=2), *filter(every.__contains__, certain)}):
        allowed = access.get(address, "")
        response, word = await h.peek(address)
        # A 64-bit bus reads both halves, and fails both if one fails.
        assert response == (OKAY if allowed or address ^ 4 in access else DECERR), hex(address)
        assert "r" in allowed or word == 0, hex(address)
        if "w" not in allowed:
            assert await h.poke(address, -1) == (SLVERR if allowed else DECERR), hex(address)
        seen.add(allowed)
    kinds = {"rw": "a read-write", "r": "a read-only", "w": "a write-only", "": "an unmapped"}
    h.cover({f"{kind} address": allowed in seen for allowed, kind in kinds.items()})


@test
async def bad_values_are_refused_or_saturated(h: Harness) -> None:
    assert await h.poke(h.address("noise_state"), 0) == SLVERR
    most = h.map["max_cap"]
    for cap in map(h.address, h.map["caps"]):
        _, old = await h.peek(cap)
        for word in (most + 1, 1 << 31):
            assert await h.poke(cap, word) == SLVERR
            assert await h.peek(cap) == (OKAY, old)
        for word in (most, old):
            assert await h.poke(cap, word) == OKAY
            assert await h.peek(cap) == (OKAY, word)

    low, high = h.format.word_min, h.format.word_max
    for window in h.data_windows:
        address = h.map["windows"][window]["address"]
        _, old = await h.peek(address)
        for word in (low, high, low - 1, high + 1, 1 << 30, -(1 << 31), 2**31 - 1, -1, old):
            await bridge(h.driver.clear)("clipped")
            assert await h.poke(address, word) == OKAY
            assert await h.peek(address) == (OKAY, min(max(word, low), high))
            assert ("clipped" in await h.events()) == (not low <= word <= high)


@test
async def a_running_step_is_not_disturbed(h: Harness) -> None:
    _need_long_steps(h)
    windows, state = h.map["windows"], h.map["state"]["address"]
    guarded = [h.address(name) for name in ("noise_state", *h.map["caps"])]
    guarded += [each["address"] for name, each in windows.items() if name != "scalar"]
    raised = {h.address("start"): {"overrun"}, state: {"overrun", "torn"}}
    for address in (*guarded, *raised):
        action, late = await h.start(), raised.get(address, set())
        assert await h.poke(address, 5) == SLVERR
        assert (await h.peek(windows["weight"]["address"]))[0] == SLVERR
        assert await h.events() - {"action"} == {"busy"} | late
        assert (await bridge(h.driver.wait_action)()).tolist() == action
        await bridge(h.driver.wait)()
        assert await h.events() == {"done", "action"} | late, "overrun is sticky"
        await bridge(h.driver.clear)("overrun")


@test
async def the_action_is_signalled_as_soon_as_it_is_ready(h: Harness) -> None:
    await h.poke(h.address("irq_enable"), 1 << h.map["registers"]["irq_enable"]["bits"]["action"])
    action = await h.start()
    h.allow(h.driver.timeout_cycles)
    while not h.dut.irq.value:
        await RisingEdge(h.dut.clk)
    assert h.action_pins() == action
    events = await h.events()
    await bridge(h.driver.wait)()
    counters = await bridge(h.driver.counters)()
    h.require("action_latency_cycles" in counters, "this build does not count the action's latency")
    if counters["cycles"] - counters["action_latency_cycles"] >= _LONG_STEP_CYCLES // 2:
        assert events == {"busy", "action"}


@test
async def a_sample_with_a_refused_word_starts_no_step(h: Harness) -> None:
    _need_long_steps(h)
    await h.start()
    assert await h.poke(h.map["state"]["address"], 5) == SLVERR
    await bridge(h.driver.wait)()
    assert await h.poke(h.address("start"), 0) == SLVERR
    await h.follow(0)
    assert "overrun" in await h.events()


@test
async def freezing_takes_effect_from_the_next_step(h: Harness) -> None:
    _need_long_steps(h)
    await h.start()
    await bridge(h.board.freeze)(True)
    assert "busy" in await h.events()
    await bridge(h.driver.wait)()
    await h.follow(0)
    await h.check_memory()
    await bridge(h.board.freeze)(False)


@test
async def the_interrupt_shows_enabled_events_only(h: Harness) -> None:
    _, old = await h.peek(state := h.map["state"]["address"])
    for word in (1 << 30, old):
        await h.poke(state, word)
    for name, bit in h.map["registers"]["irq_enable"]["bits"].items():
        await h.poke(h.address("irq_enable"), 1 << bit)
        # Another word passes over the bus, so the register has to hold its own.
        await h.poke(h.address("control"), 0)
        assert await h.peek(h.address("irq_enable")) == (OKAY, 1 << bit)
        assert h.dut.irq.value == (name in {"done", "action", "clipped"})
        await bridge(h.driver.clear)(name)
        await RisingEdge(h.dut.clk)
        assert not h.dut.irq.value


async def _put(h: Harness, row: int, instruction: int) -> None:
    window = h.map["windows"]["program"]
    for part in range(window["columns"]):
        address = window["address"] + row * window["row_bytes"] + WORD_BYTES * part
        assert await h.poke(address, instruction >> BUS_BITS * part) == OKAY


@bridge
def _expect_a_fault(h: Harness) -> None:
    h.driver.write_register("start", 0)
    with pytest.raises(DriverError, match="fault"):
        h.driver.wait()


@test
async def a_bad_instruction_faults_before_it_writes(h: Harness) -> None:
    program = h.host().program
    good = program.instructions[0]
    backward = {"op": Op.BRANCH, "condition": Condition.NOT_FIRST, "target": 0}
    flipped = [good ^ 1 << bit for bit in range(0, good.bit_length(), 1 if h.plan.thorough else 9)]
    for instruction in (0, encode(program.machine, backward), *flipped):
        await _put(h, 0, instruction)
        await _expect_a_fault(h)
    await bridge(h.board.check_memory)(Role.WEIGHT)
    await _put(h, 0, good)


@test
async def a_program_with_no_halt_ends_in_a_fault(h: Harness) -> None:
    """Its instructions are legal, but senseless."""
    program = h.host().program
    rows = program.machine.program_words
    # Each row may be the longest instruction, where a step has few of those.
    h.driver.timeout_cycles += rows * h.map["fixed_cycles"]
    for row in range(rows):
        fields = program.fields(h.random.randrange(len(program.order) - 1))
        onward = {"target": min(row + 1, rows - 1), "repeat": False}
        await _put(h, row, encode(program.machine, fields | onward))
    await _expect_a_fault(h)
    await h.restore()


@test
async def abort_ends_a_step_once_whenever_it_comes(h: Harness) -> None:
    cycles, faults = h.step_cycles, set()
    delays = sorted({*range(4), cycles // 2, *range(max(cycles - 24, 0), cycles), 2 * cycles})
    for delay in h.some(delays, cycles):
        await h.poke(h.address("start"), 0)
        await h.wait(delay)
        await h.poke(h.address("abort"), 1)
        await h.wait(4)
        found = await h.events()
        assert "done" in found and "busy" not in found
        faults.add("fault" in found)
        await bridge(h.driver.clear)("fault")
    assert True in faults or cycles < _LONG_STEP_CYCLES, "no abort came in time"
    h.cover({"an abort in time": True in faults, "an abort too late": False in faults})
    await h.restore()


@test
async def each_flag_reaches_the_kernel(h: Harness) -> None:
    await h.follow(*h.some(range(1 << len(Flag)), h.step_cycles))
    await h.check_memory(whole=True)
