"""``accel regress``: cocotb benches that run on any build, and what starts them."""
