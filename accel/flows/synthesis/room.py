"""How large a memory of samples fits a chip, beside the rest of a design."""

from bisect import bisect
from dataclasses import replace

from accel.compiler import Program
from accel.design import Design, algorithm_of
from accel.flows.synthesis.chips import Chip
from accel.flows.synthesis.estimate import count_parts
from accel.isa.codes import Space

# Block RAMs come in multiples of this many rows.
_GRAIN_SLOTS = 512


def most_slots(design: Design, program: Program, chip: Chip, share: float = 1.0) -> int:
    """Return the design's own slots, or as many fewer as fit ``share`` of the block RAMs."""
    tables = [each for each in program.kernel.buffers if each.space == Space.TABLE]
    own, fields = max(each.length for each in tables), sum(each.columns for each in tables)

    def brams(slots: int) -> int:
        machine = replace(program.machine, table_words=slots * fields)
        return count_parts(design, replace(program, machine=machine), chip).brams

    most = share * chip.capacity.brams
    if count_parts(design, program, chip).brams <= most:
        return own
    return _GRAIN_SLOTS * bisect(range(_GRAIN_SLOTS, own, _GRAIN_SLOTS), most, key=brams)


def memory_shortage(design: Design, program: Program, chip: Chip) -> str | None:
    """Say what would fit, if the design has a memory of samples that does not."""
    key = algorithm_of(design).memory_key
    if key is None or (needed := count_parts(design, program, chip).brams) <= chip.capacity.brams:
        return None
    remedy = "none fits beside these networks: shrink them, or choose a larger budget.target"
    if slots := most_slots(design, program, chip):
        remedy = f"{key} = {slots} would fit"
    return (
        f"with its {key} the design needs {needed:,} block RAMs, but {chip.name} has "
        f"{chip.capacity.brams:,}; {remedy}"
    )
