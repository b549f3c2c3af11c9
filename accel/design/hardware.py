"""The section that describes the accelerator."""

from typing import Self

from pydantic import Field, model_validator

from accel.design.section import Section
from accel.isa.format import Format

MAX_MEMORY_ROWS = 1 << 22


class Hardware(Section):
    """Build parameters. A memory left unset gets the size that the design needs."""

    lanes: int = Field(8, ge=1, le=64)
    """Multipliers in the array."""
    word_bits: int = Field(24, ge=8, le=28)
    """Width of a signed word."""
    frac_bits: int | None = Field(None, ge=3)
    """Bits after the point. Unset: three quarters of the word, leaving at least 4 before it."""
    operand_bits: int | None = Field(None, ge=8)
    """Width of the multipliers. A factor that needs more loses its lowest bits. Unset: a word's."""
    lean: bool = False
    """Build only what this design uses: no spare rows or routes, and only the basic counters."""
    weight_rows: int | None = Field(None, ge=1, le=MAX_MEMORY_ROWS)
    """Words of weight memory in each lane."""
    vector_rows: int | None = Field(None, ge=1, le=MAX_MEMORY_ROWS)
    """Words of vector memory in each lane."""
    hidden_rows: int | None = Field(None, ge=1, le=MAX_MEMORY_ROWS)
    """Words of activation memory in each lane."""
    sum_rows: int | None = Field(None, ge=1, le=MAX_MEMORY_ROWS)
    """Unrounded sums that each lane can keep."""
    scalar_words: int | None = Field(None, ge=1, le=MAX_MEMORY_ROWS)
    """Words of scalar memory."""
    program_words: int | None = Field(None, ge=2, le=4096)
    """Instructions that the program memory holds."""

    @property
    def fraction_bits(self) -> int:
        """``frac_bits`` with its default filled in."""
        return self.frac_bits or min(self.word_bits * 3 // 4, self.word_bits - 4)

    @property
    def format(self) -> Format:
        dropped_bits = max(0, self.word_bits - (self.operand_bits or self.word_bits))
        return Format(self.word_bits, self.fraction_bits, dropped_bits)

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        if self.fraction_bits > self.word_bits - 2:
            raise ValueError(
                f"frac_bits must leave 2 of the {self.word_bits} word bits, for the sign and for "
                f"1.0, so it is at most {self.word_bits - 2}, not {self.frac_bits}"
            )
        if self.format.dropped_bits > self.fraction_bits:
            raise ValueError(
                f"operand_bits must hold the {self.word_bits - self.fraction_bits} bits before "
                f"the point, so it cannot be {self.operand_bits}"
            )
        return self
