"""Fitting each coefficient of a table to the energy of the blocks that it stands for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import nnls

from accel.flows.calibration.gates import Activity
from accel.flows.calibration.measure import Measurement
from accel.flows.calibration.netlist import CLOCK_GATE, REGISTERS
from accel.flows.costing.energy import LOGIC_PARTS, logic_prices
from accel.flows.costing.table import Logic
from accel.isa.machine import Machine

_COEFFICIENTS = {
    "multipliers": ("multiply_pj",),
    "adders": ("add_pj",),
    "activation": ("activation_pj",),
    "registers": ("register_pj_per_bit",),
    "control": ("beat_pj", "instruction_pj"),
    "clock": ("clock_pj_per_bit",),
}


def part_of(block: str) -> str:
    """Return which of ``LOGIC_PARTS`` a block of the netlist belongs to."""
    if block == CLOCK_GATE:
        return "clock"
    if ".activation" in block:
        return "activation"
    if not block.startswith(("core.lane_", "core.scalar_unit")):
        return "control"
    if block.endswith(REGISTERS):
        return "registers"
    # What is left of a lane is its multiplier and the choice of operands; of the scalar unit,
    # mostly the reduction tree.
    return "multipliers" if ".lane_" in block and ".accumulator" not in block else "adders"


def by_part(amounts: Mapping[str, float]) -> dict[str, float]:
    """Sum ``amounts``, given by block, into ``LOGIC_PARTS``."""
    parts = dict.fromkeys(LOGIC_PARTS, 0.0)
    for block, amount in amounts.items():
        parts[part_of(block)] += amount
    return parts


def gate_parts_pj(activity: Activity) -> dict[str, float]:
    return by_part(activity.switching_pj) | {"clock": activity.clock_pj}


def fit_logic(measurements: Sequence[Measurement], machine: Machine) -> Logic:
    """Return the coefficients, none negative, with the least squared relative error by part."""
    totals = np.array([each.activity.logic_pj for each in measurements])
    fitted: dict[str, float] = defaultdict(float)
    for part, own in _COEFFICIENTS.items():
        # A new instruction switches operands and modes in every part, and the table has one price.
        homes = dict.fromkeys(own, part) | {"instruction_pj": "control"}
        # The model is linear, so its answer for a coefficient of 1 is that coefficient's column.
        units = [logic_prices(_logic({key: 1.0}, machine), machine)[homes[key]] for key in homes]
        columns = np.array(
            [
                [sum(each.counts[name] * pj for name, pj in prices.items()) for prices in units]
                for each in measurements
            ]
        )
        energies = np.array([gate_parts_pj(each.activity)[part] for each in measurements])
        solution = nnls(columns / totals[:, None], energies / totals)[0]
        for key, value in zip(homes, solution.tolist(), strict=True):
            fitted[key] += value
    return _logic(fitted, machine)


def _logic(values: Mapping[str, float], machine: Machine) -> Logic:
    """One netlist has one width. Multipliers are taken to scale as its square, adders as itself."""
    factor, wide = machine.format.operand_bits, machine.accumulator_bits
    curves = {"multiply_pj": (factor, 2), "add_pj": (wide, 1), "activation_pj": (factor, 2)}
    entries: dict[str, object] = {}
    for key in Logic.model_fields:
        entries[key] = value = float(f"{values.get(key, 0.0):.4g}")
        if key in curves:
            bits, power = curves[key]
            entries[key] = {str(bits): value, str(2 * bits): value * 2**power}
    return Logic.model_validate(entries)
