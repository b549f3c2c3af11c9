"""The manual's commands as they are written, from an installed copy. The tutorial has its own."""

import os
import re
import shutil

import pytest

from accel.support.tools import find_tool
from tests.installed import ROOT, installed_shell

pytestmark = pytest.mark.skipif("ACCEL_MANUAL" not in os.environ, reason="run by make manual")

_COMMAND = re.compile(r"^    (?:\$ )?((?:accel|fusesoc|iverilog) .*)", re.MULTILINE)
_NEEDS_MORE_THAN_A_COMPUTER = ("--port", "--scheduler")
_TRAINED = "cp -r runs/my trained"
_MOTOR = "accel train dc-motor -o runs/1"
# What a page takes for granted, beyond the files that the README's commands leave.
BEFORE = {
    "adapting": _MOTOR,
    "integration": f"{_TRAINED}; rm -r ip",
    "own-algorithm": "rm -r ip; cp examples/own_algorithm/*.* .",
    "simulate": _MOTOR,
    "training": "rm -r my.toml runs; sed s/Maglev/Plant/ examples/maglev.py > my_plant.py",
    "converters": "rm -r ip",
    "verification": "accel generate cartpole -o sound; sed 's/ + / - /' sound/*_top.v > edited.v",
}
# The file in which a page has its first Python saved.
SAVED_AS = {"inputs": "mine.py", "models": "motor.py", "plants": "tank.py"}


def commands(page):
    lines = _COMMAND.findall(page.read_text().replace("\\\n", ""))
    return [each for each in lines if not any(map(each.count, _NEEDS_MORE_THAN_A_COMPUTER))]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    extras = "[bench,board,calibrate]"
    return installed_shell(tmp_path_factory.mktemp("installed"), extras, ["fusesoc"])


@pytest.fixture(scope="module")
def after_readme(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("readme")
    for line in commands(ROOT / "README.md"):
        assert run(line, folder) == 0
    for name in ("designs", "examples"):
        shutil.copytree(ROOT / name, folder / name)
    (folder / "tests").mkdir()
    shutil.copy(ROOT / "tests/rigs.py", folder / "tests")
    return folder


PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if commands(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_commands_work(page, run, after_readme, tmp_path):
    folder = shutil.copytree(after_readme, tmp_path / "project")
    assert run(BEFORE.get(page.stem, "true"), folder) == 0
    if name := SAVED_AS.get(page.stem):
        (folder / name).write_text(re.search(r"```python\n(.*?)```", page.read_text(), re.S)[1])
    for line in commands(page):
        status, place = int(line.endswith("# exits with 1")), folder
        if not line.startswith("accel"):
            simulators = (str(find_tool(each).folder) for each in ("icarus", "verilator"))
            line, place = f"PATH={':'.join(simulators)}:$PATH; {line}", folder / "ip"
        assert run(line, place) == status
