"""``accel train`` on one core and on two, and its peak memory against the number of steps.

Run ``python -m bench.learning_speed`` on an otherwise idle machine.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import accel

# Not getrusage, whose peak a child inherits from its parent.
PEAK = """
import accel
accel.train(accel.load_design("cartpole", {{"training.steps": {steps}}}), 1)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def main():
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
