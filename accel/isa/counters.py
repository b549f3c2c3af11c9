"""The hardware counters. Each is cleared as a step starts."""

COUNTER_BITS = 32

COUNTERS = {
    "cycles": "Clock cycles from start to done",
    "action_latency_cycles": "Clock cycles from start until the action is ready",
    "critic_iterations": "Completed iterations of the critic loop",
    "actor_iterations": "Completed iterations of the actor loop",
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

# Every other counter follows from the program and from which branches were taken.
DATA_COUNTERS = ("saturations", "lost_updates")
