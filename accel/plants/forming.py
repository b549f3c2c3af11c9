"""Formed inputs on the host, for the loops that run before there is a chip.

``accel.kernels.forming`` is the same in the chip's words. A linear controller's ``gains`` have a
row for each action, and a column for each input and then for a constant 1.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from accel.design.inputs import LIMIT_BAND, Forming, Inputs
from accel.isa.format import Floats
from accel.plants.traces import Policy, Trace
from accel.support.jit import inlined, jit


class Memory(NamedTuple):
    sums: Floats
    seen: Floats
    """The remembered states, newest first."""
    sent: Floats
    inputs: Floats
    """Of the latest decision, and then a 1."""
    action: Floats

    @classmethod
    def of(cls, forming: Forming) -> "Memory":
        integrals, actions = len(forming.rates), len(forming.rest)
        depths, remembered = (
            (forming.differences, forming.past_observations),
            len(forming.remembered),
        )
        count = len(names_of(forming))
        seen, sent = (
            np.zeros((1 + max(depths), remembered)),
            np.zeros((forming.past_actions, actions)),
        )
        return cls(np.zeros(integrals), seen, sent, np.ones(count + 1), np.zeros(actions))


def in_plant_units(inputs: Inputs, states: int, rest: Floats, low: Floats, high: Floats) -> Forming:
    """Return the forming of unscaled values, whose sums have no limit."""
    plain = inputs.model_copy(update={"integral_scale": 1.0, "difference_scale": 1.0})
    forming = Forming.scaled(plain, np.zeros(states), np.ones(states), rest, low, high)
    return forming._replace(limit=np.inf)


def names_of(forming: Forming) -> list[tuple[str, int, int]]:
    """Return each input's kind, its age in decisions, and its state, error or action."""
    integrals, states = forming.weights.shape
    kinds: dict[str, tuple[int, Iterable[int]]] = {
        "observation": (1, range(states)),
        "integrals": (1, range(integrals)),
        "differences": (forming.differences, forming.remembered),
        "past_observations": (forming.past_observations, forming.remembered),
        "past_actions": (forming.past_actions, range(len(forming.rest))),
    }
    return [
        (kind, age, int(at))
        for kind, (ages, which) in kinds.items()
        for age in range(ages)
        for at in which
    ]


def regained(gains: Floats, old: Forming, new: Forming) -> Floats:
    """Return gains on the ``new`` inputs that act about as ``gains`` do on the ``old``."""
    columns, names = dict(zip(names_of(old), gains.T, strict=False)), names_of(new)
    longer = new.hold_steps / old.hold_steps
    factors = {"integrals": longer, "differences": 1 / longer}
    made = {name: columns.pop(name, 0 * new.rest) * factors.get(name[0], 1) for name in names}
    constant = gains[:, -1].copy()
    # An action that is no longer remembered is taken to be like the oldest that is, or mid-range.
    for (kind, _, at), column in columns.items():
        if kind == "past_actions" and new.past_actions:
            made[kind, new.past_actions - 1, at] += column
        elif kind == "past_actions":
            constant += column * (new.low[at] + new.high[at]) / 2
    return np.column_stack([*made.values(), constant])


@inlined
def _form(forming: Forming, memory: Memory, state: Floats, first: bool) -> None:
    sums, seen, sent, inputs = memory.sums, memory.seen, memory.sent, memory.inputs
    for i in range(seen.shape[1]):
        for age in range(len(seen) if first else 1):
            seen[age, i] = state[forming.remembered[i]]
    at = 0
    for i in range(len(state)):
        inputs[at], at = state[i], at + 1
    for i in range(len(sums)):
        sums[i] = 0.0 if first else sums[i]
        inputs[at], at = sums[i], at + 1
    for age in range(forming.differences):
        for i in range(seen.shape[1]):
            inputs[at], at = forming.difference_gains[i] * (seen[age, i] - seen[age + 1, i]), at + 1
    for age in range(forming.past_observations):
        for i in range(seen.shape[1]):
            inputs[at], at = seen[age + 1, i], at + 1
    for age in range(len(sent)):
        for j in range(sent.shape[1]):
            sent[age, j] = forming.rest[j] if first else sent[age, j]
            inputs[at], at = sent[age, j], at + 1


@inlined
def _remember(forming: Forming, memory: Memory, state: Floats, action: Floats) -> None:
    sums, seen, sent, free = memory.sums, memory.seen, memory.sent, False
    for j in range(len(action)):
        band = LIMIT_BAND * (forming.high[j] - forming.low[j])
        free |= forming.low[j] + band < action[j] < forming.high[j] - band
        for age in range(len(sent) - 1, -1, -1):
            sent[age, j] = sent[age - 1, j] if age else action[j]
    for i in range(len(sums)):
        error = -forming.targets[i]
        for at in range(len(state)):
            error += forming.weights[i, at] * state[at]
        room = forming.limit if free else abs(sums[i])
        sums[i] = min(max(sums[i] + forming.rates[i] * error, -room), room)
    for age in range(len(seen) - 1, 0, -1):
        for i in range(seen.shape[1]):
            seen[age, i] = seen[age - 1, i]


@inlined
def decide(
    forming: Forming, memory: Memory, gains: Floats, step: int, state: Floats, push: Floats
) -> None:
    """Set ``memory.action`` for an episode's ``step``. ``push`` is added before the limits."""
    if step % forming.hold_steps == 0:
        _form(forming, memory, state, step == 0)
        for j in range(len(gains)):
            wanted = push[j]
            for at in range(len(memory.inputs)):
                wanted += gains[j, at] * memory.inputs[at]
            memory.action[j] = min(max(wanted, forming.low[j]), forming.high[j])
        _remember(forming, memory, state, memory.action)


@jit
def _decide(
    forming: Forming, memory: Memory, gains: Floats, step: int, state: Floats, push: Floats
) -> None:
    decide(forming, memory, gains, step, state, push)


@jit
def _form_all(forming: Forming, memory: Memory, states: Floats, actions: Floats) -> Floats:
    rows = np.empty((len(actions), len(memory.inputs)))
    for at in range(len(rows)):
        _form(forming, memory, states[at], at == 0)
        for i in range(rows.shape[1]):
            rows[at, i] = memory.inputs[i]
        _remember(forming, memory, states[at], actions[at])
    return rows


def formed(forming: Forming, trace: Trace) -> Floats:
    """Return a row of inputs, and then a 1, for each decision of an episode."""
    every = slice(None, None, forming.hold_steps)
    states, actions = (np.array(each[every]) for each in (trace.observations, trace.actions))
    return _form_all(forming, Memory.of(forming), states, actions)


def linear_controller(forming: Forming, gains: Floats, push: Policy | None = None) -> Policy:
    """Return the controller with ``gains``, for one episode after another."""
    memory, gains, nothing = Memory.of(forming), np.array(gains, order="C"), 0 * forming.rest

    def control(step: int, state: Floats) -> Floats:
        _decide(forming, memory, gains, step, state, push(step, state) if push else nothing)
        return memory.action.copy()

    return control
