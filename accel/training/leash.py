"""How far one round may move an actor that started as a copy of a working controller.

A critic's slope is only roughly right, and an actor that follows it freely can lose all that it was
given. So a round's change is shortened until the actions differ by no more than a *stride*. That
doubles after a round that is the best so far, and halves after any other. Where one action hardly
moves the value, the slope can even point the wrong way, so a change is also offered reversed.
"""

from collections.abc import Iterator

import numpy as np

from accel.isa.codes import Flag
from accel.isa.format import Floats
from accel.kernels import Kernel, Role
from accel.model import Model
from accel.training.checkpoint import Progress, Values

# R.m.s., as shares of the spread of the teacher's actions.
_FIRST_STRIDE, _LEAST_STRIDE, _LONGEST_STRIDE = 0.03, 0.005, 0.5
# After a round that is this share behind the best, the actor goes back to the best.
_SETBACK = 0.02
_STATES = 300


class Leash:
    """``kernel`` is the algorithm's own. ``states`` and ``actions`` are a teacher's examples."""

    def __init__(self, kernel: Kernel, states: Floats, actions: Floats) -> None:
        self._model, self._spread = Model(kernel, floating=True), actions.std(axis=0).mean()
        self._states = states[:: 1 + len(states) // _STATES]
        acted = next(at for at, each in enumerate(kernel.operations) if each.emit)
        read = (view.buffer for each in kernel.operations[: acted + 1] for view in each.reads)
        self._actor = {buffer.name for buffer in read if buffer.role == Role.WEIGHT}

    def anchor(self, before: Progress) -> Values:
        """Return the actor from which the next round goes on."""
        best, last = before.kept_score, before.curve[-1][1]
        values = before.latest if last >= best - _SETBACK * abs(best) else before.kept
        return {name: values[name] for name in self._actor}

    def moves(self, before: Progress, latest: Values) -> Iterator[Values]:
        """Yield an actor on the way from the anchor to ``latest``, then one the opposite way."""
        return (self._shortened(before, latest, share) for share in (1.0, -1.0))

    def _shortened(self, before: Progress, latest: Values, share: float) -> Values:
        anchor = self.anchor(before)
        usual, most = self._actions(anchor), self._spread * _stride(before)
        while True:
            actor = {name: each + share * (latest[name] - each) for name, each in anchor.items()}
            moved = np.sqrt(np.mean((self._actions(actor) - usual) ** 2))
            if moved <= most:
                return actor
            if not np.isfinite(moved) or abs(share) < 1e-6:
                return anchor
            share *= min(0.9, most / moved)

    def _actions(self, actor: Values) -> Floats:
        model = self._model
        model.restore(actor)
        return np.array([model.step(each, 0.0, Flag.FIRST | Flag.FROZEN) for each in self._states])


def _stride(progress: Progress) -> float:
    stride, (best, *scores) = _FIRST_STRIDE, (score for _, score in progress.curve)
    for score in scores:
        stride = np.clip(stride * (2 if score > best else 0.5), _LEAST_STRIDE, _LONGEST_STRIDE)
        best = max(best, score)
    return stride
