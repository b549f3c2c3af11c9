"""Writing a design's IP bundle."""

import json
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
    design = target.design
    make_folder(folder)
    # Ahead of the rest, as it shows a progress bar of its own.
    target.verilog()
    with progress("Writing the bundle"):
        files = render_files(target)
        manifest = {
            "format": MANIFEST_FORMAT,
            "accel": version("accel"),
            "top": target.top,
            "mode": target.mode,
            "seed": seed,
            "checkpoint_sha256": checkpoint and digest(Path(checkpoint).read_bytes()),
            "design": shareable(design.model_dump(mode="json", exclude_none=True)),
            "templates_sha256": templates_digest(),
            "sha256": {name: digest(text) for name, text in files.items()},
        }
        manifest_name = design.interface.prefix + MANIFEST
        files[manifest_name] = json.dumps(manifest, indent=1) + "\n"
        write_outputs(folder, files, force=force)
    paths = tuple(folder / name for name in files)
    verilog, rest = folder / f"{target.top}.v", tuple(target.register_map()["rest_action"])
    return Bundle(target.top, verilog, folder / manifest_name, paths, target.mode, rest)
