"""The public scoreboard, on a bare core and in the example's wrapper."""

import os
import shutil
import subprocess
import sys

import pytest

import accel
from accel.design import with_settings
from accel.flows.regression.plan import Plan
from accel.flows.verification.builds import SimulationError
from accel.flows.verification.launch import run_bench
from accel.support.tools import find_tool
from sim.faults import PRODUCT_FAULT, SIGN_FAULT, planted
from sim.tiny import TINY
from tests.bundles import ROOT
from tests.loops import tiny_loop

LOOP = tiny_loop(
    {"interface.standalone": True, "budget.period_us": 40.0}
    | {"learning.critic_iterations": 1, "learning.actor_iterations": 1}
)
STREAM = with_settings(TINY, {"interface.stream": True})


def bench(design, only, folder, fault=None):
    bundle = accel.generate(design, folder / "ip")
    verilog = bundle.verilog.read_text()
    environment = Plan(manifest=str(bundle.manifest)).environment() | {"COCOTB_TEST_FILTER": only}
    verilog = planted(verilog, *fault) if fault else verilog
    return run_bench(verilog, "accel_top", "sim.bench_scoreboard", folder, environment=environment)


@pytest.mark.parametrize(("design", "only", "count"), [(LOOP, "loop_", 2), (STREAM, "bus_", 11)])
def test_sound_use_passes_and_misuse_is_named(design, only, count, tmp_path):
    assert bench(design, rf"\.{only}", tmp_path) == count


def test_a_fault_in_the_core_fails(tmp_path):
    with pytest.raises(SimulationError, match=r"step \d+: action is .* in the hardware"):
        bench(LOOP, "episode", tmp_path, SIGN_FAULT)


@pytest.mark.regress
def test_the_example_passes_and_fails_on_planted_faults(tmp_path):
    example = shutil.copytree(ROOT / "examples/wrapper", tmp_path / "wrapper")

    def run(*arguments):
        command = [sys.executable, example / "run.py", *arguments]
        environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_CURRENT_TEST": ""}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    for simulator in filter(find_tool, ("icarus", "verilator")):
        assert (result := run(simulator)).returncode == 0, result.stdout + result.stderr
    for path, fault, message in (
        (example / "servo.v", ("{speed, angle}", "{angle, speed}"), "observation[0] is"),
        (example / "servo.v", ("phase < duty", "phase <= duty"), "action[0] is"),
        (tmp_path / "build/servo/ip/accel_top.v", PRODUCT_FAULT, "in the hardware"),
    ):
        sound = path.read_text()
        path.write_text(planted(sound, *fault))
        assert (result := run()).returncode == 1 and message in result.stdout
        path.write_text(sound)
