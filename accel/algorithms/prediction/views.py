"""A prediction's table and heat map, for the terminal and as files."""

import csv
import io
from collections.abc import Callable
from math import floor, log10

import click
import numpy as np

from accel.algorithms.prediction.result import Entry, PredictionResult
from accel.isa.format import Floats

# Beyond these, the table shows its worst lines only, and a heat map's cells lose their numbers.
_TABLE_LINES, _WORST_LINES, _NUMBERED_SIDE = 32, 10, 12
_MOST_WEIGHTS = 48
# Lowest and highest value. Black text is legible all the way between them.
_COLD, _WARM = np.array([90, 150, 220]), np.array([255, 235, 150])


def summary(result: PredictionResult) -> str:
    """Return the table, the heat map in ANSI colours, and the largest error."""
    decimals = _decimals(result.exact, digits=4)
    entries, notes = result.entries, []
    if unvisited := _unvisited(result):
        anywhere = result.prediction.grid.start == "any"
        cure = "raise prediction.episodes" if anywhere else 'set prediction.grid.start = "any"'
        notes.append(
            f"{len(unvisited):,} values were never visited, such as {unvisited[0].cell}'s: {cure}."
        )
    if result.saturations:
        notes.append(
            f"{result.saturations:,} results did not fit a word: lower prediction.rate, or raise "
            "prediction.reward_scale."
        )
    lines = [_title(result), ""]
    if len(entries) > _TABLE_LINES:
        lines.append(f"The {_WORST_LINES} largest errors of {len(entries):,} (-o writes them all):")
        entries = sorted(entries, key=lambda entry: -abs(entry.error))[:_WORST_LINES]
    rows = [("cell", "learnt", "exact", "error", "visits")] + [
        (
            f"{entry.cell} {entry.move}".strip(),
            f"{entry.learnt:z.{decimals}f}",
            f"{entry.exact:z.{decimals}f}",
            f"{entry.error:+z.{decimals}f}",
            f"{entry.visits:,}",
        )
        for entry in entries
    ]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines += ["  ".join([name.ljust(first), *map(str.rjust, row, widths)]) for name, *row in rows]
    lines += _weights(result, decimals)
    lines += ["", "Learnt value of each cell:", *_coloured_grid(result), ""]
    lines.append(
        f"Largest error: {result.max_error:.3g} (untrained: {result.untrained_max_error:.3g}): "
        f"{result.verdict}"
    )
    return "\n".join(lines + notes)


def table_csv(result: PredictionResult) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([Entry._fields, *result.entries])
    return text.getvalue()


def heat_map_png(result: PredictionResult) -> bytes:
    """Draw the learnt values, the exact ones and their difference; for Q, a row for each move."""
    # Slow to import, and most runs write no file.
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    grid, (learnt, exact) = result.prediction.grid, result.learnt_and_exact
    names = ["V"] if result.action_values is None else [f"Q, {move}" for move in grid.moves]
    numbered = max(grid.rows, grid.columns) <= _NUMBERED_SIDE
    figure = Figure(figsize=(15, 4.4 * len(names)), layout="constrained")
    figure.suptitle(_title(result))
    both = np.stack([learnt, exact])
    value_colours = {"cmap": "viridis", "vmin": np.nanmin(both), "vmax": np.nanmax(both)}
    error_colours = {"cmap": "RdBu", "vmin": -result.max_error, "vmax": result.max_error}
    panels = [
        ("learnt", learnt, value_colours),
        ("exact", exact, value_colours),
        ("error", learnt - exact, error_colours),
    ]
    edges = (0.5, grid.columns + 0.5, grid.rows + 0.5, 0.5)
    for move, row_of_axes in enumerate(figure.subplots(len(names), len(panels), squeeze=False)):
        for axes, (kind, values, colours) in zip(row_of_axes, panels, strict=True):
            cells = values[:, move].reshape(grid.rows, grid.columns)
            image = axes.imshow(cells, extent=edges, aspect="auto", **colours)
            figure.colorbar(image)
            axes.set(title=f"{names[move]}: {kind}", xlabel="column", ylabel="row")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            for row, column in np.argwhere(~np.isnan(cells) & numbered):
                value = cells[row, column]
                axes.text(
                    column + 1,
                    row + 1,
                    f"{value:z.{_decimals(values, digits=3)}f}",
                    color="black" if sum(image.to_rgba(value)[:3]) > 1.4 else "white",
                    fontsize=min(12, 70 / grid.columns),
                    ha="center",
                    va="center",
                )
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


FILES: dict[str, Callable[[PredictionResult], str | bytes]] = {
    "values.csv": table_csv,
    "heatmap.png": heat_map_png,
}


def _title(result: PredictionResult) -> str:
    prediction = result.prediction
    method = "TD(0)" if prediction.method == "td0" else "Monte Carlo"
    network = f"{'-'.join(map(str, prediction.sizes))} {prediction.activation}"
    return (
        f"{method}, {network if prediction.hidden else 'linear'}, {prediction.features} features, "
        f"{prediction.optimizer}, {result.arithmetic}, {prediction.episode_count:,} episodes, "
        f"seed {result.seed}"
    )


def _weights(result: PredictionResult, decimals: int) -> list[str]:
    if (weights := result.linear_weights) is None:
        return []
    terms = [f"{name}: {weight:z.{decimals}f}" for name, weight in weights.items()]
    title = "Weight of each feature"
    if result.prediction.features == "crafted":
        title += " (r and c run from 0 to 1)"
    if len(terms) > _MOST_WEIGHTS:
        title += f", the first {_MOST_WEIGHTS} of {len(terms):,} (--json has them all)"
    terms = terms[:_MOST_WEIGHTS]
    width = max(map(len, terms))
    across = max(1, 80 // (width + 2))
    rows = (terms[start : start + across] for start in range(0, len(terms), across))
    return ["", f"{title}:", *("".join(term.rjust(width + 2) for term in row) for row in rows)]


def _unvisited(result: PredictionResult) -> list[Entry]:
    grid = result.prediction.grid
    terminals = {grid.name(cell) for cell in grid.terminal_cells}
    return [entry for entry in result.entries if not entry.visits and entry.cell not in terminals]


def _decimals(values: Floats, digits: int) -> int:
    """Return the decimals that show the largest of ``values`` to ``digits`` significant digits."""
    return max(0, digits - 1 - floor(log10(np.nanmax(np.abs(values)) or 1)))


def _coloured_grid(result: PredictionResult) -> list[str]:
    grid, decimals = result.prediction.grid, _decimals(result.values, digits=3)
    values = result.values
    warmth = (values - values.min()) / (np.ptp(values) or 1)
    if grid.columns <= _NUMBERED_SIDE:
        labels = [f" {value:z.{decimals}f} " for value in values]
        legend = []
    else:
        labels = [str(min(9, int(10 * share))) for share in warmth]
        legend = [f"0 to 9 are tenths of the way from {values.min():.3g} to {values.max():.3g}."]
    width = max(map(len, labels))
    colours = np.rint(_COLD + warmth[:, None] * (_WARM - _COLD)).astype(int).tolist()
    cells = [
        click.style(label.rjust(width), fg=(0, 0, 0), bg=tuple(colour))
        for label, colour in zip(labels, colours, strict=True)
    ]
    starts = range(0, grid.cells, grid.columns)
    return ["".join(cells[start : start + grid.columns]) for start in starts] + legend
