"""How a controller does on its plant: its scores, and one episode beside the classical one's."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from accel.design import controller_of
from accel.flows.reporting.subject import Subject
from accel.isa.format import Floats
from accel.model import Model
from accel.plants.traces import Policy
from accel.training.baselines import linear_model
from accel.training.checkpoint import Progress, Values
from accel.training.results import Training
from accel.training.rollout import Rollout
from accel.training.run import Job
from accel.training.teacher import teacher_of
from accel.training.trainer import first_job, run_training
from accel.training.warm import learning_kernel

_TRACE_STEPS = 300


@dataclass(frozen=True)
class Episode:
    """In the plant's units, with a row for each sample."""

    observations: Floats
    actions: Floats
    ended: bool
    """By a termination or a runaway."""


Trace = dict[str, Episode]
"""The same start, under each controller by name."""


def assess_control(subject: Subject, seeds: list[int]) -> tuple[Training, Trace]:
    """Score the weights that ``subject`` ships; if it has none, train some from ``seeds``."""
    job = first_job(subject.design, floating=False)
    if not subject.weights:
        training = run_training([replace(job, seed=seed) for seed in seeds])
        job, values = replace(job, seed=seeds[0]), training.runs[0].values
        chip = _model(Model(learning_kernel(job.design), job.seed), values)
        return training, _trace(job, f"seed {job.seed}, frozen", chip, frozen=True)
    # With no steps left to take, a resumed run only scores.
    saved, weights, steps = subject.saved, subject.weights, job.design.training.steps
    past = saved.progress if saved else Progress(0, {}, 1, {}, 0, [])
    if saved and any((saved.values[name] != each).any() for name, each in past.kept.items()):
        # They come from a last, short round, which the record of whole rounds leaves out.
        past = replace(past, kept_steps=saved.keys["training"]["steps"])
    job = replace(
        job,
        seed=saved.seed if saved else seeds[0],
        controller=subject.controller,
        copies=False,
        resumed=replace(past, steps=steps, latest=weights, kept=weights),
    )
    chip = _model(Model(controller_of(job.design).whole_kernel(), job.seed), weights)
    frozen = job.design.deploy.mode == "frozen"
    return run_training([job]), _trace(replace(job, seed=seeds[0]), "as shipped", chip, frozen)


def _model(model: Model, values: Values) -> Model:
    stored = {buffer.name for buffer in model.kernel.stored()}
    model.restore({name: each for name, each in values.items() if name in stored})
    return model


def _trace(job: Job, name: str, chip: Model, frozen: bool) -> Trace:
    design, gains = job.design, job.survey.gains
    with closing(Rollout(design, job.scaling, job.survey.length)) as rollout:

        def episode(model: Model, frozen: bool, policy: Policy | None = None) -> Episode:
            record = rollout.recorder(model, job.seed, frozen=frozen, timeless=False, policy=policy)
            rows = record(min(_TRACE_STEPS, job.survey.length.steps))
            stop = 1 + int(np.append(rows.first[1:], True).argmax())
            actions, choices = rows.actions[:stop], job.scaling.actions.choices
            return Episode(
                rows.observations[:stop],
                job.scaling.actions.binned(actions, choices) if choices else actions,
                bool(rows.terminated[stop - 1] or rows.strayed[stop - 1]),
            )

        trace = {name: episode(chip, frozen)}
        if teacher := teacher_of(design, job.scaling, job.controller):
            trace["classical"] = episode(chip, True, teacher.policy(rollout.plant))
        elif gains is not None and (classical := linear_model(design, gains)):
            trace["classical"] = episode(classical, True)
    return trace
