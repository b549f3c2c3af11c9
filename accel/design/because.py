"""A value that ``accel init`` chose, and why."""

import math
from typing import Any, NamedTuple


class Because(NamedTuple):
    """A value in a recipe, with the reason that ``init`` writes above its key."""

    value: Any
    reason: str


def rounded_to(value: float, size: float) -> float:
    """Round ``value`` at the third significant digit of ``size``, for a file that people read."""
    return round(float(value), 2 - math.floor(math.log10(abs(size)))) if size else float(value)
