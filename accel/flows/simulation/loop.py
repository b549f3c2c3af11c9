"""One run of a chip on its plant, in parts, so that memory does not grow with its length."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel.flows.simulation.changes import Change
from accel.flows.simulation.subject import Subject
from accel.isa.format import Floats
from accel.kernels import View
from accel.plants.environment import PlantError
from accel.plants.episode import Rules
from accel.plants.length import Length
from accel.training.rollout import RECORD_STEPS, Rollout

# The supervisor's words, where the kernel has them.
MODES = ("awake", "exploring", "outside")
COUNTERS = ("wakes", "promotions", "rollbacks")
_WITHOUT_SUPERVISOR = {"awake": True, "exploring": True, "outside": False}


class Plan(NamedTuple):
    steps: int
    seed: int
    episodes: bool
    """Whether the plant's own time limit resets it."""
    changes: Sequence[Change]

    @property
    def edges(self) -> list[int]:
        """The steps at which the stretches between changes begin, and the last ends."""
        return sorted({0, self.steps, *(change.step for change in self.changes)})


class Part(NamedTuple):
    """Consecutive samples of one stretch, in the plant's units. A column is a sample."""

    stretch: int
    steps: NDArray[np.int64]
    """The plant's steps so far. An episode's first sample takes none."""
    first: NDArray[np.bool_]
    failed: NDArray[np.bool_]
    rewards: Floats
    costs: Floats
    observations: Floats
    actions: Floats
    modes: NDArray[np.bool_]
    """A row for each of ``MODES``."""


class Loop:
    """The chip and its plant. After ``parts``, both are as the run left them."""

    def __init__(
        self, subject: Subject, plan: Plan, frozen: bool, rollout: Rollout, undo: ExitStack
    ) -> None:
        self.subject, self.plan, self.plant = subject, plan, rollout.plant
        self.model, self._frozen, self._undo = subject.shipment.model(), frozen, undo
        self.observation: Floats | None = None
        """The latest, unless its episode is over."""
        self._buffers = {buffer.name: buffer for buffer in self.model.kernel.stored()}
        self._watched = [name for name in MODES if name in self._buffers and not frozen]
        self._record = rollout.recorder(
            self.model,
            plan.seed,
            frozen=frozen,
            timeless=not plan.episodes,
            watched=[View(self._buffers[name], 0, 1) for name in self._watched],
        )
        self._overdue = False
        if not plan.episodes:
            self.plant.step = self._noting_time_limit(self.plant.step)  # type: ignore[method-assign]

    @classmethod
    @contextmanager
    def open(cls, subject: Subject, plan: Plan, *, frozen: bool) -> Iterator["Loop"]:
        cap = subject.design.training.score_steps or Rules().whole_steps
        rollout = Rollout(subject.design, subject.scaling, Length(cap, cap))
        with closing(rollout), ExitStack() as undo:
            yield cls(subject, plan, frozen, rollout, undo)

    def parts(self) -> Iterator[Part]:
        edges, changes = self.plan.edges, {change.step: change for change in self.plan.changes}
        for stretch, start in enumerate(edges[:-1]):
            if start in changes:
                changes[start].apply(self.plant, self._undo)
            for done in range(start, stop := edges[stretch + 1], RECORD_STEPS):
                yield self._part(stretch, done, min(RECORD_STEPS, stop - done))

    def counts(self) -> dict[str, int]:
        """Return how far each of ``COUNTERS`` has gone."""
        start = self.subject.shipment.words
        return {
            name: (self.model.raw(self._buffers[name]) - start[name]).item() if name in start else 0
            for name in COUNTERS
        }

    def _part(self, stretch: int, done: int, steps: int) -> Part:
        try:
            rows = self._record(steps)
        except PlantError as error:
            who = "the frozen chip" if self._frozen else "the shipped chip"
            hint = "; it was past its own time limit, so pass --episodes to reset it there"
            raise PlantError(
                f"with {who}, in steps {done:,} to {done + steps:,}: {error}{hint * self._overdue}"
            ) from error
        scaling, actions = self.subject.scaling, rows.actions.T.copy()
        if choices := scaling.actions.choices:
            actions = scaling.actions.binned(actions, choices)
        modes = np.empty((len(MODES), len(rows.first)), bool)
        read = dict(zip(self._watched, rows.watched.T != 0, strict=True))
        for mode, name in zip(modes, MODES, strict=True):
            mode[:] = read.get(name, _WITHOUT_SUPERVISOR[name] and not self._frozen)
        over = rows.terminated[-1] or rows.strayed[-1]
        self.observation = None if over else rows.observations[-1]
        first, rewards = rows.first.copy(), rows.rewards.copy()
        return Part(
            stretch,
            done + np.cumsum(~first),
            first,
            rows.strayed | rows.terminated & self.subject.termination_fails,
            rewards,
            np.where(first, 0.0, scaling.reward_offset - rewards),
            rows.observations.T,
            actions,
            modes,
        )

    def _noting_time_limit(self, step: Callable[..., Any]) -> Any:
        def noting(*arguments: Floats) -> Any:
            _, _, terminated, truncated = result = step(*arguments)
            self._overdue = not terminated and (truncated or self._overdue)
            return result

        return noting
