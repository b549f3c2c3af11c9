"""A replay memory: the latest samples, from which minibatches of transitions are drawn."""

from typing import NamedTuple

from accel.isa.codes import Flag, Function
from accel.kernels.builder import Scope
from accel.kernels.ir import Stack, View
from accel.kernels.nn.minibatch import Minibatch


class Outcomes(NamedTuple):
    """What followed each sample that was drawn. Its value is ``reward + weight × J(state)``."""

    reward: View
    weight: View
    known: View
    """0 where nothing followed, as the episode was over; else 1."""


class Memory:
    """A ring of ``slots`` samples. Each observation is stored once: the next slot has the next.

    A slot holds ``fields`` words, the reward on the way there, and the share of all later value
    that this way took: 1 − γ, or 1 if it ended the episode, or 0 if no step led there.
    """

    def __init__(self, batch: Minibatch, slots: int, fields: int, loss: View) -> None:
        """``loss`` is 1 − γ, which must be above 0."""
        k = self._k = batch.k
        self._batch, self._loss, lsb = batch, loss, k.format.lsb
        table = k.table("replay_memory", slots, fields + 2)
        self._samples, self._arrivals = table.part(0, fields), table.part(fields)
        # Slots are counted in least significant bits.
        self._tick = k.setting("replay_tick", lsb)
        self._ring = k.setting("replay_ring", 0.0, (slots - 1) * lsb, worst_case=(0.0, 0.0))
        self._next, self._highest = k.state("replay_next", 0.0), k.state("replay_highest", 0.0)
        self._linked = k.state("replay_linked", 0.0)
        self._drawn = k.scalars("drawn_slots", batch.size)
        self._draws, self._middle = k.scalars("draws", batch.size), k.scalars("middle_slot")
        self._half = k.setting("replay_half", 0.5)

    def holding(self, name: str, count: int) -> Scope:
        """Run the ``with`` block only if it has more than ``count`` samples."""
        format = self._k.format
        most = format.limit - format.lsb
        bounds = self._k.setting(name, count * format.lsb, most, worst_case=(0.0, most))
        return self._k.when_within(self._highest, bounds)

    def clear(self) -> None:
        for each in (self._next, self._highest, self._linked):
            self._k.map(each, 0)

    def skip(self) -> None:
        """Note a step that is not stored, so that the two on either side make no transition."""
        self._k.map(self._linked, 0)

    def add(self, sample: View, reward: View) -> None:
        k, slot, arrival = self._k, self._next, self._k.scalars("arrival", 2)
        k.map(arrival, 0)
        with k.unless(Flag.FIRST):
            k.map(arrival.part(0, 1), reward, self._linked)
            k.map(arrival.part(1), self._loss, self._linked)
            with k.when(Flag.TERMINAL):
                k.map(arrival.part(1), self._linked)
        k.store(self._samples, slot, sample)
        k.store(self._arrivals, slot, arrival)
        k.map(self._linked, 1)
        k.clamp(self._highest, slot, self._highest, self._ring.part(1))
        k.map(slot, self._tick, 1, slot)
        # The oldest sample, in the next slot, did not follow from this one.
        k.store(self._arrivals, slot, k.map(arrival, 0))
        with k.unless_within(slot, self._ring):
            k.map(slot, 0)

    def draw(self, result: Stack) -> None:
        """Choose slots at random, and fetch the first fields of each."""
        k = self._k
        k.map(self._middle, self._highest, self._half)
        k.map(self._drawn, k.uniform(self._draws), self._highest, self._middle)
        self._fetch(result)

    def follow(self, loop: str, result: Stack) -> Outcomes:
        """Go on from each sample drawn for ``loop``'s cap of steps, or to its episode's end.

        ``result`` gets the first fields of the samples reached.
        """
        k, size, slots = self._k, self._batch.size, self._drawn
        reward, weight, known, moves, ahead = (
            k.scalars(f"drawn_{name}", size)
            for name in ("reward", "weight", "known", "moves", "ahead")
        )
        arrivals = self._batch.scalars("drawn_arrivals", 2)
        earned, lost = arrivals.part(0, 1), arrivals.part(1)
        rewards, weights = reward.stacked(size), weight.stacked(size)
        k.map(reward, 0)
        k.map(weight, 1)
        with k.loop(loop):
            k.fetch(arrivals, self._arrivals, k.map(ahead, self._tick, 1, slots).stacked(size))
            k.map(rewards, earned, weights, rewards)
            k.map(weights, lost, weights, weights, subtract=True)
            k.map(moves.stacked(size), lost, function=Function.STEP)
            k.map(slots, moves, self._tick, slots)
        k.map(known, weight, 1, 1, subtract=True, function=Function.STEP)
        self._fetch(result)
        return Outcomes(reward, weight, known)

    def _fetch(self, result: Stack) -> None:
        fields = self._samples.part(0, result.first.columns)
        self._k.fetch(result, fields, self._drawn.stacked(self._batch.size))
