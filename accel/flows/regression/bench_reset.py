"""Reset at any moment loses no more than the step under way, and between steps nothing moves."""

import itertools
import json

import cocotb
import numpy as np
from cocotb.task import bridge
from cocotb.triggers import FallingEdge, ReadOnly, RisingEdge, Timer
from cocotbext.axi import AxiResp

from accel.flows.regression.harness import Harness, nets, test, unloaded_test
from accel.hw.shell.stream import POWER_UP_CYCLES
from accel.isa.codes import Flag
from accel.kernels.ir import Role


@unloaded_test
async def reset_gives_the_power_up_state(h: Harness) -> None:
    """First in this file. An FPGA that never gets a reset pulse must start as the benches do."""
    await Timer(1, "ns")
    # The bench's own bus manager drives the last two, and may not have begun.
    moving = ("power_up_cycles", "s_axi_bready", "s_axi_rready")
    at_power_up = [(net, net.value) for net in nets(h.dut) if net._name not in moving]
    await RisingEdge(h.dut.clk)
    await FallingEdge(h.dut.clk)
    await ReadOnly()
    assert not [net._path for net, value in at_power_up if net.value != value]


@unloaded_test
async def nothing_is_unknown_after_reset(h: Harness) -> None:
    def unknown_nets() -> list[str]:
        return [net._path for net in nets(h.dut) if not net.value.is_resolvable]

    await h.reset()
    # The manager leaves its address and data unknown until it has a transfer.
    for name in ("awaddr", "araddr", "wdata", "wstrb"):
        h.dut[f"s_axi_{name}"].value = 0
    await h.wait(2)
    assert not unknown_nets()
    if not h.bundle.standalone:
        for window in h.data_windows:
            assert await h.peek(h.map["windows"][window]["address"]) == (AxiResp.OKAY, 0)
        assert await h.poke(h.address("start"), 0) == AxiResp.OKAY
        await h.wait(20)
        bits = h.map["registers"]["status"]["bits"]
        status = 1 << bits["done"] | 1 << bits["fault"]
        assert await h.peek(h.address("status")) == (AxiResp.OKAY, status), "there is no program"
        assert not unknown_nets()


@unloaded_test
async def nothing_is_signalled_in_reset(h: Harness) -> None:
    await h.wait(1)
    for _ in range(3):
        await FallingEdge(h.dut.clk)
        for name in ("action_valid", "irq", "s_axi_bvalid", "s_axi_rvalid"):
            assert not h.dut[name].value, name


@test
async def no_net_changes_between_steps(h: Harness) -> None:
    await h.wait(POWER_UP_CYCLES if h.bundle.standalone else 20)
    await FallingEdge(h.dut.clk)
    settled = [(net, net.value) for net in nets(h.dut)]
    assert any(len(net) > 1 for net, _ in settled)
    for _ in range(12):
        await FallingEdge(h.dut.clk)
        assert not [net._path for net, value in settled if net.value != value]


@test
async def reset_gives_each_register_its_first_value(h: Harness) -> None:
    image, bits = h.bundle.shipment.image, h.map["registers"]["control"]["bits"]
    first = dict.fromkeys(("status", "irq_enable", "control", *h.map["caps"]), 0)
    if h.bundle.standalone:
        first["control"] = 1 << bits["stream"] | image["frozen"] << bits["freeze"]
        first |= dict(zip(h.map["caps"], image["caps"], strict=True))
        first["noise_state"] = image["noise_state"]
    await bridge(h.driver.freeze)(not first["control"] >> bits["freeze"] & 1)
    await h.reset()
    assert {name: await bridge(h.driver.read_register)(name) for name in first} == first
    assert not any((await bridge(h.driver.counters)()).values())
    assert (await bridge(h.driver.action)()).tolist() == h.rest
    assert await bridge(h.driver.read_register)("noise_state")
    await h.recover()


@test
async def reset_at_any_cycle_of_a_step_leaves_each_weight_old_or_new(h: Harness) -> None:
    """That holds for the weights that a step writes once. The settings stay as they are."""
    start, kernel = h.board.now(), h.kernel
    h.board.tally.path = None
    step, new = h.predict(), h.board.model.snapshot()
    assert h.board.tally.path
    writes = dict.fromkeys(new, 0)
    for operation, visits in zip(kernel.operations, h.board.tally.path.visits, strict=True):
        for view in operation.writes:
            writes[view.buffer.name] = writes.get(view.buffer.name, 0) + visits
    checked = [b.name for b in kernel.stored(Role.WEIGHT, Role.SETTING) if writes[b.name] <= 1]
    changing = sum(int((new[name] != start.words[name]).sum()) for name in checked)
    cycles = start.costs.counts(h.board.tally.path)["cycles"] if start.costs else h.step_cycles
    updated = []

    def check() -> None:
        assert not any(h.driver.status().values())
        h.driver.stream(False)
        found = {name: h.driver.read_buffer(name) for name in checked}
        for name, words in found.items():
            assert ((words == start.words[name]) | (words == new[name])).all(), name
        updated.append(sum(int((found[name] != start.words[name]).sum()) for name in found))

    await h.reset()
    await bridge(h.driver.stream)(False)
    for delay in h.some(range(cycles + 2), cycles // 2, 2 * h.stored_words):
        await bridge(h.driver.restore)(start.image)
        await bridge(h.driver.start)(step.state, step.reward)
        await h.wait(delay)
        await h.reset()
        await h.wait(8)
        assert h.action_pins() == h.rest
        await bridge(check)()
    assert updated == sorted(updated) and updated[-1] == changing
    h.cover({"a reset amid the writes to weights": any(0 < each < changing for each in updated)})
    await h.restore()


@test
async def reset_at_any_cycle_of_a_transfer_touches_no_other_word(h: Harness) -> None:
    dut, address = h.dut, h.map["windows"]["weight"]["address"]
    _, old = await h.peek(address)
    data, found = (old ^ 0x55).to_bytes(4, "little", signed=True), set()
    for delay, writes in itertools.product(range(16), (True, False)):
        cocotb.start_soon(h.axi.write(address, data) if writes else h.axi.read(address, 4))
        await h.wait(delay + 1)
        dut.rst_n.value = 0
        await Timer(1, "ns")
        assert not dut.s_axi_bvalid.value and not dut.s_axi_rvalid.value, "before any clock edge"
        await h.reset()
        assert not dut.s_axi_bvalid.value and not dut.s_axi_rvalid.value
        found.add((await h.peek(address))[1])
        await h.poke(address, old)
    assert found == {old, old ^ 0x55}
    await h.recover()


@test
async def saving_resetting_and_restoring_equals_never_stopping(h: Harness) -> None:
    def scramble(saved: dict) -> None:
        inverted = {name: np.invert(words) for name, words in saved["buffers"].items()}
        h.driver.restore(saved | {"buffers": inverted, "noise_state": 99})
        h.driver.step(np.full(h.kernel.state.columns, 99), -5)

    for flags in h.some((0, Flag.TERMINAL, Flag.FIRST, 0), h.step_cycles, 3 * h.stored_words):
        text = json.dumps(await bridge(h.driver.save)())
        await bridge(scramble)(json.loads(text))
        await h.reset()
        await bridge(h.driver.stream)(False)
        await bridge(h.driver.restore)(json.loads(text))
        await h.follow(flags)


@test
async def the_action_pins_are_whole_and_at_rest_in_reset(h: Harness) -> None:
    dut, shown = h.dut, [h.action_pins()]
    expected = shown.copy()

    async def watch() -> None:
        while True:
            await FallingEdge(dut.clk)
            if dut.action_valid.value:
                shown.append(h.action_pins())
            assert h.action_pins() == shown[-1]

    watcher = cocotb.start_soon(watch())
    for _ in h.some(range(24), 2 * h.step_cycles):
        expected.append(await h.start())
        await bridge(h.driver.wait)()
    watcher.cancel()
    assert shown == expected
    # The settings of accel.kernels.nn.Output, for a kernel that has them.
    limits = h.board.model.snapshot(Role.SETTING)
    assert (limits.get("action_low", -np.inf) <= np.array(shown)).all()
    assert (np.array(shown) <= limits.get("action_high", np.inf)).all()
    assert (np.abs(np.diff(shown, axis=0)) <= limits.get("action_max_change", np.inf)).all()

    await RisingEdge(dut.clk)
    dut.rst_n.value = 0
    await Timer(1, "ns")
    assert h.action_pins() == h.rest, "before any clock edge"
    h.cover({"a reset with the actuator away from rest": shown[-1] != h.rest})
    await h.reset()
    await h.recover()
    await h.check_memory(whole=True)
