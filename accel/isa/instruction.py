"""The bit layout of an instruction. Compiler, hardware and estimates all go through it."""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, Any

from accel.isa.codes import Condition, Function, Index, Op, Space
from accel.isa.machine import WAIT_BITS, Machine, bits_for

if TYPE_CHECKING:
    from amaranth.lib import data

BUS_BITS = 32


def code_bits(codes: type[IntEnum]) -> int:
    return bits_for(max(codes) + 1)


def _fields(machine: Machine) -> dict[str, Any]:
    """Return each field's width, its codes or its own fields, least significant first."""
    stacks, address_bits = machine.most_members > 1, machine.address_bits
    operand = {
        "space": Space,
        "index": Index,
        "address": address_bits,
        "step": address_bits * stacks,
    }
    return {
        "op": Op,
        **dict.fromkeys(("a", "b", "c", "result"), operand),
        "keep_address": bits_for(max(machine.sum_rows, machine.vector_rows)),
        "keep": 1,
        "subtract": 1,
        "function": Function,
        "emit": 1,
        "last_row": machine.count_bits,
        "last_column": machine.count_bits,
        "last_lane": (machine.lanes - 1).bit_length(),
        "last_member": (machine.most_members - 1).bit_length(),
        "spacing": (address_bits + 1) * (stacks or machine.table_words > 0),
        "wait": WAIT_BITS,
        "condition": Condition,
        "loop": bits_for(machine.loops),
        "level": max(machine.loop_levels - 1, 0).bit_length(),
        "repeat": 1,
        "target": bits_for(machine.program_words),
        "parity": 1,
    }


@cache
def instruction_layout(machine: Machine) -> "data.StructLayout":
    """Return the fields for Amaranth. docs/architecture.md gives their meanings."""
    # Amaranth takes longer to import than a whole cost report takes to make.
    from amaranth.lib import data

    def layout(field: Any) -> Any:
        if isinstance(field, dict):
            return data.StructLayout({name: layout(part) for name, part in field.items()})
        return field

    return layout(_fields(machine))


def _flat(fields: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, field in fields.items():
        if isinstance(field, dict):
            yield from ((f"{name}.{part}", each) for part, each in field.items())
        else:
            yield name, field


@cache
def _places(machine: Machine) -> dict[str, range]:
    """Return the bits that each field takes."""
    places, end = {}, 0
    for name, shape in _flat(_fields(machine)):
        start, end = end, end + (shape if isinstance(shape, int) else code_bits(shape))
        places[name] = range(start, end)
    return places


def instruction_bits(machine: Machine) -> int:
    return _places(machine)["parity"].stop


def instruction_parts(machine: Machine) -> list[int]:
    """Return the width of each part of an instruction. A part is one bus word, and one RAM."""
    return [min(left, BUS_BITS) for left in range(instruction_bits(machine), 0, -BUS_BITS)]


def instruction_bus_words(machine: Machine) -> int:
    """Return how many 32-bit words hold one instruction."""
    return len(instruction_parts(machine))


def encode(machine: Machine, fields: Mapping[str, Any]) -> int:
    """Pack ``fields``, and set the parity bit so that the number of ones is odd."""
    places, bits = _places(machine), 0
    for name, value in _flat(fields):
        assert 0 <= value < 1 << len(places[name]), f"{name} cannot hold {value}"
        bits |= int(value) << places[name].start
    return bits | (~bits.bit_count() & 1) << places["parity"].start
