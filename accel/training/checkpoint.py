"""Checkpoints: a NumPy archive of plain arrays with a JSON header. Loading one runs no code."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from accel.design import controller_of, with_settings
from accel.design.load import build_design
from accel.design.observations import Observations
from accel.design.scaling import Actions, Scaling
from accel.design.sharing import shareable
from accel.isa.format import Floats
from accel.kernels import Kernel
from accel.kernels.stored import kernel_from_data, kernel_to_data
from accel.model import Model
from accel.plants.fitting import confined
from accel.plants.survey import Identity
from accel.support.errors import AccelError
from accel.support.files import write_atomically

FORMAT_VERSION = 2

Values = dict[str, Floats]
"""Buffers by name, as real values. Every word is exact in a float."""


@dataclass(frozen=True)
class Progress:
    """A run at the end of a round: all that later rounds depend on."""

    steps: int
    latest: Values
    noise_state: int
    kept: Values
    """The weights to deliver, from the round that ended at ``kept_steps``."""
    kept_steps: int
    curve: list[tuple[int, float]]
    """Steps learnt, and the frozen policy's mean return on the validation starts."""
    activity: dict[str, Any] = field(default_factory=dict)
    """Over all learning steps: ``visits``, ``taken``, ``saturations`` and ``lost_updates``."""
    peaks: dict[str, float] = field(default_factory=dict)
    passed_over: list[float] = field(default_factory=list)
    """The validation scores of moves that a round tried and did not take."""

    @property
    def kept_score(self) -> float:
        return dict(self.curve)[self.kept_steps]


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """One seed's training, with all that it takes to run the controller."""

    keys: dict[str, dict[str, Any]]
    """The design's keys that learning depends on, by section, fit to be handed on."""
    network: dict[str, Any]
    """Those of them that give the weights their meaning."""
    plant: Identity | None
    """None if it was written before checkpoints knew their plant."""
    kernel: Kernel
    scaling: Scaling
    seed: int
    floating: bool
    start: Values
    """What replaced the seed's own first weights, if anything."""
    values: Values
    """The controller that was delivered."""
    watch: dict[str, Any]
    """The supervisor's keys for that controller, as ``section.key``; none until training ends."""
    progress: Progress
    """At the last whole round, so that resuming gives what an unbroken run would."""

    def save(self, path: Path) -> None:
        progress = vars(self.progress).copy()
        groups = {"start": self.start, "values": self.values}
        groups |= {key: progress.pop(key) for key in ("latest", "kept")}
        header = {
            "format": FORMAT_VERSION,
            "design": self.keys,
            "network": self.network,
            "plant": self.plant and self.plant._asdict(),
            "kernel": kernel_to_data(self.kernel),
            "scaling": self.scaling.as_dict(),
            "watch": self.watch,
            "seed": self.seed,
            "floating": self.floating,
            "progress": progress,
        }
        arrays: dict[str, Any] = {
            f"{group}/{name}": array
            for group, values in groups.items()
            for name, array in values.items()
        }
        archive = io.BytesIO()
        np.savez(archive, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
        if not path.exists() or path.read_bytes() != archive.getvalue():
            write_atomically(path, archive.getvalue())


def load_checkpoint(path: str | Path) -> Checkpoint:
    """Read a checkpoint that ``accel train`` wrote, in this release or an earlier one."""
    path = Path(path)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format"] > FORMAT_VERSION:
                raise AccelError(
                    f"{path} has checkpoint format {header['format']}, and this accel reads up to "
                    f"{FORMAT_VERSION}; upgrade it"
                )
            groups: dict[str, dict[str, Any]] = {}
            for key in archive.files:
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = archive[key]
        if header["format"] == 1:
            header |= _from_format_1(header["design"], groups["action"], path)
        progress = header["progress"]
        progress["curve"] = [tuple(point) for point in progress["curve"]]
        return Checkpoint(
            keys=header["design"],
            network=header["network"],
            plant=header["plant"] and Identity(**header["plant"]),
            kernel=kernel_from_data(header["kernel"]),
            scaling=Scaling.from_dict(header["scaling"]),
            watch=dict(header["watch"]),
            seed=header["seed"],
            floating=header["floating"],
            start=groups.get("start", {}),
            values=groups["values"],
            progress=Progress(latest=groups["latest"], kept=groups["kept"], **progress),
        )
    except OSError as error:
        raise AccelError(f"cannot read {path}: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise AccelError(f"{path} is damaged, or is not a checkpoint ({error})") from error


def _from_format_1(keys: dict[str, Any], action: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return what format 2 adds. Format 1 holds a whole design, of the default algorithm."""
    # Naming an algorithm would have its file run.
    keys = {section: each for section, each in keys.items() if section != "algorithm"}
    design = controller_of(build_design(keys, (), str(path), path.absolute().parent)).design
    if "start" in action:
        actions = Actions.discrete(int(action["start"]), 2)
    else:
        actions = Actions.within(action["low"], action["high"])
    if design.actuator.max_change is not None:
        # It was trained with at least one bit of change, however little was asked for.
        asked = design.actuator.per_action("max_change", design.network.actions)
        if min(asked) < (lsb := design.hardware.format.lsb):
            design = with_settings(design, {"actuator.max_change": [max(lsb, x) for x in asked]})
    design, scaling = confined(design, actions, Observations())
    algorithm = controller_of(design)
    now = shareable(algorithm.learning_keys())
    now["training"] = keys["training"]
    return {
        "design": now,
        "network": algorithm.network_keys(),
        "plant": None,
        "watch": {},
        "kernel": json.loads(json.dumps(kernel_to_data(algorithm.kernel()))),
        "scaling": scaling.as_dict(),
    }


def values_of(model: Model) -> Values:
    return {buffer.name: model.read(buffer) for buffer in model.kernel.stored()}
