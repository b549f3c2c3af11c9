"""An installed copy, outside the checkout, in a folder that has its own ``sim.py`` and ``rtl/``."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
needs_git = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")


def output(*command, cwd=ROOT):
    run = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


@pytest.mark.parametrize(
    ("source", "own_dependencies"),
    [
        ("wheel", False),
        pytest.param("wheel", True, marks=pytest.mark.regress),
        pytest.param("git", True, marks=[pytest.mark.regress, needs_git]),
    ],
)
def test_it_generates_verifies_and_costs(source, own_dependencies, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    environment, project = tmp_path / "my env", tmp_path / "my project"
    venv.create(environment, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "-q"]
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        output(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("accel-*.whl")
    output(*pip, "--no-compile", *["--no-deps"] * (not own_dependencies), requirement)
    if not own_dependencies:
        # A plain path lends our packages, but not the editable accel, which is a .pth file itself.
        (packages,) = environment.glob("lib/*/site-packages")
        (packages / "lent.pth").write_text(sysconfig.get_path("purelib"))

    (project / "rtl").mkdir(parents=True)
    (project / "sim.py").write_text("raise SystemExit('the user has a sim.py too')")
    shutil.copy(ROOT / "designs/small.toml", project)
    where = "import accel; print(accel.__file__)"
    assert str(environment) in output(environment / "bin/python", "-c", where, cwd=project)

    def accel(*arguments):
        return json.loads(output(environment / "bin/accel", *arguments, "--json", cwd=project))

    assert accel("doctor", "--fetch", "icarus")["passed"]
    verilog = accel("generate", "small.toml", "-o", "ip")["verilog"]
    verified = accel("verify", "small.toml", "--rtl", verilog, "--steps", "1", "--worst-case")
    assert verified["passed"] and "accel_image.c" in verified["files"]
    assert accel("verify", "ip", "--steps", "1")["passed"]
    assert (
        accel("cost", "small.toml")["schedules"]["hoisted"]["cycles"] == verified["cycles_measured"]
    )
    assert next(environment.glob("lib/*/site-packages/golden/adhdp.py"))
