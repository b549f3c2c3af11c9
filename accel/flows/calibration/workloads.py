"""The designs that calibration runs, and one machine that runs them all."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from accel.compiler import compile_kernel
from accel.design import Design, algorithm_of, with_settings
from accel.design.load import build_design
from accel.flows.bundle.target import Target
from accel.isa.machine import Machine

Use = Literal["fit", "held out", "own"]

# A workload runs for at least this many steps, and on until it has been busy for this many cycles.
_STEPS, _CYCLES = 3, 2500
# The user's design runs only as many steps as fit in this many cycles, which may be none.
_OWN_CYCLES = 250_000
_LOAD_CYCLES_PER_WORD = 6


@dataclass(frozen=True)
class Workload:
    target: Target
    use: Use
    """``own`` is a worst-case step of the user's design; it is left out of the fit too."""
    least_steps: int
    least_cycles: int = 0


def _controller(
    plant: str | None,
    shape: tuple[int, int, int, int],
    caps: tuple[int, int],
    activation: str = "tanh",
    form: str = "semi-gradient",
) -> dict[str, Any]:
    keys = ("states", "actions", "actor_hidden", "critic_hidden")
    network = {f"network.{key}": size for key, size in zip(keys, shape, strict=True)}
    return network | {
        "name": f"{plant or 'random states'} {'/'.join(map(str, shape))}",
        "plant.name": plant,
        "network.activation": activation,
        "learning.form": form,
        "learning.critic_iterations": caps[0],
        "learning.actor_iterations": caps[1],
    }


# The fit never sees the hoisted schedule, or any of the held-out shapes.
_FIT_SCHEDULES: tuple[str, ...] = ("conventional", "virtual")
_FIT = (
    _controller("cartpole", (4, 1, 8, 24), (5, 5)),
    _controller("cartpole", (4, 1, 6, 6), (10, 20), form="classic", activation="half-tanh"),
    _controller("dc-motor", (2, 1, 12, 12), (10, 3)),
    _controller("ball-beam", (4, 1, 32, 16), (2, 8)),
    _controller("triple-link", (8, 1, 16, 40), (3, 1)),
    _controller(None, (1, 1, 3, 2), (8, 8)),
    _controller(None, (12, 2, 16, 32), (6, 6), form="classic"),
    _controller(None, (24, 3, 24, 24), (2, 2)),
    _controller(None, (6, 2, 10, 18), (20, 20), form="classic"),
)
_HELD_OUT: tuple[tuple[dict[str, Any], str], ...] = (
    (_controller("cartpole", (4, 1, 12, 32), (3, 3)), "hoisted"),
    (_controller("cartpole", (4, 1, 5, 9), (10, 10)), "conventional"),
    (_controller("dc-motor", (2, 1, 4, 20), (5, 5)), "hoisted"),
    (_controller("ball-beam", (4, 1, 20, 28), (8, 2)), "virtual"),
    (_controller("triple-link", (8, 1, 24, 24), (5, 5)), "hoisted"),
    (_controller(None, (3, 1, 7, 7), (30, 30), form="classic"), "hoisted"),
    (_controller(None, (16, 2, 32, 48), (4, 4), form="classic"), "hoisted"),
    (_controller(None, (20, 3, 13, 29), (3, 3), activation="logistic"), "conventional"),
    (_controller(None, (10, 2, 24, 17), (12, 12)), "virtual"),
    (_controller(None, (32, 3, 16, 32), (6, 6)), "hoisted"),
)


def standard_workloads(design: Design, seed: int) -> list[Workload]:
    """Return the workloads of the fit and those held out, on ``design``'s lanes and words."""
    base = build_design({"hardware": _datapath(design)}, (), design.name, design.folder)
    plan: list[tuple[dict[str, Any], str, Use]] = [
        *((settings, schedule, "fit") for settings in _FIT for schedule in _FIT_SCHEDULES),
        *((settings, schedule, "held out") for settings, schedule in _HELD_OUT),
    ]
    workloads = []
    for number, (settings, schedule, use) in enumerate(plan):
        workload = with_settings(base, settings | {"learning.schedule": schedule})
        target = Target.of(workload, seed + number)
        workloads.append(Workload(target, use, _STEPS, _CYCLES))
    return workloads


def own_workloads(design: Design, seed: int) -> list[Workload]:
    """Return ``design``'s worst-case step in each variant of its algorithm."""
    variants = algorithm_of(design).variants.values()
    # The gates sit behind the plain bus, with memories sized for all the workloads.
    plain = {"interface": {}, "hardware": _datapath(design)}
    designs = (with_settings(design, plain | each) for each in variants)
    targets = [Target.of(each, seed, worst_case=True) for each in designs]
    cycles = sum(each.program.counts(each.program.worst_path)["cycles"] for each in targets)
    words = sum(buffer.size for each in targets for buffer in each.words.values())
    steps = min(_STEPS, (_OWN_CYCLES - words * _LOAD_CYCLES_PER_WORD) // cycles)
    return [Workload(target, "own", steps) for target in targets if steps > 0]


def _datapath(design: Design) -> dict[str, Any]:
    return design.hardware.model_dump(include={"lanes", "word_bits", "frac_bits", "operand_bits"})


def on_one_machine(workloads: list[Workload]) -> list[Workload]:
    """Move all to a machine with the largest of their memories, so that one netlist serves."""
    machines = [each.target.program.machine for each in workloads]
    sizes = {
        field.name: max(getattr(machine, field.name) for machine in machines)
        for field in fields(Machine)
        if field.type is int
    }
    actions = max(machine.actions for machine in machines)
    functions: dict[str, Any] = {
        key: tuple(sorted({each for machine in machines for each in getattr(machine, key)}))
        for key in ("lane_functions", "scalar_functions")
    }
    uniform = any(machine.draws_uniform for machine in machines)
    shared = replace(
        machines[0], rest_action=(0,) * actions, draws_uniform=uniform, **sizes, **functions
    )
    programs = [compile_kernel(each.target.program.kernel, shared) for each in workloads]
    return [
        replace(each, target=replace(each.target, program=program))
        for each, program in zip(workloads, programs, strict=True)
    ]
