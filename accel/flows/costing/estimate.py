"""``accel cost``: a design's worst-case step in each variant, against its budget."""

from dataclasses import dataclass, field
from functools import cached_property
from math import floor
from typing import TYPE_CHECKING, Any

from accel.design import Design, DesignSource, algorithm_of, as_design
from accel.flows.costing.energy import EnergyModel
from accel.flows.costing.formulas import iteration_formulas
from accel.flows.costing.step import StepCost
from accel.flows.costing.table import EnergyTable, load_table
from accel.flows.programs import compile_to_cost, whole_path
from accel.flows.synthesis.chips import find_chip
from accel.flows.synthesis.room import memory_shortage
from accel.kernels.symbols import Size, named_sizes
from accel.support.errors import check_seed

if TYPE_CHECKING:
    from accel.training.activity import Activity


@dataclass(frozen=True)
class Cost:
    design: Design
    table: EnergyTable
    schedules: dict[str, StepCost]
    """The worst-case step of each variant of the algorithm."""
    runs: dict[str, "Activity"] = field(default_factory=dict)

    @property
    def variant(self) -> str:
        """The design's own."""
        return algorithm_of(self.design).variant

    @property
    def worst(self) -> StepCost:
        """The worst-case step under the design's own variant."""
        return self.schedules[self.variant]

    @cached_property
    def shipped(self) -> StepCost:
        """``worst`` for the chip that ships once it is trained, which may have a supervisor."""
        design = algorithm_of(self.design).as_shipped()
        if design is self.design:
            return self.worst
        program = compile_to_cost(design, [self.variant])[self.variant]
        return StepCost(
            design, program, EnergyModel(self.table, program.machine), program.worst_path
        )

    @property
    def supervised(self) -> dict[str, StepCost]:
        """The ``worst`` and the ``quiet`` step under the supervisor, if one ships."""
        step = self.shipped
        if step.design.deploy.mode != "adapt":
            return {}
        return {"worst": step, "quiet": step.along(step.program.quiet_path)}

    @cached_property
    def real(self) -> dict[str, StepCost]:
        """The mean step of each of ``runs``."""
        algorithm, learning = algorithm_of(self.design), self.schedules
        if self.runs and self.design.deploy.mode == "adapt" and algorithm.has_task:
            # Training runs without the supervisor, whatever ships.
            learning = cost(algorithm.in_mode("learn").design).schedules
        steps = ((name, learning[name], run) for name, run in self.runs.items())
        return {
            name: step.along(whole_path(step.program, run.path, run.steps), run.steps)
            for name, step, run in steps
        }

    @property
    def symbols(self) -> dict[str, Size]:
        """The sizes that the algorithm has named, for the formulas of any variant."""
        each = (named_sizes(step.program.kernel) for step in self.schedules.values())
        return {symbol: size for sizes in each for symbol, size in sizes.items()}

    @property
    def baseline(self) -> str:
        """The variant that the others are set against."""
        return next(iter(algorithm_of(self.design).variants))

    @property
    def gains(self) -> dict[str, dict[str, float | None]]:
        """For each other variant: the baseline's worst-case figures, divided by its own."""
        baseline = self.schedules.get(self.baseline)
        return {
            name: step.gains_over(baseline)
            for name, step in self.schedules.items()
            if baseline and step is not baseline
        }

    @property
    def break_even(self) -> dict[str, dict[str, int | None]]:
        """The iterations of each loop from which a variant beats the first, if any."""
        baseline = self.schedules.get(self.baseline)
        if baseline is None or not any(baseline.program.kernel.caps):
            return {}
        return {
            name: {key: _break_even(baseline, step, key) for key in ("cycles", "energy_pj")}
            for name, step in self.schedules.items()
            if step is not baseline
        }

    @property
    def missed(self) -> dict[str, str]:
        """Each key of ``[budget]`` that ``shipped`` misses, and by how much."""
        budget, step, missed = self.design.budget, self.shipped, {}
        if budget.period_us and step.time_us > budget.period_us:
            missed["period_us"] = (
                f"a step takes {step.time_us:,.4g} µs at {budget.clock_mhz:g} MHz, but the period "
                f"is {budget.period_us:,g} µs"
            )
        if budget.power_mw and step.power.total_mw > budget.power_mw:
            missed["power_mw"] = (
                f"the ASIC estimate is {step.power.total_mw:,.4g} mW, but the limit is "
                f"{budget.power_mw:,g} mW"
            )
        if algorithm_of(self.design).memory_key and (
            shortage := memory_shortage(step.design, step.program, find_chip(budget.target))
        ):
            missed["target"] = shortage
        return missed

    @property
    def passed(self) -> bool:
        return not self.missed

    def as_dict(self) -> dict[str, Any]:
        return {
            "design": self.design.name,
            "schedule": self.variant,
            "clock_mhz": self.design.budget.clock_mhz,
            "energy_table": {"name": self.table.label, "source": self.table.source},
            "passed": self.passed,
            "missed": self.missed,
            "schedules": {
                name: step.as_dict() | {"per_iteration": _per_iteration(step)}
                for name, step in self.schedules.items()
            },
            "gains": self.gains,
            "adapt": {name: step.as_dict() for name, step in self.supervised.items()},
            "symbols": {symbol: int(size) for symbol, size in self.symbols.items()},
            "break_even_iterations": self.break_even,
            "real_run": {
                name: {key: getattr(self.runs[name], key) for key in ("source", "seed", "steps")}
                | step.as_dict()
                for name, step in self.real.items()
            },
        }


def cost(
    design: DesignSource = "cartpole", *, compare: bool = True, run: bool = False, seed: int = 0
) -> Cost:
    """Count the operations and cycles of a worst-case step, and estimate its energy in an ASIC.

    ``compare=False`` costs the design's own variant alone, which is quicker. ``run=True`` also
    trains the model from ``seed``, and costs the mean step of that run.
    """
    algorithm = algorithm_of(algorithm_of(as_design(design)).sized())
    design, own = algorithm.design, algorithm.variant
    check_seed(seed)
    table = load_table(design.energy.table, design.folder)
    programs = compile_to_cost(design, algorithm.variants if compare else [own])
    models = {each: EnergyModel(table, each) for each in {p.machine for p in programs.values()}}
    steps = {
        name: StepCost(design, each, models[each.machine], each.worst_path)
        for name, each in programs.items()
    }
    runs = {name: algorithm_of(algorithm.as_variant(name)).activity(seed) for name in steps if run}
    return Cost(design, table, steps, runs)


def _per_iteration(step: StepCost) -> dict[str, Any]:
    return {
        loop: lap.totals()
        | {"formulas": {key: str(f) for key, f in iteration_formulas(lap).items()}}
        for loop, lap in step.iterations.items()
    }


def _break_even(baseline: StepCost, rival: StepCost, figure: str) -> int | None:
    """From one iteration on, a step's cost is a straight line in the iterations."""

    def line(step: StepCost) -> tuple[float, float]:
        caps = step.program.kernel.loops
        once = getattr(step.along(step.program.path(iterations=(1,) * len(caps))), figure)
        return once, sum(
            getattr(lap, figure) for loop, lap in step.iterations.items() if caps[loop]
        )

    (base_once, base_slope), (once, slope) = line(baseline), line(rival)
    if once < base_once and slope <= base_slope:
        return 1
    return 2 + floor((once - base_once) / (base_slope - slope)) if slope < base_slope else None
