"""Drafting a design for a plant, and writing a design as commented TOML."""

import os
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tomlkit

from accel.design import (
    ControlDesign,
    Design,
    controller_of,
    load_design,
    preset_names,
    with_settings,
)
from accel.design.because import Because
from accel.design.control import SCALING_KEYS
from accel.design.load import PRESETS, Settings, build_design, split_setting
from accel.design.period import as_period_us
from accel.design.schema import FORMAT_VERSION
from accel.design.section import Section, descriptions, read_toml
from accel.design.sharing import withheld
from accel.plants.builtin import BUILT_IN
from accel.plants.environment import Environment
from accel.plants.objective import with_reward
from accel.plants.probe import Findings, probe
from accel.plants.roaming import roam
from accel.support.errors import AccelError
from accel.support.files import make_folder, refuse_existing, write_atomically
from accel.support.sources import named_file, with_file
from accel.training.trainer import trainable

# Written even at their defaults, because most users will want to change them.
_ALWAYS_SHOWN = {"learning": {"schedule"}, "hardware": {"lanes", "word_bits"}}
_FIRST_SECTIONS = [
    "algorithm",
    "plant",
    "inputs",
    "network",
    "learning",
    "replay",
    "actuator",
    "training",
]
# Steps that scoring, and each validation, should take at most.
_SCORE_STEPS, _VALIDATION_STEPS = 100_000, 10_000
_COMMENT_WIDTH = 96
# What one DSP block of most FPGAs multiplies.
_OPERAND_BITS = 18

Reasons = Mapping[str, str]
"""Why a key, as ``section.key``, has its value."""
_NO_REASONS: Reasons = {}


class Draft(NamedTuple):
    design: Design
    note: str
    reasons: Reasons


def draft(
    file: str | Path,
    plant: str = "cartpole",
    settings: Settings = (),
    *,
    learner: str | None = None,
    force: bool = False,
) -> Draft:
    """Return what ``accel.init`` is to write to ``file``, having made its folder."""
    path = Path(file)
    refuse_existing(path, force=force)
    folder = make_folder(path.absolute().parent)
    changes = dict(
        settings.items() if isinstance(settings, Mapping) else map(split_setting, settings)
    )
    changes = {"plant.name": plant} | changes
    for key in ("plant.name", "algorithm.name"):
        source = named_file(str(changes.get(key)), folder)
        if source and not source.is_file():
            changes[key] = _seen_from(folder, changes[key], Path.cwd())
    first = {key: each for key, each in changes.items() if key.startswith(("plant.", "algorithm."))}
    algorithm = controller_of(build_design({}, first, str(path), folder))
    design, name = algorithm.design, str(algorithm.design.plant.name)
    learner = learner or algorithm.learner_for(changes)
    if learner not in (None, *algorithm.learners):
        raise AccelError(
            f"this algorithm has no learner {learner!r}; choose {' or '.join(algorithm.learners)}"
        )

    reasons: dict[str, str] = {}
    other = learner if learner and learner != algorithm.learners[0] else ""
    preset = PRESETS / other / f"{name}.toml"
    if name in preset_names() and preset.is_file() and _has_default_options(design):
        controller_of(load_design(name))
        keys = algorithm.from_preset(read_toml(preset))
        del first["plant.name"], changes["plant.name"]
        design = controller_of(build_design(keys, first, str(path), folder)).design
        note = f"From the {name} preset."
    else:
        own_inputs = {k: v for k, v in changes.items() if k.partition(".")[0] == "inputs"}
        with Environment(design) as opened:
            design, findings = (
                with_settings(design, opened.settings),
                probe(opened, for_inputs=not own_inputs),
            )
            if len(algorithm.learners) > 1 and learner != algorithm.learners[0]:
                findings = replace(findings, roaming=roam(opened, findings))
        # They are in the design now, and a table given whole would undo what was filled in.
        changes = {k: v for k, v in changes.items() if not k.startswith(tuple(opened.settings))}
        if own_inputs:
            inputs = with_settings(design, own_inputs).inputs
            findings = replace(findings, states=inputs.count(findings.states, findings.actions))
        keys = _probed(findings) | _for_whole_episodes(design, findings)
        if not changes.keys() & {"hardware.word_bits", "hardware.frac_bits"}:
            keys["hardware.operand_bits"] = _OPERAND_BITS
        keys |= algorithm.recipe(replace(findings, learner=learner))
        if period_us := as_period_us(opened.dt):
            keys["energy.period_us"] = Because(period_us, "the plant's dt, taken as seconds.")
        explained = {key: each for key, each in keys.items() if isinstance(each, Because)}
        design = with_settings(design, keys | {key: each.value for key, each in explained.items()})
        reasons = {key: each.reason for key, each in explained.items() if key not in changes}
        note = f"From a probe, which took the plant for a {findings.kind} task."
    design = controller_of(with_settings(design, {"name": path.stem} | changes)).design
    fitted, scaling = trainable(design)
    design = with_reward(with_scaling(design, fitted), scaling)
    # 0 is the default, unless the bounds are lopsided; and then the user should see it.
    if np.any(fitted.actuator.rest):
        design = with_settings(design, {"actuator.rest": fitted.actuator.rest})
    return Draft(design, note, reasons)


def with_scaling(design: ControlDesign, fitted: ControlDesign) -> ControlDesign:
    """Return ``design`` with the sizes and scales of ``fitted``, but its own actuator."""
    found = fitted.plant.model_dump(include=set(SCALING_KEYS), exclude_unset=True)
    sizes = {f"network.{key}": getattr(fitted.network, key) for key in ("states", "actions")}
    return with_settings(design, sizes | {f"plant.{key}": value for key, value in found.items()})


def _has_default_options(design: ControlDesign) -> bool:
    plant = BUILT_IN.get(str(design.plant.name))
    defaults = plant.defaults() if plant else {}
    return all(defaults.get(key) == value for key, value in design.plant.options.items())


def _probed(findings: Findings) -> dict[str, Any]:
    scaling = {f"plant.{key}": value for key, value in findings.scaling.items()}
    return scaling | findings.inputs | {"training.episode_steps": findings.episode_steps}


def _for_whole_episodes(design: ControlDesign, findings: Findings) -> dict[str, Any]:
    """Return the changes that long episodes need: longer rounds, and fewer episodes to score."""
    training, steps = design.training, findings.length.steps
    rounds = max(training.round_steps, 2 * steps)
    # Holding actions makes each round that much longer, so its validation may be too.
    validations = _VALIDATION_STEPS * findings.hold_steps // steps
    keys = {
        "round_steps": rounds,
        "steps": max(training.steps, 5 * rounds),
        "score_episodes": int(np.clip(_SCORE_STEPS // steps, 20, training.score_episodes)),
        "validation_episodes": int(np.clip(validations, 3, training.validation_episodes)),
        "score_steps": steps if findings.length.endless else None,
    }
    return {f"training.{key}": each for key, each in keys.items() if each != getattr(training, key)}


def write_design(path: Path, design: Design, note: str, reasons: Reasons = _NO_REASONS) -> None:
    write_atomically(path, design_text(path, design, note, reasons))


def design_text(path: Path, design: Design, note: str, reasons: Reasons = _NO_REASONS) -> str:
    """Return the keys that ``design`` sets, each under its description, for a file at ``path``."""
    document = tomlkit.document()
    document.add(tomlkit.comment(note))
    document.add("format", FORMAT_VERSION)
    if design.name != path.stem:
        document.add("name", design.name)
    values = design.model_dump(exclude_unset=True, exclude_none=True)
    folder = path.absolute().parent
    for owner in ("plant", "algorithm"):
        if given := values.get(owner, {}).get("name"):
            values[owner]["name"] = _seen_from(folder, given, design.folder)
    if "plant" in values:
        values["plant"] = _with_options(values["plant"], design, path)
    if (table := design.folder / design.energy.table).is_file():
        values.setdefault("energy", {})["table"] = os.path.relpath(table, folder)
    for name in dict.fromkeys([*_FIRST_SECTIONS, *type(design).model_fields]):
        section = getattr(design, name, None)
        if isinstance(section, Section):
            shown = section.model_dump(include=_ALWAYS_SHOWN.get(name, set()))
            if shown := shown | values.get(name, {}):
                document.add(name, _commented(name, section, shown, reasons))
    return tomlkit.dumps(document)


def _with_options(plant: dict[str, Any], design: Design, path: Path) -> dict[str, Any]:
    """Leave options that hold text, which may be secret, in the user's file that they came from."""
    plant = dict(plant)
    inherited, options = plant.pop("options_from", None), plant.get("options", {})

    def texts_in(file: Path) -> set[str]:
        theirs = read_toml(file).get("plant", {}).get("options", {})
        return {key for key, each in options.items() if each == theirs.get(key) != withheld(each)}

    # `options_from` is followed for one step only, so one file must do: the one with most texts.
    origin = (design.folder / inherited).resolve() if inherited else None
    texts = {
        file: texts_in(file)
        for file in (origin, design.file)
        if file and file.is_file() and file.resolve() != path.resolve()
    }
    # The plant's module may lie beside the inherited file, even if no text comes from there.
    if origin in texts or any(texts.values()):
        file, left = max(texts.items(), key=lambda each: len(each[1]))
        plant["options"] = {key: each for key, each in options.items() if key not in left}
        plant["options_from"] = os.path.relpath(file, path.absolute().parent)
    return plant


def _commented(
    name: str, section: Section, values: dict[str, Any], reasons: Reasons
) -> tomlkit.items.Table:
    table, fields = tomlkit.table(), type(section).model_fields
    # A nested table must come last, or the keys after it would become its own.
    for key in sorted(fields, key=lambda key: isinstance(values.get(key), dict)):
        if key in values:
            value = values[key]
            if isinstance(inner := getattr(section, key), Section):
                value = _commented(f"{name}.{key}", inner, value, reasons)
            elif key != "options":
                why = reasons.get(f"{name}.{key}")
                lines = textwrap.wrap(f"Why: {why}", _COMMENT_WIDTH) if why else []
                for line in descriptions(type(section))[key].splitlines() + lines:
                    table.add(tomlkit.comment(line))
                if isinstance(value, dict):
                    value = tomlkit.inline_table()
                    value.update(values[key])
            table.add(key, value)
    return table


def _seen_from(folder: Path, plant: str, origin: Path) -> str:
    """Return the name by which a design in ``folder`` finds a plant named from ``origin``."""
    source = named_file(plant, origin)
    if source is None or not source.is_file() or Path(plant).expanduser().is_absolute():
        return plant
    return with_file(plant, Path(os.path.relpath(source.resolve(), folder.resolve())).as_posix())
