"""What training found."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from accel.design import ControlDesign
from accel.isa.format import Floats
from accel.kernels.ir import Path as KernelPath
from accel.support.sheet import Entry, Sheet, shown
from accel.training.activity import Activity
from accel.training.checkpoint import Values
from accel.training.verdict import Assessment, Score, Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Run(Score):
    """One seed. Scores are the frozen policy's mean return, all from the same fresh starts."""

    score_interval: Interval
    """95%, over start states."""
    start_score: float | None
    """Of the actor as it was fitted to the classical controller, if it started so."""
    baseline_validation: float | None
    """That controller's score on the starts of ``curve``."""
    discounted_score: float
    score_seed: int
    """A plant in Python was reset with this seed, and the next ones, for the scoring episodes."""
    starts: int
    """Different first states among those episodes."""
    failures: int
    """Of those episodes, the ones that crashed, ran away or missed their goal."""
    shipped_score: float
    """From the same starts, of one chip in its ``deploy.mode`` that is left on throughout."""
    shipped_failures: int
    cut_off_steps: int | None
    """Where episodes were cut off, if any was still going."""
    held: float
    """Share of the scoring episodes that did not terminate."""
    untrained_held: float
    pinned: float
    """Share of their samples on which every action was at an end of its range."""
    curve: list[tuple[int, float]]
    """Steps learnt, and the frozen score on the validation starts."""
    kept_steps: int
    """The point on the curve whose weights were scored."""
    worst_validation: float
    """The lowest score on those starts of any policy that was tried."""
    controller_steps: int
    """Learning steps of the controller: one for each plant step, and one for each reset."""
    iterations: dict[str, float]
    """Of each loop: the mean for each controller step. Also read as ``NAME_iterations``."""
    saturations: int
    lost_updates: int
    peaks: dict[str, float]
    """Largest magnitude sampled in each buffer while learning."""
    checkpoint: Path | None
    plant: str = field(repr=False)
    path: KernelPath = field(repr=False, compare=False)
    """Summed over all controller steps, for ``Program.counts`` of the design's own variant."""
    values: Values = field(repr=False, compare=False)
    """The controller that was scored, for ``Model.restore``."""

    def __getattr__(self, name: str) -> float:
        loop = name.removesuffix("_iterations")
        if loop == name or loop not in self.iterations:
            raise AttributeError(f"a run has no {name}")
        return self.iterations[loop]

    @property
    def activity(self) -> Activity:
        counts = self.controller_steps, self.path, self.peaks, self.saturations, self.lost_updates
        return Activity(f"training on {self.plant}", self.seed, *counts)

    def as_dict(self) -> dict[str, Any]:
        hidden = ("plant", "path", "values", "iterations")
        return (
            {key: value for key, value in vars(self).items() if key not in hidden}
            | {f"{loop}_iterations": mean for loop, mean in self.iterations.items()}
            | {"learnt": self.learnt, "checkpoint": self.checkpoint and str(self.checkpoint)}
        )


@dataclass(frozen=True)
class Training(Assessment):
    """All seeds of one design. ``design`` has all that its plant decides filled in."""

    design: ControlDesign
    floating: bool
    runs: list[Run]
    steps_per_second: float
    """Learning steps of all seeds over the wall time, which includes validation and scoring."""
    repeatable: bool
    """The plant gives the same episode for the same seed and actions."""
    episode_steps: int
    """Of a whole episode."""
    teacher: str | None = None
    """The classical controller, if training started from it."""

    plot_title = "The frozen policy's score as it learns (measured)"

    @property
    def scores(self) -> list[Score]:
        plain = Score.__annotations__
        return [Score(**{key: getattr(run, key) for key in plain}) for run in self.runs]

    @property
    def score_interval(self) -> Interval:
        """95% interval of the median over seeds; with one seed, of its mean over starts."""
        if len(self.runs) == 1:
            return self.runs[0].score_interval
        return interval(np.array([run.score for run in self.runs]), np.median)

    @property
    def shipped_score(self) -> float:
        return float(np.median([run.shipped_score for run in self.runs]))

    @property
    def start_score(self) -> float | None:
        known = [run.start_score for run in self.runs if run.start_score is not None]
        return float(np.median(known)) if known else None

    @property
    def headline(self) -> str:
        baseline = self.baseline_score
        classical = "" if baseline is None else f", classical {shown(baseline)}"
        return f"Score {shown(self.score)}, untrained {shown(self.untrained_score)}{classical}"

    @property
    def detail(self) -> str:
        low, high = map(shown, self.score_interval)
        met = sum(run.verdict == Verdict.MEETS for run in self.runs)
        return " ".join(
            [
                f"{met} of {len(self.runs)} seeds meet the task. Median return of the frozen "
                f"policy {self.starts}; 95% interval {low} to {high}.",
                f"As shipped, {shown(self.shipped_score)}, with "
                f"{sum(run.shipped_failures for run in self.runs)} failures; frozen, "
                f"{sum(run.failures for run in self.runs)}.",
                *self.notes,
            ]
        )

    @property
    def starts(self) -> str:
        """Where each seed's scoring episodes began, in words."""
        episodes, starts = self.design.training.score_episodes, max(run.starts for run in self.runs)
        if starts == episodes:
            return f"from {episodes} fresh starts"
        return f"in {episodes} episodes from " + (
            f"{starts} starts" if starts > 1 else "one fixed start"
        )

    @property
    def notes(self) -> list[str]:
        """What a reader must know of the plant, to read the scores rightly."""
        notes, training = [], self.design.training
        if self.teacher and self.start_score is not None:
            stayed = sum(run.kept_steps == 0 for run in self.runs)
            notes.append(
                f"The classical controller is {self.teacher}. The start, before the actor learnt, "
                f"scores {shown(self.start_score)}"
                + f"; in {stayed} of {len(self.runs)} seeds no round beat it, so it was kept"
                * bool(stayed)
                + "."
            )
        if cuts := [run.cut_off_steps for run in self.runs if run.cut_off_steps]:
            notes.append(
                f"Episodes that the plant had not ended were cut off after {max(cuts):,} steps "
                "(training.score_steps)."
            )
        if training.whole_share and training.round_steps < self.episode_steps:
            notes.append(
                f"No round reaches the end of an episode of {self.episode_steps:,} steps; raise "
                "training.round_steps."
            )
        if not self.repeatable:
            notes.append(
                "The plant does not repeat an episode for the same seed, so no two runs are alike "
                "and rivals met different starts; draw all randomness from the seed of reset()."
            )
        return notes

    def sheet(self) -> Sheet:
        rows: list[list[Entry]] = [
            [
                *(run.seed, run.score, run.shipped_score, run.untrained_score),
                "none" if run.baseline_score is None else run.baseline_score,
                *(run.failures, run.shipped_failures, str(run.verdict)),
            ]
            for run in self.runs
        ]
        return Sheet(
            "Each seed's scores and failures",
            [
                "seed",
                "frozen",
                "shipped",
                "untrained",
                "classical",
                "failures",
                "shipped failures",
                "verdict",
            ],
            rows,
            f"Measured in the hardware's arithmetic. A score is the mean return {self.starts}, "
            "frozen or in the mode that ships. Classical: "
            f"{self.teacher or 'LQR on a model fitted to the plant'}.",
        )

    def draw(self, figure: "Figure") -> None:
        from matplotlib.ticker import EngFormatter

        axes, steps = figure.subplots(), [step for step, _ in self.runs[0].curve]
        scores = np.array([[score for _, score in run.curve] for run in self.runs])
        axes.plot(steps, scores.T, color="C1", linewidth=0.8)[0].set_label("each seed")
        axes.plot(steps, np.median(scores, axis=0), color="C0", linewidth=2, label="median")
        first = "start" if self.teacher else "untrained"
        axes.axhline(np.median(scores[:, 0]), color="C8", ls="--", linewidth=1, label=first)
        if taught := [run.baseline_validation for run in self.runs if run.baseline_validation]:
            axes.axhline(np.median(taught), color="C2", ls=":", linewidth=1, label="classical")
        axes.set(xlabel="learning steps", ylabel="return on the validation starts")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid()
        figure.legend(loc="outside lower center", ncols=4, fontsize=8)

    def as_dict(self) -> dict[str, Any]:
        summary = ["score", "score_interval", "untrained_score", "baseline_score", "verdict"]
        summary += ["shipped_score", "learnt", "repeatable", "notes", "steps_per_second"]
        summary += ["start_score", "teacher"]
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
