"""A Liberty library, reduced to what logic simulation and toggle energy need."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from accel.isa.format import Floats
from accel.support.errors import AccelError
from accel.support.files import digest

MAX_FILE_BYTES = 256 << 20
# A truth table is one 64-bit word.
MAX_INPUTS = 6
STATE = "<state>"
NEXT_STATE = "<next state>"
_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
_LOAD = "total_output_net_capacitance"


@dataclass(frozen=True)
class Gate:
    """Bit ``i`` of ``truth`` is the output when input ``k`` holds bit ``k`` of ``i``."""

    inputs: tuple[str, ...]
    truth: int


class Library:
    """Energies are taken at the fastest input slew, and with a cell's other output least loaded."""

    def __init__(self, path: Path) -> None:
        try:
            from liberty.parser import parse_liberty
        except ImportError:
            raise AccelError(
                "reading a Liberty file needs liberty-parser: pip install liberty-parser"
            ) from None
        if not path.is_file():
            raise AccelError(f"there is no Liberty file {path}")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise AccelError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        self.path, self.text = path, path.read_text(encoding="utf-8-sig", errors="replace")
        self.sha256 = digest(path.read_bytes())
        try:
            self.group = group = parse_liberty(self.text)
        except Exception as error:  # The parser reports bad syntax by assertions too.
            raise AccelError(f"{path} is not a Liberty library: {error!s:.200}") from error
        for key in ("nom_voltage", "capacitive_load_unit", "leakage_power_unit"):
            if key not in group:
                raise AccelError(f"{path} has no {key}, which energy figures need")
        self.name = _text(group.args[0])
        volt = self._unit(group.get("voltage_unit", "1V"), "V")
        self.volts = _number(group["nom_voltage"]) * volt
        self.load_unit_pf = 1e12 * self._unit(
            "".join(map(_text, group["capacitive_load_unit"])), "F"
        )
        self.energy_unit_pj = self.load_unit_pf * volt**2
        self.leakage_unit_nw = 1e9 * self._unit(group["leakage_power_unit"], "W")
        self.templates = _named(group, "power_lut_template")
        self.cells = {name: Cell(self, each) for name, each in _named(group, "cell").items()}
        if not any(cell.is_flip_flop for cell in self.cells.values()):
            raise AccelError(f"{path} has no flip-flop; name a library with all cells in one file")
        if not any(cell.has_energy for cell in self.cells.values()):
            raise AccelError(f"{path} has no internal_power tables, which energy figures need")

    @cached_property
    def clock_gate(self) -> tuple["Cell", "Cell"]:
        """What a clock gate is priced as: the smallest flip-flop, and the smallest two-input gate.

        Few open libraries have a cell for it, and a real one's latch costs less than a flip-flop.
        """
        cells = sorted(self.cells.values(), key=lambda cell: cell.area)
        pairs = [cell for cell in cells if len(cell.inputs) == 2 and cell.is_logic]
        if not pairs:
            raise AccelError(f"{self.path} has no gate with two inputs")
        return next(cell for cell in cells if cell.is_flip_flop), pairs[0]

    def _unit(self, value: Any, unit: str) -> float:
        match = re.fullmatch(rf"([\d.]+) *([munpf]?){unit}", _text(value), re.IGNORECASE)
        if not match:
            raise AccelError(f"{self.path} has {value!s:.40} where a unit of {unit} belongs")
        return float(match[1]) * _PREFIXES[match[2].lower()]


class Cell:
    def __init__(self, library: Library, group: Any) -> None:
        self._library, self._group, self._pins = library, group, _named(group, "pin")
        self.area = _number(group.get("area", 0))
        self.is_flip_flop = bool(group.get_groups("ff"))
        self.has_energy = any(pin.get_groups("internal_power") for pin in self._pins.values())
        self.inputs = [name for name, pin in self._pins.items() if pin["direction"] == "input"]
        self.outputs = [name for name, pin in self._pins.items() if pin["direction"] == "output"]

    @property
    def is_logic(self) -> bool:
        stores = self.is_flip_flop or self._group.get_groups("latch")
        return not stores and all("function" in self._pins[pin] for pin in self.outputs)

    @property
    def clock_pin(self) -> str:
        return _text(self._group.get_groups("ff")[0]["clocked_on"]).strip("!()' ")

    def pin_pj(self, pin: str) -> float:
        """Return what one toggle of an input costs, in its capacitance and inside the cell."""
        return self.capacitance_pf(pin) * self._library.volts**2 / 2 + float(self.internal_pj(pin))

    @property
    def leakage_nw(self) -> float:
        """The cell's own figure; or else the mean over its states; or else the library's."""
        leakage, defaults = self._group["cell_leakage_power"], self._library.group
        if leakage is None and (states := self._group.get_groups("leakage_power")):
            leakage = _over_rails(states, [_number(state["value"]) for state in states])
        if leakage is None:
            by_area = self.area * _number(defaults.get("default_leakage_power_density", 0))
            leakage = _number(defaults.get("default_cell_leakage_power", 0)) or by_area
        return _number(leakage) * self._library.leakage_unit_nw

    @cached_property
    def gates(self) -> dict[str, Gate]:
        """Each output's function. A flip-flop has a ``NEXT_STATE`` too, and reads ``STATE``."""
        import sympy

        functions = {pin: self._pins[pin].get_boolean_function("function") for pin in self.outputs}
        names = {}
        for register in self._group.get_groups("ff"):
            functions[NEXT_STATE] = register.get_boolean_function("next_state")
            plain, inverted = (sympy.Symbol(_text(name)) for name in register.args)
            names = {plain: sympy.Symbol(STATE), inverted: ~sympy.Symbol(STATE)}
        gates = {}
        for pin, function in functions.items():
            function = sympy.sympify(function).subs(names)
            inputs = sorted(function.free_symbols, key=str)
            rows = (
                {symbol: bool(row >> at & 1) for at, symbol in enumerate(inputs)}
                for row in range(1 << len(inputs))
            )
            truth = sum(bool(function.subs(values)) << row for row, values in enumerate(rows))
            gates[pin] = Gate(tuple(map(str, inputs)), truth)
        return gates

    def capacitance_pf(self, pin: str) -> float:
        """Return an input's load: the mean over a rise and a fall, as half of toggles are each."""
        keys = self._pins[pin]
        either = keys.get("capacitance", self._library.group.get("default_input_pin_cap", 0))
        edges = [_number(keys.get(f"{edge}_capacitance", either)) for edge in ("rise", "fall")]
        return sum(edges) / 2 * self._library.load_unit_pf

    def internal_pj(self, pin: str, load_pf: ArrayLike = 0.0) -> Floats:
        """Return the energy spent inside the cell as ``pin`` toggles: the mean over its arcs."""
        load = np.asarray(load_pf) / self._library.load_unit_pf
        arcs = self._pins[pin].get_groups("internal_power")
        energies = [
            sum(
                share * self._look_up(table, load)
                for kind, share in (("rise_power", 0.5), ("fall_power", 0.5), ("power", 1.0))
                for table in arc.get_groups(kind)
            )
            for arc in arcs
        ]
        return (np.zeros_like(load) + _over_rails(arcs, energies)) * self._library.energy_unit_pj

    def _look_up(self, table: Any, load: Floats) -> Any:
        values = table.get_array("values")
        template = self._library.templates.get(_text(table.args[0]))
        axes = {
            _text(template[f"variable_{n}"]): (
                (table if f"index_{n}" in table else template).get_array(f"index_{n}").ravel()
            )
            for n in (1, 2, 3)
            if template and f"variable_{n}" in template
        }
        if _LOAD not in axes:
            return values.flat[0]
        shape = [len(index) for index in axes.values()]
        if values.size != math.prod(shape):
            raise AccelError(
                f"in {self._library.path}, a power table of {_text(self._group.args[0])} has "
                f"{values.size} values for indices of {shape}"
            )
        # The last index runs fastest.
        line = tuple(slice(None) if variable == _LOAD else 0 for variable in axes)
        return np.interp(load, axes[_LOAD], values.reshape(shape)[line])


def _over_rails(groups: list[Any], amounts: Iterable[Any]) -> Any:
    """Return the mean over the conditions, summed over the supply rails."""
    rails: dict[str, list[Any]] = {}
    for group, amount in zip(groups, amounts, strict=True):
        rails.setdefault(_text(group["related_pg_pin"]), []).append(amount)
    return sum(sum(each) / len(each) for each in rails.values())


def _named(group: Any, kind: str) -> dict[str, Any]:
    return {_text(name): each for each in group.get_groups(kind) for name in each.args}


def _number(value: Any) -> float:
    try:
        return float(_text(value))
    except ValueError:
        raise AccelError(f"the library has {value!s:.40} where a number belongs") from None


def _text(value: Any) -> str:
    return str(value).strip('"')
