"""The register map. The hardware, both drivers and the manual are all made from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from zlib import crc32

from accel.isa.codes import Flag, Space
from accel.isa.counters import built_counters
from accel.isa.datapath import MEMORIES
from accel.isa.instruction import instruction_bus_words, instruction_layout
from accel.isa.machine import CAP_BITS, Machine, bits_for

WORD_BYTES = 4
# "ACL" and the version of this map.
IDENTITY = 0x41434C01
REGISTER_WORDS = 128


class Response(IntEnum):
    OKAY = 0
    SLVERR = 2
    DECERR = 3


@dataclass(frozen=True)
class Register:
    address: int
    access: str
    """``r``, ``w`` or ``rw``."""
    meaning: str
    bits: dict[str, str] | None = None
    """The meaning of each bit, from bit 0 up."""


EVENTS = {
    "done": "The step has ended and the counters are final. A start clears it",
    "action": "This step's action is ready; learning may still go on. A start clears it",
    "fault": "A step ended at an illegal instruction or an abort",
    "overrun": "A sample came before the last step had ended",
    "clipped": "A value from outside did not fit a word, and was saturated",
}
STATES = {
    "busy": "A step is under way",
    "offering": "The stream port has an action on offer, so `start` is refused",
    "torn": "A sample's word was refused, so the next `start` is too, unless `overrun` is cleared",
}
FLAGS = {
    Flag.FIRST: "The first sample of an episode",
    Flag.TERMINAL: "The episode ended in this state",
    Flag.FROZEN: "Act without noise and learn nothing, in this step",
}

REGISTERS = {
    "identity": Register(0x00, "r", f"Always 0x{IDENTITY:08X}"),
    "build": Register(0x04, "r", "A hash of the build parameters that a program depends on"),
    "status": Register(
        0x08,
        "rw",
        "Events stay set until a 1 is written to them",
        EVENTS | {name: f"{meaning}. Read-only" for name, meaning in STATES.items()},
    ),
    "irq_enable": Register(
        0x0C,
        "rw",
        "`irq` is high while an enabled event is set",
        {name: f"Enables `{name}`" for name in EVENTS},
    ),
    "control": Register(
        0x10,
        "rw",
        "Takes effect from the next step",
        {
            "freeze": "Every step is frozen",
            "stream": "Samples come from the stream port. Stays 0 in a build without one",
        },
    ),
    "start": Register(
        0x14,
        "w",
        "A write starts a step on the sample in scalar memory",
        {str(flag.name).lower(): FLAGS[flag] for flag in Flag},
    ),
    "abort": Register(0x18, "w", "A write ends the running step at once, as a fault"),
    "noise_state": Register(0x1C, "rw", "State of the noise generator. 0 is refused"),
}
CAPS_ADDRESS = 0x20
SHOWN_ADDRESS = 0x40
COUNTERS_ADDRESS = 0x80
ACTIONS_ADDRESS = 0x100
# In the order of their windows. Few builds have a table, so that one comes last.
HOST_SPACES = tuple(
    sorted(
        (space for space in reversed(MEMORIES) if MEMORIES[space].on_bus),
        key=lambda space: space == Space.TABLE,
    )
)


@dataclass(frozen=True)
class Window:
    """A memory on the bus: ``rows`` rows of ``columns`` words, each row padded to a power of 2."""

    address: int
    rows: int
    columns: int

    @property
    def column_bits(self) -> int:
        return (self.columns - 1).bit_length()

    @property
    def row_bits(self) -> int:
        return bits_for(self.rows)

    @property
    def row_bytes(self) -> int:
        return WORD_BYTES << self.column_bits

    @property
    def size_bytes(self) -> int:
        return self.row_bytes << self.row_bits


def windows(machine: Machine) -> dict[str, Window]:
    """Return each memory's window, aligned to its size so that its top bits alone select it."""
    shapes = {"program": (machine.program_words, instruction_bus_words(machine))} | {
        space.name.lower(): (machine.depth(space), machine.lanes if MEMORIES[space].in_lanes else 1)
        for space in HOST_SPACES
        if space in machine.spaces
    }
    placed, end = {}, REGISTER_WORDS * WORD_BYTES
    for name, shape in shapes.items():
        size = Window(0, *shape).size_bytes
        placed[name] = Window(end + -end % size, *shape)
        end = placed[name].address + size
    return placed


def address_bits(machine: Machine) -> int:
    return bits_for(max(each.address + each.size_bytes for each in windows(machine).values()))


def cap_registers(loops: Sequence[str]) -> dict[str, Register]:
    return {
        f"{loop}_cap": Register(
            CAPS_ADDRESS + WORD_BYTES * number,
            "rw",
            f"Most iterations of the {loop} loop. Above {2**CAP_BITS - 1} is refused",
        )
        for number, loop in enumerate(loops)
    }


def shown_registers(flags: Mapping[str, str], counts: Mapping[str, str]) -> dict[str, Register]:
    """Return the registers for the flags and counts that a kernel shows, given their meanings."""
    status = Register(SHOWN_ADDRESS, "r", "The flags that the kernel shows", dict(flags))
    return ({"kernel_status": status} if flags else {}) | {
        f"{name}_count": Register(SHOWN_ADDRESS + WORD_BYTES * number, "r", meaning)
        for number, (name, meaning) in enumerate(counts.items(), 1)
    }


def counter_addresses(loops: Sequence[str], machine: Machine | None = None) -> dict[str, int]:
    names = built_counters(loops, machine)
    return {name: COUNTERS_ADDRESS + WORD_BYTES * at for at, name in enumerate(names)}


def build_hash(machine: Machine, *options: object) -> int:
    """Return a 32-bit hash of ``machine``, its instruction encoding and ``options``."""
    fields = [(name, field.offset) for name, field in instruction_layout(machine)]
    return crc32(repr((machine, fields, options)).encode())
