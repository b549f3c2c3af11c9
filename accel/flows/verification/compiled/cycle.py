"""One clock cycle of a netlist, as an LLVM function ``void cycle(state)``.

The state is an array of bytes: the ports, the registers, and then the memories. A call leaves the
outputs as the rising edge finds them, and the registers and memories as it leaves them.

Most registers of the accelerator are idle in most cycles. So logic that feeds only registers and
write ports with a few enables is computed only when one of those is on.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from random import Random
from typing import Any, NamedTuple

from llvmlite import ir

from accel.flows.verification.compiled.netlist import ON, Bits, Cell, Enable, Memory, Netlist
from accel.flows.verification.compiled.operators import OPERATORS, is_set, resized

FUNCTION = "cycle"
_BYTE, _INDEX, _LEVEL = ir.IntType(8), ir.IntType(64), ir.IntType(1)
_Enables = frozenset[Enable]
_ALWAYS = frozenset([ON])
# To test more takes longer than the logic that it would save.
_MOST_ENABLES = 6
_PORT_BYTES = 8


class Slot(NamedTuple):
    offset: int
    size_bytes: int


class CycleWriter:
    def __init__(self, netlist: Netlist) -> None:
        self._netlist, self._random = netlist, Random(0)
        self.state = bytearray()
        """At power-up."""
        ports = netlist.inputs | netlist.outputs
        self.ports = {k: self._allot("0" * len(bits), _PORT_BYTES) for k, bits in ports.items()}
        self._slots = {k: self._allot(self._drawn(first)) for k, first in netlist.registers.items()}
        self._slots |= {bits: self.ports[name] for name, bits in netlist.inputs.items()}
        self._copied_bytes = len(self.state)
        self._memories = {each: self._allot_memory(each) for each in netlist.memories}
        self.state += bytes(-len(self.state) % _PORT_BYTES)
        words = (*self._slots, *(cell.output for cell in netlist.cells))
        self._homes = {bit: (word, at) for word in words for at, bit in enumerate(word)}
        self._values: dict[Bits, Any] = {}

    def module(self) -> Any:
        module, netlist, pointer = ir.Module(), self._netlist, _BYTE.as_pointer()
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [pointer]), FUNCTION)
        self._builder = builder = ir.IRBuilder(function.append_basic_block())
        # Registers are read from a copy, so that they may be written in any order.
        self._now, self._before = function.args[0], builder.alloca(_BYTE, self._copied_bytes)
        self._before.align = 64
        self._now.add_attribute("noalias")
        copy = module.declare_intrinsic("llvm.memcpy", [pointer, pointer, _INDEX])
        builder.call(copy, [self._before, self._now, _INDEX(self._copied_bytes), _LEVEL(0)])

        regions = self._regions()
        self._compute(regions.pop(_ALWAYS, []))
        for name, bits in netlist.outputs.items():
            self._store(self._value(bits), self.ports[name])
        for enable in netlist.loads:
            regions.setdefault(frozenset([enable]), [])
        # What feeds more enables comes first, and so before all that reads it.
        for enables in sorted(regions, key=len, reverse=True):
            self._region(enables, regions[enables])
        for reset, registers in netlist.resets.items():
            with builder.if_then(self._any([reset])):
                self._load(registers)
        for memory in netlist.memories:
            for port in memory.writes:
                with builder.if_then(is_set(builder, None, mask := self._value(port["EN"]))):
                    self._write(memory, port, mask)
        builder.ret_void()
        return module

    def _regions(self) -> dict[_Enables, list[Cell]]:
        """Return the cells, in order, by the enables of which one must be on for them to matter."""
        netlist, needed = self._netlist, dict[Bits, _Enables]()

        def need(values: Iterable[Bits], enables: _Enables) -> None:
            for word in {self._homes[b][0] for bits in values for b in bits if b in self._homes}:
                both = needed.get(word, enables) | enables
                needed[word] = _ALWAYS if len(both) > _MOST_ENABLES or ON in both else both

        need(netlist.outputs.values(), _ALWAYS)
        need([(bit,) for bit, _ in (*netlist.loads, *netlist.resets)], _ALWAYS)
        for enable, registers in netlist.loads.items():
            need(registers.values(), frozenset([enable]))
        for port in (port for memory in netlist.memories for port in memory.writes):
            need([port["EN"]], _ALWAYS)
            need([port["ADDR"], port["DATA"]], frozenset((bit, True) for bit in port["EN"]))
        regions: dict[_Enables, list[Cell]] = {}
        for cell in reversed(netlist.cells):
            if enables := needed.get(cell.output):
                need(cell.inputs.values(), enables)
                regions.setdefault(enables, []).append(cell)
        return {enables: cells[::-1] for enables, cells in regions.items()}

    def _region(self, enables: _Enables, cells: list[Cell]) -> None:
        builder, is_on = self._builder, self._any(enables)
        skipping = builder.block
        with builder.if_then(is_on):
            computing = builder.block
            self._compute(cells)
            if len(enables) == 1:
                self._load(self._netlist.loads.get(next(iter(enables)), {}))
        for cell in cells:
            value = self._values[cell.output]
            self._values[cell.output] = joined = builder.phi(value.type)
            joined.add_incoming(value, computing)
            joined.add_incoming(value.type(ir.Undefined), skipping)

    def _any(self, enables: Iterable[Enable]) -> Any:
        tests = (
            self._builder.icmp_unsigned("==", self._value((bit,)), _LEVEL(level))
            for bit, level in sorted(enables, key=str)
        )
        return reduce(self._builder.or_, tests)

    def _load(self, registers: dict[Bits, Bits]) -> None:
        for register, source in registers.items():
            self._store(self._value(source), self._slots[register])

    def _compute(self, cells: list[Cell]) -> None:
        builder = self._builder
        for cell in cells:
            if cell.memory:
                result = builder.load(self._row(cell.memory, cell.inputs["ADDR"]))
            else:
                operands = (self._value(cell.inputs[pin]) for pin in sorted(cell.inputs))
                result = OPERATORS[cell.kind](builder, cell, *operands)
            self._values[cell.output] = resized(builder, result, len(cell.output))

    def _write(self, memory: Memory, port: dict[str, Bits], mask: Any) -> None:
        builder, row = self._builder, self._row(memory, port["ADDR"], writing=True)
        old = builder.load(row)
        word, mask = (
            resized(builder, x, old.type.width) for x in (self._value(port["DATA"]), mask)
        )
        if len(set(port["EN"])) > 1:
            word = builder.xor(old, builder.and_(builder.xor(old, word), mask))
        builder.store(word, row)

    def _row(self, memory: Memory, address: Bits, writing: bool = False) -> Any:
        """Beyond its end, a memory has one spare row for reads and one for writes."""
        builder, (offset, size_bytes) = self._builder, self._memories[memory]
        row = builder.sub(resized(builder, self._value(address), 64), _INDEX(memory.first_address))
        inside = builder.icmp_unsigned("<", row, _INDEX(memory.depth))
        row = builder.select(inside, row, _INDEX(memory.depth + writing))
        return builder.gep(self._pointer(self._now, Slot(offset, size_bytes)), [row])

    def _value(self, bits: Bits) -> Any:
        builder, kind = self._builder, ir.IntType(max(len(bits), 1))
        value = kind(sum(1 << at for at, bit in enumerate(bits) if bit == "1"))
        for at, word, start, length, copies in self._runs(bits):
            if word in self._slots:
                part = builder.load(self._pointer(self._before, self._slots[word]), align=1)
            else:
                part = self._values[word]
            part = resized(builder, builder.lshr(part, part.type(start)) if start else part, length)
            part = resized(builder, resized(builder, part, length + copies, True), kind.width)
            part = builder.shl(part, kind(at)) if at else part
            value = part if part.type.width == length + copies else builder.or_(value, part)
        return value

    def _runs(self, bits: Bits) -> Iterator[tuple[int, Bits, int, int, int]]:
        """Yield each slice's place in ``bits``, word, start, length, and copies of its top bit."""
        at = 0
        while at < len(bits):
            if bits[at] not in self._homes:
                at += 1
                continue
            (word, start), length, copies = self._homes[bits[at]], 1, 0
            while (bit := bits[at + length :][:1]) and bit == word[start + length :][:1]:
                length += 1
            while bits[at + length + copies :][:1] == (bits[at + length - 1],):
                copies += 1
            yield at, word, start, length, copies
            at += length + copies

    def _store(self, value: Any, slot: Slot) -> None:
        wide = resized(self._builder, value, 8 * slot.size_bytes)
        self._builder.store(wide, self._pointer(self._now, slot), align=1)

    def _pointer(self, base: Any, slot: Slot) -> Any:
        kind = ir.IntType(8 * slot.size_bytes).as_pointer()
        return self._builder.bitcast(self._builder.gep(base, [_INDEX(slot.offset)]), kind)

    def _allot(self, first: str, least_bytes: int = 1) -> Slot:
        size_bytes = max(1 << ((len(first) - 1) // 8).bit_length(), least_bytes)
        self.state += bytes(-len(self.state) % size_bytes)
        self.state += int(first[::-1], 2).to_bytes(size_bytes, "little")
        return Slot(len(self.state) - size_bytes, size_bytes)

    def _allot_memory(self, memory: Memory) -> Slot:
        """A word with no first value is 0, as in an FPGA and in the other simulators."""
        width, first = memory.width, memory.first.replace("x", "0")
        slot = self._allot(first[:width])
        if "1" in first:
            for at in range(width, len(first), width):
                self._allot(first[at : at + width])
        else:
            self.state += bytes(slot.size_bytes * (memory.depth - 1))
        for _ in range(2):
            self._allot(self._drawn("x" * width))
        return slot

    def _drawn(self, first: str) -> str:
        return "".join(self._random.choice("01") if bit == "x" else bit for bit in first)
