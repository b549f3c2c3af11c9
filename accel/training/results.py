"""What training found, and whether it amounts to learning."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from accel.design import Design
from accel.isa.codes import Op, Space
from accel.isa.format import Floats
from accel.kernels.ir import Kernel
from accel.kernels.ir import Path as KernelPath
from accel.training.checkpoint import Values
from accel.training.rollout import Episodes

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Run:
    """One seed. Scores are the frozen policy's mean return, all from the same fresh starts."""

    seed: int
    score: float
    score_interval: Interval
    """95%, over start states."""
    untrained_score: float
    discounted_score: float
    held: float
    """Share of the scoring episodes that did not terminate."""
    untrained_held: float
    learnt: bool
    """It beat its own starting weights, in the mean and from significantly more starts."""
    diagnosis: list[str]
    """Likely reasons, if it did not."""
    curve: list[tuple[int, float]]
    """Steps learnt, and the frozen score on the validation starts."""
    kept_steps: int
    """The point on the curve whose weights were scored."""
    controller_steps: int
    """Learning steps of the controller: one for each plant step, and one for each reset."""
    critic_iterations: float
    """Mean for each controller step."""
    actor_iterations: float
    saturations: int
    lost_updates: int
    peaks: dict[str, float]
    """Largest magnitude sampled in each buffer while learning."""
    checkpoint: Path | None
    path: KernelPath = field(repr=False, compare=False)
    """Summed over all controller steps, for ``Program.counts`` of the design's own schedule."""
    values: Values = field(repr=False, compare=False)
    """The controller that was scored, for ``Model.restore``."""

    def as_dict(self) -> dict[str, Any]:
        shown = {key: value for key, value in vars(self).items() if key not in ("path", "values")}
        return shown | {"checkpoint": self.checkpoint and str(self.checkpoint)}


@dataclass(frozen=True)
class Training:
    """All seeds of one design. ``design`` has all of its scaling filled in."""

    design: Design
    floating: bool
    runs: list[Run]
    steps_per_second: float
    """Learning steps of all seeds over the wall time, which includes validation and scoring."""

    @property
    def score(self) -> float:
        """Median over the seeds."""
        return float(np.median([run.score for run in self.runs]))

    @property
    def untrained_score(self) -> float:
        return float(np.median([run.untrained_score for run in self.runs]))

    @property
    def score_interval(self) -> Interval:
        """95% interval of the median over seeds; with one seed, of its mean over starts."""
        if len(self.runs) == 1:
            return self.runs[0].score_interval
        return interval(np.array([run.score for run in self.runs]), np.median)

    @property
    def learnt(self) -> bool:
        """Most seeds learnt."""
        return 2 * sum(run.learnt for run in self.runs) > len(self.runs)

    def as_dict(self) -> dict[str, Any]:
        summary = ("score", "score_interval", "untrained_score", "learnt", "steps_per_second")
        return {key: getattr(self, key) for key in summary} | {
            "design": self.design.name,
            "floating": self.floating,
            "runs": [run.as_dict() for run in self.runs],
        }


def interval(samples: Floats, statistic: Any = np.mean) -> Interval:
    """Return a seeded 95% percentile-bootstrap interval."""
    rng = np.random.default_rng(0)
    estimates = [statistic(rng.choice(samples, (100, len(samples))), axis=1) for _ in range(10)]
    low, high = np.quantile(estimates, [0.025, 0.975])
    return float(low), float(high)


def improved(trained: Episodes, untrained: Episodes, reward_offset: float) -> bool:
    """Apply a one-sided sign test, at about 1%, to returns from the same starts."""
    gains = trained.returns - untrained.returns
    # Weights that merely drift change every return a little, and often all the same way. One
    # useless policy may also outlast another by a few steps.
    size = np.abs(
        untrained.returns - reward_offset * untrained.lengths * (1 - untrained.terminated)
    )
    both_fail = trained.terminated * untrained.terminated * (untrained.returns > 0)
    signs = np.sign(gains) * (np.abs(gains) > np.where(both_fail, 1.0, 0.02) * size)
    needed = min(2.33 * math.sqrt(len(signs)), len(signs))
    return bool(gains.mean() > 0 and signs.sum() >= needed)


def iterations(kernel: Kernel, path: KernelPath) -> list[int]:
    """Return the iterations of the critic loop and of the actor loop."""
    totals = [0] * len(kernel.caps)
    for operation, visits in zip(kernel.operations, path.visits.tolist(), strict=True):
        totals[operation.loop] += visits * operation.repeat
    return totals


def diagnose(
    design: Design, kernel: Kernel, run: Run, trained: Episodes, floating: bool
) -> list[str]:
    """Return what the counters say about a run that learnt nothing."""
    learning, format, reasons = design.learning, kernel.format, []
    for key in ("critic_rate", "actor_rate", "critic_iterations", "actor_iterations"):
        if not getattr(learning, key):
            reasons.append(f"learning.{key} is 0")
    if not (learning.classic or learning.noise_deviation):
        reasons.append("learning.noise is 0, so the critic cannot tell what actions do")
    if floating and not max(run.peaks.values()) < 1e6:
        reasons.append("the weights diverged: lower the rates, or raise plant.reward_scale")
    if run.saturations > 0.01 * run.controller_steps:
        full = [name for name, peak in run.peaks.items() if peak >= format.limit - format.lsb]
        reasons.append(
            f"arithmetic saturated in {format}{' (' + ', '.join(full[:3]) + ')' if full else ''}: "
            "raise plant.reward_scale or plant.state_scale, lower the rates, or add integer bits"
        )
    updates = sum(
        operation.length * operation.columns * visits
        for operation, visits in zip(kernel.operations, run.path.visits.tolist(), strict=True)
        if operation.op == Op.MAP and operation.result.space == Space.WEIGHT
    )
    if run.lost_updates > 0.3 * updates:
        reasons.append(
            f"weight updates round to nothing in {format}: add fraction bits, raise the rates, "
            "or lower plant.reward_scale"
        )
    elif not floating and 0 < min(learning.critic_rate, learning.actor_rate) < 8 * format.lsb:
        reasons.append(f"a rate is so small that updates round to nothing in {format}")
    if run.peaks.get("reward") == 0:
        reasons.append("the scaled reward was 0 whenever it was sampled: check plant.reward_scale")
    if trained.pinned.sum() > 0.95 * trained.lengths.sum():
        reasons.append(
            "the action is saturated at its limit, where the actor has no gradient: "
            "lower learning.actor_rate"
        )
    return reasons
