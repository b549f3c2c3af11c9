"""What one execution of an operation adds to the hardware's counters."""

from accel.compiler.memory import operation_rows
from accel.isa.codes import ARITHMETIC_OPS, LANE_OPS, Op, Space
from accel.kernels.ir import Operation

_MEMORIES = {
    Space.WEIGHT: "weight",
    Space.VECTOR: "vector",
    Space.HIDDEN: "vector",
    Space.SUM: "sum",
    Space.SCALAR: "scalar",
}


def count_events(operation: Operation, lanes: int) -> dict[str, int]:
    """Return the counts that do not depend on timing or data. Idle lanes count for nothing."""
    op, a, b, c = operation.op, operation.a, operation.b, operation.c
    products = operation.length * operation.columns
    results = products // operation.terms
    beats = operation_rows(operation, lanes) * operation.columns
    events = {"instructions": 1, "beats": beats}

    def count(name: str, amount: int) -> None:
        events[name] = events.get(name, 0) + amount

    if op in ARITHMETIC_OPS:
        summed = c.space != Space.NONE or operation.terms > 1
        if b.space != Space.ONE:
            count("mac" if summed else "mul", products)
        elif summed:
            count("add", products)
    if operation.function:
        count("activation", results)

    # A scalar is read once for all lanes, and operands on one port share one read.
    reads: dict[tuple[Space, str], int] = {}
    for name, operand, words in (("c", c, results), ("b", b, products), ("a", a, products)):
        if operand.space == Space.SCALAR:
            reads[operand.space, name] = results if name == "c" else beats
        elif operand.space in _MEMORIES:
            own_port = name == "a" and operand.space == Space.VECTOR
            reads[operand.space, name if own_port else ""] = words
    for (space, _), words in reads.items():
        count(f"{_MEMORIES[space]}_reads", words)
    if operation.result.space in _MEMORIES:
        count(f"{_MEMORIES[operation.result.space]}_writes", results)
    if operation.keep:
        count("sum_writes", results)
    return events


def padding_slots(operation: Operation, lanes: int) -> int:
    """Return the multiplier slots left idle because a length is no multiple of the lanes."""
    if operation.op not in (*LANE_OPS, Op.DOT):
        return 0
    return -operation.length % lanes * operation.columns
