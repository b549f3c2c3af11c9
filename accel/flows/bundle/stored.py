"""Reading a bundle back. Nothing in it is imported or run, and users keep these files for good."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from accel.design.scaling import Scaling
from accel.flows.bundle.released import released_kernel, released_scaling
from accel.flows.bundle.shipment import Costs, Shipment
from accel.isa.machine import Machine
from accel.kernels.stored import kernel_from_data
from accel.support.errors import AccelError
from accel.support.files import digest

if TYPE_CHECKING:
    from accel.plants.chip import Chip

MANIFEST_FORMAT = 2
MANIFEST = "_manifest.json"
MACHINE = TypeAdapter(Machine)
# Each follows the prefix. Format 1 has no model.
_FILES = (
    *("_top.v", "_map.json", "_image.json", "_image.c", "_regs.h", "_registers.md"),
    *("_driver.h", "_driver.c", "_driver.py", ".core"),
)
_MODEL = "_model.json"
_SIGNS = (MANIFEST, "_top.v", "_image.json", "_image.c")
# A word that a RAM holds from power-up, or a row of a table.
_TABLE_ROW = re.compile(rb"^\s*(\w+ *\[\d+\] *|[\w']+: *\w+ *<)= *(\d+'\w+);", re.MULTILINE)


class BundleError(AccelError):
    """A bundle's files are damaged, or disagree."""


@dataclass(frozen=True, eq=False)
class StoredBundle:
    prefix: str
    manifest: dict[str, Any]
    files: dict[str, bytes]
    """By name, as they were when their hashes were checked."""
    shipment: Shipment
    scaling: Scaling
    tables: dict[str, str] | None
    """What :func:`verilog_tables` gave as the bundle was written; not known for format 1."""
    machine: Machine | None = None
    """What the hardware was built from, if this accel can make sense of that."""

    @property
    def verilog(self) -> bytes:
        return self.files[f"{self.prefix}_top.v"]

    @property
    def mode(self) -> str:
        return self.manifest.get("mode", "learn")

    @property
    def trained(self) -> bool:
        return bool(self.manifest.get("checkpoint_sha256"))

    @property
    def standalone(self) -> bool:
        return self.manifest["design"]["interface"]["standalone"]


def load_bundle(folder: str | Path, prefix: str | None = None) -> "Chip":
    """Return the shipped image on the bit-exact model, in the plant's units.

    It runs in the mode that it ships in. ``prefix`` chooses among the bundles of one folder.
    """
    from accel.plants.chip import Chip

    bundle = read_bundle(one_manifest(Path(folder), prefix))
    shipment = bundle.shipment
    return Chip(shipment.model(), bundle.scaling, frozen=shipment.image["frozen"])


def one_manifest(folder: Path, prefix: str | None) -> Path:
    manifests = find_manifests(folder, prefix)
    if len(manifests) > 1:
        prefixes = " and ".join(path.name.removesuffix(MANIFEST) for path in manifests)
        raise AccelError(f"{folder} holds the bundles {prefixes}; choose one with prefix=")
    return manifests[0]


def manifests_in(folder: Path, prefix: str | None = None) -> list[Path]:
    """Return the manifest of each bundle in ``folder``, or of that with ``prefix``.

    One that has been lost is named too, so that its image cannot pass unchecked.
    """
    names = {path.name for path in folder.glob("*_*")}
    prefixes = {name.rpartition("_")[0] for name in names}
    # A project has manifests and images of its own, so one name alone does not make a bundle.
    return [
        folder / (each + MANIFEST)
        for each in sorted(prefixes)
        if prefix in (None, each) and sum(each + ending in names for ending in _SIGNS) > 1
    ]


def find_manifests(folder: Path, prefix: str | None = None) -> list[Path]:
    """Return :func:`manifests_in` the folder, or raise if there is none."""
    if found := manifests_in(folder, prefix):
        return found
    raise AccelError(
        f"{folder} holds no bundle: it has no {prefix or 'PREFIX'}{MANIFEST}, "
        "which accel generate writes"
    )


def read_bundle(path: Path, *, any_verilog: bool = False) -> StoredBundle:
    """Read the bundle of the manifest ``path``. With ``any_verilog``, that file may be edited."""
    prefix = path.name.removesuffix(MANIFEST)
    with reading(path.name):
        manifest = json.loads(path.read_bytes())
        newer = manifest["format"] > MANIFEST_FORMAT
    if newer:
        raise AccelError(
            f"{path} has format {manifest['format']}, and this accel reads up to "
            f"{MANIFEST_FORMAT}; upgrade it"
        )
    with reading(path.name):
        released, hashes = manifest["format"] == 1, dict(manifest["sha256"])
        needed = {prefix + ending for ending in (*_FILES, *[_MODEL] * (not released))}
        if lacking := needed - hashes.keys():
            raise ValueError(f"it does not list {min(lacking)}")
        if strange := [name for name in hashes if Path(name).name != name]:
            raise ValueError(f"it lists {strange[0]}, which is outside its folder")
    files = {}
    for name, expected in hashes.items():
        with reading(name):
            files[name] = path.with_name(name).read_bytes()
        if digest(files[name]) != expected and not (any_verilog and name == f"{prefix}_top.v"):
            raise BundleError(f"{name} does not match its hash in {path.name}")

    def parsed(ending: str) -> dict[str, Any]:
        with reading(prefix + ending):
            return dict(json.loads(files[prefix + ending]))

    register_map, image = parsed("_map.json"), parsed("_image.json")
    machine = None
    if released:
        with reading(f"{prefix}_image.json"):
            kernel, costs, tables = released_kernel(register_map, image), None, None
    else:
        model = parsed(_MODEL)
        with reading(prefix + _MODEL):
            kernel, tables = kernel_from_data(model["kernel"]), dict(model["verilog_tables"])
            costs = Costs.from_dict(model["costs"], len(kernel.operations))
        with suppress(ValidationError):
            machine = MACHINE.validate_python(model.get("machine"))
    with reading(f"{prefix}_map.json"):
        units = register_map["scaling"]
        scaling = released_scaling(units, kernel) if released else Scaling.from_dict(units)
        for key, view in {"state": kernel.state, "action": kernel.action}.items():
            if np.shape(scaling.keys[f"{key}_scale"]) != (view.columns,):
                raise ValueError(f"{key}_scale must have {view.columns} values")
    shipment = Shipment(kernel, register_map, image, costs)
    with reading(f"{prefix}_image.json"):
        _check_image(shipment)
    return StoredBundle(prefix, manifest, files, shipment, scaling, tables, machine)


def verilog_tables(verilog: bytes) -> dict[str, str]:
    """Return a digest of the words that each memory holds from power-up, by its module's name.

    The bus reads back neither the program nor every copy of a scalar, so only this covers them.
    """
    _, *parts = re.split(rb"(?m)^module +(\w+)", verilog)
    rows = {
        name: _TABLE_ROW.findall(text) for name, text in zip(parts[::2], parts[1::2], strict=True)
    }
    return {
        name.decode(): digest(b"".join(chain(*each)).replace(b" ", b""))
        for name, each in rows.items()
        if each
    }


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever malformed data raises into one error that names the file."""
    try:
        yield
    except BundleError:
        raise
    except OSError as error:
        raise BundleError(f"cannot read {name}: {error.strerror}") from error
    except KeyError as error:
        raise BundleError(f"{name} is damaged: it lacks {error}") from error
    except (
        AccelError, ArithmeticError, AttributeError, IndexError, RecursionError, TypeError,
        ValueError,
    ) as error:  # fmt: skip
        raise BundleError(f"{name} is damaged: {str(error)[:200]}") from error


def _check_image(shipment: Shipment) -> None:
    """Raise ``ValueError`` unless the model can take the image as it is."""
    kernel, image, format = shipment.kernel, shipment.image, shipment.kernel.format

    def check(name: str, words: Any, shape: tuple[int, ...], least: int, most: int) -> None:
        words = np.array(words)
        if words.shape != shape or words.dtype.kind != "i":
            raise ValueError(f"{name} must be whole numbers, in the shape {shape}")
        if words.min() < least or words.max() > most:
            raise ValueError(f"{name} must be from {least} to {most}")

    if strange := image["buffers"].keys() - {buffer.name for buffer in kernel.stored()}:
        raise ValueError(f"the kernel has no {min(strange)}")
    for buffer in kernel.stored():
        words, shape = image["buffers"][buffer.name], (buffer.length, buffer.columns)
        check(buffer.name, words, shape, format.word_min, format.word_max)
    check("caps", image["caps"], (len(shipment.map["caps"]),), 0, shipment.map["max_cap"])
    check("noise_state", image["noise_state"], (), 1, (1 << 32) - 1)
    if not isinstance(image["frozen"], bool):
        raise ValueError("frozen must be true or false")
