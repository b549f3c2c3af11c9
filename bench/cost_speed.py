"""One new cost point through the Python API, beside zigzag-dse, in CPU time.

Run ``make bench-cost``, or ``python -m bench.cost_speed PYTHON`` with a Python that has zigzag-dse.
Ours is a whole learning step; zigzag's is one forward pass of the 5-6-1 critic.
"""

import json
import statistics
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import accel
from accel.design import with_settings


def seconds_per_point(name):
    """Every point has another word length or lane count, so no result can be reused."""
    design, times = accel.load_design(name), []
    for word_bits, lanes in product(range(16, 28), (2, 4, 8)):
        began = time.process_time()
        point = with_settings(
            design,
            {
                "hardware.word_bits": word_bits,
                "hardware.frac_bits": word_bits - 5,
                "hardware.lanes": lanes,
            },
        )
        step = accel.cost(point, compare=False).worst
        assert step.cycles > 0 and step.energy_pj > 0
        times.append(time.process_time() - began)
    return statistics.median(times[1:])


def main():
    ours = {name: seconds_per_point(name) for name in ("designs/small.toml", "cartpole")}
    compilers = {"numba", "amaranth"} & sys.modules.keys()
    print(f"Compilers imported, over 12 word lengths: {', '.join(compilers) or 'none'}")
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
