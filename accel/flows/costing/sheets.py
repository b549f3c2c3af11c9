"""A cost as tables, for the terminal and for the report."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from accel.design import algorithm_of
from accel.design.period import period_us
from accel.flows.costing.estimate import Cost
from accel.flows.costing.formulas import iteration_formulas
from accel.flows.costing.profile import CYCLE_USES
from accel.flows.costing.step import StepCost
from accel.isa.counters import TABLE_COUNTERS
from accel.isa.machine import Machine
from accel.support.sheet import Entry, Sheet, one_line, shown, wrapped

Steps = Mapping[str, StepCost]
Figures = Callable[[StepCost], Mapping[str, float]]

_OPERATIONS = {"mac": "MAC", "mul": "MUL", "add": "ADD", "activation": "activ."}
_TOTALS = {"cycles": "cycles", "time_us": "time, µs", "energy_pj": "energy, nJ"}
_MAIN = {"mac": "MAC", "mul": "MUL", "add": "ADD"} | _TOTALS
_MEMORIES = ("vector", "sum", "scalar")


def cost_answer(cost: Cost) -> str:
    """Return what most readers want of ``cost``, in at most 40 lines."""
    outline = one_line(f"{cost.design.name}: {algorithm_of(cost.design).outline}")
    tables = [replace(sheet, note="").text() for sheet in answer_sheets(cost).values()]
    power, own_us = cost.shipped.power, period_us(cost.design)
    if own_us is None:
        pace = "back to back, as no period is known: set budget.period_us"
    elif own_us < power.period_us:
        pace = f"back to back, as they outlast the period of {shown(own_us)} µs"
    else:
        whose = "budget" if cost.design.budget.period_us else "plant"
        pace = f"at the {whose}'s period of {shown(own_us)} µs"
    notes = f"A gain is {cost.baseline}'s figure, divided by the other's. " * bool(cost.gains) + (
        f"Power: {shown(power.total_mw)} mW, of which {shown(power.static_mw)} is leakage, with "
        f"worst-case steps {pace}. Operations and cycles are counted. Energy and power are "
        f"estimates for an ASIC ({cost.table.label}), not an FPGA's."
    )
    missed = [f"MISSED budget.{key}: {reason}" for key, reason in cost.missed.items()]
    return "\n\n".join([outline, *tables, "\n".join([wrapped(notes), *missed])])


def answer_sheets(cost: Cost) -> dict[str, Sheet]:
    """Return the main figures: of each variant, of the chip that ships, and of a real run."""
    machine, clock_mhz = cost.worst.program.machine, cost.design.budget.clock_mhz
    title = f"One worst-case step on {machine_title(machine)}, at {clock_mhz:g} MHz"
    title += ", with the supervisor" * (cost.design.deploy.mode == "adapt")
    sheets = {"ratios": _with_gains(title, cost.schedules, _MAIN)}
    if cost.supervised:
        title = f"As shipped, {cost.variant} under the supervisor"
        sheets["shipped"] = _with_gains(title, cost.supervised, _TOTALS, gains=False)
    if cost.runs:
        sheets["real-ratios"] = _with_gains(_run_title(cost), cost.real, _TOTALS)
    return sheets


def machine_title(machine: Machine) -> str:
    return f"{machine.lanes} lane{'s' * (machine.lanes > 1)} of {machine.format.label}"


def cost_sheets(cost: Cost) -> dict[str, Sheet]:
    """Return each table of details that applies to ``cost``, by a name fit for a file."""
    steps = cost.schedules
    asic = f"An estimate for an ASIC ({cost.table.label}), not an FPGA's power."
    uses = " ".join(f"{use.capitalize()}: {meaning}." for use, meaning in CYCLE_USES.items())
    sheets = {
        "schedules": _side_by_side(
            "Every count of a worst-case step",
            steps,
            _summary,
            f"Counted, apart from the energy, which is dynamic only. {asic}",
        ),
        "cycles": _side_by_side("Where the cycles go", steps, lambda s: s.profile_cycles, uses),
        "energy": _side_by_side(
            "Where the energy goes, pJ", steps, lambda s: s.energy.parts_pj, asic
        ),
        "power": _side_by_side(
            "Power, with a worst-case step in every period"
            if period_us(cost.design)
            else "Power, with worst-case steps back to back",
            steps,
            _power,
            asic,
        ),
        "phases": _phases(steps),
    }
    if cost.supervised:
        sheets["adapt"] = _side_by_side(
            f"A step as shipped, under the supervisor: {cost.variant}",
            cost.supervised,
            _summary,
            "The budget is held to this worst case, which is a bound: no one step does all that "
            f"the supervisor can. {asic}",
        )
    if cost.worst.iterations:
        sheets["iterations"] = _iterations(cost)
    if cost.break_even:
        sheets["break-even"] = _break_even(cost)
    if cost.runs:
        sheets["real-run"] = _side_by_side(
            "Every count of a real run's mean step",
            cost.real,
            _real_summary,
            f"Counted on the model, which takes the hardware's branches. {asic}",
        )
    return sheets


def _run_title(cost: Cost) -> str:
    run = cost.runs[cost.variant]
    return f"The mean step of a real run: {run.source}, seed {run.seed}, {run.steps:,} steps"


def _with_gains(title: str, steps: Steps, labels: Mapping[str, str], gains: bool = True) -> Sheet:
    (first, baseline), *others = steps.items()
    ratios = {f"{name} gain": step.gains_over(baseline) for name, step in others if gains}
    figures = [step.main_figures for step in steps.values()]
    rows: list[list[Entry]] = [
        [
            label,
            *(each[key] / (1e3 if key == "energy_pj" else 1) for each in figures),
            *(each[key] or "" for each in ratios.values()),
        ]
        for key, label in labels.items()
    ]
    note = f"A gain is {first}'s figure, divided by the other's. " * bool(ratios)
    note += "Counted, apart from the energy, which is an estimate for an ASIC."
    return Sheet(title, ["", *steps, *ratios], rows, note)


def _side_by_side(title: str, steps: Steps, figures: Figures, note: str) -> Sheet:
    each = [figures(step) for step in steps.values()]
    return Sheet(title, ["", *steps], [[key, *(c[key] for c in each)] for key in each[0]], note)


def _summary(step: StepCost) -> dict[str, float]:
    counts = step.counts
    return {
        **{key.upper(): counts[key] for key in ("mac", "mul", "add")},
        "activations": counts["activation"],
        "padding slots": step.padding_slots,
        "weight reads": counts["weight_reads"],
        "weight writes": counts["weight_writes"],
        "other reads": sum(counts[f"{memory}_reads"] for memory in _MEMORIES),
        "other writes": sum(counts[f"{memory}_writes"] for memory in _MEMORIES),
        **{key.replace("_", " "): counts[key] for key in TABLE_COUNTERS if key in counts},
        "cycles": step.cycles,
        "action latency, cycles": counts["action_latency_cycles"],
        "time, µs": step.time_us,
        "multipliers busy, %": 100 * step.utilisation,
        "energy, nJ": step.energy_pj / 1e3,
    }


def _real_summary(step: StepCost) -> dict[str, float]:
    laps = {f"{loop} iterations": step.counts[f"{loop}_iterations"] for loop in step.iterations}
    return laps | _summary(step) | {"power, mW": step.power.total_mw}


def _power(step: StepCost) -> dict[str, float]:
    power = step.power
    figures = {
        "period, µs": power.period_us,
        "dynamic, mW": power.dynamic_mw,
        "static, mW": power.static_mw,
    }
    total = {"total, mW": power.total_mw}
    if not period_us(step.design):
        return figures | total
    if step.design.energy.idle_clock:
        return figures | {"idle clock, mW": power.idle_clock_mw} | total
    return figures | total | {"idle clock, if not stopped, mW": power.idle_clock_mw}


def _phases(steps: Steps) -> Sheet:
    keys = _OPERATIONS | {"weight_reads": "w. reads", "weight_writes": "w. writes"}
    keys |= {"padding_slots": "padding", "cycles": "cycles"}
    rows: list[list[Entry]] = [
        [name, phase, *map(part.totals().__getitem__, keys), part.energy_pj / 1e3]
        for name, step in steps.items()
        for phase, part in step.phases.items()
        if part.cycles
    ]
    return Sheet("A worst-case step by phase", ["schedule", "phase", *keys.values(), "nJ"], rows)


def _iterations(cost: Cost) -> Sheet:
    rows: list[list[Entry]] = []
    for loop in cost.worst.iterations:
        for name, step in cost.schedules.items():
            lap = step.iterations[loop]
            formulas = iteration_formulas(lap)
            entries = [
                f"{formulas[key]} = " * any(formulas[key].terms) + f"{lap.counts[key]:,}"
                for key in ("mac", "mul")
            ]
            counts = [lap.counts[key] for key in ("add", "activation", "cycles")]
            rows.append([loop, name, *entries, *counts])
    legend = "; ".join(f"{key} = {size}, {size.meaning}" for key, size in cost.symbols.items())
    note = f"{legend}. A constant is work on scalars, or on sizes with no symbol." if legend else ""
    header = ["loop", "schedule", *_OPERATIONS.values(), "cycles"]
    return Sheet("One iteration", header, rows, note)


def _break_even(cost: Cost) -> Sheet:
    rows = [
        [name, *(n or "never" for n in each.values())] for name, each in cost.break_even.items()
    ]
    title = f"Iterations of each loop from which a schedule beats {cost.baseline}"
    return Sheet(title, ["", "in cycles", "in energy"], rows)
