"""Buffers that several operations share, of which a kernel may need any or none."""

from typing import Any

from accel.isa.codes import Space
from accel.kernels.builder import Builder
from accel.kernels.ir import View


class Buffers:
    """Declares each buffer when it is first asked for, so that an unused one takes no memory."""

    def __init__(self, k: Builder) -> None:
        self.k = k
        self._views: dict[str, View] = {}

    def get(self, name: str, space: Space, length: int, columns: int = 1, **more: Any) -> View:
        if name not in self._views:
            self._views[name] = self.k.buffer(name, space, length, columns, **more)
        return self._views[name]

    def scalars(self, name: str, count: int = 1) -> View:
        return self.get(name, Space.SCALAR, 1, count)

    def shaped(self, name: str, space: Space, length: int, columns: int) -> View:
        """Return scratch that all who ask for that name, memory and shape share."""
        return self.get(f"{name}_{space.name.lower()}_{length}x{columns}", space, length, columns)

    def like(self, name: str, view: View, **more: Any) -> View:
        """Return a buffer in ``view``'s shape that plain arithmetic can write."""
        space = Space.SCALAR if view.buffer.space == Space.SCALAR else Space.VECTOR
        return self.get(name, space, view.length, view.columns, **more)

    def setting(self, name: str, *values: float, **more: Any) -> View:
        if name not in self._views:
            self._views[name] = self.k.setting(name, *values, **more)
        return self._views[name]
