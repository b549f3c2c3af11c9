"""A kernel as plain data, so that a checkpoint or a bundle can be run without its algorithm.

Users keep these files. A field that is added later needs a default that changes nothing, and a
name that is stored here, of a field or of a code, must go on being read.
"""

from dataclasses import fields
from enum import Enum
from typing import Any

from accel.isa.codes import Condition, Function, Index, Op, Space
from accel.isa.format import Format
from accel.kernels import KernelError, checked
from accel.kernels.ir import Buffer, Kernel, Operand, Operation, Role, Shown, View
from accel.support.errors import AccelError

_CODES: dict[str, type[Enum]] = {
    "op": Op,
    "function": Function,
    "condition": Condition,
    "space": Space,
    "stride": Index,
    "role": Role,
    "shown": Shown,
}
_VIEWS = ("view", "keep", "state", "reward", "value", "action")
# The type of each other field's value, or of each of its values.
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("name", "phase", "follows", "keys", "meaning"), (str,)),
    **dict.fromkeys(("length", "columns", "members", "step", "spacing", "loop", "target"), (int,)),
    **dict.fromkeys(("word_bits", "frac_bits", "dropped_bits"), (int,)),
    **dict.fromkeys(("initial", "spread", "worst_case", "rest_action"), (int, float)),
    **dict.fromkeys(("subtract", "emit", "repeat"), (bool,)),
}
_LISTS = ("keys", "initial", "worst_case", "rest_action")


def kernel_to_data(kernel: Kernel) -> dict[str, Any]:
    """Return what JSON can hold. Fields at their defaults are left out."""
    return _plain(kernel)


def kernel_from_data(data: dict[str, Any]) -> Kernel:
    """Return the kernel, or raise ``AccelError`` if ``data`` is not a valid one."""
    buffers: dict[str, Buffer] = {}

    def read(record: dict[str, Any]) -> dict[str, Any]:
        return {key: field(key, value) for key, value in record.items()}

    def field(key: str, value: Any) -> Any:
        if key in _CODES:
            return _CODES[key][value]
        if key in _VIEWS:
            name, start, columns = value
            return View(buffers[name], 0, buffers[name].columns).part(
                _typed("columns", start), _typed("columns", columns)
            )
        if key in ("a", "b", "c", "result"):
            return Operand(**read(value))
        if key == "loops":
            return {name: _typed("loop", cap) for name, cap in value.items()}
        return tuple(_typed(key, each) for each in value) if key in _LISTS else _typed(key, value)

    try:
        declared = tuple(Buffer(**read(each)) for each in data["buffers"])
        buffers |= {buffer.name: buffer for buffer in declared}
        parts: dict[str, Any] = {
            "format": Format(**read(data["format"])),
            "buffers": declared,
            "operations": tuple(Operation(**read(each)) for each in data["operations"]),
        }
        return checked(Kernel(**read({k: v for k, v in data.items() if k not in parts}), **parts))
    except KernelError as error:
        raise AccelError(f"its kernel is damaged ({error})") from error
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise AccelError(f"its kernel is damaged ({error!r:.200})") from error


def _typed(key: str, value: Any) -> Any:
    if type(value) not in _TYPES[key]:
        raise KernelError(f"{key} cannot be {value!r:.80}")
    return value


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, View):
        return [value.buffer.name, value.start, value.columns]
    if isinstance(value, Operand):
        unset = Operand._field_defaults
        held = value._asdict().items()
        return {key: _plain(each) for key, each in held if each != unset.get(key)}
    if isinstance(value, Kernel | Buffer | Operation | Format):
        pairs = ((each, getattr(value, each.name)) for each in fields(value) if each.init)
        return {each.name: _plain(held) for each, held in pairs if held != each.default}
    return list(map(_plain, value)) if isinstance(value, tuple) else value
