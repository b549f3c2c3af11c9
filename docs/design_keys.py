"""Prints docs/design-keys.md from the schema. ``make docs`` runs it; a test sees it stale."""

import json
from pkgutil import resolve_name
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

from pydantic import create_model

from accel.design import Design
from accel.design.algorithms import BUILT_IN
from accel.design.section import descriptions, subsection

_TYPES = {int: "integer", float: "number", bool: "true or false", str: "text", dict: "table"}
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def _kind(annotation):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_kind(each) for each in arguments if each is not NoneType))
    if origin is list:
        return "list"
    return _TYPES.get(origin or annotation) or _kind(arguments[0])


def _row(name, field, description):
    bounds = [
        f"{symbol} {getattr(rule, key):,.10g}"
        for rule in field.metadata
        for key, symbol in _BOUNDS.items()
        if hasattr(rule, key)
    ]
    default = field.get_default(call_default_factory=True)
    shown = "needed" if field.is_required() else "unset"
    if not field.is_required() and default is not None:
        shown = f"`{json.dumps(default)}`"
    meaning = " ".join(description.split()).replace("|", r"\|")
    return f"| `{name}` | {', '.join([_kind(field.annotation), *bounds])} | {shown} | {meaning} |"


def _lines(schema, path):
    tables = {name: subsection(field.annotation) for name, field in schema.model_fields.items()}
    heading = f"`[{'.'.join(path)}]`" if path else "Top level"
    yield from ("", f"## {heading}", "", " ".join(schema.__doc__.split()), "")
    yield from ("| key | takes | default | meaning |", "|---|---|---|---|")
    for name, description in descriptions(schema).items():
        if not tables[name]:
            yield _row(name, schema.model_fields[name], description)
    for name, inner in tables.items():
        if inner:
            yield from _lines(inner, [*path, name])


def schemas():
    """Return the class of each built-in algorithm's designs."""
    return [resolve_name(home).schema for home in BUILT_IN.values()]


def page():
    intro = "Generated from the schema by `make docs`. [usage.md](usage.md) explains the file."
    sections = {name: field for each in schemas() for name, field in each.model_fields.items()}
    sections |= schemas()[0].model_fields
    fields = {name: (field.annotation, field) for name, field in sections.items()}
    every = create_model("Every", __base__=Design, __doc__=Design.__doc__, **fields)
    return "\n".join(["# Design keys", "", intro, *_lines(every, []), ""])


if __name__ == "__main__":
    print(page(), end="")
