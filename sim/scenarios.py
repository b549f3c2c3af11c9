"""Regressions that take a bus, so that they run on any simulator and on mutated Verilog.

Each raises ``AssertionError`` on a difference, and returns the coverage bins that it hit.
"""

import numpy as np

from accel.bundle.target import Target
from accel.isa.codes import Function, Space
from accel.kernels.ir import Role
from accel.verification.run import Run
from accel.verification.scoreboard import Scoreboard, Stimulus
from accel.verification.sources import choose_source, random_samples, replayed
from sim.coverage import design_bins, program_bins
from sim.random_designs import design_of
from sim.random_programs import Sketch, random_program

# Memories with room for the kernels of these regressions, some of them no power of two deep.
ROOM = {
    "hardware.weight_rows": 47,
    "hardware.vector_rows": 64,
    "hardware.scalar_words": 90,
    "hardware.program_words": 96,
}


def workbench(lanes, word_bits):
    """Return the target of a design whose hardware can run the kernels of these regressions."""
    network = {"states": 3, "actions": 2, "actor_hidden": 4, "critic_hidden": 3 * lanes}
    hardware = {"lanes": lanes, "word_bits": word_bits}
    return Target.of(design_of({"network": network, "hardware": hardware} | ROOM, "workbench"))


def lock_step(bus, target, source, steps, memory_every=1):
    run = Run(target)
    failure = run.drive(bus, source, steps, memory_every)
    assert failure is None, str(failure)
    assert run.tally.steps == steps
    return run.tally


def learning(bus, target, seed, steps=8):
    """Run ``target`` on its own samples; then, from weights at their limits, on huge ones."""
    program, format = target.program, target.program.machine.format
    tally = lock_step(bus, target, choose_source(target.design, program, seed)[1], steps, steps)
    generator = np.random.default_rng(seed)
    extreme = {
        buffer.name: generator.choice(
            [format.word_min, format.word_max], (buffer.length, buffer.columns)
        )
        for buffer in program.kernel.stored(Role.WEIGHT)
    }
    huge = random_samples(program.kernel.state.columns, seed, 2 * format.limit)
    stressed = lock_step(bus, target.starting_from(extreme), huge, 3, 3)
    return design_bins(target, tally) | program_bins(target, stressed)


def program(bus, host, seed):
    target = random_program(host, seed)
    samples = random_samples(2, seed)
    flags = np.random.default_rng(seed).permutation(8)[:3].tolist()
    source = replayed([next(samples)._replace(flags=each) for each in flags])
    return program_bins(target, lock_step(bus, target, source, len(flags)))


def saturation(bus, host, path, direction):
    """Drive the largest sum that ``path`` can meet, and expect the limit and an exact count.

    The expected words come from the number format, not from the model.
    """
    k = Sketch(host)
    format, lanes, terms = k.format, k.machine.lanes, k.machine.max_terms
    limit = format.word_max if direction == "high" else format.word_min
    # Every operand is the most negative word, which gives the largest product; `limit` is added.
    sign = {"subtract": direction == "low"}
    vector, scalars = k.new(Space.VECTOR, lanes), k.new(Space.SCALAR, 1, min(terms, 20))
    scalar, addend = scalars.part(0, 1), k.new(Space.SCALAR, 1)
    addends, factors = k.new(Space.VECTOR, lanes), k.new(Space.SCALAR, 1, scalars.columns)
    expected, saturations = limit, lanes
    if path == "host input":
        result, saturations = k.ports["state"], 0
    elif path == "map to vector":
        result = k.map(addends, vector, scalar, addends, **sign)
    elif path == "map to weight":
        result = k.map(k.new(Space.WEIGHT, lanes), vector, scalar, addends, **sign)
    elif path == "map to activation":
        hidden = k.map(k.new(Space.HIDDEN, lanes), vector, scalar, function=Function.RELU, **sign)
        result, expected = k.map(k.new(Space.VECTOR, lanes), hidden), max(limit, 0)
    elif path == "matvec":
        matrix = k.new(Space.WEIGHT, lanes, scalars.columns)
        result = k.matvec(addends, matrix, scalars, addends, **sign)
    elif path == "kept sum":
        # Adding 0 to a sum that was kept in range saturates nothing more.
        kept = k.map(k.new(Space.SUM, lanes), vector, scalar, addends, **sign)
        result = k.map(addends, 0, 1, kept)
    elif path in ("dot", "dot to activation"):
        long, saturations = k.new(Space.VECTOR, terms), 1
        function = Function.NONE if path == "dot" else Function.RELU
        result = k.dot(addend, long, long, addend, function=function, **sign)
        expected = max(limit, 0) if function else limit
    elif path == "scalar":
        result, saturations = k.map(addend, scalar, scalar, addend, **sign), 1
    else:
        result, saturations = k.scalar_dot(k.new(Space.SCALAR, 1), scalars, factors), 1
    k.clamp(k.ports["action"], scalar, scalar, scalar, emit=True)

    def words_of(buffer):
        word = {addend.buffer: limit, addends.buffer: limit, factors.buffer: ~limit}
        return np.full((buffer.length, buffer.columns), word.get(buffer, format.word_min))

    board = Scoreboard(k.target(words_of), bus)
    outside = path == "host input"
    board.step(Stimulus(np.full(2, 3 * limit * format.lsb * outside), 0.0, 0))
    assert (board.driver.read_buffer(result.buffer.name) == expected).all()
    assert board.tally.measured["saturations"] == saturations
    assert board.driver.status()["clipped"] == outside
    board.check_memory()
    return {f"saturation: {path} {direction}"}
