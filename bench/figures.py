"""The figures of docs/figures.md, each as an SVG file and a CSV file in docs/figures/.

Run ``make figures``, or ``python -m bench.figures [FIGURE ...]``.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path

import loky

import accel
from accel.algorithms.adhdp.settings import SCHEDULES
from accel.flows.costing.sheets import machine_title
from accel.flows.exploration.curves import Curves, Reading
from accel.flows.exploration.plot import draw_curves
from accel.flows.reporting.plots import draw_stacks
from accel.support.files import write_atomically
from accel.support.plot import draw_svg
from accel.support.sheet import Sheet
from bench import iterations

FOLDER, SHAPE = Path("docs/figures"), "designs/medium.toml"
ORIGIN = f"accel {version('accel')}, make figures."
SWEEPS = {
    "hidden units": ("network.actor_hidden,network.critic_hidden", [4, 8, 16, 32, 64, 128, 256]),
    "inputs": ("network.states", [2, 4, 8, 16, 32, 64, 128]),
    "iteration cap": (
        "learning.critic_iterations,learning.actor_iterations",
        [1, 2, 3, 5, 10, 20, 50, 100],
    ),
}
WORD_BITS, WORD_SEEDS = [12, 14, 16, 18, 20, 24], range(100, 109)
TOP_SCORES = {"cartpole": 1000, "ball-beam": 1000, "dc-motor": 0}
_WORDS_NOTE = f"The median of {len(WORD_SEEDS)} seeds; a bar runs from the best to the worst."


def scaling(normalise=False):
    panels = [
        [
            replace(_sweep(title).curves(figure, normalise=normalise), x_title=title)
            for title in SWEEPS
        ]
        for figure in ("cycles", "energy")
    ]
    step = accel.cost(SHAPE, compare=False).worst
    machine = machine_title(step.program.machine)
    return _grid(panels, f"A worst-case step of {SHAPE} on {machine}, with one size changed.")


def gains():
    return scaling(normalise=True)


@cache
def _sweep(title):
    keys, values = SWEEPS[title]
    return accel.explore(SHAPE, {keys: values, "learning.schedule": SCHEDULES}, jobs=1)


def energy():
    designs = {"medium, 50 + 50 iterations": SHAPE, "cartpole, 3 + 1 iterations": "cartpole"}
    bars = {
        title: {
            name: {part: pj / 1e3 for part, pj in step.energy.parts_pj.items()}
            for name, step in accel.cost(design).schedules.items()
        }
        for title, design in designs.items()
    }

    def draw(figure):
        for axes, title in zip(figure.subplots(1, len(bars)), bars, strict=True):
            draw_stacks(axes, bars[title], "nJ")
            axes.set_title(title)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)

    rows = [
        [title, name, *part]
        for title, each in bars.items()
        for name, parts in each.items()
        for part in parts.items()
    ]
    note = f"Dynamic energy of a worst-case step, estimated for a 45 nm ASIC. {ORIGIN}"
    return draw_svg(draw, (9, 2.8), note), Sheet("", ["design", "schedule", "part", "nJ"], rows)


def words():
    panels = []
    for plant in TOP_SCORES:
        design = accel.load_design(plant, {"training.score_episodes": 20})
        sweep = accel.explore(design, {"hardware.word_bits": WORD_BITS}, seeds=WORD_SEEDS)
        for point in sweep.failed:
            print(f"{plant}: {point}")
        scores, classical = sweep.curves("score").lines[""], sweep.points[-1].baseline_score
        panels.append(_shortfalls(plant, scores, classical))
    return _grid([panels], _WORDS_NOTE)


def _shortfalls(plant, scores, classical):
    """Scores crowd below the best there can be, so a logarithmic axis shows them from there."""
    top = TOP_SCORES[plant]
    lines = {
        "classical": [Reading(each.at, *[top - classical] * 3) for each in scores],
        "learnt": [Reading(at, top - mid, top - high, top - low) for at, mid, low, high in scores],
    }
    return Curves("word length, bits", f"{plant}: {top:g} − score (measured)", lines)


def learning():
    work = list(product(iterations.GOALS, iterations.CAPS))
    with ProcessPoolExecutor(loky.cpu_count()) as pool:
        rows = [row for each in pool.map(_rows, *zip(*work, strict=True)) for row in each]
    titles = {"samples": "samples", "cycles": "cycles", "energy_uj": "µJ (ASIC estimate)"}

    def curves(plant, figure):
        lines = {schedule: [] for schedule in SCHEDULES}
        for row in rows:
            if row.plant == plant:
                low, middle, high = row.quartiles(figure)
                lines[row.schedule].append(Reading(row.label, middle, low, high))
        goal = f"{plant} to {iterations.GOALS[plant]:g}"
        return Curves("critic + actor iterations", f"{goal}: {titles[figure]}", lines)

    panels = [[curves(plant, figure) for figure in titles] for plant in iterations.GOALS]
    note = f"The median of {len(iterations.SEEDS)} seeds; a bar spans the middle half."
    header = ["plant", "caps", "critic rate", "actor rate", "schedule", "seeds that reach it"]
    header += [f"{key} {part}" for key in titles for part in ("q1", "median", "q3")]
    table = [
        [row.plant, row.label, *row.rates, row.schedule, row.reached]
        + [value for figure in titles for value in row.quartiles(figure)]
        for row in rows
    ]
    return _grid(panels, note)[0], Sheet("", header, table)


def _rows(plant, caps):
    study = iterations.Study(plant)
    if caps == iterations.CAPS[0]:
        print(f"{plant}: untrained {study.untrained:.4g}, classical {study.classical:.4g}")
    rows = list(study.rows(caps))
    if caps in iterations.CAPS[:2]:
        median, worst = study.trained(rows[-1])
        print(f"{plant}, {rows[-1].label}, fully trained: median {median:.4g}, worst {worst:.4g}")
    return rows


def _grid(panels, note):
    def draw(figure):
        grid = figure.subplots(len(panels), len(panels[0]), squeeze=False)
        for axes, curves in zip(grid.flat, flat, strict=True):
            draw_curves(axes, curves)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)

    flat = [curves for row in panels for curves in row]
    rows = [[each.y_title, each.x_title, *row] for each in flat for row in each.sheet().rows]
    header = ["figure", "against", "line", "at", "value", "lowest", "highest"]
    svg = draw_svg(draw, (9.6, 0.4 + 2.5 * len(panels)), f"{note} {ORIGIN}")
    return svg, Sheet("", header, rows)


def main():
    figures = {each.__name__: each for each in (scaling, gains, energy, words, learning)}
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or figures:
        svg, sheet = figures[name]()
        write_atomically(FOLDER / f"{name}.svg", svg)
        write_atomically(FOLDER / f"{name}.csv", sheet.csv(ORIGIN))
        print(f"Wrote {FOLDER / name}.svg and .csv")


if __name__ == "__main__":
    main()
