"""Energy from the hardware's counters: an estimate for an ASIC, never for an FPGA."""

from collections.abc import Mapping
from dataclasses import dataclass

from accel.flows.costing.structure import (
    Ram,
    clocked_bits,
    flip_flops,
    idle_bits,
    memories,
    operation_register_bits,
)
from accel.flows.costing.table import EnergyTable, Logic, Memory, scale
from accel.isa.codes import Space
from accel.isa.datapath import MEMORIES
from accel.isa.machine import Machine

Prices = dict[str, dict[str, float]]
"""For each part of the chip, the picojoules of one count of each counter."""

LOGIC_PARTS = ("multipliers", "adders", "activation", "registers", "control", "clock")
_PARTS = {Space.WEIGHT: "weight memory", Space.TABLE: "table memory"}


@dataclass(frozen=True)
class Energy:
    parts_pj: dict[str, float]
    """Dynamic energy, by where it is spent."""

    @property
    def dynamic_pj(self) -> float:
        return sum(self.parts_pj.values())

    @property
    def logic_pj(self) -> float:
        """The part outside the memories."""
        return sum(self.parts_pj[part] for part in LOGIC_PARTS)


class EnergyModel:
    """Prices each counter's events on ``machine``. Energy is linear in the counts."""

    def __init__(self, table: EnergyTable, machine: Machine) -> None:
        rams, leakage = memories(machine), table.leakage
        self.event_pj = logic_prices(table.logic, machine)
        self.idle_cycle_pj = table.logic.clock_pj_per_bit * idle_bits(machine)
        if table.memory:
            self.event_pj |= _memory_prices(table.memory, rams, machine)
        stored_bits = sum(ram.width_bits * ram.rows * ram.copies for ram in rams.values())
        self.static_mw = 1e-6 * (
            leakage.logic_nw_per_flip_flop * flip_flops(machine)
            + leakage.memory_nw_per_bit * stored_bits
        )

    def energy(self, counts: Mapping[str, float]) -> Energy:
        """Return the energy of ``counts``: the hardware's counters, or a program's prediction."""
        return Energy(
            {
                part: sum(counts[counter] * each_pj for counter, each_pj in prices.items())
                for part, prices in self.event_pj.items()
            }
        )


def logic_prices(logic: Logic, machine: Machine) -> Prices:
    factor_bits = machine.format.operand_bits
    registers_pj = logic.register_pj_per_bit * operation_register_bits(machine)
    return {
        "multipliers": dict.fromkeys(("mac", "mul"), scale(logic.multiply_pj, factor_bits)),
        "adders": dict.fromkeys(("mac", "add"), scale(logic.add_pj, machine.accumulator_bits)),
        "activation": {"activation": scale(logic.activation_pj, factor_bits)},
        "registers": dict.fromkeys(("mac", "mul", "add"), registers_pj),
        "control": {"beats": logic.beat_pj, "instructions": logic.instruction_pj},
        "clock": {key: logic.clock_pj_per_bit * n for key, n in clocked_bits(machine).items()},
    }


def _memory_prices(memory: Memory, rams: Mapping[str, Ram], machine: Machine) -> Prices:
    word_pj = {
        name: scale(memory.access_pj, width * rows / 8) * width / memory.access_bits
        for name, (width, rows, _) in rams.items()
    }
    prices: Prices = {}
    for space, each in MEMORIES.items():
        if space.name.lower() not in rams:
            continue
        part = prices.setdefault(_PARTS.get(space, "working memory"), {})
        # Memories that share a counter are priced as the first of them.
        part.setdefault(f"{each.counter}_reads", word_pj[space.name.lower()])
        # A memory with several read ports is several copies, and a write goes to each.
        copies = len(machine.ports(space))
        part.setdefault(f"{each.counter}_writes", copies * word_pj[space.name.lower()])
    return prices | {
        "activation tables": {"activation": word_pj["tanh"]},
        "instruction fetch": {"instructions": word_pj["program"]},
    }
