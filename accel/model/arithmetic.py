"""The accelerator's arithmetic, for compiled code: on int64 words, or exactly on float64.

Each function takes a number or a pack. ``unit`` is ``(frac_bits, largest word)``, unless it
says otherwise.
"""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from accel.isa.codes import Function
from accel.isa.format import RECIPROCAL_FLOOR_BITS, TABLE_GUARD_BITS
from accel.model.packs import anywhere, each, is_fixed, leading_zeros, lowered, take, where
from accel.support.jit import inlined

_, _TANH, _HALF_TANH, _LOGISTIC, _RELU, _STEP, _ABS, _RECIPROCAL = map(int, Function)
_FLOOR = 1 << RECIPROCAL_FLOOR_BITS


def _in_float(floating: Any) -> Any:
    """Compile the decorated function for words, and ``floating`` in its place for floats."""

    def decorate(fixed: Any) -> Any:
        @overload(fixed, strict=False, jit_options={"_nrt": False, "forceinline": True})
        def _choose(value: Any, unit: Any) -> Any:
            return fixed if is_fixed(value) else floating

        return fixed

    return decorate


_exact_in_float = _in_float(lambda value, unit: value)


@inlined
def _clip(value: Any, top: int) -> Any:
    value = where(value < ~top, ~top, value)
    return where(value > top, top, value)


@_exact_in_float
def widened(value: Any, unit: int) -> Any:
    """Return a word as a sum; here ``unit`` is the fraction bits that it lacks."""
    return value << unit


@_exact_in_float
def narrowed(value: Any, unit: Any) -> Any:
    """Return a word as a multiplier takes it; here ``unit`` is ``(half its range, bits kept)``."""
    half, mask = unit
    if mask == -1:
        return value
    return where((value + half) & -2 * half != 0, value & mask, value)


@_in_float(lambda value, unit: (value, 0))
def rounded(value: Any, unit: Any) -> Any:
    """Return a sum as the nearest even word, saturated; and 1 if it did not fit."""
    point, top = unit
    # With the lowest word moved to 0, shifts need no sign, and one test finds both ends.
    raised = value + (((top + 1) << point) + (1 << (point - 1)))
    outside = raised & (-2 * (top + 1) << point) != 0
    word = lowered(raised + (lowered(value, point) & 1) - 1, point) - (top + 1)
    if not anywhere(outside):
        return word, word & 0
    return where(outside, where(value < 0, ~top, top), word), where(outside, 1, 0)


@_in_float(lambda value, unit: (value, 0))
def saturated(value: Any, unit: Any) -> Any:
    """Return a sum of words as a word; and 1 if it did not fit."""
    top = unit[1]
    outside = (value + (top + 1)) & -2 * (top + 1) != 0
    if not anywhere(outside):
        return value, value & 0
    return _clip(value, top), where(outside, 1, 0)


@_exact_in_float
def kept(value: Any, unit: Any) -> Any:
    """Return a sum with its whole part saturated and all its fraction bits."""
    point, top = unit
    half = 1 << (point - 1)
    return (_clip((value + half) >> point, top) << point) + ((value + half) & (2 * half - 1)) - half


@_in_float(lambda value, unit: 0)
def vanishes(value: Any, unit: Any) -> Any:
    """Return 1 if a product is not zero, yet under half a least significant bit."""
    point = unit[0]
    return where((value + (1 << (point - 1))) & -1 << point != 0, 0, where(value != 0, 1, 0))


@inlined
def _activated_exactly(value: float, unit: Any) -> float:
    function, _, point, _, top = unit
    if function == _ABS:
        return abs(value)
    if function == _RECIPROCAL:
        lsb = 1 / (1 << point)
        exponent = math.frexp(max(value / lsb, _FLOOR))[1]
        return math.ldexp((top + 1) * _FLOOR * lsb, -exponent)
    if function == _RELU:
        return max(value, 0.0)
    if function == _STEP:
        return 1.0 if value > 0 else 0.0
    curve = math.tanh(value if function == _TANH else value / 2)
    return (1 + curve) / 2 if function == _LOGISTIC else curve


@_in_float(lambda value, unit: each(_activated_exactly, value, unit))
def activated(value: Any, unit: Any) -> Any:
    """Here ``unit`` is ``(function, table, frac_bits, offset_bits, largest word)``."""
    function, table, point, offset_bits, top = unit
    if function == _ABS:
        return _clip(where(value < 0, 0 - value, value), top)
    if function == _RECIPROCAL:
        below_top = leading_zeros(where(value > _FLOOR, value, _FLOOR)) - leading_zeros(top)
        return _FLOOR << below_top
    if function == _RELU:
        return where(value > 0, value, 0)
    if function == _STEP:
        return where(value > 0, 1 << point, 0)
    last = (len(table) << offset_bits) - 1
    position = where(value < 0, 0 - value, value) << np.int64(function == _TANH)
    position = where(position > last, last, position)
    index, offset = lowered(position, offset_bits), position & ((1 << offset_bits) - 1)
    # A table entry holds a segment's start in its low half and its rise in its high half.
    segment = take(table, index)
    curve = ((segment & 0xFFFF_FFFF) << offset_bits) + lowered(segment, 32) * offset
    logistic = np.int64(function == _LOGISTIC)
    shift = offset_bits + TABLE_GUARD_BITS + logistic
    swing = lowered(curve + (1 << (shift - 1)), shift)
    return where(value < 0, 0 - swing, swing) + (logistic << (point - 1))


@_in_float(lambda value, unit: unit[2])
def word_like(value: Any, unit: Any) -> Any:
    """Return the float ``unit[2]`` in ``value``'s type: rounded and saturated, for a word."""
    point, top, number = unit
    return np.int64(min(max(np.rint(number * (1 << point)), ~top), top))


@_in_float(
    lambda value, unit: np.int64(min(max(np.floor(value * (1 << unit[0]) + 0.5), -1), unit[1]))
)
def as_slot(value: Any, unit: Any) -> Any:
    """Return a value as a whole number of least significant bits."""
    return value


@_exact_in_float
def as_float(value: Any, unit: Any) -> Any:
    return value / (1 << unit[0])
