"""The sizes of a machine's parts, worked out without building it."""

from accel.isa.format import TABLE_GUARD_BITS
from accel.isa.machine import Machine, bits_for


def instruction_bits(machine: Machine) -> int:
    sizes = (machine.sum_rows, machine.lanes, machine.program_words)
    return 4 * machine.address_bits + 2 * machine.count_bits + sum(map(bits_for, sizes)) + 40


def table_word_bits(machine: Machine) -> int:
    """Return the width of an activation table's row: a segment's base and its rise."""
    format = machine.format
    return format.frac_bits + TABLE_GUARD_BITS + format.table_offset_bits + 1


def flip_flops(machine: Machine) -> int:
    """Estimate the flip-flops outside the memories."""
    return (machine.lanes + 1) * 13 * machine.format.word_bits + 1300
