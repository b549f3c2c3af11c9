"""``accel synth``."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from accel.design import Design, DesignSource, algorithm_of, as_design, with_settings
from accel.flows.bundle.generate import bundle_files
from accel.flows.bundle.target import Target
from accel.flows.synthesis.boards import BoardTop, find_board
from accel.flows.synthesis.chips import find_chip, shares, shortages
from accel.flows.synthesis.room import memory_shortage
from accel.flows.synthesis.tools import Flow
from accel.support.errors import AccelError
from accel.support.files import check_outputs, write_outputs
from accel.support.progress import progress

MAX_SEEDS = 64
_OUTPUT = "build/board"


@dataclass(frozen=True, kw_only=True)
class Synthesis:
    """The accelerator on one FPGA. The timing is ``None`` unless the design was routed."""

    target: str
    luts: int
    ffs: int
    dsps: int
    brams: int
    capacity: dict[str, int]
    fits: bool
    cycles: int
    """Of a worst-case step."""
    fmax_mhz: float | None = None
    """The median over the seeds; with an even number, the lower of the middle two."""
    fmax_by_seed: list[float] = field(default_factory=list)
    critical_path: dict[str, Any] | None = None
    step_us: float | None = None
    """A worst-case step at ``fmax_mhz``; on a board, at ``clock_mhz``."""
    board: str | None = None
    clock_mhz: float | None = None
    """The board's oscillator."""
    bitstream: str | None = None
    problems: list[str]
    """Each resource that ran out and each budget that was missed, with what to change."""
    logs: str

    @property
    def shares(self) -> dict[str, float]:
        return shares(vars(self), self.capacity)


def synth(
    design: DesignSource,
    target: str | None = None,
    *,
    seeds: int = 1,
    route: bool = True,
    board: str | None = None,
    output: str | Path | None = None,
    checkpoint: str | Path | None = None,
    force: bool = False,
) -> Synthesis:
    """Synthesise ``design`` for ``target``, by default ``budget.target``; then place and route it.

    Each of ``seeds`` is another placement. ``route=False`` stops once the resources are known.
    For a ``board``, the folder ``output`` gets a bitstream and its bundle, as ``generate`` makes
    that of ``checkpoint``; it gets nothing if there is any problem.
    """
    design = as_design(design)
    if not 1 <= seeds <= MAX_SEEDS:
        raise AccelError(f"seeds must be from 1 to {MAX_SEEDS}, not {seeds}")
    if board is None:
        if output is not None:
            raise AccelError("only a board's bitstream is written to a folder; give --board")
        chip = find_chip(target or design.budget.target, resources_only=True)
        built = Target.of(design, checkpoint=checkpoint) if checkpoint else _shipped(design)
        return _synthesise(built, Flow(built.build, chip), seeds, route and chip.routes)
    found = find_board(board)
    if target not in (None, found.chip.name):
        raise AccelError(f"{board} has an {found.chip.name}, so its target cannot be {target}")
    keys = {"budget.clock_mhz": found.clock_mhz, "budget.target": found.chip.name}
    built = Target.of(with_settings(design, keys), checkpoint=checkpoint)
    top, folder = BoardTop(found, built.build), Path(_OUTPUT if output is None else output)
    flow = Flow(built.build, found.chip, top)
    files: dict[str, str | bytes] = {**top.files, top.bitstream_name: b""}
    if route:
        check_outputs(folder, bundle_files(built, 0, checkpoint, files), force=force)
    result = _synthesise(built, flow, seeds, route)
    if result.fmax_mhz is None or result.problems:
        return result
    files[top.bitstream_name] = flow.bitstream(1 + result.fmax_by_seed.index(result.fmax_mhz))
    write_outputs(folder, bundle_files(built, 0, checkpoint, files), force=force)
    return replace(result, bitstream=str(folder / top.bitstream_name))


def _synthesise(built: Target, flow: Flow, seeds: int, route: bool) -> Synthesis:
    chip, board = flow.chip, flow.top and flow.top.board
    if shortage := memory_shortage(built.design, built.program, chip):
        raise AccelError(shortage)
    with progress(f"Synthesising for {chip.name} (the first run also compiles the tools)"):
        resources = flow.resources()
    problems = shortages(chip, resources)
    result = Synthesis(
        target=chip.name,
        **resources._asdict(),
        capacity=chip.capacity._asdict(),
        fits=not problems,
        cycles=built.program.counts(built.program.worst_path)["cycles"],
        board=board.name if board else None,
        clock_mhz=board.clock_mhz if board else None,
        problems=problems,
        logs=str(flow.folder),
    )
    if problems or not route:
        return result
    with (
        progress("Placing and routing", seeds) as advance,
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        routes = []
        for finished in pool.map(flow.route, range(1, seeds + 1)):
            routes.append(finished)
            advance(1)
    median = sorted(routes, key=lambda each: each.fmax_mhz)[(seeds - 1) // 2]
    budget, clock_mhz = built.design.budget, result.clock_mhz or median.fmax_mhz
    step_us = result.cycles / clock_mhz
    if budget.period_us and step_us > budget.period_us:
        problems.append(
            f"a step takes {step_us:.4g} µs at {clock_mhz:g} MHz, but the "
            f"period is {budget.period_us:g}: raise hardware.lanes, or lower the iteration caps"
        )
    if "clock_mhz" in budget.model_fields_set and median.fmax_mhz < budget.clock_mhz:
        whose, lower = ("the board's clock", "") if board else ("budget.clock_mhz", "that, or ")
        problems.append(
            f"it routes at {median.fmax_mhz:g} MHz, but {whose} is "
            f"{budget.clock_mhz:g}: lower {lower}hardware.word_bits"
        )
    each_mhz = [each.fmax_mhz for each in routes]
    return replace(result, **median._asdict(), fmax_by_seed=each_mhz, step_us=step_us)


def cached_synthesis(design: DesignSource, target: str | None = None) -> Synthesis | None:
    """Return what :func:`synth` has already found for this hardware, if anything."""
    design = as_design(design)
    built, chip = _shipped(design), find_chip(target or design.budget.target)
    flow = Flow(built.build, chip)
    return _synthesise(built, flow, 1, flow.has_run(seed=1)) if flow.has_run() else None


def _shipped(design: Design) -> Target:
    return Target.of(algorithm_of(design).as_shipped())
