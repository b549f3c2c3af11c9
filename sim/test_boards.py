"""Whole boards in Verilator, behind a pseudo-terminal; and the real tools' bitstreams."""

import json
from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest

import accel
from accel.flows.bundle.driver import Driver, LinkError, SerialBus
from accel.flows.bundle.target import Target
from accel.flows.synthesis.boards import BOARDS, BoardTop
from accel.support.tools import find_tool
from sim.faults import SIGN_FAULT, planted
from sim.serial_board import SerialBoard, ice40_netlist, verilated
from tests.bundles import ADAPT, read, tiny
from tests.loops import tiny_loop

pytestmark = [
    pytest.mark.regress,
    pytest.mark.skipif(not find_tool("verilator"), reason="needs Verilator"),
]
SMALL = {"hardware.lanes": 1, "hardware.lean": True, "interface.standalone": True}


@contextmanager
def simulated(design, folder, board="icebreaker", edit=lambda verilog: verilog):
    bundle = accel.generate(design, folder)
    top = BoardTop(BOARDS[board], Target.of(design).build)
    sources = {"top.v": edit(bundle.verilog.read_text()), "board.v": top.files["accel_board.v"]}
    with verilated(sources, top.name) as run, SerialBoard(run, top.bit_cycles) as running:
        yield running


@pytest.mark.parametrize("board", BOARDS)
def test_a_bundle_verifies_on_its_board(board, tmp_path):
    with simulated(tiny(), tmp_path, board) as running:
        result = accel.verify(tmp_path, port=running.url)
    assert result.passed and result.steps > 10 and result.cycles_measured, result


def test_a_fresh_board_is_checked_as_built_and_a_used_one_keeps_what_it_learnt(tmp_path):
    with simulated(tiny_loop(SMALL), tmp_path, "ulx3s-85f") as running:
        fresh = accel.verify(tmp_path, port=running.url, steps=5)
        with SerialBus(running.url) as bus:
            driver = Driver(bus, read(tmp_path, "map"))
            assert driver.streaming()
            driver.stream(False)
            for step in range(4):
                driver.act([0.1 * step, 0.2], -0.5, first=step == 0)
            learnt, saved = driver.weights(), driver.save()
        used = accel.verify(tmp_path, port=running.url, steps=5)
        with SerialBus(running.url) as bus:
            assert Driver(bus, read(tmp_path, "map")).save() == saved
    assert fresh.passed and used.passed, (fresh.failure, used.failure)
    assert ["built-in image" in str(each) for each in (fresh, used)] == [False, True]
    shipped = read(tmp_path, "image")["buffers"]
    assert any((words != shipped[name]).any() for name, words in learnt.items())


def test_another_designs_board_is_a_difference(tmp_path):
    accel.generate(tiny({"hardware.lanes": 1}), tmp_path / "other")
    with simulated(tiny(), tmp_path) as running:
        result = accel.verify(tmp_path / "other", port=running.url)
    assert "built from another design" in result.failure.message


def test_a_fault_in_the_hardware_is_found(tmp_path):
    with simulated(tiny(), tmp_path, edit=lambda text: planted(text, *SIGN_FAULT)) as running:
        result = accel.verify(tmp_path, port=running.url)
    assert result.failure.hardware != result.failure.model


def at_byte(position, change):
    """Return a filter for a stream of bytes, which gives ``change`` the one at ``position``."""
    numbers = count()
    return lambda data: b"".join(
        change(byte) if next(numbers) == position else bytes([byte]) for byte in data
    )


@pytest.mark.parametrize("direction", ["to_board", "to_host"])
@pytest.mark.parametrize("fault", ["lost", "changed"])
def test_no_fault_of_any_byte_of_a_step_gives_a_wrong_action(direction, fault, tmp_path):
    design = tiny({"deploy.mode": "frozen", "actuator.max_change": None})
    generator, errors = np.random.default_rng(0), 0
    with simulated(design, tmp_path) as running:
        chip, register_map = accel.load_bundle(tmp_path), read(tmp_path, "map")
        with SerialBus(running.url) as bus:
            Driver(bus, register_map).load(read(tmp_path, "image"))
        held = chip.rest_action
        for position in count():
            observation, struck = generator.uniform(-1, 1, 2), []

            def change(byte, struck=struck):
                struck.append(byte)
                return b"" if fault == "lost" else bytes([byte ^ 1 << generator.integers(8)])

            right = chip.step(observation, first=True)
            with SerialBus(running.url) as bus:
                driver, bus._port.timeout = Driver(bus, register_map), 0.15
                setattr(running, direction, at_byte(position, change))
                try:
                    assert driver.act(observation, first=True) == right
                    # Only a bit that fills up a request's last byte may change unseen.
                    assert not struck or (fault, direction, position % 14) == (
                        "changed",
                        "to_board",
                        13,
                    )
                except LinkError:
                    errors += 1
            setattr(running, direction, lambda data: data)
            running.wait_until_quiet()
            with SerialBus(running.url) as bus:
                driver = Driver(bus, register_map)
                on_pins = driver.to_action(driver.action())
            assert on_pins in (held, right)
            held = on_pins
            if not struck:
                break
    assert errors > 80


def test_unplugging_during_a_check_is_an_error_and_the_state_is_kept(tmp_path, capsys):
    with simulated(tiny(), tmp_path) as running:
        running.to_board = at_byte(5000, lambda byte: running.unplug() or b"")
        with pytest.raises(accel.AccelError, match="unplugged"):
            accel.verify(tmp_path, port=running.url)
    with open(capsys.readouterr().err.rpartition("restore takes ")[2].strip()) as copy:  # noqa: PTH123
        assert json.load(copy)["layout"] == read(tmp_path, "map")["layout"]


def test_the_icebreakers_netlist_verifies(tmp_path):
    design = tiny(ADAPT | SMALL)
    result = accel.synth(design, board="icebreaker", output=tmp_path / "ip")
    assert result.bitstream and result.fmax_mhz > result.clock_mhz == 12, result.problems
    netlist = ice40_netlist(result.logs, tmp_path)
    with verilated(netlist, "accel_board") as run, SerialBoard(run, 12) as running:
        verdict = accel.verify(tmp_path / "ip", port=running.url, steps=6)
    assert verdict.passed and "built-in image" not in str(verdict), verdict


def test_a_loop_gets_a_bitstream_for_the_ulx3s(tmp_path):
    result = accel.synth(tiny_loop(SMALL), board="ulx3s-85f", output=tmp_path)
    assert result.fmax_mhz > result.clock_mhz == 25
    assert b"LFE5U-85F-6CABGA381" in (tmp_path / "accel_board.bit").read_bytes()
    assert accel.verify(tmp_path, steps=3).passed
