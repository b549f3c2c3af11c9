"""Laying out Verilog text."""

import re
import textwrap
from collections.abc import Iterable

_COMMENT_COLUMNS = 95
# Some tools refuse a file that is not ASCII, even in a comment.
_IN_ASCII = str.maketrans(
    {"±": "+/-", "Σ": "sum of", "·": "*", "×": "*", "−": "-", "µ": "u", "²": "^2", "≤": "<="}
)


def bit_range(width: int) -> str:
    return f"[{width - 1}:0] " * (width > 1)


def constant(value: int, width: int) -> str:
    return f"{width}'h{value % (1 << width):x}"


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" if line else "" for line in lines]


def listed(items: Iterable[str]) -> list[str]:
    """Return the lines of ``items``, indented, with a comma after each item but the last."""
    return indented(",\n".join(items).split("\n"))


def unless_defined(macro: str, lines: list[str]) -> list[str]:
    return [f"`ifndef {macro}", *lines, "`endif"] if lines else []


def comment(text: str) -> list[str]:
    """Return a docstring's paragraphs as lines of comment, without their markup."""
    plain = re.sub(r":\w+:(?=`)|`", "", text).translate(_IN_ASCII).encode("ascii", "replace")
    lines = [
        line
        for paragraph in plain.decode().split("\n\n")
        for line in ("", *textwrap.wrap(" ".join(paragraph.split()), _COMMENT_COLUMNS))
    ]
    return [f"// {line}".rstrip() for line in lines[1:]]
