"""The combinational logic of one module, as Verilog expressions.

Every expression is unsigned and exactly as wide as its value, so it means the same wherever it
stands. The one exception, arithmetic that leaves Verilog to extend its operands, is only ever the
whole right side of an assignment.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from amaranth.hdl import _nir

from accel.hw.emit.codes import Codes
from accel.hw.emit.text import bit_range, constant
from accel.hw.emit.wires import Nets, Wire, Wires, cell_nets

# The low bits of these depend only on the low bits of their operands. "m" is a multiplexer.
_NARROWABLE = {"+", "-", "*", "~", "&", "|", "^", "m"}
_REDUCTIONS = {"b": "|", "r|": "|", "r&": "&", "r^": "^"}
_COMPARISONS = {"==", "!=", "<", "<=", ">", ">="}
_MOST_FOLDED_OPERANDS = 8
_ZERO, _ONE = _nir.Net.from_const(0), _nir.Net.from_const(1)


class Expression(NamedTuple):
    text: str
    operator: str = ""
    """The outermost one."""

    def within(self, *loose: str) -> str:
        """Return the text as an operand: in brackets, unless its operator is one of ``loose``."""
        return self.text if self.operator in ("", *loose) else f"({self.text})"


class Branch(NamedTuple):
    """One arm of an if-else chain. ``chain`` is the number of its ``PriorityMatch`` cell."""

    chain: int
    arm: int


class Logic:
    """Gives the Verilog for any value, and declares the wires that it needs as it goes.

    An operator with no name and one reader is folded into that reader. ``reads`` holds every
    value that the module reads.
    """

    def __init__(
        self, netlist: Any, module: Any, wires: Wires, reads: Iterable[Nets], codes: Codes
    ) -> None:
        self._codes, self._named_codes = codes, dict[str, Nets]()
        self._cells, self._own_cells, self._wires = netlist.cells, set(module.cells), wires
        self._undriven: list[Wire] = []
        self._fields: dict[Nets, Wire] = {}
        self._read_bits: dict[int, int] = defaultdict(int)
        readers: Counter[int] = Counter()
        for run in (run for value in reads for run in self._runs(value) if run[0].is_cell):
            readers[run[0].cell] += 1
            self._read_bits[run[0].cell] = max(self._read_bits[run[0].cell], run[-1].bit + 1)
        self._folded: dict[int, int] = {}
        for at in module.cells:
            cell = self._cells[at]
            if not isinstance(cell, _nir.Operator) or cell.operator in ("*", "s>>"):
                continue
            runs = {run for value in cell.inputs for run in self._runs(value)}
            operands = sum(self._folded.get(run[0].is_cell and run[0].cell, 1) for run in runs)
            if readers[at] == 1 and not wires.spans(at) and operands <= _MOST_FOLDED_OPERANDS:
                self._folded[at] = operands

    def value(self, nets: Nets, beside: Nets = ()) -> Expression:
        """``beside`` is what the value is compared with or given to, which may name a constant."""
        may_be_code = len(beside) == len(nets) and all(net.is_const for net in nets)
        if may_be_code and (code := self._codes.code(_number(nets), beside)) is not None:
            name = f"{type(code).__name__}_{code.name}".upper()
            self._named_codes[name] = nets
            return Expression(name)
        parts = []
        for part, copies in groupby(map(self._run, self._runs(nets))):
            count = len(list(copies))
            parts.append(part if count == 1 else Expression(f"{{{count}{{{part.text}}}}}"))
        return _concatenation(parts)

    def branches(self, condition: Any) -> list[Branch]:
        """Return the branches that lead to an assignment with ``condition``, from the outside."""
        if condition == _ONE:
            return []
        outer = self.branches(self._cells[condition.cell].en)
        return [*outer, Branch(condition.cell, condition.bit)]

    def test(self, branch: Branch) -> Expression | None:
        """Return what a branch tests, or None for an ``else``."""
        match = self._cells[branch.chain].inputs[branch.arm]
        if match == _ONE:
            return None
        tests = [
            self.value(nets)
            if wanted == (_ONE,)
            else self._operator("==", (match,), (nets, wanted))
            for nets, wanted in comparisons(self._cells[match.cell])
        ]
        return _joined("|", tests or [self.value((_ZERO,))])

    def assignments(self) -> list[str]:
        """Return the statements that drive the wires declared so far, in the design's order."""
        found = {}
        while self._undriven:
            wire = self._undriven.pop()
            found[wire] = f"assign {wire.name} = {self._source(wire).text};"
        return [found[wire] for wire in sorted(found, key=lambda wire: wire.nets[::-1])]

    def parameters(self, statements: Iterable[str]) -> list[str]:
        """Return the declarations of the codes that ``statements`` name."""
        used = self._named_codes.keys() & set(re.findall(r"\w+", " ".join(statements)))
        return [
            f"localparam {bit_range(len(nets))}{name} = {constant(_number(nets), len(nets))};"
            for name, nets in sorted(self._named_codes.items())
            if name in used
        ]

    def _runs(self, nets: Nets) -> list[Nets]:
        """Split a value into constants, and consecutive bits of one source."""

        def source(item: tuple[int, Any]) -> object:
            at, net = item
            return net.is_cell and (net - at, self._wires.homes.get(net))

        return [tuple(net for _, net in run) for _, run in groupby(enumerate(nets), source)]

    def _run(self, run: Nets) -> Expression:
        if run[0].is_const:
            return Expression(constant(_number(run), len(run)))
        at = run[0].cell
        if run[0] not in self._wires.homes:
            cell = self._cells[at]
            if at in self._folded and run == self._outputs(at, len(run)):
                return self._operator(cell.operator, run, cell.inputs)
            named_bits = (span[-1].bit + 1 for span in self._wires.spans(at))
            self._declare(self._outputs(at, max([self._read_bits[at], *named_bits])))
        wire = self._wires.homes[run[0]]
        for span in self._wires.spans(at):
            if wire.nets[0] <= span[0] <= run[0] and run[-1] <= span[-1] <= wire.nets[-1]:
                return Expression((wire if span == wire.nets else self._field(span)).select(run))
        return Expression(wire.select(run))

    def _field(self, nets: Nets) -> Wire:
        if nets not in self._fields:
            self._fields[nets] = self._declare(nets)
        return self._fields[nets]

    def _declare(self, nets: Nets) -> Wire:
        self._undriven.append(self._wires.declare(nets, f"n{len(self._wires.declared)}"))
        return self._undriven[-1]

    def _outputs(self, at: int, wanted_bits: int) -> Nets:
        """Return a cell's low bits, or all that it computes if it cannot stop at those."""
        cell = self._cells[at]
        if isinstance(cell, _nir.AssignmentList):
            wanted_bits = len(cell.default)
        elif isinstance(cell, _nir.Part):
            wanted_bits = max(cell.width, len(cell.value))
        elif cell.operator not in _NARROWABLE:
            wanted_bits = cell.width
        return cell_nets(at, wanted_bits)

    def _source(self, wire: Wire) -> Expression:
        """Return what drives ``wire``: a cell's outputs, or a field of them."""
        home, width = self._wires.homes[wire.nets[0]], len(wire.nets)
        at = wire.nets[0].cell
        cell = self._cells[at]
        if isinstance(cell, _nir.AssignmentList) and at in self._own_cells:
            # One concatenation: Icarus is slow on a wire that is driven in parts.
            pieces = _pieces(at, cell)
            if wire.nets in pieces:
                return self._chosen(wire.nets, cell)
            if home is wire:
                return _concatenation(
                    Expression(self._field(nets).name)
                    if nets in self._wires.labels
                    else self._chosen(nets, cell)
                    for nets in pieces
                )
        if home is not wire:
            return Expression(home.select(wire.nets))
        if isinstance(cell, _nir.Part):
            padded = (*cell.value, *[_ZERO] * (width - len(cell.value)))
            offset = self.value(cell.offset or (_ZERO,))
            if cell.stride > 1:
                offset = _joined("*", [_unsigned(offset), Expression(str(cell.stride))])
            return _joined(">>", [self.value(padded), offset])
        if cell.operator in ("+", "-", "*") and len(cell.inputs) == 2:
            return self._arithmetic(cell.operator, [nets[:width] for nets in cell.inputs])
        return self._operator(cell.operator, wire.nets, cell.inputs)

    def _chosen(self, piece: Nets, cell: Any) -> Expression:
        """Return the last active assignment to one of an assignment list's pieces."""
        low, high = piece[0].bit, piece[-1].bit + 1
        chosen = self.value(cell.default[low:high], piece)
        for each in cell.assignments:
            if each.start <= low < each.start + len(each.value):
                value = self.value(each.value[low - each.start : high - each.start], piece)
                tests = list(self._conditions(each.cond))
                chosen = _choice(_joined("&", tests), value, chosen) if tests else value
        return chosen

    def _conditions(self, condition: Any) -> Iterator[Expression]:
        for chain, taken in self.branches(condition):
            for arm in range(taken + 1):
                test = self.test(Branch(chain, arm)) or self.value((_ONE,))
                yield test if arm == taken else _unary("!", test)

    def _arithmetic(self, operator: str, operands: list[Nets]) -> Expression:
        """Leave out the operands' extension, which hides a multiplier's size from synthesis.

        A sum leaves out only the bit for its carry, as lint accepts no more.
        """
        fewest_bits = 1 if operator == "*" else max(len(operands[0]) - 1, 1)
        is_signed = any(nets[-1] != _ZERO for nets in operands)
        trimmed = []
        for nets in operands:
            while len(nets) > fewest_bits and nets[-1] == (nets[-2] if is_signed else _ZERO):
                nets = nets[:-1]
            trimmed.append(self.value(nets))
        return _joined(operator, map(_signed if is_signed else _unsigned, trimmed))

    def _operator(self, operator: str, result: Nets, inputs: Sequence[Nets]) -> Expression:
        width = len(result)
        if operator in _NARROWABLE:
            inputs = [nets[:width] for nets in inputs]
        nothing = (_ONE if operator == "r&" else _ZERO,)
        besides = inputs[::-1] if operator.lstrip("us") in _COMPARISONS else [result] * len(inputs)
        first, *others = map(self.value, (nets or nothing for nets in inputs), besides)
        if operator == "m":
            return _choice(first, *others)
        if operator in _REDUCTIONS:
            return _unary(_REDUCTIONS[operator], first)
        if not others:
            return _unary("!" if (operator, width) == ("~", 1) else operator, first)
        symbol = operator.lstrip("us")
        if symbol not in {*_NARROWABLE, *_COMPARISONS, "<<", ">>"}:
            raise NotImplementedError(f"the Verilog writer has no operator {symbol}")
        if operator == "s>>":
            return _joined(">>>", [_signed(first), *others])
        operands = [first, *others]
        return _joined(symbol, map(_signed, operands) if operator[0] == "s" else operands)


def _number(nets: Nets) -> int:
    return sum(net << at for at, net in enumerate(nets))


def comparisons(matches: Any) -> Iterator[tuple[Nets, Nets]]:
    """Yield, for each pattern of a ``Matches`` cell, the nets that count and their values."""
    for pattern in matches.patterns:
        bits = dict(enumerate(reversed(pattern)))
        cared = [at for at, bit in bits.items() if bit != "-"]
        yield (
            tuple(matches.value[at] for at in cared),
            tuple(_nir.Net.from_const(int(bits[at])) for at in cared),
        )


def _pieces(at: int, cell: Any) -> list[Nets]:
    """Cut an assignment list's outputs wherever an assignment starts or ends."""
    nets = cell_nets(at, len(cell.default))
    ends = {each.start + size for each in cell.assignments for size in (0, len(each.value))}
    return [nets[low:high] for low, high in pairwise(sorted({0, *ends, len(nets)}))]


def _concatenation(low_first: Iterable[Expression]) -> Expression:
    parts = list(low_first)[::-1]
    if len(parts) == 1:
        return parts[0]
    return Expression(f"{{ {', '.join(part.within('!', '~') for part in parts)} }}")


def _signed(operand: Expression) -> Expression:
    return Expression(f"$signed({operand.text})")


def _unsigned(operand: Expression) -> Expression:
    """Keep a folded operand at its own width, where Verilog would widen its operands first."""
    return Expression(f"$unsigned({operand.text})") if operand.operator else operand


def _unary(symbol: str, operand: Expression) -> Expression:
    return Expression(symbol + operand.within(), symbol if symbol in "!~" else "unary")


def _joined(symbol: str, operands: Iterable[Expression]) -> Expression:
    first, *others = operands
    if not others:
        return first
    chained = () if symbol in _COMPARISONS else (symbol,)
    texts = [first.within("!", "~", *chained), *(each.within("!", "~") for each in others)]
    return Expression(f" {symbol} ".join(texts), symbol)


def _choice(test: Expression, if_set: Expression, if_clear: Expression) -> Expression:
    return Expression(f"{test.within('!')} ? {if_set.within()} : {if_clear.within('?')}", "?")
