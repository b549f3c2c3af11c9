"""Step sizes and noise that fall, on chip, as learning goes on."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from math import isqrt
from typing import NamedTuple

from accel.isa.codes import Condition
from accel.kernels.builder import Builder
from accel.kernels.ir import View
from accel.support.errors import AccelError


class Falling(NamedTuple):
    """A value that starts at ``start``; each decay makes it ``value × factor − decrement``."""

    start: float
    factor: float = 1.0
    decrement: float = 0.0
    floor: float = 0.0
    keys: Mapping[str, str] = {}
    """The design's key behind each of these fields, to name if the number format distorts it."""


class Decay:
    """Decays each of ``values``, down to its floor, once in ``period`` calls of ``count_step``.

    ``current`` holds the values; with a period of 0 they are plain settings. A kernel can have one
    of these, for all that decays.
    """

    def __init__(self, k: Builder, name: str, period: int, values: Sequence[Falling]) -> None:
        self.k, self.period, self._values = k, period, values
        starts = [each.start for each in values]
        self._first = k.setting(name, *starts, keys=self._keys("start"))
        self.current: View = self._first
        if period:
            self.current = k.state(f"current_{name}", *starts, follows=name)
            names = ("steps_since_decay", "laps_since_decay")
            self._counters = [
                (k.state(name, 0.0), length)
                for name, length in zip(names, self._counter_lengths(), strict=False)
            ]

    def _keys(self, field: str) -> list[str]:
        keys = [each.keys.get(field, "") for each in self._values]
        return keys if any(keys) else []

    def _counter_lengths(self) -> list[int]:
        """Return the period, or two factors of it where a word is too short to count so far."""
        most = self.k.format.word_max
        if self.period <= most:
            return [self.period]
        for laps in range(2, min(most, isqrt(self.period)) + 1):
            if self.period % laps == 0 and self.period // laps <= most:
                return [self.period // laps, laps]
        raise AccelError(
            f"decay_every is counted in two {self.k.format.word_bits}-bit words, so it must be a "
            f"product of two numbers up to {most}, not {self.period}"
        )

    def restart_with_episode(self) -> None:
        if self.period:
            with self.k.unless(Condition.NOT_FIRST):
                self.k.map(self.current, self._first)
                for counter, _ in self._counters:
                    self.k.map(counter, 0)

    def count_step(self) -> None:
        if not self.period:
            return
        k, current, lsb = self.k, self.current, self.k.format.lsb
        # Steps are counted in least significant bits, to use a word's whole range.
        tick = k.setting("decay_tick", lsb)
        with ExitStack() as due:
            for name, (counter, length) in zip(("wait", "lap_wait"), self._counters, strict=False):
                # The count follows its test, which then need not wait for it.
                due.callback(k.map, counter, tick, 1, counter)
                waiting = k.setting(f"decay_{name}", 0.0, (length - 2) * lsb, worst_case=(lsb, 0.0))
                due.enter_context(k.unless_within(counter, waiting))
                k.map(counter, tick, subtract=True)
            values = self._values
            # A multiplier may drop the low bits of a factor near 1, but never those of an addend.
            losses = self._setting("losses", "factor", [1 - v.factor for v in values])
            k.map(current, current, losses, current, subtract=True)
            if any(increments := [-v.decrement for v in values]):
                k.map(current, self._setting("increments", "decrement", increments), 1, current)
            floors = self._setting("floors", "floor", [min(v.floor, v.start) for v in values])
            k.clamp(current, current, floors, self._first)

    def _setting(self, name: str, field: str, values: list[float]) -> View:
        return self.k.setting(f"decay_{name}", *values, keys=self._keys(field))
