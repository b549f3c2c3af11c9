"""Running Yosys and nextpnr from their YoWASP packages."""

import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from accel.support.errors import AccelError
from accel.support.files import cache_folder


def yowasp_version(tool: str) -> str:
    return version(f"yowasp-{tool}")


def run_yowasp(tool: str, arguments: Sequence[str], folder: Path) -> str:
    """Run ``yosys``, ``nextpnr-ecp5`` or ``nextpnr-ice40`` in ``folder``, and return its log.

    Name files relative to ``folder``: WebAssembly tools cannot reach every absolute path. The
    first run of each tool on a machine compiles it, which takes a minute or so.
    """
    log = folder / f"{tool}.log"
    command = [*_compiled(tool, tool), "-q", "-l", log.name, *arguments]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    text = log.read_text(errors="replace") if log.exists() else ""
    if run.returncode:
        lines = (text + run.stderr).strip().splitlines() or [f"exit status {run.returncode}"]
        reason = next((line for line in lines if "ERROR" in line), lines[-1])
        raise AccelError(f"{tool} failed: {reason.strip():.300} (see {log})")
    return text


def run_companion(tool: str, command: Sequence[str], folder: Path) -> None:
    """Run a program that comes in ``tool``'s package, such as ``icepack``, in ``folder``."""
    program, *arguments = command
    run = subprocess.run(
        [*_compiled(program, tool), *arguments], cwd=folder, capture_output=True, errors="replace"
    )
    if run.returncode:
        reason = run.stderr.strip() or f"exit status {run.returncode}"
        raise AccelError(f"{program} failed in {folder}: {reason.splitlines()[-1]:.300}")


@cache
def _compiled(tool: str, package: str) -> tuple[str, ...]:
    """Return the command for ``tool``, once its machine code is in YoWASP's cache.

    YoWASP writes that file in place, which crashes a run that has it mapped, so one at a time may.
    """
    from filelock import FileLock

    name, module = tool.replace("-", "_"), package.replace("-", "_")
    launcher = f"import sys, yowasp_{module} as tool; sys.exit(tool.run_{name}(sys.argv[1:]))"
    # -P keeps the files in the working folder from shadowing modules.
    command = sys.executable, "-P", "-c", launcher
    with FileLock(cache_folder() / f"{tool}.lock"):
        subprocess.run([*command, "--version"], capture_output=True)
    return command
