"""``accel train`` on one core and on two, and its peak memory against the number of steps.

Run ``python -m bench.learning_speed`` on an otherwise idle machine.
"""

import subprocess
import sys
import time
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numba
import numpy as np
from gymnasium.spaces import Box

import accel
from accel.design.load import build_design
from accel.model import Model
from accel.model.interpreter import run_step
from accel.training.rollout import Rollout
from accel.training.warm import learning_kernel

# Not getrusage, whose peak a child inherits from its parent.
PEAK = """
import accel
accel.train(accel.load_design("cartpole", {{"training.steps": {steps}}}), 1)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


class Still(gymnasium.Env):
    observation_space, action_space = Box(-1, 1, (4,)), Box(-1, 1, (1,))
    observation = np.full(4, 0.5, np.float32)

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, -1.0, False, False, {}


@numba.njit
def model_alone(arrays, steps):
    state, action = np.full(4, 0.5), np.zeros(1)
    for _ in range(steps):
        run_step(arrays.code, arrays.memory, arrays.registers, arrays.table, state, -1.0, 0, action)


def overhead(steps=20_000):
    """Print the CPU time of a learning step on a plant in Python, less the plant's and model's."""
    keys = {"plant.name": f"{__file__}:Still", "plant.state_scale": 1.0}
    rollout = Rollout.of(build_design({}, keys, "still", Path()))
    model, peaks = (Model(learning_kernel(rollout.design)) for _ in range(2))
    plant = Still()
    works = (
        lambda: rollout.learn(model, 0, steps, peaks=peaks),
        lambda: [plant.step(0) and None for _ in range(steps)],
        lambda: model_alone(model.arrays, steps),
    )
    times = [
        [timeit.timeit(work, timer=time.process_time, number=1) for work in works] for _ in range(9)
    ]
    whole, plants, models = 1e6 * np.min(times, axis=0) / steps
    print(f"µs a step: {whole:.2f}, of which the plant {plants:.2f} and the model {models:.2f}")
    print(f"That leaves {whole - plants - models:.2f}.\n")


def main():
    overhead()
    print("plant             1 core (steps/s)    2 cores  ratio")
    with TemporaryDirectory() as folder:
        for plant, seeds in (("cartpole", 8), ("gym:CartPole-v1", 4)):
            design = accel.init(Path(folder, "design.toml"), plant, force=True)
            one, two = (
                max(accel.train(design, seeds, jobs=jobs).steps_per_second for _ in range(3))
                for jobs in (1, 2)
            )
            print(f"{plant:17} {one:16,.0f} {two:10,.0f} {two / one:6.2f}")

    print("\n      steps  peak memory (MB)")
    for steps in (10**5, 10**6, 10**7):
        kilobytes = subprocess.check_output([sys.executable, "-c", PEAK.format(steps=steps)])
        print(f"{steps:11,} {int(kilobytes) / 1024:17.1f}")


if __name__ == "__main__":
    main()
