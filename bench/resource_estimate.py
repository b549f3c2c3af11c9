"""Fit the quick resource estimate to real syntheses, and check it on designs left out of the fit.

``python -m bench.resource_estimate`` compares the estimate with the recorded measurements.
``--measure`` first synthesises every design again (about ten minutes), and ``--fit`` rewrites
the coefficients that the package ships.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from accel.design import load_design
from accel.flows.programs import compile_design
from accel.flows.synthesis.chips import Resources, find_chip
from accel.flows.synthesis.estimate import FIT_FILE, TOLERANCE, count_parts, estimate
from accel.support.files import write_atomically

RECORD = Path(__file__).with_name("resource_measurements.json")
DESIGNS = Path(__file__).parent.parent / "designs"


class Case(NamedTuple):
    target: str
    shape: str
    lanes: int
    word_bits: int
    frac_bits: int
    operand_bits: int | None = None
    lean: bool = False
    stream: bool = False

    def __str__(self):
        format = f"Q{self.word_bits - self.frac_bits}.{self.frac_bits}"
        options = [f"/{self.operand_bits}" * bool(self.operand_bits), " lean" * self.lean]
        options.append(" stream" * self.stream)
        return f"{self.target} {self.shape} x{self.lanes} {format}{''.join(options)}"

    def design(self):
        settings = {f"hardware.{key}": getattr(self, key) for key in self._fields[2:7]}
        source = DESIGNS / f"{self.shape}.toml"
        if self.shape in ("small", "medium", "large", "huge"):
            # Values that the shortest words hold. They load at run time, so the logic is the same.
            keys = ("critic_rate", "actor_rate", "discount")
            settings |= {f"learning.{key}": 0.5 for key in keys}
        if self.shape == "double-pendulum":
            # The same chip, without its plant, which needs MuJoCo.
            settings |= {"plant.name": None, "deploy.mode": "adapt"}
        settings["interface.stream"] = self.stream
        return load_design(source if source.exists() else self.shape, settings)


FITTED = [
    Case("ecp5-85k", "small", 1, 8, 4),
    Case("ecp5-85k", "small", 1, 28, 21, lean=True),
    Case("ecp5-85k", "small", 6, 12, 8, 9),
    Case("ecp5-85k", "cartpole", 1, 19, 14),
    Case("ecp5-85k", "medium", 2, 18, 14, lean=True),
    Case("ecp5-85k", "medium", 8, 24, 18, 18, lean=True),
    Case("ecp5-85k", "large", 2, 14, 6, stream=True),
    Case("ecp5-85k", "large", 4, 16, 12, lean=True),
    Case("ecp5-85k", "huge", 3, 22, 16, 18),
    Case("ecp5-85k", "gridworld", 5, 9, 5),
    Case("ecp5-85k", "double-pendulum", 2, 24, 18, 18),
    Case("ice40-up5k", "small", 1, 8, 4, lean=True),
    Case("ice40-up5k", "small", 1, 26, 20),
    Case("ice40-up5k", "small", 4, 12, 8, lean=True),
    Case("ice40-up5k", "cartpole", 1, 18, 14, 16, lean=True),
    Case("ice40-up5k", "medium", 3, 22, 16, 16),
    Case("ice40-up5k", "large", 1, 14, 6, stream=True),
    Case("ice40-up5k", "large", 3, 16, 12, lean=True),
    Case("ice40-up5k", "gridworld", 4, 9, 5),
    Case("ice40-hx8k", "medium", 1, 18, 14, lean=True),
    Case("ice40-hx8k", "small", 3, 10, 6),
]
HELD_OUT = [
    Case("ecp5-25k", "small", 2, 16, 12, lean=True),
    Case("ecp5-25k", "medium", 4, 20, 15, stream=True),
    Case("ecp5-45k", "gridworld", 3, 24, 18),
    Case("ecp5-85k", "cartpole", 8, 24, 18, 18),
    Case("ecp5-85k", "large", 12, 18, 13, lean=True),
    Case("ecp5-85k", "double-pendulum", 8, 24, 18, 18),
    Case("ice40-up5k", "small", 2, 16, 12),
    Case("ice40-up5k", "medium", 1, 18, 13, lean=True, stream=True),
    Case("ice40-up5k", "gridworld", 2, 24, 18, 16),
    Case("ice40-up5k", "large", 5, 11, 7, lean=True),
    Case("ice40-hx8k", "small", 2, 14, 10),
]


def measure():
    from accel.flows.synthesis.flow import synth
    from accel.support.yowasp import yowasp_version

    found = {}
    for case in FITTED + HELD_OUT:
        result = synth(case.design(), case.target, route=False)
        found[str(case)] = {key: getattr(result, key) for key in Resources._fields}
        print(case, found[str(case)], file=sys.stderr)
    record = {"yosys": yowasp_version("yosys"), "measured": found}
    write_atomically(RECORD, json.dumps(record, indent=1) + "\n")


def recorded(case):
    return Resources(**json.loads(RECORD.read_bytes())["measured"][str(case)])


def fit():
    """Return non-negative coefficients with the least squared relative error on ``FITTED``."""
    families = {}
    for case in FITTED:
        design, chip = case.design(), find_chip(case.target)
        parts = count_parts(design, compile_design(design), chip)
        families.setdefault(chip.family.name, []).append((parts, recorded(case)))
    return {
        family: {key: _solve(rows, key) for key in ("luts", "ffs")}
        for family, rows in families.items()
    }


def _solve(rows, key):
    sizes = np.array([list(parts.sizes.values()) for parts, _ in rows], float)
    mapped, real = np.array([[getattr(each, key) for each in row] for row in rows], float).T
    weights = nnls(sizes / real[:, None], 1 - mapped / real)[0]
    return dict(zip(rows[0][0].sizes, weights.round(4).tolist(), strict=True))


def compare(title, cases):
    """Print estimate and measurement side by side, and return whether the estimate holds."""
    print(f"\n{title:40}" + "".join(f"{key:>18}" for key in Resources._fields) + "  LUT error")
    errors, exact = [], True
    for case in cases:
        guess, real = estimate(case.design(), case.target), recorded(case)
        errors.append(guess.luts / real.luts - 1)
        exact &= guess.dsps == real.dsps
        pairs = "".join(f"{f'{a} / {b}':>18}" for a, b in zip(guess, real, strict=True))
        print(f"{case!s:40}{pairs}{errors[-1]:+11.1%}")
    mean, worst = np.abs(errors).mean(), np.abs(errors).max()
    print(f"LUTs: mean {mean:.1%}, worst {worst:.1%}. DSPs: {'exact' if exact else 'NOT exact'}.")
    return exact and worst <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", action="store_true")
    parser.add_argument("--fit", action="store_true")
    options = parser.parse_args()
    if options.measure:
        measure()
    if options.fit:
        write_atomically(FIT_FILE, json.dumps(fit(), indent=1) + "\n")
    compare("In the fit (estimated / measured)", FITTED)
    sys.exit(not compare("Left out (estimated / measured)", HELD_OUT))


if __name__ == "__main__":
    main()
