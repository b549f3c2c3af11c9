"""Wall time and peak memory of every command and of its Python function, cold and warm.

Run ``python -m bench.commands [COMMAND ...]``. Cold means an empty ``ACCEL_CACHE``; the WebAssembly
tools, which are compiled once for each machine, are already there. The Python figure is a second
call in one process, so it leaves out start-up and imports.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# States, actions and hidden units. The last has ten times the weights of the second.
SHAPES = {"small": (4, 1, 6), "huge": (128, 8, 256), "10 × huge": (400, 8, 880)}
# Hidden layers of a value network with about as many weights.
PREDICTORS = {"small": [6], "huge": [256, 256], "10 × huge": [832, 832]}

DESIGN = """
[plant]
name = "plant.py:Leaky"
state_scale = 1.0
[network]
states = {0}
actions = {1}
actor_hidden = {2}
critic_hidden = {2}
[learning]
form = "classic"
critic_iterations = 50
actor_iterations = 50
critic_rate = 0.0002
actor_rate = 0.0002
[training]
steps = 1000
score_episodes = 5
validation_episodes = 2
score_steps = 20
"""
PLANT = """
import gymnasium, numpy as np

class Leaky(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, ({0},), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, ({1},), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, {0})
        return self.x, {{}}

    def step(self, action):
        self.x = 0.9 * self.x + 0.1 * np.resize(action, {0})
        return self.x, -float(np.mean(self.x**2)), False, False, {{}}
"""
# Each command's arguments, and the same as a call.
COMMANDS = {
    "--help": ("", None),
    "doctor": ("", "doctor()"),
    "init": (
        "new.toml --plant plant.py:Leaky --force",
        "init('new.toml', 'plant.py:Leaky', force=True)",
    ),
    "cost": ("d.toml", "cost('d.toml')"),
    "generate": ("d.toml -o bundle", "generate('d.toml', 'bundle')"),
    "verify": ("d.toml --steps 2 --sim compiled", "verify('d.toml', steps=2, sim='compiled')"),
    "train": ("d.toml --seeds 2", "train('d.toml', 2)"),
    "tune": (
        "d.toml -o t.toml --trials 2 --search-seeds 2 --seeds 2 --force",
        "tune('d.toml', 't.toml', trials=2, search_seeds=2, seeds=2, force=True)",
    ),
    "predict": ("p.toml", "predict('p.toml')"),
    "explore": (
        "d.toml --vary hardware.lanes=4,8,16 --seeds 2",
        "explore('d.toml', ['hardware.lanes=4,8,16'], seeds=2)",
    ),
    "report": (
        "d.toml -o page --seeds 2 --no-verify",
        "report('d.toml', 'page', seeds=2, verify=False)",
    ),
    "synth": ("d.toml --no-route", "synth('d.toml', route=False)"),
}
TWICE = """
import time, accel
if __name__ == "__main__":
    accel.{0}; began = time.perf_counter(); accel.{0}
    open("seconds", "w").write(str(time.perf_counter() - began))
"""


def run(arguments, folder):
    """Return the seconds that a Python command takes, and its largest process in MB."""
    began = time.perf_counter()
    with (folder / "log").open("w") as log:
        environment = os.environ | {"ACCEL_CACHE": str(folder / "cache")}
        child = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(child.pid, 0)
    # 1 is an answer too: nothing was learnt in so few steps, or the design does not fit.
    if os.waitstatus_to_exitcode(status) > 1 or "Traceback" in (folder / "log").read_text():
        raise SystemExit((folder / "log").read_text())
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def measure(command, shape, folder):
    arguments, call = COMMANDS[command]
    (folder / "d.toml").write_text(DESIGN.format(*SHAPES[shape]))
    (folder / "plant.py").write_text(PLANT.format(*SHAPES[shape]))
    (folder / "p.toml").write_text(f"[prediction]\nepisodes = 1000\nhidden = {PREDICTORS[shape]}")
    (folder / "call.py").write_text(TWICE.format(call))
    line = ["-m", "accel", command, *arguments.split()]
    (cold, cold_mb), (warm, warm_mb) = run(line, folder), run(line, folder)
    python = "–"
    if call:
        run(["call.py"], folder)
        python = f"{float((folder / 'seconds').read_text()):.2g}"
    return f"{cold:.1f} / {warm:.2f} / {python} s, {max(cold_mb, warm_mb):.0f} MB"


def main():
    print(f"| cold / warm / Python | {' | '.join(SHAPES)} |\n|---|---|---|---|")
    for command in sys.argv[1:] or COMMANDS:
        print(f"| `{command}` |", end="")
        for shape in SHAPES:
            with tempfile.TemporaryDirectory() as folder:
                print(f" {measure(command, shape, Path(folder))} |", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
