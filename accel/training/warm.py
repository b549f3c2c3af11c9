"""Starting a design from a checkpoint: its weights, and the scaling that gives them meaning."""

import json
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from accel.design import ControlDesign, DesignSource, as_design, controller_of, with_settings
from accel.design.control import SCALING_KEYS
from accel.design.inputs import Inputs
from accel.design.scaling import Fit
from accel.design.section import validate
from accel.design.sharing import withheld
from accel.kernels import Kernel, Role, checked
from accel.plants.files import source_of
from accel.plants.fitting import confined, fit_to_plant, with_sizes
from accel.plants.survey import code_digest
from accel.support.errors import AccelError
from accel.training.checkpoint import Checkpoint, Values, load_checkpoint


def warm_start(design: DesignSource, checkpoint: Checkpoint | str | Path) -> Values:
    """Return the buffers that start ``design`` from a checkpoint, for ``Model.restore``.

    They are the weights, and each rate or noise as it had decayed unless ``design`` starts it from
    another value. Lanes, word length and schedule may differ; the network and the scaling may not.
    """
    saved = checkpoint if isinstance(checkpoint, Checkpoint) else load_checkpoint(checkpoint)
    design = as_trained(controller_of(as_design(design)).design, saved)
    return carried(saved, learning_kernel(design))


def fit_to_checkpoint(design: ControlDesign, path: str | Path) -> Fit:
    """Fit ``design`` to ship a checkpoint. That needs the plant only if it has changed since."""
    saved = load_checkpoint(path)
    theirs = saved.keys["plant"]["name"]
    if design.plant.name and design.plant.label != theirs:
        raise AccelError(
            f"{path} was trained with plant.name = {theirs}, but {design.name} has "
            f"{design.plant.label}; train that plant, from these weights with --start-from"
        )
    design = as_trained(design, saved)
    if design.plant.name and _may_differ(design, saved):
        design, scaling = fit_to_plant(design)
    else:
        design, scaling = confined(design, saved.scaling.actions, saved.scaling.observations)
    return Fit(deployed(design, saved.watch), scaling, carried(saved, learning_kernel(design)))


def learning_kernel(design: ControlDesign) -> Kernel:
    """Return the step that training runs, whatever ships."""
    return checked(controller_of(design).in_mode("learn").whole_kernel())


def deployed(design: ControlDesign, watch: dict[str, Any]) -> ControlDesign:
    """Return ``design`` with a trained chip's mode, and the keys that it leaves to ``watch``."""
    if design.deploy.mode == "adapt" and not watch:
        raise AccelError(
            "deploy.mode is adapt, but the checkpoint has no thresholds for it, as its training "
            "did not end or was in an earlier release; run accel train --resume on it"
        )
    adapts = watch and controller_of(design).has_guard
    keys = watch | {"deploy.mode": "adapt" if adapts else "frozen"}
    return with_settings(design, {k: v for k, v in keys.items() if attrgetter(k)(design) is None})


def as_trained(design: ControlDesign, saved: Checkpoint) -> ControlDesign:
    """Return ``design`` with the checkpoint's sizes and scaling, or raise if it sets others."""
    design = with_sizes(design, saved.network["states"], saved.network["actions"], "the checkpoint")
    inputs = validate(Inputs, saved.keys.get("inputs", {}), "the checkpoint")
    # To copy a user's controller, training may have changed the design's inputs and reward scale.
    if "start" in saved.keys:
        design = with_settings(design, {"plant.reward_scale": float(saved.scaling.reward_scale)})
    if inputs != design.inputs and ("start" in saved.keys or not design.inputs.model_fields_set):
        keys = {"inputs": inputs.model_dump(exclude_defaults=True), "training.start_gains": None}
        design = with_settings(design, keys)
    trained, given = saved.scaling.keys, design.plant.model_dump(exclude_unset=True)
    differing = (
        {
            f"network.{key}": (saved.network.get(key), value)
            for key, value in controller_of(design).network_keys().items()
            if saved.network.get(key, value) != value
        }
        | {
            f"inputs.{key}": (value, getattr(design.inputs, key))
            for key, value in inputs
            if value != getattr(design.inputs, key)
        }
        | {
            f"plant.{key}": (trained[key], given[key])
            for key in SCALING_KEYS
            if given.get(key) is not None and not _same(given[key], trained[key])
        }
    )
    for key, (theirs, ours) in differing.items():
        raise AccelError(
            f"the checkpoint was trained with {key} = {json.dumps(theirs)}, "
            f"but {design.name} has {json.dumps(ours)}"
        )
    return with_settings(design, {f"plant.{key}": value for key, value in trained.items()})


def carried(saved: Checkpoint, kernel: Kernel) -> Values:
    """Return the checkpoint's weights for ``kernel``, and the state that follows its settings."""
    format, values = kernel.format, {}
    theirs = {buffer.name: buffer for buffer in saved.kernel.buffers}
    ours = {buffer.name: buffer for buffer in kernel.buffers}
    for buffer in kernel.stored(Role.WEIGHT):
        weights = values[buffer.name] = saved.values.get(buffer.name, np.empty(0))
        if weights.shape != (buffer.length, buffer.columns):
            raise AccelError(f"the checkpoint is of another network: it has no such {buffer.name}")
        if not np.abs(weights).max() <= format.limit:
            raise AccelError(f"the checkpoint's {buffer.name} do not fit in {format}")
    for buffer in kernel.stored(Role.STATE):
        if buffer.follows in theirs and buffer.name in saved.values:
            setting = ours[buffer.follows]
            same = np.equal(theirs[buffer.follows].initial, setting.initial)
            values[buffer.name] = np.where(same, saved.values[buffer.name], buffer.initial)
            for key, value in zip(setting.keys, values[buffer.name][0], strict=False):
                if format.distorts(value):
                    raise AccelError(
                        f"{key} has decayed to {value:.3g} in the checkpoint, which a {format} "
                        "word cannot hold; change that key, or raise hardware.frac_bits"
                    )
    return values


def _same(given: float | list[float], trained: float | list[float]) -> bool:
    return np.size(given) in (1, np.size(trained)) and bool(np.all(np.equal(given, trained)))


def _may_differ(design: ControlDesign, saved: Checkpoint) -> bool:
    """Tell whether the plant's bounds may no longer be those in the checkpoint."""
    source = source_of(design)
    edited = source and source.is_file() and saved.plant and saved.plant.code != code_digest(design)
    ours, theirs = design.plant.model_dump(exclude_none=True), saved.keys["plant"]
    ours["options"] = withheld(ours["options"])
    return bool(edited) or any(ours.get(key) != theirs.get(key) for key in ("options", "model"))
