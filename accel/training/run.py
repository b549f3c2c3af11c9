"""Training and scoring one seed."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from accel.design import ControlDesign, controller_of, with_settings
from accel.design.scaling import Scaling
from accel.design.sharing import shareable
from accel.isa.codes import Space
from accel.kernels import Kernel, Role
from accel.kernels.ir import Path as KernelPath
from accel.model import Model
from accel.plants.environment import PlantError
from accel.plants.length import MAX_STEPS, Length
from accel.plants.survey import Survey
from accel.training.baselines import idle_model, linear_model
from accel.training.checkpoint import Checkpoint, Progress, Values, values_of
from accel.training.diagnosis import arithmetic_causes
from accel.training.judging import Contest
from accel.training.leash import Leash
from accel.training.results import Run, interval
from accel.training.rollout import Episodes, Rollout
from accel.training.starting import examples
from accel.training.teacher import UsersTeacher, teacher_of
from accel.training.verdict import Verdict
from accel.training.warm import deployed, learning_kernel
from accel.training.watching import watch_keys

# Independent streams of start states.
_LEARNING, _VALIDATION, _SCORING, _WATCHING, _COPYING, _SETTLING = range(6)
_IDLE_EPISODES = 20
# How many runs go on past the time limit, and for how many episodes' length.
_LONG_EPISODES, _LONG_EPISODE = 5, 10


@dataclass(frozen=True)
class Job:
    """One seed's work. ``design`` has all that its plant decides filled in."""

    design: ControlDesign
    scaling: Scaling
    survey: Survey
    seed: int = 0
    floating: bool = False
    checkpoint: Path | None = None
    start: Values = field(default_factory=dict)
    """Replaces the seed's own first weights."""
    resumed: Progress | None = None
    controller: str | None = None
    """The user's own to start from, as ``FILE.py:function``."""
    copies: bool = False
    """The actor starts as a copy of that, or of ``training.start_gains``."""

    @property
    def keys(self) -> dict[str, dict[str, Any]]:
        """All that learning depends on, as a checkpoint holds it."""
        keys = shareable(controller_of(self.design).learning_keys())
        if self.controller:
            keys["start"] = UsersTeacher(self.design, self.scaling, self.controller).keys
        return keys


def train_seed(job: Job, report: Callable[[int], None]) -> Run:
    """Train and score. ``report`` gets the steps done after each round, and may raise to stop."""
    with closing(Rollout(job.design, job.scaling, job.survey.length)) as rollout:
        return _Trainer(job, rollout).run(report)


class _Trainer:
    def __init__(self, job: Job, rollout: Rollout) -> None:
        self.job, self.rollout, self.settings = job, rollout, job.design.training
        self.algorithm = controller_of(job.design)
        self.kernel = learning_kernel(job.design)
        # Frozen episodes run on a twin, so that they leave the learner and its counters alone.
        self.learner, self.judge, self.peaks = (
            Model(self.kernel, job.seed, floating=job.floating) for _ in range(3)
        )
        self.peaks.arrays.memory[:] = 0
        self.peak_unit = 1.0 if job.floating else self.kernel.format.lsb
        self.peak_windows = {
            buffer.name: self.peaks.raw(buffer)
            for buffer in self.kernel.buffers
            if buffer.space != Space.SUM
        }
        self.blank = values_of(self.learner)
        self.teacher = teacher_of(job.design, job.scaling, job.controller)
        self.start, self.leash = job.start, None
        if self.teacher and job.copies:
            seed, inner = self._stream(_COPYING) % 2**30, self.algorithm.on_inputs()
            shows = teacher_of(job.design, job.scaling, None) or self.teacher
            shown = examples(shows, rollout.plant, seed, rollout.length.steps)
            # The rate limit would hide how far the actor itself has moved.
            self.leash = Leash(
                learning_kernel(with_settings(inner.design, {"actuator": {}})), *shown
            )
            weights = self.learner.weights()
            self.start = job.start or self._settled(weights | inner.imitate(weights, *shown))
        self.learner.restore(self.start)
        self.untrained = values_of(self.learner)

    def _settled(self, weights: Values) -> Values:
        """Return ``weights`` with a critic that has learnt what their actor is worth."""
        job, rollout, settings = self.job, self.rollout, self.settings
        if keys := self.algorithm.critic_only():
            kernel = learning_kernel(with_settings(job.design, keys))
            model, steps = Model(kernel, job.seed, floating=job.floating), settings.critic_steps
            model.restore(weights)
            if steps := 3 * settings.round_steps if steps is None else steps:
                rollout.learn(model, self._stream(_SETTLING), steps)
            weights = model.weights()
        return weights

    def run(self, report: Callable[[int], None]) -> Run:
        job, settings = self.job, self.settings
        whole = progress = self._resume(job.resumed) if job.resumed else self._begin()
        while progress.steps < settings.steps:
            report(progress.steps)
            try:
                progress = self._round(progress)
            except PlantError as error:
                kept = f"; the checkpoint at step {progress.steps:,} is kept in {job.checkpoint}"
                raise PlantError(
                    f"seed {job.seed}: {error}{kept if job.checkpoint and progress.steps else ''}"
                ) from error
            if progress.steps % settings.round_steps == 0:
                whole = progress
            if progress.steps < settings.steps:
                self._save(progress, whole, {})
        report(settings.steps)
        self.judge.restore(progress.kept)
        watch = watch_keys(self.rollout, self.judge, self._stream(_WATCHING))
        contest = self._contest(progress.kept, deployed(job.design, watch))
        self._save(progress, whole, watch | {"training.termination": contest.termination})
        return self._score(progress, contest)

    def _begin(self) -> Progress:
        start = self.untrained
        return Progress(0, start, self.learner.noise_state, start, 0, [(0, self._validate(start))])

    def _resume(self, saved: Progress) -> Progress:
        """Go on with this release's kernel, which may have other settings and instructions."""
        ours = {buffer.name for buffer in self.kernel.stored(Role.WEIGHT, Role.STATE)}
        latest, kept = (
            self.blank | {name: each for name, each in values.items() if name in ours}
            for values in (saved.latest, saved.kept)
        )
        self.learner.restore(latest)
        self.learner.noise_state = saved.noise_state
        # Later rounds compete with the kept one, so it must have met the same episodes.
        curve = list((dict(saved.curve) | {saved.kept_steps: self._validate(kept)}).items())
        fits = len(saved.activity.get("visits", ())) == len(self.kernel.operations)
        activity = saved.activity if fits else {}
        return replace(saved, latest=latest, kept=kept, curve=curve, activity=activity)

    def _round(self, before: Progress) -> Progress:
        settings, learner = self.settings, self.learner
        steps = min(settings.round_steps, settings.steps - before.steps)
        if self.leash:
            learner.restore(self.leash.anchor(before))
        self.rollout.learn(learner, self._stream(_LEARNING, before.steps), steps, peaks=self.peaks)
        (score, latest), *others = self._tried(before)
        learner.restore(latest)
        done = before.steps + steps
        # Only a copied start competes: a run that only got worse must be seen to.
        keep = (
            settings.keep == "last"
            or (before.steps == 0 and not self.leash)
            or score >= before.kept_score
        )
        path, counts = learner.take_activity()
        activity = {
            key: np.add(value, before.activity.get(key, 0)).tolist()
            for key, value in (path._asdict() | counts).items()
        }
        peaks = {
            name: max(float(window.max()) * self.peak_unit, before.peaks.get(name, 0.0))
            for name, window in self.peak_windows.items()
        }
        return Progress(
            done,
            latest,
            learner.noise_state,
            latest if keep else before.kept,
            done if keep else before.kept_steps,
            [*before.curve, (done, score)],
            activity,
            peaks,
            [*before.passed_over, *(each for each, _ in others)],
        )

    def _tried(self, before: Progress) -> list[tuple[float, Values]]:
        """Validate the round's moves until one is the best so far, and return them, best first."""
        tried = []
        for move in self.leash.moves(before, values_of(self.learner)) if self.leash else [{}]:
            self.learner.restore(move)
            values = values_of(self.learner)
            tried.append((self._validate(values), values))
            if tried[-1][0] > before.kept_score:
                break
        return sorted(tried, key=lambda each: -each[0])

    def _stream(self, purpose: int, position: int = 0) -> int:
        entropy = np.random.SeedSequence(self.job.seed, spawn_key=(purpose, position))
        return int(entropy.generate_state(1)[0])

    def _evaluate(
        self, values: Values, purpose: int, episodes: int, steps: int | None = None
    ) -> Episodes:
        self.judge.restore(values)
        return self.rollout.evaluate(self.judge, self._stream(purpose), episodes, steps=steps)

    def _validate(self, values: Values) -> float:
        count, steps = self.settings.validation_episodes, self.settings.validation_steps
        score = float(self._evaluate(values, _VALIDATION, count, steps).total.mean())
        return score * self.job.survey.length.steps / steps if steps else score

    def _save(self, progress: Progress, whole: Progress, watch: dict[str, Any]) -> None:
        if (job := self.job).checkpoint:
            Checkpoint(
                keys=job.keys,
                network=self.algorithm.network_keys(),
                plant=job.survey.identity,
                kernel=self.kernel,
                scaling=job.scaling,
                seed=job.seed,
                floating=job.floating,
                start=self.start,
                values=progress.kept,
                watch=watch,
                progress=whole,
            ).save(job.checkpoint)

    def _whole_episodes(self, values: Values) -> Episodes:
        """Score ``values``. They may outlast all that the survey saw, and so find the real end."""
        rollout, count = self.rollout, self.settings.score_episodes
        episodes, length = self._evaluate(values, _SCORING, count), rollout.length
        if (cut := _cut_off(episodes)).any() and not (self.settings.score_steps or length.endless):
            rollout.length = length._replace(cap=MAX_STEPS)
            scout = rollout.evaluate(self.judge, self._stream(_SCORING) + int(cut.argmax()), 1)[0]
            rollout.length = Length(int(scout.steps), MAX_STEPS) if scout.truncated else length
            if scout.truncated:
                return self._evaluate(values, _SCORING, count)
        return episodes

    def _as_shipped(self, kept: Values, design: ControlDesign) -> Episodes:
        """Run the scoring episodes on one chip in ``design``'s mode, left on throughout."""
        chip = Model(
            controller_of(design).whole_kernel(), self.job.seed, floating=self.job.floating
        )
        stored = [
            buffer
            for buffer in self.kernel.stored()
            if buffer.role == Role.WEIGHT or buffer.follows
        ]
        chip.restore({buffer.name: kept[buffer.name] for buffer in stored})
        seed, count = self._stream(_SCORING), self.settings.score_episodes
        return self.rollout.evaluate(chip, seed, count, frozen=False)

    def _classical(self, purpose: int, count: int, steps: int | None = None) -> Episodes | None:
        job, rollout, seed = self.job, self.rollout, self._stream(purpose)
        if self.teacher:
            policy = self.teacher.policy(rollout.plant)
            return rollout.evaluate(self.judge, seed, count, policy=policy, steps=steps)
        model = None if job.survey.gains is None else linear_model(job.design, job.survey.gains)
        return rollout.evaluate(model, seed, count, steps=steps) if model else None

    def _contest(self, kept: Values, shipped: ControlDesign) -> Contest:
        job, count, seed = self.job, self.settings.score_episodes, self._stream(_SCORING)
        trained = self._whole_episodes(kept)
        start = (
            trained if kept is self.untrained else self._evaluate(self.untrained, _SCORING, count)
        )
        return Contest(
            design=job.design,
            trained=trained,
            shipped=trained if shipped.deploy.mode == "frozen" else self._as_shipped(kept, shipped),
            start=start,
            blank=self._evaluate(self.blank, _SCORING, count) if self.start else start,
            idle=self.rollout.evaluate(idle_model(job.design), seed, min(count, _IDLE_EPISODES)),
            classical=self._classical(_SCORING, count),
            own_classical=bool(job.controller),
            threshold=None if _cut_off(trained).any() else job.survey.threshold,
            run_on=partial(self._run_on, kept),
        )

    def _run_on(self, kept: Values) -> tuple[Episodes, Episodes] | None:
        count = min(_LONG_EPISODES, self.settings.score_episodes)
        steps = _LONG_EPISODE * self.rollout.length.steps
        # A plant owes no answer after its own end.
        with suppress(PlantError):
            ours = self._evaluate(kept, _SCORING, count, steps)
            if (
                ours.terminated.any()
                and (theirs := self._classical(_SCORING, count, steps)) is not None
            ):
                return ours, theirs
        return None

    def _score(self, progress: Progress, contest: Contest) -> Run:
        job, activity = self.job, progress.activity
        trained, baseline = contest.trained, contest.baseline
        untrained = contest.blank if self.leash else contest.start
        taught = (
            self._classical(_VALIDATION, self.settings.validation_episodes)
            if self.teacher
            else None
        )
        nothing = np.zeros(len(self.kernel.operations), np.int64)
        path = KernelPath(*(np.array(activity.get(key, nothing)) for key in KernelPath._fields))
        controller_steps = int(path.visits[-1])
        run = Run(
            seed=job.seed,
            score=float(trained.total.mean()),
            untrained_score=float(untrained.total.mean()),
            start_score=float(contest.start.total.mean()) if self.leash else None,
            baseline_validation=None if taught is None else float(taught.total.mean()),
            baseline_score=None if baseline is None else float(baseline.total.mean()),
            verdict=contest.verdict,
            diagnosis=contest.shortcomings,
            score_interval=interval(trained.total),
            discounted_score=float(trained.discounted.mean()),
            score_seed=self._stream(_SCORING) % 2**31,
            starts=len(set(trained.start)),
            failures=int(contest.failed(trained).sum()),
            shipped_score=float(contest.shipped.total.mean()),
            shipped_failures=int(contest.failed(contest.shipped).sum()),
            cut_off_steps=self.rollout.length.cap if _cut_off(trained).any() else None,
            held=float(np.mean(~trained.terminated)),
            untrained_held=float(np.mean(~untrained.terminated)),
            pinned=float(trained.pinned.sum() / (trained.steps + 1).sum()),
            curve=progress.curve,
            kept_steps=progress.kept_steps,
            worst_validation=min(*progress.passed_over, *dict(progress.curve).values(), np.inf),
            controller_steps=controller_steps,
            iterations=_mean_iterations(self.kernel, path),
            saturations=activity.get("saturations", 0),
            lost_updates=activity.get("lost_updates", 0),
            peaks=progress.peaks,
            checkpoint=job.checkpoint,
            plant=job.design.plant.label,
            path=path,
            values=progress.kept,
        )
        if run.verdict == Verdict.MEETS:
            return run
        causes = self.algorithm.diagnose(run) + arithmetic_causes(self.kernel, run, job.floating)
        return replace(run, diagnosis=run.diagnosis + causes)


def _cut_off(episodes: Episodes) -> np.ndarray:
    return np.asarray(~(episodes.terminated | episodes.truncated | episodes.strayed))


def _mean_iterations(kernel: Kernel, path: KernelPath) -> dict[str, float]:
    totals, steps = np.zeros(len(kernel.loops)), max(1, path.visits[-1])
    for operation, visits in zip(kernel.operations, path.visits, strict=True):
        if operation.repeat:
            totals[operation.loop] += visits
    return dict(zip(kernel.loops, (totals / steps).tolist(), strict=True))
