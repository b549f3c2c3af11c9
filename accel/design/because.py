"""A value that ``accel init`` chose, and why."""

from typing import Any, NamedTuple


class Because(NamedTuple):
    """A value in a recipe, with the reason that ``init`` writes above its key."""

    value: Any
    reason: str
