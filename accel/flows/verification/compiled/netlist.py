"""Verilog as Yosys's word-wide cells, in an order in which one pass settles them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from accel.flows.verification.builds import CompileError, SimulationError
from accel.support.errors import AccelError
from accel.support.yowasp import run_yowasp

Bits = tuple[int | str, ...]
"""From bit 0 up: the number of a net, or "0" or "1"."""
Enable = tuple[int | str, bool]
"""A net, and the level at which it is on."""
ON: Enable = ("1", True)

# Yosys makes gates of any other cell. What would be an X is random, so that it shows if it is used.
SCRIPT = """
read_verilog design.v; hierarchy -check -top {top}; proc; flatten; async2sync; memory_collect
setundef -undriven -random 1; opt -purge; wreduce; pmuxtree; dffunmap -srst-only t:$sdffce
techmap t:* {known}; opt_clean -purge; write_json design.json
"""
_REGISTERS = ("dff", "dffe", "sdff", "sdffe")
_ELSEWHERE = "which --sim compiled cannot run; use --sim icarus"


@dataclass(eq=False)
class Cell:
    kind: str
    inputs: dict[str, Bits]
    output: Bits
    signed: bool = False
    memory: "Memory | None" = None
    """What a cell of the kind ``read`` reads."""


@dataclass(eq=False)
class Memory:
    width: int
    depth: int
    first_address: int
    first: str
    """Its value at power-up, as a register's, word after word."""
    writes: list[dict[str, Bits]] = field(default_factory=list)
    """``ADDR``, ``DATA`` and ``EN`` of each port; a later one wins."""


@dataclass
class Netlist:
    inputs: dict[str, Bits]
    outputs: dict[str, Bits]
    cells: list[Cell] = field(default_factory=list)
    registers: dict[Bits, str] = field(default_factory=dict)
    """Each one's value at power-up, from bit 0 up, with x for any bit that has none."""
    loads: dict[Enable, dict[Bits, Bits]] = field(default_factory=dict)
    resets: dict[Enable, dict[Bits, Bits]] = field(default_factory=dict)
    """Both give what each register takes while a net is on. A reset wins."""
    memories: list[Memory] = field(default_factory=list)


def read_netlist(folder: Path, top: str, kinds: Iterable[str]) -> Netlist:
    """Return ``top`` of ``design.v``, made of registers, memories and cells of ``kinds``."""
    known = " ".join(f"t:${kind} %d" for kind in (*kinds, *_REGISTERS, "mem_v2"))
    script = SCRIPT.format(top=top, known=known)
    try:
        run_yowasp("yosys", ["-p", script.strip().replace("\n", "; ")], folder)
    except AccelError as error:
        raise CompileError(str(error)) from error
    module = json.loads((folder / "design.json").read_bytes())["modules"][top]
    netlist = Netlist(_ports(module, "input"), _ports(module, "output"))
    first = {
        bit: level
        for net in module["netnames"].values()
        for bit, level in zip(net["bits"], net["attributes"].get("init", "")[::-1], strict=False)
        if level in "01"
    }
    for cell in module["cells"].values():
        kind, pins = cell["type"].strip("$_").lower(), cell["connections"]
        pins = {name: tuple(bits) for name, bits in pins.items()}
        if kind == "mem_v2":
            _add_memory(netlist, cell["parameters"], pins)
        elif kind in _REGISTERS:
            netlist.registers[pins["Q"]] = "".join(first.get(bit, "x") for bit in pins["Q"])
            _add_register(netlist, cell["parameters"], pins)
        elif kind in kinds:
            output, signed = pins.pop("Y"), "1" in cell["parameters"].get("A_SIGNED", "")
            netlist.cells.append(Cell(kind, pins, output, signed))
        else:
            raise CompileError(f"the Verilog has a cell {cell['type']}, {_ELSEWHERE}")
    netlist.cells = _in_order(netlist.cells)
    return netlist


def _ports(module: dict[str, Any], direction: str) -> dict[str, Bits]:
    ports = module["ports"].items()
    return {name: tuple(port["bits"]) for name, port in ports if port["direction"] == direction}


def _add_register(netlist: Netlist, parameters: dict[str, str], pins: dict[str, Bits]) -> None:
    def enable(pin: str) -> Enable:
        return (pins[pin][0], "1" in parameters[f"{pin}_POLARITY"]) if pin in pins else ON

    _check_clock(netlist, pins["CLK"], parameters["CLK_POLARITY"])
    netlist.loads.setdefault(enable("EN"), {})[pins["Q"]] = pins["D"]
    if "SRST" in pins:
        value = tuple(parameters["SRST_VALUE"][::-1])
        netlist.resets.setdefault(enable("SRST"), {})[pins["Q"]] = value


def _add_memory(netlist: Netlist, parameters: dict[str, str], pins: dict[str, Bits]) -> None:
    width, depth, offset, address_bits = (
        int(parameters[name], 2) for name in ("WIDTH", "SIZE", "OFFSET", "ABITS")
    )
    netlist.memories.append(memory := Memory(width, depth, offset, parameters["INIT"][::-1]))

    def port(side: str, at: int, *names: str) -> dict[str, Bits]:
        sizes = {name: address_bits if name == "ADDR" else width for name in names}
        return {name: pins[f"{side}_{name}"][at * n :][:n] for name, n in sizes.items()}

    # No pass has merged a register into a read port, so those have no clock.
    for at in range(len(pins["RD_EN"])):
        output = port("RD", at, "DATA")["DATA"]
        netlist.cells.append(Cell("read", port("RD", at, "ADDR"), output, memory=memory))
    for at, clock in enumerate(pins["WR_CLK"]):
        _check_clock(netlist, (clock,), parameters["WR_CLK_POLARITY"][-1 - at])
        memory.writes.append(port("WR", at, "ADDR", "DATA", "EN"))


def _check_clock(netlist: Netlist, clock: Bits, polarity: str) -> None:
    if clock != netlist.inputs.get("clk") or "1" not in polarity:
        raise CompileError(f"the Verilog has a clock other than the rise of clk, {_ELSEWHERE}")


def _in_order(cells: list[Cell]) -> list[Cell]:
    drivers = {bit: cell for cell in cells for bit in cell.output}
    # Dictionaries, not sets, so that the order is the same every time.
    needs = {
        cell: {drivers[bit]: 0 for bits in cell.inputs.values() for bit in bits if bit in drivers}
        for cell in cells
    }
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError:
        raise SimulationError("the Verilog has a combinational loop") from None
