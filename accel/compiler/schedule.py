"""Static scheduling: the order of the operations, and the idle cycles after each.

The hardware has no interlock, so these waits are all that keeps a read behind its write.
Operations move only within a block, between branches and their targets. Each therefore runs
exactly when the kernel says it does, and the model's path through the kernel gives the cost.
"""

from collections.abc import Sequence
from itertools import pairwise

from accel.compiler.hazards import Footprint
from accel.isa.codes import Op
from accel.isa.machine import BRANCH_CYCLES, Machine
from accel.kernels.ir import Buffer, Kernel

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

    # These two run thousands of times in a compile, where an `if` is much cheaper than `max`.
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

    def issue(self, position: int, not_before: int = 0) -> int:
        footprint, start = self._footprints[position], self.earliest(position)
        start = self.starts[position] = not_before if not_before > start else start
        self.free, settled = start + footprint.beats, start + footprint.settled
        if settled > self._settled:
            self._settled = settled
        if footprint.first_scalar_write is not None:
            self._scalar_port_free = settled + 1
        return start


class _Scheduler:
    def __init__(self, kernel: Kernel, machine: Machine) -> None:
        self.operations = operations = kernel.operations
        self.footprints = [Footprint(operation, machine) for operation in operations]
        writers: dict[Buffer, list[int]] = {}
        for position, footprint in enumerate(self.footprints):
            for write in footprint.writes:
                writers.setdefault(write.buffer, []).append(position)
        self.inputs = [
            [
                (writer, distance)
                for writer in {w for read in reader.reads for w in writers.get(read.buffer, ())}
                if (distance := self.footprints[writer].distance_to(reader))
            ]
            for reader in self.footprints
        ]
        self.loops = {each.target: end + 1 for end, each in enumerate(operations) if each.repeat}
        edges = {0, *self.loops, *self.loops.values()}
        for position, operation in enumerate(operations):
            if operation.op in _CONTROL:
                edges |= {position + 1, operation.target}
        self.blocks = [range(*ends) for ends in pairwise(sorted(edges))]
        self.before = {
            later: {
                earlier
                for earlier in range(block.start, later)
                if operations[later].op in _CONTROL
                or self.footprints[earlier].must_precede(self.footprints[later])
            }
            for block in self.blocks
            for later in block
        }

    def order(self) -> list[int]:
        clock, order = self._clock(), []
        urgency = self._urgency()
        for block in self.blocks:
            waiting = set(block)
            while waiting:
                ready = (each for each in waiting if self.before[each].isdisjoint(waiting))
                chosen = min(ready, key=lambda each: (clock.earliest(each), -urgency[each], each))
                clock.issue(chosen)
                waiting.remove(chosen)
                order.append(chosen)
        for start, stop in self.loops.items():
            order[start:stop] = self._tighten(order[start:stop])
        return order

    def waits(self, order: list[int]) -> list[int]:
        """Return waits that are safe on every path, and as short as can be inside the loops."""
        gaps = [0] * len(order)
        clock, address = self._clock(), 0
        # A skipped block is padded to the cost of its branch, so no shortcut is ever slower.
        skips = [
            (each.target, at) for at, each in enumerate(self.operations) if each.op == Op.BRANCH
        ]
        laps: dict[int, int] = {}
        while address < len(order):
            stop = self.loops.get(address, address + 1)
            body = order[address:stop]
            offsets, period = self._lap(body) if address in self.loops else ([0], 0)
            ready = max(
                (clock.starts[branch] + BRANCH_CYCLES for to, branch in skips if to == address),
                default=0,
            )
            start = max(ready, self._entry(clock, body, offsets))
            for at, (position, offset) in enumerate(zip(body, offsets, strict=True), address):
                free = clock.free
                gaps[at] = clock.issue(position, start + offset) - free
            if period:
                # The wait after a loop's last instruction is spent on every lap.
                laps[stop] = start + period - clock.free
                clock.free = start + period
            address = stop
        return [gap + laps.get(address, 0) for address, gap in enumerate([*gaps[1:], 0], 1)]

    def _clock(self) -> _Clock:
        return _Clock(self.footprints, self.inputs)

    def _entry(self, clock: _Clock, body: Sequence[int], offsets: Sequence[int]) -> int:
        """Return the earliest start that lets ``body`` keep its own timing."""
        pairs = zip(body, offsets, strict=True)
        return max(clock.earliest(position) - offset for position, offset in pairs)

    def _lap(self, body: Sequence[int]) -> tuple[list[int], int]:
        """Return each operation's start within a lap, and the lap's length."""
        clock = self._clock()
        for _ in range(_TRIAL_LAPS):
            starts = [clock.issue(position) for position in body]
        # Replaying with those starts as bounds makes the lap safe whatever came before it.
        clock = self._clock()
        offsets = [
            clock.issue(position, start - starts[0])
            for position, start in zip(body, starts, strict=True)
        ]
        return offsets, self._entry(clock, body, offsets)

    def _urgency(self) -> list[int]:
        """Return the length of the longest chain of results that hangs on each operation."""
        urgency = [footprint.settled for footprint in self.footprints]
        for reader in reversed(range(len(urgency))):
            for writer, distance in self.inputs[reader]:
                if writer < reader:
                    urgency[writer] = max(urgency[writer], distance + urgency[reader])
        return urgency

    def _tighten(self, body: list[int]) -> list[int]:
        """Swap neighbours while that shortens the lap: the greedy order cannot see round it."""
        best, improved = self._lap(body)[1], True
        busy = sum(self.footprints[position].beats for position in body)
        tried = {tuple(body)}
        while improved and best > busy:
            improved = False
            for at in range(len(body) - 1):
                first, second = body[at : at + 2]
                if first in self.before[second] or self.operations[first].op in _CONTROL:
                    continue
                trial = [*body[:at], second, first, *body[at + 2 :]]
                if tuple(trial) in tried:
                    continue
                tried.add(tuple(trial))
                if (period := self._lap(trial)[1]) < best:
                    body, best, improved = trial, period, True
        return body
