"""The constants with which the C driver takes and gives values in the plant's units."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from accel.design.scaling import Scaling
from accel.isa.format import Format

_INT32_MAX = (1 << 31) - 1
# Millionths, unless those are coarser than a word or would overflow.
_USUAL_DECIMALS = 6
# A difference has 34 bits at most, and its product must fit in 63.
_FACTOR_BITS, _MOST_SHIFT_BITS = 28, 62
_FLOAT_MAX = float(np.finfo(np.float32).max)


class Ratio(NamedTuple):
    """Stands for ``factor / 2**shift_bits``."""

    factor: int
    shift_bits: int

    @classmethod
    def of(cls, value: Fraction) -> "Ratio":
        shift = min(max(_FACTOR_BITS - math.frexp(value)[1], 0), _MOST_SHIFT_BITS)
        return cls(min(round(value * (1 << shift)), 1 << _FACTOR_BITS), shift)


class Unit(NamedTuple):
    """One observation, action or reward. As an integer it counts in ``10**-decimals``."""

    offset: float
    word_size: float
    """What one word more adds."""
    decimals: int

    @classmethod
    def of(cls, offset: float, scale: float, format: Format, more: float = 0.0) -> "Unit":
        """Integers cover all that a word does, and ``more`` beyond."""
        reach, size = abs(offset) + abs(more) + format.limit * scale, scale * format.lsb
        finest = math.floor(math.log10(_INT32_MAX / reach))
        return cls(offset, size, min(finest, max(_USUAL_DECIMALS, math.ceil(-math.log10(size)))))

    def whole(self, value: float, rounding: Any = round) -> int:
        """Return ``value`` as an integer, or the nearest that 32 bits hold."""
        exact = Fraction(repr(float(np.clip(value, -1e300, 1e300)))) * self._per_unit
        return max(-_INT32_MAX, min(rounding(exact), _INT32_MAX))

    @property
    def to_word(self) -> Ratio:
        return Ratio.of(1 / (Fraction(self.word_size) * self._per_unit))

    @property
    def from_word(self) -> Ratio:
        return Ratio.of(Fraction(self.word_size) * self._per_unit)

    @property
    def _per_unit(self) -> Fraction:
        return Fraction(10) ** self.decimals


def c_float(value: float) -> str:
    """Return a literal of type ``float``; for an infinite bound, the largest there is."""
    return f"{float(np.float32(np.clip(value, -_FLOAT_MAX, _FLOAT_MAX))):.9e}f"


def c_units(register_map: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return what the templates need; nothing if the map has no plant's units."""
    if not register_map["scaling"]:
        return None
    scaling = Scaling.from_dict(register_map["scaling"])
    format, bounds = Format(register_map["word_bits"], register_map["frac_bits"]), scaling.actions

    def units(offsets: Any, scales: Any) -> list[Unit]:
        return [Unit.of(*pair, format) for pair in zip(offsets, scales, strict=True)]

    actions, count = units(scaling.action_offset, scaling.action_scale), len(bounds.choices)
    edges = (2 * np.arange(1, count) - count) / max(count, 1)
    limits = zip(actions, bounds.low, bounds.high, strict=True)
    return {
        "states": units(scaling.state_offset, scaling.state_scale),
        "reward": Unit.of(
            scaling.reward_offset, scaling.reward_scale, format, scaling.terminal_offset
        ),
        "terminal_offset": scaling.reward_offset + scaling.terminal_offset,
        "actions": [
            {
                "unit": unit,
                "low": low,
                "high": high,
                "whole_low": unit.whole(low, math.ceil),
                "whole_high": unit.whole(high, math.floor),
            }
            for unit, low, high in limits
        ],
        "choices": bounds.choices,
        # The least word of each choice but the first.
        "edges": [math.ceil((each - actions[0].offset) / actions[0].word_size) for each in edges],
        "float": c_float,
    }
