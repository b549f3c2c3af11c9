"""Energy tables: what each kind of event costs in one technology."""

import re
from functools import cache
from itertools import pairwise
from math import log
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from accel.design.section import Section, read_toml, validate
from accel.support.errors import AccelError

TABLES = Path(__file__).parent / "tables"
FORMAT_VERSION = 1
# Far above any real figures, and low enough that nothing made from them overflows.
MAX_VALUE, MAX_POWER = 1e9, 4


def _check_curve(points: dict[str, float]) -> dict[str, float]:
    for size in points:
        if not re.fullmatch("[1-9][0-9]{0,11}", size):
            raise ValueError(f"each key is a size, such as 8 or 32, not {size!r:.40}")
    ordered = sorted((int(size), energy) for size, energy in points.items())
    energies = [energy for _, energy in ordered]
    if len(energies) < 2:
        raise ValueError("give the energy at two sizes or more")
    if energies != sorted(energies) or energies[0] == 0 < energies[-1]:
        raise ValueError("energies must not fall as sizes grow, and must be all 0 or all above 0")
    for (low, low_pj), (high, high_pj) in pairwise(ordered):
        if high_pj > low_pj * (high / low) ** MAX_POWER:
            raise ValueError(
                f"from {low} to {high} the energy grows faster than the size to the power of "
                f"{MAX_POWER}; check the units"
            )
    return points


Amount = Annotated[float, Field(ge=0, le=MAX_VALUE)]
Curve = Annotated[dict[str, Amount], AfterValidator(_check_curve)]


def scale(curve: Curve, size: float) -> float:
    """Return the energy at ``size``, by the power law through the two nearest points."""
    segments = list(pairwise(sorted((int(key), energy) for key, energy in curve.items())))
    (low, low_pj), (high, high_pj) = next((s for s in segments if size <= s[1][0]), segments[-1])
    return low_pj and low_pj * (high_pj / low_pj) ** (log(size / low) / log(high / low))


class Logic(Section):
    """Dynamic energy outside the memories."""

    multiply_pj: Curve
    """One product, by the bits in an operand."""
    add_pj: Curve
    """One addition, by the bits in the accumulator."""
    activation_pj: Curve
    """One activation, by the bits in an operand, without the read of its table."""
    register_pj_per_bit: Amount
    """Loading a flip-flop of the datapath with new data."""
    clock_pj_per_bit: Amount
    """Clocking a flip-flop for one cycle."""
    beat_pj: Amount
    """Control, for each cycle that issues work."""
    instruction_pj: Amount
    """Control, for each instruction."""


class Memory(Section):
    """Dynamic energy of an SRAM."""

    access_bits: int = Field(ge=1, le=1 << 16)
    """The width of the access that `access_pj` is for."""
    access_pj: Curve
    """One read or write, by the memory's size in bytes."""


class Leakage(Section):
    """Static power."""

    logic_nw_per_flip_flop: Amount
    """Of a flip-flop and its share of the gates."""
    memory_nw_per_bit: Amount
    """Of one bit of SRAM."""


class EnergyTable(Section):
    """One technology's figures, and where they come from."""

    format: int = Field(default=FORMAT_VERSION, ge=1, le=FORMAT_VERSION)
    name: str = Field(max_length=200)
    source: str = Field(max_length=4000)
    logic: Logic
    memory: Memory | None = None
    """Unset, the memories cost nothing, and ``label`` says so."""
    leakage: Leakage

    @property
    def label(self) -> str:
        return self.name if self.memory else f"{self.name}, without memories"


def load_table(name: str | Path = "45nm", folder: Path = Path()) -> EnergyTable:
    """Return a built-in table, or read a file; a relative path starts at ``folder``."""
    built_in = _built_in_names()
    if name in built_in:
        return _built_in(str(name))
    path = folder / name
    if not path.is_file():
        raise AccelError(f"no energy table named {name} (built in: {', '.join(built_in)})")
    return validate(EnergyTable, read_toml(path), str(path))


@cache
def _built_in_names() -> list[str]:
    return sorted(path.stem for path in TABLES.glob("*.toml"))


@cache
def _built_in(name: str) -> EnergyTable:
    return validate(EnergyTable, read_toml(TABLES / f"{name}.toml"), name)
