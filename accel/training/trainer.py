"""``accel train``: many seeds of one design."""

import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from accel.design import ControlDesign, DesignSource, as_design, controller_of, with_settings
from accel.design.scaling import Scaling
from accel.kernels import Kernel, Role, checked, faithful
from accel.plants.fitting import fit_to_plant
from accel.plants.survey import survey
from accel.support.errors import AccelError
from accel.support.files import locked
from accel.support.progress import progress
from accel.support.sources import named_file, with_file
from accel.training.checkpoint import Checkpoint, load_checkpoint
from accel.training.pool import run_jobs
from accel.training.results import Training
from accel.training.run import Job
from accel.training.starting import with_inputs_for
from accel.training.teacher import UsersTeacher, teacher_of
from accel.training.warm import as_trained, carried, learning_kernel

MAX_SEEDS = 10_000
MAX_ROUNDS = 10_000
# These change nothing in the rounds that a checkpoint has behind it.
_FREE_KEYS = {
    *(f"training.{key}" for key in ("score_episodes", "target_score", "termination")),
    "plant.options_from",
    "algorithm.name",
}


def train(
    design: DesignSource = "cartpole",
    seeds: int | Iterable[int] = 4,
    *,
    floating: bool = False,
    output: str | Path | None = None,
    resume: bool = False,
    start_from: str | Path | None = None,
    jobs: int | None = None,
    force: bool = False,
) -> Training:
    """Train one controller for each seed, and score it frozen beside its untrained self.

    ``seeds`` is a count from 0, or the seeds themselves. Checkpoints go to ``output`` after each
    round, if it is given; ``resume`` goes on from those. ``start_from`` is a checkpoint whose
    weights every seed starts with, or a controller, as ``FILE.py:function``, to fit the actor to.
    The results do not depend on ``jobs``, by default every core.
    """
    chosen = seed_list(seeds)
    if resume and output is None:
        raise AccelError("resuming needs the folder that holds the checkpoints: give -o DIR")
    first = first_job(design, floating, start_from)
    work = [replace(first, seed=seed) for seed in chosen]
    with ExitStack() as stack:
        if output is not None:
            folder = stack.enter_context(locked(Path(output)))
            work = [_into(folder, job, resume=resume, force=force) for job in work]
        if resume and not any(job.resumed for job in work):
            raise AccelError(f"{output} holds no checkpoint of these seeds to resume")
        return run_training(work, jobs)


def run_training(work: Sequence[Job], jobs: int | None = None) -> Training:
    """Run ``work``, which is one design's, each with its own seed."""
    first = work[0]
    began, total = time.perf_counter(), first.design.training.steps * len(work)
    with progress(f"training {first.design.name}", total) as advance:
        runs = run_jobs(work, jobs, advance)
    teacher = teacher_of(first.design, first.scaling, first.controller)
    steps = total - sum(job.resumed.steps for job in work if job.resumed)
    return Training(
        first.design,
        first.floating,
        runs,
        steps / (time.perf_counter() - began),
        repeatable=first.survey.identity.behaviour is not None,
        episode_steps=first.survey.length.steps,
        teacher=teacher.label if teacher else None,
    )


def seed_list(seeds: int | Iterable[int]) -> list[int]:
    asked = list(islice(range(seeds) if isinstance(seeds, int) else seeds, MAX_SEEDS + 1))
    if not 1 <= len(asked) <= MAX_SEEDS or min(asked) < 0:
        raise AccelError(f"give 1 to {MAX_SEEDS:,} seeds, none negative, not {seeds!s:.60}")
    return list(dict.fromkeys(map(int, asked)))


def first_job(source: DesignSource, floating: bool, start_from: str | Path | None = None) -> Job:
    """Return the work for seed 0, having found out all that the seeds share."""
    design = controller_of(as_design(source)).design
    controller = _controller(str(start_from)) if start_from else None
    saved = load_checkpoint(start_from) if start_from and not controller else None
    design, scaling = trainable(as_trained(design, saved) if saved else design, floating)
    start = carried(saved, learning_kernel(design)) if saved else {}
    found, training = survey(design, scaling), design.training
    if training.whole_share and "round_steps" not in training.model_fields_set:
        rounds = max(training.round_steps, 2 * found.length.steps)
        design = with_settings(design, {"training.round_steps": rounds})
    if controller:
        design = with_inputs_for(UsersTeacher(design, scaling, controller), found.length.steps)
        design, scaling = trainable(design, floating)
    copies = not saved and teacher_of(design, scaling, controller) is not None
    return Job(
        design, scaling, found, floating=floating, start=start, controller=controller, copies=copies
    )


def _controller(name: str) -> str | None:
    """Return ``name`` with its file's whole path, unless it is a checkpoint's."""
    if name.endswith(".py"):
        raise AccelError(f"name the controller's function too: {name}:function")
    file = None if name.endswith(".fmu") else named_file(name, Path.cwd())
    return with_file(name, str(file.resolve())) if file else None


def trainable(design: ControlDesign, floating: bool = False) -> tuple[ControlDesign, Scaling]:
    """Return ``design`` fitted to its plant, or raise before any long work."""
    if design.training.steps > MAX_ROUNDS * design.training.round_steps:
        raise AccelError(f"a run has at most {MAX_ROUNDS:,} rounds; raise training.round_steps")
    design, scaling = fit_to_plant(design)
    kernels = (
        learning_kernel(design),
        checked(controller_of(controller_of(design).as_shipped()).whole_kernel()),
    )
    for kernel in () if floating else kernels:
        faithful(kernel)
    return design, scaling


def _into(folder: Path, job: Job, *, resume: bool, force: bool) -> Job:
    """Return ``job`` with its checkpoint in ``folder``, going on from the one there if it may.

    The very same run again goes on too. That gives the same bits, and so cannot lose any.
    """
    path = folder / f"seed-{job.seed}.npz"
    job = replace(job, checkpoint=path)
    if not path.exists() or (force and not resume):
        return job
    if resume:
        saved = load_checkpoint(path)
        if difference := _difference(job, saved, {"training.steps"}):
            remedy = "--start-from takes just its weights"
            raise AccelError(f"cannot resume {path}: {difference}; {remedy}")
        if saved.progress.steps > job.design.training.steps:
            raise AccelError(
                f"{path} is already at step {saved.progress.steps:,}; raise training.steps"
            )
        return replace(job, start=saved.start, resumed=saved.progress)
    try:
        saved = load_checkpoint(path)
        difference = _difference(job, saved, set()) or _other_start(job, saved)
    except AccelError:
        difference = "it is not a checkpoint that this accel can read"
    if difference:
        remedy = "choose another folder, --resume it, or replace it with --force"
        raise AccelError(f"{path} is in the way ({difference}); {remedy}")
    return replace(job, start=saved.start, resumed=saved.progress)


def _difference(job: Job, saved: Checkpoint, free: set[str]) -> str | None:
    theirs = _flat(saved.keys) | {"seed": saved.seed, "--float": saved.floating}
    ours = _flat(job.keys)
    ours |= {"seed": job.seed, "--float": job.floating}
    if saved.plant is None:
        # Format 1 knows neither its plant nor the keys that came after it.
        free = free | {"training.whole_share"}
    # Scaling may be written as one value or as a list, or be left to its default.
    for keys, scaling in ((theirs, saved.scaling), (ours, job.scaling)):
        keys |= {f"plant.{key}": value for key, value in scaling.keys.items()}
    for key in sorted((ours.keys() | theirs.keys()) - _FREE_KEYS - free):
        if ours.get(key) != theirs.get(key):
            return f"it has {key} = {theirs.get(key)}, not {ours.get(key)}"
    if saved.plant and saved.plant != job.survey.identity:
        return f"the plant {job.design.plant.label} has changed since"
    if saved.plant and _stored(saved.kernel) != _stored(learning_kernel(job.design)):
        return "it is of another algorithm"
    return None


def _stored(kernel: Kernel) -> list[tuple[str, int, int]]:
    return [(each.name, each.length, each.columns) for each in kernel.stored(Role.WEIGHT)]


def _other_start(job: Job, saved: Checkpoint) -> str | None:
    same = job.start.keys() == saved.start.keys() and all(
        np.array_equal(values, saved.start[name]) for name, values in job.start.items()
    )
    if saved.plant is None:
        return "an earlier release wrote it"
    return None if same or job.copies else "it started from other weights"


def _flat(sections: dict[str, dict[str, object]]) -> dict[str, object]:
    return {f"{name}.{key}": each for name, keys in sections.items() for key, each in keys.items()}
