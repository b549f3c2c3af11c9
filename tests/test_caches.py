"""Whatever is in a cache can be made again, and is, if it is emptied, cut short or deleted."""

import importlib
import json
import sys
from types import SimpleNamespace

import filelock
import pytest

import accel
from accel.flows.synthesis import tools
from accel.flows.synthesis.flow import cached_synthesis
from accel.plants.files import collect
from accel.support import jit, yowasp

DAMAGES = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "deleted": lambda path: path.unlink(),
}
damages = pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)

CALLER = """
from accel.support.jit import jit
from cached_values import GAIN, Pair

@jit
def first(pair):
    return GAIN * pair.a
"""
VALUES = "import collections\nGAIN = {}\nPair = collections.namedtuple('Pair', '{}')\n"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCEL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def start(tmp_path, cache, monkeypatch):
    """Import a compiled function as a new process would, and return it with its argument."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "cached_caller.py").write_text(CALLER)

    def start(gain=2.0, fields="a b"):
        (tmp_path / "cached_values.py").write_text(VALUES.format(gain, fields))
        for name in ("cached_caller", "cached_values"):
            sys.modules.pop(name, None)
        jit._fingerprint.cache_clear()
        module = importlib.import_module("cached_caller")
        return module.first, module.Pair(3.0, 5.0)

    return start


@damages
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_compiled_code_heals(start, cache, damage, suffix):
    def run():
        function, pair = start()
        return function(pair), len(function.stats.cache_hits)

    assert run() == (6, 0)
    damage(next(cache.rglob(f"*.{suffix}")))
    assert [run(), run()] == [(6, 0), (6, 1)]


@pytest.mark.parametrize(("change", "result"), [({"gain": 4.0}, 12), ({"fields": "b a"}, 10)])
def test_compiled_code_follows_what_it_imports(start, change, result):
    function, pair = start()
    assert function(pair) == 6
    function, pair = start(**change)
    assert function(pair) == result


@damages
def test_an_unpacked_plant_heals(tmp_path, cache, damage):
    (source := tmp_path / "plant.py").write_text("GAIN = 1000")
    files = collect(source, {})
    damage(files.unpack() / "plant.py")
    assert (files.unpack() / "plant.py").read_text() == "GAIN = 1000"


@pytest.fixture
def small_tools(cache, monkeypatch):
    """Stand in for Yosys and nextpnr with files of the same form, and for the Verilog."""
    step = {"type": "routing", "delay": 1.0, "to": {"cell": "a"}}
    report = {
        "utilization": {},
        "fmax": {"clk": {"achieved": 45.0}},
        "critical_paths": [{"from": "clk", "to": "clk", "path": [step]}],
    }

    def run(tool, arguments, folder):
        if tool == "yosys":
            (folder / "netlist.json").write_text(
                '{"modules": {"harness": {"cells": {}, "ports": {}}}}'
            )
            (folder / "cells.json").write_text('{"design": {"num_cells_by_type": {}}}')
        else:
            json.loads((folder / arguments[arguments.index("--json") + 1]).read_text())
            (folder / "report.json").write_text(json.dumps(report))

    monkeypatch.setattr(tools, "run_yowasp", run)
    monkeypatch.setattr(tools, "emit_verilog", repr)
    monkeypatch.setattr(tools, "yowasp_version", str)
    monkeypatch.setattr("accel.flows.synthesis.harness.harness_rtlil", lambda build: "")


@damages
@pytest.mark.parametrize("name", ["pack/result.json", "pack/netlist.json", "seed-1/result.json"])
def test_a_synthesis_heals(small_tools, cache, damage, name):
    first = accel.synth("gridworld")
    damage(next(cache.rglob(name)))
    cached_synthesis("gridworld")
    again = accel.synth("gridworld", seeds=2)
    assert (again.luts, again.fmax_by_seed) == (first.luts, [45.0, 45.0])


def test_the_route_of_a_sweeps_best_design_is_found_again(small_tools, tmp_path):
    keys = {"training.steps": 2000, "budget.period_us": 1e3, "interface.standalone": True}
    design = accel.load_design("dc-motor", keys)
    swept = accel.explore(design, seeds=1, jobs=1, min_score=-1e9, finalists=0, output=tmp_path)
    accel.synth(swept.best_design)
    page = accel.report(swept.best_file, tmp_path / "report", train=False, verify=False)
    assert page.findings.synthesis.fmax_mhz == 45.0


def test_only_one_process_at_a_time_may_compile_a_webassembly_tool(tmp_path, monkeypatch):
    locked = []

    def run(command, **options):
        try:
            with filelock.FileLock(tmp_path / "some-tool.lock", timeout=0):
                locked.append(False)
        except filelock.Timeout:
            locked.append(True)
        return SimpleNamespace(returncode=0)

    monkeypatch.setenv("ACCEL_CACHE", str(tmp_path))
    monkeypatch.setattr(yowasp.subprocess, "run", run)
    for _ in range(2):
        yowasp.run_yowasp("some-tool", [], tmp_path)
    assert locked == [True, False, False]
