"""Zero-delay simulation of a mapped netlist, which counts each net's toggles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from accel.flows.bundle.driver import BusError
from accel.flows.calibration.netlist import MEMORY_PINS, Circuit, Netlist, Nets
from accel.flows.verification.protocol import WORD_TIMEOUT_CYCLES, check_response
from accel.isa.registers import WORD_BYTES
from accel.support.jit import inlined, jit

Levels = NDArray[np.uint8]

READ_ENABLE, READ_ADDRESS, READ_DATA, WRITE_ENABLE, WRITE_ADDRESS, WRITE_DATA = range(
    len(MEMORY_PINS)
)
# Short enough for Ctrl-C.
_BURST_CYCLES = 500
_SETTLE_CYCLES = 32


@dataclass(frozen=True)
class Activity:
    """What happened while the core was busy."""

    cycles: int
    switching_pj: dict[str, float]
    """By block: all but the clock."""
    clock_pj: float
    reads: dict[str, int]
    """By memory: cycles with the read port enabled. A register file has no enable, and no reads."""
    writes: dict[str, int]

    @property
    def logic_pj(self) -> float:
        return sum(self.switching_pj.values()) + self.clock_pj


class GateBus:
    """The netlist, just out of reset, behind the bus that the scoreboard drives."""

    def __init__(self, netlist: Netlist) -> None:
        self._netlist = netlist
        self._levels = np.zeros(len(netlist.toggle_pj), np.uint8)
        self._levels[1] = 1
        self._contents = netlist.contents.copy()
        self._toggles = np.zeros(len(self._levels), np.uint32)
        self._accesses = np.zeros((2, len(netlist.memories)), np.int64)
        self._pulses = np.zeros(len(netlist.pulse_pj), np.uint32)
        self._cycles = self._busy_cycles = 0
        self._tick(s_axi_wstrb=2**WORD_BYTES - 1, s_axi_bready=1, s_axi_rready=1)
        self.reset()

    def reset(self) -> None:
        self._tick(rst_n=0)
        self._tick(rst_n=1)

    def cycles(self) -> int:
        return self._cycles

    def read(self, address: int, count: int) -> list[int]:
        words = []
        for at in range(count):
            self._tick(s_axi_araddr=address + at * WORD_BYTES, s_axi_arvalid=1)
            self._await("s_axi_arready")
            self._tick(s_axi_arvalid=0)
            self._await("s_axi_rvalid")
            check_response(self._port("s_axi_rresp"), "read", address)
            words.append(self._port("s_axi_rdata"))
        return words

    def write(self, address: int, words: Sequence[int]) -> None:
        for at, word in enumerate(words):
            place = address + at * WORD_BYTES
            self._tick(s_axi_awaddr=place, s_axi_wdata=word, s_axi_awvalid=1, s_axi_wvalid=1)
            self._await("s_axi_awready")
            self._tick(s_axi_awvalid=0, s_axi_wvalid=0)
            self._await("s_axi_bvalid")
            check_response(self._port("s_axi_bresp"), "write", place)

    def wait_irq(self, timeout_cycles: int) -> bool:
        # The interrupt is registered, so it may still show the event that a write just cleared.
        self._tick()
        for _ in range(0, timeout_cycles, _BURST_CYCLES):
            if not self._port("irq"):
                self._tick(_BURST_CYCLES)
        return bool(self._port("irq"))

    def action_port(self) -> int:
        return self._port("action")

    def take_activity(self) -> Activity:
        """Return the activity since the last call."""
        netlist, toggles = self._netlist, self._toggles
        energies = np.bincount(netlist.net_blocks, toggles * netlist.toggle_pj, len(netlist.blocks))
        reads, writes = (
            dict(zip(netlist.memories, counts.tolist(), strict=True)) for counts in self._accesses
        )
        activity = Activity(
            cycles=self._busy_cycles,
            switching_pj=dict(zip(netlist.blocks, energies.tolist(), strict=True)),
            clock_pj=self._busy_cycles * netlist.clock_pj + float(self._pulses @ netlist.pulse_pj),
            reads=reads,
            writes=writes,
        )
        toggles[:] = self._accesses[:] = self._pulses[:] = self._busy_cycles = 0
        return activity

    def idle_cycle_pj(self) -> float:
        """Return what the clock costs in a cycle between steps."""
        for _ in range(_SETTLE_CYCLES):
            self._tick()
        netlist = self._netlist
        return netlist.clock_pj + float(
            self._levels[netlist.circuit.clock_enables] @ netlist.pulse_pj
        )

    def _tick(self, cycles: int = 1, **inputs: int) -> None:
        """Run until ``irq``, for ``cycles`` at most. ``inputs`` change after the first edge."""
        ports = self._netlist.ports
        nets = np.array([net for name in inputs for net in ports[name]], np.uint32)
        levels = [
            word >> bit & 1 for name, word in inputs.items() for bit in range(len(ports[name]))
        ]
        cycles, busy_cycles = _run(
            self._netlist.circuit,
            self._levels,
            self._contents,
            self._toggles,
            self._accesses,
            self._pulses,
            nets,
            np.array(levels, np.uint8),
            cycles,
            ports["irq"][0],
        )
        self._cycles += cycles
        self._busy_cycles += busy_cycles

    def _port(self, name: str) -> int:
        return sum(int(self._levels[net]) << at for at, net in enumerate(self._netlist.ports[name]))

    def _await(self, port: str) -> None:
        for _ in range(WORD_TIMEOUT_CYCLES):
            if self._port(port):
                return
            self._tick()
        raise BusError(f"the gates never raised {port}")


@inlined
def _word(levels: Levels, nets: Nets, bits: int) -> np.uint64:
    word = np.uint64(0)
    for bit in range(bits):
        word |= np.uint64(levels[nets[bit]]) << np.uint64(bit)
    return word


@inlined
def _drive(levels: Levels, toggles: Nets, net: int, level: np.uint8, counting: int) -> None:
    toggles[net] += (levels[net] ^ level) & counting
    levels[net] = level


@inlined
def _show(
    levels: Levels, toggles: Nets, nets: Nets, bits: int, word: np.uint64, counting: int
) -> None:
    for bit in range(bits):
        _drive(
            levels, toggles, nets[bit], np.uint8(word >> np.uint64(bit) & np.uint64(1)), counting
        )


@inlined
def _settle(
    circuit: Circuit, levels: Levels, toggles: Nets, start: int, stop: int, counting: int
) -> None:
    inputs = circuit.gate_inputs
    for gate in range(start, stop):
        index = np.uint64(0)
        for pin in range(inputs.shape[1]):
            index |= np.uint64(levels[inputs[gate, pin]]) << np.uint64(pin)
        level = np.uint8(circuit.gate_truths[gate] >> index & np.uint64(1))
        _drive(levels, toggles, circuit.gate_outputs[gate], level, counting)


@jit
def _run(
    circuit: Circuit,
    levels: Levels,
    contents: NDArray[np.uint64],
    toggles: Nets,
    accesses: NDArray[np.int64],
    pulses: Nets,
    input_nets: Nets,
    input_levels: Levels,
    cycles: int,
    until: int,
) -> tuple[int, int]:
    """Clock the circuit until the net ``until`` is high. Returns the cycles, and the busy ones."""
    pins, shapes = circuit.memory_pins, circuit.memory_shapes
    words, reading = np.zeros(len(pins), np.uint64), np.zeros(len(pins), np.uint8)
    clocked = np.ones(len(pins), np.uint8)
    clocked[circuit.register_files] = 0
    busy_cycles = 0
    for cycle in range(cycles):
        busy = levels[circuit.busy]
        busy_cycles += busy
        # Every memory samples its pins before any output moves.
        for memory in range(len(pins)):
            first, rows, width, address_bits = shapes[memory]
            reading[memory] = levels[pins[memory, READ_ENABLE, 0]] & clocked[memory]
            if reading[memory]:
                row = np.int64(_word(levels, pins[memory, READ_ADDRESS], address_bits))
                words[memory] = contents[first + row % rows]
                accesses[0, memory] += busy
            if levels[pins[memory, WRITE_ENABLE, 0]]:
                row = np.int64(_word(levels, pins[memory, WRITE_ADDRESS], address_bits))
                contents[first + row % rows] = _word(levels, pins[memory, WRITE_DATA], width)
                accesses[1, memory] += busy
        for gate in range(len(pulses)):
            pulses[gate] += levels[circuit.clock_enables[gate]] & busy
        for register in range(len(circuit.states)):
            if levels[circuit.state_enables[register]]:
                levels[circuit.states[register]] = levels[circuit.next_states[register]]
        for memory in range(len(pins)):
            if reading[memory]:
                _show(
                    levels, toggles, pins[memory, READ_DATA], shapes[memory, 2], words[memory], busy
                )
        levels[input_nets] = input_levels
        _settle(circuit, levels, toggles, 0, circuit.address_gates, busy)
        for memory in circuit.register_files:
            first, rows, width, address_bits = shapes[memory]
            row = np.int64(_word(levels, pins[memory, READ_ADDRESS], address_bits))
            _show(
                levels, toggles, pins[memory, READ_DATA], width, contents[first + row % rows], busy
            )
        _settle(circuit, levels, toggles, circuit.address_gates, len(circuit.gate_inputs), busy)
        if levels[until]:
            return cycle + 1, busy_cycles
    return cycles, busy_cycles
