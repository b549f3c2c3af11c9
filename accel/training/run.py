"""Training and scoring one seed."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from accel.design import Design
from accel.isa.codes import Space
from accel.kernels import build_kernel
from accel.kernels.ir import Path as KernelPath
from accel.model import Model
from accel.plants.environment import PlantError
from accel.training.checkpoint import Checkpoint, Progress, Values, values_of
from accel.training.results import Run, diagnose, improved, interval, iterations
from accel.training.rollout import Episodes, Rollout

# Independent streams of start states.
_LEARNING, _VALIDATION, _SCORING = range(3)


@dataclass(frozen=True)
class Job:
    """One seed's work. ``design`` has all of its scaling filled in."""

    design: Design
    seed: int
    floating: bool = False
    checkpoint: Path | None = None
    start: Values = field(default_factory=dict)
    """Replaces the seed's own first weights."""
    resumed: Progress | None = None


def train_seed(job: Job, report: Callable[[int], None]) -> Run:
    """Train and score. ``report`` gets the steps done after each round, and may raise to stop."""
    with closing(Rollout(job.design)) as rollout:
        return _Trainer(job, rollout).run(report)


class _Trainer:
    def __init__(self, job: Job, rollout: Rollout) -> None:
        self.job, self.rollout, self.settings = job, rollout, job.design.training
        self.kernel = build_kernel(job.design)
        # Frozen episodes run on a twin, so that they leave the learner and its counters alone.
        self.learner, self.judge, self.peaks = (
            Model(self.kernel, job.seed, floating=job.floating) for _ in range(3)
        )
        self.peaks.arrays[1][:] = 0
        self.peak_unit = 1.0 if job.floating else self.kernel.format.lsb
        self.peak_windows = {
            buffer.name: self.peaks.raw(buffer)
            for buffer in self.kernel.buffers
            if buffer.space != Space.SUM
        }
        self.learner.restore(job.start)
        self.untrained = values_of(self.learner)

    def run(self, report: Callable[[int], None]) -> Run:
        job, settings = self.job, self.settings
        progress = job.resumed or Progress(
            0,
            self.untrained,
            self.learner.noise_state,
            self.untrained,
            0,
            [(0, self._validate(self.untrained))],
        )
        self.learner.restore(progress.latest)
        self.learner.noise_state = progress.noise_state
        whole = progress
        self._save(progress, whole)
        while progress.steps < settings.steps:
            report(progress.steps)
            try:
                progress = self._round(progress)
            except PlantError as error:
                kept = f"; the checkpoint at step {progress.steps:,} is kept in {job.checkpoint}"
                raise PlantError(
                    f"seed {job.seed}: {error}{kept if job.checkpoint else ''}"
                ) from error
            if progress.steps % settings.round_steps == 0:
                whole = progress
            self._save(progress, whole)
        report(settings.steps)
        return self._score(progress)

    def _round(self, before: Progress) -> Progress:
        settings, learner = self.settings, self.learner
        steps = min(settings.round_steps, settings.steps - before.steps)
        self.rollout.learn(learner, self._stream(_LEARNING, before.steps), steps, peaks=self.peaks)
        done, latest = before.steps + steps, values_of(learner)
        score = self._validate(latest)
        # The starting weights do not compete: a run that only got worse must be seen to.
        keep = (
            settings.keep == "last"
            or before.steps == 0
            or score >= dict(before.curve)[before.kept_steps]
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
        )

    def _stream(self, purpose: int, position: int = 0) -> int:
        entropy = np.random.SeedSequence(self.job.seed, spawn_key=(purpose, position))
        return int(entropy.generate_state(1)[0])

    def _evaluate(self, values: Values, purpose: int, episodes: int) -> Episodes:
        self.judge.restore(values)
        return self.rollout.evaluate(self.judge, self._stream(purpose), episodes)

    def _validate(self, values: Values) -> float:
        episodes = self._evaluate(values, _VALIDATION, self.settings.validation_episodes)
        return float(episodes.returns.mean())

    def _save(self, progress: Progress, whole: Progress) -> None:
        job, space = self.job, self.rollout.environment.action_space
        if job.checkpoint:
            saved = Checkpoint(
                job.design, job.seed, job.floating, space, job.start, progress.kept, whole
            )
            saved.save(job.checkpoint)

    def _score(self, progress: Progress) -> Run:
        job, activity = self.job, progress.activity
        trained, untrained = (
            self._evaluate(values, _SCORING, self.settings.score_episodes)
            for values in (progress.kept, self.untrained)
        )
        path = KernelPath(np.array(activity["visits"]), np.array(activity["taken"]))
        controller_steps = int(path.visits[0])
        critic_iterations, actor_iterations = iterations(self.kernel, path)
        run = Run(
            seed=job.seed,
            score=float(trained.returns.mean()),
            score_interval=interval(trained.returns),
            untrained_score=float(untrained.returns.mean()),
            discounted_score=float(trained.discounted_returns.mean()),
            held=float(np.mean(trained.terminated == 0)),
            untrained_held=float(np.mean(untrained.terminated == 0)),
            learnt=improved(trained, untrained, job.design.plant.reward_offset),
            diagnosis=[],
            curve=progress.curve,
            kept_steps=progress.kept_steps,
            controller_steps=controller_steps,
            critic_iterations=critic_iterations / controller_steps,
            actor_iterations=actor_iterations / controller_steps,
            saturations=activity["saturations"],
            lost_updates=activity["lost_updates"],
            peaks=progress.peaks,
            checkpoint=job.checkpoint,
            path=path,
            values=progress.kept,
        )
        if run.learnt:
            return run
        return replace(run, diagnosis=diagnose(job.design, self.kernel, run, trained, job.floating))
