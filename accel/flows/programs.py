"""Compiling a design's kernels for the machine that it builds."""

from accel.compiler import Program, compile_kernel, size_machine
from accel.design import Design, algorithm_of
from accel.isa.machine import Machine
from accel.kernels import Kernel, checked, faithful


def compile_design(design: Design) -> Program:
    """Compile ``design`` as it stands. Fitting it to its plant comes first."""
    algorithm = algorithm_of(design)
    kernels = {name: _kernel(design, name) for name in {algorithm.variant, algorithm.largest}}
    return compile_kernel(kernels[algorithm.variant], _machine(design, kernels))


def compile_variants(design: Design) -> dict[str, Program]:
    """Compile each variant of ``design``'s algorithm, to compare them on the one machine."""
    kernels = {name: _kernel(design, name) for name in algorithm_of(design).variants}
    machine = _machine(design, kernels)
    return {name: compile_kernel(kernel, machine) for name, kernel in kernels.items()}


def _kernel(design: Design, variant: str) -> Kernel:
    return faithful(checked(algorithm_of(algorithm_of(design).as_variant(variant)).whole_kernel()))


def _machine(design: Design, kernels: dict[str, Kernel]) -> Machine:
    algorithm, hardware = algorithm_of(design), design.hardware
    own, largest = kernels[algorithm.variant], kernels[algorithm.largest]
    return size_machine(own, largest, hardware.lanes, hardware.model_dump(exclude_none=True))
