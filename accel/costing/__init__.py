"""What a step costs: operations, cycles, energy and power. No simulator is needed."""

from accel.costing.energy import Energy, EnergyModel
from accel.costing.estimate import Cost, cost
from accel.costing.step import StepCost
from accel.costing.table import EnergyTable, load_table

__all__ = ["Cost", "Energy", "EnergyModel", "EnergyTable", "StepCost", "cost", "load_table"]
