"""Regressions that take a bus, so that they run on any simulator and on mutated Verilog.

Each raises ``AssertionError`` on a difference. Most return the coverage bins that they hit.
"""

from contextlib import suppress
from dataclasses import replace
from random import Random

import numpy as np

from accel.compiler import compile_kernel
from accel.design import algorithm_of
from accel.flows.bundle.driver import DriverError
from accel.flows.bundle.target import Target
from accel.flows.regression import extremes
from accel.flows.regression.guests import Sketch, guest
from accel.flows.verification.lock_step import Run
from accel.flows.verification.scoreboard import Tally
from accel.flows.verification.sources import replayed
from accel.isa.codes import Condition, Flag, Function, Op, Space
from accel.isa.instruction import code_bits, encode
from accel.isa.sample import random_samples
from accel.kernels.stored import kernel_to_data
from sim.coverage import design_bins, program_bins
from sim.damaged_kernels import damaged
from sim.random_designs import design_of
from sim.random_programs import random_program

# Memories with room for the kernels of these regressions, some of them no power of two deep.
ROOM = {
    "hardware.weight_rows": 47,
    "hardware.vector_rows": 64,
    "hardware.scalar_words": 122,
    "hardware.program_words": 96,
}
# The multipliers' width, for the word lengths at which it is less.
NARROW_OPERANDS = {12: 9, 24: 18}


def workbench(lanes, word_bits, loops=3, loop_levels=3):
    """Return the target of a design whose hardware can run the kernels of these regressions."""
    network = {"states": 3, "actions": 2, "actor_hidden": 4, "critic_hidden": 3 * lanes}
    hardware = {
        "lanes": lanes,
        "word_bits": word_bits,
        "operand_bits": NARROW_OPERANDS.get(word_bits),
    }
    # Even the shortest words hold these.
    learning = dict.fromkeys(("critic_rate", "actor_rate", "noise", "discount"), 0.5)
    settings = {"network": network, "hardware": hardware, "learning": learning}
    host = Target.of(design_of(settings | ROOM, "workbench"))
    functions = tuple(Function)[1:]
    machine = replace(
        host.program.machine,
        loops=loops,
        loop_levels=loop_levels,
        hidden_rows=16 if lanes % 2 else 24,
        table_words=40,
        lane_functions=functions,
        scalar_functions=functions,
        most_members=8,
        draws_uniform=True,
    )
    return replace(host, program=compile_kernel(host.program.kernel, machine))


def afresh(bus):
    """Reset first, or the driver would carry the rate limit on from the last run's action."""
    bus.reset()
    return bus


def lock_step(bus, target, source, steps, memory_every=1):
    run = Run(target)
    failure = run.drive(afresh(bus), source, steps, memory_every)
    assert failure is None, str(failure)
    assert run.tally.steps == steps
    return run.tally


def learning(bus, target, seed, steps=8):
    """Run ``target`` on its own samples; then, from weights at their limits, on huge ones."""
    program, format = target.program, target.program.machine.format
    tally = lock_step(bus, target, algorithm_of(target.design).samples(seed)[1], steps, steps)
    extreme = extremes.extreme_weights(program.kernel, seed)
    huge = random_samples(program.kernel.state.columns, seed, 2 * format.limit)
    stressed = lock_step(bus, target.starting_from(extreme), huge, 3, 3)
    if target.mode == "adapt":
        # So few steps do not get as far as learning, or a verdict.
        forced = Run(target, ports=Tally())
        failure = forced.drive(afresh(bus), random_samples(program.kernel.state.columns, seed), 1)
        assert failure is None, str(failure)
    return design_bins(target, tally) | program_bins(target, stressed)


def program(bus, host, seed):
    return any_flags(bus, random_program(host, seed), seed)


def damaged_programs(bus, host, seed, count):
    """Run ``count`` kernels that no builder made, but that the rules accept."""
    sound, generator = random_program(host, seed).program.kernel, np.random.default_rng(seed)
    one, ran = 1 << sound.format.frac_bits, 0
    for attempt in range(100 * count):
        kernel = damaged(sound, 10_000 * seed + attempt)
        if kernel and kernel.format == sound.format and _differs(kernel, sound):
            words = {
                buffer.name: generator.integers(-one, one, (buffer.length, buffer.columns))
                for buffer in kernel.stored()
            }
            if target := guest(host, kernel, words, 1):
                any_flags(bus, target, attempt)
                if (ran := ran + 1) == count:
                    return
    raise AssertionError(f"only {ran} were accepted")


def _differs(kernel, sound):
    return kernel_to_data(kernel)["operations"] != kernel_to_data(sound)["operations"]


def any_flags(bus, target, seed):
    samples = random_samples(target.program.kernel.state.columns, seed)
    flags = np.random.default_rng(seed).permutation(8)[:3].tolist()
    source = replayed([next(samples)._replace(flags=each) for each in flags])
    return program_bins(target, lock_step(bus, target, source, len(flags)))


def _program_cases(words, levels, ops):
    """Yield each program that tests a rule of the sequencer, and whether it breaks the rule."""
    idle, halt = {"op": Op.SCALAR}, {"op": Op.HALT}

    def jump(target):
        return {"op": Op.BRANCH, "condition": Condition.NOT_FIRST, "target": target}

    def repeat(target, instruction=idle, level=0):
        return instruction | {"repeat": True, "target": target, "level": level}

    yield [halt], False
    yield [jump(1), halt], False
    yield [idle, jump(1), halt], True
    yield [idle, jump(0), halt], True
    yield [repeat(1, jump(1)), halt], True
    yield [repeat(1), halt], True
    yield [idle, repeat(0), repeat(2), halt], False
    yield [idle, repeat(0), repeat(1), halt], True
    yield [jump(2), idle, idle, repeat(2), halt], False
    # A branch beside the end of a lap must not start the count again.
    yield [jump(1), repeat(0), halt], False
    yield [jump(2), idle, repeat(0), halt], False
    yield [repeat(0), repeat(0), halt], True
    for level in range(1, levels):
        yield [repeat(0, level=level), repeat(0, level=level - 1), halt], False
        yield [repeat(0, level=level), repeat(0, level=level), halt], True
    if levels & levels - 1:
        yield [repeat(0, level=levels), halt], True
    yield {0: jump(words - 1), words - 1: halt}, False
    yield {0: jump(words - 1), words - 1: idle}, True
    for code in range(1 << code_bits(Op)):
        if code not in ops:
            yield [{"op": code}, halt], True


def _faults(bus, host, driver, instructions):
    """Run ``instructions``, which must end one way or the other."""
    window, machine = driver.map["windows"]["program"], host.program.machine
    placed = instructions.items() if isinstance(instructions, dict) else enumerate(instructions)
    for address, fields in placed:
        bits = encode(machine, fields)
        words = [bits >> 32 * part & 0xFFFF_FFFF for part in range(window["columns"])]
        bus.write(window["address"] + address * window["row_bytes"], words)
    driver.start(np.zeros(host.program.kernel.state.columns, int))
    with suppress(DriverError):
        driver.wait()
        return False
    assert not driver.status()["busy"], f"{instructions} did not end"
    return True


def program_rules(bus, host):
    """A program that could run for ever faults, and its nearest legal neighbour does not."""
    driver, machine = host.load(bus), host.program.machine
    driver.set_caps(*[2] * machine.loops)
    for instructions, breaks in _program_cases(
        machine.program_words, machine.loop_levels, machine.ops
    ):
        assert _faults(bus, host, driver, instructions) == breaks, instructions


def wild_programs_end(bus, host, count=40):
    """Loops and branches with no waits, at any level and to anywhere that is not plainly wrong."""
    driver, machine, random = host.load(bus), host.program.machine, Random(0)
    driver.set_caps(*[2] * machine.loops)

    def instruction(at):
        if random.random() < 0.4:
            condition = random.choice([Condition.FIRST, Condition.NOT_FIRST, Condition.NOT_FIRST])
            return {"op": Op.BRANCH, "condition": condition, "target": random.randint(at + 1, 5)}
        level = random.randrange(machine.loop_levels)
        return {"op": Op.NOP, "repeat": True, "level": level, "target": random.randint(0, at)}

    programs = ([*map(instruction, range(5)), {"op": Op.HALT}] for _ in range(count))
    assert {_faults(bus, host, driver, each) for each in programs} == {False, True}


def saturation(bus, host, path, direction):
    assert extremes.saturation(bus, host, path, direction)
    return {f"saturation: {path} {direction}"}


def rounding(bus, host):
    assert extremes.rounding(bus, host)


def long_counts(bus, host, laps=300):
    """Every counter carries into its upper bits, which have an enable of their own."""
    k = Sketch(host, dict.fromkeys(("first", "second"), laps))
    lanes, top = k.machine.lanes, k.format.word_max
    weights, small, large = (k.new(space, lanes) for space in (Space.WEIGHT, *[Space.VECTOR] * 2))
    bit, record, table = k.new(Space.SCALAR, 1), k.new(Space.SCALAR, 1), k.new(Space.TABLE, 2)
    with k.loop("first"):
        k.map(weights, small, bit, weights)
        sums = k.map(k.new(Space.SUM, lanes), large, 1, large)
        k.map(k.new(Space.HIDDEN, lanes), small, bit, sums, function=Function.RELU)
    with k.loop("second"):
        k.store(table, bit, k.fetch(record, table, bit))
        k.map(k.new(Space.VECTOR, lanes), small, bit)
    k.clamp(k.ports["action"], bit, bit, bit, emit=True)
    target = k.target(lambda b: np.full((b.length, b.columns), top if b is large.buffer else 1))
    counted = lock_step(bus, target, random_samples(2, 0), 1).measured
    assert min(n for name, n in counted.items() if not name.startswith("loop_")) >= laps


def frozen_flags(bus, host):
    """``control.freeze`` adds its own flag to a step, and no other."""
    k = Sketch(host, {})
    one = k.new(Space.SCALAR, 1)
    for flag in Flag:
        with k.when(flag):
            steps = k.new(Space.SCALAR, 1)
            k.map(steps, one, 1, steps)
    k.clamp(k.ports["action"], one, one, one, emit=True)
    frozen = k.target(lambda b: np.ones((b.length, b.columns), int)).shipment().changed(frozen=True)
    samples = [next(random_samples(2, 0))._replace(flags=each) for each in range(1 << len(Flag))]
    run = Run(frozen, shipped_steps=len(samples))
    failure = run.drive(afresh(bus), replayed(samples), len(samples))
    assert failure is None, str(failure)


DIRECTED = (program_rules, wild_programs_end, rounding, long_counts, frozen_flags)
