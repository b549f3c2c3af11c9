"""The sizes of a machine's parts, without building it: Amaranth is slow to import."""

from typing import NamedTuple

from accel.isa.codes import Space
from accel.isa.counters import COUNTER_BITS, built_counters
from accel.isa.datapath import MEMORIES
from accel.isa.format import tanh_rows
from accel.isa.instruction import instruction_bits
from accel.isa.machine import CAP_BITS, Machine, bits_for

# A clock gate loads the clock as much as this many flip-flops.
_GATE_BITS = 1.2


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
    """Return the flip-flops that one operation loads: two factors, an addend and the sum."""
    format = machine.format
    return 2 * format.operand_bits + format.word_bits + machine.accumulator_bits


def flip_flops(machine: Machine) -> int:
    """Estimate the flip-flops outside the memories. A test holds this to Yosys's count."""
    word = machine.format.word_bits
    held_words = _held_words(machine)
    lane = operation_register_bits(machine) + (2 + held_words) * word + _activation_bits(machine)
    laps = machine.loop_levels * (CAP_BITS + bits_for(machine.program_words))
    control = 4 * instruction_bits(machine) + laps + (COUNTER_BITS + 2) * _counters(machine)
    return machine.lanes * (lane + 30) + 21 * word + control + 290


def clocked_bits(machine: Machine) -> dict[str, float]:
    """Return the flip-flops whose clock gates open for one count of each counter."""
    word, fields, counters = machine.format.word_bits, instruction_bits(machine), _counters(machine)

    def read(space: Space) -> int:
        return word if space in machine.read_at_issue else bits_for(machine.depth(space))

    return {
        **dict.fromkeys(("mac", "mul", "add"), operation_register_bits(machine)),
        "activation": _activation_bits(machine),
        **{f"{MEMORIES[each].counter}_reads": read(each) for each in (Space.WEIGHT, Space.VECTOR)},
        "scalar_reads": word,
        # A sum over the lanes takes several beats for its one write.
        "scalar_writes": 6 * word + 3 * machine.accumulator_bits,
        "instructions": fields,
        "beats": 2.5 * fields + 35 + 3 * counters,
        "cycles": idle_bits(machine)
        + (6 + _held_words(machine)) * machine.lanes
        + 25
        + 5 * counters,
    }


def idle_bits(machine: Machine) -> float:
    """Return the load on the clock between steps, in flip-flops: the gates, and the bus."""
    return _GATE_BITS * (11 * machine.lanes + 2 * _counters(machine) + 50) + 62


def _held_words(machine: Machine) -> int:
    """Return how many of a lane's RAMs have a register for their word."""
    return sum(len(machine.ports(space)) for space in machine.read_at_issue)


def _counters(machine: Machine) -> int:
    return len(built_counters(machine.loop_names(), machine))


def _activation_bits(machine: Machine) -> int:
    return 2 * machine.format.word_bits
