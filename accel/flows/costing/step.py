"""The cost of one step of one program."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from accel.compiler import Program
from accel.design import Design
from accel.design.period import period_us
from accel.flows.costing.energy import Energy, EnergyModel
from accel.flows.costing.profile import profile_cycles
from accel.kernels.ir import Path
from accel.kernels.outline import loops_in

MAIN_FIGURES = ("mac", "mul", "add", "cycles", "time_us", "energy_pj")


@dataclass(frozen=True)
class Power:
    """Mean power of an ASIC that takes one step in each period."""

    period_us: float
    """The control period; the step's own time if that is longer, or if no period is known."""
    dynamic_mw: float
    static_mw: float
    idle_clock_mw: float
    """What a clock that runs on between steps would add."""
    total_mw: float
    """Includes ``idle_clock_mw`` only if ``energy.idle_clock`` is set."""


@dataclass(frozen=True, eq=False)
class StepCost:
    """The mean of the ``steps`` steps that made ``path``. Figures are worked out when asked for."""

    design: Design
    program: Program
    model: EnergyModel
    path: Path
    steps: int = 1

    @cached_property
    def counts(self) -> dict[str, float]:
        """The hardware's counters, apart from those that depend on the data."""
        counts = self.program.counts(self.path)
        return counts if self.steps == 1 else {key: n / self.steps for key, n in counts.items()}

    @property
    def cycles(self) -> float:
        return self.counts["cycles"]

    @property
    def time_us(self) -> float:
        return self.cycles / self.design.budget.clock_mhz

    @property
    def utilisation(self) -> float:
        """The share of the multipliers' cycles that make a product."""
        slots = self.cycles * self.program.machine.lanes
        return (self.counts["mac"] + self.counts["mul"]) / slots if slots else 0.0

    @cached_property
    def profile_cycles(self) -> dict[str, float]:
        """The cycles, split by ``accel.flows.costing.profile.CYCLE_USES``."""
        profile = profile_cycles(self.program, self.path)
        return {use: cycles / self.steps for use, cycles in profile.items()}

    @property
    def padding_slots(self) -> float:
        return self.profile_cycles["padding"] * self.program.machine.lanes

    @cached_property
    def energy(self) -> Energy:
        return self.model.energy(self.counts)

    @property
    def energy_pj(self) -> float:
        """The dynamic energy. Leakage goes on between steps too, so it is part of ``power``."""
        return self.energy.dynamic_pj

    @property
    def static_pj(self) -> float:
        """Leakage while the step lasts."""
        return 1e3 * self.model.static_mw * self.time_us

    @property
    def power(self) -> Power:
        every_us = max(period_us(self.design) or 0, self.time_us)
        idle_cycles = (every_us - self.time_us) * self.design.budget.clock_mhz
        dynamic_mw = 1e-3 * self.energy.dynamic_pj / every_us
        idle_mw = 1e-3 * idle_cycles * self.model.idle_cycle_pj / every_us
        total_mw = dynamic_mw + self.model.static_mw + idle_mw * self.design.energy.idle_clock
        return Power(every_us, dynamic_mw, self.model.static_mw, idle_mw, total_mw)

    @cached_property
    def phases(self) -> dict[str, "StepCost"]:
        """The part of this step that each phase of the kernel takes."""
        names = [operation.phase for operation in self.program.kernel.operations]
        chosen = {name: np.array(names) == name for name in dict.fromkeys(names)}
        return {
            name: self.along(Path(self.path.visits * mask, self.path.taken * mask), self.steps)
            for name, mask in chosen.items()
        }

    @cached_property
    def iterations(self) -> dict[str, "StepCost"]:
        """One iteration of each loop that the program has, with the loops inside it at their caps.

        No branch in it is taken. Of two loops with one name, the later stands for both.
        """
        kernel, laps = self.program.kernel, {}
        for start, stop, loop, _, body in kernel.loop_blocks:
            path = Path(*np.zeros((2, len(kernel.operations)), np.int64))
            path.visits[start:stop] = 1
            for inner in loops_in(body):
                path.visits[inner.start : inner.stop] *= max(kernel.caps[inner.loop or 0], 1)
            laps[self.program.loop_names[loop or 0]] = self.along(path)
        return laps

    def along(self, path: Path, steps: int = 1) -> "StepCost":
        """Return the cost of another path through the same program."""
        return StepCost(self.design, self.program, self.model, path, steps)

    @property
    def main_figures(self) -> dict[str, float]:
        return {
            key: self.counts[key] if key in self.counts else getattr(self, key)
            for key in MAIN_FIGURES
        }

    def gains_over(self, baseline: "StepCost") -> dict[str, float | None]:
        """Return each of ``baseline``'s main figures over this step's; None where this has 0."""
        theirs = baseline.main_figures
        return {key: theirs[key] / own if own else None for key, own in self.main_figures.items()}

    def totals(self) -> dict[str, float]:
        """Return the figures that add up over phases."""
        return self.counts | {"padding_slots": self.padding_slots, "energy_pj": self.energy_pj}

    def as_dict(self) -> dict[str, Any]:
        return self.totals() | {
            "time_us": self.time_us,
            "utilisation": self.utilisation,
            "profile_cycles": self.profile_cycles,
            "energy_parts_pj": self.energy.parts_pj,
            "static_pj": self.static_pj,
            "power": vars(self.power),
            "phases": {name: phase.totals() for name, phase in self.phases.items()},
        }
