"""``accel synth``, apart from the tools themselves: ``make regress`` runs those."""

import pytest

import accel
from accel.design import load_design
from accel.flows.synthesis.chips import CHIPS, Resources, shortages
from accel.flows.synthesis.flow import cached_synthesis
from accel.flows.synthesis.tools import Flow, Route
from tests.bundles import read, tiny
from tests.loops import tiny_loop


@pytest.fixture
def tools(monkeypatch):
    """Stand in for Yosys and nextpnr, and record which seeds were routed."""
    routed = []

    def route(self, seed):
        routed.append(seed)
        return Route({1: 70.0, 2: 50.0, 3: 60.0}[seed], {"start": f"seed {seed}"})

    monkeypatch.setattr(Flow, "resources", lambda self: Resources(9000, 4000, 41, 39))
    monkeypatch.setattr(Flow, "route", route)
    return routed


def test_fmax_is_the_median_seed_with_its_own_path(tools):
    result = accel.synth("cartpole", seeds=3)
    assert (result.fmax_mhz, result.critical_path, result.problems) == (60, {"start": "seed 3"}, [])
    assert result.step_us == result.cycles / 60


def test_a_design_that_does_not_fit_is_not_routed_and_says_why(tools):
    result = accel.synth("cartpole", "ecp5-25k")
    assert (result.fits, result.fmax_mhz, tools) == (False, None, [])
    [problem] = result.problems
    assert "41 DSP blocks, but ecp5-25k has 28" in problem and "word_bits to 18" in problem


@pytest.mark.parametrize(
    ("setting", "cause"), [("period_us=1", "period"), ("clock_mhz=80", "clock")]
)
def test_a_missed_budget_is_a_problem(tools, setting, cause):
    [problem] = accel.synth(load_design("cartpole", [f"budget.{setting}"])).problems
    assert cause in problem


def test_a_full_chip_still_fits():
    chip = CHIPS["ice40-up5k"]
    assert shortages(chip, chip.capacity) == []
    assert len(shortages(chip, Resources(*(count + 1 for count in chip.capacity)))) == 4


def test_nothing_is_cached_for_hardware_that_was_never_synthesised():
    assert cached_synthesis("cartpole", "ice40-hx8k") is None


def test_an_unknown_target_names_the_nearest():
    with pytest.raises(accel.AccelError, match="did you mean ecp5-85k"):
        accel.synth("cartpole", "ecp5_85k")


def test_xilinx_is_counted_but_not_routed(tools):
    result = accel.synth("cartpole", "xc7a35t")
    assert (result.fits, result.fmax_mhz, tools) == (True, None, [])
    cells = {"LUT6": 5, "RAM32M": 1, "CARRY4": 9, "FDRE": 3, "DSP48E1": 2, "RAMB36E1": 1}
    assert CHIPS["xc7a35t"].family.count(cells) == (9, 3, 2, 2)


@pytest.mark.parametrize(("fmax_mhz", "written"), [(25.1, True), (24.9, False)])
def test_a_bitstream_is_written_only_if_it_meets_the_boards_clock(
    tools, monkeypatch, tmp_path, fmax_mhz, written
):
    monkeypatch.setattr(Flow, "route", lambda self, seed: Route(fmax_mhz, {}))
    monkeypatch.setattr(Flow, "bitstream", lambda self, seed: b"\xff\x00")
    result = accel.synth(tiny(), board="ulx3s-85f", output=tmp_path)
    assert (result.clock_mhz, bool(result.bitstream), not result.problems) == (25, written, written)
    assert (tmp_path / "accel_board.bit").exists() == written
    if written:
        assert 'LOCATE COMP "clk" SITE "G2"' in (tmp_path / "accel_board.lpf").read_text()
        assert "accel_board.bit" in read(tmp_path, "manifest")["sha256"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"board": "ulx3s"}, "the boards are icebreaker and ulx3s-85f"),
        ({"board": "icebreaker", "target": "ecp5-85k"}, "its target cannot be"),
        ({"board": "icebreaker"}, "need 32 pins, but icebreaker has 24"),
        ({"output": "ip"}, "give --board"),
    ],
)
def test_a_board_that_will_not_do_is_refused(options, message):
    with pytest.raises(accel.AccelError, match=message):
        accel.synth(tiny_loop(), **options)
