"""The rules for one operation: routes, read ports, shapes and overlaps."""

from functools import cache

from accel.isa.codes import ARITHMETIC_OPS, LANE_OPS, SCALAR_RESULT_OPS, TABLE_OPS, Index, Op, Space
from accel.isa.datapath import MEMORIES, PORT_OF, ROUTES, Route, Writer
from accel.kernels.ir import STRIDES, Operand, Operation, Role

_CONSTANTS = {Space.NONE: "0", Space.ONE: "1"}


def check_operation(operation: Operation) -> None:
    """Raise ``KernelError`` unless the datapath does ``operation`` just as the model does."""
    op, result, keep = operation.op, operation.result, operation.keep
    operands = operation.a, operation.b, operation.c, result
    spaces = operation.a.space, operation.b.space, operation.c.space, result.space
    fault, sharing = _route(op, spaces, bool(operation.function), bool(keep), operation.emit)
    if fault:
        raise operation.refused(fault)
    for one, other in sharing:
        if operands[one] != operands[other]:
            raise operation.refused(
                f"the datapath has no {op.name} of two values in {_place(spaces[one])} as "
                f"{'abc'[one]} and {'abc'[other]}, which share a read port; copy one elsewhere"
            )
    _check_shapes(operation, operands)
    if operation.members != 1 or any(each.step or each.spacing != 1 for each in operands):
        _check_stacks(operation, operands)
    if operation.c.view and operation.c.view.columns > 1 and spaces[2] == Space.SUM:
        raise operation.refused("an operation adds to one column of kept sums")
    if keep:
        home = Space.VECTOR if op == Op.DOT else Space.SUM
        if keep.buffer.space != home or (keep.length, keep.columns) != (operation.length, 1):
            raise operation.refused(f"keep takes {operation.length} × 1 values in {_place(home)}")
        if op != Op.MATVEC and operation.columns > 1:
            raise operation.refused("only a result of one column can be kept")
    if any(view.buffer.role == Role.SETTING for view in operation.writes):
        raise operation.refused("only the host writes a setting; declare it as state")
    if (written := result.view) and written.columns > 1 and operation.members == 1:
        # The model would read the new value, and the pipeline the old one.
        for read in operation.reads:
            if read.overlaps(written) and (read.columns == 1 or read.start < written.start):
                raise operation.refused(
                    f"it would read columns of {read.buffer.name} that it has just written; "
                    "copy them first"
                )


@cache
def _route(
    op: Op, spaces: tuple[Space, ...], activates: bool, keeps: bool, emits: bool
) -> tuple[str, list[tuple[int, int]]]:
    """Return the rule that is broken, if any, and the pairs of operands that share a port."""
    for name, space, allowed in zip(Route._fields, spaces, ROUTES[op], strict=True):
        if space not in allowed:
            choices = ", ".join(map(_place, sorted(allowed)))
            return (
                f"the datapath has no {op.name} with {_place(space)} as {name}: use {choices}",
                [],
            )
    result = MEMORIES.get(spaces[-1])
    activated = result is not None and result.writer == Writer.ACTIVATED
    rules = {
        "only a sum of products has an activation": activates and op not in ARITHMETIC_OPS,
        "a vector goes to hidden memory if it has an activation, and only then": (
            op in LANE_OPS and activates != activated
        ),
        "only the lanes can keep anything": keeps and op not in (*LANE_OPS, Op.DOT),
        "its result goes nowhere": op in LANE_OPS and not (result or keeps),
        "the action is a scalar result with no activation": (
            emits and (activates or op not in SCALAR_RESULT_OPS)
        ),
    }
    ports = [PORT_OF.get(pair) for pair in zip(spaces, "abc", strict=False)]
    sharing = [(i, j) for i, j in ((0, 1), (0, 2), (1, 2)) if ports[i] and ports[i] == ports[j]]
    return next((rule for rule, broken in rules.items() if broken), ""), sharing


def _check_stacks(operation: Operation, operands: tuple[Operand, ...]) -> None:
    op, members, result = operation.op, operation.members, operation.result
    spaced = [at for at, each in enumerate(operands) if each.spacing != 1]
    sums_scalars = op == Op.MATVEC or (op == Op.SCALAR and operation.length > 1)
    in_order = members > 0 and all(each.step >= 0 < each.spacing for each in operands)
    movable = [each.view and each.space not in (Space.SUM, Space.TABLE) for each in operands]
    rules = {
        "a stack has members, and runs forward": not in_order,
        "only the scalars b of a sum can be transposed": spaced not in ([], [1] * sums_scalars),
        "a stack is of weights, vectors or scalars": any(
            each.step and not can for each, can in zip(operands, movable, strict=True)
        ),
        "one member has no step": members == 1 and any(each.step for each in operands),
        "a single value has no spacing": any(
            operands[at].view is None or operation.terms == 1 for at in spaced
        ),
        "each member needs a result of its own": (
            members > 1 and not (result.view and result.step >= result.view.columns)
        ),
        "an operation on stacks neither keeps nor emits": (
            members > 1 and (operation.keep or operation.emit)
        ),
    }
    if broken := next((rule for rule, is_broken in rules.items() if is_broken), ""):
        raise operation.refused(broken)
    for view in operation.reads + operation.writes:
        if view.start + view.columns > view.buffer.columns:
            raise operation.refused(f"its last member lies beyond the end of {view.buffer.name}")
    for read in operands[:3] if members > 1 and result.view else ():
        shared = read.view and result.view and read.view.buffer is result.view.buffer
        if shared and read != result and read.touched(members) & result.touched(members):
            raise operation.refused("a stack is read where it is written, or apart from that")


def _check_shapes(operation: Operation, operands: tuple[Operand, ...]) -> None:
    op, length, columns = operation.op, operation.length, operation.columns
    sums_scalars = op == Op.SCALAR and length > 1
    views = [view for view in (*(each.view for each in operands), operation.keep) if view]
    if not views or op == Op.BRANCH:
        fits = length == columns == 1
    elif op in LANE_OPS or op == Op.DOT:
        # Each operand is held to both numbers below; this makes sure that one spans them.
        fits = columns in [view.columns for view in views]
    else:
        fits = length == 1 or (sums_scalars and columns == 1)
    if not fits:
        raise operation.refused(f"its operands do not make {length} × {columns} values")

    results = 1 if op == Op.MATVEC else columns
    for at, (space, view, stride, *_) in enumerate(operands):
        is_term = at < 2
        if view is None:
            if space not in _CONSTANTS or stride or (sums_scalars and at == 1):
                raise operation.refused("an operand has no buffer")
            continue
        repeated, stepped = STRIDES[space]
        rows, wanted = length if MEMORIES[space].in_lanes else 1, columns if is_term else results
        if sums_scalars and is_term:
            wanted, fits = length, view.columns == length and stride == Index.ROW
        elif space == Space.TABLE:
            rows, fits = view.length, view.columns == columns and stride == stepped
        elif op in TABLE_OPS and at == 0:
            wanted, fits = 1, view.columns == 1 and stride == repeated
        elif view.columns == 1:
            fits = stride == repeated and (at < 3 or wanted == 1)
        else:
            fits = stride == stepped and view.columns == wanted
        if not (fits and view.buffer.length == rows and view.buffer.space == space):
            raise operation.refused(
                f"{view.buffer.name} is {view.length} × {view.columns}, which does not fit "
                f"{rows} × {wanted}"
            )


def _place(space: Space) -> str:
    return _CONSTANTS.get(space, f"{space.name.lower()} memory")
