"""The maglev held by the Verilog alone: 12-bit counts in and out, and nothing on the bus.

Run ``make own-loop``, or ``python -m bench.own_loop [--seeds A:B]``. It prints a Markdown table
for docs/converters.md. No setting was chosen on the default seeds.
"""

import argparse
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

import accel
from accel.design import with_settings
from accel.flows.bundle.target import Target
from accel.flows.verification.simulators import open_bus
from bench.adapting import trained
from bench.learning import header, row
from examples.maglev import Maglev
from tests.loops import ModelLoop, init_maglev

FOLDER = Path(__file__).parent.parent / "build" / "own-loop"
# A slow clock leaves the simulator fewer idle cycles between samples.
KEYS = {"interface.standalone": True, "budget.clock_mhz": 1.0, "training.score_episodes": 2}
KEYS |= {"hardware.word_bits": 24, "hardware.operand_bits": 18}
HEAVIER = 1.5
BEFORE_STEPS, ALLOWED_STEPS, AFTER_STEPS = 2000, 30_000, 5000


class Held(NamedTuple):
    falls: int
    cost_before: float
    cost_after: float
    """Means over the steps before the change, and over the last ones."""
    error_mm: float
    """The r.m.s. over the last ones."""


@contextmanager
def on_model(target):
    chip = ModelLoop(target.shipment())
    yield chip.step, chip


@contextmanager
def on_rtl(target):
    """Only the clock, ``enable`` and ``sensor`` are driven. Each count must be the model's."""
    chip, period = ModelLoop(target.shipment()), target.build.stream.period_cycles
    with open_bus(target.verilog(), target.top, "compiled") as pins:

        def step(levels, first):
            inputs = {"enable": 1, "sensor": chip.sensors.to_pins(levels)}
            assert pins.tick(inputs, period, "sampled")["sampled"]
            seen = pins.tick({}, period, "actuator_valid")
            assert seen["actuator_valid"] and not (seen["overrun"] or seen["fault"])
            counts = chip.actuators.from_pins(seen["actuator"])
            assert (counts == chip.step(levels, first)).all()
            return counts

        yield step, chip


def hold(opened, seed, steps=(BEFORE_STEPS, ALLOWED_STEPS, AFTER_STEPS)):
    """A ball that is lost is put back, once the sensors have shown that."""
    plant, costs, errors, falls = Maglev(), [], [], 0
    observation, _ = plant.reset(seed=seed)
    with opened as (step, chip):
        for at in range(sum(steps)):
            plant.mass = 1.0 if at < steps[0] else HEAVIER
            levels = step(chip.sensors.nearest_levels(observation), at == 0)
            observation, reward, lost, *_ = plant.step(chip.actuators.values(levels))
            costs.append(1 - reward)
            errors.append(1e3 * observation[0])
            if lost:
                step(chip.sensors.nearest_levels(observation), False)
                observation, falls = plant.reset()[0], falls + 1
    error_mm = np.sqrt(np.mean(np.square(errors[-steps[2] :])))
    return Held(falls, np.mean(costs[: steps[0]]), np.mean(costs[-steps[2] :]), error_mm)


def designed(folder, keys=None):
    if not (folder / "maglev.toml").exists():
        init_maglev(folder, KEYS | (keys or {}))
    return accel.load_design(folder / "maglev.toml")


def shipped(design, seed, mode):
    """Return the chip that ``accel generate`` makes of that seed's checkpoint."""
    checkpoint = trained(design, seed)
    return Target.of(with_settings(design, {"deploy.mode": mode}), seed, checkpoint=checkpoint)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="7100:7110")
    seeds = range(*map(int, parser.parse_args().seeds.split(":")))
    design, heavy = designed(FOLDER), designed(FOLDER / "heavy", {"plant.options.mass": HEAVIER})
    untrained = with_settings(design, {"deploy.mode": "frozen"})
    runs = {"adapting": [], "frozen": [], "trained on the heavy ball": [], "untrained": []}
    for seed in seeds:
        chips = [
            on_rtl(shipped(design, seed, "adapt")),
            *(on_model(shipped(each, seed, "frozen")) for each in (design, heavy)),
            on_model(Target.of(untrained, seed)),
        ]
        for results, chip in zip(runs.values(), chips, strict=True):
            results.append(hold(chip, seed))
        print(seed, *(f"{each[-1].cost_after:.4f}" for each in runs.values()), file=sys.stderr)
    header("chip", "falls", "cost before", "cost after", "worst", "error after, mm", "worst")
    for name, results in runs.items():
        falls, before, *after = np.transpose(results)
        figures = [np.median(before), *(f(each) for each in after for f in (np.median, max))]
        row(name, f"{falls.sum():,.0f}", *(f"{each:.3g}" for each in figures))


if __name__ == "__main__":
    main()
