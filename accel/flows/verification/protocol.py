"""What every simulator offers: a clocked top module behind the driver's bus."""

from collections.abc import Mapping, Sequence
from typing import Protocol

CLOCK_NS = 10
# The accelerator answers in about 10 cycles.
WORD_TIMEOUT_CYCLES = 100
SOCKET_VARIABLE, PARENT_VARIABLE = "ACCEL_BUS_SOCKET", "ACCEL_PARENT"
# A build has those of the stream port, those of the converters, or none.
SAMPLE_INPUTS = (
    "s_axis_tdata",
    "s_axis_tuser",
    "s_axis_tvalid",
    "m_axis_tready",
    "enable",
    "sensor",
)


class WatchedBus(Protocol):
    """``accel.flows.bundle.driver.Bus``, with the action's pins in view."""

    def read(self, address: int, count: int) -> Sequence[int]: ...

    def write(self, address: int, words: Sequence[int]) -> None: ...

    def wait_irq(self, timeout_cycles: int) -> bool: ...

    def action_port(self) -> int | None:
        """Return the bits of the ``action`` output; None on a board, where it has no pins."""


class SimulatedBus(WatchedBus, Protocol):
    """Every pin can be driven and seen. An X or a hang raises ``SimulationError``."""

    def action_port(self) -> int: ...

    def reset(self) -> None:
        """Hold ``rst_n`` low for one cycle."""

    def tick(
        self, inputs: Mapping[str, int], cycles: int = 1, until: str | None = None
    ) -> dict[str, int]:
        """Set ``inputs``, which then hold, and run ``cycles`` or until that output is not 0.

        Returns every output as the last rising edge found it.
        """

    def cycles(self) -> int:
        """Return the clock cycles simulated so far."""


def check_response(response: int, verb: str, address: int) -> None:
    """Raise ``BusError`` unless ``response`` is OKAY."""
    # Imported here, because the bench inside the simulator does without NumPy.
    from accel.flows.bundle.driver import BusError

    if response:
        name = ("OKAY", "EXOKAY", "SLVERR", "DECERR")[response]
        raise BusError(f"a {verb} at {address:#x} was answered with {name}")
