"""``accel regress``: its suites pass on sound hardware, and each fails on a fault of its kind."""

import json
import os
import shutil
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from click.testing import CliRunner

import accel
from accel.algorithms.adhdp.settings import SCHEDULES
from accel.cli import main
from accel.design import preset_names, with_settings
from accel.flows.regression import job, run
from accel.flows.regression.plan import Plan
from accel.flows.verification.launch import LOG, run_bench
from accel.support.tools import find_tool
from golden import adhdp
from sim.c_driver import compile_driver
from sim.faults import SIGN_FAULT, in_top, planted
from sim.random_designs import FORMS
from sim.slices import sliced
from sim.tiny import SEED, TINY
from tests.bundles import ADAPT, ROOT, released, tiny
from tests.loops import tiny_loop
from tests.strategies import replaying, shape
from tests.test_golden import FIXED_POINT_BOUNDS

ALONE = with_settings(TINY, {"interface.standalone": True})
long = pytest.mark.regress
# The hardware of 0.1.0 has what these look for. The last two need a standalone build.
FAULTS_OF_0_1 = (
    "every_address_gives_the_response_in_the_map",
    "reset_at_any_cycle_of_a_transfer_touches_no_other_word",
    "it_runs_from_power_up_with_no_processor",
    "an_action_on_offer_is_withdrawn_as_reset_falls",
)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return accel.generate(ALONE, tmp_path_factory.mktemp("alone"), seed=SEED).manifest.parent


def passed(design, folder, **options):
    result = accel.regress(design, **{"seed": SEED, "jobs": 1, "output": folder} | options)
    assert result.passed, "\n".join([str(result), *(test.message for test in result.tests)])
    return result


def command(*arguments):
    return CliRunner().invoke(main, ["regress", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("thorough", [False, pytest.param(True, marks=long)])
@pytest.mark.parametrize(
    ("suite", "count"), [("bus", 14), ("stream", 7), ("reset", 9), ("saturation", 3), ("golden", 2)]
)
def test_a_standalone_build_passes_and_hits_every_bin(suite, count, thorough, alone, tmp_path):
    result = passed(alone, tmp_path, suites=[suite], thorough=thorough)
    assert result.counts["passed"] == count and all(result.coverage.values()), str(result)
    assert json.loads((tmp_path / "coverage.json").read_text()) == result.coverage != {}
    cases = list(ElementTree.parse(result.junit).iter("testcase"))
    assert sum(not len(case) for case in cases) == count


def test_a_loaded_build_starts_with_nothing_unknown_and_needs_no_first_value(tmp_path):
    result = passed(TINY, tmp_path, suites=["reset"], only="power_up|unknown|first_value")
    assert result.counts == {"passed": 4, "failed": 0, "skipped": 0}


@long
@pytest.mark.parametrize(
    "design",
    [
        TINY,
        tiny(ADAPT | {"interface.stream": True}),
        tiny_loop({"interface.standalone": True}),
        with_settings(TINY, {"hardware": {"word_bits": 24, "operand_bits": 18, "lean": True}}),
        replaying(hardware__lanes=2),
        accel.load_design(ROOT / "examples/own_algorithm/design.toml"),
        *preset_names(),
    ],
)
def test_other_builds_pass(design, tmp_path):
    assert passed(design, tmp_path).counts["passed"] > 20


@long
@pytest.mark.parametrize("name", ["trained", "standalone", "prediction"])
def test_a_released_bundle_gets_the_tests_that_need_no_compiler(name, tmp_path):
    result = accel.regress(released(name, tmp_path)[0], seed=SEED, jobs=1, output=tmp_path / "out")
    failed = {test.name for test in result.tests if test.outcome == "failed"}
    assert failed == set(FAULTS_OF_0_1[: 4 if name == "standalone" else 2])
    assert result.counts["passed"] > 15 and "of another release" in str(result)


@long
@pytest.mark.skipif(not find_tool("verilator"), reason="run `accel doctor --fetch verilator`")
def test_verilator_runs_them_too(alone, tmp_path):
    assert passed(alone, tmp_path, sim="verilator").counts["passed"] == 35


@pytest.mark.parametrize(
    ("name", "cap", "operand_bits", "schedule", "form"),
    sliced(
        [
            (*size, *algorithm)
            for size in (
                ("small", 5, 24),
                ("small", 50, 24),
                ("medium", 50, 24),
                ("medium", 50, 18),
            )
            for algorithm in product(SCHEDULES, FORMS)
        ],
        quick=1,
    ),
)
def test_rtl_matches_golden(name, cap, operand_bits, schedule, form, tmp_path):
    keys = {"learning__critic_iterations": cap, "learning__actor_iterations": cap}
    keys |= {"hardware__operand_bits": operand_bits}
    design = shape(name, learning__schedule=schedule, learning__form=form, **keys)
    options = {"suites": ["golden"], "only": "equations", "thorough": True}
    close = f"golden: learning within {FIXED_POINT_BOUNDS[operand_bits]:.0e} of the equations"

    def is_close(seed):
        return passed(design, tmp_path / str(seed), seed=seed, **options).coverage[close]

    # Fifty iterations feed rounding back so much that a quarter of all seeds exceed the bound. One
    # that does must be outvoted by the next two.
    assert is_close(SEED) or (cap == 50 and is_close(SEED + 1) and is_close(SEED + 2))


def test_a_simulator_ends_with_a_killed_command(tmp_path):
    arguments = ["regress", "cartpole", "--thorough", "--jobs=1", "-o", tmp_path / "results"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-m", "accel", *arguments], env=environment) as command:
        while not any(b"running" in log.read_bytes() for log in tmp_path.glob(f"*/*/{LOG}")):
            assert command.poll() is None
            time.sleep(0.1)
        (simulator,) = psutil.Process(command.pid).children()
        command.kill()
    # In a container there may be nobody to reap an orphan.
    alive = psutil.wait_procs([simulator], timeout=5)[1]
    running = [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]
    for each in running:
        each.kill()
    assert not running


def test_no_driver_call_is_refused_by_the_hardware(alone, tmp_path):
    compile_driver(alone)
    plan = Plan(manifest=str(alone / "accel_manifest.json")).environment()
    verilog = (alone / "accel_top.v").read_text()
    assert run_bench(verilog, "accel_top", "sim.bench_c_driver", tmp_path, environment=plan) == 1


@pytest.mark.parametrize(
    ("suite", "only", "fault", "message"),
    sliced(
        [
            ("bus", "whole_words", (r"\.wstrb\(s_axi_wstrb\)", ".wstrb(4'hf)"), "assert"),
            ("stream", "early", in_top("initial force s_axis_tready = 0;"), "the hardware hung"),
            ("reset", "of_a_transfer", ("bvalid & rst_n", "bvalid"), "before any clock edge"),
            ("saturation", "tie", (r"assign tie = [^;]+", "assign tie = 0"), "assert"),
            ("golden", "bit_exact", SIGN_FAULT, "in the hardware and"),
            ("bus", "starve", in_top("initial #9000 force s_axi_rdata = 32'hx;"), "convert"),
            ("bus", "starve", in_top("initial #9000 $finish;"), "prematurely"),
        ],
        quick=1,
    ),
)
def test_a_planted_fault_fails_its_suite(suite, only, fault, message, alone, tmp_path):
    rtl = tmp_path / "a fault.v"
    rtl.write_text(planted((alone / "accel_top.v").read_text(), *fault))
    options = ["--suite", suite, "--only", only, "--rtl", rtl, "-o", tmp_path, "--waves", "--json"]
    result = command(alone, *options)
    report = json.loads(result.stdout)
    assert (result.exit_code, report["passed"], report["edited"]) == (1, False, True)
    [failure] = ElementTree.parse(report["junit"]).iter("failure")
    assert message in failure.text and (tmp_path / f"{suite}.fst").stat().st_size > 1000


@long
def test_equations_that_differ_fail_the_golden_suite(alone, tmp_path, monkeypatch):
    # The benches import what we do, so a changed copy that comes first stands in for golden.
    source, copy = Path(adhdp.__file__).parent, tmp_path / "changed/golden"
    shutil.copytree(source, copy)
    text = (copy / "adhdp.py").read_text()
    (copy / "adhdp.py").write_text(
        planted(text, r"reward \+ s\.discount \*", "reward + 0.999 * s.discount *")
    )
    monkeypatch.syspath_prepend(copy.parent)
    result = accel.regress(alone, suites=["golden"], only="equations", output=tmp_path / "results")
    assert not result.passed and "in float64 the kernel is not the equations" in str(result)


@long
def test_a_simulator_whose_time_stands_still_is_stopped(alone, tmp_path, monkeypatch):
    spin = in_top("reg spin = 0; initial #300 forever spin = !spin;")
    (rtl := tmp_path / "spin.v").write_text(planted((alone / "accel_top.v").read_text(), *spin))
    monkeypatch.setattr(job, "SILENT_SECONDS", 10.0)
    result = accel.regress(alone, suites=["bus"], rtl=rtl, output=tmp_path)
    assert not result.passed and "stood still" in str(result)


def test_a_run_in_which_no_test_applies_does_not_pass(tmp_path):
    result = command(accel.generate(TINY, tmp_path).manifest, "--suite", "stream", "-o", tmp_path)
    assert result.exit_code == 1 and "this build has no stream port" in result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"suites": ["buss"]}, "the suites are"),
        ({"suites": []}, "at least one suite"),
        ({"only": "("}, "no regular expression"),
        ({"only": "nothing_is_named_so", "suites": ["bus"]}, "no test"),
        ({"sim": "compiled"}, "icarus or verilator"),
        ({"jobs": 0}, "at least 1"),
        ({"seed": -1}, "seed"),
        ({"rtl": "absent.v"}, "cannot read absent.v"),
        ({"rtl": ROOT / "pyproject.toml"}, "cannot compile"),
        ({"checkpoint": "seed-0.npz"}, "checked as it is"),
    ],
)
def test_bad_input_is_refused(options, message, alone, tmp_path):
    with pytest.raises(accel.AccelError, match=message):
        accel.regress(alone, output=tmp_path, **options)
    assert not (tmp_path / "junit.xml").exists()


def test_a_users_file_and_too_large_a_build_are_refused(alone, tmp_path, monkeypatch):
    (tmp_path / "bus.log").write_text("mine")
    assert command(alone, "-o", tmp_path).exit_code == 2
    assert (tmp_path / "bus.log").read_text() == "mine"
    monkeypatch.setattr(run, "MAX_STORED_WORDS", 10)
    assert "take up to 10" in command(alone, "-o", tmp_path / "other").stderr
