"""``accel.regress``: the cocotb suites, on the user's own build."""

import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from accel.design import DesignSource, as_design
from accel.flows.bundle.generate import generate
from accel.flows.bundle.stored import StoredBundle, find_manifests, read_bundle
from accel.flows.regression.job import Job
from accel.flows.regression.plan import Plan
from accel.flows.regression.result import Case, Regression
from accel.flows.verification.launch import LOG, WAVEFORMS, start_bench
from accel.flows.verification.run import names_bundle
from accel.flows.verification.subjects import read_verilog
from accel.support.errors import AccelError, check_seed
from accel.support.files import Content, check_outputs, digest, locked, write_outputs
from accel.support.progress import progress
from accel.support.tools import require_tool

Suite = Literal["bus", "stream", "reset", "saturation", "golden"]
Simulator = Literal["icarus", "verilator"]
SUITES: tuple[Suite, ...] = get_args(Suite)
# Each stored word crosses the simulated bus some tens of times.
MAX_STORED_WORDS = 200_000
_POLL_SECONDS = 0.05


class _Bench(NamedTuple):
    name: str
    suite: Suite
    options: tuple[str, ...] = ()
    """For the simulator's compiler."""


_COLD = _Bench("cold", "reset", ("-DNO_INITIAL",))
_BENCHES = (*(_Bench(suite, suite) for suite in SUITES), _COLD)
_RECORDS = {f"{b.name}{end}" for b in _BENCHES for end in (".log", ".fst", ".vcd")}


def regress(
    design: DesignSource = "cartpole",
    *,
    suites: Iterable[Suite] = SUITES,
    only: str | None = None,
    seed: int = 0,
    thorough: bool = False,
    sim: Simulator = "icarus",
    rtl: str | Path | None = None,
    checkpoint: str | Path | None = None,
    waves: bool = False,
    jobs: int | None = None,
    output: str | Path = "regress",
    force: bool = False,
) -> Regression:
    """Run ``suites`` on a bundle's folder or manifest, or on the bundle that ``design`` gives.

    ``only`` is a regular expression that picks tests by name. ``thorough`` tries every cycle and
    address, not a sample. ``rtl`` takes the place of the bundle's Verilog. The folder ``output``
    gets ``junit.xml``, ``coverage.json``, each bench's log and, with ``waves``, its waveform.
    """
    suites, folder = set(suites), Path(output)
    _check_options(suites, only, sim, jobs)
    check_seed(seed)
    require_tool(sim)
    check_outputs(folder, ["junit.xml", "coverage.json", *_RECORDS], force=force)
    with locked(folder), tempfile.TemporaryDirectory(prefix="accel-") as name, ExitStack() as stack:
        scratch = Path(name)
        title, manifest = _bundle_of(design, seed, checkpoint, scratch / "bundle")
        bundle = read_bundle(manifest, any_verilog=True)
        if (words := sum(each.size for each in bundle.shipment.words.values())) > MAX_STORED_WORDS:
            raise AccelError(
                f"{title} stores {words:,} words, and the benches take up to {MAX_STORED_WORDS:,}; "
                "check it with accel verify --sim compiled"
            )
        verilog = read_verilog(Path(rtl) if rtl else manifest.with_name(f"{bundle.shipment.top}.v"))
        plan = Plan(manifest=str(manifest.absolute()), seed=seed, thorough=thorough)

        def start(bench: _Bench) -> Job:
            (home := scratch / bench.name).mkdir()
            process = start_bench(
                verilog,
                bundle.shipment.top,
                f"accel.flows.regression.bench_{bench.name}",
                home,
                simulator=sim,
                waves=waves,
                options=bench.options,
                environment=plan.environment() | ({"COCOTB_TEST_FILTER": only} if only else {}),
            )
            job = Job(bench.suite, home, process)
            stack.callback(job.stop)
            return job

        wanted = {b: _obstacle(b, bundle, verilog, sim) for b in _BENCHES if b.suite in suites}
        done = _run_all([bench for bench in wanted if not wanted[bench]], start, jobs)
        cases = [case for job in done for case in job.cases()]
        if only and not cases:
            raise AccelError(f"no test that this build can run has {only!r} in its name")
        if not only:
            cases += [
                Case(b.suite, f"{b.name}_bench", "skipped", 0, why)
                for b, why in wanted.items()
                if why
            ]
        result = Regression(
            design=title,
            simulator=sim,
            seed=seed,
            tests=tuple(sorted(cases, key=lambda case: get_args(Suite).index(case.suite))),
            edited=digest(verilog) != bundle.manifest["sha256"][f"{bundle.shipment.top}.v"],
            folder=folder,
        )
        files: dict[str, Content] = {"junit.xml": result.as_junit()}
        files["coverage.json"] = json.dumps(result.coverage, indent=1) + "\n"
        for job in done:
            for path in filter(Path.exists, (job.folder / LOG, job.folder / WAVEFORMS[sim])):
                files[job.folder.name + path.suffix] = stack.enter_context(path.open("rb"))
        write_outputs(folder, files, force=force, remove=sorted(_RECORDS - files.keys()))
    return result


def _check_options(suites: set[Suite], only: str | None, sim: str, jobs: int | None) -> None:
    if strange := suites - set(SUITES):
        raise AccelError(f"the suites are {', '.join(SUITES)}, not {min(strange)!r}")
    if not suites:
        raise AccelError(f"give at least one suite of {', '.join(SUITES)}")
    if sim not in get_args(Simulator):
        raise AccelError(f"cocotb runs on {' or '.join(get_args(Simulator))}, not {sim!r}")
    if jobs is not None and jobs < 1:
        raise AccelError(f"jobs must be at least 1, not {jobs}")
    try:
        re.compile(only or "")
    except re.error as error:
        raise AccelError(f"{only!r} is no regular expression: {error}") from error


def _bundle_of(
    design: DesignSource, seed: int, checkpoint: str | Path | None, folder: Path
) -> tuple[str, Path]:
    """Return a name and a manifest. A design's bundle is written to ``folder``."""
    if not names_bundle(design, changed=checkpoint is not None):
        design = as_design(design)
        return design.name, generate(design, folder, seed=seed, checkpoint=checkpoint).manifest
    path = Path(str(design))
    manifest, *others = find_manifests(path) if path.is_dir() else [path]
    if others:
        raise AccelError(f"{path} holds several bundles; name a manifest, such as {manifest}")
    return str(path), manifest


def _obstacle(bench: _Bench, bundle: StoredBundle, verilog: bytes, sim: Simulator) -> str:
    """Return why the bench does not apply, or nothing."""
    register_map = bundle.shipment.map
    reasons = {}
    if bench.suite == "stream":
        reasons["this build has no stream port"] = not register_map["stream"]
        reasons["converters stand in its place; accel verify checks them"] = (
            "converters" in register_map
        )
    if bench == _COLD:
        reasons["a standalone build needs its first values"] = bundle.standalone
        reasons["this Verilog cannot leave its first values out"] = b"NO_INITIAL" not in verilog
        reasons["only Icarus has X"] = sim != "icarus"
    return next(filter(reasons.get, reasons), "")


def _run_all(benches: list[_Bench], start: Callable[[_Bench], Job], jobs: int | None) -> list[Job]:
    started: list[Job] = []
    running: list[Job] = []
    with progress("Running the benches", len(benches)) as advance:
        while running or len(started) < len(benches):
            while len(running) < (jobs or os.cpu_count() or 1) and len(started) < len(benches):
                started.append(start(benches[len(started)]))
                running.append(started[-1])
            time.sleep(_POLL_SECONDS)
            for job in list(filter(Job.is_over, running)):
                running.remove(job)
                advance(1)
    return started
