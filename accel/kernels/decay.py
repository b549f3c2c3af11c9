"""Step sizes and noise that fall, on chip, as learning goes on."""

from collections.abc import Sequence
from dataclasses import dataclass

from accel.errors import AccelError
from accel.isa.codes import Condition
from accel.kernels.builder import Builder
from accel.kernels.ir import View


@dataclass
class Decay:
    """Every ``period`` steps, each value becomes ``max(floor, value × factor − decrement)``.

    ``current`` holds the values; with a period of 0 they are plain settings.
    """

    k: Builder
    name: str
    period: int
    starts: Sequence[float]
    factors: Sequence[float]
    decrements: Sequence[float]
    floors: Sequence[float]

    def __post_init__(self) -> None:
        k = self.k
        if self.period > k.format.word_max:
            raise AccelError(
                f"decay_every is counted in one {k.format.word_bits}-bit word, so it is at most "
                f"{k.format.word_max}, not {self.period}"
            )
        self._first = k.setting(self.name, *self.starts)
        self.current: View = self._first
        if self.period:
            self.current = k.state(f"current_{self.name}", *self.starts)
            self._steps = k.state("steps_since_decay", 0.0)

    def restart_with_episode(self) -> None:
        if self.period:
            with self.k.unless(Condition.NOT_FIRST):
                self.k.map(self.current, self._first)
                self.k.map(self._steps, 0)

    def count_step(self) -> None:
        if not self.period:
            return
        k, current, lsb = self.k, self.current, self.k.format.lsb
        # Steps are counted in least significant bits, to use a word's whole range.
        k.map(self._steps, k.setting("decay_tick", lsb), 1, self._steps)
        waiting = k.setting("decay_wait", 0.0, (self.period - 1) * lsb, worst_case=(0.0, 0.0))
        with k.unless_within(self._steps, waiting):
            increments = k.setting("decay_increments", *(-value for value in self.decrements))
            k.map(current, current, k.setting("decay_factors", *self.factors), increments)
            k.map(self._steps, 0)
            floors = k.setting("decay_floors", *map(min, self.floors, self.starts))
            k.clamp(current, current, floors, self._first)
