"""A design made ready for hardware: its Verilog, its register map and the image to load."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from accel.compiler import Program
from accel.design import Design, algorithm_of
from accel.design.loop import Loop
from accel.design.scaling import Scaling
from accel.flows.bundle.driver import IMAGE_FORMAT, Bus, Driver
from accel.flows.bundle.shipment import Costs, Shipment, shown_meanings
from accel.flows.bundle.wiring import converter_map, converter_rows, rows_of
from accel.flows.programs import compile_design, loop_of
from accel.hw.build import Build, Contents, SampleRows
from accel.hw.converters import ConverterRows
from accel.hw.emit.verilog import emit_verilog
from accel.isa import registers
from accel.isa.codes import Space
from accel.isa.format import Words
from accel.isa.instruction import BUS_BITS, instruction_bus_words
from accel.isa.machine import CAP_BITS
from accel.kernels.ir import View
from accel.kernels.values import initial_noise_state, initial_values, initial_words


@dataclass(frozen=True, eq=False)
class Target:
    """``words`` holds each stored buffer as ``Model.snapshot()`` gives it."""

    design: Design
    program: Program
    words: Mapping[str, Words]
    noise_state: int
    scaling: Scaling | None = None
    frozen: bool = False
    loop: Loop | None = None

    @classmethod
    def of(
        cls,
        design: Design,
        seed: int = 0,
        *,
        worst_case: bool = False,
        checkpoint: str | Path | None = None,
    ) -> "Target":
        """Start as ``Model(kernel, seed, worst_case=worst_case)`` does, or from trained weights."""
        design, scaling, start = fit = algorithm_of(design).fit(checkpoint)
        loop = loop_of(fit)
        program = compile_design(design, loop)
        kernel = program.kernel
        values = initial_values(kernel, seed, worst_case=worst_case) | start
        words = {
            buffer.name: initial_words(kernel.format, buffer, values[buffer.name])
            for buffer in kernel.stored()
        }
        frozen = design.deploy.mode == "frozen"
        return cls(design, program, words, initial_noise_state(seed), scaling, frozen, loop)

    def starting_from(self, words: Mapping[str, Words], noise_state: int | None = None) -> "Target":
        """Return the same target with some buffers, and perhaps the noise state, replaced."""
        noise_state = noise_state or self.noise_state
        return replace(self, words={**self.words, **words}, noise_state=noise_state)

    @property
    def top(self) -> str:
        return self.design.interface.top

    @property
    def mode(self) -> str:
        """``deploy.mode``, with its default filled in."""
        return self.design.deploy.mode or "learn"

    @property
    def caps(self) -> tuple[int, ...]:
        """One for each of the machine's loops."""
        return tuple(self.program.kernel.loops.get(name, 0) for name in self.program.loop_names)

    def verilog(self) -> str:
        return emit_verilog(self.build)

    def load(self, bus: Bus) -> Driver:
        """Return a driver for the hardware behind ``bus``, with the image loaded."""
        return self.shipment().load(bus)

    def shipment(self) -> Shipment:
        program = self.program
        return Shipment(program.kernel, self.register_map(), self.image(), Costs.of(program))

    @cached_property
    def build(self) -> Build:
        interface, program, kernel = self.design.interface, self.program, self.program.kernel
        sample_rows = SampleRows(
            state=rows_of(program, kernel.state),
            reward=program.address(kernel.reward),
            action=rows_of(program, kernel.action),
        )
        if self.loop:
            sample_rows = converter_rows(self.design, program, self.loop)
        return Build(
            machine=self.program.machine,
            prefix=interface.prefix,
            stream=sample_rows if interface.streams else None,
            contents=self._contents() if interface.standalone else None,
        )

    def register_map(self) -> dict[str, Any]:
        """Return where everything is on the bus, as plain data. Addresses count bytes."""
        program, kernel, machine = self.program, self.program.kernel, self.program.machine
        limits_rate = "action_max_change" in self.words
        caps = registers.cap_registers(program.loop_names)
        shown = shown_meanings(kernel)
        named = registers.REGISTERS | caps | registers.shown_registers(**shown)
        return {
            "format": IMAGE_FORMAT,
            "top": self.top,
            "mode": self.mode,
            "identity": registers.IDENTITY,
            "build": self.build.signature,
            "layout": self._layout(),
            "address_bits": registers.address_bits(machine),
            "word_bits": machine.format.word_bits,
            "frac_bits": machine.format.frac_bits,
            "stream": self.design.interface.streams,
            **self._converters(),
            "worst_step_cycles": program.counts(program.worst_path)["cycles"],
            "fixed_cycles": sum(program.cycle_terms.values()),
            "cycle_terms": [
                {"caps": [f"{loop}_cap" for loop in nest], "cycles": cycles}
                for nest, cycles in program.cycle_terms.items()
            ],
            "registers": {
                name: {
                    "address": register.address,
                    "access": register.access,
                    "bits": {bit: at for at, bit in enumerate(register.bits or ())},
                }
                for name, register in named.items()
            },
            **({"shown": shown} if kernel.shown() else {}),
            "max_cap": (1 << CAP_BITS) - 1,
            "caps": {
                name: {"value": cap, "iteration_cycles": self._iteration_cycles(loop)}
                for name, loop, cap in zip(caps, program.loop_names, self.caps, strict=True)
            },
            "counters": registers.counter_addresses(program.loop_names, machine),
            "action": {"address": registers.ACTIONS_ADDRESS, "columns": machine.actions},
            "windows": {
                name: vars(window) | {"row_bytes": window.row_bytes}
                for name, window in registers.windows(machine).items()
            },
            **{name: self._place(getattr(kernel, name)) for name in ("state", "reward", "value")},
            "rate_limited_from": self._place(kernel.action) if limits_rate else None,
            "buffers": {
                buffer.name: self._place(View(buffer, 0, buffer.columns))
                | {"role": buffer.role.name.lower()}
                for buffer in kernel.stored()
            },
            "scaling": self.scaling and self.scaling.as_dict(),
            "rest_action": self._rest_action(),
        }

    def image(self) -> dict[str, Any]:
        """Return what ``Driver.load`` takes, as plain data."""
        parts = range(instruction_bus_words(self.program.machine))
        return {
            "format": IMAGE_FORMAT,
            "build": self.build.signature,
            "layout": self._layout(),
            "program": [
                [instruction >> part * BUS_BITS & (1 << BUS_BITS) - 1 for part in parts]
                for instruction in self.program.instructions
            ],
            "caps": list(self.caps),
            "noise_state": self.noise_state,
            "frozen": self.frozen,
            "buffers": {name: words.tolist() for name, words in self.words.items()},
        }

    def _rest_action(self) -> list[float]:
        """Return the action in reset, flat and in the plant's units."""
        machine, units = self.program.machine, self.scaling
        rest = machine.format.to_floats(machine.rest_action[: self.program.kernel.action.columns])
        if units is None:
            return rest.tolist()
        actions, rest = units.actions, units.action_offset + units.action_scale * rest
        if actions.choices:
            return [actions.member(rest)]
        return np.clip(rest, actions.low, actions.high).tolist()

    def _layout(self) -> int:
        """Hash what a saved state must agree on. Lanes and memory sizes may differ."""
        kernel = self.program.kernel
        shapes = [(each.name, each.length, each.columns) for each in kernel.stored()]
        return crc32(repr((str(kernel.format), shapes)).encode())

    def _iteration_cycles(self, loop: str) -> int:
        """Bound one lap of ``loop``, times the laps that the design gives the loops round it."""
        caps = self.program.kernel.loops
        return sum(
            cycles * prod(max(caps[outer], 1) for outer in nest[:-1])
            for nest, cycles in self.program.cycle_terms.items()
            if nest[-1:] == (loop,)
        )

    def _converters(self) -> dict[str, Any]:
        rows = self.build.stream
        if self.loop is None or not isinstance(rows, ConverterRows):
            return {}
        return {"converters": converter_map(rows, self.loop)}

    def _place(self, view: View) -> dict[str, Any]:
        name = view.buffer.space.name.lower()
        window = registers.windows(self.program.machine)[name]
        return {
            "window": name,
            "address": window.address + self.program.address(view) * window.row_bytes,
            "length": view.length,
            "columns": view.columns,
        }

    def _contents(self) -> Contents:
        program, machine = self.program, self.program.machine
        memories = {
            Space[name.upper()]: np.zeros((window.rows, window.columns), np.int64)
            for name, window in registers.windows(machine).items()
            if name != "program"
        }
        for buffer in program.kernel.stored():
            memories[buffer.space][program.locate(buffer)] = self.words[buffer.name]
        return Contents(
            instructions=tuple(program.instructions),
            words={space: rows.T.tolist() for space, rows in memories.items()},
            noise_state=self.noise_state,
            caps=self.caps,
            frozen=self.frozen,
        )
