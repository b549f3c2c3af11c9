"""The report's tables."""

from math import floor, log2

from accel.flows.calibration.result import Calibration
from accel.flows.costing import Cost
from accel.flows.costing.sheets import answer_sheets, cost_sheets
from accel.flows.reporting.answers import RESOURCES, answers
from accel.flows.reporting.findings import Findings
from accel.flows.synthesis.chips import Resources, shares
from accel.flows.synthesis.estimate import TOLERANCE
from accel.flows.synthesis.flow import Synthesis
from accel.kernels.ir import Kernel, Role
from accel.support.sheet import Sheet
from accel.training.verdict import Assessment


def report_sheets(findings: Findings) -> dict[str, Sheet]:
    """Return each table that there is data for, by a name fit for a file."""
    rows = [[a.question, a.status, a.headline, a.detail] for a in answers(findings).values()]
    sheets = {
        "answers": Sheet(findings.design.name, ["question", "answer", "figure", "detail"], rows)
    }
    sheets |= answer_sheets(findings.cost) | cost_sheets(findings.cost)
    if isinstance(findings.learning, Assessment):
        sheets["learning"] = findings.learning.sheet()
    if findings.cost.runs:
        sheets["ranges"] = _ranges(findings.cost)
    if findings.resources:
        sheets["resources"] = _resources(findings, findings.resources)
    if isinstance(findings.calibration, Calibration):
        sheets["gates"] = findings.calibration.sheet()
    return sheets


def value_peaks(cost: Cost) -> dict[str, float]:
    """Return the real run's largest magnitude of each kind of value, largest first."""
    if not cost.runs:
        return {}
    kinds, peaks = _kinds(cost.real[cost.variant].program.kernel), dict[str, float]()
    for name, peak in cost.runs[cost.variant].peaks.items():
        if kind := kinds.get(name):
            peaks[kind] = max(peak, peaks.get(kind, 0.0))
    return dict(sorted(peaks.items(), key=lambda item: (-item[1], item[0])))


def _kinds(kernel: Kernel) -> dict[str, str]:
    """Name each buffer that a step changes by what it is to a user, who never sees the kernel."""
    kinds = {
        view.buffer.name: f"working values{f': {operation.phase}' * bool(operation.phase)}"
        for operation in reversed(kernel.operations)
        for view in operation.writes
    }
    kinds |= dict.fromkeys((each.name for each in kernel.stored(Role.STATE)), "other kept values")
    for buffer in kernel.stored(Role.WEIGHT):
        # The network library puts a network's name first.
        network, underscore, _ = buffer.name.partition("_")
        kinds[buffer.name] = f"{network} weights" if underscore else "weights"
    ports = {"action": kernel.action, "value": kernel.value, "reward": kernel.reward}
    return kinds | {
        view.buffer.name: kind for kind, view in (ports | {"inputs": kernel.state}).items()
    }


def _ranges(cost: Cost) -> Sheet:
    format, run = cost.worst.program.machine.format, cost.runs[cost.variant]
    rows: list[list[str | float]] = []
    for name, peak in value_peaks(cost).items():
        used = min(floor(log2(peak / format.lsb)) + 2, format.word_bits) if peak else 0
        rows.append([name, peak, used, format.word_bits - used])
    return Sheet(
        f"Value ranges against {format}, which ends at ±{format.limit:g}",
        ["value", "largest", "bits used", "bits spare"],
        rows,
        f"In the chip's scaled units, sampled between the steps of {run.source}; bits include the "
        f"sign. Over all {run.steps:,} steps, {run.saturations:,} results saturated and "
        f"{run.lost_updates:,} weight updates rounded to nothing.",
    )


def _resources(findings: Findings, needs: Resources) -> Sheet:
    used, capacity, found = needs._asdict(), findings.chip.capacity._asdict(), findings.synthesis
    taken = shares(used, capacity)
    rows: list[list[str | float]] = [
        [label, used[key], capacity[key], 100 * taken[key]] for key, label in RESOURCES.items()
    ]
    note = f"Estimated; LUTs and flip-flops may be {TOLERANCE:.0%} off."
    if isinstance(found, Synthesis):
        note = f"Routed at {found.fmax_mhz:g} MHz." if found.fmax_mhz else "Not routed."
    return Sheet(f"On an {findings.chip.name}", ["", "used", "available", "%"], rows, note)
