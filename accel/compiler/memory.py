"""Placing buffers in memory, and sizing a machine to hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

from accel.isa.codes import LANE_OPS, Function, Op, Space
from accel.isa.datapath import MEMORIES, PORT_OF, Writer, written_by
from accel.isa.machine import MIN_LOOPS, Machine, bits_for
from accel.kernels.ir import Buffer, Kernel, Operation, Role, Shown
from accel.support.errors import AccelError

_BLOCK_ROWS = 512


def rows_for(length: int, lanes: int) -> int:
    return -(-length // lanes)


def column_rows(buffer: Buffer, lanes: int) -> int:
    """Return the rows of its memory that one column of ``buffer`` takes."""
    return rows_for(buffer.length, lanes if MEMORIES[buffer.space].in_lanes else 1)


def operation_rows(operation: Operation, lanes: int) -> int:
    """Return the beats that one column takes."""
    length = operation.length
    return length if length == 1 or operation.op == Op.SCALAR else rows_for(length, lanes)


def place(kernel: Kernel, lanes: int) -> tuple[dict[Buffer, int], dict[Space, int]]:
    """Return each buffer's first row, and the rows used in each memory.

    Element ``i`` of column ``j`` is in lane ``i % lanes``, ``j × rows + i // lanes`` rows further
    on. Stored buffers come first, so their addresses do not depend on the scratch that follows.
    The shown ones lead, so that the hardware depends only on how many there are. Scratch vectors
    that are never needed together share rows.
    """
    addresses, used = {}, dict.fromkeys(MEMORIES, 0)
    lives = _lives(kernel)
    for buffer in dict.fromkeys((*kernel.shown(), *kernel.stored(), *kernel.buffers)):
        if buffer not in lives:
            addresses[buffer] = used[buffer.space]
            used[buffer.space] += column_rows(buffer, lanes) * buffer.columns
    firsts = dict(used)
    taken: dict[Space, list[tuple[int, int, range]]] = {space: [] for space in MEMORIES}
    for buffer, life in sorted(lives.items(), key=lambda item: -len(item[1])):
        row, rows = firsts[buffer.space], column_rows(buffer, lanes) * buffer.columns
        for first, stop, other in sorted(taken[buffer.space], key=itemgetter(0)):
            if other.start < life.stop and life.start < other.stop and first < row + rows:
                row = max(row, stop)
        addresses[buffer] = row
        taken[buffer.space].append((row, row + rows, life))
        used[buffer.space] = max(used[buffer.space], row + rows)
    return addresses, used


def _lives(kernel: Kernel) -> dict[Buffer, range]:
    """Return the positions over which each scratch vector must keep its rows, in any schedule."""
    spans = [run for run in kernel.straight_runs for _ in run]
    for start, stop, _, level, _ in kernel.loop_blocks:
        if level == 0:
            spans[start:stop] = [range(start, stop)] * (stop - start)
    lives: dict[Buffer, range] = {}
    for span, operation in zip(spans, kernel.operations, strict=True):
        for buffer, _, _ in operation.reads + operation.writes:
            if buffer.role == Role.SCRATCH and buffer.space != Space.SCALAR:
                lives[buffer] = range(lives.get(buffer, span).start, span.stop)
    return lives


def size_machine(
    kernel: Kernel, others: Sequence[Kernel], lanes: int, given: Mapping[str, int]
) -> Machine:
    """Return a machine that runs ``kernel``, and ``others`` too where a size is not ``given``."""
    needs, lean = _needs(kernel, lanes), bool(given.get("lean"))
    kernels, theirs = (kernel, *others), [_needs(each, lanes) for each in others]
    sizes: dict[str, Any] = {}
    for key, needed in needs.items():
        chosen = given.get(key)
        if chosen is not None and chosen < needed:
            raise AccelError(f"hardware.{key} is {chosen}, but this design needs {needed}")
        rows = max(each[key] for each in (needs, *theirs))
        sizes[key] = chosen or (max(rows, 2) if lean else _round_up(rows))
    if not needs["table_words"]:
        del sizes["table_words"]
    format, operations = kernel.format, [op for each in kernels for op in each.operations]
    members = [max(each.members, 2) for each in operations if each.is_stacked]

    def functions(in_lanes: bool) -> tuple[Function, ...]:
        used = {each.function for each in operations if (each.op in LANE_OPS) == in_lanes}
        return tuple(sorted(used - {Function.NONE}))

    machine = Machine(
        lanes=lanes,
        format=format,
        loops=max(MIN_LOOPS, *(len(each.loops) for each in kernels)),
        loop_levels=max(map(loop_levels, kernels)),
        # All that the accumulator's width allows; the tree adds a whole row in any case.
        max_terms=(1 << (max(kernel.max_terms, lanes) + 1).bit_length()) - 2,
        rest_action=tuple(format.to_words(kernel.rest_action).tolist()),
        lane_functions=functions(in_lanes=True),
        scalar_functions=functions(in_lanes=False),
        most_members=1 << (max(members, default=1) - 1).bit_length(),
        draws_uniform=any(each.op == Op.UNIFORM for each in operations),
        lean=lean,
        shown_flags=len(kernel.shown(Shown.FLAG)),
        shown_counts=len(kernel.shown(Shown.COUNT)),
        **sizes | (_unused_reads(operations) if lean else {}),
    )
    bits = max(_count_bits(each, lanes) for each in operations)
    return replace(machine, least_count_bits=bits) if bits > machine.count_bits else machine


def runs_on(machine: Machine, operation: Operation) -> bool:
    """Tell whether a machine that was sized for other kernels has the logic for ``operation``."""
    functions = machine.lane_functions if operation.op in LANE_OPS else machine.scalar_functions
    return (
        operation.op in machine.ops
        and operation.function in (Function.NONE, *functions)
        and max(operation.members, 2 * operation.is_stacked) <= machine.most_members
        and _count_bits(operation, machine.lanes) <= machine.count_bits
        and _routes(operation).isdisjoint(machine.unused_routes)
        and _read_on_two_ports(operation).isdisjoint(machine.single_ported)
    )


def _count_bits(operation: Operation, lanes: int) -> int:
    return bits_for(max(operation_rows(operation, lanes), operation.columns))


def _routes(operation: Operation) -> set[tuple[Space, str]]:
    # The scalar unit makes the 1 that is added to a scalar.
    names = "abc" if operation.op in LANE_OPS else "ab"
    return {(getattr(operation, name).space, name) for name in names}


def _read_on_two_ports(operation: Operation) -> set[Space]:
    spaces = [port.space for port in set(map(PORT_OF.get, _routes(operation))) if port]
    return {space for space in spaces if spaces.count(space) > 1}


def _unused_reads(operations: Sequence[Operation]) -> dict[str, Any]:
    """Return the fields of a machine that leaves out what neither these nor the host need."""
    in_lanes = written_by(Writer.ROUNDED, Writer.ACTIVATED)
    used = {(space, "a") for space in in_lanes if MEMORIES[space].on_bus}
    used = used.union(*map(_routes, operations))
    routes = [(Space.ONE, "c"), *(route for route in PORT_OF if route[0] in in_lanes)]
    doubled = set().union(*map(_read_on_two_ports, operations))
    return {
        "unused_routes": tuple(route for route in routes if route not in used),
        "single_ported": tuple(
            space for space in in_lanes if len(MEMORIES[space].ports) > 1 and space not in doubled
        ),
    }


def loop_levels(kernel: Kernel) -> int:
    """Return the most loops that are under way at once."""
    return max((loop.level + 1 for loop in kernel.loop_blocks), default=0)


def _needs(kernel: Kernel, lanes: int) -> dict[str, int]:
    rows = {MEMORIES[space].size_key: used for space, used in place(kernel, lanes)[1].items()}
    return rows | {"program_words": len(kernel.operations)}


def _round_up(rows: int) -> int:
    """Use the address space or block RAM that is paid for anyway."""
    return 1 << bits_for(rows) if rows <= _BLOCK_ROWS else rows + -rows % _BLOCK_ROWS
