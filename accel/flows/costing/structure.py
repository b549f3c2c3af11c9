"""The sizes of a machine's parts, without building it: Amaranth is slow to import."""

from typing import NamedTuple

from accel.isa.codes import TABULATED, Space
from accel.isa.counters import COUNTER_BITS, built_counters
from accel.isa.datapath import MEMORIES
from accel.isa.format import tanh_rows
from accel.isa.instruction import instruction_bits
from accel.isa.machine import CAP_BITS, Machine, bits_for

# A clock gate loads the clock as much as this many flip-flops.
_GATE_BITS = 1.3


class Ram(NamedTuple):
    """``copies`` memories of one shape."""

    width_bits: int
    rows: int
    copies: int


def memories(machine: Machine) -> dict[str, Ram]:
    segments = tanh_rows(machine.format)[0]
    return {
        **{
            space.name.lower(): Ram(
                machine.width_bits(space), machine.depth(space), machine.copies(space)
            )
            for space in machine.spaces
        },
        "tanh": Ram(int(segments.max()).bit_length(), len(segments), machine.tanh_tables),
        "program": Ram(instruction_bits(machine), machine.program_words, 1),
    }


def operation_register_bits(machine: Machine) -> int:
    """Return the flip-flops that one operation loads: two operands, the product and the sum."""
    format = machine.format
    return 2 * format.operand_bits + 2 * format.word_bits + machine.accumulator_bits


def flip_flops(machine: Machine) -> int:
    """Estimate the flip-flops outside the memories. A test holds this to Yosys's count."""
    word = machine.format.word_bits
    held_words = sum(len(machine.ports(space)) for space in machine.read_at_issue)
    lane = (
        operation_register_bits(machine) + (3 + held_words) * word + _activation_bits(machine) + 25
    )
    laps = machine.loop_levels * (CAP_BITS + bits_for(machine.program_words))
    counters = COUNTER_BITS * len(built_counters(machine.loop_names(), machine))
    return machine.lanes * lane + 19 * word + 4 * instruction_bits(machine) + laps + counters + 350


def clocked_bits(machine: Machine) -> dict[str, float]:
    """Return the flip-flops whose clock gates open for one count of each counter."""
    word, fields = machine.format.word_bits, instruction_bits(machine)
    # Most operations have an addend too.
    operation = operation_register_bits(machine) + word
    counters = len(built_counters(machine.loop_names(), machine))

    def read(space: Space) -> int:
        return word if space in machine.read_at_issue else bits_for(machine.depth(space))

    return {
        **dict.fromkeys(("mac", "mul", "add"), operation),
        "activation": _activation_bits(machine),
        **{
            f"{MEMORIES[space].counter}_reads": read(space)
            for space in (Space.WEIGHT, Space.VECTOR)
        },
        "scalar_reads": word,
        "scalar_writes": 2 * word + 2 * machine.accumulator_bits,
        "instructions": fields,
        "beats": 2 * fields + COUNTER_BITS * counters / 3,
        "cycles": idle_bits(machine) + 9 * machine.lanes + 60 + 2 * COUNTER_BITS,
    }


def idle_bits(machine: Machine) -> float:
    """Return the load on the clock between steps, in flip-flops: the gates, and the bus."""
    return _GATE_BITS * (12 * machine.lanes + 55) + 60


def _activation_bits(machine: Machine) -> int:
    interpolates = any(each in TABULATED for each in machine.lane_functions)
    return 2 * machine.format.word_bits + interpolates * machine.format.table_offset_bits
