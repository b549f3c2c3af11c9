"""Each memory as a module of its own, which an ASIC flow can replace with a macro."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from amaranth.hdl import _nir

from accel.hw.emit.text import bit_range, comment, constant, indented, listed, unless_defined
from accel.hw.emit.wires import Nets, Ports, cell_nets

_READ_PORTS = (_nir.SyncReadPort, _nir.AsyncReadPort)
_NO_ADDRESS = (_nir.Net.from_const(0),)


class _Port(NamedTuple):
    name: str
    """Starts the name of each of its pins."""
    cell: Any
    word: Nets

    @property
    def writes(self) -> bool:
        return isinstance(self.cell, _nir.SyncWritePort)

    @property
    def is_clocked(self) -> bool:
        return not isinstance(self.cell, _nir.AsyncReadPort)

    @property
    def pins(self) -> Ports:
        pins = {"address": ("input", tuple(self.cell.addr) or _NO_ADDRESS)}
        pins["word"] = "input" if self.writes else "output", self.word
        if self.is_clocked:
            [enable] = set(self.cell.en) if self.writes else [self.cell.en]
            pins = {"enable": ("input", (enable,))} | pins
        return {f"{self.name}_{pin}": each for pin, each in pins.items()}

    @property
    def meaning(self) -> str:
        if self.writes:
            return "The word is stored at an edge with the enable set."
        if self.is_clocked:
            return "The word appears after an edge with the enable set, and holds until the next."
        return "The word follows the address, with no clock."


class MemoryWriter:
    """Writes the ``Memory`` cell ``at`` of ``cells``, with its ports."""

    def __init__(self, cells: dict[int, Any], at: int) -> None:
        self._memory, self._ports = cells[at], list[_Port]()
        for verb, kinds in {"write": (_nir.SyncWritePort,), "read": _READ_PORTS}.items():
            own = {n: c for n, c in cells.items() if isinstance(c, kinds) and c.memory == at}
            for number, (index, cell) in enumerate(own.items()):
                word = cell.data if verb == "write" else cell_nets(index, cell.width)
                self._ports.append(_Port(verb + f"_{number}" * (len(own) > 1), cell, word))
        clocked = [port.cell for port in self._ports if port.is_clocked]
        [(self._edge, clock)] = {(cell.clk_edge, cell.clk) for cell in clocked}
        self._is_table = not any(port.writes for port in self._ports)
        if self._is_table and len(clocked) < len(self._ports):
            raise NotImplementedError("the Verilog writer has no table that is read with no clock")
        self.ports: Ports = {"clk": ("input", (clock,))}
        for port in self._ports:
            self.ports |= port.pins

    @property
    def kind(self) -> str:
        """What to call it. RAMs of one shape share a module, unless they hold something."""
        memory = self._memory
        if self._is_table or any(memory.init):
            return memory.name
        style = memory.attributes.get("ram_style", "")
        return f"ram_{memory.depth}x{memory.width}" + f"_{style}" * bool(style)

    @property
    def summary(self) -> str:
        shape = f"{self._memory.depth} words of {self._memory.width} bits"
        if self._is_table:
            return f"A table of {shape}."
        if any(self._memory.init):
            return f"A RAM of {shape}, which must hold those below from power-up."
        return f"A RAM of {shape}. It may hold anything at power-up."

    def lines(self) -> list[str]:
        """Return the ports and the logic. ``power_up`` follows them."""
        header = ["input wire clk"]
        for port in self._ports:
            above = comment(port.meaning)
            for name, (direction, nets) in port.pins.items():
                kind = "reg" if direction == "output" and port.is_clocked else "wire"
                declaration = f"{direction} {kind} {bit_range(len(nets))}{name}"
                header.append("\n".join([*above, declaration]))
                above = []
        memory, body = self._memory, []
        if not self._is_table:
            body += [
                *self._attributes(),
                f"reg {bit_range(memory.width)}words [{memory.depth - 1}:0];",
            ]
        for port in self._ports:
            body += self._logic(port)
        return ["(", *listed(header), ");", *indented(body)]

    def power_up(self) -> list[str]:
        memory, contents = self._memory, []
        # Hidden from synthesis: a block RAM's output takes no first value without extra logic.
        zeros = [f"{p.name}_word = 0;" for p in self._ports if p.is_clocked and not p.writes]
        if not self._is_table and any(memory.init):
            rows = enumerate(memory.init)
            words = (f"words[{row}] = {constant(word, memory.width)};" for row, word in rows)
            contents = ["initial begin", *indented(words), "end"]
        elif not self._is_table:
            loop = f"for (at = 0; at < {memory.depth}; at = at + 1) words[at] = 0;"
            zeros = ["integer at;", loop, *zeros]
        simulated = ["initial begin : power_up", *indented(zeros), "end"] * bool(zeros)
        return contents + unless_defined("SYNTHESIS", simulated)

    def _attributes(self) -> list[str]:
        return [f"(* {key} = {json.dumps(v)} *)" for key, v in self._memory.attributes.items()]

    def _logic(self, port: _Port) -> list[str]:
        """Each port has a block of its own, which is the form that synthesis tools look for."""
        pin, stored = f"{port.name}_word", f"words[{port.name}_address]"
        if not port.is_clocked:
            return [f"assign {pin} = {stored};"]
        statement = [f"{stored} <= {pin};" if port.writes else f"{pin} <= {stored};"]
        if self._is_table:
            statement = [*self._attributes(), *self._case(port)]
        enabled = [f"if ({port.name}_enable)", *indented(statement)]
        return [f"always @({self._edge}edge clk) begin", *indented(enabled), "end"]

    def _case(self, port: _Port) -> Iterator[str]:
        """A table is a ``case``, as an ASIC flow ignores the ``initial`` block of an array."""
        memory = self._memory
        labels = [constant(row, len(port.cell.addr)) for row in range(memory.depth - 1)]
        yield f"case ({port.name}_address)"
        for label, word in zip([*labels, "default"], memory.init, strict=True):
            yield f"  {label}: {port.name}_word <= {constant(word, memory.width)};"
        yield "endcase"
