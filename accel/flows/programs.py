"""Compiling a design's kernels for the machine that it builds."""

from collections.abc import Collection, Iterable
from functools import partial

import numpy as np

from accel.compiler import Program, compile_kernel, size_machine
from accel.design import Design, algorithm_of
from accel.design.loop import Loop
from accel.design.scaling import Fit
from accel.flows.reuse import reused_kernel, reused_schedule
from accel.isa.codes import Op
from accel.isa.machine import Machine
from accel.kernels import Kernel, checked, faithful
from accel.kernels.converters import PHASE, with_converters
from accel.kernels.ir import Path


def compile_design(design: Design, loop: Loop | None = None) -> Program:
    """Compile ``design`` as it stands. Fitting it to its plant comes first.

    ``loop`` is what :func:`loop_of` gave for it, if that is at hand.
    """
    algorithm = algorithm_of(design)
    kernels = _kernels(design, {algorithm.variant, *_sharers(design)}, loop)
    return compile_kernel(kernels[algorithm.variant], _machine(design, kernels, algorithm.variant))


def compile_to_cost(design: Design, variants: Collection[str]) -> dict[str, Program]:
    """Compile each of ``variants`` for its machine, with what earlier designs share with it."""
    kernels = _kernels(design, {*variants, *_sharers(design)}, reuse=True)
    return {
        name: compile_kernel(kernels[name], _machine(design, kernels, name), reused_schedule)
        for name in variants
    }


def loop_of(fit: Fit) -> Loop | None:
    """Return the loop that a design with converters runs by itself."""
    if fit.design.interface.converters is None:
        return None
    # Gymnasium is slow to import, and most designs do not need it here.
    from accel.plants.objective import objective_of

    return Loop.of(fit.design, fit.scaling, objective_of(fit.design, fit.scaling))


def whole_path(program: Program, path: Path, steps: int) -> Path:
    """Return the ``path`` of a training run, with the converters' stage added to each step."""
    own = [each.phase != PHASE or each.op == Op.HALT for each in program.kernel.operations]
    whole = np.array(program.path(0)) * steps
    whole[:, own] = path
    return Path(*whole)


def _kernels(
    design: Design, variants: Iterable[str], loop: Loop | None = None, *, reuse: bool = False
) -> dict[str, Kernel]:
    algorithm, kernels = algorithm_of(design), {}
    if design.interface.converters and loop is None:
        loop = loop_of(algorithm.fit())

    def build(name: str) -> Kernel:
        return faithful(checked(algorithm_of(algorithm.as_variant(name)).whole_kernel()))

    for name in variants:
        kernel = reused_kernel(design, name, partial(build, name)) if reuse else build(name)
        kernels[name] = with_converters(kernel, loop) if loop else kernel
    return kernels


def _sharers(design: Design) -> list[str]:
    """Return the variants that the machine makes room for: in a lean build, none but its own."""
    return [] if design.hardware.lean else algorithm_of(design).largest


def _machine(design: Design, kernels: dict[str, Kernel], variant: str) -> Machine:
    hardware, own = design.hardware, kernels[variant]
    others = [kernels[name] for name in _sharers(design) if name != variant]
    given = hardware.model_dump(exclude_none=True)
    return size_machine(own, others, hardware.lanes, given)
