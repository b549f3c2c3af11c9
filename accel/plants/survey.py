"""What is found out about a plant before it is learnt: all seeds are judged by the same."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from accel.design import ControlDesign
from accel.design.scaling import Scaling
from accel.plants.classical import fit_lqr, within_reach
from accel.plants.dynamics import Floats
from accel.plants.environment import Environment
from accel.plants.files import CODE_SUFFIXES, collect, source_of
from accel.plants.length import Length, find_length
from accel.plants.regression import linear_policy
from accel.plants.remembering import remembered
from accel.plants.traces import drive, noise
from accel.support.files import digest

_REPEAT_STEPS, _REPEAT_EPISODES = 100, 4


class Identity(NamedTuple):
    """Digests that change when a plant does, beyond its name and options."""

    code: str | None
    """Of its Python files and FMUs; None if it is installed."""
    behaviour: str | None
    """Of some seeded episodes; None if the same seed does not give the same episode."""


@dataclass(frozen=True)
class Survey:
    length: Length
    gains: Floats | None
    """Of the classical controller, on the scaled ``[state, 1]``."""
    identity: Identity
    threshold: float | None


def survey(design: ControlDesign, scaling: Scaling) -> Survey:
    question = repr((scaling.as_dict(), design.training.score_steps))
    return remembered(design, question, lambda: _survey(design, scaling))


def _survey(design: ControlDesign, scaling: Scaling) -> Survey:
    with Environment(design) as plant:
        length, gains = length_and_gains(plant, scaling, design.training.score_steps)
        identity = Identity(code_digest(design), behaviour_digest(plant, scaling, length.steps))
        return Survey(length, gains, identity, plant.threshold)


def length_and_gains(
    plant: Environment, scaling: Scaling, cap: int | None = None
) -> tuple[Length, Floats | None]:
    """An unstable plant shows its time limit only to a controller that holds it."""
    length = find_length(plant, scaling, cap)
    gains = fit_lqr(plant, scaling, length.steps)
    if gains is not None and not length.known:
        held = find_length(
            plant, scaling, None, within_reach(linear_policy(gains, scaling), scaling)
        )
        length = held if held.known else max(length, held)
    return length, gains


def code_digest(design: ControlDesign) -> str | None:
    """Data files are left to the behaviour, as one of them may be the plant's own log."""
    if (source := source_of(design)) is None:
        return None
    files = collect(source, design.plant.options).contents
    code = [each for name, each in files.items() if name.endswith(CODE_SUFFIXES)]
    return digest(repr(sorted(map(digest, code))))


def behaviour_digest(plant: Environment, scaling: Scaling, episode_steps: int) -> str | None:
    def episode(seed: int, steps: int) -> bytes:
        policy = noise(
            np.random.default_rng(seed), scaling.action_offset, 0.3 * scaling.action_scale
        )
        # Single precision, so that the last bits of another machine's libraries seldom count.
        rows = [[*step.observation, step.reward] for step in drive(plant, seed, steps, policy)]
        with np.errstate(over="ignore"):
            return np.array(rows, np.float32).tobytes()

    whole = episode(0, episode_steps)
    others = [episode(seed, _REPEAT_STEPS) for seed in range(1, _REPEAT_EPISODES)]
    return digest(whole + b"".join(others)) if episode(0, episode_steps) == whole else None
