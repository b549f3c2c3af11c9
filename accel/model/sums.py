"""The routines that compute ``c ± Σ a·b``. Each returns how many of its results saturated.

Vectors are padded with zeros to whole packs, and a result leaves what lies beyond its end alone.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from accel.isa.format import Words
from accel.model import code as k
from accel.model.arithmetic import activated, kept, narrowed, rounded, vanishes, widened
from accel.model.code import u
from accel.model.packs import WIDTH, lane_numbers, load, store, take, total, where
from accel.support.jit import inlined

Memory = NDArray[Any]


class Numbers(NamedTuple):
    """What the functions of ``accel.model.arithmetic`` need of the number format."""

    unit: tuple[int, int]
    curve: Any
    exact_below: int


@inlined
def map_columns(op: Words, memory: Memory, numbers: Numbers) -> Any:
    """Return the saturations, and the lost updates."""
    a, b, c, result = op[k.A], op[k.B], op[k.C], op[k.RESULT]
    factor = numbers.exact_below, op[k.FACTOR_MASK]
    saturations = lost = lane_numbers() & 0
    for _ in range(op[k.COLUMNS]):
        i = 0
        while i < op[k.LENGTH]:
            first = narrowed(load(memory, a + i), factor)
            if op[k.ROUTINE] == k.MAP_VECTOR:
                product = first * narrowed(load(memory, b + i), factor)
            else:
                product = first * narrowed(memory[u(b)], factor)
            if op[k.UPDATES]:
                lost = lost + vanishes(product, numbers.unit)
            overflowed = _finish(op, memory, product, c + i, result + i, i, numbers)
            saturations, i = saturations + overflowed, i + WIDTH
        a, b = a + op[k.A_STEP], b + op[k.B_STEP]
        c, result = c + op[k.C_STEP], result + op[k.RESULT_STEP]
    return saturations, lost


@inlined
def matvec(op: Words, memory: Memory, numbers: Numbers) -> Any:
    factor = numbers.exact_below, op[k.FACTOR_MASK]
    saturations, i = lane_numbers() & 0, 0
    while i < op[k.LENGTH]:
        a, b = op[k.A] + i, op[k.B]
        products = narrowed(load(memory, a), factor) * narrowed(memory[u(b)], factor)
        for _ in range(1, op[k.COLUMNS]):
            a, b = a + op[k.A_STEP], b + op[k.B_STEP]
            products = products + narrowed(load(memory, a), factor) * narrowed(memory[u(b)], factor)
        overflowed = _finish(op, memory, products, op[k.C] + i, op[k.RESULT] + i, i, numbers)
        saturations, i = saturations + overflowed, i + WIDTH
    return saturations


@inlined
def product(op: Words, memory: Memory, numbers: Numbers, spare: int) -> Any:
    """A matrix times each member's terms. Element (i, j) is at ``i × A_ROW + j × A_STEP``.

    The factors are narrowed once, into the memory from ``spare`` on, and each pack of the matrix
    then serves several members.
    """
    factor = numbers.exact_below, op[k.FACTOR_MASK]
    length, terms, members = op[k.LENGTH], op[k.COLUMNS], op[k.MEMBERS]
    sums, strip = spare, spare + k.BLOCK * WIDTH
    narrow, pitch = strip + terms * WIDTH, terms + -terms % WIDTH
    for member in range(members):
        for j in range(0, terms, WIDTH):
            at = op[k.B] + member * op[k.B_MEMBER] + j * op[k.B_STEP]
            pack = _spaced(memory, at, op[k.B_STEP], terms - j)
            store(memory, narrow + member * pitch + j, narrowed(pack, factor))

    saturations = lane_numbers() & 0
    for i in range(0, length, WIDTH):
        for j in range(terms):
            at = op[k.A] + i * op[k.A_ROW] + j * op[k.A_STEP]
            pack = _spaced(memory, at, op[k.A_ROW], length - i)
            store(memory, strip + j * WIDTH, narrowed(pack, factor))
        for first in range(0, members, k.BLOCK):
            _multiply_block(memory, strip, narrow + first * pitch, pitch, terms, sums)
            for member in range(first, min(first + k.BLOCK, members)):
                c = op[k.C] + member * op[k.C_MEMBER] + i
                result = op[k.RESULT] + member * op[k.RESULT_MEMBER] + i
                pack = load(memory, sums + (member - first) * WIDTH)
                saturations = saturations + _finish(op, memory, pack, c, result, i, numbers)
    return saturations


@inlined
def _spaced(memory: Memory, at: int, step: int, count: int) -> Any:
    """Return a pack that starts with the ``count`` values that lie ``step`` apart."""
    if step == 1:
        return load(memory, at)
    return take(memory, where(lane_numbers() < count, lane_numbers() * step, 0) + at)


@inlined
def _multiply_block(memory: Memory, a: int, b: int, pitch: int, terms: int, sums: int) -> None:
    one = two = three = four = where(lane_numbers() < 0, load(memory, a), 0)
    for j in range(terms):
        column = load(memory, a + j * WIDTH)
        one = one + column * memory[u(b + j)]
        two = two + column * memory[u(b + j + pitch)]
        three = three + column * memory[u(b + j + 2 * pitch)]
        four = four + column * memory[u(b + j + 3 * pitch)]
    store(memory, sums, one)
    store(memory, sums + WIDTH, two)
    store(memory, sums + 2 * WIDTH, three)
    store(memory, sums + 3 * WIDTH, four)


@inlined
def _finish(
    op: Words, memory: Memory, products: Any, c: int, result: int, i: int, numbers: Numbers
) -> Any:
    """Complete the pack of results from element ``i`` on."""
    start = widened(load(memory, c), op[k.C_SHIFT] & 63)
    sums = start - products if op[k.SIGN] < 0 else start + products
    left = op[k.LENGTH] - i
    if left < WIDTH:
        sums = where(lane_numbers() < left, sums, 0)
    if op[k.KEEP]:
        store(memory, op[k.KEEP] + i, kept(sums, numbers.unit))
    words, saturated = rounded(sums, numbers.unit)
    if op[k.FUNCTION]:
        words = activated(words, (op[k.FUNCTION], *numbers.curve))
    if left < WIDTH:
        words = where(lane_numbers() < left, words, load(memory, result))
    store(memory, result, words)
    return saturated


@inlined
def reduce(op: Words, memory: Memory, numbers: Numbers) -> int:
    a, b, c, saturations = op[k.A], op[k.B], op[k.C], 0
    factor, unit = (numbers.exact_below, op[k.FACTOR_MASK]), numbers.unit
    for j in range(op[k.COLUMNS]):
        if op[k.ROUTINE] == k.DOT:
            pack, i = where(lane_numbers() < 0, load(memory, a), 0), 0
            while i < op[k.LENGTH]:
                each = narrowed(load(memory, a + i), factor) * narrowed(load(memory, b + i), factor)
                if op[k.KEEP]:
                    words, saturated = rounded(each, unit)
                    store(memory, op[k.KEEP] + i, words)
                    saturations += total((lane_numbers() & 0) + saturated)
                pack, i = pack + each, i + WIDTH
            products = total(pack)
        else:
            products = narrowed(memory[u(a)], factor) * narrowed(memory[u(b)], factor)
            for i in range(1, op[k.LENGTH]):
                term = memory[u(b + i * op[k.B_STEP])]
                products += narrowed(memory[u(a + i)], factor) * narrowed(term, factor)
        start = widened(memory[u(c)], unit[0])
        word, overflowed = rounded(start - products if op[k.SIGN] < 0 else start + products, unit)
        saturations += overflowed
        memory[u(op[k.RESULT] + j)] = (
            activated(word, (op[k.FUNCTION], *numbers.curve)) if op[k.FUNCTION] else word
        )
        a, b, c = a + op[k.A_STEP], b + op[k.B_STEP], c + op[k.C_STEP]
    return saturations
