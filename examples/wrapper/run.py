"""Train the servo, generate its core, and run bench_servo.py on servo.v with cocotb's own runner.

Run ``python run.py [icarus|verilator]``. It writes to ``build/servo`` in the working folder,
and trains only if there is no bundle there. It exits with 1 if the test fails.
"""

import os
import sys
from pathlib import Path

from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

import accel

HERE, BUILD = Path(__file__).absolute().parent, Path("build/servo").absolute()


def main(simulator="icarus"):
    design, bundle = HERE / "design.toml", BUILD / "ip"
    if not bundle.exists():
        accel.train(design, 1, output=BUILD / "trained", force=True)
        accel.generate(design, bundle, checkpoint=BUILD / "trained/seed-0.npz")

    # The runner looks only on the PATH, and accel may have fetched the simulator to elsewhere.
    found = [Path(each.location).parent for each in accel.doctor().findings[1:] if each.location]
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), *map(str, found)])
    runner = get_runner(simulator)
    runner.build(
        sources=[HERE / "servo.v", bundle / "accel_top.v"],
        hdl_toplevel="servo",
        build_dir=BUILD / simulator,
        always=True,
    )
    results = runner.test("bench_servo", "servo", extra_env={"SERVO_BUNDLE": str(bundle)})
    tests, failures = get_results(results)
    return int(failures > 0 or tests == 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
