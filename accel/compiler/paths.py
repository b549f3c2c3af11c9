"""The path that a step takes through a kernel, worked out without running it."""

import numpy as np

from accel.isa.codes import Op
from accel.kernels.ir import Kernel, Operation, Path
from accel.kernels.outline import Block, Outline


def trace(
    kernel: Kernel, flags: int, iterations: tuple[int, ...] | None, quiet: bool = False
) -> Path:
    """See ``Program.path``."""
    operations, caps = kernel.operations, kernel.caps
    visits, taken = [0] * len(operations), [0] * len(operations)

    def is_idle(outline: Outline) -> bool:
        """Tell whether a loop here has 0 iterations, and no comparison of its own to skip it."""
        return iterations is not None and any(
            is_idle(item.body) and not operations[item.start].condition.tests_data
            if item.loop is None
            else iterations[item.loop] == 0 < caps[item.loop]
            for item in outline
            if isinstance(item, Block)
        )

    def skips(branch: Operation, body: Outline) -> bool:
        condition = branch.condition
        if condition.tests_data:
            return quiet or is_idle(body)
        capped = bool(condition.cap_below) and caps[branch.loop] < condition.cap_below
        holds = capped or flags & condition.flag != 0
        return holds != condition.negated

    def run_loop(body: Outline, loop: int, times: int) -> None:
        laps = cap = max(caps[loop], 1)
        if iterations and iterations[loop] < caps[loop]:
            laps = iterations[loop]
        exits = [
            each for each in body if isinstance(each, int) and operations[each].op == Op.BRANCH
        ]
        if exits and laps < cap:
            run(body[: body.index(exits[0]) + 1], times)
            taken[exits[0]] += times
        run(body, times * (laps if exits else max(laps, 1)))

    def run(outline: Outline, times: int) -> None:
        for item in outline:
            if isinstance(item, int):
                visits[item] += times
            elif item.loop is not None:
                run_loop(item.body, item.loop, times)
            else:
                visits[item.start] += times
                if skips(operations[item.start], item.body):
                    taken[item.start] += times
                else:
                    run(item.body, times)

    run(kernel.outline, 1)
    return Path(*np.array([visits, taken], np.int64))
