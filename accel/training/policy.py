"""A trained controller as a plain function."""

from pathlib import Path
from typing import Any

from accel.model import Model
from accel.plants.chip import Chip
from accel.training.checkpoint import load_checkpoint
from accel.training.warm import carried


class Policy:
    """Call it with an observation for an action, both in the plant's own units and spaces."""

    def __init__(self, chip: Chip) -> None:
        self._chip, self._first = chip, True

    def __call__(self, observation: Any) -> Any:
        action = self._chip.step(observation, first=self._first)
        self._first = False
        return action

    def reset(self) -> None:
        """Begin an episode as scoring does: with no history, and the actuator at rest."""
        self._chip.rest()
        self._first = True


def load_policy(checkpoint: str | Path) -> Policy:
    """Return the frozen policy, which needs neither the plant nor the algorithm's code.

    It computes in the hardware's arithmetic, even if training was in float. With
    ``[inputs]`` or ``actuator.max_change`` it remembers earlier steps, as the hardware does.
    """
    saved = load_checkpoint(checkpoint)
    model = Model(saved.kernel)
    model.restore(carried(saved, saved.kernel))
    return Policy(Chip(model, saved.scaling, frozen=True))
