"""The Verilog against the bit-exact model, and against the equations in ``golden``."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from cocotb.task import bridge

from accel.design import Design, algorithm_of
from accel.design.algorithms import twin_of
from accel.design.load import build_design
from accel.flows.regression.guests import guest
from accel.flows.regression.harness import Harness, unloaded_test
from accel.flows.verification.lock_step import Run
from accel.flows.verification.scoreboard import Scoreboard, Tally
from accel.isa.codes import Flag
from accel.isa.format import Format
from accel.isa.sample import Sample, random_samples
from accel.kernels import checked
from accel.kernels.ir import Role
from accel.model import Model

_STEPS, _SHIPPED_STEPS = 8, 2
# The equations know nothing of these. All that could name a file is among them.
_OTHER_SECTIONS = ("plant", "inputs", "interface", "deploy", "training", "budget", "energy")
# docs/algorithm.md gives this bound, for a format with at least that many bits after the point.
_BOUND, _BOUND_FRAC_BITS = 1e-3, 18
# And this many times as much for learning with narrow operands.
_NARROW = 5
_FLOAT_BOUND = 1e-8


def _error_bound(format: Format) -> float:
    return _BOUND * 2 ** max(_BOUND_FRAC_BITS - format.frac_bits, 0)


@unloaded_test
async def the_shipped_image_equals_the_bit_exact_model(h: Harness) -> None:
    shipment, kernel = h.bundle.shipment, h.kernel
    steps = max(len(h.some(range(5 * _STEPS), 2 * h.map["worst_step_cycles"])), _SHIPPED_STEPS + 1)
    run = Run(shipment, h.bundle.standalone, _SHIPPED_STEPS, Tally(), has_pins=False)
    await h.reset()
    samples = random_samples(kernel.state.columns, h.plan.seed)
    failure = await bridge(run.drive)(h.bus, samples, steps, steps)
    assert failure is None, str(failure)
    assert run.reached
    phases: dict[str, bool] = {}
    for at, operation in enumerate(kernel.operations):
        phases[operation.phase] = phases.get(operation.phase, True) and at in run.reached.operations
    h.cover({f"all operations of {phase or 'no phase'}": ran for phase, ran in phases.items()})
    h.cover({f"{b.name} change": b.name in run.reached.weights for b in kernel.stored(Role.WEIGHT)})


def _plain_design(h: Harness) -> tuple[Design, Any]:
    """Return the bundle's algorithm alone and the class of its twin, or skip the test."""
    values = deepcopy(h.bundle.manifest["design"])
    twin_class = twin_of(values)
    h.require(twin_class, "golden has no model of this algorithm that goes step by step")
    own = {key: each for key, each in values.items() if key not in _OTHER_SECTIONS}
    design = build_design(own, (), "the bundle's design", Path())
    h.require(twin_class.covers(design), "golden has no model of this form of the algorithm")
    return design, twin_class


def _largest(errors: list[Any]) -> float:
    return max(float(np.abs(error).max()) for error in errors)


@unloaded_test
async def values_and_operation_counts_equal_the_equations(h: Harness) -> None:
    """On fresh weights. Learning feeds rounding back, by as much as the design's rates make it.

    So the hardware must be close in a frozen step, and its kernel, in float64, in every step.
    """
    (design, twin_class), seed, bound = _plain_design(h), h.plan.seed, _error_bound(h.format)
    kernel = checked(algorithm_of(design).kernel())
    fixed, floating = Model(kernel, seed), Model(kernel, seed, floating=True)
    target = guest(h.host(), kernel, fixed.snapshot(), fixed.noise_state)
    h.require(target, "this build's memories do not hold the algorithm alone")
    assert target

    def errors() -> Iterator[float]:
        board = Scoreboard(target, h.bus)
        driver, twin, exact = (
            board.driver,
            twin_class(design, board.model),
            twin_class(design, floating),
        )
        for name, words in board.model.snapshot(Role.SETTING).items():
            driver.write_buffer(name, words)
        samples = random_samples(kernel.state.columns, seed)
        steps = len(
            h.some(range(_STEPS), driver.map["worst_step_cycles"] // 2, h.stored_words // 2)
        )
        frozen = Sample(np.full(kernel.state.columns, 0.25), 0.0, Flag.FIRST | Flag.FROZEN)
        for state, reward, flags in (frozen, *islice(samples, steps)):
            rounded = driver.to_floats(driver.to_words([*state, reward]))
            board.step(sample := Sample(rounded[:-1], rounded[-1], flags))
            in_float = exact.errors(
                sample, floating.step(*sample), floating.value, floating.weights()
            )
            assert _largest(in_float) < _FLOAT_BOUND, "in float64 the kernel is not the equations"
            weights = {name: driver.to_floats(each) for name, each in driver.weights().items()}
            action, value = driver.to_floats(driver.action()), driver.to_floats(driver.value())
            error, counters = (
                _largest(twin.errors(sample, action, value, weights)),
                driver.counters(),
            )
            for names, allowed in twin.counts().items():
                if counters.keys() >= set(names):
                    assert sum(map(counters.__getitem__, names)) in allowed, " + ".join(names)
            yield error

    await h.reset()
    acting, *learning = await bridge(list)(errors())
    h.note(remark=f"largest error {acting:.1e} in acting, and {max(learning):.1e} in learning")
    assert acting < bound, (
        f"a frozen step is {acting:.1e} from the equations; {h.format} is too coarse"
    )
    bound *= _NARROW if h.format.dropped_bits else 1
    h.cover({f"learning within {bound:.0e} of the equations": 0 < max(learning) < bound})
