"""Plant mechanical faults in the Verilog, one at a time, and count those the regressions catch.

Run as ``python -m sim.mutate``. It exits with 1 if fewer than 95% are caught.
"""

import json
import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from random import Random
from typing import NamedTuple

import click

import accel
from accel.design import with_settings
from accel.flows.bundle.driver import DriverError
from accel.flows.bundle.target import Target
from accel.flows.regression.extremes import DIRECTIONS, SATURATION_PATHS
from accel.flows.verification.builds import SimulationError
from accel.flows.verification.scoreboard import Mismatch
from accel.flows.verification.simulators import open_bus
from accel.support.files import write_atomically
from sim import scenarios
from sim.activations import activation_modules, check_activations
from sim.tiny import SEED, TINY

LEAST_CAUGHT = 0.95
# The design of the bus benches, with every optional port, and room for random programs. Replay
# gives it a table, stacks and most activations; its hidden and sum memories are register files.
SUBJECT = with_settings(
    TINY,
    {
        "hardware": {"lanes": 3, "word_bits": 16, "operand_bits": 13, "sum_rows": 8},
        "hardware.weight_rows": 119,
        "hardware.vector_rows": 128,
        "network.critic_hidden": 3,
        "replay": {"memory": 7, "batch": 2, "warmup_steps": 2, "target_rate": 0.125},
        "interface.stream": True,
        "learning.form": "replay",
        "learning.actor_rate": 0.01,
        "learning.critic_rate": 0.02,
    },
)

_SWAPS = {
    **{"+": "-", "-": "+", "*": "+", "&": "|", "|": "&", "^": "|", ">>": "<<", ">>>": "<<"},
    **{"<<": ">>", "==": "!=", "!=": "==", "<": "<=", "<=": "<", ">": ">=", ">=": ">"},
    "?": "== 0 ?",
}
# What to find in an expression, and what to make of it.
_OPERATORS = {
    "swap an operator": (r"(?<=\S )\S+(?= \S)", lambda text: _SWAPS.get(text)),
    "drop a negation": (r"[!~](?!=)", lambda text: ""),
    "flip a constant's last bit": (
        r"(?<=\d'h)[0-9a-f]+",
        lambda text: f"{int(text, 16) ^ 1:0{len(text)}x}",
    ),
}
_ASSIGNMENT = re.compile(r" *(?:assign \S+ +=|localparam .* =|\S+ +<=) (.*);$")
_CONDITION = re.compile(r" *(?:end else )?if \((.*)\)(?: begin)?$")


class Mutation(NamedTuple):
    module: str
    line: int
    kind: str
    before: str
    after: str

    def apply(self, verilog):
        lines = verilog.split("\n")
        lines[self.line - 1] = self.after
        return "\n".join(lines)


def mutations(verilog):
    """Yield every mutation of every continuous assignment, clocked assignment and condition."""
    module = ""
    for number, line in enumerate(verilog.split("\n"), 1):
        if line.startswith("module "):
            module = line.split()[1]
        if not (found := _ASSIGNMENT.match(line) or _CONDITION.match(line)):
            continue
        start, end = found.span(1)
        edits = [
            (kind, *site.span(), change(site[0]))
            for kind, (pattern, change) in _OPERATORS.items()
            for site in re.compile(pattern).finditer(line, start, end)
        ]
        if found.re is _CONDITION:
            edits.append(("invert a condition", start, end, f"!({found[1]})"))
        for kind, left, right, text in edits:
            if text is not None:
                yield Mutation(module, number, kind, line, line[:left] + text + line[right:])


def _on_the_bus(*calls):
    """Return a check that makes each ``(scenario, *arguments)`` call, in one simulator."""

    def check(verilog, host, folder):
        with open_bus(verilog, host.top, "compiled") as bus:
            for scenario, *arguments in calls:
                scenario(bus, host, *arguments)

    return check


def _verify(verilog, host, folder):
    (folder / "mutant.v").write_text(verilog)
    options = {"seed": SEED, "sim": "compiled", "output": folder / "waves"}
    result = accel.verify(SUBJECT, rtl=folder / "mutant.v", steps=12, **options)
    assert result.passed, result.failure.message


def _suite(name):
    def check(verilog, host, folder):
        (folder / "mutant.v").write_text(verilog)
        options = {"seed": SEED, "thorough": True, "jobs": 1, "output": folder / "results"}
        result = accel.regress(SUBJECT, suites=[name], rtl=folder / "mutant.v", **options)
        for test in result.tests:
            assert test.outcome != "failed", f"{test.name}: {test.message}"

    return check


def _activations(verilog, host, folder):
    machine = host.program.machine
    for module in activation_modules(verilog):
        functions = machine.scalar_functions if "scalar" in module else machine.lane_functions
        check_activations(verilog, module, machine.format, folder, functions)


# Cheap ones first: a mutation stops at its first catch.
CHECKS = {
    "random programs": _on_the_bus(*product([scenarios.program], range(40))),
    "directed": _on_the_bus(*product(scenarios.DIRECTED)),
    "saturation": _on_the_bus(*product([scenarios.saturation], SATURATION_PATHS, DIRECTIONS)),
    "learning": _on_the_bus([scenarios.learning, SEED, 40]),
    "verify": _verify,
    "activations": _activations,
    **{f"{name} suite": _suite(name) for name in ("stream", "reset", "bus")},
}


def first_catch(verilog):
    """Return the first check that ``verilog`` fails, and how; or None."""
    host = Target.of(SUBJECT, SEED)
    for name, check in CHECKS.items():
        with tempfile.TemporaryDirectory() as folder:
            try:
                check(verilog, host, Path(folder))
            except (AssertionError, DriverError, Mismatch, SimulationError) as error:
                return name, str(error).partition("\n")[0]
    return None


@click.command(help=__doc__)
@click.option("--count", default=120, show_default=True, help="Mutations to draw.")
@click.option("--seed", default=0, show_default=True)
@click.option("--jobs", type=int, help="Processes.  [default: one for each core]")
@click.option("-o", "--output", type=Path, default="build/mutations.json", show_default=True)
def main(count, seed, jobs, output):
    verilog = Target.of(SUBJECT, SEED).verilog()
    if catch := first_catch(verilog):
        sys.exit(f"the Verilog fails with no mutation in it: {catch}")
    population = list(mutations(verilog))
    chosen, rows = Random(seed).sample(population, count), []
    with ProcessPoolExecutor(jobs) as pool:
        catches = pool.map(first_catch, (each.apply(verilog) for each in chosen))
        for at, (each, catch) in enumerate(zip(chosen, catches, strict=True), 1):
            rows.append(each._asdict() | {"caught": catch})
            verdict = (
                f"caught by {catch[0]}" if catch else f"SURVIVED\n-{each.before}\n+{each.after}"
            )
            click.echo(f"{at}/{count} {each.module}:{each.line} {each.kind}: {verdict}")
    write_atomically(output, json.dumps(rows, indent=1) + "\n")
    write_atomically(output.with_suffix(".v"), verilog)
    by_check = Counter(row["caught"][0] for row in rows if row["caught"])
    caught = by_check.total()
    click.echo(f"caught {caught} of {count}, drawn from {len(population):,}: {dict(by_check)}")
    sys.exit(caught < LEAST_CAUGHT * count)


if __name__ == "__main__":
    main()
