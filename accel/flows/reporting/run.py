"""``accel.report``."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import accel
from accel.design import ControlDesign, DesignSource, algorithm_of
from accel.design.load import Settings
from accel.flows.costing import Cost
from accel.flows.reporting.answers import Answer, answers
from accel.flows.reporting.control import Trace, assess_control
from accel.flows.reporting.findings import Findings, NotRun
from accel.flows.reporting.page import PAGE, render
from accel.flows.reporting.subject import Subject, find_subject
from accel.flows.synthesis.chips import find_chip
from accel.flows.synthesis.estimate import estimate_machine
from accel.flows.synthesis.flow import cached_synthesis
from accel.flows.verification.result import Verification
from accel.flows.verification.simulators import Simulator, tool_for
from accel.support.errors import AccelError
from accel.support.files import check_outputs, write_outputs
from accel.support.progress import progress
from accel.support.tools import find_tool
from accel.training.activity import Activity
from accel.training.results import Training
from accel.training.trainer import seed_list
from accel.training.verdict import Assessment

# About a second's work for the model.
_MOST_PRODUCTS = 4 * 10**9


@dataclass(frozen=True)
class Report:
    html: Path
    files: list[Path]
    answers: dict[str, Answer]
    findings: Findings

    @property
    def passed(self) -> bool:
        """No answer is no. What was not run neither passes nor fails."""
        return all(answer.status != "no" for answer in self.answers.values())

    def as_dict(self) -> dict[str, Any]:
        return {
            "html": str(self.html),
            "files": list(map(str, self.files)),
            "passed": self.passed,
            "answers": {key: asdict(answer) for key, answer in self.answers.items()},
        }


def report(
    design: DesignSource,
    folder: str | Path,
    *,
    checkpoint: str | Path | None = None,
    settings: Settings = (),
    seeds: int = 4,
    seed: int = 0,
    train: bool = True,
    verify: bool = True,
    sim: Simulator | None = None,
    synth: bool = False,
    library: str | Path | None = None,
    force: bool = False,
) -> Report:
    """Cost, train and verify ``design``, and write the page, tables and plots to ``folder``.

    ``design`` may be a bundle's folder or a checkpoint, or come with one; their weights are then
    scored, and none are trained. ``settings`` change its keys. Training takes ``seeds`` seeds from
    ``seed`` on. Without ``synth``, an earlier synthesis of the same hardware is shown, or else the
    estimate. A Liberty ``library`` adds the gate-level energy.
    """
    folder = Path(folder)
    if seeds < 1:
        raise AccelError(f"training needs at least 1 seed, not {seeds}")
    chosen = seed_list(range(seed, seed + seeds))
    check_outputs(folder, [PAGE], force=force)
    subject = find_subject(design, settings, checkpoint)
    # The order finds bad input before the long runs.
    design, chip = subject.design, find_chip(subject.design.budget.target, resources_only=True)
    cost, earlier_synthesis = accel.cost(design), cached_synthesis(design)
    calibration = accel.calibrate(design, library, seed=seed) if library else None
    learning, trace = (
        _learn(subject, chosen) if train else (NotRun("Left out by --no-train."), None)
    )
    verification = _verify(subject, seed, sim) if verify else NotRun("Left out by --no-verify.")
    synthesis = accel.synth(design, checkpoint=subject.checkpoint) if synth else earlier_synthesis
    shipped = cost.shipped
    findings = Findings(
        subject=subject,
        seed=seed,
        cost=replace(cost, runs=_real_runs(subject, cost, learning, seed)) if train else cost,
        learning=learning,
        trace=trace,
        verification=verification,
        synthesis=synthesis or NotRun("Pass --synth to place and route it."),
        estimate=estimate_machine(shipped.design, shipped.program, chip) if chip.routes else None,
        calibration=calibration or NotRun("Pass --library with a Liberty file."),
    )
    with progress("Writing the report"):
        files = render(findings)
    write_outputs(folder, files, force=force)
    return Report(folder / PAGE, [folder / name for name in files], answers(findings), findings)


def _learn(subject: Subject, seeds: list[int]) -> tuple[Assessment | NotRun, Trace | None]:
    algorithm = algorithm_of(subject.design)
    if not algorithm.has_task:
        return NotRun(
            subject.no_plant or "The design names no plant to learn: set plant.name."
        ), None
    if isinstance(subject.design, ControlDesign):
        return assess_control(subject, seeds)
    return algorithm.assess(seeds), None


def _real_runs(
    subject: Subject, cost: Cost, learning: Assessment | NotRun, seed: int
) -> dict[str, Activity]:
    """Return the run that was trained anyway, and one of each other variant if that is quick."""
    algorithm, known = algorithm_of(subject.design), {}
    if isinstance(learning, Training):
        if learning.runs[0].controller_steps:
            known[cost.variant] = learning.runs[0].activity
        products = sum(step.counts["mac"] for step in cost.schedules.values())
        if products * learning.design.training.steps > _MOST_PRODUCTS:
            return known
    if subject.weights or subject.no_plant:
        return known
    return {
        name: known.get(name) or algorithm_of(algorithm.as_variant(name)).activity(seed)
        for name in cost.schedules
    }


def _verify(subject: Subject, seed: int, sim: Simulator | None) -> Verification | NotRun:
    tool = tool_for(sim)
    if tool and not find_tool(tool):
        return NotRun(f"The simulator is missing: run accel doctor --fetch {tool}.")
    shipped = subject.manifest or algorithm_of(subject.design).as_shipped()
    result = accel.verify(shipped, seed=seed, sim=sim, checkpoint=subject.checkpoint)
    # A bundle is named by its path, which has no place on a page that is handed on.
    return replace(result, design=subject.design.name)
