"""The language that kernels are written in. It refuses what the datapath cannot do."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from numbers import Integral, Real
from typing import Any, Literal, TypeVar

from accel.isa.codes import FLAG_CONDITIONS, Condition, Flag, Function, Index, Op, Space
from accel.isa.format import Format
from accel.kernels import rules
from accel.kernels.errors import KernelError
from accel.kernels.ir import (
    NOTHING,
    Buffer,
    Kernel,
    Operand,
    Operation,
    Role,
    Shown,
    Stack,
    View,
    operand_of,
)
from accel.kernels.routing import check_operation
from accel.kernels.symbols import Size

# 0 and 1 stand for themselves, and cost no memory access.
Value = View | Literal[0, 1]
Values = Value | Stack
Result = TypeVar("Result", View, Stack)
Scope = AbstractContextManager[None]

_ONE = Operand(Space.ONE)


class Builder:
    """Records one step of an algorithm, to run on the model and on the chip.

    Declare buffers, add operations in the order in which they happen, and call :meth:`finish`::

        k = Builder(format, {"learn": 4})
        state, reward = k.state("state", 0.0, 0.0), k.state("reward", 0.0)
        gains, action = k.state("gains", 0.5, -0.25), k.state("action", 0.0)
        k.map(action, k.scalar_dot(k.scalars("wanted"), gains, state), emit=True)
        with k.unless(Flag.FROZEN), k.loop("learn"):
            k.map(gains, state, reward, gains)
        kernel = k.finish(
            state=state, reward=reward, value=reward, action=action, rest_action=[0.0]
        )

    A buffer is ``length × columns`` values. *Scalars* form one row. *Vectors* are spread over the
    lanes, and a matrix is several columns of them. Each declaration and each operation returns a
    ``View``, whose ``part`` selects columns. An operand is a view, 0 or 1; any other number must
    be a :meth:`setting`.

    :meth:`map`, :meth:`matvec` and :meth:`dot` sum exactly, then round and saturate once. Their
    options are:

    - ``subtract=True``: take the products from ``c``.
    - ``function``: an activation. A vector with one goes to a ``Space.HIDDEN`` buffer.
    - ``keep``: a ``Space.SUM`` vector that also gets the unrounded sum, to be a later ``c``. For
      ``dot``, a vector that gets each product.
    - ``emit=True``: these scalars are the action, which leaves the chip at once. Exactly one
      operation emits, outside all loops and conditions.

    ``view.stacked(n)`` splits a view into a ``Stack`` of n members, such as the samples of a
    minibatch. An operation whose result is a stack runs once for each member, as one instruction.
    Its operands are stacks of as many members, or views that all members share.

    A call that breaks a rule raises ``KernelError``, which names the rule, and adds nothing.
    Set ``phase`` to name the work that follows, in such errors and in cost reports.
    """

    def __init__(self, format: Format, loops: Mapping[str, int] | None = None) -> None:
        """``loops`` gives each loop's name and its cap on laps, which the host can change."""
        self.format, self.phase = format, ""
        self._loops = {
            name: _whole(cap, f"the cap of {name}") for name, cap in (loops or {}).items()
        }
        rules.check_format(format)
        rules.check_loops(self._loops)
        self._buffers: dict[str, Buffer] = {}
        self._operations: list[Operation] = []
        self._exits: list[list[Operation]] = []
        """The branches that leave each open loop."""
        self._open_blocks = self._last_block_stop = 0

    def buffer(self, name: str, space: Space, length: int, columns: int = 1, **more: Any) -> View:
        """Declare a buffer in any memory. ``more`` are fields of ``Buffer``.

        Without a ``role`` it is scratch: each step must write it before reading it. A name is
        declared once, and is a C identifier, as the drivers show it.
        """
        shape = _whole(length, f"the length of {name}"), _whole(columns, f"the width of {name}")
        buffer = Buffer(name, space, *shape, **more)
        rules.check_buffer(buffer, self.format)
        if self._buffers.setdefault(name, buffer) is not buffer:
            raise KernelError(f"{name} is declared twice; keep the first view, or use another name")
        return View(buffer, 0, buffer.columns)

    def vector(self, name: str, length: int, columns: int = 1) -> View:
        """Declare a scratch vector, or a matrix of ``columns`` of them."""
        return self.buffer(name, Space.VECTOR, length, columns)

    def scalars(self, name: str, count: int = 1) -> View:
        """Declare ``count`` scratch scalars."""
        return self.buffer(name, Space.SCALAR, 1, count)

    def weights(self, name: str, length: int, columns: int, spread: float) -> View:
        """Declare a learnt matrix, which the seed draws uniformly from within ``±spread``."""
        return self.buffer(name, Space.WEIGHT, length, columns, role=Role.WEIGHT, spread=spread)

    def state(self, name: str, *values: float, follows: str = "") -> View:
        """Declare scalars that start as ``values``, and are carried from step to step.

        A warm start keeps them, unless they ``follow`` a setting, by name, that has changed.
        """
        return self._stored(name, values, Role.STATE, follows=follows)

    def table(self, name: str, slots: int, fields: int) -> View:
        """Declare ``slots`` records of ``fields`` words, 0 at first, carried from step to step."""
        return self.buffer(name, Space.TABLE, slots, fields, role=Role.STATE)

    def flag(self, name: str, meaning: str) -> View:
        """Declare a scalar of state, 0 at first. A status bit shows at any time if it is not 0."""
        return self._stored(name, (0.0,), Role.STATE, shown=Shown.FLAG, meaning=meaning)

    def counter(self, name: str, meaning: str) -> View:
        """Declare a scalar of state, 0 at first. A register shows its word at any time.

        So it counts in least significant bits, and like any sum it stops at the largest word.
        """
        return self._stored(name, (0.0,), Role.STATE, shown=Shown.COUNT, meaning=meaning)

    def setting(
        self, name: str, *values: float, worst_case: Sequence[float] = (), keys: Sequence[str] = ()
    ) -> View:
        """Declare scalars that the host loads, and that the kernel only reads.

        ``worst_case`` are values that keep the step on its longest path, for verification.
        ``keys`` are the design keys behind the values, to name if rounding distorts one.
        """
        options = {"worst_case": tuple(map(float, worst_case)) or None, "keys": tuple(keys)}
        return self._stored(name, values, Role.SETTING, **options)

    def map(
        self, result: Result, a: Values, b: Values = 1, c: Values = 0, **options: Any
    ) -> Result:
        """``result = c ± a·b`` for each element; ``map(x, y)`` copies, and ``map(x, 0)`` clears.

        Scalars come from scalars. For a vector only ``b`` may be scalars. A single column is
        repeated across the result's columns, and a scalar down its rows, so a vector times
        scalars is an outer product. An operand may be the result itself.
        """
        op = Op.SCALAR if _member(result).buffer.space == Space.SCALAR else Op.MAP
        return self._compute(op, result, result, a, b, c, **options)

    def matvec(
        self, result: Result, matrix: View | Stack, b: Values, c: Values = 0, **options: Any
    ) -> Result:
        """``result = c ± matrix @ b``, from one scalar for each column to a vector.

        ``b`` may be a transposed stack: a weight's gradient is then one sum over a minibatch.
        """
        return self._compute(Op.MATVEC, matrix, result, matrix, b, c, **options)

    def dot(
        self, result: Result, matrix: View | Stack, b: Values, c: Values = 0, **options: Any
    ) -> Result:
        """``result = c ± matrix.T @ b``, from a vector to one scalar for each column."""
        return self._compute(Op.DOT, matrix, result, matrix, b, c, **options)

    def scalar_dot(
        self, result: Result, a: Values, b: View | Stack, c: Values = 0, **options: Any
    ) -> Result:
        """``result = c ± a · b`` for two lists of scalars. ``a`` may be 1, ``b`` transposed."""
        return self._compute(Op.SCALAR, b, result, a, b, c, sums=True, **options)

    def clamp(
        self, result: Result, a: View | Stack, low: Values, high: Values, *, emit: bool = False
    ) -> Result:
        """``result = low if a < low else min(a, high)``, for scalars."""
        return self._compute(Op.CLAMP, result, result, a, low, high, emit=emit)

    def noise(self, result: View) -> View:
        """Fill scalars with bell-shaped noise within ±1; with 0 in a frozen step."""
        return self._compute(Op.NOISE, result, result, 0, 0, 0)

    def uniform(self, result: View) -> View:
        """Fill scalars with noise that is spread evenly over [-1/2, 1/2); with 0 if frozen."""
        return self._compute(Op.UNIFORM, result, result, 0, 0, 0)

    def fetch(self, result: Result, table: View, slot: View | Stack) -> Result:
        """Copy one record's fields to scalars, or 0 if ``table`` has no such slot.

        ``slot`` is one scalar, and counts in least significant bits.
        """
        return self._compute(Op.FETCH, result, result, slot, 0, table)

    def store(self, table: View, slot: View, values: View) -> None:
        """Copy scalars to one record's fields, unless ``table`` has no such slot."""
        self._compute(Op.STORE, values, table, slot, values, 0)

    def when(self, flag: Flag | Condition) -> Scope:
        """Run the ``with`` block only in a step that has ``flag``."""
        return self._skip(_condition(flag).opposite)

    def unless(self, flag: Flag | Condition) -> Scope:
        """Skip the ``with`` block in a step that has ``flag``."""
        return self._skip(_condition(flag))

    def when_within(self, value: View, bounds: View) -> Scope:
        """Run the ``with`` block only if ``bounds[0] <= value <= bounds[1]``, for one scalar."""
        return self._skip(Condition.OUTSIDE, **_comparison(value, bounds))

    def unless_within(self, value: View, bounds: View) -> Scope:
        """Skip the ``with`` block if ``bounds[0] <= value <= bounds[1]``."""
        return self._skip(Condition.WITHIN, **_comparison(value, bounds))

    def when_capped_at_zero(self, loop: str) -> Scope:
        """Run the ``with`` block only if ``loop``'s cap is 0."""
        return self._skip(Condition.SOME_LAPS, loop=self._loop_number(loop))

    def unless_capped_at_zero(self, loop: str) -> Scope:
        """Skip the ``with`` block if ``loop``'s cap is 0."""
        return self._skip(Condition.NO_LAPS, loop=self._loop_number(loop))

    def when_capped_at_one(self, loop: str) -> Scope:
        """Run the ``with`` block only if ``loop``'s cap is 0 or 1."""
        return self._skip(Condition.MORE_LAPS, loop=self._loop_number(loop))

    def unless_capped_at_one(self, loop: str) -> Scope:
        """Skip the ``with`` block if ``loop``'s cap is 0 or 1: for what only a next lap needs."""
        return self._skip(Condition.FEW_LAPS, loop=self._loop_number(loop))

    @contextmanager
    def loop(self, loop: str) -> Iterator[None]:
        """Run the ``with`` block as often as ``loop``'s cap says, but at least once.

        It may hold conditions and other loops. Put it in :meth:`unless_capped_at_zero` to let a
        cap of 0 switch it off.
        """
        number, start = self._loop_number(loop), len(self._operations)
        self._exits.append([])
        with self._block(f"the loop {loop}"):
            yield
            # A lap ends on an operation that always runs, and that ends nothing else.
            last = self._operations[-1:]
            if len(self._operations) > start and (
                last[0].op == Op.BRANCH or self._last_block_stop == len(self._operations)
            ):
                self._add(op=Op.NOP)
        end = self._operations[-1]
        end.repeat, end.loop, end.target = True, number, start
        for branch in self._exits.pop():
            branch.target = len(self._operations)

    def leave_within(self, value: View, bounds: View) -> None:
        """Leave the innermost loop if ``bounds[0] <= value <= bounds[1]``."""
        self._leave(Condition.WITHIN, value, bounds)

    def leave_unless_within(self, value: View, bounds: View) -> None:
        """Leave the innermost loop unless ``bounds[0] <= value <= bounds[1]``."""
        self._leave(Condition.OUTSIDE, value, bounds)

    def finish(
        self, *, state: View, reward: View, value: View, action: View, rest_action: Sequence[float]
    ) -> Kernel:
        """End the step, and check the rules that concern all of it.

        The host writes the scalars ``state`` and ``reward`` before each step, and may read the
        scalar ``value`` after it. ``action`` is the result that was emitted; the chip's pins show
        ``rest_action`` until the first step.
        """
        if self._open_blocks:
            raise KernelError("finish comes after every loop and condition has ended")
        kernel = Kernel(
            format=self.format,
            buffers=tuple(self._buffers.values()),
            operations=(*self._operations, Operation(op=Op.HALT, phase=self.phase)),
            state=_view(state),
            reward=_view(reward),
            value=_view(value),
            action=_view(action),
            rest_action=tuple(map(float, rest_action)),
            loops=dict(self._loops),
        )
        rules.check_whole(kernel)
        return kernel

    def _stored(self, name: str, values: tuple[float, ...], role: Role, **more: Any) -> View:
        initial = tuple(map(float, values))
        return self.buffer(name, Space.SCALAR, 1, len(values), role=role, initial=initial, **more)

    def _loop_number(self, name: str) -> int:
        if name not in self._loops:
            raise KernelError(f"the Builder was given the loops {list(self._loops)}, not {name!r}")
        return list(self._loops).index(name)

    @contextmanager
    def _block(self, what: str) -> Iterator[None]:
        start = len(self._operations)
        self._open_blocks += 1
        yield
        self._open_blocks -= 1
        self._last_block_stop = len(self._operations)
        if self._last_block_stop == start:
            raise KernelError(f"{what} holds no operation")

    @contextmanager
    def _skip(self, condition: Condition, **fields: Any) -> Iterator[None]:
        branch = self._add(op=Op.BRANCH, condition=condition, **fields)
        with self._block(f"the block that is skipped if {condition.name}"):
            yield
        branch.target = len(self._operations)

    def _leave(self, condition: Condition, value: View, bounds: View) -> None:
        if not self._exits:
            raise KernelError("only a loop can be left, and this is in none")
        comparison = _comparison(value, bounds)
        self._exits[-1].append(self._add(op=Op.BRANCH, condition=condition, **comparison))

    def _add(self, **fields: Any) -> Operation:
        operation = Operation(phase=self.phase, **fields)
        check_operation(operation)
        self._operations.append(operation)
        return operation

    def _compute(
        self,
        op: Op,
        extent: View | Stack,
        result: Result,
        a: Values,
        b: Values,
        c: Values,
        *,
        sums: bool = False,
        subtract: bool = False,
        function: Function = Function.NONE,
        keep: View | None = None,
        emit: bool = False,
    ) -> Result:
        """``sums`` takes the columns of ``extent`` as the terms of one sum of scalars."""
        if not isinstance(function, Function):
            raise KernelError(f"an activation is a Function, not {function!r:.80}")
        counts = {each.members for each in (result, a, b, c) if isinstance(each, Stack)}
        if len(counts) > 1:
            raise KernelError(f"the stacks of one operation have {sorted(counts)} members")
        length, columns = _member(extent).length, _member(extent).columns
        terms = [_operand(a), _operand(b)]
        if sums and columns > 1:
            length, columns = columns, 1
            terms = [each._replace(stride=Index.ROW) if each.view else each for each in terms]
        only_kept = _member(result).buffer.space == Space.SUM and keep in (None, result)
        self._add(
            op=op,
            length=length,
            columns=columns,
            members=counts.pop() if counts else 1,
            a=terms[0],
            b=terms[1],
            c=_operand(c),
            result=NOTHING if only_kept else operand_of(result),
            keep=_member(result) if only_kept else keep and _view(keep),
            subtract=bool(subtract),
            function=function,
            emit=bool(emit),
        )
        return result


def _whole(number: Any, what: str) -> int:
    if not isinstance(number, (int, Integral)):
        raise KernelError(f"{what} is a whole number, not {number!r:.80}")
    # A ``Size`` is an int, and keeps its symbol for the formulas.
    return number if isinstance(number, Size) else int(number)


def _view(view: View) -> View:
    if not isinstance(view, View):
        raise KernelError(f"a buffer is needed here, not {view!r:.80}")
    return view


def _member(values: View | Stack) -> View:
    return values.first if isinstance(values, Stack) else _view(values)


def _operand(value: Values) -> Operand:
    if isinstance(value, View | Stack):
        return operand_of(value)
    if not (isinstance(value, (int, Real)) and value in (0, 1)):
        raise KernelError(f"an operand is a buffer, 0 or 1; declare {value!r:.80} as a setting")
    return _ONE if value else NOTHING


def _condition(flag: Flag | Condition) -> Condition:
    condition = FLAG_CONDITIONS.get(flag) if isinstance(flag, Flag) else flag
    if not (isinstance(condition, Condition) and condition.flag):
        raise KernelError(f"when and unless take one Flag, not {flag!r:.80}")
    return condition


def _comparison(value: View, bounds: View) -> dict[str, Operand]:
    if _view(bounds).columns != 2:
        raise KernelError(f"bounds are two scalars, but {bounds.buffer.name} has {bounds.columns}")
    return {"a": _operand(value), "b": _operand(bounds.part(0, 1)), "c": _operand(bounds.part(1))}
