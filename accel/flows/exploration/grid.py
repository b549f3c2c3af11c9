"""From ``--vary`` to the settings of each point."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import product
from operator import or_
from typing import Any

from accel.design import Design
from accel.design.load import parse_value
from accel.support.errors import AccelError

MAX_POINTS = 10_000
_LEAST_FRAC_BITS = 3

Variations = Mapping[str, Iterable[Any]] | Iterable[str]
"""``{"hardware.lanes": [2, 4]}`` or ``["hardware.lanes=2,4"]``. Keys joined by commas share
each value."""

Axis = list[dict[str, Any]]
"""The settings at each step along one direction of a grid. Tied keys share an axis."""


def read_variations(vary: Variations, tie: Iterable[str] = ()) -> list[Axis]:
    """Return the distinct steps along each axis, in the order given.

    Each of ``tie`` joins keys by commas. They take their first values together, then their second.
    """
    vary, tie = ([each] if isinstance(each, str) else each for each in (vary, tie))
    axes: list[Axis] = []
    for joined, values in vary.items() if isinstance(vary, Mapping) else map(_split, vary):
        keys = _keys(joined)
        for key in keys:
            if keys.count(key) > 1 or any(key in axis[0] for axis in axes):
                raise AccelError(f"{key} is varied twice; give all of its values at once")
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise AccelError(f"{joined} needs a list of values, not {values!r:.60}")
        # The schema is strict, and takes no NumPy scalars.
        plain = [value.tolist() if hasattr(value, "tolist") else value for value in values]
        if not plain:
            raise AccelError(f"{joined} has no values to try")
        axes.append([dict.fromkeys(keys, value) for value in plain])
    for joined in tie:
        axes = _tied(axes, _keys(joined))
    axes = [list({repr(step): step for step in axis}.values()) for axis in axes]
    points = math.prod(map(len, axes))
    if points > MAX_POINTS:
        raise AccelError(f"that makes {points:,} points; the limit is {MAX_POINTS:,}")
    return axes


def values_by_key(axes: Sequence[Axis]) -> dict[str, list[Any]]:
    return {key: [step[key] for step in axis] for axis in axes for key in axis[0]}


def grid(design: Design, axes: Sequence[Axis]) -> list[dict[str, Any]]:
    """Return the settings of every combination.

    Where the word length varies under a pinned ``frac_bits``, the fraction gives way: the bits
    before the point were chosen to hold the design's values.
    """
    points = [reduce(or_, steps, dict[str, Any]()) for steps in product(*axes)]
    hardware = design.hardware
    if hardware.frac_bits is not None and "hardware.frac_bits" not in values_by_key(axes):
        for settings in points:
            if isinstance(word_bits := settings.get("hardware.word_bits"), int):
                frac_bits = hardware.frac_bits + word_bits - hardware.word_bits
                settings["hardware.frac_bits"] = max(frac_bits, _LEAST_FRAC_BITS)
    return points


def _keys(joined: str) -> list[str]:
    if not isinstance(joined, str):
        raise AccelError(f"a key is text, and tied keys are joined by commas, not {joined!r:.60}")
    return [key.strip() for key in joined.split(",")]


def _tied(axes: list[Axis], keys: list[str]) -> list[Axis]:
    """Return ``axes`` with those of ``keys`` made one, in the place of the first."""
    for key in sorted(set(keys) - values_by_key(axes).keys()):
        raise AccelError(f"{key or 'an empty key'} is tied, but not varied")
    first, *others = chosen = [axis for axis in axes if axis[0].keys() & set(keys)]
    if len(set(map(len, chosen))) > 1:
        counts = ", ".join(f"{next(iter(axis[0]))} has {len(axis)}" for axis in chosen)
        raise AccelError(f"tied keys need as many values each, but {counts}")
    joined = [reduce(or_, steps) for steps in zip(*chosen, strict=True)]
    return [joined if axis is first else axis for axis in axes if axis not in others]


def _split(variation: str) -> tuple[str, list[Any]]:
    key, equals, text = variation.partition("=")
    if not (equals and key.strip()):
        raise AccelError(f"a variation is written section.key=a,b,c, not {variation!r}")
    listed = parse_value(f"[{text}]")
    # Bare words are not TOML, so a list that has one is read a value at a time.
    if not isinstance(listed, list):
        listed = [parse_value(part) for part in text.split(",") if part.strip()]
    return key.strip(), listed
