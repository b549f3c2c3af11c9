"""Simulator builds, cached by all that goes into them."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from accel.errors import AccelError
from accel.files import cache_folder, digest


class SimulationError(Exception):
    """The hardware or its simulator misbehaved: an X, a hang, a bus error or a crash."""


def cached_build(
    files: Mapping[str, str | bytes], key: object, build: Callable[[Path], None]
) -> Path:
    """Return a folder that holds ``files`` and in which ``build`` has succeeded."""
    name = digest(repr((key, [(name, digest(content)) for name, content in files.items()])))[:24]
    folder = cache_folder("simulations", name)
    with FileLock(folder / "lock"):
        if not (folder / "built").exists():
            for name, content in files.items():
                (folder / name).write_bytes(
                    content.encode() if isinstance(content, str) else content
                )
            build(folder)
            (folder / "built").touch()
    return folder


def run_build_step(
    title: str, command: Sequence[str], folder: Path, environment: Mapping[str, str] | None = None
) -> None:
    """Run ``command`` in ``folder``. If it fails, raise with the line that says why."""
    log = folder / "build.log"
    with log.open("wb") as output:
        status = subprocess.call(
            command, cwd=folder, env=environment, stdout=output, stderr=subprocess.STDOUT
        )
    if status:
        lines = log.read_text(errors="replace").splitlines() or [f"exit status {status}"]
        reason = next((line for line in lines if "error" in line.lower()), lines[-1])
        raise AccelError(f"{title} cannot compile the Verilog: {reason.strip():.300} (see {log})")
