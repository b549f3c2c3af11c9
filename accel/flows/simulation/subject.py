"""What is simulated: a chip as it ships, and the plant that it is to control."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from accel.design import ControlDesign, Design, DesignSource, as_design, controller_of
from accel.design.load import Settings, build_design, preset_names, split_setting, with_settings
from accel.design.scaling import Scaling
from accel.design.sharing import withheld
from accel.flows.bundle.shipment import Shipment
from accel.flows.bundle.stored import MANIFEST, find_manifests, manifests_in, read_bundle, reading
from accel.flows.bundle.target import Target
from accel.isa.format import Floats
from accel.plants.environment import Environment
from accel.support.errors import AccelError
from accel.support.sources import named_file

# Of a bundle's design, only these are read: no others bear on the plant or on the judging.
_BUNDLE_KEYS = {
    "plant": ("name", "options", "model", "cost"),
    "training": ("termination", "score_steps"),
    "actuator": ("low", "high"),
}
# In scaled units. An actor's tanh only nears its ends.
_LIMIT_BAND = 0.01


@dataclass(frozen=True, eq=False)
class Subject:
    """The chip is ``shipment``; ``design`` serves for its plant and the actuator's range."""

    design: ControlDesign
    scaling: Scaling
    shipment: Shipment
    mode: str

    @property
    def termination_fails(self) -> bool:
        return self.design.training.termination != "success"

    @property
    def frozen(self) -> bool:
        return self.shipment.image["frozen"]

    def free_range(self) -> tuple[Floats, Floats]:
        """Return the actions, in the plant's units, beyond which one counts as at its limit."""
        scaling, bounds = self.scaling, self.scaling.actions
        low, high = (
            scaling.action_offset
            + scaling.action_scale * np.array(self.design.actuator.per_action(key, len(bounds.low)))
            for key in ("low", "high")
        )
        band = _LIMIT_BAND * scaling.action_scale
        return np.maximum(low, bounds.low) + band, np.minimum(high, bounds.high) - band


def find_subject(
    source: DesignSource, settings: Settings, checkpoint: str | Path | None, seed: int
) -> Subject:
    """Return the bundle that ``source`` names, or the chip that ``generate`` would make of it."""
    changed = dict(settings if isinstance(settings, Mapping) else map(split_setting, settings))
    if manifest := manifest_of(source, checkpoint):
        return _with_plant(_of_bundle(manifest, changed))
    design = controller_of(with_settings(as_design(source), changed)).design
    target = Target.of(design, seed, checkpoint=checkpoint)
    assert target.scaling is not None
    design = controller_of(target.design).design
    return _with_plant(Subject(design, target.scaling, target.shipment(), target.mode))


def manifest_of(source: DesignSource, checkpoint: str | Path | None) -> Path | None:
    """Return the manifest of the one bundle that ``source`` names; None if it is a design."""
    if isinstance(source, Design):
        return None
    path = Path(source)
    if str(source) in preset_names() and (checkpoint or not manifests_in(path)):
        return None
    if not (path.is_dir() or path.name.endswith(MANIFEST)):
        return None
    if checkpoint is not None:
        raise AccelError(f"the bundle {source} has its weights; give its design with --checkpoint")
    first, *others = find_manifests(path) if path.is_dir() else [path]
    if others:
        raise AccelError(f"{source} holds several bundles; name one's manifest, such as {first}")
    return first


def _of_bundle(manifest: Path, settings: dict[str, Any]) -> Subject:
    for key in settings:
        section, _, rest = key.partition(".")
        if section == "actuator" or rest.partition(".")[0] not in _BUNDLE_KEYS.get(section, ()):
            raise AccelError(
                f"a bundle runs as it ships, so {key} cannot be set; only plant.name, "
                "plant.options, plant.model, plant.cost, training.termination and "
                "training.score_steps can"
            )
    bundle, origin = read_bundle(manifest), str(manifest.parent)
    with reading(manifest.name):
        stated = bundle.manifest["design"]
        values: dict[str, Any] = {
            section: {key: stated[section][key] for key in keys if key in stated.get(section, {})}
            for section, keys in _BUNDLE_KEYS.items()
        }
        values["name"] = stated["name"]
    values["network"] = {"actions": bundle.shipment.kernel.action.columns}
    plant = controller_of(build_design(values, settings, origin, Path())).design.plant
    if plant.name is None:
        raise AccelError(f"the bundle {origin} names no plant; give one with --set plant.name=...")
    if flags := withheld_flags(plant.options):
        raise AccelError(f"a bundle withholds options that are text, so {origin} needs {flags}")
    design = controller_of(build_design(values, (), origin, _home(plant.name, manifest))).design
    return Subject(design, bundle.scaling, bundle.shipment, bundle.mode)


def withheld_flags(options: Mapping[str, Any]) -> str:
    """Return the ``--set`` for each of a plant's options that a shared file lacks."""
    missing = [key for key, value in options.items() if _is_withheld(value)]
    return " ".join(f"--set plant.options.{key}=..." for key in missing)


def homes_of(file: Path) -> list[Path]:
    """Return the folders in which to look for what a manifest or a checkpoint names."""
    own = file.resolve().parent
    return list(dict.fromkeys([Path.cwd(), own.parent, own]))


def _is_withheld(option: Any) -> bool:
    if isinstance(option, dict | list):
        return any(map(_is_withheld, option.values() if isinstance(option, dict) else option))
    return isinstance(option, str) and withheld(option) == option


def _home(plant: str, manifest: Path) -> Path:
    """Return the folder from which a bundle's plant is found."""
    folders = homes_of(manifest)
    for folder in folders:
        if (file := named_file(plant, folder)) is None or file.is_file():
            return folder
    raise AccelError(
        f"the bundle's plant is {plant}, whose file is not in {' or '.join(map(str, folders))}; "
        f"give it with --set plant.name=PATH/{Path(plant).name}"
    )


def _with_plant(subject: Subject) -> Subject:
    """Check that the plant fits the chip, and let it say what it takes."""
    kernel, trained = subject.shipment.kernel, subject.scaling.actions
    with Environment(subject.design) as plant:
        theirs = plant.states, len(plant.actions.low)
        if theirs != (ours := (kernel.state.columns, kernel.action.columns)):
            raise AccelError(
                f"{plant.name} has {theirs[0]} states and {theirs[1]} actions, "
                f"but the chip has {ours[0]} and {ours[1]}"
            )
        parts = subject.scaling.observations.parts, plant.observations.parts
        if all(parts) and parts[0] != parts[1]:
            raise AccelError(f"the observations of {plant.name} have other members than the chip's")
        if trained.choices and len(trained.choices) != len(plant.actions.choices):
            raise AccelError(
                f"the chip's action is one of {len(trained.choices)} choices, "
                f"but {plant.name} takes {plant.env.action_space!s:.80}"
            )
        return replace(subject, scaling=replace(subject.scaling, actions=plant.actions))
