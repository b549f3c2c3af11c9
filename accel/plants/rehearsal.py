"""Recorded episodes as they would have gone under another controller, and the best linear one.

To each recorded observation the model adds its answer to the change of the actions. So a rehearsal
has the plant's real starts, loads, set-points and noise, with no model of any of them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from accel.design.inputs import Forming
from accel.isa.format import Floats, Words
from accel.plants.forming import Memory, decide, formed
from accel.plants.identification import Cost, Response
from accel.plants.traces import Trace
from accel.support.jit import inlined, jit
from accel.support.least_squares import least_squares

# Of each action's and each state's spread. A controller must stand these, as no fit is exact.
_LOAD, _NOISE = 0.02, 0.002
# A gain of 10, between an input and an action that each have a spread of 1, adds 0.1% to the cost.
_RIDGE = 1e-5
_NUDGE = 1e-5
_RUNAWAY = 1e4
# A small error that stays costs little in an episode, and an integral of the wrong sign can even
# pay. So each halving of a late error is worth this share of the cost, down to the share
# _SETTLED of that error's spread.
_HALVING, _SETTLED = 0.03, 0.005
# When an error is late, in units of the time between set-points.
_LATE, _LEAST_REST_STEPS = (0.6, 5.0), 10


class _Script(NamedTuple):
    """Episodes, end to end."""

    starts: Words
    before: Floats
    after: Floats
    actions: Floats
    noise: Floats
    loads: Floats
    by_states: Floats
    by_actions: Floats
    roots: Floats
    costs_after: bool
    farthest: Floats


class Rehearsal:
    def __init__(self, traces: Sequence[Trace], response: Response, cost: Cost) -> None:
        self._traces, rng = traces, np.random.default_rng(0)
        lengths = [len(each.actions) for each in traces]
        before = np.vstack([each.observations[:-1] for each in traces])
        actions = np.vstack([each.actions for each in traces])
        self.longest_steps, self._spread = max(lengths), actions.std(axis=0)
        signs = np.resize([1.0, -1.0], (len(traces), 1)) * rng.choice([-1, 1], actions.shape[1])
        self._script = script = _Script(
            np.cumsum([0, *lengths]),
            before,
            np.vstack([each.observations[1:] for each in traces]),
            actions,
            _NOISE * before.std(axis=0) * rng.normal(size=before.shape),
            _LOAD * self._spread * np.repeat(signs, lengths, axis=0),
            response.by_states,
            response.by_actions,
            np.array(cost.roots, order="C"),
            cost.after,
            _RUNAWAY * np.ptp(before, axis=0),
        )
        jumped = (script.after != before)[:, ~response.moved].any(axis=1)
        # A set-point that is always on the move sets no time.
        between = len(before) / (len(traces) + jumped.sum())
        between = between if between >= _LEAST_REST_STEPS else self.longest_steps
        self._late = slice(*(int(share * between) for share in _LATE))

    def cost(self, forming: Forming, gains: Floats) -> float:
        return float(np.sum(self._errors(self._script, forming, gains, self.longest_steps) ** 2))

    def improved(self, forming: Forming, gains: Floats, steps: int | None = None) -> Floats:
        """Return the best gains near ``gains``, for the first ``steps`` of each episode."""
        inputs = np.vstack([formed(forming, each) for each in self._traces])
        # The search is on inputs and actions of mean 0 and spread 1.
        units = np.where(np.ptp(inputs, axis=0) > 0, inputs.std(axis=0), np.inf)
        centre, usual = inputs.mean(axis=0), self._script.actions.mean(axis=0)

        def gains_of(x: Floats) -> Floats:
            table = self._spread[:, None] * x.reshape(gains.shape)
            made = table / units
            made[:, -1] = usual + table[:, -1] - made @ centre
            return made

        lasting = self._lasting_errors(forming) if len(forming.rates) and not steps else None

        def errors(x: Floats) -> Floats:
            made = gains_of(x)
            each = self._errors(self._script, forming, made, steps or self.longest_steps).ravel()
            return np.append(each, np.linalg.norm(each) * lasting(made)) if lasting else each

        def slopes(x: Floats, here: Floats) -> Floats:
            return np.array([errors(each) - here for each in x + _NUDGE * np.eye(len(x))]) / _NUDGE

        table = gains * np.where(np.isfinite(units), units, 0)
        table[:, -1] = gains @ centre - usual
        start = (table / self._spread[:, None]).ravel()
        return gains_of(
            least_squares(errors, slopes, start, ridge=_RIDGE, steps=30, tolerance=1e-3)
        )

    def _lasting_errors(self, forming: Forming) -> Callable[[Floats], Floats]:
        """Return what gains leave of the integrals' errors, long after their targets have moved.

        Nothing but the integrals can mend that. It runs on the model alone, with no limits, and the
        squares add up to the share of the cost that they are worth.
        """
        script, steps, (errors, states) = self._script, self._late.stop, forming.weights.shape
        still, none = np.zeros((steps, states)), np.zeros((steps, len(self._spread)))
        spreads = (script.before @ forming.weights.T).std(axis=0).clip(1e-300)
        rows = np.column_stack([forming.weights, np.zeros((errors, len(self._spread))), -spreads])
        script = script._replace(
            starts=np.array([0, steps]),
            before=still,
            after=still,
            noise=still,
            actions=none,
            loads=none,
            roots=rows / (_SETTLED * spreads[:, None]),
        )
        wide = _RUNAWAY * self._spread
        linear = forming._replace(targets=spreads, rest=0 * wide, low=-wide, high=wide)

        def lasting(gains: Floats) -> Floats:
            slopes = np.column_stack([gains[:, :-1], 0 * wide])
            late = self._errors(script, linear, slopes, steps)[self._late].ravel()
            size = late @ late / len(late) + 1e-12
            return np.asarray(late * np.sqrt(_HALVING * np.log2(1 + size) / 2 / size / len(late)))

        return lasting

    def recovery_steps(self, forming: Forming, gains: Floats) -> int:
        """Return how long a push of the actions goes on costing: until 95% of that is past."""
        script, steps = self._script, self.longest_steps
        at = int(np.argmax(np.diff(script.starts)))
        script = script._replace(starts=script.starts[at : at + 2])
        loads = script.loads.copy()
        loads[script.starts[0] + steps // 2] += 0.1 * self._spread
        calm, pushed = (
            self._errors(each, forming, gains, steps)
            for each in (script, script._replace(loads=loads))
        )
        costs = np.cumsum(np.sum((pushed - calm)[steps // 2 :] ** 2, axis=1))
        return 1 + int(np.argmax(costs >= 0.95 * costs[-1]))

    @staticmethod
    def _errors(script: _Script, forming: Forming, gains: Floats, steps: int) -> Floats:
        """Return a row for each step, whose square is that step's cost."""
        errors = np.empty((np.minimum(np.diff(script.starts), steps).sum(), len(script.roots)))
        states, actions = script.before.shape[1], len(gains)
        changes = (
            np.zeros((len(script.by_states) + 1, states)),
            np.zeros((len(script.by_actions), actions)),
        )
        spare = np.zeros(states), np.zeros(actions)
        _rehearse(script, forming, Memory.of(forming), gains, steps, *changes, *spare, errors)
        return errors


@inlined
def _respond(script: _Script, moved: Floats, pushed: Floats) -> None:
    """Work out the next change of the observation, ``moved[0]``, from the earlier ones."""
    for i in range(moved.shape[1]):
        total = 0.0
        for age in range(len(script.by_states)):
            for at in range(moved.shape[1]):
                total += script.by_states[age, i, at] * moved[age + 1, at]
        for age in range(len(pushed)):
            for j in range(pushed.shape[1]):
                total += script.by_actions[age, i, j] * pushed[age, j]
        moved[0, i] = min(max(total, -script.farthest[i]), script.farthest[i])


@inlined
def _age(history: Floats) -> None:
    for age in range(len(history) - 1, 0, -1):
        for i in range(history.shape[1]):
            history[age, i] = history[age - 1, i]


@jit
def _rehearse(
    script: _Script,
    forming: Forming,
    memory: Memory,
    gains: Floats,
    steps: int,
    moved: Floats,
    pushed: Floats,
    state: Floats,
    no_push: Floats,
    errors: Floats,
) -> None:
    roots, action, row = script.roots, memory.action, 0
    for episode in range(len(script.starts) - 1):
        first = script.starts[episode]
        moved[:], pushed[:] = 0.0, 0.0
        for now in range(first, min(first + steps, script.starts[episode + 1])):
            for i in range(len(state)):
                state[i] = script.before[now, i] + moved[0, i] + script.noise[now, i]
            decide(forming, memory, gains, now - first, state, no_push)
            _age(moved)
            _age(pushed)
            for j in range(len(action)):
                pushed[0, j] = action[j] + script.loads[now, j] - script.actions[now, j]
            _respond(script, moved, pushed)
            for i in range(len(state)):
                if script.costs_after:
                    state[i] = script.after[now, i] + moved[0, i]
                else:
                    state[i] = script.before[now, i] + moved[1, i]
            for k in range(len(roots)):
                total = roots[k, -1]
                for i in range(len(state)):
                    total += roots[k, i] * state[i]
                for j in range(len(action)):
                    total += roots[k, len(state) + j] * action[j]
                errors[row, k] = total
            row += 1
