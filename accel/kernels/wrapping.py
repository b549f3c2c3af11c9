"""A kernel built round another."""

from dataclasses import replace

from accel.kernels.builder import Builder
from accel.kernels.ir import Kernel


class Wrapper(Builder):
    """A builder that has ``inner``'s buffers and loops, and puts its operations among its own."""

    def __init__(self, inner: Kernel) -> None:
        super().__init__(inner.format, inner.loops)
        self._inner = inner
        self._buffers |= {buffer.name: buffer for buffer in inner.buffers}
        self._acted = 1 + next(at for at, each in enumerate(inner.operations) if each.emit)

    def act(self, *, emit: bool = True) -> None:
        """Add the inner step up to its action. Without ``emit``, that does not leave the chip."""
        self._include(0, self._acted)
        self._operations[-1].emit = emit

    def go_on(self) -> None:
        """Add the rest of the inner step."""
        self._include(self._acted, len(self._inner.operations) - 1)

    def _include(self, start: int, stop: int) -> None:
        shift = len(self._operations) - start
        for operation in self._inner.operations[start:stop]:
            jumps = operation.repeat or operation.target
            self._operations.append(
                replace(operation, target=operation.target + shift * bool(jumps))
            )
