"""A copy of accel that is installed from a wheel, and a shell that knows no other."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent


def installed_shell(folder, extras="", packages=()):
    """Return a function that runs a command line in some folder, and gives its exit status."""
    fresh, dist = folder / "fresh environment", folder / "dist"
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", dist, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", fresh], check=True)
    (wheel,) = dist.glob("*.whl")
    install = [fresh / "bin/python", "-m", "pip", "install", "--quiet"]
    subprocess.run([*install, f"{wheel}{extras}", *packages], check=True)
    variables = {key: value for key, value in os.environ.items() if not key.startswith("PYT")}
    variables["PATH"] = os.pathsep.join([str(fresh / "bin"), os.defpath])

    def run(line, cwd):
        print(f"$ {line}", flush=True)
        began = time.perf_counter()
        status = subprocess.run(line, shell=True, cwd=cwd, env=variables).returncode
        print(f"[exit status {status}, after {time.perf_counter() - began:.1f} s]", flush=True)
        return status

    return run
