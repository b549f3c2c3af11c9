"""Validated TOML tables: strict types, no unknown keys, one clear error."""

import ast
import inspect
import textwrap
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from accel.support.errors import AccelError

MAX_FILE_BYTES = 16 << 20
MAX_DEPTH = 32
# Far above any count, and far below the digits that Python refuses to print.
_MAX_INTEGER = 10**300


class Section(BaseModel):
    """A frozen table. A field's docstring is its entry in the manual."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        strict=True,
        allow_inf_nan=False,
        defer_build=True,
    )


Table = TypeVar("Table", bound=Section)


@cache
def descriptions(section: type[Section]) -> dict[str, str]:
    """Return each key's docstring, or its ``Field``'s description.

    Pydantic could read them, but at import, which would slow every command by a tenth.
    """
    found: dict[str, str] = {}
    for owner in reversed([each for each in section.__mro__ if issubclass(each, Section)]):
        try:
            body = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0]
        except (OSError, TypeError, SyntaxError):
            continue  # It was made by a program, or typed at a prompt.
        for pair in pairwise(getattr(body, "body", ())):
            match pair:
                case ast.AnnAssign(ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                    found[key] = inspect.cleandoc(text)
    return {
        key: field.description or found.get(key, "") for key, field in section.model_fields.items()
    }


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a UTF-8 TOML file, with or without a byte-order mark."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise AccelError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise AccelError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise AccelError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise AccelError(f"{path} is not valid TOML: {error}") from error
    except RecursionError as error:
        raise AccelError(f"{path} nests its lists or tables too deeply") from error
    except ValueError as error:
        raise AccelError(f"{path} holds a number with too many digits") from error


def _refuse_absurd(value: Any, origin: str, depth: int = 0) -> None:
    """Raise for what no message could show, and no library could walk."""
    if depth > MAX_DEPTH:
        raise AccelError(f"{origin} nests its lists or tables too deeply")
    if isinstance(value, int) and abs(value) > _MAX_INTEGER:
        raise AccelError(f"{origin} holds a number with too many digits")
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            if not isinstance(each, float | str):
                _refuse_absurd(each, origin, depth + 1)


def validate(schema: type[Table], values: Mapping[str, Any], origin: str) -> Table:
    """Return ``values`` as ``schema``, or raise an error that names the first bad key."""
    _refuse_absurd(values, origin)
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise AccelError(f"{origin}: {_explain(schema, error.errors()[0])}") from None


def subsection(annotation: Any) -> type[Section] | None:
    """Return the table type that a field holds, if it holds one."""
    for kind in (annotation, *get_args(annotation)):
        if isinstance(kind, type) and issubclass(kind, Section):
            return kind
    return None


def dotted_keys(schema: type[Section]) -> Iterator[str]:
    """Yield every section and ``section.key`` of ``schema``."""
    for name, field in schema.model_fields.items():
        yield name
        if inner := subsection(field.annotation):
            yield from (f"{name}.{key}" for key in dotted_keys(inner))


def _explain(schema: type[Section], problem: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    known = list(dotted_keys(schema))
    if problem["type"] == "extra_forbidden":
        # The right key under the wrong section is as common a slip as a typo.
        misplaced = [name for name in known if name.split(".")[-1] == problem["loc"][-1]]
        misplaced.sort(key=lambda name: not name.startswith(f"{problem['loc'][0]}."))
        nearest = misplaced or get_close_matches(key.lower(), known, n=1, cutoff=0)
        return f"unknown key {key}; did you mean {nearest[0]}?"
    # Pydantic appends list positions and the members of a union to the key.
    key = max((name for name in known if f"{key}.".startswith(f"{name}.")), key=len, default=key)
    if problem["type"] == "value_error":
        return f"{key + ': ' if key else ''}{problem['ctx']['error']}"
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] == "model_type":
        return f"{key} should be a [{key}] table, not {problem['input']!r:.60}"
    # Pydantic's messages open with a word for the value: "Input should be", "List should have".
    return f"{key} {problem['msg'].partition(' ')[2]}, not {problem['input']!r:.60}"
