"""Kernels other than its own, made ready to run on a build's hardware."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from accel.compiler.memory import loop_levels, place, runs_on
from accel.compiler.program import compile_kernel
from accel.design.load import build_design
from accel.flows.bundle.stored import StoredBundle
from accel.flows.bundle.target import Target
from accel.isa.codes import Space
from accel.isa.format import Words
from accel.isa.machine import Machine
from accel.kernels import Builder, Kernel, Role, View
from accel.kernels.ir import Buffer


@dataclass(frozen=True, eq=False, kw_only=True)
class _Guest(Target):
    host_map: Mapping[str, Any]

    def register_map(self) -> dict[str, Any]:
        return super().register_map() | {key: self.host_map[key] for key in ("build", "stream")}

    def image(self) -> dict[str, Any]:
        return super().image() | {"build": self.host_map["build"]}


def host_of(bundle: StoredBundle) -> Target | None:
    """Return a target to make guests for, if this accel compiles for the bundle's hardware."""
    shipment = bundle.shipment
    if bundle.machine is None:
        return None
    host = _guest(bundle.machine, shipment.map, shipment.kernel, shipment.words, 1)
    return host if host and host.image()["program"] == shipment.image["program"] else None


def guest(
    host: Target, kernel: Kernel, words: Mapping[str, Words], noise_state: int
) -> Target | None:
    """Return a target that runs ``kernel`` on ``host``'s hardware, if that can run it."""
    return _guest(host.program.machine, host.register_map(), kernel, words, noise_state)


def _guest(
    machine: Machine,
    host_map: Mapping[str, Any],
    kernel: Kernel,
    words: Mapping[str, Words],
    noise_state: int,
) -> Target | None:
    used = place(kernel, machine.lanes)[1]
    if (
        len(kernel.operations) > machine.program_words
        or loop_levels(kernel) > machine.loop_levels
        or any(rows > machine.depth(space) for space, rows in used.items())
        or not all(runs_on(machine, operation) for operation in kernel.operations)
    ):
        return None
    design, program = build_design({}, (), "guest", Path()), compile_kernel(kernel, machine)
    return _Guest(design, program, words, noise_state, host_map=host_map)


class Sketch(Builder):
    """A kernel for ``host``'s hardware, in which every value that the bus can reach is checked."""

    def __init__(self, host: Target, caps: Mapping[str, int] | None = None) -> None:
        self.host, self.machine = host, host.program.machine
        super().__init__(self.machine.format, dict(caps or {}))
        self._names = (f"buffer_{at}" for at in count())
        self.ports = {
            name: self.new(Space.SCALAR, 1, columns)
            for name, columns in (("state", 2), ("reward", 1), ("action", self.machine.actions))
        }

    def new(self, space: Space, length: int, columns: int = 1) -> View:
        role = Role.SCRATCH if space in (Space.HIDDEN, Space.SUM) else Role.STATE
        return self.buffer(next(self._names), space, length, columns, role=role)

    def target(self, words_of: Callable[[Buffer], Words], noise_state: int = 1) -> Target | None:
        """End the kernel. Return it ready to load, or None if the memories cannot hold it."""
        rest = self.format.to_floats(self.machine.rest_action).tolist()
        kernel = self.finish(**self.ports, value=self.ports["reward"], rest_action=rest)
        words = {buffer.name: words_of(buffer) for buffer in kernel.stored()}
        return guest(self.host, kernel, words, noise_state)
