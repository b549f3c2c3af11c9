"""Gate-level simulation and the fit, on a toy library so that nothing needs installing."""

import tomllib
from dataclasses import replace
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import accel
from accel.cli import main
from accel.design import with_settings
from accel.flows.calibration import mapping
from accel.flows.calibration.fit import by_part, fit_logic
from accel.flows.calibration.gates import Activity, GateBus
from accel.flows.calibration.library import NEXT_STATE, STATE, Gate, Library
from accel.flows.calibration.mapping import map_to_cells
from accel.flows.calibration.measure import measure
from accel.flows.calibration.netlist import BUSY, read_netlist
from accel.flows.calibration.workloads import on_one_machine, own_workloads, standard_workloads
from accel.flows.costing import load_table
from accel.flows.costing.structure import clocked_bits, flip_flops, idle_bits, memories
from tests.strategies import shape

TOY = Path(__file__).with_name("toy_cells.lib")
# Two units leave the third lane idle.
DESIGN = shape(
    "small",
    network__actor_hidden=2,
    network__critic_hidden=2,
    learning__critic_iterations=10,
    learning__actor_iterations=10,
    hardware__lanes=3,
    hardware__word_bits=14,
    hardware__frac_bits=10,
)


@pytest.fixture(scope="module")
def library():
    return Library(TOY)


@pytest.fixture(scope="module")
def workloads():
    return on_one_machine(standard_workloads(DESIGN, 0) + own_workloads(DESIGN, 0))


@pytest.fixture(scope="module")
def netlist(library, workloads):
    return map_to_cells(workloads[0].target.build, library)


def test_cells_are_read_in_the_librarys_units(library):
    nand, register = library.cells["NAND"], library.cells["DFF"]
    assert nand.gates == {"Y": Gate(("A", "B"), 0b0111)}
    assert register.gates["QN"] == Gate((STATE,), 0b01)
    assert register.gates[NEXT_STATE] == Gate(("D",), 0b10)
    assert (nand.leakage_nw, register.leakage_nw) == pytest.approx((0.5, 2.0))
    assert nand.internal_pj("Y", [0.0, 0.05]) == pytest.approx([0.015, 0.065])


def with_cell(tmp_path, cell, head=""):
    """Return a cell that is added to the toy library, after ``head``."""
    text = TOY.read_text().replace("  cell (BUF)", f"{head} cell (X) {{ {cell} }} cell (BUF)", 1)
    (tmp_path / "more.lib").write_text(text)
    return Library(tmp_path / "more.lib").cells["X"]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_table_of_three_axes_is_read_along_its_own_load(tmp_path, order):
    axes = [
        ("input_transition_time", [1, 2], 1000),
        ("total_output_net_capacitance", [0, 10, 100], 1),
        ("equal_or_opposite_output_net_capacitance", [0, 5, 6, 7], 100),
    ]
    variables, indices, slopes = zip(*(axes[at] for at in order), strict=True)

    def listed(rows):
        return ", ".join(f'"{", ".join(map(str, row))}"' for row in rows)

    template = "".join(
        f"variable_{n} : {variable}; index_{n} ({listed([index])});"
        for n, (variable, index) in enumerate(zip(variables, indices, strict=True), 1)
    )
    values = np.reshape([np.dot(at, slopes) for at in product(*indices)], (-1, len(indices[-1])))
    power = f"internal_power () {{ power (cube) {{ values ({listed(values)}); }} }}"
    cell = with_cell(
        tmp_path,
        f"pin (Y) {{ direction : output; {power} }}",
        f"power_lut_template (cube) {{ {template} }}",
    )
    assert cell.internal_pj("Y", [0.0, 0.05]) == pytest.approx([1.0, 1.05])


@pytest.mark.parametrize(
    ("keys", "load_ff"),
    [
        ("", 7),
        ("capacitance : 0;", 0),
        ("rise_capacitance : 2; fall_capacitance : 4;", 3),
        ("capacitance : 4; rise_capacitance : 2;", 3),
    ],
)
def test_a_pins_load_is_its_own_or_the_librarys(tmp_path, keys, load_ff):
    pin = f"pin (A) {{ direction : input; {keys} }}"
    cell = with_cell(tmp_path, pin, "default_input_pin_cap : 7;")
    assert cell.capacitance_pf("A") == pytest.approx(load_ff / 1000)


@pytest.mark.parametrize(
    ("keys", "head", "leakage_pw"),
    [
        ("", "default_cell_leakage_power : 70;", 70),
        ("", "default_cell_leakage_power : 0; default_leakage_power_density : 5;", 15),
        ("cell_leakage_power : 0;", "default_cell_leakage_power : 70;", 0),
        ("leakage_power () { value : 9; }", "default_cell_leakage_power : 70;", 9),
    ],
)
def test_a_cells_leakage_is_its_own_or_the_librarys(tmp_path, keys, head, leakage_pw):
    cell = with_cell(tmp_path, f"area : 3; {keys}", head)
    assert cell.leakage_nw == pytest.approx(leakage_pw / 1000)


def test_a_released_table_opens_whole():
    path = TOY.with_name("released") / "energy.toml"
    design = accel.load_design("cartpole", {"energy.table": str(path)})
    stored, table = tomllib.loads(path.read_text()), load_table(str(path), Path())
    assert table.model_dump(exclude_unset=True) == stored
    assert 0 < accel.cost(design).worst.energy_pj != accel.cost("cartpole").worst.energy_pj


@pytest.mark.parametrize("kept_bytes", [0, 20])
def test_a_damaged_mapping_is_made_again(library, workloads, tmp_path, monkeypatch, kept_bytes):
    def yosys(tool, arguments, folder):
        (folder / "netlist.json").write_text('{"modules": {"accel_top": "whole"}}')

    monkeypatch.setenv("ACCEL_CACHE", str(tmp_path))
    monkeypatch.setattr(mapping, "run_yowasp", yosys)
    monkeypatch.setattr(mapping, "emit_verilog", lambda build: "")
    monkeypatch.setattr(mapping, "read_netlist", lambda module, library: module)
    map_to_cells(workloads[0].target.build, library)
    [entry] = tmp_path.rglob("*.gz")
    entry.write_bytes(entry.read_bytes()[:kept_bytes])
    assert map_to_cells(workloads[0].target.build, library) == "whole"


def test_a_toggling_flip_flop_costs_what_arithmetic_by_hand_gives(library):
    bus_ports = ("rst_n", "s_axi_wstrb", "s_axi_bready", "s_axi_rready")
    module = {
        "cells": {
            "register": {"type": "DFF", "connections": {"CK": [2], "D": [4], "Q": [3]}},
            "inverter": {"type": "INV", "connections": {"A": [3], "Y": [4]}},
        },
        "netnames": {BUSY: {"bits": [1]}, "nets": {"bits": [2, 3, 4]}},
        "ports": {"clk": {"bits": [2]}, "irq": {"bits": [0]}}
        | {name: {"bits": []} for name in bus_ports},
    }
    bus = GateBus(read_netlist(module, library))
    bus.take_activity()
    assert not bus.wait_irq(1)
    activity = bus.take_activity()
    # In fJ at 2 V. Q: 2 fF × V² / 2. Y: 1 fF × V² / 2, and 16 inside. CK: twice 3 fF and 7 inside.
    assert sum(activity.switching_pj.values()) == pytest.approx(activity.cycles * (4 + 18) / 1e3)
    assert activity.clock_pj == pytest.approx(activity.cycles * 2 * (6 + 7) / 1e3)


def test_the_model_knows_the_netlists_flip_flops_and_memories(netlist, workloads):
    machine = workloads[0].target.program.machine
    assert flip_flops(machine) == pytest.approx(netlist.flip_flops, rel=0.1)
    _, rows, widths, _ = netlist.circuit.memory_shapes.T
    bits = sum(ram.width_bits * ram.rows * ram.copies for ram in memories(machine).values())
    assert bits == pytest.approx(rows @ widths, rel=0.02)


def test_idle_lanes_and_memories_hold_still(netlist, workloads):
    found = measure(netlist, workloads[-1])
    activity, counts = found.activity, found.counts

    def of(amounts, *words):
        return sum(n for name, n in amounts.items() if all(word in name for word in words))

    assert activity.cycles == counts["cycles"]
    for amounts in (activity.reads, activity.writes):
        assert of(amounts, "lane_2") == 0 < of(amounts, "lane_1")
    for part in ("registers", "activation"):
        assert of(activity.switching_pj, "lane_2", part) == 0
    # What is left is the gates that the broadcast selects and scalars reach.
    assert of(activity.switching_pj, "lane_2") < 0.1 * of(activity.switching_pj, "lane_1")
    for memory in ("weight", "sum"):
        assert of(activity.reads, f"{memory}_memory") == counts[f"{memory}_reads"]
        assert of(activity.writes, f"{memory}_memory") == counts[f"{memory}_writes"]
    vectors = of(activity.reads, "vector_") + of(activity.reads, "hidden_memory")
    assert vectors == counts["vector_reads"]


def test_the_clock_stops_where_there_is_no_work(library, netlist, workloads):
    found, register = measure(netlist, workloads[-1]), library.cells["DFF"]
    bit_pj, machine = 2 * register.pin_pj("CK"), workloads[-1].target.program.machine
    modelled = sum(bits * found.counts[name] for name, bits in clocked_bits(machine).items())
    assert found.activity.clock_pj == pytest.approx(modelled * bit_pj, rel=0.15)
    assert found.activity.clock_pj < 0.4 * bit_pj * netlist.flip_flops * found.activity.cycles
    # Between steps every clock gate is shut.
    assert found.idle_cycle_pj == netlist.clock_pj
    assert netlist.clock_pj == pytest.approx(idle_bits(machine) * bit_pj, rel=0.2)


def test_gates_that_compute_something_else_are_refused(netlist, workloads):
    circuit = netlist.circuit
    in_lane = netlist.net_blocks[circuit.gate_outputs] == netlist.blocks.index("core.lane_1")
    broken = circuit._replace(gate_truths=np.where(in_lane, 0, circuit.gate_truths))
    with pytest.raises(accel.AccelError, match="does not compute what the model does"):
        measure(replace(netlist, circuit=broken), workloads[-1])


def test_the_fit_recovers_known_coefficients(netlist, workloads):
    measurements = []
    for workload in workloads[-3:]:
        found = measure(netlist, workload)
        counts = found.counts
        switching = {
            "core.lane_0": 5.0 * (counts["mac"] + counts["mul"]),
            "core.lane_0.activation": 3.0 * counts["activation"],
            "core.sequencer": 2.0 * counts["beats"] + 7.0 * counts["instructions"],
        }
        assert by_part(switching)["control"] == switching["core.sequencer"]
        measurements.append(replace(found, activity=Activity(1, switching, 0.0, {}, {})))
    logic = fit_logic(measurements, workloads[0].target.program.machine)
    assert (logic.multiply_pj, logic.activation_pj) == ({"14": 5, "28": 20}, {"14": 3, "28": 12})
    assert (logic.beat_pj, logic.instruction_pj, logic.clock_pj_per_bit) == (2, 7, 0)


def test_held_out_workloads_have_other_shapes_and_a_schedule_of_their_own(workloads):
    fit, unseen = (
        [w.target.design for w in workloads if w.use == use] for use in ("fit", "held out")
    )
    assert len(unseen) >= 8
    assert {design.name for design in fit}.isdisjoint(design.name for design in unseen)
    assert {d.learning.schedule for d in unseen} > {d.learning.schedule for d in fit}


@pytest.mark.regress
def test_a_calibration_writes_a_table_that_cost_uses(tmp_path):
    file = tmp_path / "toy.toml"
    result = accel.calibrate(DESIGN, TOY, output=file)
    assert result.passed and result.ratios["hoisted"] > 1
    assert load_table(file) == result.table
    cost = accel.cost(with_settings(DESIGN, {"energy.table": str(file)}))
    assert cost.table.label == "toy, without memories"
    own = next(
        each for each in result.workloads if each.use == "own" and each.schedule == "hoisted"
    )
    assert cost.worst.energy_pj == pytest.approx(own.gate_total_pj, rel=0.2)
    assert result.as_dict()["worst_error"] >= abs(own.error)
    assert "Left out: the memories" in result.sheet().text() and "flip-flops" in result.summary()[1]
    with pytest.raises(accel.AccelError, match="already exists"):
        accel.calibrate(DESIGN, TOY, output=file)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("library (toy) {", "module toy;", "not a Liberty library"),
        ("nom_voltage : 2;", "", "has no nom_voltage"),
        ("nom_voltage : 2;", "nom_voltage : high;", "where a number belongs"),
        ("1pW", "1pJ", "unit of W"),
        ("ff (IQ, IQN)", "latch (IQ, IQN)", "no flip-flop"),
        ("internal_power", "other_power", "no internal_power"),
    ],
)
def test_a_bad_library_gets_one_clear_error(tmp_path, old, new, message):
    path = tmp_path / "bad.lib"
    path.write_text(TOY.read_text().replace(old, new))
    found = CliRunner().invoke(main, ["calibrate", "--library", str(path)])
    assert found.exit_code == 2 and message in found.stderr
