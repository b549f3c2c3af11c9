"""A mapped netlist as flat arrays, with the energy of one toggle of each net."""

import re
from collections import defaultdict
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel.flows.calibration.library import NEXT_STATE, STATE, Library
from accel.isa.format import Floats

Nets = NDArray[np.uint32]

BUSY = "core_unit.busy"
MEMORY = "$mem_v2"
CLOCK_GATE = "clock_gate"
REGISTERS = ".registers"
# Yosys numbers its nets from 2, which leaves 0 and 1 for the constants.
_CONSTANTS = {"0": 0, "1": 1, "x": 0}


class Circuit(NamedTuple):
    """What the simulator reads. Gates are in an order in which each follows its inputs."""

    gate_inputs: Nets
    gate_outputs: Nets
    gate_truths: NDArray[np.uint64]
    address_gates: int
    """So many come first: all that the address of a register file depends on."""
    next_states: Nets
    states: Nets
    state_enables: Nets
    """The enable of each flip-flop's clock gate, or net 1."""
    clock_enables: Nets
    """The enable of each clock gate."""
    memory_pins: Nets
    """By memory, port of ``MEMORY_PINS`` and bit. Unused bits are net 0."""
    memory_shapes: NDArray[np.int64]
    """By memory: its first row in ``contents``, its rows, its width and its address bits."""
    register_files: Nets
    """The memories that are read without a clock."""
    busy: int


MEMORY_PINS = ("RD_EN", "RD_ADDR", "RD_DATA", "WR_EN", "WR_ADDR", "WR_DATA")
MAX_MEMORY_BITS = 64


@dataclass(frozen=True)
class Netlist:
    circuit: Circuit
    contents: NDArray[np.uint64]
    """The rows of all memories, at power-up."""
    ports: dict[str, list[int]]
    memories: list[str]
    blocks: list[str]
    """Instances such as ``core.lane_0``. An instance's flip-flops are a block of their own."""
    net_blocks: NDArray[np.int64]
    """The position in ``blocks`` of the block that drives each net."""
    toggle_pj: Floats
    clock_pj: float
    """What every cycle costs, at the clock pins of the gates and of the flip-flops with none."""
    pulse_pj: Floats
    """What each clock gate adds in a cycle that it lets through."""
    cells: int
    area: dict[str, float]
    """By block, in the library's unit."""
    leakage_nw: float

    @property
    def flip_flops(self) -> int:
        return len(self.circuit.states)


def read_netlist(module: dict[str, Any], library: Library) -> Netlist:
    """Convert a flat module of Yosys's JSON, made of ``library``'s cells and of memories."""
    kinds: dict[str, list[tuple[str, dict[str, Any]]]] = defaultdict(list)
    for name, cell in module["cells"].items():
        kinds[cell["type"]].append((name, cell))
    memories = dict(kinds.pop(MEMORY, ()))
    clock_gates = kinds.pop(CLOCK_GATE, [])
    enables, gated = (
        np.array([_nets(cell["connections"][pin])[0] for _, cell in clock_gates], np.uint32)
        for pin in ("enable", "gated")
    )
    homes = {
        kind: [_block(name) + REGISTERS * library.cells[kind].is_flip_flop for name, _ in cells]
        for kind, cells in kinds.items()
    }
    blocks = sorted(set(map(_block, memories)).union(*homes.values()))
    named = (bit for wire in module["netnames"].values() for bit in _nets(wire["bits"]))
    count = max(named) + 1

    def new_nets(amount: int) -> Nets:
        nonlocal count
        count += amount
        return np.arange(count - amount, count, dtype=np.uint32)

    # All cells of a kind are handled at once: each pin is an array of nets.
    pins: dict[str, dict[str, Nets]] = {}
    for kind, cells in kinds.items():
        cell = library.cells[kind]
        pins[kind] = {
            pin: np.array([_nets(each["connections"][pin])[0] for _, each in cells], np.uint32)
            if pin in cells[0][1]["connections"]
            else new_nets(len(cells))
            for pin in (*cell.inputs, *cell.outputs, *(STATE, NEXT_STATE) * cell.is_flip_flop)
        }

    load_pf, toggle_pj, net_blocks = np.zeros(count), np.zeros(count), np.zeros(count, np.int64)
    area = np.zeros(len(blocks))
    for kind, nets in pins.items():
        cell = library.cells[kind]
        for pin in cell.inputs:
            np.add.at(load_pf, nets[pin], cell.capacitance_pf(pin))
            np.add.at(toggle_pj, nets[pin], cell.internal_pj(pin))
    for kind, nets in pins.items():
        cell = library.cells[kind]
        home = np.searchsorted(blocks, homes[kind])
        np.add.at(area, home, cell.area)
        for pin in cell.outputs:
            toggle_pj[nets[pin]] += cell.internal_pj(pin, load_pf[nets[pin]])
            net_blocks[nets[pin]] = home
    for name, memory in memories.items():
        net_blocks[_nets(memory["connections"]["RD_DATA"])] = blocks.index(_block(name))
    toggle_pj += load_pf * library.volts**2 / 2
    latch, gate = library.clock_gate
    data_pin = next(pin for pin in latch.inputs if pin != latch.clock_pin)
    np.add.at(
        toggle_pj,
        enables,
        latch.pin_pj(data_pin) + latch.internal_pj(latch.outputs[0]) + gate.pin_pj(gate.inputs[1]),
    )
    gate_pj = latch.pin_pj(latch.clock_pin) + gate.pin_pj(gate.inputs[0])
    enable_of = np.ones(count, np.uint32)
    enable_of[gated] = enables

    memory_pins, memory_shapes, contents = _memories(list(memories.values()))
    registers = [nets for nets in pins.values() if STATE in nets]
    clocks = [nets[library.cells[kind].clock_pin] for kind, nets in pins.items() if STATE in nets]
    files = np.flatnonzero(
        [each["parameters"]["RD_CLK_ENABLE"] == "0" for each in memories.values()]
    )
    ports = {name: _nets(port["bits"]) for name, port in module["ports"].items()}
    circuit = Circuit(
        *_ordered_gates(pins, library, memory_pins[files, MEMORY_PINS.index("RD_ADDR")]),
        next_states=np.concatenate([nets[NEXT_STATE] for nets in registers]),
        states=np.concatenate([nets[STATE] for nets in registers]),
        state_enables=enable_of[np.concatenate(clocks)],
        clock_enables=enables,
        memory_pins=memory_pins,
        memory_shapes=memory_shapes,
        register_files=files.astype(np.uint32),
        busy=module["netnames"][BUSY]["bits"][0],
    )
    return Netlist(
        circuit=circuit,
        contents=contents,
        ports=ports,
        memories=list(memories),
        blocks=blocks,
        net_blocks=net_blocks,
        toggle_pj=toggle_pj,
        clock_pj=2 * (float(toggle_pj[ports["clk"][0]]) + len(gated) * gate_pj),
        pulse_pj=2 * (toggle_pj[gated] + gate.internal_pj(gate.outputs[0], load_pf[gated])),
        cells=sum(map(len, kinds.values())) + len(gated),
        area=dict(zip(blocks, area.tolist(), strict=True))
        | {CLOCK_GATE: len(gated) * (latch.area + gate.area)},
        leakage_nw=sum(library.cells[kind].leakage_nw * len(each) for kind, each in kinds.items())
        + len(gated) * (latch.leakage_nw + gate.leakage_nw),
    )


def _nets(bits: list[Any]) -> list[int]:
    return [_CONSTANTS.get(bit, bit) for bit in bits]


def _block(cell_name: str) -> str:
    """Return the instance that a cell is in, such as ``core.lane_0.activation``."""
    return ".".join(re.findall(r"(\w+)_unit\.", cell_name))


def _ordered_gates(
    pins: dict[str, dict[str, Nets]], library: Library, first_nets: Nets
) -> tuple[Nets, Nets, NDArray[np.uint64], int]:
    """Return the gates in order, and how many come first because ``first_nets`` need them."""
    gates = [
        (gate, pin, pins[kind]) for kind in pins for pin, gate in library.cells[kind].gates.items()
    ]
    width = max(len(gate.inputs) for gate, _, _ in gates)
    outputs = np.concatenate([nets[pin] for _, pin, nets in gates])
    inputs, truths = np.zeros((len(outputs), width), np.uint32), np.zeros(len(outputs), np.uint64)
    start = 0
    for gate, pin, nets in gates:
        rows = slice(start, start := start + len(nets[pin]))
        truths[rows] = gate.truth
        for column, name in enumerate(gate.inputs):
            inputs[rows, column] = nets[name]
    driver = {net: row for row, net in enumerate(outputs.tolist())}
    graph = {
        row: [driver[net] for net in nets if net in driver]
        for row, nets in enumerate(inputs.tolist())
    }
    order = list(TopologicalSorter(graph).static_order())
    first = {driver[net] for net in first_nets.ravel().tolist() if net in driver}
    for row in reversed(order):
        if row in first:
            first.update(graph[row])
    order.sort(key=lambda row: row not in first)
    return inputs[order], outputs[order], truths[order], len(first)


def _memories(cells: list[dict[str, Any]]) -> tuple[Nets, NDArray[np.int64], NDArray[np.uint64]]:
    pins = np.zeros((len(cells), len(MEMORY_PINS), MAX_MEMORY_BITS), np.uint32)
    shapes, contents = [], list[int]()
    for at, cell in enumerate(cells):
        parameters, connections = cell["parameters"], cell["connections"]
        rows, width, address_bits = (int(parameters[key], 2) for key in ("SIZE", "WIDTH", "ABITS"))
        plain = connections["RD_SRST"] == ["0"]
        assert plain and int(parameters["WR_PORTS"], 2) <= 1, "the core has no other kind"
        for field, name in enumerate(MEMORY_PINS):
            pins[at, field, : len(connections[name])] = _nets(connections[name])
        shapes.append((len(contents), rows, width, address_bits))
        bits = parameters["INIT"].replace("x", "0").zfill(rows * width)
        contents += [int(bits[end - width : end], 2) for end in range(len(bits), 0, -width)]
    return pins, np.array(shapes, np.int64).reshape(-1, 4), np.array(contents, np.uint64)
