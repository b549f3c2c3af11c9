"""FPGA resources without running a tool.

DSP blocks and block RAMs follow Yosys's own mapping rules. LUTs and flip-flops are what those rules
leave in logic, plus a linear fit that ``bench/resource_estimate.py`` makes to real syntheses.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import ceil
from pathlib import Path
from typing import NamedTuple

from accel.compiler import Program
from accel.design import Design, DesignSource, algorithm_of, as_design
from accel.flows.programs import compile_design
from accel.flows.synthesis.chips import ECP5, Chip, Resources, find_chip
from accel.isa.counters import COUNTER_BITS, built_counters
from accel.isa.datapath import MEMORIES
from accel.isa.format import Format, tanh_rows
from accel.isa.instruction import instruction_bits, instruction_parts
from accel.isa.machine import Machine

FIT_FILE = Path(__file__).with_name("estimate.json")
TOLERANCE = 0.15
"""The share by which the LUTs and flip-flops may be off."""


class _Block(NamedTuple):
    """One shape of a block RAM, as Yosys's library for the family gives it."""

    rows: int
    bits: int
    write_bits: int
    """The narrowest part of a row that can be written alone."""
    cost: int


_BLOCKS = {
    "ecp5": [
        _Block(16384 >> level, bits, min(bits, 9), 128)
        for level, bits in enumerate((1, 2, 4, 9, 18, 36))
    ],
    "ice40": [
        *(_Block(4096 // bits, bits, bits, 64) for bits in (2, 4, 8)),
        _Block(256, 16, 1, 64),
    ],
}


class _Memory(NamedTuple):
    bits: int
    rows: int
    copies: int
    style: str = "any"
    """``block``, where the Verilog insists, or ``file`` for a register file."""
    read_only: bool = False


@dataclass
class Parts:
    """What the mapping rules give, and the sizes that the rest of the logic grows with."""

    sizes: dict[str, float]
    luts: float = 0
    ffs: float = 0
    dsps: int = 0
    brams: int = 0


def estimate(design: DesignSource = "cartpole", target: str | None = None) -> Resources:
    """Estimate what ``accel synth`` would count on ``target``, by default ``budget.target``."""
    design = algorithm_of(algorithm_of(as_design(design)).sized()).as_shipped()
    chip = find_chip(target or design.budget.target)
    return estimate_machine(design, compile_design(design), chip)


def estimate_machine(design: Design, program: Program, chip: Chip) -> Resources:
    """As :func:`estimate`, for a design that is already compiled."""
    parts, fit = count_parts(design, program, chip), _fit()[chip.family.name]
    luts, ffs = (
        round(getattr(parts, key) + sum(fit[key][name] * n for name, n in parts.sizes.items()))
        for key in ("luts", "ffs")
    )
    return Resources(luts, ffs, parts.dsps, parts.brams)


def estimate_bounds(estimated: Resources) -> tuple[Resources, Resources]:
    """Return the least and the most that synthesis may count."""
    least, most = (
        estimated._replace(luts=int(estimated.luts / share), ffs=int(estimated.ffs / share))
        for share in (1 + TOLERANCE, 1 - TOLERANCE)
    )
    return least, most


def count_parts(design: Design, program: Program, chip: Chip) -> Parts:
    """Map the multipliers and the memories of ``program``'s machine to ``chip``."""
    machine, states = program.machine, program.kernel.state.columns
    format, lanes, word = machine.format, machine.lanes, machine.format.word_bits
    streamed = design.interface.streams * (states + 1 + machine.actions)
    parts = Parts(
        {
            "fixed": 1,
            "word_bits": word,
            "lanes": lanes,
            "lane_bits": lanes * word,
            "instruction_bits": instruction_bits(machine),
            "port_bits": (2 * machine.actions + streamed) * word,
            "table_bits_in_logic": 0,
            "product_bits_in_logic": 0,
        }
    )
    _count_options(parts, machine)
    # The scalar unit has an activation unit, and so an interpolator, but no multiplier.
    _map_multiplier(parts, chip, lanes, format.operand_bits, format.operand_bits)
    interpolator = sorted((_table_bits(format)[1], format.table_offset_bits + 1), reverse=True)
    _map_multiplier(parts, chip, machine.tanh_tables, *interpolator)
    for memory in _memories(machine):
        _map_memory(parts, chip, memory)
    return parts


def _count_options(parts: Parts, machine: Machine) -> None:
    """Add the logic that only some builds have, as the bits of its adders and multiplexers."""
    format, lanes, word = machine.format, machine.lanes, machine.format.word_bits
    counters = len(built_counters(machine.loop_names(), machine))
    narrowing = (2 * format.operand_bits + 3 * word) * bool(format.dropped_bits)
    held_words = sum(len(machine.ports(space)) for space in machine.read_at_issue)
    functions = lanes * len(machine.lane_functions) + len(machine.scalar_functions)
    parts.luts += 2 * COUNTER_BITS * counters + lanes * narrowing
    parts.luts += word * (
        functions + 2 * machine.tanh_tables - lanes * len(machine.unused_routes) / 2
    )
    parts.ffs += (COUNTER_BITS + 2) * counters + word * (lanes * held_words + machine.tanh_tables)


def _map_multiplier(parts: Parts, chip: Chip, copies: int, a_bits: int, b_bits: int) -> None:
    """Follow ``mul2dsp``: slice an operand that is too wide, and leave slivers to logic."""
    width, least_product_bits = chip.family.dsp_bits, 0 if chip.family is ECP5 else 11
    if not chip.capacity.dsps or min(a_bits, b_bits) < 2 or a_bits + b_bits < least_product_bits:
        parts.sizes["product_bits_in_logic"] += copies * a_bits * b_bits
    elif max(a_bits, b_bits) <= width:
        parts.dsps += copies
    else:
        wide, other = (a_bits, b_bits) if a_bits > width else (b_bits, a_bits)
        _map_multiplier(parts, chip, copies, width, other)
        _map_multiplier(parts, chip, copies, wide - width, other)
        parts.luts += copies * (wide - width + other)


def _map_memory(parts: Parts, chip: Chip, memory: _Memory) -> None:
    """Follow ``memory_libmap``: the cheapest of logic, LUT RAM and each shape of block RAM."""
    bits, rows, copies, style, read_only = memory

    def selecting(slices: int) -> float:
        return bits * (slices - 1) / 2 + (slices / 2 if slices > 1 and not read_only else 0)

    # Each way is its cost to Yosys, then its block RAMs, LUTs, flip-flops and table bits.
    ways: list[tuple[float, int, float, int, int]] = []
    if style != "file" or chip.family is not ECP5:
        # A register file in block RAM needs a bypass.
        bypass = bits * (style == "file")
        for block in _BLOCKS[chip.family.name]:
            slices, step = ceil(rows / block.rows), 1 if read_only else block.write_bits
            blocks = ceil(slices * ceil(bits / step) * step / block.bits)
            cost = blocks * block.cost + selecting(slices) + bypass
            ways.append((cost, blocks, selecting(slices) + 2 * bypass, bypass, 0))
    if style != "block" and read_only:
        ways.append((bits * rows / 16, 0, 0, bits, bits * rows))
    elif style != "block":
        # On an iCE40 each flip-flop spends a logic cell, whose LUT the read mux cannot use.
        cells = bits * rows * (chip.family is not ECP5)
        ways.append((bits * rows, 0, cells + 1.5 * selecting(rows), bits * (rows + 1), 0))
        if chip.family is ECP5:
            slices = ceil(rows / 16)
            cells, mux = slices * ceil(bits / 4), selecting(slices)
            ways.append((4 * cells + mux, 0, 6 * cells + 1.5 * mux, bits * (style != "file"), 0))
    _, brams, luts, ffs, table_bits = min(ways)
    parts.brams += copies * brams
    parts.luts += copies * luts
    parts.ffs += copies * ffs
    parts.sizes["table_bits_in_logic"] += copies * table_bits


def _memories(machine: Machine) -> Iterator[_Memory]:
    for space in machine.spaces:
        style = "block" if MEMORIES[space].block_ram else "any"
        style = "file" if machine.is_register_file(space) else style
        yield _Memory(machine.width_bits(space), machine.depth(space), machine.copies(space), style)
    for bits in instruction_parts(machine):
        yield _Memory(bits, machine.program_words, 1)
    segments = 1 << machine.format.table_index_bits
    yield _Memory(sum(_table_bits(machine.format)), segments, machine.tanh_tables, read_only=True)


def _table_bits(format: Format) -> tuple[int, int]:
    """Return the widths of a segment's base and of its rise."""
    rows, base_bits = tanh_rows(format)
    return base_bits, int(rows.max()).bit_length() - base_bits


@cache
def _fit() -> dict[str, dict[str, dict[str, float]]]:
    return json.loads(FIT_FILE.read_bytes())
