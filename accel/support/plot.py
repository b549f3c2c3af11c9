"""One look for every plot, and SVG that is the same each time."""

import io
import re
import warnings
from collections.abc import Callable
from html import escape
from textwrap import wrap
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
_FOOTNOTE_LETTER_POINTS, _FOOTNOTE_LINE_POINTS = 3.5, 7.5
_FOOTNOTE_STYLE = 'font-size="6" fill="#555" font-family="DejaVu Sans, Verdana, sans-serif"'
_SIZE = re.compile(r'width="([\d.]+)pt" height="([\d.]+)pt" viewBox="[^"]*"')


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
        figure.savefig(output, format="svg", metadata={"Date": None})
    return with_footnote(output.getvalue(), footnote) if footnote else output.getvalue()


def with_footnote(svg: str, footnote: str) -> str:
    """Return a drawing made taller by a note. Drawing it again would take as long as the first."""
    size = _SIZE.search(svg)
    assert size
    width, height = float(size[1]), float(size[2])
    lines = wrap(one_line(footnote), int(width / _FOOTNOTE_LETTER_POINTS))
    tall = height + _FOOTNOTE_LINE_POINTS * (len(lines) + 0.5)
    note = (
        f'<rect y="{height - 1:g}" width="{width:g}" height="{tall - height + 1:g}" fill="#fff"/>\n'
    )
    for number, line in enumerate(lines, 1):
        note += (
            f'<text x="4" y="{height + number * _FOOTNOTE_LINE_POINTS:g}" {_FOOTNOTE_STYLE}>'
            f"{escape(line)}</text>\n"
        )
    resized = f'width="{width:g}pt" height="{tall:g}pt" viewBox="0 0 {width:g} {tall:g}"'
    return svg.replace(size[0], resized, 1).rpartition("</svg>")[0] + note + "</svg>\n"
