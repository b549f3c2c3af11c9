"""Build parameters of one accelerator, and the latencies that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from accel.isa.codes import TABLE_OPS, TABULATED, Function, Op, Space
from accel.isa.datapath import (
    ACTIVATION_LATENCY_CYCLES,
    LANE_LATENCY_CYCLES,
    MEMORIES,
    RAM_LATENCY_CYCLES,
    REGISTER_FILE_ROWS,
    TREE_LEVELS_PER_CYCLE,
    Port,
    Writer,
    ports_of,
    written_by,
)
from accel.isa.format import Format

CAP_BITS = 14
# The register map has room for this many loops, and always shows the first two.
MIN_LOOPS, MAX_LOOPS = 2, 8
# The register map has room for these.
MAX_ACTIONS, MAX_SHOWN_FLAGS, MAX_SHOWN_COUNTS = 64, 32, 12
WAIT_BITS = 4


def bits_for(count: int) -> int:
    """Return the width, at least 1, that holds 0 to ``count - 1``."""
    return max(1, (count - 1).bit_length())


@dataclass(frozen=True, kw_only=True)
class Machine:
    """Everything that shapes the core. Designs with equal machines run on the same hardware."""

    lanes: int
    format: Format
    weight_rows: int
    vector_rows: int
    hidden_rows: int
    sum_rows: int
    scalar_words: int
    table_words: int = 0
    program_words: int
    loops: int
    """Loops that have a cap register and a counter."""
    loop_levels: int
    """Loops that can be under way at once, each with its count of laps."""
    least_count_bits: int = 0
    """Set where an instruction has more rows or columns than ``count_bits`` would allow."""
    max_terms: int
    """Products that one sum may have without overflowing the accumulator."""
    rest_action: tuple[int, ...]
    """The action in reset, one word for each output."""
    lane_functions: tuple[Function, ...]
    scalar_functions: tuple[Function, ...]
    """The activations that the lanes and the scalar unit can apply."""
    most_members: int = 1
    """Of a stack; a power of 2. With 1, the sequencer has no logic for stacks."""
    draws_uniform: bool = False
    lean: bool = False
    """It lacks the diagnostic counters."""
    unused_routes: tuple[tuple[Space, str], ...] = ()
    """Pairs of a lane's memory, or the constant 1, and an operand that it cannot be."""
    single_ported: tuple[Space, ...] = ()
    """Memories of which it has one copy, as no operation reads them on two ports."""
    shown_flags: int = 0
    shown_counts: int = 0
    """The first rows of scalar memory hold those flags and then these, and registers show them."""

    def loop_names(self, named: Sequence[str] = ()) -> list[str]:
        """Return a kernel's names for its loops, then numbers for those that it leaves unused."""
        return [*named, *(f"loop_{number}" for number in range(len(named), self.loops))]

    def depth(self, space: Space) -> int:
        return int(getattr(self, MEMORIES[space].size_key))

    def width_bits(self, space: Space) -> int:
        unrounded = MEMORIES[space].writer == Writer.UNROUNDED
        return self.format.word_bits + self.format.frac_bits * unrounded

    def copies(self, space: Space) -> int:
        """Return how many RAMs make up a memory, in all lanes."""
        return len(self.ports(space)) * (self.lanes if MEMORIES[space].in_lanes else 1)

    def ports(self, space: Space) -> list[Port]:
        return ports_of(space, merged=space in self.single_ported)

    @cached_property
    def spaces(self) -> list[Space]:
        """The memories that it has."""
        return [space for space in MEMORIES if self.depth(space)]

    @cached_property
    def ops(self) -> list[Op]:
        """The instructions that it runs."""
        optional = {Op.UNIFORM: self.draws_uniform} | dict.fromkeys(TABLE_OPS, self.table_words > 0)
        return [op for op in Op if optional.get(op, True)]

    def is_register_file(self, space: Space) -> bool:
        return MEMORIES[space].in_lanes and self.depth(space) <= REGISTER_FILE_ROWS

    @property
    def tanh_tables(self) -> int:
        """Activation units that have a table and an interpolator."""
        units = ((self.lanes, self.lane_functions), (1, self.scalar_functions))
        return sum(count for count, functions in units if set(functions) & set(TABULATED))

    @property
    def actions(self) -> int:
        return len(self.rest_action)

    @property
    def shown_words(self) -> int:
        return self.shown_flags + self.shown_counts

    @property
    def accumulator_bits(self) -> int:
        """Holds ``max_terms`` products and an addend exactly."""
        return 2 * self.format.word_bits - 1 + (self.max_terms + 1).bit_length()

    @property
    def address_bits(self) -> int:
        return max(self.count_bits, bits_for(max(map(self.depth, MEMORIES))))

    @cached_property
    def count_bits(self) -> int:
        """Rows index vectors and columns index scalars, so they seldom outgrow those memories."""
        usual = bits_for(max(self.vector_rows, self.hidden_rows, self.scalar_words))
        return max(usual * (not self.lean), self.least_count_bits)

    @cached_property
    def tree_cycles(self) -> int:
        return -(-bits_for(self.lanes) // TREE_LEVELS_PER_CYCLE)

    def latency_cycles(
        self, space: Space, function: Function = Function.NONE, *, in_lane: bool = False
    ) -> int:
        """Return the latency of a result that goes to ``space``, from a lane if ``in_lane``."""
        tree = self.tree_cycles * (not in_lane and space == Space.SCALAR)
        ram = RAM_LATENCY_CYCLES * (space in self.read_at_issue)
        return LANE_LATENCY_CYCLES + tree + ram + ACTIVATION_LATENCY_CYCLES * bool(function)

    @cached_property
    def read_at_issue(self) -> list[Space]:
        """The lanes' RAMs that hold operands. Sums are read later, and scalars are forwarded."""
        held = written_by(Writer.ROUNDED, Writer.ACTIVATED)
        return [space for space in held if not self.is_register_file(space)]
