"""One look for every plot, and SVG that is the same each time."""

import io
import warnings
from collections.abc import Callable
from textwrap import fill
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from accel.support.sheet import one_line

# Okabe and Ito's colours, which the colour-blind can tell apart, and two greys.
COLOURS = (
    *("#0072b2", "#56b4e9", "#009e73", "#f0e442", "#e69f00"),
    *("#d55e00", "#cc79a7", "#7b4f9d", "#555555", "#bbbbbb"),
)
# Those that stand out as thin lines, the most distinct first.
LINE_COLOURS = tuple(COLOURS[at] for at in (5, 0, 2, 4, 6, 1, 7, 8))
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "accel",
    "text.parse_math": False,
}
_FOOTNOTE_LETTERS_PER_INCH = 21


def short_number(value: float, _position: object = None) -> str:
    """Label a tick: 0.002, 1,500 or 20k."""
    return EngFormatter(sep="")(value) if abs(value) >= 1e4 else f"{value:,.6g}"


def draw_svg(
    draw: Callable[[Figure], None], size_inches: tuple[float, float], footnote: str = ""
) -> str:
    """Return what ``draw`` puts on a new figure. Text stays text, and is never read as TeX."""
    output = io.StringIO()
    with rc_context(_STYLE), warnings.catch_warnings():
        # The viewer's fonts draw the text, so a letter that matplotlib's font lacks does no harm.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size_inches, layout="constrained")
        draw(figure)
        if footnote:
            lines = fill(one_line(footnote), int(size_inches[0] * _FOOTNOTE_LETTERS_PER_INCH))
            figure.text(0.01, -0.01, lines, fontsize=6, color="#555555", va="top")
        figure.savefig(
            output, format="svg", metadata={"Date": None}, bbox_inches="tight" if footnote else None
        )
    return output.getvalue()
