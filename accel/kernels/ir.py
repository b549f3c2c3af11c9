"""A kernel: buffers, and the operations that one step performs on them, in order."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from accel.isa.codes import LANE_OPS, Condition, Function, Index, Op, Space, ends_in_lane
from accel.isa.datapath import MEMORIES
from accel.isa.format import Format, Words
from accel.kernels.errors import KernelError
from accel.kernels.outline import Block, Outline, loops_in, outline_of


class Role(Enum):
    WEIGHT = auto()
    """Learnt."""
    SETTING = auto()
    """Written by the host; the program only reads it."""
    STATE = auto()
    """Carried from step to step."""
    SCRATCH = auto()
    """Written in each step before it is read."""


class Shown(Enum):
    """How a register shows a word of state, which the host can then read at any time."""

    FLAG = auto()
    """As a bit, which is set unless the word is 0."""
    COUNT = auto()
    """As the word itself."""


@dataclass(frozen=True, eq=False, slots=True)
class Buffer:
    """``columns`` vectors of ``length`` values. In scalar memory ``length`` is 1.

    In a table, each of the ``length`` slots holds a record of ``columns`` words.
    """

    name: str
    space: Space
    length: int
    columns: int
    role: Role = Role.SCRATCH
    initial: tuple[float, ...] = (0.0,)
    """One value for all columns, or one for each."""
    spread: float = 0.0
    """A weight starts uniformly within this of ``initial``."""
    worst_case: tuple[float, ...] | None = None
    """Replaces ``initial`` to keep the program on its longest path."""
    keys: tuple[str, ...] = ()
    """Of a setting: the design key behind each column, to name if rounding distorts it."""
    follows: str = ""
    """Of state: a warm start keeps each value unless the same column of this setting differs."""
    shown: Shown | None = None
    meaning: str = ""
    """Of a shown word: what the register page says of it."""


class View(NamedTuple):
    """Some of a buffer's columns."""

    buffer: Buffer
    start: int
    columns: int

    @property
    def length(self) -> int:
        return self.buffer.length

    def part(self, start: int, columns: int | None = None) -> "View":
        """Return ``columns`` columns from ``start`` on; all the rest by default."""
        columns = self.columns - start if columns is None else columns
        if not 0 <= start < start + columns <= self.columns:
            raise KernelError(f"{self.buffer.name} has no columns {start} to {start + columns - 1}")
        return View(self.buffer, self.start + start, columns)

    def stacked(self, members: int) -> "Stack":
        """Split the columns into ``members`` equal runs, such as the samples of a minibatch."""
        if members < 1 or self.columns % members:
            raise KernelError(
                f"{self.columns} columns of {self.buffer.name} do not make {members} equal runs"
            )
        return Stack(self.part(0, self.columns // members), members, self.columns // members)

    def overlaps(self, other: "View") -> bool:
        return (
            self.buffer is other.buffer
            and self.start < other.start + other.columns
            and other.start < self.start + self.columns
        )


class Stack(NamedTuple):
    """Views of one shape. An operation on stacks runs on each member in turn."""

    first: View
    members: int
    step: int
    """Columns from one member to the next."""
    spacing: int = 1
    """Columns of the buffer from one column of a member to its next."""

    def part(self, start: int, columns: int | None = None) -> "Stack":
        """Return the same columns of each member."""
        buffer, _, columns = self.first.part(start, columns)
        return self._replace(first=View(buffer, self.first.start + start * self.spacing, columns))

    def transposed(self) -> "Stack":
        """Return the stack whose member j holds column j of each of these members."""
        first = self.first._replace(columns=self.members)
        return Stack(first, self.first.columns, self.spacing, self.step)


class Operand(NamedTuple):
    space: Space
    view: View | None = None
    """For the first member."""
    stride: Index = Index.FIXED
    step: int = 0
    spacing: int = 1
    """As in a ``Stack``."""

    def reach(self, members: int) -> View:
        """Return the columns from the first that it touches to the last."""
        assert self.view
        if not self.step and self.spacing == 1:
            return self.view
        last = (members - 1) * self.step + (self.view.columns - 1) * self.spacing
        return self.view._replace(columns=last + 1)

    def touched(self, members: int) -> int:
        """Return a bit for each column of the buffer, set if it touches that column."""
        assert self.view
        if not self.step and self.spacing == 1:
            return (1 << self.view.columns) - 1 << self.view.start
        columns = _repeated(1, self.view.columns, self.spacing)
        return _repeated(columns, members if self.step else 1, self.step) << self.view.start


def _repeated(bits: int, count: int, distance: int) -> int:
    """Return ``count`` copies of ``bits``, each ``distance`` further up."""
    done = 1
    while done < count:
        more = min(done, count - done)
        bits, done = bits | bits << more * distance, done + more
    return bits


NOTHING = Operand(Space.NONE)
# In each memory, the stride that repeats a single column, and the one that steps through several.
STRIDES = {
    space: (Index.ROW, Index.MATRIX) if memory.in_lanes else (Index.FIXED, Index.COLUMN)
    for space, memory in MEMORIES.items()
} | {Space.TABLE: (Index.MATRIX, Index.MATRIX)}


def operand_of(view: View | Stack) -> Operand:
    if isinstance(view, Stack):
        step, spacing = view.step * (view.members > 1), view.spacing if view[0].columns > 1 else 1
        return operand_of(view.first)._replace(step=step, spacing=spacing)
    space = view.buffer.space
    return Operand(space, view, STRIDES[space][view.columns > 1])


@dataclass(eq=False, slots=True, kw_only=True)
class Operation:
    """One instruction's work, before it has addresses or a time."""

    op: Op
    phase: str
    length: int = 1
    """Elements down a column; for ``SCALAR``, the terms of each sum."""
    columns: int = 1
    members: int = 1
    """Times that it runs, each with its operands a ``step`` further on."""
    a: Operand = NOTHING
    b: Operand = NOTHING
    c: Operand = NOTHING
    result: Operand = NOTHING
    keep: View | None = None
    """Also receives the result before it is rounded; from a ``DOT``, each product."""
    subtract: bool = False
    function: Function = Function.NONE
    emit: bool = False
    """The result is the action."""
    condition: Condition = Condition.WITHIN
    loop: int = 0
    """A position in ``Kernel.loops``."""
    repeat: bool = False
    """Ends a loop: go back to ``target`` unless ``loop`` has reached its cap."""
    target: int = 0
    """Position in the kernel that a branch or a repeat goes to."""
    reads: list[View] = field(init=False, repr=False)
    writes: list[View] = field(init=False, repr=False)
    terms: int = field(init=False, repr=False)
    """Products in each sum."""

    def __post_init__(self) -> None:
        op = self.op
        self.terms = self.length if op not in LANE_OPS else 1 if op == Op.MAP else self.columns
        self.reads = [each.reach(self.members) for each in (self.a, self.b, self.c) if each.view]
        self.writes = [self.result.reach(self.members)] if self.result.view else []
        if self.keep:
            self.writes.append(self.keep)

    @property
    def products(self) -> int:
        """Or, for what multiplies nothing, the values that it moves."""
        return self.length * self.columns * self.members

    @property
    def ends_in_lane(self) -> bool:
        return ends_in_lane(self.op, self.function, self.emit)

    @property
    def is_stacked(self) -> bool:
        return self.members > 1 or self.b.spacing != 1

    def refused(self, rule: str) -> KernelError:
        """Return the error for breaking ``rule``, which tells this operation from the others."""
        where = [self.op.name]
        for word, views in (("of", self.reads), ("into", self.writes)):
            if views:
                where += word, ", ".join(view.buffer.name for view in views)
        return KernelError(f"{' '.join(where)}{f' in {self.phase!r}' * bool(self.phase)}: {rule}")


@dataclass(frozen=True, eq=False, kw_only=True)
class Kernel:
    """One step. The host writes ``state`` and ``reward``, and may read ``value`` afterwards."""

    format: Format
    buffers: tuple[Buffer, ...]
    operations: tuple[Operation, ...]
    state: View
    reward: View
    value: View
    action: View
    rest_action: tuple[float, ...]
    loops: dict[str, int]
    """Each loop's name and its cap. The hardware numbers them in this order."""

    @property
    def caps(self) -> tuple[int, ...]:
        return tuple(self.loops.values())

    @cached_property
    def outline(self) -> Outline:
        return outline_of(self.operations)

    @cached_property
    def loop_blocks(self) -> list[Block]:
        """Every loop, each before those inside it."""
        return list(loops_in(self.outline))

    @cached_property
    def straight_runs(self) -> list[range]:
        """The positions between branches, their targets and loops' ends: each runs as a whole."""
        edges = {0, len(self.operations)}
        for position, operation in enumerate(self.operations):
            if operation.repeat or operation.op == Op.BRANCH:
                edges |= {position + 1, operation.target}
        return [range(*pair) for pair in pairwise(sorted(edges))]

    @cached_property
    def max_terms(self) -> int:
        """Products in the longest sum."""
        return max((operation.terms for operation in self.operations), default=1)

    def stored(self, *roles: Role) -> list[Buffer]:
        """Return the buffers with one of ``roles``; by default, all that outlive a step."""
        roles = roles or (Role.WEIGHT, Role.SETTING, Role.STATE)
        return [buffer for buffer in self.buffers if buffer.role in roles]

    def shown(self, *kinds: Shown) -> list[Buffer]:
        """Return the buffers that are shown as ``kinds``; by default the flags, then the counts."""
        return [each for kind in kinds or Shown for each in self.buffers if each.shown == kind]


class Path(NamedTuple):
    """How often each of a kernel's operations ran, and how often each branch was taken."""

    visits: Words
    taken: Words
