"""What has been found out about built-in plants, which cannot change while a process runs."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, TypeVar

from accel.design import ControlDesign
from accel.plants.builtin import BUILT_IN

T = TypeVar("T")
_MOST_ANSWERS = 256
_answers: dict[tuple[str, str], Any] = {}


def remembered(design: ControlDesign, question: str, find: Callable[[], T]) -> T:
    """Return ``find()``, which depends on no more than ``design``'s plant and ``question``."""
    if design.plant.name not in BUILT_IN or len(_answers) >= _MOST_ANSWERS:
        return find()
    key = repr(design.plant.model_dump(include={"name", "options", "model", "cost"})), question
    if key not in _answers:
        _answers[key] = find()
    return deepcopy(_answers[key])
