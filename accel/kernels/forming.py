"""The stage that forms a controller's inputs on the chip. docs/inputs.md has the equations."""

from contextlib import nullcontext
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from accel.design.inputs import LIMIT_BAND
from accel.isa.codes import Flag, Function
from accel.kernels.builder import Scope
from accel.kernels.errors import KernelError
from accel.kernels.ir import Kernel, Role, View
from accel.kernels.wrapping import Wrapper

if TYPE_CHECKING:
    from accel.design.inputs import Forming

_PHASE = "inputs"


def with_formed_inputs(inner: Kernel, forming: "Forming") -> Kernel:
    """Return a step that takes an observation, and gives ``inner`` all the inputs as its state.

    Their order is: observation, integrals, differences, past observations, past actions. What the
    next step needs is prepared after the action has left, so as not to delay it.
    """
    stage = _Stage(inner, forming)
    k, holds = stage.k, forming.hold_steps > 1
    reward = stage.count_sample() if holds else inner.reward
    with stage.deciding():
        stage.form()
        k.act(emit=not holds)
    if holds:
        k.map(inner.action, inner.action, emit=True)
    with stage.deciding():
        k.go_on()
        stage.remember()
    return k.finish(
        state=stage.observation,
        reward=reward,
        value=inner.value,
        action=inner.action,
        rest_action=inner.rest_action,
    )


class _Stage:
    def __init__(self, inner: Kernel, forming: "Forming") -> None:
        self.inner, self.forming, self.k = inner, forming, Wrapper(inner)
        k, (integrals, states) = self.k, forming.weights.shape
        k.phase = _PHASE
        remembered, actions = len(forming.remembered), inner.action.columns
        sizes = {
            "observation": states,
            "integrals": integrals,
            "differences": remembered * forming.differences,
            "past_observations": remembered * forming.past_observations,
            "past_actions": actions * forming.past_actions,
        }
        ends = np.cumsum([0, *sizes.values()]).tolist()
        if inner.state.columns != ends[-1]:
            raise KernelError(
                f"with [inputs] the algorithm's state has {ends[-1]} values, as network.states "
                f"tells it, and not {inner.state.columns}"
            )
        self._given = {
            name: inner.state.part(start, stop - start)
            for name, (start, stop) in zip(sizes, pairwise(ends), strict=True)
            if stop > start
        }
        # The algorithm may overwrite its state, so all that is carried has a place of its own.
        self.observation = k.state("observation", *[0.0] * states)
        self._depth = max(forming.differences, forming.past_observations)
        if integrals:
            self._sums = k.state("error_sums", *[0.0] * integrals)
        if self._depth:
            self._seen = k.state("seen", *[0.0] * remembered * (1 + self._depth))
        if forming.past_actions:
            rests = inner.rest_action * forming.past_actions
            self._rests, self._sent = k.setting("first_sent", *rests), k.state("sent", *rests)
        self._due: tuple[View, View] | None = None

    def deciding(self) -> Scope:
        """Run the ``with`` block only for a sample that the algorithm gets."""
        return self.k.when_within(*self._due) if self._due else nullcontext()

    def count_sample(self) -> View:
        """Count down to the next decision, and sum the rewards. Returns where each one arrives."""
        k, inner, lsb = self.k, self.inner, self.k.format.lsb
        if Role.SCRATCH in (inner.action.buffer.role, inner.value.buffer.role):
            raise KernelError("for inputs.hold_steps, a kernel declares action and value as state")
        reward, earned = k.state("sample_reward", 0.0), k.state("held_reward", 0.0)
        # Counted in least significant bits, to use a word's whole range.
        left, wait = k.state("hold_left", 0.0), k.scalars("hold_wait")
        k.map(wait, k.setting("hold_tick", lsb), 1, left, subtract=True)
        k.map(earned, reward, 1, earned)
        with k.when(Flag.FIRST):
            k.map(wait, 0)
            k.map(earned, reward)
        with k.when(Flag.TERMINAL):
            k.map(wait, 0)
        k.map(left, wait)
        limit = k.format.limit
        if self.forming.hold_steps > k.format.word_max:
            raise KernelError(f"a {k.format} word counts inputs.hold_steps to {k.format.word_max}")
        self._due = wait, k.setting("hold_over", -limit, 0.0, worst_case=(-limit, limit - lsb))
        self._left, self._earned = left, earned
        return reward

    def form(self) -> None:
        k, forming, given = self.k, self.forming, self._given
        k.map(given["observation"], self.observation)
        count = len(forming.remembered)
        if self._depth:
            runs = np.split(
                forming.remembered, np.flatnonzero(np.diff(forming.remembered) != 1) + 1
            )
            for at, run in zip(np.cumsum([0, *map(len, runs)]).tolist(), runs, strict=False):
                k.map(self._seen.part(at, len(run)), self.observation.part(int(run[0]), len(run)))
        if len(given) > 1:
            with k.when(Flag.FIRST):
                self._clear()
        if sums := given.get("integrals"):
            k.map(sums, self._sums)
        if changes := given.get("differences"):
            later, earlier = (self._seen.part(at, changes.columns) for at in (0, count))
            k.map(changes, earlier, 1, later, subtract=True)
            gains = np.tile(forming.difference_gains, forming.differences)
            k.map(changes, changes, self._setting("difference_gains", gains, "difference_scale"))
        if past := given.get("past_observations"):
            k.map(past, self._seen.part(count, past.columns))
        if sent := given.get("past_actions"):
            k.map(sent, self._sent)
        if self._due:
            k.map(self.inner.reward, self._earned)

    def remember(self) -> None:
        k, forming = self.k, self.forming
        if len(forming.rates):
            self._integrate()
        if self._depth:
            self._shift(self._seen, len(forming.remembered))
        if forming.past_actions:
            self._shift(self._sent, self.inner.action.columns)
            k.map(self._sent.part(0, self.inner.action.columns), self.inner.action)
        if self._due:
            k.map(self._earned, 0)
            k.map(self._left, k.setting("hold_steps", forming.hold_steps * k.format.lsb))

    def _clear(self) -> None:
        k, count = self.k, len(self.forming.remembered)
        if len(self.forming.rates):
            k.map(self._sums, 0)
        for age in range(1, 1 + self._depth):
            k.map(self._seen.part(age * count, count), self._seen.part(0, count))
        if self.forming.past_actions:
            k.map(self._sent, self._rests)

    def _shift(self, history: View, by: int) -> None:
        if moved := history.columns - by:
            k, older = self.k, history.part(0, moved)
            if moved > by:
                older = k.map(k.scalars(f"{history.buffer.name}_before", moved), older)
            k.map(history.part(by), older)

    def _integrate(self) -> None:
        k, forming, sums, action = self.k, self.forming, self._sums, self.inner.action
        errors, (count, states) = k.scalars("errors", sums.columns), forming.weights.shape
        weights = k.setting("error_weights", *forming.weights.ravel())
        for at in range(count):
            k.scalar_dot(errors.part(at, 1), weights.part(at * states, states), self.observation)
        k.map(errors, k.setting("error_targets", *forming.targets), 1, errors, subtract=True)

        # While no action is free to move either way, a sum has no room beyond its present size.
        band = LIMIT_BAND * (forming.high - forming.low)
        above, below = (k.scalars(name, action.columns) for name in ("off_low", "off_high"))
        low, high = (
            k.setting("free_low", *forming.low + band),
            k.setting("free_high", *forming.high - band),
        )
        k.map(above, low, 1, action, subtract=True, function=Function.STEP)
        k.map(below, action, 1, high, subtract=True, function=Function.STEP)
        free = k.scalar_dot(k.scalars("free_actions"), above, below)
        limit = k.setting("integral_limit", forming.limit, keys=["inputs.integral_limit"])
        least, most = (k.scalars(name, count) for name in ("least_sums", "most_sums"))
        k.clamp(most, sums, k.map(least, sums, subtract=True), limit)
        k.clamp(most, k.map(most, free, limit, most), 0, limit)
        k.map(least, most, subtract=True)
        rates = self._setting("integral_rates", forming.rates, "integral_scale")
        k.clamp(sums, k.map(sums, errors, rates, sums), least, most)

    def _setting(self, name: str, values: np.ndarray, key: str) -> View:
        format = self.k.format
        if values.max() >= format.limit:
            raise KernelError(
                f"inputs.{key} is {values.max():.3g} times finer than plant.state_scale, but "
                f"{format} words end at {format.limit:g}; raise it, or lower hardware.frac_bits"
            )
        return self.k.setting(name, *values, keys=[f"inputs.{key}"] * len(values))
