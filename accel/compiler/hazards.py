"""When an operation touches each value, and so how closely another may follow it."""

from dataclasses import dataclass

from accel.compiler.memory import operation_rows
from accel.isa.codes import Function, Op, Space
from accel.isa.datapath import BRANCH_CYCLES
from accel.isa.machine import Machine
from accel.kernels.ir import Operation, View

# Nothing may be in flight at a taken branch's target, nor uncounted at the end of a step. Results
# may settle this long after the branch or the halt issues.
_DRAIN_CYCLES = {Op.BRANCH: BRANCH_CYCLES, Op.HALT: 1}


@dataclass(slots=True)
class Access:
    """When each value of ``view`` is first touched: at a beat that is linear in its position."""

    view: View
    first_beat: int
    beats_per_column: int
    last_row_beats: int
    """From a column's first row to its last."""

    def cycles_to(self, read: "Access") -> int:
        """Return the fewest cycles from this write's start to ``read``'s; 0 if they are apart."""
        (_, start, columns), (_, read_start, read_columns) = self.view, read.view
        first, stop = max(start, read_start), min(start + columns, read_start + read_columns)
        if first >= stop:
            return 0
        column = stop - 1 if self.beats_per_column > read.beats_per_column else first
        lead = self.first_beat + (column - start) * self.beats_per_column
        lead -= (column - read_start) * read.beats_per_column
        if self.last_row_beats > read.last_row_beats:
            lead += self.last_row_beats - read.last_row_beats
        return lead if lead > 1 else 1


class Footprint:
    """An operation's beats, reads and writes. A write's beat includes its latency."""

    def __init__(self, operation: Operation, machine: Machine) -> None:
        op, columns = operation.op, operation.columns
        rows = operation_rows(operation, machine.lanes)
        self.beats = rows * columns * operation.members
        if op == Op.MATVEC:
            per_column, down, last_term = 1, (rows - 1) * columns, columns - 1
        else:
            per_column, down, last_term = rows, rows - 1, 0 if op == Op.MAP else rows - 1
        # The terms of a sum of scalars lie along a buffer's columns, one to a beat.
        read_step = 1 if op == Op.SCALAR else per_column
        self.reads = [Access(view, 0, read_step, down) for view in operation.reads]

        self.writes = []
        self.settled = 0
        """Cycles from the first beat until every result can be read."""
        self.first_scalar_write = None
        for view in operation.writes:
            space, kept = view.buffer.space, view is operation.keep
            function = Function.NONE if kept else operation.function
            latency = machine.latency_cycles(space, function, in_lane=operation.ends_in_lane)
            self.settled = max(self.settled, self.beats - 1 + latency)
            if space == Space.SCALAR:
                self.first_scalar_write = last_term + latency
                self.writes.append(Access(view, last_term + latency, per_column, 0))
            else:
                first_beat = latency + last_term * (op != Op.DOT)
                self.writes.append(Access(view, first_beat, per_column, down))
        if operation.is_stacked:
            # Such an operation is long, so little is lost by waiting for all of it.
            self.reads = [Access(view, 0, 0, 0) for view in operation.reads]
            self.writes = [Access(view, self.settled, 0, 0) for view in operation.writes]
        self.drain_cycles = _DRAIN_CYCLES.get(op)
