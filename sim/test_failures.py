"""``accel verify`` must fail on broken Verilog, and say where."""

import json
import shlex
from itertools import islice

import pytest
from click.testing import CliRunner

import accel
from accel.cli import main
from accel.design import with_settings
from accel.flows.bundle.target import Target
from accel.flows.verification import cocotb_bus
from accel.flows.verification.builds import SimulationError
from accel.flows.verification.launch import run_bench
from accel.isa.sample import random_samples
from accel.support.errors import AccelError
from sim import faults
from sim.faults import in_top
from tests.strategies import DESIGNS

SETTINGS = ["hardware.lanes=2", "learning.critic_iterations=2", "learning.actor_iterations=2"]
ARGUMENTS = [str(DESIGNS / "small.toml"), *(word for each in SETTINGS for word in ("--set", each))]
DESIGN = accel.load_design(DESIGNS / "small.toml", SETTINGS)


@pytest.fixture
def planted(tmp_path):
    """Return a function that writes the design's Verilog with one replacement made."""

    def plant(pattern, replacement):
        verilog = faults.planted(Target.of(DESIGN).verilog(), pattern, replacement)
        (tmp_path / "a fault.v").write_text(verilog)
        return tmp_path / "a fault.v"

    return plant


def run(*arguments):
    return CliRunner().invoke(main, ["verify", *map(str, arguments)], catch_exceptions=False)


def test_a_sound_file_passes_with_a_byte_order_mark_and_windows_line_ends(tmp_path):
    rtl = tmp_path / "saved.v"
    rtl.write_text(Target.of(DESIGN).verilog(), encoding="utf-8-sig", newline="\r\n")
    result = run(*ARGUMENTS, "--rtl", rtl, "--steps", 2, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["passed"], report["steps"]) == (0, True, 2)
    assert report["values_compared"] > 100 and report["mismatches"] == 0
    assert report["cycles_measured"] == report["cycles_predicted"] > 0


def test_a_planted_fault_exits_1_with_a_waveform_and_a_replay_that_fails_alike(planted, tmp_path):
    rtl = planted(*faults.PRODUCT_FAULT)
    result = run(*ARGUMENTS, "--rtl", rtl, "--seed", 4, "-o", tmp_path / "waves", "--json")
    report = json.loads(result.stdout)
    failure = report["failure"]
    assert result.exit_code == 1 and not report["passed"] and report["mismatches"] > 0
    assert failure["step"] == 1 and failure["hardware"] != failure["model"]
    assert (tmp_path / "waves/waves.fst").stat().st_size > 1000

    again = run(*shlex.split(report["replay"])[2:])
    assert again.exit_code == 1 and f"step 1: {failure['message']}" in again.stdout


def test_a_weight_that_goes_wrong_unseen_is_traced_to_its_step(planted):
    # The last bit of a weight flips as the third step ends. That step is known by its state.
    target, word = Target.of(DESIGN), "core_unit.lane_0_unit.weight_memory.words[0]"
    kernel = target.program.kernel
    *_, third = islice(random_samples(kernel.state.columns, seed=0), 3)
    state = f"core_unit.scalar_unit_unit.a_memory.words[{target.program.address(kernel.state)}]"
    statement = f"""always @(posedge core_unit.busy)
          if ($signed({state}) == {kernel.format.to_words(third.state[0])}) begin
            @(negedge core_unit.busy) {word} = {word} ^ 1;
          end"""
    failure = accel.verify(DESIGN, rtl=planted(*in_top(statement)), steps=8).failure
    assert (failure.step, failure.value) == (3, "actor_hidden_weights[0, 0]")
    assert failure.hardware ^ failure.model == 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("initial #3000 force s_axi_rdata = 32'hx;", "s_axi_rdata holds X"),
        ("initial #3000 force action_valid = 1'bz;", "action_valid holds Z"),
        ("initial force irq = 0;", "no interrupt"),
        ("initial #3000 force s_axi_bvalid = 0;", "the bus hung"),
        ("initial #3000 force s_axi_bresp = 2;", "SLVERR"),
        ("initial #3000 $finish;", "ended early"),
        ("initial force action = 0;", "action port[0] is 0"),
    ],
)
def test_an_x_a_hang_or_a_crash_is_a_failure(fault, message, planted):
    result = accel.verify(DESIGN, rtl=planted(*in_top(fault)), steps=1)
    assert not result.passed and message in result.failure.message


def test_a_simulator_whose_time_stands_still_is_stopped(planted, monkeypatch):
    rtl = planted(*in_top("reg spin = 0; initial #3000 forever spin = !spin;")).read_text()
    with cocotb_bus.cocotb_bus(rtl, "accel_top", "icarus", None) as bus:
        bus.reset()
        monkeypatch.setattr(cocotb_bus, "STALL_SECONDS", 1.0)
        with pytest.raises(SimulationError, match="stood still"):
            bus.wait_irq(1000)


def test_verilog_of_another_design_is_named_as_such(tmp_path):
    (tmp_path / "other.v").write_text(
        Target.of(with_settings(DESIGN, ["hardware.lanes=1"])).verilog()
    )
    assert "another design" in accel.verify(DESIGN, rtl=tmp_path / "other.v").failure.message


def test_a_standalone_build_is_checked_as_it_powers_up(tmp_path):
    design, rtl = with_settings(DESIGN, ["interface.standalone=true"]), tmp_path / "alone.v"
    rtl.write_text(Target.of(design, seed=1).verilog())
    assert accel.verify(design, rtl=rtl, seed=1, steps=2).passed
    failure = accel.verify(design, rtl=rtl, seed=2, steps=2).failure
    assert (failure.step, failure.value) == (0, "actor_hidden_weights[0, 0]")


def test_a_module_with_no_bus_fails(tmp_path):
    (tmp_path / "empty.v").write_text("module accel_top(input clk); endmodule")
    result = accel.verify(DESIGN, rtl=tmp_path / "empty.v")
    assert not result.passed and result.values_compared == 0 and "port" in result.failure.message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "compare nothing"),
        ({"seed": -1}, "seed"),
        ({"sim": "xsim"}, "simulators are"),
        ({"rtl": "absent.v"}, "cannot read absent.v"),
        ({"rtl": DESIGNS / "small.toml"}, "cannot compile"),
        ({"checkpoint": DESIGNS / "small.toml"}, "not a checkpoint"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(AccelError, match=message):
        accel.verify(DESIGN, **options)


def test_a_bench_that_runs_no_test_fails(tmp_path):
    with pytest.raises(SimulationError):
        run_bench("module idle(input clk); endmodule", "idle", "sim.slices", tmp_path)
