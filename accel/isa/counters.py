"""The hardware counters. Each is cleared as a step starts."""

from collections.abc import Sequence

from accel.isa.machine import Machine

COUNTER_BITS = 32

_COUNTERS = {
    "cycles": "Clock cycles from start to done",
    "action_latency_cycles": "Clock cycles from start until the action is ready",
    "mac": "Products added to a sum",
    "mul": "Products that stand alone",
    "add": "Additions without a product",
    "activation": "Evaluations of an activation function",
    "weight_reads": "Words read from weight memory",
    "weight_writes": "Words written to weight memory",
    "vector_reads": "Words read from vector and activation memory",
    "vector_writes": "Words written to vector and activation memory",
    "sum_reads": "Unrounded sums read",
    "sum_writes": "Unrounded sums written",
    "scalar_reads": "Words read from scalar memory",
    "scalar_writes": "Words written to scalar memory",
    "instructions": "Instructions executed",
    "beats": "Cycles in which the pipeline took work",
    "saturations": "Results that did not fit a word",
    "lost_updates": "Weight updates that were not zero, yet below half a least significant bit",
}
TABLE_COUNTERS = {
    "table_reads": "Words fetched from table memory",
    "table_writes": "Words stored in table memory",
}
# A lean build keeps these, and its loops' counters.
_BASIC = ("cycles", "action_latency_cycles", "saturations")

# Every other counter follows from the program and from which branches were taken.
DATA_COUNTERS = ("saturations", "lost_updates")


def counters(loops: Sequence[str], machine: Machine | None = None) -> dict[str, str]:
    """Return the meaning of each thing to count on ``machine``, for loops of these names."""
    fixed = list(_COUNTERS.items())
    laps = [(f"{loop}_iterations", f"Completed iterations of the {loop} loop") for loop in loops]
    tables = TABLE_COUNTERS if machine and machine.table_words else {}
    # What not every build has comes last, so that the others keep their addresses.
    return dict([*fixed[:2], *laps[:2], *fixed[2:], *laps[2:]]) | tables


def built_counters(loops: Sequence[str], machine: Machine | None = None) -> list[str]:
    """Return those that ``machine`` has in hardware, in the order of their addresses."""
    diagnostic = (_COUNTERS | TABLE_COUNTERS).keys() - _BASIC if machine and machine.lean else ()
    return [name for name in counters(loops, machine) if name not in diagnostic]
