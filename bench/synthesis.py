"""Place and route the reference designs, three seeds each. Run ``python -m bench.synthesis``.

The last one is the small configuration, so it is also trained, on seeds that nothing was tuned on.
"""

import accel

NARROW = {"hardware.word_bits": 18, "hardware.frac_bits": 14}
CASES = [
    ("designs/medium.toml", {}, "ecp5-85k"),
    ("designs/medium.toml", NARROW, "ecp5-25k"),
    ("cartpole", NARROW | {"hardware.lanes": 1}, "ice40-up5k"),
]


def main():
    for source, keys, target in CASES:
        design = accel.load_design(source, keys)
        result = accel.synth(design, target, seeds=3)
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
