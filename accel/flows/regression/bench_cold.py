"""Run with ``NO_INITIAL`` defined, so that every register and memory starts as X."""

from accel.flows.regression.harness import Harness, test
from accel.isa.codes import Flag


@test
async def a_loaded_build_needs_no_first_value(h: Harness) -> None:
    await h.follow(Flag.FROZEN, Flag.TERMINAL, Flag.FIRST)
    await h.check_memory(whole=True)
