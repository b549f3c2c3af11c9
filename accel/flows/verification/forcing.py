"""Steps that reach what a short run does not, such as learning that waits for a supervisor.

Each loads some scalars first. The model tries many such loads, and the hardware runs the few that
add the most. Any words are fair, as the two must agree on all of them.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from accel.flows.verification.scoreboard import Scoreboard
from accel.isa.codes import Condition, Flag, Space
from accel.isa.format import Words
from accel.isa.sample import Sample, random_samples
from accel.kernels.ir import Kernel, Path, Role
from accel.kernels.values import worst_case_words
from accel.model import Model

_MOST_STEPS = 6
# With more switches than this, it tries as many of their settings as this many would have.
_SWITCHES = 9


@dataclass
class Reached:
    """What some steps have checked. Operations are given by their positions."""

    operations: set[int]
    weights: set[str]
    """Buffers in which a word changed."""
    last_writers: set[int]
    """Operations whose results stayed in those. A rollback, say, hides the learning before it."""

    @classmethod
    def by(cls, path: Path, before: Mapping[str, Words], model: Model) -> "Reached":
        """Return what ``model`` reached on ``path``, from the weights ``before``."""
        kernel, ran = model.kernel, np.flatnonzero(path.visits).tolist()
        weights = kernel.stored(Role.WEIGHT)
        changed = {each.name for each in weights if (model.raw(each) != before[each.name]).any()}
        writers = {view.buffer.name: at for at in ran for view in kernel.operations[at].writes}
        return cls(set(ran), changed, {writers[name] for name in changed})

    def news_in(self, other: "Reached") -> int:
        return sum(len(vars(other)[kind] - ours) for kind, ours in vars(self).items())

    def add(self, other: "Reached") -> None:
        for kind, ours in vars(self).items():
            ours.update(vars(other)[kind])


class _Trial(NamedTuple):
    load: dict[str, Words]
    sample: Sample


def forced_samples(board: Scoreboard, reached: Reached) -> Iterator[Sample]:
    """Load ``board``, and yield the sample to step it with, while that adds to ``reached``.

    Each step starts from the buffers and the noise state that ``board`` had at first. There is
    none if every weight matrix has changed already, and no work was skipped for a cap of 1.
    """
    kernel = board.model.kernel
    skipped = any(
        each.condition == Condition.FEW_LAPS and at + 1 not in reached.operations
        for at, each in enumerate(kernel.operations)
    )
    if not skipped and len(reached.weights) == len(kernel.stored(Role.WEIGHT)):
        return
    board.shorten_steps()
    board.freeze(False)
    before, noise_state = board.model.snapshot(), board.model.noise_state
    tried = list(_outcomes(board.now().model(), _trials(kernel)))
    for _ in range(_MOST_STEPS):
        trial, outcome = max(tried, key=lambda each: reached.news_in(each[1]))
        if not reached.news_in(outcome):
            return
        board.write(trial.load, noise_state)
        yield trial.sample
        board.write(before, noise_state)
        reached.add(outcome)


def _trials(kernel: Kernel) -> Iterator[_Trial]:
    """Yield the worst case with any flags; then 0s and 1s in all that could be a switch."""
    sample = next(random_samples(kernel.state.columns, seed=0))
    for flags in range(1 << len(Flag)):
        yield _Trial(worst_case_words(kernel), sample._replace(flags=flags))
    switches = [
        each.name
        for each in kernel.stored(Role.STATE)
        if (each.space, each.columns, each.initial) == (Space.SCALAR, 1, (0.0,))
    ]
    levels = np.random.default_rng(0).integers(2, size=(1 << _SWITCHES, len(switches)))
    if len(switches) <= _SWITCHES:
        levels = np.array(list(product((0, 1), repeat=len(switches))))
    for words in kernel.format.to_words(levels):
        load = dict(zip(switches, words.reshape(-1, 1, 1), strict=True))
        yield _Trial(load, sample._replace(flags=0))


def _outcomes(model: Model, trials: Iterable[_Trial]) -> Iterator[tuple[_Trial, Reached]]:
    """Run each trial from where ``model`` is now."""
    memory, noise_state = model.arrays.memory.copy(), model.noise_state
    windows = {buffer.name: model.raw(buffer) for buffer in model.kernel.stored()}
    weights = model.snapshot(Role.WEIGHT)
    for trial in trials:
        model.arrays.memory[:], model.noise_state = memory, noise_state
        for name, words in trial.load.items():
            windows[name][:] = words
        model.step(*trial.sample)
        yield trial, Reached.by(model.take_activity()[0], weights, model)
