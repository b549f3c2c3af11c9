"""One new cost point through the Python API, beside zigzag-dse, in CPU time.

Run ``make bench-cost``, or ``python -m bench.cost_speed PYTHON`` with a Python that has zigzag-dse.
Ours is a whole learning step; zigzag's is one forward pass of the 5-6-1 critic.
"""

import json
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import accel
from accel.design import with_settings

# No two points of a sweep are alike. In the first, neighbours share a kernel or a schedule.
SWEEPS = {
    "12 word lengths × 8 lane counts": [
        {"hardware.word_bits": bits, "hardware.frac_bits": bits - 5, "hardware.lanes": lanes}
        for bits, lanes in product(range(16, 28), (1, 2, 3, 4, 6, 8, 12, 16))
    ],
    "36 sizes of critic": [{"network.critic_hidden": units} for units in range(25, 61)],
}


def seconds_per_point(points):
    """The mean, so that the points which build what others reuse count in full."""
    design = accel.load_design("cartpole")
    accel.cost(with_settings(design, {"network.actor_hidden": 3}), compare=False)
    began = time.process_time()
    for keys in points:
        step = accel.cost(with_settings(design, keys), compare=False).worst
        assert step.cycles > 0 and step.energy_pj > 0
    return (time.process_time() - began) / len(points)


def main():
    ours = {name: seconds_per_point(points) for name, points in SWEEPS.items()}
    compilers = {"numba", "amaranth"} & sys.modules.keys()
    print(f"Compilers imported: {', '.join(compilers) or 'none'}")
    script = Path(__file__).with_name("zigzag_points.py")
    run = subprocess.run([sys.argv[1], "-P", script], stdout=subprocess.PIPE, check=True)
    zigzag = json.loads(run.stdout.splitlines()[-1])
    for name, each in ours.items():
        print(f"accel, {name}: {each * 1e3:.2f} ms")
    for title, theirs in zigzag["seconds"].items():
        ratios = ", ".join(f"{theirs / each:.1f}×" for each in ours.values())
        print(f"zigzag-dse {zigzag['version']}, {title}: {theirs * 1e3:.0f} ms ({ratios})")


if __name__ == "__main__":
    main()
