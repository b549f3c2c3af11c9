"""The activation units, on every input."""

from dataclasses import replace

import pytest

from accel.hw.build import Build
from accel.hw.emit.verilog import emit_verilog
from accel.isa.format import Format
from sim.activations import activation_modules, check_activations
from sim.scenarios import workbench
from sim.slices import sliced

QUICK = [Format(8, 3), Format(14, 12, 4)]
# Each word length with its default fraction, and each fraction with a word that spans the table.
LONG = [Format(bits, min(bits * 3 // 4, bits - 4)) for bits in range(8, 19)]
LONG += [Format(min(fraction + 5, 18), fraction) for fraction in range(3, 17)]
LONG += [Format(8, 6), Format(12, 8)]
LONG = [format for format in dict.fromkeys(LONG) if format not in QUICK]


@pytest.mark.parametrize("format", sliced(QUICK + LONG, len(QUICK)), ids=str)
def test_every_input_is_exact_monotone_and_within_its_bound(format, tmp_path, record_property):
    machine = replace(workbench(1, 24).program.machine, format=format, rest_action=(0,))
    verilog = emit_verilog(Build(machine=machine))
    modules = activation_modules(verilog)
    assert modules
    # The lanes' unit and the scalar unit's are one component.
    for module in modules if format in QUICK else modules[:1]:
        record_property("error_lsb", check_activations(verilog, module, format, tmp_path))
