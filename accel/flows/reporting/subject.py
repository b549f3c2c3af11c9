"""What a report is about: a design, a design with a checkpoint, or a bundle as it ships."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from accel.compiler import Program
from accel.design import ControlDesign, Design, DesignSource, algorithm_of, as_design
from accel.design.budget import Budget
from accel.design.load import Settings, build_design, split_setting, with_settings
from accel.flows.bundle.shipment import Shipment
from accel.flows.bundle.stored import read_bundle, reading
from accel.flows.simulation.subject import homes_of, manifest_of, withheld_flags
from accel.kernels.stored import kernel_to_data
from accel.plants.environment import Environment
from accel.support.errors import AccelError
from accel.support.files import digest
from accel.support.sources import named_file, with_file
from accel.training.checkpoint import Checkpoint, Values, load_checkpoint

# What can be said of a bundle without changing it: where its files are, and what it is held to.
_BUNDLE_KEYS = (
    *("name", "algorithm.name", "budget", "energy", "training"),
    *("plant.name", "plant.options", "plant.model", "plant.cost"),
)
_CHECKPOINT_ALONE = (
    "A checkpoint holds no lanes, interface or budget, so those are the defaults or as set; give "
    "its design for your own."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Subject:
    given: Design
    """As the user, or the file, states it."""
    design: Design
    """With all that its plant or its checkpoint decides."""
    title: str = ""
    """The file that it is, if it is more than a design."""
    remark: str = ""
    weights: Values = field(default_factory=dict)
    """Those that ship, if they have been trained."""
    checkpoint: Path | None = None
    saved: Checkpoint | None = None
    manifest: Path | None = None
    shipment: Shipment | None = None
    no_plant: str = ""
    """Why its plant cannot be run here. ``design`` then names none."""

    def is_built_as(self, program: Program) -> bool:
        """Tell whether ``program``, which this release compiled, is the one that ships."""
        if self.shipment is None:
            return True
        theirs, ours = (
            kernel_to_data(each.kernel)["operations"] for each in (self.shipment, program)
        )
        cycles = program.counts(program.worst_path)["cycles"]
        return theirs == ours and self.shipment.map["worst_step_cycles"] == cycles

    @property
    def controller(self) -> str | None:
        """The user's own controller that training started from, if its file is still the same."""
        if not (self.saved and self.checkpoint and (start := self.saved.keys.get("start"))):
            return None
        for folder in (self.design.folder, *homes_of(self.checkpoint)):
            file = named_file(start["controller"], folder)
            if file and file.is_file() and digest(file.read_bytes()).startswith(start["code"]):
                return with_file(start["controller"], str(file.resolve()))
        return None


def find_subject(
    source: DesignSource, settings: Settings, checkpoint: str | Path | None
) -> Subject:
    changes = dict(
        settings.items() if isinstance(settings, Mapping) else map(split_setting, settings)
    )
    if manifest := manifest_of(source, checkpoint):
        return _of_bundle(manifest, changes)
    if not isinstance(source, Design) and str(source).lower().endswith(".npz"):
        if checkpoint is not None:
            raise AccelError(f"{source} is a checkpoint itself; --checkpoint goes with a design")
        path = Path(source)
        saved = load_checkpoint(path)
        keys = {section: each for section, each in saved.keys.items() if section != "start"}
        subject = _of_checkpoint(_stated(keys | {"name": path.stem}, changes, path), path, saved)
        return replace(subject, remark=_CHECKPOINT_ALONE)
    design = with_settings(as_design(source), changes) if changes else as_design(source)
    if checkpoint is not None:
        return _of_checkpoint(design, Path(checkpoint), load_checkpoint(checkpoint))
    return Subject(given=design, design=algorithm_of(algorithm_of(design).sized()).fit().design)


def _of_checkpoint(given: Design, path: Path, saved: Checkpoint) -> Subject:
    design, no_plant = _if_plant_runs(given)
    fit = algorithm_of(design).fit(path)
    return Subject(
        given=given,
        design=fit.design,
        title=f"checkpoint {path.name} (SHA-256 {digest(path.read_bytes())[:12]})",
        weights=fit.start,
        checkpoint=path,
        saved=saved,
        no_plant=no_plant,
    )


def _of_bundle(manifest: Path, changes: dict[str, Any]) -> Subject:
    for key in changes:
        if not any(f"{key}.".startswith(f"{each}.") for each in _BUNDLE_KEYS):
            raise AccelError(
                f"a bundle is reported as it ships, so {key} cannot be set; only "
                f"{', '.join(_BUNDLE_KEYS)} can"
            )
    bundle = read_bundle(manifest)
    with reading(manifest.name):
        keys = dict(bundle.manifest["design"])
        keys["deploy"] = keys.get("deploy", {}) | {"mode": bundle.mode}
        # A manifest has every default filled in, but a clock is a limit only if the user set it.
        if (
            keys["budget"]["clock_mhz"] == Budget().clock_mhz
            and "converters" not in keys["interface"]
        ):
            del keys["budget"]["clock_mhz"]
    given = _stated(keys, changes, manifest)
    design, no_plant = _if_plant_runs(given)
    format, words = bundle.shipment.kernel.format, bundle.shipment.words
    return Subject(
        given=given,
        design=design,
        title=f"bundle {bundle.shipment.top} (SHA-256 {digest(manifest.read_bytes())[:12]})",
        weights={name: format.to_floats(each) for name, each in words.items() if bundle.trained},
        manifest=manifest,
        shipment=bundle.shipment,
        no_plant=no_plant,
    )


def _stated(keys: dict[str, Any], changes: dict[str, Any], file: Path) -> Design:
    """Return the design that ``file`` holds, in the folder that has most of the files it names."""
    with reading(file.name):
        keys.get("plant", {}).pop("options_from", None)
        names = [
            str(changes.get(f"{section}.{key}") or keys.get(section, {}).get(key))
            for section, key in (("plant", "name"), ("algorithm", "name"), ("energy", "table"))
        ]

    def files_in(folder: Path) -> int:
        return sum((named_file(name, folder) or folder / name).is_file() for name in names)

    return build_design(keys, changes, str(file), max(homes_of(file), key=files_in))


def _if_plant_runs(design: Design) -> tuple[Design, str]:
    """What has been trained can be costed and verified on a machine that lacks its plant."""
    if not isinstance(design, ControlDesign) or design.plant.name is None:
        return design, ""
    if flags := withheld_flags(design.plant.options):
        reason = f"The plant's options that are text were withheld: give {flags}."
    else:
        try:
            Environment(design).close()
            return design, ""
        except AccelError:
            # The error may quote a path or an option, and the page is handed on.
            reason = (
                f"The plant {design.plant.label} cannot be opened here: give --set plant.name=..., "
                "and accel simulate says what is wrong."
            )
    return with_settings(design, {"plant.name": None}), reason
