"""Finding the algorithm that a design names."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

from accel.design.control import ControlDesign
from accel.design.schema import Design
from accel.support.errors import AccelError
from accel.support.files import digest
from accel.support.sources import import_file, named_file, where_raised

if TYPE_CHECKING:
    from accel.algorithms import Algorithm, Controller

# By name only, like a user's own: nothing outside a built-in's package imports it.
BUILT_IN = {
    "adhdp": "accel.algorithms.adhdp:Adhdp",
    "prediction": "accel.algorithms.prediction:ValuePrediction",
}
DEFAULT = "adhdp"
# What sets the golden model up to follow a built-in, step by step.
TWINS = {"adhdp": "accel.algorithms.adhdp.twin:Twin"}

D = TypeVar("D", bound=Design)


def algorithm_of(design: D) -> "Algorithm[D]":
    return design._algorithm(design)


def controller_of(design: Design) -> "Controller[ControlDesign]":
    """Return the algorithm, or raise unless it controls a plant."""
    return algorithm_of(design).controller()


def twin_of(values: Mapping[str, Any]) -> Any:
    """Return the class in ``TWINS`` for a design's parsed TOML, if any. No user's file is run."""
    name = _named_in(values)
    return resolve_name(TWINS[name]) if name in TWINS else None


def _named_in(values: Mapping[str, Any]) -> str:
    """A section named after a built-in selects it."""
    section = values.get("algorithm")
    name = section.get("name") if isinstance(section, dict) else None
    if isinstance(name, str):
        return name
    return next((each for each in BUILT_IN if each in values), DEFAULT)


def find_algorithm(values: Mapping[str, Any], folder: Path) -> "type[Algorithm[Any]]":
    """Return the class for a design's parsed TOML."""
    name = _named_in(values)
    if name in BUILT_IN:
        return resolve_name(BUILT_IN[name])
    path = named_file(name, folder)
    if path is None:
        raise AccelError(
            f"algorithm.name is {', '.join(BUILT_IN)} or FILE.py:Class, not {name!r:.60}"
        )
    if not path.is_file():
        raise AccelError(f"the algorithm's file {path} does not exist")
    return _from_file(path.resolve(), name.rpartition(":")[2], digest(path.read_bytes()))


@cache
def _from_file(path: Path, class_name: str, version: str) -> "type[Algorithm[Any]]":
    """Import each ``version`` of the file once, so that its designs are of one class."""
    try:
        found = getattr(import_file(path), class_name, None)
    except (Exception, SystemExit) as error:
        raise AccelError(f"{path} failed: {where_raised(error, path.name)}") from error
    if not (isinstance(found, type) and issubclass(found, resolve_name("accel:Algorithm"))):
        raise AccelError(f"{path} defines no subclass of accel.Algorithm called {class_name}")
    if missing := ", ".join(sorted(getattr(found, "__abstractmethods__", ()))):
        raise AccelError(f"{class_name} in {path} does not define {missing}")
    return found
