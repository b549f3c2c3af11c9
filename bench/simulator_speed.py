"""Steps a second of ``accel verify`` on each simulator: driver, bus, model and scoreboard included.

Run ``python -m bench.simulator_speed``. Time is CPU time, of this process and the simulator's.
Building, starting and loading are left out, by taking the difference of two runs.
"""

import os

import accel
from accel.support.tools import find_tool

# Steps for Icarus; the others get more, to run about as long. Each is enough for the periodic
# reading back of the memories to take its share under every simulator.
DESIGNS = {"cartpole": 100, "designs/medium.toml": 12, "designs/large.toml": 12}
FACTORS = {"icarus": 1, "verilator": 3, "compiled": 150}


def cpu_seconds(design, sim, steps):
    before = sum(os.times()[:4])
    result = accel.verify(design, sim=sim, steps=steps)
    assert result.passed, str(result)
    return sum(os.times()[:4]) - before, result.cycles_measured


def main():
    print("design               simulator   steps/s  core cycles/s  against Icarus")
    for design, steps in DESIGNS.items():
        rates = {}
        for sim, factor in FACTORS.items():
            if sim == "verilator" and not find_tool(sim):
                continue
            cpu_seconds(design, sim, 1)
            short, long = (cpu_seconds(design, sim, 1 + more) for more in (0, steps * factor))
            seconds, cycles = long[0] - short[0], long[1] - short[1]
            rates[sim] = cycles / seconds
            print(
                f"{design:20} {sim:10} {steps * factor / seconds:8.1f} {rates[sim]:14,.0f} "
                f"{rates[sim] / rates['icarus']:14.1f}×"
            )


if __name__ == "__main__":
    main()
