"""Finding the simulators, and fetching them from conda-forge without root."""

import asyncio
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from accel.support.errors import AccelError
from accel.support.files import make_folder


@dataclass(frozen=True)
class Tool:
    title: str
    purpose: str
    package: str
    programs: tuple[str, ...]
    """All must lie in one folder. The first one tells the version."""
    version_option: str
    oldest: str


TOOLS = {
    "icarus": Tool("Icarus Verilog", "accel verify", "iverilog", ("iverilog", "vvp"), "-V", "11.0"),
    "verilator": Tool(
        "Verilator", "--sim verilator", "verilator", ("verilator",), "--version", "5.036"
    ),
    "compiler": Tool("C++ compiler", "the example SoC", "gxx", ("g++",), "-dumpversion", "7"),
}


@dataclass(frozen=True)
class Installation:
    folder: Path
    version: str

    def program(self, name: str) -> str:
        return str(self.folder / name)

    def environment(self) -> dict[str, str]:
        """Return our environment with the tool's folder first, where its own helpers are."""
        return {**os.environ, "PATH": os.pathsep.join([str(self.folder), *os.get_exec_path()])}


def tools_folder() -> Path:
    """Return where fetched tools go. It stays put when ``ACCEL_CACHE`` moves."""
    return Path(os.environ.get("ACCEL_TOOLS") or user_cache_path("accel") / "tools").absolute()


def find_tool(name: str) -> Installation | None:
    """Return the first usable copy of one of ``TOOLS``: on the PATH, or else fetched."""
    tool = TOOLS[name]
    for entry in [*os.get_exec_path(), str(tools_folder() / name / "bin")]:
        folder = Path(entry).absolute()
        if all(shutil.which(folder / program) for program in tool.programs):
            version = _version(folder / tool.programs[0], tool.version_option)
            if version and _numbers(version) >= _numbers(tool.oldest):
                return Installation(folder, version)
    return None


def require_tool(name: str) -> Installation:
    """Return a usable copy of the tool, or raise an error that says how to get one."""
    if found := find_tool(name):
        return found
    raise AccelError(
        f"found no {TOOLS[name].title}, version {TOOLS[name].oldest} or later; install one, "
        f"or run `accel doctor --fetch {name}`, which needs no root"
    )


def fetch_tool(name: str) -> Installation:
    """Return a usable copy of the tool, fetching one from conda-forge if there is none."""
    if found := find_tool(name):
        return found
    from filelock import FileLock

    from accel.support.progress import progress

    tool, prefix = TOOLS[name], make_folder(tools_folder()) / name
    with FileLock(f"{prefix}.lock"), progress(f"Fetching {tool.title}"):
        try:
            # In a thread of its own, as a notebook's already runs an event loop.
            with ThreadPoolExecutor(1) as thread:
                installing = _install(f"{tool.package}>={tool.oldest}", prefix)
                thread.submit(asyncio.run, installing).result()
        except Exception as error:  # rattler's errors have no common base
            raise AccelError(f"cannot fetch {tool.title} from conda-forge: {error}") from error
    _version.cache_clear()
    if found := find_tool(name):
        return found
    raise AccelError(f"the {tool.title} in {prefix} does not run; delete that folder and try again")


async def _install(specification: str, prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(
        ["conda-forge"], [specification], virtual_packages=VirtualPackage.detect()
    )
    await install(records, prefix, execute_link_scripts=False, show_progress=False)


@cache
def _version(program: Path, option: str) -> str | None:
    try:
        run = subprocess.run([program, option], capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    number = re.search(rb"\d+(\.\d+)*", run.stdout)
    return number[0].decode() if number else None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
