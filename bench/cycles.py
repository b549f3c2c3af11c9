"""Worst-case cycles of each schedule, read from the RTL's own counter, against the roofline.

Run ``python -m bench.cycles``. The roofline is conventional's multiplies over 8: a conventional
accelerator with 8 multipliers that never waits.
"""

import accel
from accel.algorithms.adhdp.settings import SCHEDULES


def measure(name, **keys):
    design = accel.load_design(f"designs/{name}.toml", keys)
    result = accel.verify(design, steps=1, worst_case=True, sim="compiled")
    if not result.passed:
        raise SystemExit(str(result))
    return result.measured


def main():
    print("design  roofline  conventional  busy  virtual  hoisted  roofline/hoisted")
    for name in ("small", "medium", "large", "huge"):
        runs = [measure(name, **{"learning.schedule": schedule}) for schedule in SCHEDULES]
        conventional, virtual, hoisted = (run["cycles"] for run in runs)
        # These builds are lean, and so have no counters of operations.
        counts = accel.cost(f"designs/{name}.toml").schedules["conventional"].counts
        roofline = (counts["mac"] + counts["mul"]) / 8
        print(
            f"{name:6} {roofline:9,.0f} {conventional:13,} {roofline / conventional:5.0%} "
            f"{virtual:8,} {hoisted:8,} {roofline / hoisted:17.2f}"
        )
    wide = measure("huge", **{"hardware.lanes": 32})["cycles"]
    print(f"huge on 32 lanes: {wide:,} cycles, {hoisted / wide:.2f} times as fast as on 8")
    latency = measure("small", **{"learning.form": "semi-gradient"})["action_latency_cycles"]
    print(f"small, semi-gradient: the action is ready after {latency} cycles")


if __name__ == "__main__":
    main()
