"""Everything that shapes the generated Verilog."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from accel.isa.codes import Space
from accel.isa.machine import Machine
from accel.isa.registers import build_hash


@dataclass(frozen=True, kw_only=True)
class SampleRows:
    """Where in scalar memory the stream port puts things."""

    state: range
    reward: int
    action: range


@dataclass(frozen=True, kw_only=True)
class Contents:
    """What a standalone build holds at power-up. A reset does not bring it back."""

    instructions: tuple[int, ...] = ()
    words: Mapping[Space, Sequence[Sequence[int]]] = field(default_factory=dict)
    """Each memory's words, by lane and row. One outside the lanes has a single lane."""
    noise_state: int = 1
    caps: tuple[int, ...] = ()
    frozen: bool = False
    """`control.freeze` is set from reset."""

    def of_lane(self, lane: int) -> dict[Space, Sequence[int]]:
        return {space: lanes[lane] for space, lanes in self.words.items() if lane < len(lanes)}

    @property
    def scalars(self) -> Sequence[int]:
        return self.of_lane(0)[Space.SCALAR]


@dataclass(frozen=True, kw_only=True)
class Build:
    machine: Machine
    prefix: str = "accel"
    stream: SampleRows | None = None
    contents: Contents | None = None

    @property
    def top(self) -> str:
        return f"{self.prefix}_top"

    @property
    def signature(self) -> int:
        """The ``build`` register: equal wherever the same program and addresses fit."""
        return build_hash(self.machine, self.stream)
