"""The wires of one Verilog module, and their names.

Amaranth's netlist has no wires. A *net* is one bit, numbered so that the bits of one *cell* (an
operator, a register, a memory port) are consecutive, and any number of signals may name it.
"""

import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any

from amaranth.hdl import _nir

from accel.hw.emit.text import bit_range

Nets = tuple[Any, ...]
"""A value, from bit 0 up."""
Ports = dict[str, tuple[str, Nets]]
"""Each port's direction and nets, by its name."""

# Those of Verilog and SystemVerilog that make likely names. The tests compile both languages.
_KEYWORDS = re.compile(
    "before|bit|byte|cell|config|const|context|default|edge|end|event|final|function|input|inside"
    "|join|local|output|program|release|repeat|return|sequence|signed|small|table|time|type|wait"
    "|within"
)


@dataclass(frozen=True, eq=False)
class Wire:
    name: str
    nets: Nets
    kind: str = "wire"

    def select(self, nets: Nets) -> str:
        """Return the Verilog for ``nets``, which are consecutive bits of this wire."""
        if len(nets) == len(self.nets):
            return self.name
        low = nets[0] - self.nets[0]
        return f"{self.name}[{f'{low + len(nets) - 1}:' * (len(nets) > 1)}{low}]"

    @property
    def declaration(self) -> str:
        return f"{self.kind} {bit_range(len(self.nets))}{self.name}"


class Wires:
    """Declares wires, each under the first name that the design gave to its nets.

    ``labels`` holds the design's names for signals and for the fields of structs. ``member_name``
    may give a better one for a port's direction and nets.
    """

    def __init__(
        self, netlist: Any, module: Any, member_name: Callable[[str, Nets], str | None]
    ) -> None:
        self.labels = _labels(netlist, module)
        self._kept = {netlist.signals[each] for each in module.signal_names if "keep" in each.attrs}
        self.declared: dict[str, Wire] = {}
        self.homes: dict[Any, Wire] = {}
        """The wire that carries each net from its source."""
        self.ports: Ports = {}
        self._taken: set[str] = set()
        self._outputs: dict[Nets, str] = {}
        for name, (nets, flow) in module.ports.items():
            if module.parent is not None:
                name = member_name(flow.value, nets) or name
            port = self.reserve(self._describe(nets) if name.startswith("port$") else name)
            self.ports[port] = flow.value, nets
            if flow.value == "input":
                self._add(Wire(port, nets))
            else:
                self._outputs.setdefault(nets, port)
                self.labels.setdefault(nets, port)
        self._spans: dict[int, list[Nets]] = {}
        for nets in sorted(self.labels, key=len):
            if nets[0].is_cell and nets == tuple(range(nets[0], nets[0] + len(nets))):
                self._spans.setdefault(nets[0].cell, []).append(nets)

    def reserve(self, wanted: str) -> str:
        """Return a legal name like ``wanted`` that nothing else in the module has."""
        name = _unused(re.sub(r"(\$\d+)+$", "", wanted), self._taken)
        self._taken.add(name)
        return name

    def declare(self, nets: Nets, fallback: str, kind: str = "wire") -> Wire:
        """Return a new wire for ``nets``. It is the output port that has just those, if any."""
        name = self._outputs.pop(nets, None) or self.reserve(self.labels.get(nets, fallback))
        return self._add(Wire(name, nets, kind))

    def statement(self, name: str) -> str:
        """Return the declaration of a wire that is no port."""
        wire = self.declared[name]
        return f"{'(* keep *) ' * (wire.nets in self._kept)}{wire.declaration};"

    def spans(self, cell: int) -> list[Nets]:
        """Return the named runs of a cell's bits, the shortest first."""
        return self._spans.get(cell, [])

    def _add(self, wire: Wire) -> Wire:
        self.declared[wire.name] = wire
        for net in wire.nets:
            self.homes.setdefault(net, wire)
        return wire

    def _describe(self, nets: Nets) -> str:
        if nets in self.labels:
            return self.labels[nets]
        holders = (each for each in self.labels if {*nets} <= {*each})
        return f"{self.labels.get(min(holders, key=len, default=()), 'unnamed')}_bits"


def cell_nets(at: int, width: int, start: int = 0) -> Nets:
    return tuple(_nir.Net.from_cell(at, start + bit) for bit in range(width))


def _unused(wanted: str, taken: Container[str]) -> str:
    """Return ``wanted`` as a Verilog name, numbered if it is taken."""
    stem = re.sub(r"[\W_]+", "_", wanted, flags=re.ASCII).strip("_")
    name, count = f"\\{stem} " if _KEYWORDS.fullmatch(stem) else stem, 1
    while name in taken:
        count += 1
        name = f"{stem}_{count}"
    return name


def _labels(netlist: Any, module: Any) -> dict[Nets, str]:
    signals: Iterable[tuple[Any, str]] = module.signal_names.items()
    named = [(netlist.signals[signal], name) for signal, name in signals]
    named += [
        (field.value, "_".join(map(str, (name.split("$")[0], *path))))
        for signal, name in signals
        for path, field in netlist.signal_fields[signal].items()
    ]
    labels: dict[Nets, str] = {}
    for nets, name in named:
        if nets:
            labels.setdefault(nets, name)
    return labels
