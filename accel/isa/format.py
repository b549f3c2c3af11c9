"""The number format, and the constants that are stored in it."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.int64]
Floats = NDArray[np.float64]

# tanh is within 3e-7 of 1 from 8 on, so the table ends there.
TABLE_RANGE_BITS = 3
TABLE_GUARD_BITS = 2

# A noise sample is b0 + b1 - b2 - b3 over the bytes of a xorshift32 state, in (-1, 1).
NOISE_SHIFTS = (13, 17, 5)
NOISE_FRAC_BITS = 9
NOISE_DEVIATION = (4 * (256**2 - 1) / 12) ** 0.5 / 2**NOISE_FRAC_BITS

# A reciprocal treats any word below 2 to the power of this as that.
RECIPROCAL_FLOOR_BITS = 4


@dataclass(frozen=True)
class Format:
    """Signed fixed point: the word ``w`` stands for ``w / 2**frac_bits``.

    A factor that does not fit ``operand_bits`` loses its lowest ``dropped_bits``, so that it does.
    Smaller factors, addends, and products with the constant 1 are exact.
    """

    word_bits: int
    frac_bits: int
    dropped_bits: int = 0

    def __str__(self) -> str:
        return f"Q{self.word_bits - self.frac_bits}.{self.frac_bits}"

    @property
    def label(self) -> str:
        return f"{self} with {self.operand_bits}-bit operands" if self.dropped_bits else str(self)

    @property
    def operand_bits(self) -> int:
        """Width of a multiplier's inputs."""
        return self.word_bits - self.dropped_bits

    @property
    def word_max(self) -> int:
        return (1 << (self.word_bits - 1)) - 1

    @property
    def word_min(self) -> int:
        return -(1 << (self.word_bits - 1))

    @property
    def lsb(self) -> float:
        return 2.0**-self.frac_bits

    @property
    def limit(self) -> float:
        """Words hold values from ``-limit`` to just under ``limit``."""
        return -self.word_min * self.lsb

    @property
    def reciprocal_scale(self) -> float:
        """The numerator with which the largest reciprocal is half the limit."""
        return self.limit / 2 * self.lsb * 2**RECIPROCAL_FLOOR_BITS

    @property
    def table_index_bits(self) -> int:
        """Enough segments to err by under one bit of a large factor; 512 fill one block RAM."""
        return min(9, (self.frac_bits - self.dropped_bits) // 2 + 2)

    @property
    def table_offset_bits(self) -> int:
        """Position within a segment. One bit lies below a word's, for tanh(x/2)."""
        return self.frac_bits + 1 + TABLE_RANGE_BITS - self.table_index_bits

    @property
    def noise_dropped_bits(self) -> int:
        """Low bits of each noise byte that a short fraction has no room for."""
        return max(0, NOISE_FRAC_BITS - self.frac_bits)

    def distorts(self, setting: float) -> bool:
        """Tell whether rounding would change what a rate or a factor does by more than a quarter.

        Just below 1, as for a discount, what counts is the distance from 1.
        """
        size = abs(setting)
        word = round(size / self.lsb)
        if word >> self.operand_bits - 1:
            word &= -1 << self.dropped_bits
        error = abs(word * self.lsb - size)
        return error > (min(size, 1 - size) if size < 1 else size) / 4

    def to_words(self, values: ArrayLike) -> Words:
        """Round to the nearest even word and saturate."""
        words = np.rint(np.asarray(values, np.float64) / self.lsb)
        return np.clip(words, self.word_min, self.word_max).astype(np.int64)

    def to_floats(self, words: ArrayLike) -> Floats:
        return np.asarray(words, np.float64) * self.lsb


@cache
def tanh_table(format: Format) -> Words:
    """Return tanh at each segment's ends, with ``TABLE_GUARD_BITS`` more fraction bits.

    Their lowest ``dropped_bits`` are 0, and need no storing. The last segment is flat, and stands
    for everything beyond it too.
    """
    points = np.linspace(0, 1 << TABLE_RANGE_BITS, (1 << format.table_index_bits) + 1)
    points[-1] = points[-2]
    stored_bits = format.frac_bits + TABLE_GUARD_BITS - format.dropped_bits
    return np.rint(np.tanh(points) * 2**stored_bits).astype(np.int64) << format.dropped_bits


def tanh_rows(format: Format) -> tuple[Words, int]:
    """Return what the chip stores: each segment's start, and above it its rise; and that shift."""
    ends = tanh_table(format) >> format.dropped_bits
    start_bits = int(ends[-1]).bit_length()
    return ends[:-1] | np.diff(ends) << start_bits, start_bits
