"""A table of results, and its forms as plain text, CSV, Markdown and LaTeX."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import floor, log10
from textwrap import fill

Entry = str | float

_NOTE_COLUMNS = 100
_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "µ": r"$\mu$",
    "×": r"$\times$",
    "±": r"$\pm$",
    "²": r"$^2$",
}


@dataclass(frozen=True)
class Sheet:
    """Numbers stay numbers until they are shown. Any text may be a user's, and stays text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    note: str = ""

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold a number, and so are set flush right."""
        return [not all(isinstance(e, str) for e in each) for each in zip(*self.rows, strict=True)]

    def text(self) -> str:
        lines = [[one_line(shown(entry)) for entry in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        specs = [f"{'<>'[right]}{n}" for right, n in zip(self.numeric, widths, strict=True)]
        body = ["  " + "  ".join(map(format, line, specs)).rstrip() for line in lines]
        return "\n".join([one_line(self.title), *body, wrapped(self.note, "  ")]).rstrip()

    def csv(self, origin: str) -> str:
        """Return numbers in full. ``origin`` is a last column, so that every row stays a record."""
        output = io.StringIO()
        rows = [(*self.header, "origin"), *((*row, origin) for row in self.rows)]
        csv.writer(output).writerows([map(_no_formula, row) for row in rows])
        return output.getvalue()

    def markdown(self, origin: str) -> str:
        def line(row: Iterable[Entry]) -> str:
            return f"| {' | '.join(_markdown(shown(entry)) for entry in row)} |"

        rule = "|" + "|".join("--:" if right else ":--" for right in self.numeric) + "|"
        table = "\n".join([line(self.header), rule, *map(line, self.rows)])
        footnote = _markdown(f"{self.note} {origin}")
        return f"**{_markdown(self.title)}**\n\n{table}\n\n{footnote}\n"

    def latex(self, origin: str) -> str:
        """Return a ``table`` that needs no package."""

        def line(row: Iterable[Entry]) -> str:
            return " & ".join(_latex(shown(entry)) for entry in row) + r" \\"

        columns = "".join("lr"[right] for right in self.numeric)
        lines = (
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(f'{self.title}. {self.note} {origin}')}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\hline", line(self.header), r"\hline", *map(line, self.rows), r"\hline"),
            r"\end{tabular}",
            r"\end{table}",
        )
        return "\n".join(lines) + "\n"


def shown(entry: Entry) -> str:
    """Return text as it is, a whole number in full, and any other to three figures at least."""
    if isinstance(entry, str):
        return entry
    if entry % 1 == 0:
        return f"{entry:,.0f}"
    if not 1e-4 <= abs(entry) < 1e15:
        return f"{entry:.3g}"
    return f"{entry:,.{max(0, 2 - floor(log10(abs(entry))))}f}"


def as_entry(value: object) -> Entry:
    """Return a number as it is, and anything else as text."""
    return value if isinstance(value, int | float) and not isinstance(value, bool) else str(value)


def one_line(text: str) -> str:
    """Return ``text`` with no control character and no run of spaces."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def wrapped(text: str, indent: str = "") -> str:
    """Return a paragraph for the terminal."""
    return fill(one_line(text), _NOTE_COLUMNS, initial_indent=indent, subsequent_indent=indent)


def _no_formula(entry: Entry) -> Entry:
    """Keep a spreadsheet from running text that starts like a formula."""
    if not isinstance(entry, str):
        return entry
    text = one_line(entry)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", one_line(text))


def _latex(text: str) -> str:
    return one_line(text).translate(str.maketrans(_LATEX))
