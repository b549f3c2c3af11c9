"""Which values hold the codes of an enum, so that a constant beside one can be given its name."""

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any

from amaranth.hdl import _nir

from accel.hw.emit.members import Field
from accel.hw.emit.wires import Nets, cell_nets


class Codes:
    """The netlist has no shapes. They come from ``fields``, and follow the copies of those."""

    def __init__(self, netlist: Any, fields: Iterable[Field]) -> None:
        self._copied_from: dict[Any, Any] = {}
        for at, cell in enumerate(netlist.cells):
            for start, value in _copied(cell):
                for ours, theirs in zip(cell_nets(at, len(value), start), value, strict=True):
                    if theirs.is_cell and (root := self._root(ours)) != self._root(theirs):
                        self._copied_from[root] = self._root(theirs)
        self._enums = {
            tuple(map(self._root, field.nets)): field.codes
            for field in fields
            if field.codes and all(net.is_cell for net in field.nets)
        }

    def code(self, number: int, beside: Nets) -> Enum | None:
        """Return what ``number`` stands for, if ``beside`` holds codes and that is one."""
        codes = self._enums.get(tuple(map(self._root, beside))) or ()
        return next((code for code in codes if code.value == number), None)

    def _root(self, net: Any) -> Any:
        while net in self._copied_from:
            net = self._copied_from[net]
        return net


def _copied(cell: Any) -> Iterator[tuple[int, Nets]]:
    """Yield each value that a cell may pass on unchanged, and the output bit at which it starts."""
    match cell:
        case _nir.FlipFlop():
            yield 0, cell.data
        case _nir.AssignmentList():
            yield 0, cell.default
            yield from ((each.start, each.value) for each in cell.assignments)
        # The last joins the choices of a one-hot multiplexer.
        case _nir.Operator(operator="m" | "|") if cell.width > 1:
            yield from ((0, value) for value in cell.inputs[-2:])
