"""The table that the interpreter runs, which has a row for each operation, and its registers."""

import numpy as np

# Columns. An operand has a start, a step from column to column, and one from member to member.
(
    ROUTINE, LENGTH, COLUMNS,
    A, B, C, RESULT,
    A_STEP, B_STEP, C_STEP, RESULT_STEP,
    A_MEMBER, B_MEMBER, C_MEMBER, RESULT_MEMBER,
    A_ROW, C_SHIFT, KEEP, FACTOR_MASK, SIGN, FUNCTION, UPDATES, SLOTS, MEMBERS,
    COMPARES, FLAG, CAP_BELOW, NEGATED, LOOP, TARGET, AFTERWARDS,
    DONE, LAPS, VISITS, TAKEN, CODE_COLUMNS,
) = range(36)  # fmt: skip
# Routines: the operations, split by the shape of their inner loop.
(
    MAP_VECTOR, MAP_SCALAR, MAP_ADD, MATVEC, DOT, SCALAR, BRANCH, CLAMP, NOISE, UNIFORM, FETCH,
    STORE, PRODUCT, NOTHING,
) = range(14)  # fmt: skip
# The bits of AFTERWARDS: go on to the next member, and then perhaps to the next lap.
NEXT_MEMBER, NEXT_LAP = 1, 2
# Registers.
(
    WORD_BITS, FRAC_BITS, OPERAND_BITS, OFFSET_BITS, STATE, STATES, REWARD, ACTION, ACTIONS, SPARE,
    NOISE_STATE, SATURATIONS, LOST_UPDATES, CAPS,
) = range(14)  # fmt: skip

# PRODUCT takes this many members at once, a power of two.
BLOCK = 4

# An unsigned index spares Numba its test for a negative one.
u = np.uint64
