"""What a calibration found."""

from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from accel.flows.calibration.workloads import Use
from accel.flows.costing import EnergyTable
from accel.isa.machine import Machine
from accel.support.sheet import Sheet

MEAN_ERROR_LIMIT, WORST_ERROR_LIMIT = 0.05, 0.10
LEFT_OUT = (
    "the memories, which would be SRAM macros; wires; the clock tree's buffers; and glitches, as "
    "the simulation has no delays"
)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One workload's logic energy, by part, for its mean step."""

    name: str
    schedule: str
    use: Use
    steps: int
    cycles: float
    gates_pj: dict[str, float]
    model_pj: dict[str, float]

    @property
    def gate_total_pj(self) -> float:
        return sum(self.gates_pj.values())

    @property
    def model_total_pj(self) -> float:
        return sum(self.model_pj.values())

    @property
    def error(self) -> float:
        return self.model_total_pj / self.gate_total_pj - 1

    @property
    def switching_error(self) -> float:
        """The error without the clock, which is the easy part to predict."""
        model = self.model_total_pj - self.model_pj["clock"]
        return model / (self.gate_total_pj - self.gates_pj["clock"]) - 1


@dataclass(frozen=True, kw_only=True)
class Calibration:
    design: str
    library: str
    seed: int
    machine: Machine
    cells: int
    flip_flops: int
    clock_gates: int
    idle_cycle_pj: float
    """What the clock costs in a cycle between steps."""
    area: dict[str, float]
    """By part, in the library's unit, which is usually µm²."""
    leakage_mw: float
    table: EnergyTable
    file: Path | None
    workloads: list[Comparison]

    def errors(self, kind: str = "error") -> tuple[float, float]:
        """Return the mean and the largest size of an error, over the workloads not in the fit."""
        sizes = [abs(getattr(each, kind)) for each in self.workloads if each.use != "fit"]
        return fmean(sizes), max(sizes)

    @property
    def passed(self) -> bool:
        mean, worst = self.errors()
        return mean <= MEAN_ERROR_LIMIT and worst <= WORST_ERROR_LIMIT

    @property
    def ratios(self) -> dict[str, float]:
        """Conventional's gate-level energy over each schedule's, on the design's worst step."""
        own = {each.schedule: each.gate_total_pj for each in self.workloads if each.use == "own"}
        baseline = own.pop("conventional", None)
        return {name: baseline / pj for name, pj in own.items()} if baseline else {}

    def as_dict(self) -> dict[str, Any]:
        keys = (
            "design",
            "library",
            "seed",
            "cells",
            "flip_flops",
            "clock_gates",
            "idle_cycle_pj",
            "area",
            "leakage_mw",
            "file",
        )
        return {key: getattr(self, key) for key in (*keys, "passed", "ratios")} | {
            **dict(zip(("mean_error", "worst_error"), self.errors(), strict=True)),
            "left_out": LEFT_OUT,
            "table": self.table.model_dump(exclude_none=True),
            "workloads": [
                asdict(each) | {"error": each.error, "switching_error": each.switching_error}
                for each in self.workloads
            ],
        }

    def sheet(self) -> Sheet:
        header = ["workload", "schedule", "use", "cycles", "gates, nJ", "model, nJ", "error, %"]
        rows: list[list[Any]] = [
            [
                *(each.name, each.schedule, each.use, round(each.cycles)),
                *(each.gate_total_pj / 1e3, each.model_total_pj / 1e3, 100 * each.error),
            ]
            for each in self.workloads
        ]
        title = f"Logic energy of a step in {self.library}: gates against the fitted model"
        return Sheet(title, header, rows, f"Left out: {LEFT_OUT}.")

    def summary(self) -> list[str]:
        (mean, worst), switching = self.errors(), self.errors("switching_error")
        unseen = sum(each.use != "fit" for each in self.workloads)
        ratios = ", ".join(f"{name} {ratio:.2f}×" for name, ratio in self.ratios.items())
        return [
            f"On the {unseen} workloads left out of the fit, the error is {mean:.1%} on average "
            f"and {worst:.1%} at worst (limits: {MEAN_ERROR_LIMIT:.0%} and "
            f"{WORST_ERROR_LIMIT:.0%}); without the clock, {switching[0]:.1%} and "
            f"{switching[1]:.1%}.",
            f"The {self.machine.lanes}-lane {self.machine.format.label} machine has {self.cells:,} "
            f"cells, of which {self.flip_flops:,} are flip-flops and {self.clock_gates:,} clock "
            f"gates. Cell area "
            f"{sum(self.area.values()):,.0f}, in the library's unit (usually µm²). "
            f"Leakage {self.leakage_mw:.3g} mW. An idle cycle costs {self.idle_cycle_pj:.3g} pJ.",
            f"Gate-level logic energy of this design's worst-case step, conventional over {ratios}."
            if ratios
            else "No gate-level ratio of schedules: the step is too long, or has only one.",
        ]
