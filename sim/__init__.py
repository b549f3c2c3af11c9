"""cocotb regressions. A real package, so that the `sim.py` beside a plant cannot hide it."""
