"""The values that instruction fields take."""

from enum import IntEnum, IntFlag


class Op(IntEnum):
    """What an instruction does. Code 0 is illegal, so an unloaded program memory faults.

    The four arithmetic operations compute ``c ± Σ a·b`` exactly, then round to the nearest even
    word and saturate, once. They differ in what they sum over.
    """

    MAP = 1
    """Each element of a vector or a matrix on its own, in the lanes."""
    MATVEC = 2
    """Sum over the columns: a vector."""
    DOT = 3
    """Sum over the rows and the lanes: one scalar for each column."""
    SCALAR = 4
    """Sum over the rows in lane 0 alone, on scalars: one scalar for each column."""
    CLAMP = 5
    """Scalar ``a`` limited to ``[b, c]``."""
    NOISE = 6
    """The next noise sample; 0 while learning is frozen."""
    BRANCH = 7
    """Jump forward if the condition holds."""
    HALT = 8
    """End the step."""
    NOP = 9
    """Nothing. It ends a lap whose last operation cannot."""
    UNIFORM = 10
    """Like ``NOISE``, but spread evenly over [-1/2, 1/2)."""
    FETCH = 11
    """Copy ``c``, in slot ``a`` of the table memory, to scalars; 0 if there is no such slot."""
    STORE = 12
    """Copy the scalars ``b`` into slot ``a`` of the table memory, if there is such a slot."""


LANE_OPS = (Op.MAP, Op.MATVEC)
ARITHMETIC_OPS = (*LANE_OPS, Op.DOT, Op.SCALAR)
RANDOM_OPS = (Op.NOISE, Op.UNIFORM)
TABLE_OPS = (Op.FETCH, Op.STORE)
SCALAR_RESULT_OPS = (Op.DOT, Op.SCALAR, Op.CLAMP, *RANDOM_OPS, Op.FETCH)


class Space(IntEnum):
    """Where an operand is."""

    NONE = 0
    """Reads as 0; a result sent here is dropped."""
    ONE = 1
    """Reads as 1.0."""
    WEIGHT = 2
    VECTOR = 3
    HIDDEN = 4
    """Results of the lanes' activation units."""
    SUM = 5
    """Sums with all the accumulator's fraction bits."""
    SCALAR = 6
    TABLE = 7
    """Records, each in a slot that a scalar selects."""


class Index(IntEnum):
    """What is added to an operand's address as the instruction steps through rows and columns."""

    FIXED = 0
    ROW = 1
    COLUMN = 2
    MATRIX = 3
    """In the lanes ``column × rows + row``; elsewhere the term's number × ``spacing``."""


class Function(IntEnum):
    """The activation applied to a result."""

    NONE = 0
    TANH = 1
    HALF_TANH = 2
    LOGISTIC = 3
    RELU = 4
    STEP = 5
    """1 above 0, else 0: the slope of ReLU."""
    ABS = 6
    RECIPROCAL = 7
    """``Format.reciprocal_scale`` over the power of two at or below the result."""


TABULATED = (Function.TANH, Function.HALF_TANH, Function.LOGISTIC)


def ends_in_lane(op: Op, function: Function, emit: bool) -> bool:
    """Tell whether a lane's accumulator makes the result. Any other crosses the tree."""
    return op in LANE_OPS or (op == Op.SCALAR and not function and not emit)


class Flag(IntFlag):
    """What the host says about a step as it starts it."""

    FIRST = 1
    """The first sample of an episode: no transition led here."""
    TERMINAL = 2
    """The episode ended in this state, which therefore has no future value."""
    FROZEN = 4
    """Act without noise, and learn nothing."""


class Condition(IntEnum):
    """When a branch is taken. Each odd code is the opposite of the one before it."""

    WITHIN = 0
    """``b <= a <= c``."""
    OUTSIDE = 1
    FIRST = 2
    NOT_FIRST = 3
    TERMINAL = 4
    NOT_TERMINAL = 5
    FROZEN = 6
    NOT_FROZEN = 7
    NO_LAPS = 8
    """The cap of the instruction's loop is 0."""
    SOME_LAPS = 9
    FEW_LAPS = 10
    """That cap is 0 or 1, so no lap follows another."""
    MORE_LAPS = 11

    @property
    def negated(self) -> bool:
        return bool(self & 1)

    @property
    def opposite(self) -> "Condition":
        return Condition(self ^ 1)

    @property
    def test(self) -> "Condition":
        """The sense that is not negated."""
        return Condition(self & ~1)

    @property
    def tests_data(self) -> bool:
        """Whether the answer can change within a step."""
        return self <= Condition.OUTSIDE

    @property
    def flag(self) -> int:
        """The ``Flag`` that it tests, or 0."""
        return _TESTED_FLAGS.get(self & ~1, 0)

    @property
    def cap_below(self) -> int:
        """What it compares a loop's cap with, or 0."""
        return _CAP_LIMITS.get(self & ~1, 0)


FLAG_CONDITIONS = {flag: Condition[str(flag.name)] for flag in Flag}
_TESTED_FLAGS: dict[int, int] = {test: int(flag) for flag, test in FLAG_CONDITIONS.items()}
CAP_CONDITIONS = (Condition.NO_LAPS, Condition.FEW_LAPS)
_CAP_LIMITS: dict[int, int] = {test: limit for limit, test in enumerate(CAP_CONDITIONS, 1)}
