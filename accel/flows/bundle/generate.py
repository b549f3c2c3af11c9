"""Writing a design's IP bundle."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from accel.design import DesignSource, as_design
from accel.design.sharing import shareable
from accel.flows.bundle.render import render_files, templates_digest
from accel.flows.bundle.stored import MANIFEST, MANIFEST_FORMAT
from accel.flows.bundle.target import Target
from accel.support.errors import check_seed
from accel.support.files import digest, make_folder, write_outputs
from accel.support.progress import progress


@dataclass(frozen=True)
class Bundle:
    """What :func:`generate` wrote."""

    top: str
    verilog: Path
    manifest: Path
    files: tuple[Path, ...]
    mode: str
    """``deploy.mode``: ``frozen``, ``learn`` or ``adapt``."""
    rest_action: tuple[float, ...]
    """What the actuator gets in reset, flat and in the plant's units."""


def generate(
    design: DesignSource,
    output: str | Path,
    *,
    seed: int = 0,
    checkpoint: str | Path | None = None,
    force: bool = False,
) -> Bundle:
    """Write the Verilog and its testbench, map, image, model, drivers and manifest to ``output``.

    ``seed`` draws the first weights and the noise; ``checkpoint`` replaces those weights. The same
    arguments give the same bytes. Only ``force`` replaces a file that accel did not write as it is.
    """
    design, folder = as_design(design), Path(output)
    check_seed(seed)
    target = Target.of(design, seed, checkpoint=checkpoint)
    make_folder(folder)
    files = bundle_files(target, seed, checkpoint)
    write_outputs(folder, files, force=force)
    paths = tuple(folder / name for name in files)
    verilog, rest = folder / f"{target.top}.v", tuple(target.register_map()["rest_action"])
    return Bundle(target.top, verilog, paths[-1], paths, target.mode, rest)


def bundle_files(
    target: Target,
    seed: int,
    checkpoint: str | Path | None,
    more: Mapping[str, str | bytes] | None = None,
) -> dict[str, str | bytes]:
    """Return every file by name, and last the manifest, which lists the ``more`` files too."""
    # Ahead of the rest, as it shows a progress bar of its own.
    target.verilog()
    with progress("Writing the bundle"):
        files: dict[str, str | bytes] = {**render_files(target), **(more or {})}
    manifest = {
        "format": MANIFEST_FORMAT,
        "accel": version("accel"),
        "top": target.top,
        "mode": target.mode,
        "seed": seed,
        "checkpoint_sha256": checkpoint and digest(Path(checkpoint).read_bytes()),
        "design": shareable(target.design.model_dump(mode="json", exclude_none=True)),
        "templates_sha256": templates_digest(),
        "sha256": {name: digest(text) for name, text in files.items()},
    }
    name = target.design.interface.prefix + MANIFEST
    return files | {name: json.dumps(manifest, indent=1) + "\n"}
