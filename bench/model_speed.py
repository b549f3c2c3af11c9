"""The fixed-point model against ``golden/``, on one worst-case step of each benchmark shape.

Run ``python -m bench.model_speed``. The baseline is the faster of golden's two schedules.
"""

import time
import timeit
from functools import partial

import numpy as np

from accel.algorithms.adhdp.twin import golden_twin
from accel.design import load_design
from accel.kernels import build_kernel
from accel.model import Model

STABLE = {"learning.critic_rate": 2e-4, "learning.actor_rate": 2e-4}
NEVER_MET = {"critic_threshold": -1.0, "actor_threshold": -1.0}


def seconds_per_call(call, calls):
    call()
    return min(timeit.repeat(call, timer=time.process_time, number=calls, repeat=7)) / calls


def main():
    print("design  golden (µs)  model (µs)  ratio")
    for name, calls in (("small", 2000), ("medium", 1000), ("large", 200), ("huge", 30)):
        design = load_design(f"designs/{name}.toml", STABLE)
        state = np.random.default_rng(0).uniform(-1, 1, design.network.states)
        model = Model(build_kernel(design), worst_case=True)
        twins = [golden_twin(design, model, virtual=each, **NEVER_MET) for each in (False, True)]
        golden = min(seconds_per_call(partial(twin.step, state, -0.1), 5) for twin in twins)
        ours = seconds_per_call(partial(model.step, state, -0.1), calls)
        print(f"{name:7} {golden * 1e6:11.0f} {ours * 1e6:11.1f} {golden / ours:6.1f}")


if __name__ == "__main__":
    main()
