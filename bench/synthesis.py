"""Place and route the reference designs. Run ``python -m bench.synthesis``.

The last one is the small configuration, so it is also trained, on seeds that nothing was tuned on.
"""

import accel

ONE_LANE = {"lanes": 1, "word_bits": 18, "frac_bits": 14, "operand_bits": 16, "lean": True}
CASES = [
    ("designs/medium.toml", {}, "ecp5-85k", 3),
    ("designs/double-pendulum.toml", {"replay.batch": 16, "hardware.lean": True}, "ecp5-85k", 1),
    ("cartpole", {"hardware": ONE_LANE, "deploy.mode": "learn"}, "ice40-up5k", 3),
]


def main():
    for source, keys, target, seeds in CASES:
        design = accel.load_design(source, keys)
        result = accel.synth(design, target, seeds=seeds)
        print(source, keys, target, *result.problems)
        print(f"  {result.luts} LUTs, {result.ffs} FFs, {result.dsps} DSPs, {result.brams} RAMs")
        print(f"  {result.fmax_mhz} MHz of {result.fmax_by_seed}; {result.critical_path}")
        print(f"  {result.cycles} cycles, {result.step_us} µs", flush=True)
    training = accel.train(design, range(7000, 7020))
    held = sum(run.held >= 0.9 for run in training.runs)
    untrained = sum(run.untrained_held >= 0.9 for run in training.runs)
    print(f"  {held} of 20 seeds hold 90% of fresh starts; untrained, {untrained}")


if __name__ == "__main__":
    main()
