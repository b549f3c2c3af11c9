"""What a bundle with a manifest of format 1 left unsaid, worked out from what it does say."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

from accel.design.scaling import Scaling
from accel.isa.codes import Condition, Function, Index, Op, Space
from accel.isa.format import Format
from accel.isa.machine import bits_for
from accel.kernels import Kernel, KernelError, checked
from accel.kernels.ir import Buffer, Operand, Operation, Role, View

Fields = dict[str, int]

_OPERANDS = ("a", "b", "c", "result")
_CONDITIONS = ("WITHIN", "FIRST", "NOT_FIRST", "TERMINAL", "FROZEN", "NO_LAPS")
_MOST_ADDRESS_BITS = 22


def released_kernel(register_map: Mapping[str, Any], image: Mapping[str, Any]) -> Kernel:
    """Return the image's own program as a kernel, which therefore computes what that chip does."""
    program = [sum(part << 32 * at for at, part in enumerate(each)) for each in image["program"]]
    for layout in _layouts(register_map["windows"], max(program).bit_length()):
        with suppress(KernelError, IndexError, ValueError):
            instructions = [_decoded(each, layout) for each in program]
            return checked(_Disassembly(register_map).kernel(instructions, image))
    raise ValueError("its program is no valid one")


def _layouts(windows: Mapping[str, Any], total_bits: int) -> Iterator[Fields]:
    """Yield each layout of that width. The map omits two memories, on which the widths depend."""
    rows = {name: bits_for(window["rows"]) for name, window in windows.items()}
    for count, address in product(range(_MOST_ADDRESS_BITS + 1), repeat=2):
        if max(rows["vector"], rows["scalar"]) <= count <= address >= rows["weight"]:
            operand = {"space": 3, "index": 2, "address": address}
            layout = {
                "op": 4,
                **{f"{name}_{key}": bits for name in _OPERANDS for key, bits in operand.items()},
                **{"sum_address": 0, "keep": 1, "subtract": 1, "function": 3, "emit": 1},
                **{"last_row": count, "last_column": count},
                "last_lane": bits_for(windows["vector"]["columns"]),
                **{"wait": 4, "condition": 3, "loop": 1, "repeat": 1},
                **{"target": rows["program"], "parity": 1},
            }
            if 0 < (left := total_bits - sum(layout.values())) <= address:
                yield layout | {"sum_address": left}


def _decoded(instruction: int, layout: Fields) -> Fields:
    fields = {}
    for name, bits in layout.items():
        instruction, fields[name] = divmod(instruction, 1 << bits)
    return fields


class _Disassembly:
    """The map names the stored buffers. In that format, no two of the others share a row."""

    def __init__(self, register_map: Mapping[str, Any]) -> None:
        self._map, self._lanes = register_map, register_map["windows"]["vector"]["columns"]
        self._buffers: dict[tuple[Space, int], Buffer] = {}
        """By their first rows."""
        for name, place in register_map["buffers"].items():
            space, row = self._start(place)
            role = Role[place["role"].upper()]
            self._buffers[space, row] = Buffer(name, space, place["length"], place["columns"], role)

    def kernel(self, instructions: list[Fields], image: Mapping[str, Any]) -> Kernel:
        self._declare_scratch(instructions)
        operations = tuple(map(self._operation, instructions))
        format = Format(self._map["word_bits"], self._map["frac_bits"])
        [(buffer, start, columns)] = (each.writes[0] for each in operations if each.emit)
        rest = image["buffers"].get(buffer.name, [[0] * buffer.columns])[0][start:][:columns]
        ports = {
            name: self._view(*self._start(self._map[name]), self._map[name]["columns"])
            for name in ("state", "reward", "value")
        }
        return Kernel(
            format=format,
            buffers=tuple(self._buffers.values()),
            operations=operations,
            action=View(buffer, start, columns),
            rest_action=tuple(format.to_floats(rest).tolist()),
            loops={
                name.removesuffix("_cap"): cap["value"] for name, cap in self._map["caps"].items()
            },
            **ports,
        )

    def _start(self, place: Mapping[str, Any]) -> tuple[Space, int]:
        window = self._map["windows"][place["window"]]
        row = (place["address"] - window["address"]) // window["row_bytes"]
        return Space[place["window"].upper()], row

    def _rows(self, length: int) -> int:
        return -(-length // self._lanes)

    def _length(self, fields: Fields) -> int:
        if fields["op"] == Op.SCALAR:
            return fields["last_row"] + 1
        return fields["last_row"] * self._lanes + fields["last_lane"] + 1

    def _places(self, fields: Fields) -> dict[str, tuple[Space, int, int]]:
        """Return the space, the first row and the columns of each operand that is in a memory."""
        places = {"keep": (Space.SUM, fields["sum_address"], 1)} if fields["keep"] else {}
        for name in _OPERANDS:
            space, index = Space(fields[f"{name}_space"]), fields[f"{name}_index"]
            columns = fields["last_column"] + 1 if index >= Index.COLUMN else 1
            if space == Space.SCALAR and index == Index.ROW:
                columns = self._length(fields)
            if space > Space.ONE:
                places[name] = space, fields[f"{name}_address"], columns
        return places

    def _declare_scratch(self, instructions: list[Fields]) -> None:
        """Make one buffer of all the places that overlap."""
        extents = sorted(
            (space, row, columns, 1 if space == Space.SCALAR else self._length(fields))
            for fields in instructions
            for space, row, columns in self._places(fields).values()
        )
        for space, row, columns, length in extents:
            held = self._holder(space, row)
            first, buffer = held or (row, Buffer(f"{space.name}_{row}", space, length, 0))
            columns += (row - first) // self._rows(buffer.length)
            if buffer.role == Role.SCRATCH and columns > buffer.columns:
                self._buffers[space, first] = Buffer(buffer.name, space, length, columns)

    def _holder(self, space: Space, row: int) -> tuple[int, Buffer] | None:
        for (home, first), buffer in self._buffers.items():
            if home == space and 0 <= row - first < self._rows(buffer.length) * buffer.columns:
                return first, buffer
        return None

    def _view(self, space: Space, row: int, columns: int) -> View:
        first, buffer = self._holder(space, row) or (row, None)
        if buffer is None:
            buffer = self._buffers[space, row] = Buffer(f"{space.name}_{row}", space, 1, columns)
        return View(buffer, (row - first) // self._rows(buffer.length), columns)

    def _operation(self, fields: Fields) -> Operation:
        views = {name: self._view(*place) for name, place in self._places(fields).items()}
        operands: dict[str, Any] = {
            name: Operand(
                Space(fields[f"{name}_space"]), views.get(name), Index(fields[f"{name}_index"])
            )
            for name in _OPERANDS
        }
        switches: dict[str, Any] = {
            key: bool(fields[key]) for key in ("subtract", "emit", "repeat")
        }
        return Operation(
            op=Op(fields["op"]),
            phase="",
            length=self._length(fields),
            columns=fields["last_column"] + 1,
            keep=views.get("keep"),
            function=Function(fields["function"]),
            condition=Condition[_CONDITIONS[fields["condition"]]],
            loop=fields["loop"],
            target=fields["target"],
            **operands,
            **switches,
        )


def released_scaling(given: dict[str, Any] | None, kernel: Kernel) -> Scaling:
    """That map gave no bounds, and for a prediction only the unit of its rewards and values."""
    given = given or {}
    unit = given.get("reward_scale", 1.0)
    plain = Scaling.plain(kernel.state.columns, kernel.action.columns, unit)
    return Scaling.from_dict(plain.as_dict() | given)
