"""Tying any port to a constant makes ``accel verify`` fail."""

import re

import pytest

import accel
from accel.flows.bundle.target import Target
from accel.flows.verification import builds
from accel.flows.verification.lock_step import Run
from accel.flows.verification.simulators import tool_for
from accel.hw.emit.pins import pins_of
from accel.hw.emit.text import bit_range
from accel.support.tools import find_tool
from tests.bundles import STANDALONE, rewrite, tiny

AXI = "awaddr awvalid awready wdata wstrb wvalid wready bresp bvalid bready"
AXI += " araddr arvalid arready rdata rresp rvalid rready"
PLAIN = ["clk", "rst_n", "irq", "action", "action_valid", *(f"s_axi_{n}" for n in AXI.split())]
STREAM = ["fault", "overrun", "s_axis_tuser"]
STREAM += [f"{side}_axis_t{name}" for side in "sm" for name in ("data", "valid", "ready")]
BUILDS = {"standalone": STANDALONE, "stream": {"interface.stream": True}, "plain": {}}
QUICK = {
    ("standalone", "s_axis_tuser", 0),
    ("standalone", "fault", 0),
    ("plain", "s_axi_awvalid", 1),
}
CUTS = [
    pytest.param(
        build, port, level, marks=[pytest.mark.regress] * ((build, port, level) not in QUICK)
    )
    for build in BUILDS
    for port in PLAIN * (build != "stream") + STREAM * (build != "plain")
    for level in (0, 1)
]


def cut(verilog, port, level):
    """Wrap the top module in one that has all of ``port``'s bits at ``level``."""
    ports, constant = pins_of(verilog, "accel_top"), f"{'~' * level}0"
    declared = ", ".join(
        f"{'input' if pin.is_input else 'output'} wire {bit_range(pin.bits)}{name}"
        for name, pin in ports.items()
    )
    wired = ", ".join(f".{name}({'loose' if name == port else name})" for name in ports)
    return (
        re.sub(r"module accel_top\b", "module whole", verilog)
        + f"module accel_top({declared});\nwire {bit_range(ports[port].bits)}loose;\n"
        + f"whole inner({wired});\n"
        + f"assign {'loose' if ports[port].is_input else port} = {constant};\nendmodule\n"
    )


def cut_bundle(folder, build, port, level):
    verilog = accel.generate(tiny(BUILDS[build]), folder).verilog
    rewrite(verilog, cut(verilog.read_text(), port, level))
    return folder


def need(sim):
    if tool_for(sim) and not find_tool(sim):
        pytest.skip(f"{sim} is not installed")


def test_no_port_is_left_out_of_the_cuts():
    assert set(pins_of(Target.of(tiny(STANDALONE)).verilog(), "accel_top")) == {*PLAIN, *STREAM}


@pytest.mark.parametrize(
    "sim",
    ["icarus", *(pytest.param(n, marks=pytest.mark.regress) for n in ("compiled", "verilator"))],
)
def test_a_sound_bundle_passes_and_learns_although_it_ships_frozen(sim, tmp_path):
    need(sim)
    accel.generate(tiny(STANDALONE), tmp_path)
    result = accel.verify(tmp_path, steps=8, sim=sim)
    assert result.passed and "s_axis_*" in result.ports, str(result)
    assert result.measured["weight_writes"] and "the learning of" not in str(result)
    assert "(frozen)" in result.design and "not covered: how well it controls" in str(result)


@pytest.mark.regress
def test_the_wrapper_alone_does_no_harm(tmp_path):
    verilog = accel.generate(tiny(STANDALONE), tmp_path).verilog
    rewrite(verilog, cut(verilog.read_text(), "irq", 0).replace("irq = 0;", "irq = loose;"))
    assert accel.verify(tmp_path, steps=1).passed


@pytest.mark.parametrize(("build", "port", "level"), CUTS)
def test_a_cut_port_fails(build, port, level, tmp_path, monkeypatch):
    # Recording a waveform would double the time.
    monkeypatch.setattr(Run, "investigate", lambda self, failure, *_: failure)
    result = accel.verify(cut_bundle(tmp_path, build, port, level), steps=1)
    print(result.failure)
    assert result.files and not result.passed


@pytest.mark.regress
@pytest.mark.parametrize("sim", ["compiled", "verilator"])
@pytest.mark.parametrize(
    ("port", "level"), [("clk", 0), ("s_axi_bready", 1), ("s_axi_awready", 1), ("overrun", 0)]
)
def test_a_cut_port_fails_on_the_other_simulators(sim, port, level, tmp_path):
    need(sim)
    result = accel.verify(cut_bundle(tmp_path, "standalone", port, level), steps=1, sim=sim)
    assert result.files and not result.passed


def test_a_design_uses_its_stream_port_too(tmp_path):
    design, rtl = tiny(STANDALONE), tmp_path / "cut.v"
    rtl.write_text(cut(Target.of(design).verilog(), "s_axis_tvalid", 0))
    failure = accel.verify(design, rtl=rtl, steps=1, output=tmp_path).failure
    assert "in the port checks: s_axis_tready did not rise" in str(failure)
    assert failure.waveform.stat().st_size > 1000


def test_the_worst_case_of_a_standalone_build_says_that_it_is_loaded():
    result = accel.verify(tiny(STANDALONE), steps=1, worst_case=True)
    assert result.passed and "not covered: the built-in image" in str(result), str(result)


def test_a_build_that_learns_fails_if_its_image_says_frozen(tmp_path):
    rtl = tmp_path / "learns.v"
    rtl.write_text(Target.of(tiny(STANDALONE | {"deploy.mode": "learn"})).verilog())
    failure = accel.verify(tiny(STANDALONE), rtl=rtl, steps=1).failure
    assert (failure.value, failure.hardware, failure.model) == ("control.freeze", 0, 1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda made: made.write_bytes(b""),
        lambda made: made.write_bytes(b"simulat0r"),
        lambda made: made.unlink(),
        lambda made: [path.write_bytes(b"") for path in made.parent.iterdir()],
    ],
)
def test_a_damaged_simulator_build_is_made_again(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCEL_CACHE", str(tmp_path))
    folders = []

    def build(folder):
        folders.append(sorted(path.name for path in folder.iterdir()))
        (folder / "sim").write_bytes((folder / "source").read_bytes())

    def made():
        return builds.cached_build("Building", {"source": "simulator"}, 0, build, "sim")

    assert made() == made() and len(folders) == 1
    damage(made())
    assert made().read_bytes() == b"simulator" and folders == [["source"]] * 2
