"""Python's garbage collector, in the processes that are accel's own."""

import gc

# Imports, Amaranth and Numba make few cycles and many objects, which Python would search again
# after every 700.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_seldom() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
