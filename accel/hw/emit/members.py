"""What a component says of itself: its docstring, and the names and shapes of its members."""

import re
from collections.abc import Iterator
from enum import Enum, Flag
from fnmatch import fnmatchcase
from inspect import cleandoc
from typing import Any, NamedTuple

from amaranth import Value
from amaranth.lib import data, wiring

from accel.hw.emit.wires import Nets

_CLOCKING = dict.fromkeys(("clk", "rst"), "The clock, and any reset, which is synchronous.")
# A member's names, its flow, and the indented lines below those.
_ENTRY = re.compile(r"^(\S[^:\n]*?)(?: :.*)?((?:\n +.*)*)$", re.MULTILINE)


class Field(NamedTuple):
    """A member of the component's signature, or a part of one."""

    path: tuple[Any, ...]
    direction: str
    nets: Nets
    shape: Any

    @property
    def name(self) -> str:
        return "_".join(map(str, self.path))

    @property
    def codes(self) -> type[Enum] | None:
        is_enum = isinstance(self.shape, type) and issubclass(self.shape, Enum)
        return self.shape if is_enum and not issubclass(self.shape, Flag) else None


class Members:
    """Of the component that ``fragment`` came from. There are none if it came from no component."""

    def __init__(self, netlist: Any, fragment: Any) -> None:
        component = next(iter(fragment.origins or ()), None)
        self.summary, self.fields, self._meanings = "", list[Field](), dict[str, str]()
        if not isinstance(component, wiring.Component):
            return
        text = cleandoc(type(component).__doc__ or "")
        self.summary, _, entries = text.partition("\n\nMembers\n-------\n")
        for names, meaning in _ENTRY.findall(entries):
            self._meanings |= dict.fromkeys(names.split(", "), " ".join(meaning.split()))
        for path, member, port in component.signature.flatten(component):
            direction = "input" if member.flow == wiring.In else "output"
            if (signal := Value.cast(port)) in netlist.signals:
                self.fields += _parts(Field(path, direction, netlist.signals[signal], member.shape))

    def name_of(self, direction: str, nets: Nets) -> str | None:
        """Return the name of the member, or of the part of one, that is just ``nets``."""
        same = (each for each in self.fields if (each.direction, each.nets) == (direction, nets))
        return next((field.name for field in same), None)

    def meaning_of(self, port: str, direction: str, nets: Nets) -> str:
        """Return what the docstring says of the members that a port carries."""
        carried, names = {net for net in nets if net.is_cell}, dict[str, None]()
        for field in self.fields:
            if field.direction == direction and not carried.isdisjoint(field.nets):
                names[field.path[0]] = None
        if port in names:
            names = {port: None}
        meanings = dict.fromkeys(filter(None, map(self._meaning, names)))
        if names and not self.name_of(direction, nets):
            return " ".join([f"Bits of {' and '.join(names)}.", *meanings])
        return " ".join(meanings) or _CLOCKING.get(port, "")

    def position_of(self, direction: str, nets: Nets) -> int:
        """Return where a port comes in the signature's order. The clock and reset come first."""
        holders = (
            at
            for at, field in enumerate(self.fields)
            if field.direction == direction and nets[0] in field.nets
        )
        return next(holders, -1)

    def _meaning(self, member: str) -> str:
        patterns = (each for each in self._meanings if fnmatchcase(member, each))
        return self._meanings.get(member) or self._meanings.get(next(patterns, ""), "")


def _parts(field: Field) -> Iterator[Field]:
    yield field
    if isinstance(field.shape, data.Layout):
        for key, part in field.shape:
            nets = field.nets[part.offset :][: part.width]
            yield from _parts(Field((*field.path, key), field.direction, nets, part.shape))
