"""For each iteration cap and schedule: the samples, cycles and joules to reach a given score.

More iterations act like a larger rate, so each pair of caps gets its own two rates, found on
seeds that are not then measured. ``bench.figures`` runs this and draws it.
"""

import math
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

import accel
from accel.algorithms.adhdp.settings import SCHEDULES
from accel.design import with_settings
from accel.kernels.ir import Path
from accel.model import Model
from accel.training.baselines import linear_model
from accel.training.checkpoint import values_of
from accel.training.rollout import Rollout
from accel.training.trainer import first_job

# The score to reach on each preset's plant.
GOALS = {"cartpole": 980.0, "ball-beam": 990.0, "dc-motor": -2.0}
CAPS = ((1, 1), (3, 1), (10, 10), (50, 50))
TUNING_SEEDS, SEEDS = range(4), range(100, 111)
EPISODES = 10
# The samples after which the frozen policy is scored: each a quarter more than the last.
CHECKS = np.unique(np.geomspace(200, 42_000, 25).round().astype(int)).tolist()


class Spent(NamedTuple):
    """What one seed took to reach the goal; infinite if it never did."""

    samples: float
    cycles: float
    energy_uj: float


NEVER = Spent(math.inf, math.inf, math.inf)


@dataclass(frozen=True)
class Row:
    plant: str
    caps: tuple[int, int]
    rates: tuple[float, float]
    schedule: str
    spent: list[Spent]

    @property
    def label(self):
        return " + ".join(map(str, self.caps))

    def quartiles(self, figure):
        values = sorted(getattr(each, figure) for each in self.spent)
        return [values[(len(values) - 1) * quarter // 4] for quarter in (1, 2, 3)]

    @property
    def reached(self):
        return sum(each != NEVER for each in self.spent)


class Study:
    """One preset's plant, and the score to reach on it."""

    def __init__(self, plant):
        job = first_job(plant, floating=False)
        self.plant, self.design, self.goal = plant, job.design, GOALS[plant]
        self.rollout = Rollout(job.design, job.scaling, job.survey.length)
        kernel = accel.cost(job.design, compare=False).worst.program.kernel
        self.untrained = float(np.median([self._score(Model(kernel, s), s) for s in range(41)]))
        classical = linear_model(job.design, job.survey.gains)
        self.classical = fmean(self._score(classical, seed) for seed in range(41))

    def rows(self, caps):
        rates = self._best_rates(caps)
        for schedule in SCHEDULES:
            step = self._step(caps, rates, schedule)
            yield Row(self.plant, caps, rates, schedule, [self._learn(step, s) for s in SEEDS])

    def trained(self, row):
        """Return the median score and the worst, after all of the preset's training."""
        design = self._step(row.caps, row.rates, row.schedule).design
        scores = [run.score for run in accel.train(design, SEEDS, jobs=1).runs]
        return np.median(scores), min(scores)

    def _best_rates(self, caps):
        """Halve or double either rate while that helps, from the preset's rate × iterations."""
        own = self.design.learning
        start = np.array(
            [own.critic_rate * own.critic_iterations, own.actor_rate * own.actor_iterations]
        )

        def rates(at):
            return tuple(float(f"{rate:.2g}") for rate in start / caps * 2.0 ** np.array(at))

        @cache
        def slowness(at):
            try:
                step = self._step(caps, rates(at), own.schedule)
            except accel.AccelError:
                return math.inf  # The number format cannot hold such a rate.
            samples = (self._learn(step, seed).samples for seed in TUNING_SEEDS)
            return fmean(math.log(min(each, 2 * CHECKS[-1])) for each in samples)

        at, moves = (0, 0), ((0, 0), (1, 0), (0, 1), (-1, 0), (0, -1))
        while at != (best := min(((at[0] + a, at[1] + b) for a, b in moves), key=slowness)):
            at = best
        return rates(at)

    def _step(self, caps, rates, schedule):
        own = self.design.learning
        keys = {
            "critic_iterations": caps[0],
            "actor_iterations": caps[1],
            "critic_rate": rates[0],
            "actor_rate": rates[1],
            "min_rate": own.min_rate * min(rates) / min(own.critic_rate, own.actor_rate),
            "schedule": schedule,
        }
        design = with_settings(self.design, {f"learning.{key}": v for key, v in keys.items()})
        return accel.cost(design, compare=False).worst

    def _learn(self, step, seed):
        """The goal counts from the first of two checks in a row that reach it."""
        learner, judge = (Model(step.program.kernel, seed) for _ in range(2))
        path, done, first = np.zeros((2, len(step.program.kernel.operations)), np.int64), 0, None
        for samples in CHECKS:
            self.rollout.learn(learner, seed << 20 | samples, samples - done)
            path, done = path + learner.take_activity()[0], samples
            judge.restore(values_of(learner))
            if self._score(judge, 1 << 30 | seed << 20 | samples) < self.goal:
                first = None
            elif first:
                return first
            else:
                whole = step.along(Path(*path))
                first = Spent(samples, whole.cycles, whole.energy_pj / 1e6)
        return NEVER

    def _score(self, model, seed):
        return float(self.rollout.evaluate(model, seed, EPISODES).total.mean())
