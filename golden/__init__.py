"""The algorithms in plain float64 NumPy: the oracle that the package is held to.

Nothing here imports ``accel``.
"""
