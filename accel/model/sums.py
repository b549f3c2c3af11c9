"""The routines that compute ``c ± Σ a·b``. Each returns how many of its results saturated.

Vectors are padded with zeros to whole packs, and a result leaves what lies beyond its end alone.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from accel.isa.format import Words
from accel.model import code as k
from accel.model.arithmetic import activated, kept, narrowed, rounded, saturated, vanishes, widened
from accel.model.code import u
from accel.model.packs import WIDTH, factors, lane_numbers, load, store, take, total, where
from accel.support.jit import inlined

Memory = NDArray[Any]


class Numbers(NamedTuple):
    """What the functions of ``accel.model.arithmetic`` need of the number format."""

    unit: tuple[int, int]
    curve: Any
    exact_below: int


class _Ending(NamedTuple):
    """How an operation completes its sums.

    The compiler must take a store to memory for a change of the code too, so each routine reads
    its fields before its loops.
    """

    length: int
    c_shift: int
    subtracts: bool
    keep: int
    function: int


@inlined
def _ending(op: Words) -> _Ending:
    return _Ending(op[k.LENGTH], op[k.C_SHIFT] & 63, op[k.SIGN] < 0, op[k.KEEP], op[k.FUNCTION])


@inlined
def map_columns(op: Words, memory: Memory, numbers: Numbers) -> Any:
    """Return the saturations, and the lost updates."""
    a, b, c, result = op[k.A], op[k.B], op[k.C], op[k.RESULT]
    factor = numbers.exact_below, op[k.FACTOR_MASK]
    saturations = lost = lane_numbers() & 0
    ending, by_vector, updates = _ending(op), op[k.ROUTINE] == k.MAP_VECTOR, op[k.UPDATES]
    for _ in range(op[k.COLUMNS]):
        i, scalar = 0, where(lane_numbers() < WIDTH, narrowed(memory[u(b)], factor), 0)
        while i < ending.length:
            second = narrowed(load(memory, b + i), factor) if by_vector else scalar
            product = narrowed(load(memory, a + i), factor) * second
            if updates:
                lost = lost + vanishes(product, numbers.unit)
            overflowed = _finish(ending, memory, product, c + i, result + i, i, numbers)
            saturations, i = saturations + overflowed, i + WIDTH
        a, b = a + op[k.A_STEP], b + op[k.B_STEP]
        c, result = c + op[k.C_STEP], result + op[k.RESULT_STEP]
    return saturations, lost


@inlined
def add_columns(op: Words, memory: Memory, numbers: Numbers) -> Any:
    """Compute ``c ± a``, which needs no multiplying and no rounding."""
    a, c, result, ending = op[k.A], op[k.C], op[k.RESULT], _ending(op)
    saturations = lane_numbers() & 0
    for _ in range(op[k.COLUMNS]):
        i = 0
        while i < ending.length:
            start, term = load(memory, c + i), load(memory, a + i)
            sums = _within(ending, start - term if ending.subtracts else start + term, i)
            words, overflowed = saturated(sums, numbers.unit)
            _put(ending, memory, words, result + i, i, numbers)
            saturations, i = saturations + overflowed, i + WIDTH
        a, c, result = a + op[k.A_STEP], c + op[k.C_STEP], result + op[k.RESULT_STEP]
    return saturations


@inlined
def matvec(op: Words, memory: Memory, numbers: Numbers) -> Any:
    factor = numbers.exact_below, op[k.FACTOR_MASK]
    saturations, i, ending = lane_numbers() & 0, 0, _ending(op)
    while i < op[k.LENGTH]:
        a, b = op[k.A] + i, op[k.B]
        products = narrowed(load(memory, a), factor) * narrowed(memory[u(b)], factor)
        for _ in range(1, op[k.COLUMNS]):
            a, b = a + op[k.A_STEP], b + op[k.B_STEP]
            products = products + narrowed(load(memory, a), factor) * narrowed(memory[u(b)], factor)
        overflowed = _finish(ending, memory, products, op[k.C] + i, op[k.RESULT] + i, i, numbers)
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
    a, a_row, a_step, ending = op[k.A], op[k.A_ROW], op[k.A_STEP], _ending(op)
    b, b_member, b_step = op[k.B], op[k.B_MEMBER], op[k.B_STEP]
    c_member, result_member = op[k.C_MEMBER], op[k.RESULT_MEMBER]
    for member in range(members):
        j = 0
        while j < terms:
            pack = _spaced(memory, b + member * b_member + j * b_step, b_step, terms - j)
            store(memory, narrow + member * pitch + j, narrowed(pack, factor))
            j += WIDTH

    saturations = lane_numbers() & 0
    for i in range(0, length, WIDTH):
        for j in range(terms):
            pack = _spaced(memory, a + i * a_row + j * a_step, a_row, length - i)
            store(memory, strip + j * WIDTH, narrowed(pack, factor))
        c, result = op[k.C] + i, op[k.RESULT] + i
        for member in range(members):
            place = member & k.BLOCK - 1
            if place == 0:
                _multiply_block(memory, strip, narrow + member * pitch, pitch, terms, sums)
            pack = load(memory, sums + place * WIDTH)
            saturations = saturations + _finish(ending, memory, pack, c, result, i, numbers)
            c, result = c + c_member, result + result_member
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
        one = one + column * factors(memory, b + j)
        two = two + column * factors(memory, b + j + pitch)
        three = three + column * factors(memory, b + j + 2 * pitch)
        four = four + column * factors(memory, b + j + 3 * pitch)
    store(memory, sums, one)
    store(memory, sums + WIDTH, two)
    store(memory, sums + 2 * WIDTH, three)
    store(memory, sums + 3 * WIDTH, four)


@inlined
def _finish(
    ending: _Ending, memory: Memory, products: Any, c: int, result: int, i: int, numbers: Numbers
) -> Any:
    """Complete the pack of results from element ``i`` on."""
    start = widened(load(memory, c), ending.c_shift)
    sums = _within(ending, start - products if ending.subtracts else start + products, i)
    if ending.keep:
        store(memory, ending.keep + i, kept(sums, numbers.unit))
    words, overflowed = rounded(sums, numbers.unit)
    _put(ending, memory, words, result, i, numbers)
    return overflowed


@inlined
def _within(ending: _Ending, sums: Any, i: int) -> Any:
    left = ending.length - i
    return where(lane_numbers() < left, sums, 0) if left < WIDTH else sums


@inlined
def _put(
    ending: _Ending, memory: Memory, words: Any, result: int, i: int, numbers: Numbers
) -> None:
    if ending.function:
        words = activated(words, (ending.function, *numbers.curve))
    left = ending.length - i
    if left < WIDTH:
        words = where(lane_numbers() < left, words, load(memory, result))
    store(memory, result, words)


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
                    words, beyond = rounded(each, unit)
                    store(memory, op[k.KEEP] + i, words)
                    saturations += total((lane_numbers() & 0) + beyond)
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
