"""The language that algorithms are written in: whole-vector operations, for compiler and model."""

from typing import TYPE_CHECKING

from accel.kernels.builder import Builder
from accel.kernels.errors import KernelError
from accel.kernels.ir import Kernel, Role, Stack, View
from accel.kernels.rules import checked
from accel.support.errors import AccelError

if TYPE_CHECKING:
    from accel.design import Design

__all__ = [
    "Builder",
    "Kernel",
    "KernelError",
    "Role",
    "Stack",
    "View",
    "build_kernel",
    "checked",
    "faithful",
]


def build_kernel(design: "Design") -> Kernel:
    """Return one step of ``design``'s algorithm, with its plant's sizes and bounds."""
    from accel.design import algorithm_of

    return faithful(checked(algorithm_of(algorithm_of(design).fit().design).whole_kernel()))


def faithful(kernel: Kernel) -> Kernel:
    """Return ``kernel``, unless its number format distorts a setting that the design chose."""
    format = kernel.format
    distorted = dict.fromkeys(
        f"{key} needs the value {value:.4g} on the chip, but the nearest {format} word "
        f"is {format.to_floats(format.to_words(value)):.4g}"
        for buffer in kernel.stored(Role.SETTING)
        for key, value in zip(buffer.keys, buffer.initial, strict=False)
        if key and format.distorts(value)
    )
    if distorted:
        which = "them" if len(distorted) > 1 else "it"
        raise AccelError(f"{'; '.join(distorted)}; change {which}, or raise hardware.frac_bits")
    return kernel
