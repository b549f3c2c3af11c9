"""One way to open any of the simulators."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Literal

from accel.flows.verification.cocotb_bus import cocotb_bus
from accel.flows.verification.compiled.bus import compiled_bus
from accel.flows.verification.protocol import SimulatedBus

Simulator = Literal["icarus", "verilator", "compiled"]


def tool_for(simulator: Simulator | None) -> str | None:
    """Return the name in ``accel.support.tools.TOOLS`` of what ``simulator`` may need."""
    return None if simulator == "compiled" else simulator or "icarus"


@contextmanager
def open_bus(
    verilog: str | bytes, top: str, simulator: Simulator = "icarus", waveform: Path | None = None
) -> Iterator[SimulatedBus]:
    """Yield the bus of ``top``, clocked and just out of reset, with its stream inputs at 0.

    ``waveform`` is written on leaving: FST by Icarus, VCD by Verilator, and none if compiled.
    """
    opened: AbstractContextManager[SimulatedBus]
    if simulator == "compiled":
        opened = compiled_bus(verilog, top)
    else:
        opened = cocotb_bus(verilog, top, simulator, waveform)
    with opened as bus:
        bus.reset()
        yield bus
