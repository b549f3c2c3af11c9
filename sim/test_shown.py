"""The flags and counts that a kernel shows agree with memory at any time, in both drivers."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from accel.compiler import compile_kernel
from accel.compiler.memory import size_machine
from accel.flows.bundle.driver import SLACK_CYCLES, BusError, Driver, DriverError
from accel.flows.bundle.render import derived_files
from accel.flows.bundle.target import Target
from accel.flows.verification.scoreboard import Mismatch, Scoreboard
from accel.flows.verification.simulators import open_bus
from accel.isa.codes import Function
from accel.isa.format import Format
from accel.isa.sample import Sample
from accel.kernels import Builder, KernelError
from accel.kernels.stored import kernel_from_data, kernel_to_data
from accel.kernels.values import initial_values
from sim.c_driver import OK, CDriver, compile_driver
from sim.slices import sliced
from tests.bundles import tiny

FORMAT = Format(12, 8)
BUILT_IN = {"positive": 1, "laps": 5, "steps": -3}


def finished(k):
    state, reward, action = (k.state(name, 0.0) for name in ("state", "reward", "action"))
    k.map(action, state, emit=True)
    return k.finish(state=state, reward=reward, value=reward, action=action, rest_action=[0.0])


def counting(lanes=2, settings=None):
    """Return a target that counts laps and steps, and shows whether its gain is above 0."""
    k = Builder(FORMAT, {"outer": 2, "inner": 3})
    laps, steps = k.counter("laps", "Laps of the inner loop"), k.counter("steps", "Steps")
    one, _ = k.setting("one", FORMAT.lsb), k.flag("idle", "Only the host sets it")
    with k.loop("outer"), k.loop("inner"):
        k.map(laps, one, 1, laps)
    k.map(steps, one, 1, steps)
    k.map(k.flag("positive", "The gain is above 0"), k.state("gain", 0.5), function=Function.STEP)
    kernel = kernel_from_data(json.loads(json.dumps(kernel_to_data(finished(k)))))
    words = {name: FORMAT.to_words(values) for name, values in initial_values(kernel, 0).items()}
    words |= {name: np.array([[word]]) for name, word in BUILT_IN.items()}
    program = compile_kernel(kernel, size_machine(kernel, [], lanes, {}))
    return Target(tiny(settings), program, words, 1)


def in_memory(driver):
    words = {name: driver.read_buffer(name).item() for name in ("idle", *BUILT_IN)}
    return words | {name: words[name] != 0 for name in ("idle", "positive")}


@pytest.fixture(scope="module")
def chip():
    target = counting()
    with open_bus(target.verilog(), target.top) as bus:
        yield target, bus


@pytest.mark.parametrize("lanes", sliced([1, 9, 64], quick=1))
def test_a_read_finds_the_write_just_before_it(lanes):
    target = counting(lanes)
    with open_bus(target.verilog(), target.top) as bus:
        driver = target.load(bus)
        assert driver.shown() == {"idle": False, **BUILT_IN}
        for word in (1, 0, FORMAT.word_min, 0, 1 << 20):
            driver.write_buffer("laps", [word])
            found = driver.read_register("laps_count")
            assert found == min(word, FORMAT.word_max) % 2**32
            driver.write_buffer("idle", [word])
            assert driver.read_register("kernel_status") & 1 == (word != 0)
        with pytest.raises(BusError, match="SLVERR"):
            driver.write_register("laps_count", 0)


def test_they_can_be_read_while_a_step_runs(chip):
    target, bus = chip
    driver = target.load(bus)
    driver.set_caps(outer=9, inner=8)
    driver.start([0])
    bus.tick({}, 20)
    first, second = driver.shown()["laps"], driver.shown()["laps"]
    with pytest.raises(DriverError, match="has not ended"):
        driver.read_buffer("laps")
    driver.wait()
    assert 5 < first < second < driver.shown()["laps"] == 5 + 9 * 8


def test_they_agree_with_memory_after_a_reset_in_any_cycle(chip):
    target, bus = chip
    driver, seen = target.load(bus), set()
    for cycles in range(1, 36):
        driver.write_buffer("positive", [0])
        driver.start([0])
        bus.tick({}, cycles)
        bus.reset()
        assert driver.shown() == in_memory(driver), cycles
        seen.add(driver.shown()["positive"])
    assert seen == {False, True}


def test_a_standalone_build_shows_its_first_contents_with_the_stream_port_on():
    target = counting(settings={"interface.standalone": True})
    with open_bus(target.verilog(), target.top) as bus:
        driver = Driver(bus, target.register_map())
        assert driver.read_register("control") and driver.shown() == {"idle": False, **BUILT_IN}
        Scoreboard(target, bus, built_in=True).step(Sample(np.zeros(1), 0.0, 0))


def test_the_scoreboard_finds_a_copy_that_is_wrong():
    target = counting()
    verilog, faults = re.subn(r"counts_1 <= [^;]+;", "counts_1 <= -3;", target.verilog())
    assert faults == 1
    with open_bus(verilog, target.top) as bus, pytest.raises(Mismatch, match="the shown steps"):
        Scoreboard(target, bus).step(Sample(np.zeros(1), 0.0, 0))


def test_the_c_driver_shows_the_same_and_both_wait_for_nested_loops(chip, tmp_path):
    target, bus = chip
    files = derived_files(target.shipment(), "accel")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    compile_driver(tmp_path, "-Wall", "-Wextra", "-Werror", "-pedantic")
    c, shown = CDriver(tmp_path, bus), np.zeros(4, np.int32)
    assert c.init(c.base) == c.load(c.image) == OK
    c.shown(shown)
    names = re.findall(r"^ +ACCEL_SHOWN_(\w+),", files["accel_regs.h"], re.MULTILINE)
    assert dict(zip(map(str.lower, names), shown, strict=True)) == {"idle": 0, **BUILT_IN}
    assert (
        "| `kernel_status` | 1 | `positive` | The gain is above 0 |" in files["accel_registers.md"]
    )

    driver = Driver(bus, target.register_map())
    for caps in ((0, 0), (16383, 16383), (40, 30)):
        driver.set_caps(*caps)
        assert c.set_caps(*caps) == OK
        assert np.frombuffer(c.device, np.uint32)[2] == min(driver.timeout_cycles, 2**32 - 1)
    kernel = replace(target.program.kernel, loops={"outer": 40, "inner": 30})
    program = compile_kernel(kernel, target.program.machine)
    assert driver.timeout_cycles == program.counts(program.worst_path)["cycles"] + SLACK_CYCLES


def test_a_kernel_that_shows_nothing_pays_nothing():
    target = Target.of(tiny())
    assert not re.search("shown|wrote", target.verilog())
    assert "kernel_status" not in target.register_map()["registers"]


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda k: k.flag("set", "It ends */ a comment"), "the meaning of set"),
        (lambda k: k.counter("laps", ""), "the meaning of laps"),
        (lambda k: [k.flag(f"flag_{at}", "Set") for at in range(33)], "33 shown flags"),
        (lambda k: [k.counter(f"count_{at}", "Laps") for at in range(13)], "13 shown counts"),
    ],
)
def test_what_cannot_be_shown_is_refused(declare, message):
    k = Builder(FORMAT)
    with pytest.raises(KernelError, match=message):
        declare(k)
        finished(k)
