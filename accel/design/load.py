"""Finding a design, and changing its keys."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, cast

from accel.design.algorithms import D, controller_of, find_algorithm
from accel.design.control import ControlDesign
from accel.design.schema import Design
from accel.design.section import read_toml, validate
from accel.support.errors import AccelError

PRESETS = Path(__file__).with_name("presets")

DesignSource = Design | str | Path
Settings = Iterable[str] | Mapping[str, Any]


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def load_design(source: str | Path = "cartpole", settings: Settings = ()) -> Design:
    """Read a design file or a preset.

    ``settings`` change keys: ``["hardware.lanes=4"]`` or ``{"hardware.lanes": 4}``. A design for
    a preset's plant takes its unset keys from that preset.
    """
    if not isinstance(source, str | os.PathLike):
        raise AccelError(f"a design is a file, a preset's name or a Design, not {source!r:.60}")
    path = Path(source)
    folder, file = path.absolute().parent, None
    if not path.is_file() and str(source) in preset_names():
        path, folder = PRESETS / f"{source}.toml", Path.cwd()
    elif not path.exists():
        presets = get_close_matches(str(source), preset_names(), n=1) or preset_names()
        raise AccelError(f"no design file or preset named {source} (presets: {', '.join(presets)})")
    else:
        file = path.absolute()
    if not (keys := read_toml(path)):
        raise AccelError(f"{source} sets no key; `accel init` writes a design to start from")
    values = {"name": path.stem} | keys
    design = build_design(values, settings, str(source), folder)
    if isinstance(design, ControlDesign):
        design = build_design(_inherited(design, values), (), str(source), folder)
    design._file = file
    return design


def _inherited(design: ControlDesign, values: dict[str, Any]) -> dict[str, Any]:
    """Return ``values`` with what they leave to a preset, or to ``plant.options_from``."""
    plant = design.plant
    if plant.options_from:
        theirs = read_toml(design.folder / plant.options_from).get("plant", {})
        values["plant"]["options"] = theirs.get("options", {}) | plant.options
    if plant.name in preset_names():
        # The general defaults would give this plant the wrong sizes, and learn it badly.
        preset = read_toml(PRESETS / f"{plant.name}.toml")
        # A file keeps the arithmetic that it states, whatever the preset's is.
        preset.pop("hardware", None)
        for section, keys in controller_of(design).from_preset(preset).items():
            values[section] = keys | values.get(section, {})
    return values


def as_design(source: DesignSource) -> Design:
    return source if isinstance(source, Design) else load_design(source)


def with_settings(design: D, settings: Settings) -> D:
    """Return ``design`` with some keys changed, validated afresh."""
    values = design.model_dump(exclude_unset=True)
    changed = build_design(values, settings, design.name, design.folder)
    changed._file = design.file
    return cast(D, changed)


def build_design(values: dict[str, Any], settings: Settings, origin: str, folder: Path) -> Design:
    """Validate parsed TOML, changed in place by ``settings``. Errors begin with ``origin``."""
    changes = settings.items() if isinstance(settings, Mapping) else map(split_setting, settings)
    for key, value in changes:
        *sections, last = key.split(".")
        table = values
        for section in sections:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise AccelError(f"cannot set {key}: {section} is not a section")
        table[last] = value
    algorithm = find_algorithm(values, folder)
    design = validate(algorithm.schema, values, origin)
    design._folder, design._algorithm = folder, algorithm
    return design


def parse_value(text: str) -> Any:
    """Read a TOML value; a bare word is a string, as shells strip the quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text.strip()


def split_setting(setting: str) -> tuple[str, Any]:
    key, equals, text = setting.partition("=")
    if not equals:
        raise AccelError(f"a setting is written section.key=value, not {setting!r}")
    return key.strip(), parse_value(text)
