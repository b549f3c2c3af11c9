"""The accelerator inside an Amaranth design, with no Verilog in between."""

import numpy as np
import pytest
from amaranth import ClockDomain, DomainRenamer, Module
from amaranth.back import rtlil
from amaranth.sim import Simulator

import accel
from accel.flows.bundle.target import Target
from accel.isa.codes import Flag
from tests.bundles import STANDALONE, tiny

pytestmark = pytest.mark.filterwarnings("error")


def test_it_runs_on_its_parents_clock_and_reset():
    design, m = tiny(STANDALONE), Module()
    m.domains.sync = sync = ClockDomain()
    m.submodules.controller = chip = accel.component(design, seed=4)
    model = Target.of(design, 4).shipment().model()
    format, state, found = model.kernel.format, [0.5, -0.75], []

    async def bench(sim):
        words = format.to_words([*state, 0]).astype("<i4")
        sim.set(chip.s_axis_tdata, int.from_bytes(words.tobytes(), "little"))
        sim.set(chip.s_axis_tvalid, 1)
        await sim.tick().until(chip.m_axis_tvalid)
        found.append(sim.get(chip.action.as_signed()))
        sim.set(sync.rst, 1)
        found.append(sim.get(chip.action.as_signed()))

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run_until(1000e-8)
    action = model.step(state, 0.0, Flag.FIRST | Flag.FROZEN)
    assert found == format.to_words(np.append(action, 0.25)).tolist() and found[0] != found[1]


def test_two_share_a_design_with_a_clock_each():
    m = Module()
    m.domains.fast = fast = ClockDomain(reset_less=True)
    m.submodules.one = one = accel.component(tiny())
    m.submodules.other = other = DomainRenamer("fast")(accel.component(tiny()))
    netlist = rtlil.convert(m, ports=[fast.clk, one.action, other.action], emit_src=False)
    top = netlist[: netlist.index("\nend\n")]
    assert "connect \\fast_clk \\fast_clk" in top and "connect \\clk \\clk" in top
