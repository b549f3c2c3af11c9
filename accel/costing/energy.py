"""Energy from the hardware's counters: an estimate for an ASIC, never for an FPGA."""

from collections.abc import Mapping
from dataclasses import dataclass

from accel.costing.structure import flip_flops, instruction_bits, table_word_bits
from accel.costing.table import EnergyTable, scale
from accel.isa.machine import Machine

Counts = Mapping[str, float]

LOGIC_PARTS = ("arithmetic", "activation", "registers", "control", "clock")


@dataclass(frozen=True)
class Energy:
    parts_pj: dict[str, float]
    """The dynamic energy, by where it is spent."""
    static_pj: float
    """Leakage while the counted cycles last."""

    @property
    def dynamic_pj(self) -> float:
        return sum(self.parts_pj.values())

    @property
    def logic_pj(self) -> float:
        """The dynamic energy outside the memories."""
        return sum(self.parts_pj[part] for part in LOGIC_PARTS)

    @property
    def total_pj(self) -> float:
        return self.dynamic_pj + self.static_pj


class EnergyModel:
    """Prices each counter's events on ``machine``. Energy is linear in the counts."""

    def __init__(self, table: EnergyTable, machine: Machine, clock_mhz: float) -> None:
        self.clock_mhz = clock_mhz
        logic, format = table.logic, machine.format
        word, wide = format.word_bits, format.word_bits + format.frac_bits
        multiply, add = (
            scale(logic.multiply_pj, word),
            scale(logic.add_pj, machine.accumulator_bits),
        )
        register, fetched = logic.register_pj_per_bit, instruction_bits(machine)

        def access(bits: int, rows: int) -> float:
            memory = table.memory
            return scale(memory.access_pj, bits * rows / 8) * bits / memory.access_bits

        weight, vector = access(word, machine.weight_rows), access(word, machine.vector_rows)
        kept, scalar = access(wide, machine.sum_rows), access(word, machine.scalar_words)
        self.event_pj: dict[str, dict[str, float]] = {
            "arithmetic": {"mac": multiply + add, "mul": multiply, "add": add},
            "activation": {
                "activation": scale(logic.multiply_pj, format.table_offset_bits)
                + 2 * scale(logic.add_pj, word)
                + access(table_word_bits(machine), 1 << format.table_index_bits)
            },
            "registers": dict.fromkeys(("mac", "mul", "add"), register * 6 * word),
            "control": {"beats": register * fetched},
            "clock": {"cycles": logic.clock_pj_per_bit * flip_flops(machine)},
            "weight memory": {"weight_reads": weight, "weight_writes": weight},
            "working memory": {
                "vector_reads": vector,
                "vector_writes": vector,
                "sum_reads": kept,
                "sum_writes": kept,
                "scalar_reads": scalar,
                "scalar_writes": 3 * scalar,
            },
            "instruction fetch": {"instructions": access(fetched, machine.program_words)},
        }
        """For each part, the energy of one count of each counter."""
        bits = machine.lanes * word * machine.weight_rows
        leakage = table.leakage
        self.static_mw = 1e-6 * (
            leakage.logic_nw_per_flip_flop * flip_flops(machine) + leakage.memory_nw_per_bit * bits
        )

    def energy(self, counts: Counts) -> Energy:
        """Return the energy of ``counts``: the hardware's counters, or a program's prediction."""
        parts = {
            part: sum(counts[counter] * each_pj for counter, each_pj in events.items())
            for part, events in self.event_pj.items()
        }
        return Energy(parts, 1e3 * self.static_mw * counts["cycles"] / self.clock_mhz)
