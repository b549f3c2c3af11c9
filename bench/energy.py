"""The energy model against gates, and the schedules' energy ratios.

    python -m bench.energy [LIBERTY_FILE]

The table is fitted on the medium design's machine, and then tried on other lanes and word lengths.
"""

import sys
from dataclasses import replace
from pathlib import Path

import accel
from accel.flows.bundle.target import Target
from accel.flows.calibration.fit import by_part
from accel.flows.calibration.library import Library
from accel.flows.calibration.mapping import map_to_cells
from accel.flows.calibration.measure import measure
from accel.flows.calibration.run import compare, run_gates
from accel.flows.calibration.workloads import Workload
from accel.flows.costing import EnergyModel, load_table
from accel.support.sheet import Sheet

DESIGNS = Path(__file__).parent.parent / "designs"
LIBRARY = "/usr/share/qflow/tech/osu018/osu018_stdcells.lib"
# The model's terms were chosen while looking at seeds 0, 100 and 200.
SEED = 300
# Lanes, and the bits of a word, its fraction and an operand.
OTHER_MACHINES = ((4, 24, 18, 24), (2, 16, 12, 16))
SMALLEST_SRAM_BYTES = 8192


def priced(step, table, weight_bytes=0):
    machine = step.program.machine
    rows = max(machine.weight_rows, weight_bytes * 8 // machine.format.word_bits)
    return (
        EnergyModel(load_table(table), replace(machine, weight_rows=rows))
        .energy(step.counts)
        .dynamic_pj
    )


def as_shipped(calibration, library):
    """The fit's machine is roomy. This is medium's own lean one, with register files."""
    target = Target.of(accel.load_design(DESIGNS / "medium.toml"), SEED, worst_case=True)
    netlist = map_to_cells(target.build, library)
    found = measure(netlist, Workload(target, "own", 3), SEED)
    step, register = compare(found, calibration.table), library.clock_gate[0]
    ungated_pj = 2 * register.pin_pj(register.clock_pin) * netlist.flip_flops
    return (
        f"Medium's own machine: {netlist.cells:,} cells, {netlist.flip_flops:,} flip-flops and "
        f"{len(netlist.pulse_pj)} clock gates. The model errs by {step.error:+.1%}, and its clock "
        f"by {step.model_pj['clock'] / step.gates_pj['clock'] - 1:+.1%}. The clock costs "
        f"{step.gates_pj['clock'] / step.cycles / ungated_pj:.0%} of an ungated one in a step, and "
        f"{found.idle_cycle_pj / ungated_pj:.1%} between steps.\nArea: {by_part(netlist.area)}"
    )


def ratios():
    rows = []
    for name in ("small", "medium", "large", "huge"):
        steps = accel.cost(DESIGNS / f"{name}.toml").schedules
        pair = steps["conventional"], steps["hoisted"]
        figures = [
            [step.energy_pj for step in pair],
            [step.energy_pj + step.static_pj for step in pair],
            [step.energy.logic_pj for step in pair],
            [priced(step, "7nm") for step in pair],
            [priced(step, "45nm", SMALLEST_SRAM_BYTES) for step in pair],
            [step.counts["mac"] + step.counts["mul"] for step in pair],
            [step.cycles for step in pair],
        ]
        nanojoules = [step.energy_pj / 1e3 for step in steps.values()]
        rows.append([name, *nanojoules, *(slow / fast for slow, fast in figures)])
    header = ["design", "conventional, nJ", "virtual, nJ", "hoisted, nJ", "ratio", "with leakage"]
    header += ["logic", "7 nm", "8 KB banks", "products", "cycles"]
    return Sheet("A worst-case step at 45 nm, and conventional over hoisted", header, rows)


def transfer(calibration, library):
    rows = []
    for sizes in OTHER_MACHINES:
        hardware = dict(
            zip(("lanes", "word_bits", "frac_bits", "operand_bits"), sizes, strict=True)
        )
        design = accel.load_design(DESIGNS / "medium.toml", {"hardware": hardware})
        measurements = run_gates(design, library, SEED)[1]
        moved = replace(
            calibration, workloads=[compare(each, calibration.table) for each in measurements]
        )
        errors = (*moved.errors(), *moved.errors("switching_error"))
        rows.append([*sizes, *(100 * error for error in errors)])
    header = [
        "lanes",
        "word",
        "fraction",
        "operand",
        "mean, %",
        "worst, %",
        "mean, no clock",
        "worst, no clock",
    ]
    return Sheet("The same table on other machines: error on held-out workloads", header, rows)


def main():
    path = Path(sys.argv[1] if len(sys.argv) > 1 else LIBRARY)
    print(ratios().text(), end="\n\n", flush=True)
    calibration = accel.calibrate(DESIGNS / "medium.toml", path, seed=SEED)
    print(calibration.sheet().text(), *calibration.summary(), sep="\n")
    print(f"Area by part: {calibration.area}\n{calibration.table.logic}\n", flush=True)
    print(as_shipped(calibration, Library(path)), end="\n\n", flush=True)
    print(transfer(calibration, Library(path)).text())


if __name__ == "__main__":
    main()
