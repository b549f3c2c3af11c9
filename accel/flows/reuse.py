"""Kernels and schedules that the points of a sweep have in common, for their costs alone.

A kernel does not depend on the lanes, nor a schedule on the word length, a rate, a cap, or how full
a vector's last row is. Together they are three quarters of the work of costing a point.
Hardware is always compiled afresh.
"""

from collections.abc import Callable, Hashable
from dataclasses import fields
from functools import lru_cache
from operator import attrgetter
from typing import Any

from accel.compiler.memory import operation_rows
from accel.compiler.schedule import schedule
from accel.design import Design
from accel.design.algorithms import BUILT_IN
from accel.isa.datapath import MEMORIES
from accel.isa.machine import Machine
from accel.kernels.ir import Kernel, Operation, View

_MOST_KEPT = 256
_BESIDE_THE_KERNEL: dict[str, Any] = {
    **dict.fromkeys(("name", "budget", "energy", "interface"), True),
    "hardware": {"lanes", "lean", "program_words", *(m.size_key for m in MEMORIES.values())},
}
_OPERANDS = ("a", "b", "c", "result")
_operands = attrgetter(*_OPERANDS)
_other_fields = attrgetter(
    *(
        each.name
        for each in fields(Operation)
        if each.init and each.name not in (*_OPERANDS, "keep", "length")
    )
)


def reused_kernel(design: Design, variant: str, build: Callable[[], Kernel]) -> Kernel:
    """Return what ``build`` gives. A user's algorithm may read any key, so its kernel is new."""
    if design.algorithm.name not in (None, *BUILT_IN):
        return build()
    return _kept((variant, design.model_dump_json(exclude=_BESIDE_THE_KERNEL)), build)


def reused_schedule(kernel: Kernel, machine: Machine) -> tuple[list[int], list[int]]:
    rows = tuple([operation_rows(each, machine.lanes) for each in kernel.operations])
    timing = machine.tree_cycles, *machine.read_at_issue
    return _kept((_shape(kernel), rows, timing), lambda: schedule(kernel, machine))


def _kept(key: Hashable, make: Callable[[], Any]) -> Any:
    if not (slot := _slot(key)):
        slot.append(make())
    return slot[0]


@lru_cache(_MOST_KEPT)
def _slot(key: Hashable) -> list[Any]:
    return []


@lru_cache(_MOST_KEPT)
def _shape(kernel: Kernel) -> Hashable:
    """Return all of ``kernel`` but its number format, its values, its caps and its lengths."""

    def where(view: View | None) -> Hashable:
        return view and (view.buffer.name, view.start, view.columns)

    buffers = tuple((each.name, each.space, each.columns) for each in kernel.buffers)
    operations = tuple(
        (
            _other_fields(operation),
            where(operation.keep),
            *[(space, where(view), *rest) for space, view, *rest in _operands(operation)],
        )
        for operation in kernel.operations
    )
    return buffers, operations
