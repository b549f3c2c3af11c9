"""Static scheduling: the order of the operations, and the idle cycles after each.

The hardware has no interlock, so these waits are all that keeps a read behind its write.
Operations move only within a block, between branches and their targets. Each therefore runs
exactly when the kernel says it does, and the model's path through the kernel gives the cost.

A taken branch lets everything in flight settle, and a longer way between two operations is never
less safe. So two cases cover every path: straight through, and from one lap of a loop to the next.
"""

from collections.abc import Sequence
from copy import copy
from itertools import pairwise
from operator import sub

from accel.compiler.hazards import Access, Footprint
from accel.isa.codes import RANDOM_OPS, Op
from accel.isa.datapath import BRANCH_CYCLES
from accel.isa.machine import Machine
from accel.kernels.ir import Buffer, Kernel, View
from accel.kernels.outline import loops_in

_CONTROL = (Op.BRANCH, Op.HALT)
_LONG_AGO = -(1 << 60)
# Enough laps of a loop for its waits to settle, when comparing two orders.
_TRIAL_LAPS = 2


def schedule(kernel: Kernel, machine: Machine) -> tuple[list[int], list[int]]:
    """Return the kernel's position of the operation at each address, and the wait after it."""
    scheduler = _Scheduler(kernel, machine)
    order = scheduler.order()
    return order, scheduler.waits(order)


class _Clock:
    """Issues operations one after another, each as early as its inputs allow."""

    def __init__(self, footprints: list[Footprint], inputs: list[list[tuple[int, int]]]) -> None:
        self._footprints, self._inputs = footprints, inputs
        self.starts = [_LONG_AGO] * len(footprints)
        self.free = self._settled = self._scalar_port_free = 0

    def copy(self) -> "_Clock":
        twin = copy(self)
        twin.starts = self.starts.copy()
        return twin

    # These run thousands of times in a compile, where an `if` is much cheaper than `max`.
    def earliest(self, position: int) -> int:
        footprint, start, starts = self._footprints[position], self.free, self.starts
        for producer, distance in self._inputs[position]:
            if starts[producer] + distance > start:
                start = starts[producer] + distance
        if footprint.first_scalar_write is not None:
            # Scalar results share one write port, and an activation takes longer to reach it.
            bound = self._scalar_port_free - footprint.first_scalar_write
        elif footprint.drain_cycles is not None:
            bound = self._settled - footprint.drain_cycles
        else:
            return start
        return bound if bound > start else start

    def entry(self, body: Sequence[int], offsets: Sequence[int]) -> int:
        """Return the earliest start that lets ``body`` keep its own timing."""
        return max(map(sub, map(self.earliest, body), offsets))

    def issue(self, position: int, start: int) -> None:
        footprint = self._footprints[position]
        self.starts[position] = start
        self.free, settled = start + footprint.beats, start + footprint.settled
        if settled > self._settled:
            self._settled = settled
        if footprint.first_scalar_write is not None:
            self._scalar_port_free = settled + 1

    def offsets(self, body: Sequence[int]) -> list[int]:
        """Return when each operation of ``body`` last started, counted from the first."""
        starts, first = self.starts, self.starts[body[0]]
        return [starts[position] - first for position in body]


class _Scheduler:
    def __init__(self, kernel: Kernel, machine: Machine) -> None:
        self.operations = operations = kernel.operations
        self.footprints = [Footprint(operation, machine) for operation in operations]
        writers: dict[Buffer, list[tuple[int, Access]]] = {}
        for position, footprint in enumerate(self.footprints):
            for write in footprint.writes:
                writers.setdefault(write.view.buffer, []).append((position, write))
        self.inputs = [
            [
                (writer, cycles)
                for read in reader.reads
                for writer, write in writers.get(read.view.buffer, ())
                if (cycles := write.cycles_to(read))
            ]
            for reader in self.footprints
        ]
        loops = kernel.loop_blocks
        self.innermost = {loop.start: loop.stop for loop in loops if not any(loops_in(loop.body))}
        self.loop_starts = {loop.stop: loop.start for loop in loops}
        self.branches = [at for at, each in enumerate(operations) if each.op == Op.BRANCH]
        self.blocks = {run.start: run for run in kernel.straight_runs}
        self.before = [earlier for block in self.blocks.values() for earlier in self._before(block)]

    def order(self) -> list[int]:
        """Return a greedy order; but the kernel's own for each block in which that waits less."""
        clock, order = self._clock(), []
        for block in self.blocks.values():
            before, greedy = clock.copy(), self._ordered(block, clock)
            if clock.free > before.free + sum(self.footprints[each].beats for each in block):
                for position in block:
                    before.issue(position, before.earliest(position))
                if before.free < clock.free:
                    clock, greedy = before, list(block)
            order += greedy
        self._pad_skips()
        for start, stop in self.innermost.items():
            rivals = dict.fromkeys((tuple(order[start:stop]), tuple(range(start, stop))))
            order[start:stop] = self._tighten([list(each) for each in rivals], start)
        return order

    def _ordered(self, block: range, clock: _Clock) -> list[int]:
        """Issue ``block`` on ``clock``. Of those that can go first, take the most urgent."""
        waiting, order, urgency = set(block), [], self._urgency(block)
        while waiting:
            start, _, chosen = min(
                (clock.earliest(each), -urgency[each], each)
                for each in waiting
                if self.before[each].isdisjoint(waiting)
            )
            clock.issue(chosen, start)
            waiting.remove(chosen)
            order.append(chosen)
        return order

    def waits(self, order: list[int]) -> list[int]:
        """Return waits that are safe on every path, and shortest inside the innermost loops."""
        clock, address = self._clock(), 0
        while address < len(order):
            stop = self.innermost.get(address, address + 1)
            body = order[address:stop]
            offsets = self._lap(body)[0] if address in self.innermost else [0]
            start = clock.entry(body, offsets)
            for position, offset in zip(body, offsets, strict=True):
                clock.issue(position, start + offset)
            if stop in self.loop_starts:
                # The wait after a loop's last instruction comes before the next lap too.
                lap = order[self.loop_starts[stop] : stop]
                clock.free = clock.entry(lap, clock.offsets(lap))
            address = stop
        starts, footprints = clock.starts, self.footprints
        return [*(starts[b] - starts[a] - footprints[a].beats for a, b in pairwise(order)), 0]

    def _before(self, block: range) -> list[set[int]]:
        """Return, for each operation of ``block``, the earlier ones that it must follow."""
        reads: dict[Buffer, list[tuple[int, View]]] = {}
        writes: dict[Buffer, list[tuple[int, View]]] = {}
        draws: list[int] = []
        result = []
        for position in block:
            operation = self.operations[position]
            before = set(range(block.start, position) if operation.op in _CONTROL else ())
            if operation.op in RANDOM_OPS:
                before.update(draws)
                draws.append(position)
            touched = operation.reads + operation.writes
            for views, rivals in ((touched, writes), (operation.writes, reads)):
                for view in views:
                    for earlier, other in rivals.get(view.buffer, ()):
                        if view.overlaps(other):
                            before.add(earlier)
            for views, accesses in ((operation.reads, reads), (operation.writes, writes)):
                for view in views:
                    accesses.setdefault(view.buffer, []).append((position, view))
            result.append(before)
        return result

    def _pad_skips(self) -> None:
        """Make what a branch skips last as long as taking the branch does.

        No shortcut is then slower than the long way. And the sequencer, which fetches ahead, has
        not yet counted a lap beyond the target when the branch is decided.
        """
        for branch in self.branches:
            for position in self.blocks[self.operations[branch].target]:
                self.inputs[position].append((branch, BRANCH_CYCLES))

    def _clock(self) -> _Clock:
        return _Clock(self.footprints, self.inputs)

    def _lap(self, body: list[int]) -> tuple[list[int], int]:
        """Return each operation's start within a lap, and the lap's length."""
        clock = self._clock()
        for position in body * _TRIAL_LAPS:
            clock.issue(position, clock.earliest(position))
        offsets = clock.offsets(body)
        return offsets, clock.entry(body, offsets) - clock.starts[body[0]]

    def _urgency(self, block: range) -> dict[int, int]:
        """Return the longest chain in ``block`` that hangs on each operation's last beat."""
        footprints = self.footprints
        chains = {each: footprints[each].settled for each in block}
        for reader in reversed(block):
            for writer, distance in self.inputs[reader]:
                if block.start <= writer < reader:
                    chains[writer] = max(chains[writer], distance + chains[reader])
        return {each: cycles - footprints[each].beats for each, cycles in chains.items()}

    def _tighten(self, rivals: list[list[int]], start: int) -> list[int]:
        """Take the order with the shortest lap, and swap neighbours while that shortens it."""
        (best, body), improved = min((self._lap(each)[1], each) for each in rivals), True
        busy = sum(self.footprints[position].beats for position in body)
        tried = {tuple(body)}
        while improved and best > busy:
            improved = False
            for at in range(len(body) - 1):
                first, second = body[at : at + 2]
                if first in self.before[second] or start + at + 1 in self.blocks:
                    continue
                trial = [*body[:at], second, first, *body[at + 2 :]]
                if tuple(trial) in tried:
                    continue
                tried.add(tuple(trial))
                if (period := self._lap(trial)[1]) < best:
                    body, best, improved = trial, period, True
        return body
