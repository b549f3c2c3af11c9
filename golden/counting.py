"""Operation counts. Each method tallies the expression that it wraps, and returns it."""

from dataclasses import dataclass
from typing import Any


@dataclass
class Counts:
    """A MAC is a product that joins a sum, a MUL one that does not, an ADD a sum of no product."""

    macs: int = 0
    muls: int = 0
    adds: int = 0
    activations: int = 0

    def mac(self, result: Any) -> Any:
        self.macs += result.size
        return result

    def mul(self, result: Any) -> Any:
        self.muls += result.size
        return result

    def add(self, result: Any) -> Any:
        self.adds += result.size
        return result

    def activate(self, result: Any) -> Any:
        self.activations += result.size
        return result

    def dot(self, left: Any, right: Any, start: Any = None) -> Any:
        """Return ``start + left @ right``, for a vector ``right``."""
        if start is None and right.size == 1:
            return self.mul(left @ right)
        self.macs += left.size
        return left @ right if start is None else start + left @ right
