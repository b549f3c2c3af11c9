"""What each of Yosys's cells computes, in LLVM's integers of any width."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir

from accel.flows.verification.compiled.netlist import Cell

# Given the builder, the cell, and the values on its pins in the order of their names.
Operator = Callable[..., Any]


def resized(builder: Any, value: Any, bits: int, signed: bool = False) -> Any:
    extend = builder.sext if signed else builder.zext
    return (builder.trunc if bits < value.type.width else extend)(value, ir.IntType(bits))


def _wrapping(name: str, builder: Any, cell: Cell, *operands: Any) -> Any:
    bits = len(cell.output)
    return getattr(builder, name)(*(resized(builder, x, bits, cell.signed) for x in operands))


def _compared(test: str, builder: Any, cell: Cell, *operands: Any) -> Any:
    bits, compare = max(x.type.width for x in operands), builder.icmp_unsigned
    compare = builder.icmp_signed if cell.signed else compare
    return compare(test, *(resized(builder, x, bits, cell.signed) for x in operands))


def _shifted(name: str, builder: Any, cell: Cell, value: Any, amount: Any) -> Any:
    """LLVM gives no result for a shift by the whole width, so a spare bit takes the longest."""
    bits = max(value.type.width, len(cell.output))
    wide, name = max(bits + 1, amount.type.width), name if cell.signed or name == "shl" else "lshr"
    value = resized(builder, resized(builder, value, bits, cell.signed), wide, name == "ashr")
    amount, most = resized(builder, amount, wide), value.type(bits)
    limited = builder.select(builder.icmp_unsigned("<", amount, most), amount, most)
    return getattr(builder, name)(value, limited)


def _equals(test: str, constant: int, builder: Any, cell: Cell | None, value: Any) -> Any:
    return builder.icmp_unsigned(test, value, value.type(constant))


is_set = partial(_equals, "!=", 0)

OPERATORS: dict[str, Operator] = {
    **{name: partial(_wrapping, name) for name in ("add", "sub", "mul", "xor", "neg")},
    **{name: partial(_wrapping, f"{name}_") for name in ("and", "or", "not")},
    **{
        name: partial(_compared, test)
        for name, test in dict(eq="==", ne="!=", lt="<", le="<=", gt=">", ge=">=").items()  # noqa: C408
    },
    "shl": partial(_shifted, "shl"),
    "shr": partial(_shifted, "lshr"),
    "sshr": partial(_shifted, "ashr"),
    "reduce_or": is_set,
    "reduce_bool": is_set,
    "logic_not": partial(_equals, "==", 0),
    "reduce_and": partial(_equals, "==", -1),
    "reduce_xor": lambda builder, cell, a: resized(builder, builder.ctpop(a), 1),
    "mux": lambda builder, cell, a, b, s: builder.select(s, b, a),
}
