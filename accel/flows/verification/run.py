"""``accel.verify``: run the Verilog beside the model, and explain the first difference."""

import os
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import get_args

from accel.design import DesignSource, as_design
from accel.design.load import preset_names
from accel.flows.bundle.stored import MANIFEST, BundleError, find_manifests, manifests_in
from accel.flows.verification.board import run_on_board
from accel.flows.verification.builds import CompileError
from accel.flows.verification.converters import timed_periods
from accel.flows.verification.launch import WAVEFORMS
from accel.flows.verification.lock_step import Run
from accel.flows.verification.ports import port_names
from accel.flows.verification.result import Failure, Verification
from accel.flows.verification.scoreboard import Tally
from accel.flows.verification.simulators import Simulator, tool_for
from accel.flows.verification.subjects import Subject, of_bundle, of_design
from accel.kernels.ir import Role
from accel.support.errors import AccelError, check_seed
from accel.support.files import cache_folder, check_outputs, digest
from accel.support.tools import require_tool

# The default run is about this long, and from MIN to MAX steps.
_DEFAULT_CYCLES, _MIN_STEPS, _MAX_STEPS = 40_000, 3, 40
_CYCLES_PER_BUS_WORD = 10
# What Icarus runs in about 15 s.
_ICARUS_CYCLES = 200_000
# What each simulator idles through in several seconds, to see a sample timer tick.
_IDLE_CYCLES = {"icarus": 200_000, "verilator": 200_000, "compiled": 20_000_000}


@dataclass(frozen=True)
class _Options:
    steps: int | None
    seed: int
    worst_case: bool
    sim: Simulator | None
    output: str | Path | None
    port: str | None

    @property
    def place(self) -> str:
        return (self.sim or "icarus") if self.port is None else "the board"


def verify(
    design: DesignSource = "cartpole",
    *,
    steps: int | None = None,
    seed: int = 0,
    worst_case: bool = False,
    rtl: str | Path | None = None,
    sim: Simulator | None = None,
    checkpoint: str | Path | None = None,
    output: str | Path | None = None,
    force: bool = False,
    port: str | None = None,
) -> Verification:
    """Run ``design``'s Verilog, or the file ``rtl``, in lock step with the model.

    In place of a design, a folder or a manifest has its bundles checked as they are.
    ``seed`` draws the weights, the noise and the samples; ``checkpoint`` replaces the weights.
    ``worst_case`` makes every step the longest one. Larger designs get fewer ``steps`` by default.
    Without a ``sim`` it takes Icarus, or ``compiled`` where even a default run would be slow there.
    A failure's waveform goes to the folder ``output``, or else to the cache.
    With ``port``, a serial port's name or a pySerial URL, a bundle runs on the board there.
    """
    if names_bundle(design, changed=bool(worst_case or rtl or checkpoint)):
        path = Path(str(design))
        manifests = find_manifests(path) if path.is_dir() else [path]
        subjects = {str(each): partial(of_bundle, each, seed) for each in manifests}
        if port is not None and len(manifests) > 1:
            raise AccelError(f"{path} holds several bundles; name the manifest of the board's")
    elif port is not None:
        raise AccelError("--port checks a bundle: give the folder that accel synth --board wrote")
    else:
        design, file = as_design(design), None if rtl is None else Path(rtl)
        subjects = {design.name: partial(of_design, design, seed, worst_case, file, checkpoint)}
    if sim not in (None, *get_args(Simulator)):
        raise AccelError(f"the simulators are {', '.join(get_args(Simulator))}, not {sim!r}")
    if steps is not None and steps < 1:
        raise AccelError(f"{steps} steps would compare nothing; ask for at least 1")
    check_seed(seed)
    if port is None and sim and (tool := tool_for(sim)):
        require_tool(tool)
    if output is not None:
        check_outputs(Path(output), WAVEFORMS.values(), force=force)

    options, results = _Options(steps, seed, worst_case, sim, output, port), []
    for name, subject in subjects.items():
        try:
            results.append(_verify(subject(), options))
        except BundleError as error:
            return Verification(
                design=name,
                simulator=options.place,
                source="the bundle's files",
                seed=seed,
                worst_case=worst_case,
                failure=Failure(step=0, message=str(error)),
            )
        if not results[-1].passed:
            return results[-1]
    return reduce(Verification.joined, results)


def names_bundle(source: DesignSource, *, changed: bool) -> bool:
    """Tell a bundle's folder or manifest from a design. ``changed``: it came with options."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source)
    if str(source) in preset_names():
        return not changed and bool(manifests_in(path))
    is_bundle = path.is_dir() or (path.is_file() and path.name.endswith(MANIFEST))
    if is_bundle and changed:
        raise AccelError(
            f"a bundle is checked as it is: {source} takes no --set, --rtl, --checkpoint or "
            "--worst-case; give its design for those"
        )
    return is_bundle


def _verify(subject: Subject, options: _Options) -> Verification:
    shipment, verilog = subject.shipment, subject.verilog
    step_cycles = max(shipment.map["worst_step_cycles"], 1)
    steps = options.steps or min(max(_DEFAULT_CYCLES // step_cycles, _MIN_STEPS), _MAX_STEPS)
    # Reading the memories back takes about as long as the steps in between; less in long runs.
    words = sum(buffer.size for buffer in shipment.words.values())
    memory_every = 1 + max(words * _CYCLES_PER_BUS_WORD // step_cycles, min(steps // 100, 99))
    shortest_cycles = _MIN_STEPS * step_cycles + 2 * words * _CYCLES_PER_BUS_WORD
    sim = options.sim or ("compiled" if shortest_cycles > _ICARUS_CYCLES else "icarus")
    options = replace(options, sim=sim)

    ports = Tally()
    run = Run(shipment, subject.built_in, min(subject.shipped_steps, steps - 2), ports)
    run.idle_cycles, run.has_pins = _IDLE_CYCLES[sim], options.port is None
    try:
        with closing(subject.samples):
            work = subject.samples, steps, memory_every
            if options.port is None:
                failure = run.simulate(verilog, sim, *work)
            else:
                failure = run_on_board(run, shipment, options.port, *work)
    except CompileError as error:
        if not subject.ships:
            raise
        raise BundleError(f"{shipment.top}.v is damaged: {error}") from error
    if failure and run.has_pins:
        name = digest(repr((digest(verilog), shipment.image, subject.source_name, options)))[:12]
        folder = cache_folder("failures", name) if options.output is None else Path(options.output)
        failure = run.investigate(failure, verilog, sim, folder)
    return Verification(
        design=subject.name,
        simulator=options.place,
        source=subject.source_name,
        seed=options.seed,
        worst_case=options.worst_case,
        steps=run.tally.steps,
        forced_steps=run.forced_steps,
        values_compared=run.tally.values + ports.values,
        predicted=dict(run.tally.predicted),
        measured=dict(run.tally.measured),
        loops=loop_outcomes(run.tally, shipment.loops),
        failure=failure,
        files=subject.files,
        ports=port_names(shipment) if run.has_pins and not failure else (),
        not_covered=() if failure else (*_gaps(subject, run, options), *subject.not_covered),
    )


def _gaps(subject: Subject, run: Run, options: _Options) -> list[str]:
    """Return what the steps of a run that passed happened not to do."""
    shipment, tally, gaps = subject.shipment, run.tally, []
    assert tally.path and run.ports and run.reached
    visits = tally.path.visits + (run.ports.path.visits if run.ports.path else 0)
    if idle := int((visits == 0).sum()):
        gaps.append(f"{idle} of the program's {len(visits)} operations never ran")
    weights = [buffer.name for buffer in shipment.kernel.stored(Role.WEIGHT)]
    if kept := [name for name in weights if name not in run.reached.weights]:
        gaps.append(f"the learning of {', '.join(kept)}: no word changed in these steps")
    longest = tally.steps * shipment.map["worst_step_cycles"]
    if options.worst_case and tally.measured["cycles"] < longest:
        gaps.append("the worst case: some steps were shorter")
    if not run.has_pins:
        if subject.built_in and not run.built_in:
            gaps.append("the built-in image: the board had been used, so it was loaded afresh")
        return [*gaps, "the pins, and the bundle's Verilog: run accel verify without --port"]
    if "converters" in shipment.map and not timed_periods(shipment, run.idle_cycles):
        instead = "; --sim compiled waits longer" * (options.sim != "compiled")
        gaps.append(f"the sample timer's period, which is too long to wait for{instead}")
    if options.sim != "icarus":
        gaps.append(f"X and Z, which {options.sim} does not have")
    return gaps


def loop_outcomes(tally: Tally, caps: dict[str, int]) -> dict[str, dict[str, int]]:
    """Return how many steps skipped each loop, left it early, and ran it to its cap."""
    outcomes = {}
    for loop, (name, cap) in enumerate(caps.items()):
        if cap:
            count = outcomes[name] = {"skipped": 0, "left_early": 0, "at_cap": 0}
            for laps, steps in tally.laps.items():
                count[{0: "skipped", cap: "at_cap"}.get(laps[loop], "left_early")] += steps
    return outcomes
