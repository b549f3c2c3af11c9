"""Edit the table of memories and stages in a copy of the package, and see that all else follows."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import accel
from accel.flows.costing.structure import memories
from accel.flows.verification.simulators import open_bus
from accel.isa.codes import Function, Space
from sim import scenarios
from sim.random_programs import random_program

ROOT = Path(__file__).parents[1]
SEEDS = range(4)
EDITS = [
    ("isa/datapath.py", '"weight", ("ac",)', '"weight", ("a", "bc")'),
    ("isa/datapath.py", '"vector", ("abc",)', '"vector", ("a", "b", "c")'),
    ("isa/datapath.py", "TREE_LEVELS_PER_CYCLE = 3", "TREE_LEVELS_PER_CYCLE = 1"),
    ("isa/datapath.py", '"interpolate")', '"interpolate", "hold")'),
    # The logic of that new stage: a register.
    ("hw/core/activation.py", "comb += self.result.eq(self.", "sync += self.result.eq(self."),
]


def facts():
    """Return what follows from the table in the package that is imported."""
    # A lean build would leave out the ports that the edits add.
    medium = accel.load_design(ROOT / "designs/medium.toml", {"hardware.lean": False})
    host, cost = scenarios.workbench(3, 12), accel.cost(medium).worst
    kernels = [random_program(host, seed).program.kernel for seed in SEEDS]
    return {
        "latency": host.program.machine.latency_cycles(Space.SCALAR, Function.TANH),
        "cycles": cost.cycles,
        "weight_rams": memories(cost.program.machine)["weight"].copies,
        "weight_write_pj": cost.model.event_pj["weight memory"]["weight_writes"],
        "block_rams": accel.estimate(medium).brams,
        "weights_as_b": any(op.b.space == Space.WEIGHT for k in kernels for op in k.operations),
    }


def verified_facts():
    host = scenarios.workbench(3, 12)
    with open_bus(host.verilog(), host.top) as bus:
        scenarios.learning(bus, host, 0)
        for seed in SEEDS:
            scenarios.program(bus, host, seed)
    return facts()


@pytest.mark.regress
def test_ports_and_latencies_are_edits_to_one_table(tmp_path):
    shutil.copytree(ROOT / "accel", tmp_path / "accel")
    for name, old, new in EDITS:
        path = tmp_path / "accel" / name
        assert path.read_text().count(old) == 1, old
        path.write_text(path.read_text().replace(old, new))
    script = "import json, sim.test_datapath as t; print(json.dumps(t.verified_facts()))"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tmp_path, ROOT)))}
    run = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    before, after = facts(), json.loads(run.stdout.splitlines()[-1])
    assert (before["latency"], after["latency"]) == (6, 8)
    assert after["cycles"] > before["cycles"]
    assert after["weight_rams"] == 2 * before["weight_rams"]
    assert after["weight_write_pj"] == 2 * before["weight_write_pj"]
    assert after["block_rams"] > before["block_rams"]
    assert after["weights_as_b"] and not before["weights_as_b"]
