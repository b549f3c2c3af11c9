"""A clock and an AXI4-Lite manager round the compiled Verilog."""

from collections import namedtuple
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from accel.flows.verification.builds import SimulationError
from accel.flows.verification.compiled.machine import Machine
from accel.flows.verification.protocol import WORD_TIMEOUT_CYCLES, check_response
from accel.isa.registers import WORD_BYTES
from accel.support.jit import jit

State = NDArray[np.int64]
_HUNG = -1
# Short enough for Ctrl-C.
_BURST_CYCLES = 100_000
_Axi = namedtuple(
    "_Axi",
    "awaddr awvalid awready wdata wstrb wvalid wready bresp bvalid bready "
    "araddr arvalid arready rdata rresp rvalid rready",
)
"""Where each port is in the state."""


class CompiledBus:
    """A ``SimulatedBus`` with two states: what would be an X elsewhere is random here."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._cycles = machine, 0
        self._state: State = machine.state.view(np.int64)
        self._axi = tuple(self._words_of(f"s_axi_{name}").start for name in _Axi._fields)

    def read(self, address: int, count: int) -> Sequence[int]:
        words = np.zeros(count, np.int64)
        self._transfer("read", address, words)
        return words.tolist()

    def write(self, address: int, words: Sequence[int]) -> None:
        self._transfer("write", address, np.array(words, np.int64))

    def wait_irq(self, timeout_cycles: int) -> bool:
        self._run(timeout_cycles + 1, "irq")
        return bool(self._machine.get("irq"))

    def reset(self) -> None:
        for level in (0, 1):
            self.tick({"rst_n": level})

    def action_port(self) -> int:
        self._words_of("action")
        self._run(1, None)
        return self._machine.get("action")

    def tick(
        self, inputs: Mapping[str, int], cycles: int = 1, until: str | None = None
    ) -> dict[str, int]:
        for name, value in inputs.items():
            self._words_of(name)
            self._machine.set(name, value)
        self._run(cycles, until)
        return {name: self._machine.get(name) for name in self._machine.outputs}

    def cycles(self) -> int:
        return self._cycles

    def _run(self, cycles: int, until: str | None) -> None:
        watched, end = (
            self._state[self._words_of(until) if until else slice(0)],
            self._cycles + cycles,
        )
        while self._cycles < end:
            burst = min(end - self._cycles, _BURST_CYCLES)
            self._cycles += _clock(self._machine.address, self._state, burst, watched)
            if watched.any():
                return

    def _transfer(self, verb: str, address: int, words: State) -> None:
        response, cycles = _transfer(
            self._machine.address, self._state, self._axi, verb == "write", address, words
        )
        self._cycles += cycles
        if response == _HUNG:
            raise SimulationError(f"the bus hung in a {verb} at {address:#x}")
        check_response(response, verb, address)

    def _words_of(self, port: str) -> slice:
        found = self._machine.inputs.get(port) or self._machine.outputs.get(port)
        if found is None:
            raise SimulationError(f"the top module lacks a port: {port}")
        (offset, size_bytes), _ = found
        return slice(offset // 8, (offset + size_bytes) // 8)


@contextmanager
def compiled_bus(verilog: str | bytes, top: str) -> Iterator[CompiledBus]:
    yield CompiledBus(Machine(verilog, top))


@intrinsic
def _call(typing_context: Any, function: Any, argument: Any) -> Any:
    """Call the ``void`` function at an address, with another address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [values[1].type])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return types.void(types.uintp, types.uintp), generate


@jit
def _clock(cycle: int, state: State, cycles: int, watched: State) -> int:
    """Return the cycles that ran: all, or until ``watched``, a part of the state, is not 0."""
    for at in range(cycles):
        _call(cycle, state.ctypes.data)
        for word in watched:
            if word:
                return at + 1
    return cycles


@jit
def _transfer(
    cycle: int, state: State, ports: Any, writes: bool, address: int, words: State
) -> tuple[int, int]:
    """Return the worst response, or ``_HUNG``, and the cycles that it took."""
    axi, worst, cycles = _Axi(*ports), 0, 0
    where, offer, takes = (
        (axi.awaddr, axi.awvalid, axi.awready) if writes else (axi.araddr, axi.arvalid, axi.arready)
    )
    answer, response = (axi.bvalid, axi.bresp) if writes else (axi.rvalid, axi.rresp)
    state[axi.bready if writes else axi.rready], state[axi.wstrb] = 1, 0b1111
    for at in range(len(words)):
        state[where], state[offer] = address + WORD_BYTES * at, 1
        if writes:
            state[axi.wdata], state[axi.wvalid] = words[at], 1
        for _ in range(WORD_TIMEOUT_CYCLES):
            _call(cycle, state.ctypes.data)
            cycles += 1
            state[offer] &= ~state[takes]
            state[axi.wvalid] &= ~state[axi.wready]
            if state[answer] and not state[offer] | state[axi.wvalid]:
                break
        else:
            return _HUNG, cycles
        worst, words[at] = max(worst, state[response]), state[axi.rdata]
    return worst, cycles
