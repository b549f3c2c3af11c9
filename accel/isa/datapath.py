"""The machine, described once: its stages, its memories, and the routes that those give.

The hardware, the rules for kernels, the compiler, the energy model and the resource estimate all
read this file. To give a memory another port or a unit another stage, edit it here; only the logic
of a new stage is written elsewhere.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from accel.isa.codes import Op, Space

# A beat is one cycle's work for the array. After its issue it spends a cycle in each of these.
# The signals of a stage start with its letter.
STAGES = {
    "r": "read: words leave the RAMs, and addresses reach the register files",
    "o": "operands: chosen, narrowed and compared",
    "m": "multiply and accumulate; branches are decided",
    "a": "answer: round and write. A beat that gets here can no longer be dropped",
}
# A result with an activation goes on through these. Its table is addressed as it is rounded.
ACTIVATION_STAGES = ("lookup", "interpolate")
# A sum over the lanes first crosses the tree that adds them up.
TREE_LEVELS_PER_CYCLE = 3
# From an instruction's address to its first beat.
FETCH_CYCLES = 2

# A latency counts from a beat's issue to the earliest issue of a beat that reads its result.
# That one may be in the first stage while the result is in the last, if the memory is transparent:
# a read shows a write of the same cycle.
LANE_LATENCY_CYCLES = len(STAGES) - 1
# A lane's memory of up to this many rows is a register file, and so transparent.
REGISTER_FILE_ROWS = 16
# A RAM is not, and its word comes too late in the cycle for any logic, so it is addressed at issue.
RAM_LATENCY_CYCLES = 2
ACTIVATION_LATENCY_CYCLES = len(ACTIVATION_STAGES)
# From the issue of a taken branch to that of its target.
BRANCH_CYCLES = len(STAGES) + FETCH_CYCLES
# From the issue of HALT to done, plus the fetch of a step's first instruction.
HALT_CYCLES = len(STAGES) + 1 + FETCH_CYCLES


class Writer(Enum):
    """What a memory's write port is wired to."""

    ROUNDED = auto()
    """A lane's accumulator, rounded to a word."""
    UNROUNDED = auto()
    """The same with all its fraction bits. Only an accumulator can read these."""
    ACTIVATED = auto()
    """A lane's activation unit."""
    TREE = auto()
    """The scalar unit. All lanes share such a memory; each has its own of those above."""
    STORE = auto()
    """A scalar operand. Such a memory has one port, for reading and writing."""


@dataclass(frozen=True)
class Memory:
    size_key: str
    """The field of ``Machine``, and the key in ``[hardware]``, that gives its rows."""
    counter: str
    """Its accesses count as ``<counter>_reads`` and ``<counter>_writes``."""
    ports: tuple[str, ...]
    """The operands that each read port serves, one address a cycle. A port is a copy of the RAM."""
    writer: Writer
    on_bus: bool = False
    """The host can read and write it, through operand ``a``."""
    block_ram: bool = False
    """Unless it is a register file, ask for block RAM even where synthesis would choose logic."""

    @cached_property
    def in_lanes(self) -> bool:
        return self.writer not in (Writer.TREE, Writer.STORE)


MEMORIES = {
    Space.WEIGHT: Memory(
        "weight_rows", "weight", ("ac",), Writer.ROUNDED, on_bus=True, block_ram=True
    ),
    Space.VECTOR: Memory(
        "vector_rows", "vector", ("a", "bc"), Writer.ROUNDED, on_bus=True, block_ram=True
    ),
    Space.HIDDEN: Memory("hidden_rows", "vector", ("abc",), Writer.ACTIVATED),
    Space.SUM: Memory("sum_rows", "sum", ("c",), Writer.UNROUNDED),
    Space.SCALAR: Memory(
        "scalar_words", "scalar", ("a", "b", "c"), Writer.TREE, on_bus=True, block_ram=True
    ),
    Space.TABLE: Memory("table_words", "table", ("c",), Writer.STORE, on_bus=True),
}


class Port(NamedTuple):
    """One read port, and so one copy of a memory."""

    name: str
    space: Space
    operands: str


PORTS = [
    Port(space.name.lower() + f"_{operands}" * (len(memory.ports) > 1), space, operands)
    for space, memory in MEMORIES.items()
    for operands in memory.ports
]
PORT_OF = {(port.space, operand): port for port in PORTS for operand in port.operands}


def ports_of(space: Space, merged: bool) -> list[Port]:
    """Return a memory's ports; if ``merged``, one that serves the operands of them all."""
    ports = [port for port in PORTS if port.space == space]
    operands = "".join(port.operands for port in ports)
    return [Port(space.name.lower(), space, operands)] if merged else ports


class Route(NamedTuple):
    """Where each operand of an instruction may come from, and where its result may go."""

    a: frozenset[Space]
    b: frozenset[Space]
    c: frozenset[Space]
    result: frozenset[Space]


def written_by(*writers: Writer) -> list[Space]:
    return [space for space, memory in MEMORIES.items() if memory.writer in writers]


def _lanes(operand: str) -> frozenset[Space]:
    return frozenset(s for s, served in PORT_OF if served == operand and MEMORIES[s].in_lanes)


_ZERO, _ONE = frozenset([Space.NONE]), frozenset([Space.ONE])
_SCALAR = frozenset(written_by(Writer.TREE))
_TABLE = frozenset(written_by(Writer.STORE))
_ANY_SCALAR = _ZERO | _ONE | _SCALAR
_LANE_ADDEND = _ZERO | _ONE | _lanes("c")
_LANE_RESULT = _ZERO.union(written_by(Writer.ROUNDED, Writer.ACTIVATED))

# The scalar unit sends `b` to every lane, but `a` to lane 0 alone, and that lane makes its 1.
ROUTES = {
    Op.MAP: Route(
        _ZERO | _ONE | _lanes("a"), _ONE | _SCALAR | _lanes("b"), _LANE_ADDEND, _LANE_RESULT
    ),
    Op.MATVEC: Route(_lanes("a"), _ONE | _SCALAR, _LANE_ADDEND, _LANE_RESULT),
    Op.DOT: Route(_lanes("a"), _ONE | _lanes("b"), _ANY_SCALAR, _SCALAR),
    Op.SCALAR: Route(_ANY_SCALAR, _ANY_SCALAR, _ANY_SCALAR, _SCALAR),
    Op.CLAMP: Route(_ZERO | _SCALAR, _ANY_SCALAR, _ANY_SCALAR, _SCALAR),
    Op.NOISE: Route(_ZERO, _ZERO, _ZERO, _SCALAR),
    Op.UNIFORM: Route(_ZERO, _ZERO, _ZERO, _SCALAR),
    Op.FETCH: Route(_SCALAR, _ZERO, _TABLE, _SCALAR),
    Op.STORE: Route(_SCALAR, _SCALAR, _ZERO, _TABLE),
    Op.BRANCH: Route(_ZERO | _SCALAR, _ANY_SCALAR, _ANY_SCALAR, _ZERO),
    Op.HALT: Route(_ZERO, _ZERO, _ZERO, _ZERO),
    Op.NOP: Route(_ZERO, _ZERO, _ZERO, _ZERO),
}
