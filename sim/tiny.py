"""The design that the benches run on by default."""

from pathlib import Path

from accel.design import with_settings
from accel.design.load import build_design

SEED = 3
# Three lanes and a weight memory of odd size leave holes in the address map. With one iteration of
# each loop, a step writes each weight once.
TINY = with_settings(
    build_design({}, (), "tiny", Path()),
    {
        "network": {"states": 2, "actions": 2, "actor_hidden": 2, "critic_hidden": 4},
        "hardware": {"lanes": 3, "word_bits": 20, "weight_rows": 19},
        "learning": {
            **{"critic_iterations": 1, "actor_iterations": 1, "actor_rate": 0.1, "noise": 0.8},
            **{"decay_every": 3, "rate_decay": 0.9},
        },
        "actuator": {"low": -0.5, "high": 0.4, "max_change": 0.25, "rest": [0.125, -0.25]},
    },
)
