"""``accel explore``."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from accel.design import Design, DesignSource, algorithm_of, as_design, controller_of, with_settings
from accel.flows.exploration.choice import choose, default_min_score, judge_learning
from accel.flows.exploration.curves import Request
from accel.flows.exploration.grid import Variations, grid, read_variations
from accel.flows.exploration.outputs import BEST_FILE, check_folder, write_folder
from accel.flows.exploration.planning import Planner
from accel.flows.exploration.points import FailedPoint, Point
from accel.flows.exploration.result import Exploration
from accel.flows.exploration.trials import Learnt, Store, Trial
from accel.flows.exploration.workers import Runner, runner
from accel.plants.fitting import with_sizes
from accel.support.errors import AccelError
from accel.support.files import locked
from accel.support.progress import progress
from accel.support.tools import require_tool
from accel.training.trainer import seed_list
from accel.training.verdict import Score

MAX_TRAININGS = 100_000
_LIMITS = {"period_us", "target", "power_mw"}


def explore(
    design: DesignSource = "cartpole",
    vary: Variations = (),
    *,
    tie: Iterable[str] = (),
    seeds: int | Iterable[int] = 4,
    train: bool = True,
    plot: Iterable[str] = (),
    against: str | None = None,
    normalise: bool = False,
    min_score: float | None = None,
    finalists: int = 3,
    output: str | Path | None = None,
    scheduler: str | None = None,
    jobs: int | None = None,
    force: bool = False,
) -> Exploration:
    """Train and cost every combination of the values in ``vary``.

    If the design sets a period, a target or a power limit, the smallest point that meets them and
    the task is placed, routed and verified; so is the next, up to ``finalists``, if it fails.
    ``min_score`` says what meets the task, in place of the rules of the verdict.
    Each training is stored in ``output`` as it ends, and is not run again. The results do not
    depend on ``jobs``, by default every core, or on ``scheduler``, a Dask scheduler's address.

    Each of ``tie`` joins, by commas, keys that step through their values together. Each figure in
    ``plot`` is drawn in ``output`` ``against`` a varied key, by default the first; ``normalise``
    divides a cost by that of the same point under the first schedule. ``train=False`` only costs.
    """
    design, axes, chosen = as_design(design), read_variations(vary, tie), seed_list(seeds)
    if finalists < 0 or (jobs is not None and jobs < 1):
        raise AccelError(f"finalists is 0 or more and jobs 1 or more, not {finalists} and {jobs}")
    if min_score is not None and not math.isfinite(min_score):
        raise AccelError(f"the least score must be a finite number, not {min_score}")
    sweep = _Sweep(design, grid(design, axes), train)
    plots = [
        Request.of(figure, against, normalise, axes, sweep.designs.values(), train)
        for figure in ([plot] if isinstance(plot, str) else plot)
    ]
    if (against or normalise) and not plots:
        raise AccelError(
            "--against and --normalise are for a plot: give --plot cycles, or the like"
        )
    if plots and output is None:
        raise AccelError("a plot needs a folder: give output, or call curves() on the result")
    has_budget = any(_LIMITS & each.budget.model_fields_set for each in sweep.designs.values())
    # The smallest point would be no answer, if nobody knows whether it learns.
    has_budget = has_budget and (train or not algorithm_of(design).has_task)
    if has_budget and finalists:
        require_tool("icarus")
    with ExitStack() as stack:
        folder = None if output is None else stack.enter_context(locked(Path(output)))
        store = Store(check_folder(folder, plots, force=force) / "trainings") if folder else None
        with runner(scheduler, jobs) as run:
            costed, work = sweep.plan(chosen, run)
            if min_score is not None and not work:
                why = "has no plant" if train else "is not trained"
                raise AccelError(f"{design.name} {why}, so no score to hold to {min_score:g}")
            results, reused = _train(work, store, run)
        points = [replace(point, target_score=min_score) for point in sweep.scored(costed, results)]
        min_score = default_min_score(points) if min_score is None else min_score
        points = [judge_learning(point, min_score) for point in points]
        choice = choose(points, finalists) if has_budget else None
        result = Exploration(
            design=design,
            axes=axes,
            seeds=chosen if work else [],
            points=points,
            failed=sweep.failed,
            min_score=min_score,
            choice=choice,
            trainings_run=len(work) - reused,
            trainings_reused=reused,
            best_file=folder / BEST_FILE if folder and choice and choice.best else None,
            plot_files=[folder / f"{each.name}.svg" for each in plots if folder],
        )
        if folder and store:
            write_folder(folder, result, plots, force=force)
            # A change in such a plant cannot be seen, so its trainings serve only to resume.
            for trial in work:
                if trial.unrepeatable:
                    store.forget(trial)
    return result


class _Sweep:
    """The points of a grid. One that fails at any stage is set aside, and the others go on."""

    def __init__(self, design: Design, settings: list[dict[str, Any]], train: bool) -> None:
        self._train = train
        self._name, self._settings, self._errors = design.name, settings, dict[int, str]()
        self.designs: dict[int, Design] = {}
        for index, changes in enumerate(settings):
            with self._stage(index):
                self.designs[index] = with_settings(design, changes)

    @property
    def failed(self) -> list[FailedPoint]:
        return [
            FailedPoint(at, self._settings[at], why) for at, why in sorted(self._errors.items())
        ]

    def plan(
        self, seeds: list[int], run: Runner[Any]
    ) -> tuple[list[tuple[Point, list[Trial]]], list[Trial]]:
        """Return each costed point with its trials, and the distinct trials.

        A user's plant is opened only by ``run``, as it may crash, or be on the workers alone.
        """
        planner, looks, costed, work = Planner(), {}, [], dict[Trial, None]()
        for index, design in self.designs.items():
            with self._stage(index):
                looks[index] = planner.look(design)
        with progress("Opening the plants"):
            seen = dict(run([look for look in dict.fromkeys(looks.values()) if look]))
        with progress("Costing", len(looks)) as advance:
            for index, look in looks.items():
                with self._stage(index):
                    design, behaviour = self.designs[index], _unless_failed(seen.get(look))
                    if behaviour:
                        own = controller_of(design).design
                        design = with_sizes(
                            own, behaviour.states, behaviour.actions, own.plant.label
                        )
                    point = Point.of(index, self._settings[index], design)
                    trials = planner.trials(point.design, behaviour, seeds) if self._train else []
                    costed.append((point, trials))
                    work |= dict.fromkeys(trials)
                if len(work) > MAX_TRAININGS:
                    raise AccelError(
                        f"that is over {MAX_TRAININGS:,} trainings; use fewer values or seeds"
                    )
                advance(1)
        return costed, list(work)

    def scored(
        self, costed: list[tuple[Point, list[Trial]]], results: Mapping[Trial, Score | str]
    ) -> list[Point]:
        points = []
        for point, trials in costed:
            with self._stage(point.index):
                runs = [_unless_failed(results[trial]) for trial in trials]
                points.append(replace(point, runs=runs))
        return points

    @contextmanager
    def _stage(self, index: int) -> Iterator[None]:
        try:
            yield
        except AccelError as error:
            self._errors[index] = str(error).removeprefix(f"{self._name}: ")
            if len(self._errors) == len(self._settings):
                raise AccelError(f"every point failed; {self.failed[0]}") from error


def _unless_failed(outcome: Any) -> Any:
    if isinstance(outcome, str):
        raise AccelError(outcome)
    return outcome


def _train(
    work: list[Trial], store: Store | None, run: Runner[Trial]
) -> tuple[Mapping[Trial, Score | str], int]:
    """Return each trial's outcome, and how many the store held. A failure is never stored."""
    results: dict[Trial, Score | str] = {
        trial: score for trial in work if store and (score := store.load(trial))
    }
    reused = len(results)
    with progress("Training", len(work)) as advance:
        advance(reused)
        for trial, outcome in run([trial for trial in work if trial not in results]):
            for files in trial.files.values():
                files.check_unedited()
            if isinstance(outcome, Learnt):
                if store and outcome.as_named:
                    store.save(trial, outcome.score)
                outcome = outcome.score
            results[trial] = outcome
            advance(1)
    return results, reused
