"""The five questions that a report opens with."""

from dataclasses import dataclass
from typing import Literal

from accel.design.period import period_us
from accel.flows.reporting.findings import Findings, NotRun
from accel.flows.synthesis.chips import shares, shortages
from accel.flows.synthesis.estimate import estimate_bounds
from accel.flows.synthesis.flow import Synthesis
from accel.support.sheet import shown
from accel.training.verdict import Verdict

Status = Literal["yes", "no", "no limit set", "not run"]

RESOURCES = {"luts": "LUTs", "ffs": "flip-flops", "dsps": "DSPs", "brams": "block RAMs"}
_POWER_QUESTION = "What does it draw?"


@dataclass(frozen=True)
class Answer:
    question: str
    status: Status
    headline: str
    detail: str

    @property
    def verdict(self) -> str:
        """``status`` in words that answer ``question``."""
        if self.question != _POWER_QUESTION:
            return self.status
        return {"yes": "within limit", "no": "over limit"}.get(self.status, self.status)


def answers(findings: Findings) -> dict[str, Answer]:
    return {
        "learns": _learns(findings),
        "period": _meets_period(findings),
        "fits": _fits(findings),
        "power": _draws(findings),
        "verified": _verified(findings),
    }


def _status(passed: bool) -> Status:
    return "yes" if passed else "no"


def _not_run(question: str, finding: NotRun) -> Answer:
    return Answer(question, "not run", "", finding.reason)


def _learns(findings: Findings) -> Answer:
    question, result = (
        "Has it learnt?" if findings.subject.weights else "Does it learn?",
        findings.learning,
    )
    if isinstance(result, NotRun):
        return _not_run(question, result)
    met, verdict = result.verdict == Verdict.MEETS, str(result.verdict).capitalize()
    reasons = dict.fromkeys(reason for each in result.scores for reason in each.diagnosis)
    why = "" if met else f"{verdict}{': ' * bool(reasons)}{'; '.join(reasons)}. "
    return Answer(question, _status(met), result.headline, why + result.detail)


def _meets_period(findings: Findings) -> Answer:
    design, step, synthesis = findings.subject.design, findings.cost.shipped, findings.synthesis
    budget, every_us, shipment = design.budget, period_us(design), findings.subject.shipment
    cycles = shipment.map["worst_step_cycles"] if shipment else step.cycles
    fmax_mhz = synthesis.fmax_mhz if isinstance(synthesis, Synthesis) else None
    clock_mhz = min(budget.clock_mhz, fmax_mhz or budget.clock_mhz)
    time_us = cycles / clock_mhz
    if fmax_mhz is None:
        clock = "No route has confirmed that clock."
    elif fmax_mhz < budget.clock_mhz:
        clock = f"That is what the route reaches, short of the budget's {budget.clock_mhz:g} MHz."
    else:
        clock = f"The route reaches {fmax_mhz:g} MHz."
    clock_missed = clock_mhz < budget.clock_mhz and "clock_mhz" in budget.model_fields_set
    period = " Set budget.period_us to check it."
    if every_us:
        whose = "The" if budget.period_us else "The plant's"
        period = f" {whose} period is {shown(every_us)} µs."
    late = time_us > (every_us or time_us)
    latency_us = step.counts["action_latency_cycles"] / clock_mhz
    action = f" The action is out after {shown(latency_us)} µs." * findings.is_current
    return Answer(
        "Does it meet the period?",
        _status(not (late or clock_missed)) if every_us or clock_missed else "no limit set",
        f"{shown(time_us)} µs a step",
        f"The worst case is {shown(cycles)} cycles at {clock_mhz:g} MHz. {clock}{action}{period}",
    )


def _fits(findings: Findings) -> Answer:
    question, result, needs = "Does it fit?", findings.synthesis, findings.resources
    if needs is None:
        assert isinstance(result, NotRun)
        return _not_run(question, result)
    chip, used = findings.chip, needs._asdict()
    taken = shares(used, chip.capacity._asdict())
    fullest = max(used, key=taken.__getitem__)
    headline = f"{taken[fullest]:.0%} of the {RESOURCES[fullest]}"
    detail = (
        f"On an {chip.name}: {', '.join(f'{n:,} {RESOURCES[key]}' for key, n in used.items())}."
    )
    if isinstance(result, Synthesis):
        problems = "".join(f" Also, {problem}." for problem in result.problems if not result.fits)
        return Answer(question, _status(result.fits), headline, detail + problems)
    least, most = (shortages(chip, each) for each in estimate_bounds(needs))
    status: Status = "no" if least else "not run" if most else "yes"
    problems = "".join(f" It {problem}." for problem in least)
    close = " That is too close to call." * (status == "not run")
    return Answer(
        question,
        status,
        f"About {headline}",
        f"Estimated. {detail}{problems}{close} {result.reason}",
    )


def _draws(findings: Findings) -> Answer:
    cost, limit_mw = findings.cost, findings.design.budget.power_mw
    power = cost.shipped.power
    return Answer(
        _POWER_QUESTION,
        _status("power_mw" not in cost.missed) if limit_mw else "no limit set",
        f"{shown(power.total_mw)} mW as an ASIC",
        f"Estimated ({cost.table.label}), and not an FPGA's power: {shown(power.static_mw)} mW of "
        f"leakage, and {shown(cost.shipped.energy_pj / 1e3)} nJ for a worst-case step every "
        f"{shown(power.period_us)} µs." + (f" The limit is {limit_mw:g} mW." if limit_mw else ""),
    )


def _verified(findings: Findings) -> Answer:
    question, result = "Was it verified?", findings.verification
    if isinstance(result, NotRun):
        return _not_run(question, result)
    return Answer(
        question,
        _status(result.passed),
        f"{result.mismatches:,} mismatches",
        f"The Verilog against the model, on {result.simulator}: {result.values_compared:,} values "
        f"in {result.steps:,} steps of {result.source}."
        + (f" First failure, {result.failure}." if result.failure else ""),
    )
