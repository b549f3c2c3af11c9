"""Runs a kernel, whole vectors at a time, on int64 words or on float64 values.

One compiled function serves every design: the kernel and the number format are data. Everything
that it calls is in this file, for Numba's cache.
"""

import math
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import overload
from numpy.typing import NDArray

from accel.isa.codes import Condition, Flag, Function
from accel.isa.format import NOISE_FRAC_BITS, NOISE_SHIFTS, TABLE_GUARD_BITS, Floats, Words
from accel.jit import jit

Memory = NDArray[Any]

# Columns of the code table, which has a row for each operation.
(
    ROUTINE, LENGTH, COLUMNS, RESULTS,
    A, A_STEP, B, B_STEP, C, C_STEP, C_SHIFT, RESULT, KEEP,
    SIGN, FUNCTION, UPDATES, CONDITION, LOOP, REPEAT, TARGET,
    VISITS, TAKEN, CODE_COLUMNS,
) = range(23)  # fmt: skip
# Routines: the operations, split by the shape of their inner loop.
MAP_VECTOR, MAP_SCALAR, MATVEC, DOT, CLAMP, NOISE, BRANCH, HALT = range(8)
# Registers.
(
    WORD_BITS, FRAC_BITS, OFFSET_BITS, STATE, STATES, REWARD, ACTION, ACTIONS, SUMS,
    NOISE_STATE, SATURATIONS, LOST_UPDATES, CAPS,
) = range(13)  # fmt: skip

_WITHIN, _FIRST, _NOT_FIRST, _TERMINAL, _FROZEN, _ = map(int, Condition)
_, _TANH, _HALF_TANH, _LOGISTIC, _RELU, _STEP = map(int, Function)
_FIRST_FLAG, _TERMINAL_FLAG, _FROZEN_FLAG = map(int, Flag)
_SHIFT_1, _SHIFT_2, _SHIFT_3 = NOISE_SHIFTS

# Unsigned indices spare Numba a test for negative ones, which would stop loops being vectorised.
u = np.uint64
# Nothing here allocates, so reference counts would only cost time.
_helper: Any = njit(_nrt=False, forceinline=True, error_model="numpy")


def _by_type(fixed: Any, floating: Any) -> Any:
    """Return a function that compiles as ``fixed`` or ``floating``, by its first argument."""

    def either(value: Any, p: Any, q: Any) -> Any:
        raise NotImplementedError("only compiled code calls this")

    @overload(either, strict=False, jit_options={"_nrt": False})
    def _choose(value: Any, p: Any, q: Any) -> Any:
        return fixed if isinstance(value, types.Integer) else floating

    return either


def _unchanged(value: Any, p: Any, q: Any) -> Any:
    return value


def _never(value: Any, p: Any, q: Any) -> Any:
    return False


def _round(total: Any, point: Any, top: Any) -> Any:
    nearest = (total + (1 << (point - 1)) - 1 + (total >> point & 1)) >> point
    return min(max(nearest, ~top), top)


def _overflows(total: Any, point: Any, top: Any) -> Any:
    whole = (total + (1 << (point - 1))) >> point
    return (whole > top) | (whole < ~top)


def _unrounded(total: Any, point: Any, top: Any) -> Any:
    half = 1 << (point - 1)
    whole = min(max((total + half) >> point, ~top), top)
    return (whole << point) + ((total + half) & (2 * half - 1)) - half


def _vanishes(product: Any, point: Any, top: Any) -> Any:
    return (product != 0) & (u(product + (1 << (point - 1))) < u(1 << point))


def _word_activation(word: Any, function: Any, unit: Any) -> Any:
    table, point, offset_bits = unit
    if function == _RELU:
        return max(word, 0)
    if function == _STEP:
        return (word > 0) << point
    position = min(abs(word) << (function == _TANH), ((len(table) - 1) << offset_bits) - 1)
    index, offset = position >> offset_bits, position & ((1 << offset_bits) - 1)
    base = table[u(index)]
    curve = (base << offset_bits) + (table[u(index + 1)] - base) * offset
    shift = offset_bits + TABLE_GUARD_BITS + (function == _LOGISTIC)
    swing = (curve + (1 << (shift - 1))) >> shift
    return ((function == _LOGISTIC) << (point - 1)) + (-swing if word < 0 else swing)


def _float_activation(value: Any, function: Any, unit: Any) -> Any:
    if function == _RELU:
        return max(value, 0.0)
    if function == _STEP:
        return 1.0 if value > 0 else 0.0
    curve = math.tanh(value if function == _TANH else value / 2)
    return (1 + curve) / 2 if function == _LOGISTIC else curve


# Each takes a value in memory's own type, then (usually) the fraction bits and the largest word.
_widened = _by_type(lambda value, p, q: value << p, _unchanged)
_rounded = _by_type(_round, _unchanged)
_kept = _by_type(_unrounded, _unchanged)
_saturates = _by_type(_overflows, _never)
_lost = _by_type(_vanishes, _never)
_activated = _by_type(_word_activation, _float_activation)
# These take any value of memory's type, to choose by; then a float, and the scale of a word.
_stored = _by_type(
    lambda value, p, q: np.int64(min(max(np.rint(p * q[0]), ~q[1]), q[1])), lambda value, p, q: p
)
_loaded = _by_type(lambda value, p, q: value / p, _unchanged)


@jit
def run_step(
    code: Words,
    memory: Memory,
    registers: Words,
    table: Words,
    state: Floats,
    reward: float,
    flags: int,
    action: Floats,
) -> bool:
    """Take ``state`` and ``reward`` in, run the kernel once, and fill ``action``.

    The first four arguments are ``Model.arrays``. Inputs are rounded and saturated; if one is
    NaN, nothing changes and the result is false. Visits, taken branches, saturations and lost
    updates accumulate from step to step.
    """
    for i in range(registers[STATES]):
        if math.isnan(state[i]) or math.isnan(reward):
            return False
    point, top = registers[FRAC_BITS] & 63, (1 << (registers[WORD_BITS] - 1)) - 1
    scale, like = float(1 << point), memory[0]
    for i in range(registers[STATES]):
        memory[u(registers[STATE] + i)] = _stored(like, state[i], (scale, top))
    memory[u(registers[REWARD])] = _stored(like, reward, (scale, top))
    _execute(code, memory, registers, table, flags)
    for i in range(registers[ACTIONS]):
        action[i] = _loaded(memory[u(registers[ACTION] + i)], scale, 0)
    return True


@_helper
def _execute(code: Words, memory: Memory, registers: Words, table: Words, flags: int) -> None:
    point, top = registers[FRAC_BITS] & 63, (1 << (registers[WORD_BITS] - 1)) - 1
    unit, sums = (table, point, registers[OFFSET_BITS] & 63), registers[SUMS]
    at = laps = saturations = lost = 0
    while at < len(code):
        op = code[u(at)]
        op[VISITS] += 1
        at += 1
        routine = op[ROUTINE]
        if routine <= MAP_SCALAR:
            overflowed, vanished = _map(op, memory, sums, point, top)
            saturations += overflowed
            lost += vanished
        elif routine == DOT:
            saturations += _dot(op, memory, point, top)
        elif routine == MATVEC:
            saturations += _matvec(op, memory, sums, point, top)
        elif routine == BRANCH:
            if _branches(op, memory, flags, registers[u(CAPS + op[LOOP])]):
                op[TAKEN] += 1
                at, laps = op[TARGET], 0
        elif routine == CLAMP:
            _clamp(op, memory)
        elif routine == NOISE:
            for j in range(op[COLUMNS]):
                sample = 0.0 if flags & _FROZEN_FLAG else _draw(registers)
                memory[u(op[RESULT] + j)] = _stored(memory[0], sample, (float(1 << point), top))

        function, result = op[FUNCTION], op[RESULT]
        if function:
            for i in range(result, result + op[RESULTS]):
                memory[u(i)] = _activated(memory[u(i)], function, unit)
        if op[REPEAT]:
            laps += 1
            if laps < registers[u(CAPS + op[LOOP])]:
                at = op[TARGET]
            else:
                laps = 0
    registers[SATURATIONS] += saturations
    registers[LOST_UPDATES] += lost


@_helper
def _map(op: Words, memory: Memory, sums: int, point: int, top: int) -> tuple[int, int]:
    length, sign, shift = op[LENGTH], op[SIGN], op[C_SHIFT] & 63
    a, b, c, result = op[A], op[B], op[C], op[RESULT]
    saturations = lost = 0
    for _ in range(op[COLUMNS]):
        # Summing apart from the result lets an update in place be vectorised.
        if op[ROUTINE] == MAP_VECTOR:
            for i in range(length):
                memory[u(sums + i)] = sign * memory[u(a + i)] * memory[u(b + i)]
        else:
            factor = sign * memory[u(b)]
            for i in range(length):
                memory[u(sums + i)] = memory[u(a + i)] * factor
        for i in range(length):
            product = memory[u(sums + i)]
            lost += _lost(sign * product, point, top)
            memory[u(sums + i)] = product + _widened(memory[u(c + i)], shift, 0)
        saturations += _finish(op, memory, sums, result, point, top)
        a, b, c, result = a + op[A_STEP], b + op[B_STEP], c + op[C_STEP], result + length
    return saturations, lost * op[UPDATES]


@_helper
def _matvec(op: Words, memory: Memory, sums: int, point: int, top: int) -> int:
    length, a, b, c, shift = op[LENGTH], op[A], op[B], op[C], op[C_SHIFT] & 63
    for i in range(length):
        memory[u(sums + i)] = _widened(memory[u(c + i)], shift, 0)
    for _ in range(op[COLUMNS]):
        factor = op[SIGN] * memory[u(b)]
        for i in range(length):
            memory[u(sums + i)] += memory[u(a + i)] * factor
        a, b = a + length, b + op[B_STEP]
    return _finish(op, memory, sums, op[RESULT], point, top)


@_helper
def _finish(op: Words, memory: Memory, sums: int, result: int, point: int, top: int) -> int:
    length, keep, saturations = op[LENGTH], op[KEEP], 0
    if keep:
        for i in range(length):
            memory[u(keep + i)] = _kept(memory[u(sums + i)], point, top)
    for i in range(length):
        total = memory[u(sums + i)]
        saturations += _saturates(total, point, top)
        memory[u(result + i)] = _rounded(total, point, top)
    return saturations


@_helper
def _dot(op: Words, memory: Memory, point: int, top: int) -> int:
    length, a, b, c, saturations = op[LENGTH], op[A], op[B], op[C], 0
    for j in range(op[COLUMNS]):
        products = memory[u(a)] * memory[u(b)]
        for i in range(1, length):
            products += memory[u(a + i)] * memory[u(b + i)]
        total = _widened(memory[u(c)], point, 0) + op[SIGN] * products
        saturations += _saturates(total, point, top)
        memory[u(op[RESULT] + j)] = _rounded(total, point, top)
        a, b, c = a + op[A_STEP], b + op[B_STEP], c + op[C_STEP]
    return saturations


@_helper
def _clamp(op: Words, memory: Memory) -> None:
    for j in range(op[COLUMNS]):
        value, low = memory[u(op[A] + j * op[A_STEP])], memory[u(op[B] + j * op[B_STEP])]
        high = memory[u(op[C] + j * op[C_STEP])]
        memory[u(op[RESULT] + j)] = low if value < low else min(value, high)


@_helper
def _branches(op: Words, memory: Memory, flags: int, cap: int) -> bool:
    condition = op[CONDITION]
    if condition == _WITHIN:
        value = memory[u(op[A])]
        return (memory[u(op[B])] <= value) & (value <= memory[u(op[C])])
    if condition == _FIRST:
        return flags & _FIRST_FLAG != 0
    if condition == _NOT_FIRST:
        return flags & _FIRST_FLAG == 0
    if condition == _TERMINAL:
        return flags & _TERMINAL_FLAG != 0
    if condition == _FROZEN:
        return flags & _FROZEN_FLAG != 0
    return cap == 0


@_helper
def _draw(registers: Words) -> float:
    state = registers[NOISE_STATE]
    dropped = max(0, NOISE_FRAC_BITS - registers[FRAC_BITS])
    spread = 0
    for byte in range(4):
        spread += (1 if byte < 2 else -1) * ((state >> 8 * byte & 255) >> dropped)
    state ^= state << _SHIFT_1 & 0xFFFF_FFFF
    state ^= state >> _SHIFT_2
    registers[NOISE_STATE] = state ^ state << _SHIFT_3 & 0xFFFF_FFFF
    return spread / (1 << (NOISE_FRAC_BITS - dropped))
