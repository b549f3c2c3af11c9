"""The sizes of a machine's parts, without building it: Amaranth is slow to import."""

from typing import NamedTuple

from accel.isa.format import TABLE_GUARD_BITS, tanh_table
from accel.isa.instruction import instruction_bits
from accel.isa.machine import CAP_BITS, Machine, bits_for


class Ram(NamedTuple):
    """``copies`` memories of one shape."""

    width_bits: int
    rows: int
    copies: int


def memories(machine: Machine) -> dict[str, Ram]:
    format = machine.format
    ends = tanh_table(format)
    # A row of the activation table holds a segment's base and its rise.
    segment_bits = format.frac_bits + TABLE_GUARD_BITS + int(ends[1]).bit_length()
    return {
        **{
            space.name.lower(): Ram(
                machine.width_bits(space), machine.depth(space), machine.copies(space)
            )
            for space in machine.spaces
        },
        "tanh": Ram(segment_bits, len(ends) - 1, machine.tanh_tables),
        "program": Ram(instruction_bits(machine), machine.program_words, 1),
    }


def operation_register_bits(machine: Machine) -> int:
    """Return the flip-flops that one operation loads: two operands, the product and the sum."""
    return 4 * machine.format.word_bits + machine.accumulator_bits


def flip_flops(machine: Machine) -> int:
    """Estimate the flip-flops outside the memories. A test holds this to Yosys's count."""
    word = machine.format.word_bits
    lane = 12 * word + machine.accumulator_bits + 15
    laps = machine.loop_levels * (CAP_BITS + bits_for(machine.program_words))
    return machine.lanes * lane + 12 * word + 12 * instruction_bits(machine) + laps + 355
