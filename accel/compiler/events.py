"""What one execution of an operation adds to the hardware's counters."""

from accel.compiler.memory import operation_rows
from accel.isa.codes import ARITHMETIC_OPS, LANE_OPS, Op, Space
from accel.isa.datapath import MEMORIES, PORT_OF
from accel.kernels.ir import NOTHING, Operation

_READS = {space: f"{memory.counter}_reads" for space, memory in MEMORIES.items()}
_WRITES = {space: f"{memory.counter}_writes" for space, memory in MEMORIES.items()}


def count_events(operation: Operation, lanes: int) -> dict[str, int]:
    """Return the counts that do not depend on timing or data. Idle lanes count for nothing."""
    a, b, c = operation.a, operation.b, operation.c
    products = operation.products
    results = products // operation.terms
    beats = operation_rows(operation, lanes) * operation.columns * operation.members
    events = {"instructions": 1, "beats": beats}
    if operation.op in ARITHMETIC_OPS:
        summed = operation.terms > 1 or c != NOTHING
        if b.space != Space.ONE:
            events["mac" if summed else "mul"] = products
        elif summed:
            events["add"] = products
    if operation.function:
        events["activation"] = results

    # Operands on one port share one read, and a word that all lanes share is read once.
    ports = []
    for name, (space, view, *_) in (("a", a), ("b", b), ("c", c)):
        if view and (port := PORT_OF[space, name]) not in ports:
            ports.append(port)
            words = results if name == "c" else products if MEMORIES[space].in_lanes else beats
            events[_READS[space]] = events.get(_READS[space], 0) + words
    for view in operation.writes:
        words = products if view is operation.keep and operation.op == Op.DOT else results
        events[_WRITES[view.buffer.space]] = words
    return events


def padding_slots(operation: Operation, lanes: int) -> int:
    """Return the multiplier slots left idle because a length is no multiple of the lanes."""
    if operation.op not in (*LANE_OPS, Op.DOT):
        return 0
    return -operation.length % lanes * operation.columns * operation.members
