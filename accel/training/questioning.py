"""What a user's controller remembers, found by giving it made-up observations.

Real ones depend on each other, and so cannot tell an integral from a gain on another state.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from accel.design.because import rounded_to
from accel.design.inputs import LIMIT_BAND, Inputs
from accel.isa.format import Floats
from accel.plants.forming import formed, in_plant_units, regained
from accel.plants.traces import Policy, Trace
from accel.support.errors import AccelError
from accel.training.teacher import Teacher

# Long enough for a derivative's filter to forget.
_STEPS = 200
# Of each state's scale, and of each action's.
_NUDGE, _EXACT = 1e-3, 1e-4
_FADED, _MOST_DIFFERENCES = 0.1, 4


class Questioning:
    """``traces`` are episodes under the ``teacher``, whose controller is ``policy``."""

    def __init__(self, teacher: Teacher, policy: Policy, traces: Sequence[Trace]) -> None:
        self._teacher, self._policy, self._traces = teacher, policy, traces
        self._scale, self._unit = teacher.scaling.state_scale, teacher.scaling.action_scale
        self._settled = np.median([each.observations[-1] for each in traces], axis=0)
        first = traces[0].observations[:_STEPS]
        if not np.array_equal(self._answers(first), self._answers(first)):
            raise AccelError(
                f"{teacher.label} does not answer the same episode in the same way twice; if it "
                "keeps an integral or the like, name a function that returns a fresh controller"
            )

    def inputs(self) -> dict[str, Any]:
        """Return the keys of ``[inputs]`` that it takes to be like it, if it is a kind of PID.

        After a pulse in one state, a PID's action stays changed by its integral gain.
        """
        scale, inputs = self._scale, self._teacher.design.inputs
        calm = np.tile(self._settled, (_STEPS, 1))
        usual, pulse = self._answers(calm), _NUDGE * np.eye(_STEPS)[2, :, None]
        after = np.array([self._answers(calm + pulse * each) - usual for each in np.diag(scale)])
        after = after[:, 2:] / _NUDGE / self._unit
        lasting, least = after[:, -1], _EXACT * np.abs(after).max()
        if not np.abs(after[:, -2] - lasting).max() < least / _STEPS:
            return {}
        rows, targets, keys = [], [], dict[str, Any]()
        for gains, drift in zip(lasting.T, (usual[-1] - usual[-2]) / self._unit, strict=True):
            if (sizes := np.abs(gains)).max() > least:
                unit = (gains / scale)[main := sizes.argmax()]
                rows.append(
                    [float(f"{x:.5g}") + 0.0 for x in gains / scale / unit * (sizes > least)]
                )
                target = rows[-1] @ self._settled - drift / unit
                targets.append(rounded_to(target, scale[main] / 100) + 0.0)
        if rows:
            keys |= {"integrals": rows, "integral_target": targets, "integral_scale": None}
        passing = np.abs(after - lasting[:, None]).max(axis=(0, 2))[1:]
        # A filtered derivative is a sum of ever older differences.
        if count := np.count_nonzero(passing > max(least, _FADED * passing.max())):
            keys["differences"] = max(inputs.differences, min(int(count), _MOST_DIFFERENCES))
            keys |= {"remembered": None, "difference_scale": None}
        return {f"inputs.{key}": value for key, value in keys.items()}

    def gains(self, inputs: Inputs) -> list[list[float]] | None:
        """Return it as ``training.start_gains``, if it is linear wherever it is within limits."""
        rest, low, high = self._teacher.range
        forming, unheld = (
            in_plant_units(each, len(self._scale), rest, low, high)
            for each in (inputs, inputs.model_copy(update={"hold_steps": 1}))
        )

        def free_steps(observations: Floats) -> tuple[Floats, Floats]:
            """After a limit, its own way to stop winding up has left another integral."""
            actions = self._answers(observations)
            inside = np.abs(actions - (low + high) / 2) < (0.5 - LIMIT_BAND) * (high - low)
            free = np.logical_and.accumulate(inside.all(axis=1))
            trace = Trace(observations, actions, actions[:, 0], False)
            return formed(unheld, trace)[free], actions[free] / self._unit

        nudges = np.random.default_rng(0).normal(size=(10, _STEPS, len(self._scale)))
        asked = self._settled + 10 * _NUDGE * self._scale * nudges
        episodes = [*asked, *(each.observations[: 10 * _STEPS] for each in self._traces)]
        known, actions = map(np.vstack, zip(*map(free_steps, episodes), strict=True))
        if len(known) < 10 * known.shape[1]:
            return None
        sizes = np.abs(known).max(axis=0).clip(1e-300)
        slopes = np.linalg.lstsq(known / sizes, actions, rcond=1e-9)[0] / sizes[:, None]
        if not np.abs(known @ slopes - actions).max() < 10 * _EXACT:
            return None
        return regained((slopes * self._unit).T, unheld, forming).tolist()

    def _answers(self, observations: Iterable[Floats]) -> Floats:
        return np.array([self._policy(step, each) for step, each in enumerate(observations)])
