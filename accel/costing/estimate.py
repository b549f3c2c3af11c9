"""``accel cost``: a design's worst-case step under each schedule, against its budget."""

from dataclasses import dataclass
from typing import Any

from accel.compiler import compile_design, compile_schedules
from accel.costing.energy import EnergyModel
from accel.costing.step import StepCost
from accel.costing.table import EnergyTable, load_table
from accel.design import Design, DesignSource, as_design
from accel.design.controller import Schedule


@dataclass(frozen=True)
class Cost:
    design: Design
    table: EnergyTable
    schedules: dict[Schedule, StepCost]
    """The worst-case step."""

    @property
    def worst(self) -> StepCost:
        """The worst-case step under the design's own schedule."""
        return self.schedules[self.design.learning.schedule]

    @property
    def missed(self) -> dict[str, str]:
        """Each key of ``[budget]`` that ``worst`` misses, and by how much."""
        budget, step, missed = self.design.budget, self.worst, {}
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
        return missed

    @property
    def passed(self) -> bool:
        return not self.missed

    def as_dict(self) -> dict[str, Any]:
        return {
            "design": self.design.name,
            "schedule": self.design.learning.schedule,
            "clock_mhz": self.design.budget.clock_mhz,
            "energy_table": {"name": self.table.name, "source": self.table.source},
            "passed": self.passed,
            "missed": self.missed,
            "schedules": {name: step.as_dict() for name, step in self.schedules.items()},
        }


def cost(design: DesignSource = "cartpole", *, compare: bool = True) -> Cost:
    """Count the operations and cycles of a worst-case step, and estimate its energy in an ASIC.

    ``compare=False`` costs the design's own schedule alone, which is quicker.
    """
    design = as_design(design)
    table = load_table(design.energy.table, design.folder)
    own = design.learning.schedule
    programs = compile_schedules(design) if compare else {own: compile_design(design)}
    model = EnergyModel(table, programs[own].machine, design.budget.clock_mhz)
    steps = {
        name: StepCost(design, each, model, each.worst_path) for name, each in programs.items()
    }
    return Cost(design, table, steps)
