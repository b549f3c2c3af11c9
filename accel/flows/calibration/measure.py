"""Running a workload on the gates, in lock step with the model."""

from dataclasses import dataclass

from accel.design import algorithm_of
from accel.flows.bundle.driver import DriverError
from accel.flows.calibration.gates import Activity, GateBus
from accel.flows.calibration.netlist import Netlist
from accel.flows.calibration.workloads import Workload
from accel.flows.verification.scoreboard import Mismatch, Scoreboard
from accel.flows.verification.sources import on_longest_path
from accel.model import Model
from accel.support.errors import AccelError

# Learnt in the model first, so that the gates see weights and errors of a run under way.
_WARM_UP_STEPS = 300


@dataclass(frozen=True)
class Measurement:
    workload: Workload
    steps: int
    counts: dict[str, int]
    """What the counters show, or in a lean build would show, summed over the steps."""
    activity: Activity
    idle_cycle_pj: float


def measure(netlist: Netlist, workload: Workload, seed: int = 0) -> Measurement:
    """Count the toggles of ``workload``'s steps. Every result is compared with the model's."""
    target, kernel = workload.target, workload.target.program.kernel
    source = algorithm_of(target.design).samples(seed)[1]
    model = Model(kernel)
    model.restore(target.words)
    if workload.use == "own":
        source = on_longest_path(source, target.program)
    sample = next(source)
    for _ in range(0 if workload.use == "own" else _WARM_UP_STEPS):
        sample = source.send(model.step(*sample))

    bus = GateBus(netlist)
    try:
        board = Scoreboard(target.starting_from(model.snapshot()), bus)
        # The shared machine may have more action outputs than this program drives.
        board.driver.map["action"]["columns"] = kernel.action.columns
        tally = board.tally
        while (
            tally.steps < workload.least_steps or tally.measured["cycles"] < workload.least_cycles
        ):
            sample = source.send(board.step(sample))
    except (Mismatch, DriverError) as error:
        raise AccelError(
            f"the mapped netlist does not compute what the model does, so its energy would mean "
            f"nothing; check the library's cell functions ({target.design.name}: {error})"
        ) from error
    assert tally.path
    counts = target.program.counts(tally.path) | dict(tally.measured)
    return Measurement(workload, tally.steps, counts, bus.take_activity(), bus.idle_cycle_pj())
