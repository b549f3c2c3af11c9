"""A compiled design: its instructions, where its values are, and what any path through it costs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.compiler.events import count_events
from accel.compiler.memory import column_rows, loop_levels, operation_rows, place
from accel.compiler.paths import trace
from accel.compiler.schedule import schedule
from accel.isa.codes import Index, Op, Space
from accel.isa.counters import COUNTER_BITS, DATA_COUNTERS, counters
from accel.isa.datapath import BRANCH_CYCLES, FETCH_CYCLES, HALT_CYCLES, MEMORIES
from accel.isa.format import Words
from accel.isa.instruction import encode
from accel.isa.machine import WAIT_BITS, Machine
from accel.kernels.ir import Buffer, Kernel, Operand, Path, View
from accel.support.errors import AccelError

# Between the cycle in which a result can be forwarded and the one in which a port shows it,
# plus the first instruction's fetch.
_ACTION_PORT_CYCLES = 1 + FETCH_CYCLES


@dataclass(frozen=True, eq=False)
class Program:
    kernel: Kernel
    machine: Machine
    order: list[int]
    """The kernel's position of the operation at each program address."""
    waits: list[int]
    """Idle cycles after the instruction at each address."""
    addresses: dict[Buffer, int]

    @cached_property
    def loop_names(self) -> list[str]:
        """One for each of the machine's loops."""
        return self.machine.loop_names(list(self.kernel.loops))

    @cached_property
    def path_counters(self) -> list[str]:
        """The counters that follow from the path alone."""
        return [
            name for name in counters(self.loop_names, self.machine) if name not in DATA_COUNTERS
        ]

    def locate(self, view: View | Buffer) -> tuple[Words, Words]:
        """Return the row and the lane of each value, as ``(length, columns)`` arrays."""
        buffer, start, columns = View(view, 0, view.columns) if isinstance(view, Buffer) else view
        element, column = np.indices((buffer.length, columns))
        lanes = self.machine.lanes
        row, lane = np.divmod(element, lanes if MEMORIES[buffer.space].in_lanes else 1)
        rows = column_rows(buffer, lanes)
        return self.addresses[buffer] + (start + column) * rows + row, lane

    def address(self, view: View) -> int:
        """Return the first row of ``view``."""
        return self.addresses[view.buffer] + view.start * column_rows(
            view.buffer, self.machine.lanes
        )

    @cached_property
    def instructions(self) -> list[int]:
        """The encoded program."""
        return [encode(self.machine, self.fields(at)) for at in range(len(self.order))]

    def fields(self, address: int) -> dict[str, Any]:
        """Return the fields of the instruction at ``address``."""
        operation, lanes = self.kernel.operations[self.order[address]], self.machine.lanes
        # Branches keep their addresses, and a loop's end belongs to whatever is scheduled last.
        control = self.kernel.operations[address]
        views, spaced = operation.reads + operation.writes, operation.b.spacing > 1
        tables = [view for view in views if view.buffer.space == Space.TABLE]
        return {
            "op": operation.op,
            **{name: self._operand(getattr(operation, name)) for name in ("a", "b", "c", "result")},
            "keep_address": self.address(operation.keep) if operation.keep else 0,
            "keep": operation.keep is not None,
            "subtract": operation.subtract,
            "function": operation.function,
            "emit": operation.emit,
            "last_row": operation_rows(operation, lanes) - 1,
            "last_column": operation.columns - 1,
            "last_lane": 0 if operation.op == Op.SCALAR else (operation.length - 1) % lanes,
            "last_member": operation.members - 1,
            "spacing": tables[0].length if tables else operation.b.spacing * spaced,
            "wait": self.waits[address],
            "condition": control.condition,
            "loop": control.loop,
            "level": self._levels.get(address, 0),
            "repeat": control.repeat,
            "target": control.target,
        }

    def counts_by_operation(self, path: Path) -> NDArray[Any]:
        """Return a row for each of the kernel's operations, a column for each ``path_counters``."""
        per_visit, per_taken = self._costs
        return path.visits[:, None] * per_visit + path.taken[:, None] * per_taken

    def counts(self, path: Path) -> dict[str, Any]:
        """Return what the hardware's counters show after ``path``, summed over its steps."""
        per_visit, per_taken = self._costs
        totals = path.visits @ per_visit + path.taken @ per_taken
        return dict(zip(self.path_counters, totals.tolist(), strict=True))

    def path(self, flags: int = 0, iterations: tuple[int, ...] | None = None) -> Path:
        """Return the path of a step in which no comparison skips a block or leaves a loop.

        ``iterations`` cuts each loop short, every time that it runs. One with 0 iterations is
        skipped by the innermost comparison round it.
        """
        return trace(self.kernel, flags, iterations)

    @property
    def quiet_path(self) -> Path:
        """The path of a step with no flag, in which every comparison skips its block."""
        return trace(self.kernel, 0, None, quiet=True)

    @property
    def worst_flags(self) -> int:
        """The flags of the longest step."""
        return self._worst[0]

    @property
    def worst_path(self) -> Path:
        """No step takes more cycles. None takes as many, if two comparisons exclude each other."""
        return self._worst[1]

    @cached_property
    def _worst(self) -> tuple[int, Path]:
        """A branch is never slower than what it skips, so only flags that a block needs compete."""
        needed = 0
        for operation in self.kernel.operations:
            if operation.condition and operation.condition.negated:
                needed |= operation.condition.flag
        rivals = [(flags, self.path(flags)) for flags in range(needed + 1) if not flags & ~needed]
        work = itemgetter("cycles", "beats")
        return max(rivals, key=lambda rival: work(self.counts(rival[1]))) if needed else rivals[0]

    @cached_property
    def cycle_terms(self) -> dict[tuple[str, ...], int]:
        """A bound on a step's cycles at any caps, for a driver's timeout.

        Each key names the loops round some instructions, outermost first, and ``()`` those in no
        loop. Multiply its cycles by ``max(cap, 1)`` for each of those loops, and add them all up.
        """
        nests: list[tuple[str, ...]] = [()] * len(self.order)
        for start, stop, loop, *_ in self.kernel.loop_blocks:
            name = self.loop_names[loop or 0]
            nests[start:stop] = [(*nest, name) for nest in nests[start:stop]]
        terms = dict.fromkeys([(), *nests], 0)
        cycles = self._costs[0][:, self.path_counters.index("cycles")].tolist()
        for nest, each in zip(nests, cycles, strict=True):
            terms[nest] += each
        return terms

    @cached_property
    def _levels(self) -> dict[int, int]:
        """The number of loops round each loop, by its last address."""
        return {loop.stop - 1: loop.level for loop in self.kernel.loop_blocks}

    def _operand(self, operand: Operand) -> dict[str, int]:
        space, view, stride, step, spacing = operand
        return {
            "space": space,
            "index": Index.MATRIX if spacing > 1 else stride,
            "address": self.address(view) if view else 0,
            "step": step * column_rows(view.buffer, self.machine.lanes) if view else 0,
        }

    @cached_property
    def _costs(self) -> tuple[Words, Words]:
        operations = self.kernel.operations
        visit: list[dict[str, int]] = [{}] * len(operations)
        taken: list[dict[str, int]] = [{} for _ in operations]
        before_action = True
        for position, wait in zip(self.order, self.waits, strict=True):
            operation = operations[position]
            events = visit[position] = count_events(operation, self.machine.lanes)
            events["cycles"] = events["beats"] + wait
            if not operation.writes:
                if operation.op == Op.HALT:
                    events["cycles"] = HALT_CYCLES
                elif operation.op == Op.BRANCH:
                    taken[position]["cycles"] = BRANCH_CYCLES - events["cycles"]
            if operation.repeat:
                events[f"{self.loop_names[operation.loop]}_iterations"] = 1
            if operation.emit:
                latency = self.machine.latency_cycles(Space.SCALAR) + _ACTION_PORT_CYCLES
                events["action_latency_cycles"] = events["beats"] - 1 + latency
                before_action = False
            elif before_action:
                for cost in (events, taken[position]):
                    cost["action_latency_cycles"] = cost.get("cycles", 0)
        columns = {name: column for column, name in enumerate(self.path_counters)}
        per_visit, per_taken = np.zeros((2, len(operations), len(self.path_counters)), np.int64)
        for table, rows in ((per_visit, visit), (per_taken, taken)):
            for position, row in enumerate(rows):
                for name, count in row.items():
                    table[position, columns[name]] = count
        return per_visit, per_taken


def compile_kernel(
    kernel: Kernel,
    machine: Machine,
    schedule: Callable[[Kernel, Machine], tuple[list[int], list[int]]] = schedule,
) -> Program:
    """Compile ``kernel`` for a machine that is large enough to hold it."""
    assert loop_levels(kernel) <= machine.loop_levels, "the machine was sized for another kernel"
    order, waits = schedule(kernel, machine)
    assert max(waits) < 1 << WAIT_BITS, "no latency is this long"
    program = Program(kernel, machine, order, waits, place(kernel, machine.lanes)[0])
    name, most = max(program.counts(program.worst_path).items(), key=lambda item: item[1])
    if most >> COUNTER_BITS:
        raise AccelError(
            f"one step would count {most:,} {name}, past the limit of the {COUNTER_BITS}-bit "
            "counters; use a smaller network or lower iteration caps"
        )
    return program
