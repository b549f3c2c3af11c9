"""A training's results as text."""

from collections import Counter

import numpy as np

from accel.training.results import Run, Training
from accel.training.verdict import Verdict

_BARS = "▁▂▃▄▅▆▇█"
_CURVE_POINTS = 21


def summarise(training: Training) -> str:
    runs, design = training.runs, training.design
    arithmetic = "float" if training.floating else f"{design.hardware.word_bits}-bit fixed point"
    start = f"{'start':>11} " * (training.start_score is not None)
    lines = [
        f"{design.name}: {design.training.steps:,} steps for each seed, in {arithmetic}, "
        f"at {training.steps_per_second:,.0f} steps/s",
        "",
        f"{'seed':>6} {'untrained':>11} {'classical':>11} {start}{'score':>11}  "
        f"{'95% interval':<24} {'shipped':>11} {'failures':>9}  curve, verdict",
    ]
    for run in runs:
        classical = "none" if run.baseline_score is None else f"{run.baseline_score:.5g}"
        start = "" if run.start_score is None else f"{run.start_score:>11.5g} "
        lines.append(
            f"{run.seed:>6} {run.untrained_score:>11.5g} {classical:>11} {start}"
            f"{run.score:>11.5g}  {_between(run.score_interval):<24} {run.shipped_score:>11.5g} "
            f"{f'{run.failures}, {run.shipped_failures}':>9}  {_sparkline(run)}  "
            f"{run.verdict}"
        )
    lines += ["", f"Median frozen score {headline(training)}, {training.starts} for each seed."]
    lines.append(
        f"As shipped it scores {training.shipped_score:.5g}. Failures are frozen, then shipped."
    )
    lines += training.notes
    counts = Counter(run.verdict for run in runs)
    others = [f"{n} {verdict}" for verdict, n in counts.items() if verdict != training.verdict]
    share = f"{counts[training.verdict]} of {len(runs)} seeds"
    lines.append(f"Verdict: {training.verdict} ({'; '.join([share, *others])}).")
    reasons = Counter(reason for run in runs for reason in run.diagnosis)
    lines += [f"  in {count}: {reason}" for reason, count in reasons.most_common(6)]
    if training.verdict != Verdict.MEETS:
        lines.append("  More training.steps or accel tune may help.")
    if runs[0].checkpoint:
        best = max(runs, key=lambda run: (run.verdict == Verdict.MEETS, run.score))
        lines.append(f"Best checkpoint: {best.checkpoint}")
    return "\n".join(lines)


def headline(training: Training) -> str:
    baseline = training.baseline_score
    return (
        f"{training.score:.5g} (95% interval {_between(training.score_interval)}), "
        f"untrained {training.untrained_score:.5g}"
    ) + ("" if baseline is None else f", classical {baseline:.5g}")


def _between(interval: tuple[float, float]) -> str:
    return f"{interval[0]:.5g} to {interval[1]:.5g}"


def _sparkline(run: Run) -> str:
    scores = np.array([score for _, score in run.curve])
    scores = scores[np.linspace(0, len(scores) - 1, min(len(scores), _CURVE_POINTS)).astype(int)]
    # One runaway round would flatten all the others.
    low = max(scores.min(), min(scores[0], np.median(scores)))
    heights = np.interp(scores, (low, scores.max()), (0, len(_BARS) - 1))
    return "".join(_BARS[round(height) if scores.max() > low else 0] for height in heights)
