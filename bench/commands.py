"""CPU time and peak memory of every command and of its Python function, with their defaults.

Run ``python -m bench.commands [COMMAND ...] [SHAPE ...]``. Each has one worker, so that CPU time is
also the wait on an idle machine. The command runs first, and so pays for the shape's Verilog and
simulator unless an earlier row has. The function is then called in this process, which has its
imports behind it. Numba's code and the WebAssembly tools are compiled before any timing.
"""

import contextlib
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import accel

# A command is stopped after this, and its function is called only if it took under a quarter.
LIMIT_SECONDS = 60
# States, actions and hidden units. The third has ten times the weights of the second.
SHAPES = {
    "small": (4, 1, 6),
    "huge": (128, 8, 256),
    "10×huge": (400, 8, 880),
    "replay": (8, 1, [64, 32]),
}
# Hidden layers of a value network with about as many weights.
PREDICTORS = {"small": [6], "huge": [256, 256], "10×huge": [832, 832]}

DESIGN = """
[plant]
name = "plant.py:Leaky"
state_scale = 1.0
[network]
states = {0}
actions = {1}
actor_hidden = {2}
critic_hidden = {2}
[training]
steps = 1000
score_episodes = 5
validation_episodes = 2
score_steps = 20
[learning]
critic_rate = 0.0002
actor_rate = 0.0002
"""
CLASSIC = 'form = "classic"\ncritic_iterations = 50\nactor_iterations = 50'
REPLAY = 'form = "replay"\ncritic_iterations = 1\nactor_iterations = 1'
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
# A process begins with its parent's peak memory, so a small one starts each command.
LAUNCHER = f"""
import resource, subprocess, sys
command = subprocess.Popen([sys.executable, "-m", "accel", *sys.argv[1:]], stdout=sys.stderr)
try:
    status = command.wait({LIMIT_SECONDS})
except subprocess.TimeoutExpired:
    command.terminate()
    sys.exit()
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""
# Each row's arguments, and the same as a call.
COMMANDS = {
    "doctor": ("", accel.doctor),
    "init": (
        "new.toml --plant plant.py:Leaky",
        lambda: accel.init("newer.toml", "plant.py:Leaky"),
    ),
    "cost": ("d.toml", lambda: accel.cost("d.toml")),
    "train": ("d.toml", lambda: accel.train("d.toml")),
    "tune": ("d.toml -o t.toml", lambda: accel.tune("d.toml", "u.toml")),
    "predict": ("p.toml", lambda: accel.predict("p.toml")),
    "explore": (
        "d.toml --vary hardware.lanes=4,8,16",
        lambda: accel.explore("d.toml", "hardware.lanes=4,8,16", output="sweep"),
    ),
    "generate": ("d.toml -o ip", lambda: accel.generate("d.toml", "ip2")),
    "simulate": ("d.toml", lambda: accel.simulate("d.toml")),
    "verify": ("d.toml", lambda: accel.verify("d.toml")),
    "verify --sim compiled": ("d.toml", lambda: accel.verify("d.toml", sim="compiled")),
    "regress": ("d.toml --jobs 1", lambda: accel.regress("d.toml", jobs=1, output="regress2")),
    "report --no-verify": ("d.toml", lambda: accel.report("d.toml", "page", verify=False)),
    "report": ("d.toml", lambda: accel.report("d.toml", "page")),
    "synth --no-route": ("d.toml", lambda: accel.synth("d.toml", route=False)),
}


def cpu_seconds():
    uses = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in uses)


def measure(command):
    arguments, call = COMMANDS[command]
    line = [sys.executable, "-c", LAUNCHER, *command.split(), *arguments.split()]
    ran = subprocess.run(line, capture_output=True, text=True, check=True)
    if not ran.stdout:
        return f"over {LIMIT_SECONDS}"
    (status, seconds, kilobytes), said = map(float, ran.stdout.split()), ran.stderr
    if "Traceback" in said:
        raise SystemExit(said)
    # 1 is an answer too: nothing was learnt in so few steps, or the design does not fit.
    if status > 1:
        print(f"\n{said}", file=sys.stderr)
        return f"refused in {seconds:.1f}"
    python = "–"
    if seconds < LIMIT_SECONDS / 4:
        began = cpu_seconds()
        call()
        python = f"{cpu_seconds() - began:.2g}"
    return f"{seconds:.1f} / {python}, {kilobytes / 1024:.0f} MB"


def write_files(shape):
    form = REPLAY if shape == "replay" else CLASSIC
    Path("d.toml").write_text(DESIGN.format(*SHAPES[shape]) + form)
    Path("plant.py").write_text(PLANT.format(*SHAPES[shape]))
    Path("p.toml").write_text(f"[prediction]\nepisodes = 1000\nhidden = {PREDICTORS.get(shape)}")


def main():
    os.environ |= {"LOKY_MAX_CPU_COUNT": "1", "OMP_NUM_THREADS": "1"}
    commands, shapes = (
        [n for n in names if n in sys.argv] or names for names in (COMMANDS, SHAPES)
    )
    for name in accel.__all__:
        getattr(accel, name)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_files("small")
        accel.report("d.toml", "page", seeds=1, verify=False)
        accel.predict("p.toml")
        accel.simulate("d.toml", steps=10)
        print(
            f"| seconds: command / function | {' | '.join(shapes)} |\n|---{'|---' * len(shapes)}|"
        )
        for command in commands:
            print(f"| `{command}` |", end="")
            for shape in shapes:
                with contextlib.chdir(tempfile.mkdtemp(dir=folder)):
                    write_files(shape)
                    applies = command != "predict" or shape in PREDICTORS
                    print(f" {measure(command) if applies else ''} |", end="", flush=True)
            print()


if __name__ == "__main__":
    main()
