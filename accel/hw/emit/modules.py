"""Amaranth's netlist as Verilog-2005 modules."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from amaranth.hdl import Fragment, Value, _ir, _nir

from accel.hw.emit.clocked import Block
from accel.hw.emit.codes import Codes
from accel.hw.emit.expressions import Logic, comparisons
from accel.hw.emit.members import Members
from accel.hw.emit.memories import MemoryWriter
from accel.hw.emit.text import comment, constant, indented, listed, unless_defined
from accel.hw.emit.wires import Nets, Ports, Wire, Wires, cell_nets

NO_INITIAL = "NO_INITIAL"
"""The macro that leaves out every ``initial`` block."""


class _Instance(NamedTuple):
    name: str
    suffix: str
    module: str
    ports: Ports


def top_ports(top: Any) -> dict[str, tuple[Any, None]]:
    """Return a component's members as Amaranth's back ends take ports."""
    return {
        "_".join(map(str, path)): (Value.cast(port), None)
        for path, _, port in top.signature.flatten(top)
    }


def write_modules(top: Any, prefix: str, *, needs_initial: bool = False) -> str:
    """Return the component ``top`` as ``PREFIX_top``, with a module for each kind of submodule.

    A submodule ``lane_3`` becomes the instance ``lane_3_unit`` of ``PREFIX_lane``; one that
    differs from the others of its name has its path in the module's name. With ``needs_initial``
    the design relies on its first values, so ``NO_INITIAL`` does not remove them.
    """
    design = Fragment.get(top, platform=None).prepare(top_ports(top), hierarchy=("top",))
    netlist = _ir.build_netlist(design)
    members = {info.name: Members(netlist, each) for each, info in design.fragments.items()}
    codes = Codes(netlist, (field for each in members.values() for field in each.fields))
    names: dict[str, str] = {}
    texts: dict[str, list[str]] = {}

    def define(writer: _ModuleWriter | MemoryWriter, *path: str) -> str:
        """Return the name of ``writer``'s module, which an equal one may have already."""
        lines, power_up = writer.lines(), writer.power_up()
        lines += indented(power_up if needs_initial else unless_defined(NO_INITIAL, power_up))
        if (text := "\n".join([*lines, "endmodule"])) not in names:
            choices = ("_".join([prefix, *each]) for each in ([writer.kind], path[2:], path))
            name = names[text] = next(each for each in choices if each not in (prefix, *texts))
            texts[name] = [*comment(writer.summary), f"module {name} {text}"]
            if isinstance(writer, MemoryWriter):
                texts[name] = unless_defined(f"EXTERNAL_{name}", texts[name])
        return names[text]

    instances: dict[int, _Instance] = {}
    # Parents come before their children in the netlist.
    for at, module in reversed(list(enumerate(netlist.modules))):
        children = [instances[child] for child in module.submodules if child in instances]
        if not module.cells and not children:
            continue
        path = [part.split("$")[0] for part in module.name]
        cells = {index: netlist.cells[index] for index in module.cells}
        for index, cell in cells.items():
            if isinstance(cell, _nir.Memory):
                memory = MemoryWriter(cells, index)
                name = define(memory, *path, cell.name)
                children.append(_Instance(cell.name, "", name, memory.ports))
        writer = _ModuleWriter(netlist, module, children, members[module.name], codes)
        instances[at] = _Instance(path[-1], "_unit", define(writer, *path), writer.ports)
    return "\n".join("\n".join(texts[name]) + "\n" for name in sorted(texts))


class _ModuleWriter:
    def __init__(
        self, netlist: Any, module: Any, children: list[_Instance], members: Members, codes: Codes
    ) -> None:
        self.kind = re.sub(r"(_[0-9]+)?(\$.*)?$", "", module.name[-1])
        self.summary, self._members = members.summary, members
        self._cells = {at: netlist.cells[at] for at in module.cells}
        self.wires = wires = Wires(netlist, module, members.name_of)
        self.ports = wires.ports if module.parent is None else self._in_order(wires.ports)
        self._children = {wires.reserve(child.name + child.suffix): child for child in children}
        self._registers = {
            at: wires.declare(cell_nets(at, len(cell.data)), "register", "reg")
            for at, cell in self._all(_nir.FlipFlop)
        }
        reads = [nets for cell in self._cells.values() for nets in _operands(cell)]
        reads += _flowing("output", wires.ports).values()
        for child in children:
            reads += _flowing("input", child.ports).values()
            for port, nets in _flowing("output", child.ports).items():
                wires.declare(nets, f"{child.name}_{port}")
        self._logic = Logic(netlist, module, wires, reads, codes)

    def lines(self) -> list[str]:
        """Return the ports and the logic. ``power_up`` follows them."""
        # These come first, as they declare the wires that they read.
        blocks = [*self._instances(), *self._clocked_block()]
        outputs = [
            f"assign {port} = {source};"
            for port, nets in _flowing("output", self.ports).items()
            if (source := self._text(nets)) != port
        ]
        statements, declared = [*self._logic.assignments(), *outputs, *blocks], self.wires.declared
        body = [
            *self._logic.parameters(statements),
            *map(self.wires.statement, sorted(declared.keys() - self.ports)),
            *statements,
        ]
        return ["(", *listed(self._header()), ");", *indented(body)]

    def power_up(self) -> list[str]:
        """Give first values in a block, as newer Verilators object to them in declarations."""
        values = [
            f"{self._registers[at].name} = {constant(cell.init, len(cell.data))};"
            for at, cell in self._all(_nir.FlipFlop)
        ]
        return ["initial begin", *indented(values), "end"] if values else []

    def _in_order(self, ports: Ports) -> Ports:
        def place(port: str) -> tuple[int, str]:
            return self._members.position_of(*ports[port]), port

        return {port: ports[port] for port in sorted(ports, key=place)}

    def _header(self) -> Iterator[str]:
        """A comment holds for the ports below it, up to the next comment or empty line."""
        last = ""
        for port, (direction, nets) in self.ports.items():
            meaning = self._members.meaning_of(port, direction, nets)
            above = (comment(meaning) or [""]) * (meaning != last)
            wire, last = self.wires.declared.get(port, Wire(port, nets)), meaning
            yield "\n".join([*above, f"{direction} {wire.declaration}"])

    def _all(self, *kinds: type) -> list[tuple[int, Any]]:
        return [(at, cell) for at, cell in self._cells.items() if isinstance(cell, kinds)]

    def _text(self, nets: Nets, beside: Nets = ()) -> str:
        return self._logic.value(nets, beside).text if nets else "0"

    def _instances(self) -> Iterator[str]:
        for name, child in self._children.items():
            yield f"{child.module} {name} ("
            yield from listed(f".{k}({self._connection(*v)})" for k, v in child.ports.items())
            yield ");"

    def _connection(self, direction: str, nets: Nets) -> str:
        return self.wires.homes[nets[0]].name if direction == "output" else self._text(nets)

    def _clocked_block(self) -> Iterator[str]:
        block, flip_flops = Block(), self._all(_nir.FlipFlop)
        for at, flip_flop in reversed(flip_flops):
            register = self._registers[at]
            for each in reversed(self._updates(flip_flop.data, register)):
                target = register.nets[each.start :][: len(each.value)]
                statement = f"{register.select(target)} <= {self._text(each.value, target)};"
                block.prepend(register.name, self._logic.branches(each.cond), statement)
        if flip_flops:
            [(edge, clock)] = {(cell.clk_edge, cell.clk) for _, cell in flip_flops}
            yield f"always @({edge}edge {self._text((clock,))}) begin"
            yield from (*indented(block.lines(self._logic)), "end")

    def _updates(self, data: Nets, register: Wire) -> list[Any]:
        """Return the assignments that give a register its next value, ``data``."""
        at, updates = data[0].is_cell and data[0].cell, []
        source = self._cells.get(at)
        is_nameless_list = isinstance(source, _nir.AssignmentList) and not self.wires.spans(at)
        if source and is_nameless_list and data == cell_nets(at, len(source.default)):
            data, updates = source.default, [each for each in source.assignments if each.value]
        always = _nir.Assignment(cond=_nir.Net.from_const(1), start=0, value=data, src_loc=None)
        return updates if data == register.nets else [always, *updates]


def _operands(cell: Any) -> Iterable[Nets]:
    """Return the values that a cell reads, or raise for a kind that this writer does not know."""
    match cell:
        case _nir.Top() | _nir.Memory() | _nir.PriorityMatch():
            return ()
        case _nir.Operator():
            return cell.inputs
        case _nir.Part() if not cell.value_signed:
            return cell.value, cell.offset
        case _nir.Matches():
            return (nets for nets, _ in comparisons(cell))
        case _nir.AssignmentList():
            return cell.default, *(each.value for each in cell.assignments)
        case _nir.FlipFlop() if cell.arst.is_const:
            return cell.data, (cell.clk,)
        # A memory's instance reads for its ports.
        case _nir.SyncWritePort() | _nir.AsyncReadPort():
            return ()
        case _nir.SyncReadPort() if not cell.transparent_for:
            return ()
    raise NotImplementedError(f"the Verilog writer cannot write {cell!r}, from {cell.src_loc}")


def _flowing(direction: str, ports: Ports) -> dict[str, Nets]:
    return {port: nets for port, (flow, nets) in ports.items() if flow == direction}
