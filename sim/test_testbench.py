"""The bundle's own Verilog testbench, by hand and through FuseSoC."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import accel
from accel.support.tools import require_tool
from sim.faults import SIGN_FAULT, planted
from sim.test_ports import cut
from tests.bundles import ADAPT, STANDALONE, tiny
from tests.loops import tiny_loop

needs_verilator = pytest.mark.skipif(not shutil.which("verilator"), reason="needs Verilator")


def run(folder, *command):
    path = [Path(sys.executable).parent, require_tool("icarus").folder, *os.get_exec_path()]
    environment = os.environ | {"PATH": os.pathsep.join(map(str, path))}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def by_hand(folder, prefix="accel", *options):
    built = run(
        folder, "iverilog", "-g2005", "-Wall", *options, f"{prefix}_tb.v", f"{prefix}_top.v"
    )
    assert (built.returncode, built.stderr) == (0, "")
    return run(folder, "vvp", "a.out")


def fusesoc(folder, target, *options):
    return run(
        folder, "fusesoc", "--cores-root=.", "run", "--target", target, "::accel_top", *options
    )


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return accel.generate(tiny(STANDALONE), tmp_path_factory.mktemp("sound")).manifest.parent


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "my ip")


@pytest.mark.parametrize(
    "design",
    [
        tiny(ADAPT | {"interface.stream": True}),
        pytest.param(tiny_loop(), marks=pytest.mark.regress),
        *(
            pytest.param(
                accel.load_design(name, {"interface.prefix": "x"}), marks=pytest.mark.regress
            )
            for name in ("cartpole", "gridworld", "triple-link")
        ),
    ],
)
def test_a_loaded_build_passes_with_no_initial_block(design, tmp_path):
    accel.generate(design, tmp_path)
    result = by_hand(tmp_path, design.interface.prefix, "-DNO_INITIAL")
    assert result.returncode == 0 and "PASSED" in result.stdout, result.stdout


@pytest.mark.parametrize(
    ("port", "message"),
    [
        ("action", "action is 00000000"),
        ("irq", "irq did not come"),
        ("s_axi_bvalid", "s_axi_bvalid did not come"),
        ("m_axis_tdata", "m_axis_tdata is 00000000"),
    ],
)
def test_a_cut_port_fails(port, message, folder):
    verilog = folder / "accel_top.v"
    verilog.write_text(cut(verilog.read_text(), port, 0))
    result = by_hand(folder)
    assert result.returncode and message in result.stdout and "PASSED" not in result.stdout


@pytest.mark.parametrize("kept_lines", [None, 0, 9])
def test_it_does_not_pass_without_all_its_vectors(kept_lines, folder):
    vectors = folder / "accel_vectors.hex"
    vectors.write_text("".join(vectors.read_text().splitlines(True)[:kept_lines]))
    if kept_lines is None:
        vectors.unlink()
    result = by_hand(folder)
    assert result.returncode and "accel_vectors.hex" in result.stdout


@pytest.mark.parametrize(
    "tool", ["icarus", pytest.param("verilator", marks=[pytest.mark.regress, needs_verilator])]
)
def test_fusesoc_passes_it_and_fails_a_planted_fault(tool, sound, tmp_path):
    # Make, which FuseSoC runs, takes no space in a path.
    folder = shutil.copytree(sound, tmp_path / "ip")
    result = fusesoc(folder, "sim", "--tool", tool)
    assert result.returncode == 0 and "PASSED" in result.stdout, result.stdout + result.stderr
    verilog = folder / "accel_top.v"
    verilog.write_text(planted(verilog.read_text(), *SIGN_FAULT))
    result = fusesoc(folder, "sim", "--tool", tool)
    assert result.returncode and "FAILED at line" in result.stdout + result.stderr


@needs_verilator
def test_fusesoc_lints_it_and_finds_a_planted_fault(sound, tmp_path):
    folder = shutil.copytree(sound, tmp_path / "ip")
    assert fusesoc(folder, "lint").returncode == 0
    verilog = folder / "accel_top.v"
    verilog.write_text(planted(verilog.read_text(), r"wire rst;", "wire [1:0] rst;"))
    assert fusesoc(folder, "lint").returncode
