"""Saturation and rounding, on any bus. What is expected comes from the number format alone.

Each check raises on a difference, and returns False if the memories cannot hold its program.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from accel.flows.bundle.target import Target
from accel.flows.regression.guests import Sketch
from accel.flows.verification.scoreboard import Scoreboard
from accel.isa.codes import TABULATED, Function, Space
from accel.isa.format import Words
from accel.isa.sample import Sample
from accel.kernels.ir import Buffer, Kernel, Role

SATURATION_PATHS = (
    "host input",
    "map to vector",
    "map to weight",
    "map to activation",
    "matvec",
    "kept sum",
    "dot",
    "dot to activation",
    "scalar",
    "scalar sum",
)
DIRECTIONS = ("high", "low")
_MOST_COLUMNS = 20
# A build has only the activations that its kernel uses. The exact one is tried first.
_CURVES: dict[Function, Callable[[float], float]] = {
    Function.RELU: lambda x: max(x, 0),
    Function.TANH: np.tanh,
    Function.HALF_TANH: lambda x: np.tanh(x / 2),
    Function.LOGISTIC: lambda x: (1 + np.tanh(x / 2)) / 2,
    Function.NONE: lambda x: x,
}
# Of the coarsest table. The scoreboard holds the same words to the model exactly.
_TABLE_ERROR = 0.02


def extreme_weights(kernel: Kernel, seed: int) -> dict[str, Words]:
    generator, limits = (
        np.random.default_rng(seed),
        [kernel.format.word_min, kernel.format.word_max],
    )
    return {
        b.name: generator.choice(limits, (b.length, b.columns)) for b in kernel.stored(Role.WEIGHT)
    }


def saturation(bus: Any, host: Target, path: str, direction: str) -> bool:
    """Drive the largest sum that ``path`` can meet, and expect the limit and an exact count."""
    terms = host.program.machine.max_terms
    return any(
        _saturates(bus, host, path, direction, terms >> at) for at in range(terms.bit_length())
    )


def _saturates(bus: Any, host: Target, path: str, direction: str, terms: int) -> bool:
    k = Sketch(host)
    format, lanes = k.format, k.machine.lanes
    limit = format.word_max if direction == "high" else format.word_min
    # Every operand is the most negative word, which gives the largest product; `limit` is added.
    sign: dict[str, Any] = {"subtract": direction == "low"}
    vector, scalars = k.new(Space.VECTOR, lanes), k.new(Space.SCALAR, 1, min(terms, _MOST_COLUMNS))
    scalar, addend = scalars.part(0, 1), k.new(Space.SCALAR, 1)
    addends, factors = k.new(Space.WEIGHT, lanes), k.new(Space.SCALAR, 1, scalars.columns)
    function, saturations = Function.NONE, lanes
    if path.endswith("activation"):
        built = k.machine.lane_functions if path.startswith("map") else k.machine.scalar_functions
        function = next((each for each in _CURVES if each in built), Function.NONE)
        if not function:
            return False
    if path == "host input":
        result, saturations = k.ports["state"], 0
    elif path == "map to vector":
        result = k.map(vector, vector, scalar, addends, **sign)
    elif path == "map to weight":
        result = k.map(addends, vector, scalar, addends, **sign)
    elif path == "map to activation":
        hidden = k.map(k.new(Space.HIDDEN, lanes), vector, scalar, function=function, **sign)
        result = k.map(k.new(Space.VECTOR, lanes), hidden)
    elif path == "matvec":
        matrix = k.new(Space.VECTOR, lanes, scalars.columns)
        result = k.matvec(addends, matrix, scalars, addends, **sign)
    elif path == "kept sum":
        # Adding 0 to a sum that was kept in range saturates nothing more.
        kept = k.map(k.new(Space.SUM, lanes), vector, scalar, addends, **sign)
        result = k.map(addends, 0, 1, kept)
    elif path in ("dot", "dot to activation"):
        long, saturations = k.new(Space.VECTOR, terms), 1
        result = k.dot(addend, k.new(Space.WEIGHT, terms), long, addend, function=function, **sign)
    elif path == "scalar":
        result, saturations = k.map(addend, scalar, scalar, addend, **sign), 1
    else:
        result, saturations = k.scalar_dot(k.new(Space.SCALAR, 1), scalars, factors), 1
    k.clamp(k.ports["action"], scalar, scalar, scalar, emit=True)

    def words_of(buffer: Buffer) -> Words:
        word = {addend.buffer: limit, addends.buffer: limit, factors.buffer: ~limit}
        return np.full((buffer.length, buffer.columns), word.get(buffer, format.word_min))

    if not (target := k.target(words_of)):
        return False
    bus.reset()
    board = Scoreboard(target, bus)
    outside = path == "host input"
    board.step(Sample(np.full(2, 3 * limit * format.lsb * outside), 0.0, 0))
    error = board.driver.read_buffer(result.buffer.name) * format.lsb - _CURVES[function](
        limit * format.lsb
    )
    assert (abs(error) <= (_TABLE_ERROR + format.lsb) * (function in TABULATED)).all()
    assert board.driver.counters().get("saturations", saturations) == saturations
    assert board.driver.status()["clipped"] == outside
    board.check_memory()
    return True


def rounding(bus: Any, host: Target) -> bool:
    """Ties go to the even word, and one bit beside a tie decides it, in lanes and in the tree."""
    return all(_rounds(bus, host, sign, beside) for sign in (1, -1) for beside in (-1, 0, 1))


def _rounds(bus: Any, host: Target, sign: int, beside: int) -> bool:
    k = Sketch(host)
    half, operand_limit = 1 << (k.format.frac_bits - 1), 1 << (k.format.operand_bits - 1)
    # A multiplier may be narrower than a word, and both factors must reach it whole.
    factor = min(half, operand_limit // 2)
    counts = np.array([count * half // factor for count in (-3, -1, 1, 3)])
    if max(counts) >= operand_limit:
        return False
    column, row = k.new(Space.WEIGHT, len(counts)), k.new(Space.WEIGHT, 1, len(counts))
    scalar, vector = k.new(Space.SCALAR, 1), k.new(Space.VECTOR, 1)
    results = [
        k.map(k.new(Space.WEIGHT, len(counts)), column, scalar, subtract=sign < 0),
        k.dot(k.new(Space.SCALAR, 1, len(counts)), row, vector, subtract=sign < 0),
    ]
    k.clamp(k.ports["action"], scalar, scalar, scalar, emit=True)

    def words_of(buffer: Buffer) -> Words:
        words = counts if buffer in (column.buffer, row.buffer) else factor + beside
        return np.resize(words, (buffer.length, buffer.columns))

    if not (target := k.target(words_of)):
        return False
    bus.reset()
    board = Scoreboard(target, bus)
    board.step(Sample(np.zeros(2), 0.0, 0))
    exact = np.rint(sign * counts * (factor + beside) / (2 * half))
    for result in results:
        assert (board.driver.read_buffer(result.buffer.name).ravel() == exact).all()
    board.check_memory()
    return True
