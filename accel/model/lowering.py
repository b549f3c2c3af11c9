"""Turns a kernel into the table that the interpreter runs."""

from typing import NamedTuple

import numpy as np

from accel.isa.codes import Index, Op, Space
from accel.isa.format import Words
from accel.kernels.ir import Buffer, Kernel, Operand, Operation, View
from accel.model import code as k
from accel.model.packs import WIDTH

_ROUTINES = {
    Op.MATVEC: k.MATVEC,
    Op.DOT: k.DOT,
    Op.SCALAR: k.SCALAR,
    Op.CLAMP: k.CLAMP,
    Op.NOISE: k.NOISE,
    Op.UNIFORM: k.UNIFORM,
    Op.FETCH: k.FETCH,
    Op.STORE: k.STORE,
    Op.BRANCH: k.BRANCH,
    Op.HALT: k.NOTHING,
    Op.NOP: k.NOTHING,
}


class _Walk(NamedTuple):
    """Where an operand starts in the flat memory, and how far it moves."""

    start: int
    per_column: int
    per_member: int
    constant: bool


class _Shape(NamedTuple):
    """A routine and its extent. One that gives the operation's results faster may replace it."""

    routine: int
    length: int
    columns: int
    members: int
    a: _Walk
    b: _Walk
    c: _Walk
    result: _Walk
    a_row: int = 1


class Layout:
    """One flat memory: zeros, ones, room for dropped results, then each buffer by columns.

    The tables come last, and after them the interpreter's own spare room.
    """

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        longest = _whole_packs(
            max(max(op.length, op.columns, op.members) for op in kernel.operations)
        )
        self.zeros, self.ones, self.dropped, end = range(0, 4 * longest, longest)
        self._starts: dict[Buffer, int] = {}
        for buffer in sorted(kernel.buffers, key=lambda each: each.space == Space.TABLE):
            self._starts[buffer] = end
            end += _whole_packs(_column_words(buffer) * buffer.columns)
        self._shapes = [_faster(self._shape(each)) for each in kernel.operations]
        self.spare = end
        self.size = end + max(WIDTH, *map(_spare_words, self._shapes))

    def span(self, view: View | Buffer) -> slice:
        """Return where ``view`` is, padding included."""
        buffer, start, columns = View(view, 0, view.columns) if isinstance(view, Buffer) else view
        first = self._starts[buffer] + start * _column_words(buffer)
        return slice(first, first + columns * _column_words(buffer))

    def code(self) -> Words:
        code = np.zeros((len(self._shapes), k.CODE_COLUMNS), np.int64)
        for row, operation, shape in zip(code, self._kernel.operations, self._shapes, strict=True):
            walks = shape.a, shape.b, shape.c, shape.result
            row[k.A : k.A_ROW] = [walk[field] for field in range(3) for walk in walks]
            for column, value in self._fields(operation, shape).items():
                row[column] = value
        return code

    def _fields(self, operation: Operation, shape: _Shape) -> dict[int, int]:
        format, c, result = self._kernel.format, operation.c, operation.result
        exact = Space.ONE in (operation.a.space, operation.b.space)
        table = c if operation.op == Op.FETCH else result
        steps_members = shape.members > 1 and shape.routine != k.PRODUCT
        return {
            k.ROUTINE: shape.routine,
            k.LENGTH: shape.length,
            k.COLUMNS: shape.columns,
            k.MEMBERS: shape.members,
            k.A_ROW: shape.a_row,
            k.C_SHIFT: 0 if c.space == Space.SUM else format.frac_bits,
            k.KEEP: self.span(operation.keep).start if operation.keep else 0,
            k.FACTOR_MASK: -1 if exact else -1 << format.dropped_bits,
            k.SIGN: -1 if operation.subtract else 1,
            k.FUNCTION: operation.function,
            k.UPDATES: operation.op == Op.MAP and result.space == c.space == Space.WEIGHT,
            k.SLOTS: table.view.length if table.view else 0,
            k.COMPARES: operation.condition.tests_data,
            k.FLAG: operation.condition.flag,
            k.CAP_BELOW: operation.condition.cap_below,
            k.NEGATED: operation.condition.negated,
            k.LOOP: operation.loop,
            k.TARGET: operation.target,
            k.AFTERWARDS: k.NEXT_MEMBER * steps_members | k.NEXT_LAP * operation.repeat,
        }

    def _shape(self, operation: Operation) -> _Shape:
        a, b, c, result = map(self._walk, (operation.a, operation.b, operation.c, operation.result))
        spreads_b = operation.b.space in (Space.SCALAR, Space.ONE)
        routine = _ROUTINES.get(operation.op, k.MAP_SCALAR if spreads_b else k.MAP_VECTOR)
        in_words = not operation.keep and operation.c.space != Space.SUM
        if operation.op == Op.MAP and operation.b.space == Space.ONE and in_words:
            routine = k.MAP_ADD
        if routine == k.SCALAR and operation.length > 1:
            b = b._replace(per_column=operation.b.spacing)
        if result.constant:
            result = result._replace(start=self.dropped)
        extent = operation.length, operation.columns, operation.members
        return _Shape(routine, *extent, a, b, c, result)

    def _walk(self, operand: Operand) -> _Walk:
        if not operand.view:
            return _Walk(self.ones if operand.space == Space.ONE else self.zeros, 0, 0, True)
        words = _column_words(operand.view.buffer)
        per_column = words * operand.spacing if operand.stride >= Index.COLUMN else 0
        return _Walk(self.span(operand.view).start, per_column, words * operand.step, False)


def _faster(shape: _Shape) -> _Shape:
    """Return ``shape`` as a matrix product, or its scalars as a vector, where that fits."""
    routine, length, columns, members, a, b, c, result, _ = shape
    one_result = routine in (k.DOT, k.CLAMP) or (routine == k.SCALAR and length == 1)
    if one_result and columns == result.per_member == 1:
        # The members are as good as columns.
        a, b, c, result = (
            w._replace(per_column=w.per_member, per_member=0) for w in (a, b, c, result)
        )
        shape = _Shape(routine, length, members, 1, a, b, c, result)
        return _faster(shape) if max(a.per_column, b.per_column, c.per_column) <= 1 else shape
    c_is_vector = c.constant or c.per_column == 1
    shares_matrix = members >= k.BLOCK and not a.per_member
    if routine == k.MATVEC and shares_matrix:
        return shape._replace(routine=k.PRODUCT)
    if routine == k.DOT and shares_matrix and c_is_vector and not b.per_column:
        down = a._replace(per_column=1), b._replace(per_column=1)
        return _Shape(k.PRODUCT, columns, length, members, *down, c, result, a.per_column)
    if routine != k.SCALAR:
        return shape
    if length > 1:
        if b.per_column == 1:
            return shape if length % WIDTH else shape._replace(routine=k.DOT)
        side_by_side = b.per_member == result.per_member == 1 and (c.constant or c.per_member == 1)
        if shares_matrix and side_by_side:
            # The members' sums are one vector, and `b` is its matrix.
            return _Shape(k.MATVEC, members, length, 1, b, a._replace(per_column=1), c, result)
        return shape
    if not (a.constant or a.per_column):
        a, b = b, a
    if columns >= WIDTH and c_is_vector and (a.constant or a.per_column):
        routine = k.MAP_VECTOR if b.per_column else k.MAP_SCALAR
        return _Shape(routine, columns, 1, members, a, b, c, result)
    return shape


def _spare_words(shape: _Shape) -> int:
    """Return the room for a product's sums, one strip of its matrix, and all its members' terms."""
    if shape.routine != k.PRODUCT:
        return 0
    terms = _whole_packs(shape.columns)
    return (k.BLOCK + terms) * WIDTH + (shape.members + k.BLOCK) * terms


def _whole_packs(words: int) -> int:
    return words + -words % WIDTH


def _column_words(buffer: Buffer) -> int:
    if buffer.space == Space.SCALAR:
        return 1
    # An odd number of packs keeps the rows of a matrix out of each other's cache sets.
    return _whole_packs(buffer.length) | WIDTH
