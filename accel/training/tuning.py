"""``accel tune``: a search of the learning settings."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna

from accel.design import DesignSource, as_design, controller_of, with_settings
from accel.design.search import Search
from accel.support.errors import AccelError
from accel.support.files import make_folder, refuse_existing
from accel.support.progress import progress
from accel.training.design_file import with_scaling, write_design
from accel.training.pool import run_jobs
from accel.training.results import Training
from accel.training.run import Job
from accel.training.trainer import first_job, seed_list, train, trainable

# Far above the seeds that `accel train` uses, so that its scores stay fresh too.
FIRST_SEARCH_SEED = 1_000_000


@dataclass(frozen=True)
class Tuning:
    """``tuned`` and ``original`` are scored on the same seeds, which the search never saw."""

    file: Path
    settings: dict[str, Any]
    """The keys that changed."""
    search_seeds: list[int]
    trial_scores: list[float]
    """The first trial is the design as it was given."""
    tuned: Training
    original: Training

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "file": str(self.file),
            "score": self.tuned.score,
            "tuned": self.tuned.as_dict(),
            "original": self.original.as_dict(),
        }


def tune(
    design: DesignSource,
    output: str | Path,
    *,
    trials: int = 30,
    search_seeds: int = 4,
    seeds: int = 8,
    floating: bool = False,
    jobs: int | None = None,
    force: bool = False,
) -> Tuning:
    """Search around ``design``'s settings, write the best to ``output``, and score it afresh.

    Sizes, iteration caps and the number format stay, so the hardware's cost does too.
    """
    path, fresh = Path(output), seed_list(seeds)
    if trials < 1:
        raise AccelError(f"tuning needs at least 1 trial, not {trials}")
    searched = [FIRST_SEARCH_SEED + seed for seed in seed_list(search_seeds)]
    refuse_existing(path, force=force)
    make_folder(path.absolute().parent)
    first, given = first_job(design, floating), controller_of(as_design(design)).design
    design = with_scaling(given, first.design)
    space = controller_of(design).search_space()
    # Trials are compared by their scores alone.
    survey = replace(first.survey, gains=None)
    scores: list[float] = []

    with progress(f"tuning {design.name}", trials * len(searched) * design.training.steps) as tick:

        def objective(trial: optuna.Trial) -> float:
            factors = {
                key: trial.suggest_float(key, 1 / search.reach, search.reach, log=True)
                for key, search in space.items()
            }
            try:
                candidate = trainable(with_settings(design, _moved(space, factors)), floating)
            except AccelError as error:
                # The number format cannot hold this trial's settings.
                raise optuna.TrialPruned from error
            work = [
                Job(*candidate, survey, seed, floating, copies=first.copies) for seed in searched
            ]
            runs = run_jobs(work, jobs, tick)
            # The mean, unlike the median, sees a seed that fails.
            scores.append(float(np.mean([run.score for run in runs])))
            return scores[-1]

        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.CRITICAL)
        try:
            sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=8)
            study = optuna.create_study(direction="maximize", sampler=sampler)
            study.enqueue_trial(dict.fromkeys(space, 1.0))
            study.optimize(objective, trials)
        finally:
            optuna.logging.set_verbosity(verbosity)

    settings = _moved(space, study.best_params)
    best = with_settings(design, settings)
    write_design(path, best, f"The best of {trials} trials of accel tune.")
    original = train(design, fresh, floating=floating, jobs=jobs)
    tuned = train(best, fresh, floating=floating, jobs=jobs) if settings else original
    return Tuning(path, settings, searched, scores, tuned, original)


def _moved(space: dict[str, Search], factors: dict[str, float]) -> dict[str, Any]:
    return {key: space[key].moved(factor) for key, factor in factors.items() if factor != 1}
