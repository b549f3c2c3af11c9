"""Random designs, random programs and saturation, on Icarus under cocotb."""

import pytest

from accel.flows.bundle.target import Target
from accel.flows.regression.extremes import DIRECTIONS, SATURATION_PATHS
from accel.flows.verification.simulators import open_bus
from sim import scenarios
from sim.random_designs import design_of, random_settings
from sim.slices import sliced

# Lanes and word bits: one and two cycles of the reduction tree, and both ends of the word range.
WORKBENCHES = [(3, 12), (9, 28), (1, 8), (8, 24), (4, 17)]
# The named loops of each, and how deep they can nest.
LOOPS = [(3, 3), (2, 2), (8, 4), (2, 1), (5, 3)]


@pytest.mark.parametrize("seed", sliced(range(200), quick=1))
def test_random_design(seed, cover):
    settings = random_settings(seed)
    print(*(f"--set '{key}={value}'".lower() for key, value in settings.items()))
    target = Target.of(design_of(settings), seed)
    with open_bus(target.verilog(), target.top) as bus:
        cover(scenarios.learning(bus, target, seed))


@pytest.mark.parametrize("batch", sliced(range(40), quick=1))
def test_random_programs(batch, cover):
    at = batch % len(WORKBENCHES)
    host = scenarios.workbench(*WORKBENCHES[at], *LOOPS[at])
    with open_bus(host.verilog(), host.top) as bus:
        for seed in range(3 * batch, 3 * batch + 3):
            cover(scenarios.program(bus, host, seed))


@pytest.mark.parametrize(("lanes", "word_bits"), sliced(WORKBENCHES, quick=1))
def test_extremes_saturate_and_are_counted(lanes, word_bits, cover):
    host = scenarios.workbench(lanes, word_bits)
    with open_bus(host.verilog(), host.top) as bus:
        for path in SATURATION_PATHS:
            for direction in DIRECTIONS:
                cover(scenarios.saturation(bus, host, path, direction))


@pytest.mark.parametrize("scenario", scenarios.DIRECTED)
def test_directed(scenario):
    host = scenarios.workbench(*WORKBENCHES[0])
    with open_bus(host.verilog(), host.top) as bus:
        scenario(bus, host)


@pytest.mark.parametrize("seed", sliced(range(10), quick=1))
def test_damage_that_the_rules_allow_runs_alike(seed):
    host = scenarios.workbench(*WORKBENCHES[0])
    with open_bus(host.verilog(), host.top) as bus:
        scenarios.damaged_programs(bus, host, seed, count=3 if seed == 0 else 12)
