"""The rule that a step writes a scratch value before it reads it, on every path.

A snapshot holds no scratch and the host loads none, so an earlier read would differ between the
model and the chip. The proof follows tests: what is written under a test may be read under the
same test, and what is written under both its senses may be read anywhere. A comparison is the
same test until one of its buffers is written.
"""

from itertools import count

from accel.isa.codes import Op
from accel.kernels.errors import KernelError
from accel.kernels.ir import Buffer, Kernel, Operand, Operation, Role, operand_of
from accel.kernels.outline import Outline


def check_scratch(kernel: Kernel) -> None:
    walk = _Walk(kernel)
    walk.write(operand_of(kernel.state), 0)
    walk.write(operand_of(kernel.reward), 0)
    walk.through(kernel.outline, 0)
    if not walk.is_written(operand_of(kernel.value), 0):
        raise KernelError(f"the host reads {kernel.value.buffer.name}, but a step may not write it")


class _Walk:
    """A guard is the set of outcomes of tests that lead somewhere: two bits for each test."""

    def __init__(self, kernel: Kernel) -> None:
        self._operations = kernel.operations
        self._tests: dict[object, int] = {}
        self._versions: dict[Buffer, int] = {}
        self._clock = count(1)
        self._written: dict[Buffer, dict[int, int]] = {each: {} for each in kernel.buffers}
        """The columns, one bit each, that have been written if a guard holds."""

    def through(self, outline: Outline, guard: int) -> int:
        """Check ``outline``. Return the outcomes for which nothing in it left the loop round it."""
        stayed = 0
        for item in outline:
            here = guard | stayed
            if isinstance(item, int):
                operation = self._operations[item]
                if operation.op == Op.BRANCH:
                    stayed |= self._not_taken(operation, here)
                else:
                    self._check_reads(operation, here)
                    if operation.keep:
                        self.write(operand_of(operation.keep), here)
                    if operation.result.view:
                        self.write(operation.result, here, operation.members)
            elif item.loop is None:
                entered = self._not_taken(self._operations[item.start], here)
                stayed |= self.through(item.body, here | entered)
            else:
                self._loop(item.body, here)
        return stayed

    def write(self, operand: Operand, guard: int, members: int = 1) -> None:
        assert operand.view
        buffer = operand.view.buffer
        self._versions[buffer] = next(self._clock)
        if buffer.role == Role.SCRATCH:
            self._note(self._written[buffer], operand.touched(members), guard)

    def _note(self, written: dict[int, int], columns: int, guard: int) -> None:
        columns = written[guard] = written.get(guard, 0) | columns
        for rival in written:
            # Where both outcomes of a test write, that test no longer matters.
            if rival != guard and _opposed(rival, guard) and columns & written[rival]:
                return self._note(written, columns & written[rival], guard & rival)

    def is_written(self, operand: Operand, guard: int, members: int = 1) -> bool:
        view = operand.view
        if not view or view.buffer.role != Role.SCRATCH:
            return True
        missing = operand.touched(members)
        for needed, columns in self._written[view.buffer].items():
            if not needed & ~guard:
                missing &= ~columns
        return not missing

    def _loop(self, body: Outline, guard: int) -> None:
        """The first lap always starts. A second one stands for all the rest, which may not."""
        before = next(self._clock)
        self.through(body, guard)
        changed = [buffer for buffer, version in self._versions.items() if version > before]
        self._versions |= dict.fromkeys(changed, next(self._clock))
        # With no block inside, a later lap does nothing that the first has not done.
        if not all(isinstance(item, int) for item in body):
            certain = {buffer: dict(self._written[buffer]) for buffer in changed}
            self.through(body, guard)
            self._versions |= dict.fromkeys(changed, next(self._clock))
            self._written |= certain

    def _not_taken(self, branch: Operation, guard: int) -> int:
        self._check_reads(branch, guard)
        versions = [self._versions.get(view.buffer) for view in branch.reads]
        test = (branch.condition.test, branch.loop, branch.a, branch.b, branch.c, *versions)
        return 1 << 2 * self._tests.setdefault(test, len(self._tests)) + branch.condition.negated

    def _check_reads(self, operation: Operation, guard: int) -> None:
        for operand in (operation.a, operation.b, operation.c):
            if (view := operand.view) and not self.is_written(operand, guard, operation.members):
                raise operation.refused(
                    f"{view.buffer.name} is scratch, and on some path it is read before it is "
                    "written; write it earlier, or declare it as state"
                )


def _opposed(one: int, other: int) -> bool:
    """Tell whether two guards differ only in the outcome of one test."""
    differing = one ^ other
    lowest = differing & -differing
    is_pair = differing == 3 * lowest and lowest.bit_length() % 2 == 1
    return is_pair and bool(one & differing) and bool(other & differing)
