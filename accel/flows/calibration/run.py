"""``accel.calibrate``."""

from pathlib import Path

import tomlkit

from accel.design import Design, DesignSource, algorithm_of, as_design
from accel.flows.calibration.fit import by_part, fit_logic, gate_parts_pj
from accel.flows.calibration.library import Library
from accel.flows.calibration.mapping import map_to_cells
from accel.flows.calibration.measure import Measurement, measure
from accel.flows.calibration.netlist import Netlist
from accel.flows.calibration.result import LEFT_OUT, Calibration, Comparison
from accel.flows.calibration.workloads import on_one_machine, own_workloads, standard_workloads
from accel.flows.costing import EnergyModel, EnergyTable
from accel.flows.costing.energy import LOGIC_PARTS
from accel.flows.costing.structure import flip_flops
from accel.flows.costing.table import Leakage
from accel.support.errors import AccelError, check_seed
from accel.support.files import make_folder, refuse_existing, write_atomically
from accel.support.progress import progress

MAX_LANES = 32


def calibrate(
    design: DesignSource,
    library: str | Path,
    *,
    output: str | Path | None = None,
    seed: int = 0,
    force: bool = False,
) -> Calibration:
    """Map ``design``'s lanes and words to the Liberty file ``library``, and fit an energy table.

    The gates run workloads in lock step with the model. Some make the fit, and the others test it.
    The table is written to the file ``output``, if given, for use as ``energy.table``.
    """
    design, file = as_design(design), None if output is None else Path(output)
    if design.hardware.lanes > MAX_LANES:
        raise AccelError(
            f"calibration maps at most {MAX_LANES} lanes, not {design.hardware.lanes}; lower "
            "hardware.lanes for it, as a table serves any number of lanes"
        )
    check_seed(seed)
    if file:
        refuse_existing(file, force=force)
        make_folder(file.parent)
    cells = Library(Path(library))
    netlist, measurements = run_gates(design, cells, seed)
    machine = measurements[0].workload.target.program.machine
    table = EnergyTable(
        name=cells.name[:200],
        source=(
            f"Fitted by accel calibrate, seed {seed}, to gate-level toggles of a "
            f"{machine.lanes}-lane {machine.format} machine in {cells.path.name} "
            f"(SHA-256 {cells.sha256[:16]}) at {cells.volts:g} V. Left out: {LEFT_OUT}."
        ),
        logic=fit_logic([each for each in measurements if each.workload.use == "fit"], machine),
        leakage=Leakage(
            logic_nw_per_flip_flop=float(f"{netlist.leakage_nw / flip_flops(machine):.4g}"),
            memory_nw_per_bit=0.0,
        ),
    )
    if file:
        write_atomically(file, tomlkit.dumps(table.model_dump(exclude_none=True)))
    return Calibration(
        design=design.name,
        library=cells.name,
        seed=seed,
        machine=machine,
        cells=netlist.cells,
        flip_flops=netlist.flip_flops,
        clock_gates=len(netlist.pulse_pj),
        idle_cycle_pj=measurements[0].idle_cycle_pj,
        area={part: area for part, area in by_part(netlist.area).items() if area},
        leakage_mw=1e-6 * netlist.leakage_nw,
        table=table,
        file=file,
        workloads=[compare(each, table) for each in measurements],
    )


def run_gates(design: Design, library: Library, seed: int) -> tuple[Netlist, list[Measurement]]:
    """Map one machine with ``design``'s lanes and words, and run every workload on it."""
    workloads = on_one_machine(standard_workloads(design, seed) + own_workloads(design, seed))
    netlist = map_to_cells(workloads[0].target.build, library)
    measurements = []
    with progress("Simulating the gates", len(workloads)) as advance:
        for number, workload in enumerate(workloads):
            measurements.append(measure(netlist, workload, seed + number))
            advance(1)
    return netlist, measurements


def compare(measurement: Measurement, table: EnergyTable) -> Comparison:
    """Set the gates' energy beside what ``table`` makes of their counters."""
    workload, steps = measurement.workload, measurement.steps
    target = workload.target
    model = EnergyModel(table, target.program.machine).energy(measurement.counts)
    return Comparison(
        name=target.design.name,
        schedule=algorithm_of(target.design).variant,
        use=workload.use,
        steps=steps,
        cycles=measurement.activity.cycles / steps,
        gates_pj={part: pj / steps for part, pj in gate_parts_pj(measurement.activity).items()},
        model_pj={part: model.parts_pj[part] / steps for part in LOGIC_PARTS},
    )
