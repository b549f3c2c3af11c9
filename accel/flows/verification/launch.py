"""Starting a cocotb bench on Icarus or Verilator.

cocotb's own runner takes its simulator from the PATH, cannot stop one that hangs, and returns
normally when a test fails, so the commands are put together here.
"""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from cocotb_tools import config
from find_libpython import find_libpython

from accel.flows.verification.builds import (
    SimulationError,
    cached_build,
    run_build_step,
    write_files,
)
from accel.flows.verification.protocol import PARENT_VARIABLE
from accel.support.errors import AccelError
from accel.support.tools import require_tool

LOG = "simulator.log"
WAVEFORMS = {"icarus": "waves.fst", "verilator": "waves.vcd"}
RESULTS = "results.xml"


def start_bench(
    verilog: str | bytes,
    top: str,
    module: str,
    folder: Path,
    *,
    simulator: str = "icarus",
    waves: bool = False,
    options: Sequence[str] = (),
    environment: Mapping[str, str] | None = None,
    **process_options: Any,
) -> subprocess.Popen[bytes]:
    """Build ``verilog`` and start the cocotb tests of ``module`` on it, in ``folder``.

    ``options`` go to the simulator's compiler. ``folder`` gets ``LOG``, and a waveform if asked.
    """
    library = find_libpython()
    if library is None:
        raise AccelError("cocotb needs Python's shared library; `accel doctor` says how to get it")
    if simulator == "icarus":
        command = _icarus(verilog, top, waves, options, folder)
    else:
        command = _verilator(verilog, top, waves, options)
    # Users' settings for their own benches could select no test, or turn an X into a number.
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("COCOTB_")}
    settings = {
        PARENT_VARIABLE: str(os.getpid()),
        "COCOTB_TOPLEVEL": top,
        "COCOTB_TEST_MODULES": f"accel.flows.verification.inside,{module}",
        "COCOTB_RESULTS_FILE": RESULTS,
        "COCOTB_RANDOM_SEED": "1",
        "COCOTB_ANSI_OUTPUT": "0",
        "COCOTB_REWRITE_ASSERTION_FILES": "bench_*.py",
        "COCOTB_TRUST_INERTIAL_WRITES": str(int(simulator == "verilator")),
        "GPI_USERS": f"{library};{config.pygpi_entry_point()}",
        # cocotbext-axi still uses calls that cocotb 2 deprecates, and would fill the log.
        "PYTHONWARNINGS": "ignore::DeprecationWarning",
        # cocotb has pytest rewrite assertions, which would import every plugin that is installed.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        # The benches are made of assertions.
        "PYTHONOPTIMIZE": "",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
    }
    (folder / RESULTS).unlink(missing_ok=True)
    with (folder / LOG).open("wb") as log:
        return subprocess.Popen(
            command,
            cwd=folder,
            env=inherited | settings | dict(environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            **process_options,
        )


def run_bench(
    verilog: str | bytes,
    top: str,
    module: str,
    folder: Path,
    *,
    timeout_seconds: float = 900,
    **options: Any,
) -> int:
    """Run a bench as :func:`start_bench` does, and return how many tests passed.

    Raises ``SimulationError`` if one failed, none ran, or the simulator crashed or hung.
    """
    process = start_bench(verilog, top, module, folder, **options)
    try:
        process.wait(timeout_seconds)
    except subprocess.TimeoutExpired:
        raise SimulationError(f"{module} did not end within {timeout_seconds} s") from None
    finally:
        process.kill()
        process.wait()
    log = (folder / LOG).read_text(errors="replace")[-6000:]
    if process.returncode or not (folder / RESULTS).exists():
        raise SimulationError(f"the simulator ended with status {process.returncode}:\n{log}")
    cases = list(ElementTree.parse(folder / RESULTS).iter("testcase"))
    failed = [case.get("name") for case in cases if {"failure", "error"} & {e.tag for e in case}]
    passed = sum(case.find("skipped") is None for case in cases)
    if failed or not passed:
        raise SimulationError(f"{module}: {f'{failed} failed' if failed else 'no test ran'}\n{log}")
    return passed


def _icarus(
    verilog: str | bytes, top: str, waves: bool, options: Sequence[str], folder: Path
) -> list[str]:
    icarus = require_tool("icarus")
    dump = f'initial begin $dumpfile("{WAVEFORMS["icarus"]}"); $dumpvars(0, {top}); end'
    files = {
        "design.v": verilog,
        "dump.v": f"module waveform_dump; {dump * waves} endmodule\n",
        "timescale.f": "+timescale+1ns/1ps\n",
    }
    write_files(folder, files)
    command = [icarus.program("iverilog"), "-g2012", *options, "-f", "timescale.f", "-o", "sim.vvp"]
    command += ["-s", top, "-s", "waveform_dump", "design.v", "dump.v"]
    run_build_step("Icarus", command, folder)
    return [icarus.program("vvp"), "-n", "-m", config.lib_entry("vpi", "icarus"), "sim.vvp", "-fst"]


def _verilator(verilog: str | bytes, top: str, waves: bool, options: Sequence[str]) -> list[str]:
    verilator = require_tool("verilator")
    command = [verilator.program("verilator"), "--cc", "--exe", "--build", "-j", "0", "--vpi"]
    command += ["--top-module", top, "--prefix", "Vtop", "-o", "sim", "--timescale", "1ns/1ps"]
    command += ["-Wno-fatal", "--no-timing", *options, *["--trace"] * waves]
    command += ["-LDFLAGS", "-Wl,-rpath,'$$ORIGIN/cocotb' -Lcocotb -lcocotbvpi_verilator"]
    command += ["-Mdir", ".", "ports.vlt", "main.cpp", "design.v"]
    files = {
        "design.v": verilog,
        # Only the top's signals are visible to the bench, so that the rest can be optimised.
        "ports.vlt": f'`verilator_config\npublic_flat_rw -module "{top}" -var "*"\n',
        "main.cpp": (config.share_dir / "lib" / "verilator" / "verilator.cpp").read_bytes(),
    }

    def build(folder: Path) -> None:
        # Make cannot take a path with a space in it, so the libraries get a relative name.
        (folder / "cocotb").symlink_to(config.libs_dir)
        run_build_step("Verilator", command, folder, verilator.environment())

    built = cached_build(
        "Building with Verilator", files, (verilator, command, config.libs_dir), build, "sim"
    )
    return [str(built), *["--trace", "--trace-file", WAVEFORMS["verilator"]] * waves]
