"""A sweep as tables and as text for the terminal."""

from collections.abc import Sequence
from operator import attrgetter

from accel.design import algorithm_of
from accel.flows.exploration.points import Point
from accel.flows.exploration.result import Exploration
from accel.flows.exploration.sharing import shared_setting
from accel.flows.exploration.trials import release
from accel.support.sheet import Entry, Sheet, as_entry, shown

# A larger sweep shows its front alone in the terminal; the files hold every point.
_MOST_LINES = 40


def summarise(result: Exploration) -> str:
    """Return the table, the failed points, and last the verdict."""
    if len(result.points) <= _MOST_LINES:
        blocks = [points_sheet(result).text()]
    else:
        blocks = [pareto_sheet(result).text()]
    if failed := result.failed:
        lines = [f"{len(failed):,} failed, and will be tried again by the next run:"]
        blocks.append("\n  ".join([*lines, *map(str, failed[:_MOST_LINES])]))
    if result.seeds:
        blocks.append(
            f"Trainings, counting each seed: {result.trainings_run:,} run, "
            f"{result.trainings_reused:,} already stored."
        )
    return "\n\n".join([*blocks, "\n".join(_verdict(result))])


def points_sheet(result: Exploration) -> Sheet:
    return _sheet(
        result, f"{result.design.name}: every point; * is on the Pareto front", result.points
    )


def pareto_sheet(result: Exploration) -> Sheet:
    title = f"{result.design.name}: the Pareto front of {len(result.points):,} points"
    return _sheet(result, title, sorted(result.pareto, key=lambda point: point.resources))


def origin(result: Exploration) -> str:
    """Return what a table or a plot needs to be traced back."""
    seeds = f", seeds {', '.join(map(str, result.seeds))}" if result.seeds else ""
    return f"Design {result.design.name}{seeds}; {release()}."


def score_title(result: Exploration) -> str:
    return algorithm_of(result.design).score_title


def _sheet(result: Exploration, title: str, points: Sequence[Point]) -> Sheet:
    front, keys = {point.index for point in result.pareto}, list(result.points[0].settings)
    short = [key.rpartition(".")[2] for key in keys]
    header = ["point", "", *(short if len(set(short)) == len(keys) else keys)]
    if result.seeds:
        header += [score_title(result), "lowest", "highest", "untrained", "classical"]
        header += ["learnt", "verdict"]
    header += ["MAC", "MUL", "ADD", "cycles", "µs", "LUTs", "DSPs", "BRAMs", "nJ", "mW", "misses"]
    rows: list[list[Entry]] = [
        [
            point.index,
            "*" * (point.index in front),
            *(as_entry(point.settings.get(key, "")) for key in keys),
            *(_learning(point) if result.seeds else ()),
            *(point.mac, point.mul, point.add, point.cycles, point.time_us),
            point.resources.luts,
            point.resources.dsps,
            point.resources.brams,
            point.energy_pj / 1e3,
            point.power_mw,
            ", ".join(point.missed),
        ]
        for point in points
    ]
    return Sheet(title, header, rows, _note(result))


def _learning(point: Point) -> list[Entry]:
    learnt = sum(run.learnt for run in point.runs)
    scores = (
        point.score,
        *(point.score_range or (None, None)),
        point.untrained_score,
        point.baseline_score,
    )
    return [*("none" if each is None else each for each in scores), learnt, str(point.verdict)]


def _note(result: Exploration) -> str:
    def each(key: str) -> str:
        values = map(attrgetter(f"design.{key}"), result.points)
        return " or ".join(shown(shared_setting(key, value)) for value in dict.fromkeys(values))

    scores = "Not trained." if algorithm_of(result.design).has_task else "No plant, so no score."
    if result.seeds:
        scores = (
            "Scores are measured medians, between the lowest and the highest seed. "
            "Classical: LQR on a model fitted to the plant. Learnt: "
            f"how many seeds of {len(result.seeds)} beat their untrained selves."
        )
    return (
        f"{scores} Operations and time are counted, for the shipped chip's worst-case step at "
        f"{each('budget.clock_mhz')} MHz. Resources are estimated, for {each('budget.target')}. "
        f"Energy and power are estimates for an ASIC ({each('energy.table')}), not an FPGA's."
    )


def _verdict(result: Exploration) -> list[str]:
    choice = result.choice
    if choice is None:
        if algorithm_of(result.design).has_task and not result.seeds:
            return ["No best design is chosen without training."]
        return ["For the best design, set budget.period_us, budget.target or budget.power_mw."]
    if choice.best is None:
        blocked = (f"BLOCKED by {key}: {reason}" for key, reason in choice.blocked.items())
        return ["No design meets every constraint.", *blocked]
    lines = [
        f"Dropped {each.point}: {reason}"
        for each in choice.finalists
        for reason in each.missed.values()
    ]
    lines.append(f"Best: {choice.best}")
    if choice.best.score is not None and result.min_score is not None:
        lines.append(f"  scores {choice.best.score:.5g}, where {result.min_score:.5g} is needed")
    if (finalist := choice.confirmed) and finalist.synthesis and finalist.verification:
        real, checked = finalist.synthesis, finalist.verification
        lines += [
            f"  routed on {real.target}: {real.luts:,} LUTs, {real.dsps} DSPs, {real.brams} BRAMs, "
            f"{real.fmax_mhz:g} MHz, at which a step takes {real.step_us:.4g} µs",
            f"  verified: {checked.steps} steps, {checked.values_compared:,} values compared, "
            f"{checked.mismatches} mismatches",
        ]
    else:
        lines.append("  NOT CONFIRMED: by the estimates alone, with no synthesis or verification")
    return lines + [f"  written to {result.best_file}"] * bool(result.best_file)
