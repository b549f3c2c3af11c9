"""One simulation beside the model, and a second that records the first difference."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from accel.flows.bundle.driver import DriverError
from accel.flows.bundle.shipment import Shipment
from accel.flows.bundle.target import Target
from accel.flows.verification.builds import SimulationError
from accel.flows.verification.forcing import Reached, forced_samples
from accel.flows.verification.launch import WAVEFORMS
from accel.flows.verification.ports import check_ports
from accel.flows.verification.protocol import SimulatedBus, WatchedBus
from accel.flows.verification.result import Failure
from accel.flows.verification.scoreboard import Mismatch, Scoreboard, Tally
from accel.flows.verification.simulators import Simulator, open_bus
from accel.flows.verification.sources import replayed
from accel.isa.sample import Sample, Source
from accel.support.files import write_outputs
from accel.support.progress import progress
from accel.support.tools import find_tool


@dataclass
class Run:
    """A run in progress. Memory last agreed at ``agreed``, which ``since`` came after."""

    start: Target | Shipment
    built_in: bool = False
    """The hardware holds ``start`` from power-up, so loading it would hide a fault there."""
    shipped_steps: int = 0
    """After this many steps, a frozen image is made to learn."""
    ports: Tally | None = None
    """If given, forced steps and the port checks follow the steps, and are counted here."""
    has_pins: bool = True
    """A board has none in view, so it gets no port checks."""
    idle_cycles: int = 0
    """How long those may wait for a sample timer."""
    forced_steps: int = 0
    reached: Reached | None = None
    """By the steps and the forced steps."""
    step: int = 0
    tally: Tally = field(default_factory=Tally)
    since: list[Sample] = field(default_factory=list)
    agreed: Shipment = field(init=False)

    def drive(
        self,
        bus: WatchedBus,
        source: Source,
        steps: int,
        memory_every: int = 1,
        advance: Callable[[int], None] = lambda steps: None,
    ) -> Failure | None:
        """Load the hardware and run ``steps`` steps, or until the first failure."""
        in_ports = forcing = False
        try:
            board = Scoreboard(self.start, bus, self.tally, self.built_in)
            first = self.agreed = board.shipment
            # A board cannot be reset, so it may still show an action of its last use.
            if not (self.has_pins or self.built_in):
                first.limit_rate_from(first.image, board.driver)
            action = None
            for left in reversed(range(steps)):
                sample = next(source) if action is None else source.send(action)
                if board.frozen and self.step >= self.shipped_steps:
                    board.freeze(False)
                self.step += 1
                self.since.append(sample)
                action = board.step(sample)
                if len(self.since) == memory_every or not left:
                    board.check_memory()
                    self.agreed, self.since = board.now(), []
                advance(1)
            if self.ports is not None:
                board.tally, forcing = self.ports, True
                self._force(board, first)
                forcing, in_ports = False, True
                if self.has_pins:
                    built_in = first if self.built_in else None
                    check_ports(board, cast(SimulatedBus, bus), built_in, self.idle_cycles)
        except (Mismatch, SimulationError, DriverError) as error:
            failure = Failure.of(error, self.step)
            return replace(failure, in_forced_step=forcing, in_port_checks=in_ports)
        return None

    def _force(self, board: Scoreboard, first: Shipment) -> None:
        if self.tally.path is None:
            return
        self.reached = Reached.by(self.tally.path, first.words, board.model)
        for sample in forced_samples(board, self.reached):
            self.agreed, self.since = board.now(), [sample]
            self.forced_steps += 1
            board.step(sample)
            board.check_memory()
        self.since = []

    def simulate(
        self,
        verilog: bytes,
        sim: Simulator,
        source: Source,
        steps: int,
        memory_every: int = 1,
        waveform: Path | None = None,
    ) -> Failure | None:
        label, top = "Recording the failure" if waveform else "Verifying", self.start.top
        try:
            with open_bus(verilog, top, sim, waveform) as bus, progress(label, steps) as advance:
                return self.drive(bus, source, steps, memory_every, advance)
        except SimulationError as error:
            return Failure.of(error, self.step)

    def investigate(
        self, failure: Failure, verilog: bytes, sim: Simulator, folder: Path
    ) -> Failure:
        """Run the steps since memory last agreed again, recording, and reading memory after each.

        For a failure of a forced step or of the port checks, run that alone.
        """
        recorder: Simulator = "icarus" if sim == "compiled" else sim
        if not find_tool(recorder):
            return failure
        before = 0 if failure.in_port_checks else self.step - len(self.since)
        resumes = before > 0 or failure.in_forced_step
        again = Run(
            self.agreed if resumes else self.start,
            built_in=self.built_in and not resumes,
            shipped_steps=self.shipped_steps,
            ports=Tally() if failure.in_port_checks else None,
            idle_cycles=self.idle_cycles,
            step=before,
        )
        with tempfile.TemporaryDirectory(prefix="accel-") as scratch:
            waveform, steps = Path(scratch, WAVEFORMS[recorder]), len(self.since)
            earlier = again.simulate(verilog, recorder, replayed(self.since), steps, 1, waveform)
            if earlier and before < earlier.step < failure.step:
                failure = earlier
            if not waveform.exists():
                return failure
            write_outputs(folder, {waveform.name: waveform.read_bytes()}, force=True)
        first_step = None if failure.in_port_checks or failure.in_forced_step else before + 1
        return replace(failure, waveform=folder / waveform.name, waveform_from_step=first_step)
