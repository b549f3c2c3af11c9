"""A Numba type for ``WIDTH`` values that the processor handles at once.

Layers are often shorter than LLVM's automatic vectoriser needs to pay off. With packs, a vector
operation is a handful of instructions at any length; LLVM splits them up on narrower processors.
Operators work between a pack and a pack or a number, so one formula serves both.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Pack(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(name=f"Pack({element})")


@register_model(Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: Pack) -> None:
        element = manager.lookup(pack.element).get_value_type()
        super().__init__(manager, pack, ir.VectorType(element, WIDTH))


def is_fixed(kind: Any) -> bool:
    """Tell whether a Numba type holds integers."""
    return isinstance(getattr(kind, "element", kind), types.Integer)


def _vector(element: ir.Type, values: Any = ir.Undefined) -> ir.Constant:
    return ir.Constant(ir.VectorType(element, WIDTH), values)


def _spread(context: Any, builder: Any, value: Any, kind: Any, element: Any) -> Any:
    if isinstance(kind, Pack):
        return value
    value = context.cast(builder, value, kind, element)
    first = builder.insert_element(_vector(value.type), value, _I32(0))
    return builder.shuffle_vector(first, first, _vector(_I32, None))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _by_lane(builder: Any, pack: Any, function: Callable[[Any], Any]) -> Any:
    for lane in map(_I32, range(WIDTH)):
        pack = builder.insert_element(pack, function(builder.extract_element(pack, lane)), lane)
    return pack


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Return ``array[index : index + WIDTH]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        pointer = builder.bitcast(_pointer(context, builder, array, *args), kind.as_pointer())
        return builder.load(pointer, align=8, typ=kind)

    return Pack(array.dtype)(array, types.int64), emit


@intrinsic
def factors(_: Any, array: Any, index: Any) -> Any:
    """Return a pack that multiplies as ``array[index]`` does, in one load. It has no other use."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_pointer(context, builder, array, *args))
        if not is_fixed(array.dtype):
            return _spread(context, builder, value, array.dtype, array.dtype)
        # A multiply looks at the low half of a word alone, so the high half can repeat that.
        halves = ir.VectorType(_I32, 2 * WIDTH)
        first = builder.insert_element(halves(ir.Undefined), builder.trunc(value, _I32), _I32(0))
        repeated = builder.shuffle_vector(first, first, halves(None))
        return builder.bitcast(repeated, ir.VectorType(_I64, WIDTH))

    return Pack(array.dtype)(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, index: Any, pack: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, array, *args[:2])
        builder.store(args[2], builder.bitcast(pointer, args[2].type.as_pointer()), align=8)

    return types.none(array, types.int64, pack), emit


@intrinsic
def take(_: Any, array: Any, index: Any) -> Any:
    """Return ``array[index]``, for one index or a pack of them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def element(at: Any) -> Any:
            return builder.load(_pointer(context, builder, array, args[0], at))

        if not isinstance(index, Pack):
            return element(args[1])
        pack = _vector(context.get_value_type(array.dtype))
        for lane in map(_I32, range(WIDTH)):
            pack = builder.insert_element(
                pack, element(builder.extract_element(args[1], lane)), lane
            )
        return pack

    return (Pack(array.dtype) if isinstance(index, Pack) else array.dtype)(array, index), emit


@intrinsic
def leading_zeros(_: Any, value: Any) -> Any:
    """Return how many of the low 32 bits are 0 above the highest 1, for a number or a pack."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        packed = isinstance(value, Pack)
        half, name = (ir.VectorType(_I32, WIDTH), f"v{WIDTH}i32") if packed else (_I32, "i32")
        kind = ir.FunctionType(half, [half, ir.IntType(1)])
        count = cgutils.get_or_insert_function(builder.module, kind, f"llvm.ctlz.{name}")
        zeros = builder.call(count, [builder.trunc(args[0], half), cgutils.false_bit])
        return builder.zext(zeros, args[0].type)

    return value(value), emit


@intrinsic
def each(context: Any, function: Any, value: Any, extra: Any) -> Any:
    """Return ``function(x, extra)`` for a number, or for each ``x`` of a pack."""
    call = function.get_call_type(context, (getattr(value, "element", value), extra), {})

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def apply(x: Any) -> Any:
            compiled = function.dispatcher.overloads[call.args]
            context.add_linking_libs([compiled.library])
            return context.call_internal(builder, compiled.fndesc, call, (x, args[2]))

        return _by_lane(builder, args[1], apply) if isinstance(value, Pack) else apply(args[1])

    return value(function, value, extra), emit


@intrinsic
def lowered(_: Any, value: Any, bits: Any) -> Any:
    """Return ``value >> bits`` with zeros shifted in, which more processors can do to a pack."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convert = _spread if isinstance(value, Pack) else lambda context, *rest: context.cast(*rest)
        return builder.lshr(args[0], convert(context, builder, args[1], bits, types.int64))

    return value(value, bits), emit


@intrinsic
def anywhere(_: Any, condition: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not isinstance(condition, Pack):
            return args[0]
        bits = ir.IntType(WIDTH)
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], bits), bits(0))

    return types.boolean(condition), emit


@intrinsic
def lane_numbers(_: Any) -> Any:
    return Pack(types.int64)(), lambda *_: _vector(_I64, list(range(WIDTH)))


@intrinsic
def total(_: Any, pack: Any) -> Any:
    """Return the sum of a pack."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        add, value, half = builder.add if is_fixed(pack) else builder.fadd, args[0], WIDTH
        while half := half // 2:
            swapped = _vector(_I32, [lane ^ half for lane in range(WIDTH)])
            value = add(value, builder.shuffle_vector(value, value, swapped))
        return builder.extract_element(value, _I32(0))

    return pack.element(pack), emit


@intrinsic
def where(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """Choose by lane, or as a whole if ``condition`` is no pack. ``yes`` sets the type."""
    element = types.unliteral(getattr(yes, "element", yes))
    packed = isinstance(condition, Pack) or isinstance(yes, Pack)
    convert = _spread if packed else lambda context, *args: context.cast(*args)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args[1:], (yes, no), strict=True)
        return builder.select(args[0], *(convert(context, builder, *p, element) for p in pairs))

    return (Pack(element) if packed else element)(condition, yes, no), emit


def _multiply_words(builder: Any, x: Any, y: Any) -> Any:
    """Words fit 32 bits, and saying so selects a faster multiply."""
    half = _vector(_I64, [32] * WIDTH)
    return builder.mul(*(builder.ashr(builder.shl(v, half), half) for v in (x, y)))


def _define(
    function: Callable[..., Any], fixed: Callable[..., Any], floating: Any, result: Any = None
) -> None:
    @intrinsic
    def apply(_: Any, x: Any, y: Any) -> Any:
        pack = x if isinstance(x, Pack) else y

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = zip(args, (x, y), strict=True)
            operands = [_spread(context, builder, *pair, pack.element) for pair in pairs]
            return (fixed if is_fixed(pack) else floating)(builder, *operands)

        return Pack(result or pack.element)(x, y), emit

    @overload(function, strict=False)
    def _on_packs(x: Any, y: Any) -> Any:
        return (lambda x, y: apply(x, y)) if Pack in (type(x), type(y)) else None


def _define_comparison(function: Callable[..., Any], symbol: str) -> None:
    _define(
        function,
        lambda builder, x, y: builder.icmp_signed(symbol, x, y),
        lambda builder, x, y: builder.fcmp_ordered(symbol, x, y),
        types.boolean,
    )


_define(operator.add, ir.IRBuilder.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.sub, ir.IRBuilder.fsub)
_define(operator.mul, _multiply_words, ir.IRBuilder.fmul)
_define(operator.and_, ir.IRBuilder.and_, None)
_define(operator.lshift, ir.IRBuilder.shl, None)
_define(operator.rshift, ir.IRBuilder.ashr, None)
_define_comparison(operator.lt, "<")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ne, "!=")
