"""The commands of docs/tutorial.md, in a folder that has a `sim.py` and an `rtl/` of its own."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import accel
from accel.cli import main
from tests.installed import installed_shell

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
OWN_FILES = {
    "sim.py": "raise SystemExit('the sim.py of the user was imported')\n",
    "rtl/accel_top.v": "// the user's own\n",
}
# `make test` cannot afford a route, or every seed. `make tutorial` adds nothing to the commands.
SHORTCUTS = {
    "train": "--seeds 1 --set training.steps=30000 --set training.score_episodes=5",
    "explore": "--seeds 1 --jobs 1 --finalists 0 --min-score 500 --set training.score_episodes=10 "
    "--set training.steps=30000",
    "verify": "--steps 3",
    "simulate": "--steps 21000",
    "report": "--seeds 1 --seed 0 --no-verify --set training.score_episodes=10",
}


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def commands():
    """Yield each command line, and the exit status that the page promises."""
    for line in "".join(blocks("sh")).replace("\\\n", "").splitlines():
        yield line, int(line.endswith("# exits with 1"))


@pytest.fixture
def folder(tmp_path):
    home = tmp_path / "my control project"
    (home / "rtl").mkdir(parents=True)
    for name, text in (OWN_FILES | {"maglev.py": blocks("python")[0]}).items():
        (home / name).write_text(text)
    return home


def check_results(folder):
    best = accel.load_design(folder / "sweep/best.toml")
    assert best.energy.period_us == 2000
    assert (best.hardware.lanes, best.hardware.word_bits) == (1, 18)
    for name in re.findall(r"`((?:sweep|report|run)/\S+)`", PAGE):
        assert (folder / name).is_file()
    for name, text in OWN_FILES.items():
        assert (folder / name).read_text() == text


def test_the_page_shows_the_example_plant():
    assert blocks("python") == [(ROOT / "examples/maglev.py").read_text()]


def test_the_commands_with_shortcuts(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for line, status in commands():
        _, *arguments = shlex.split(line, comments=True)
        arguments += SHORTCUTS.get(arguments[0], "").split()
        run = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert run.exit_code == status, f"{line}\n{run.output}"
    check_results(folder)


@pytest.mark.skipif("ACCEL_FULL_TUTORIAL" not in os.environ, reason="run by make tutorial")
def test_the_commands_as_written_from_a_wheel(folder, tmp_path):
    run = installed_shell(tmp_path)
    for line, status in commands():
        assert run(line, folder) == status
    check_results(folder)
    sweep = json.loads((folder / "sweep/sweep.json").read_text())
    estimated, real = sweep["best"], sweep["finalists"][-1]["synthesis"]
    assert sweep["confirmed"] and estimated["dsps"] == real["dsps"]
    assert estimated["luts"] == pytest.approx(real["luts"], rel=0.15)
    awake = np.genfromtxt(folder / "run/trace.csv", delimiter=",", names=True)["awake"]
    assert awake.any() and not awake[:20_000].any() and not awake[-1]
