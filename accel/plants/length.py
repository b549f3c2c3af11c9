"""How long a plant's episodes really are."""

from typing import NamedTuple

import gymnasium
import numpy as np

from accel.design.scaling import Scaling
from accel.plants.environment import Environment
from accel.plants.traces import Policy, Step, drive, noise

# An episode that lasts this long is taken to have no end.
MAX_STEPS = 100_000
ENDLESS_STEPS = 1000
_TRIES = 3
# A plant is searched for a clock at these steps.
_LOOKS = (1000, 2000, 3000)
_TIMELESS = (str, type(None), gymnasium.Space, gymnasium.Env, np.random.Generator)


class Length(NamedTuple):
    steps: int
    """Of a whole episode."""
    cap: int
    """Where one is cut off if the plant has not ended it."""
    known: bool = True
    """False if no episode lasted long enough to show whether there is a time limit."""
    endless: bool = False


def find_length(
    plant: Environment, scaling: Scaling, cap: int | None = None, policy: Policy | None = None
) -> Length:
    """Watch a few episodes under ``policy``, or a little noise, unless a limit is stated."""
    if stated := [limit for limit in (plant.time_limit, cap) if limit]:
        return Length(min(stated), min(stated))
    rng, truncations, terminations = np.random.default_rng(0), list[int](), list[int]()
    for seed in range(_TRIES):
        control = policy or noise(rng, scaling.action_offset, 0.1 * scaling.action_scale)
        steps, last = _watch(plant, seed, control)
        if last is None:
            if not truncations:
                return Length(ENDLESS_STEPS, ENDLESS_STEPS, endless=True)
        elif last.truncated:
            truncations.append(steps)
        elif last.terminated:
            terminations.append(steps)
    if truncations:
        # Its length may be drawn at random, or depend on the control.
        longest = max(truncations + terminations)
        return Length(longest, min(max(ENDLESS_STEPS, 4 * longest), MAX_STEPS))
    cap = min(max(ENDLESS_STEPS, 2 * max(terminations, default=0)), MAX_STEPS)
    timed = len(terminations) == _TRIES and len(set(terminations)) == 1
    return Length(terminations[0] if timed else cap, cap, known=False)


def _watch(plant: Environment, seed: int, control: Policy) -> tuple[int, Step | None]:
    """Return an episode's length and its last step, which is None if it has no end."""
    looks = []
    for steps, last in enumerate(drive(plant, seed, MAX_STEPS, control)):
        if steps in _LOOKS and not (last.terminated or last.truncated):
            looks.append(_numbers_in(plant.env))
            if len(looks) == len(_LOOKS) and not _may_keep_time(looks):
                return steps, None
    return steps, None if steps == MAX_STEPS and not (last.terminated or last.truncated) else last


def _numbers_in(env: object) -> list[np.ndarray] | None:
    """Return the attributes of a plant and its wrappers; None if one could hide a clock."""
    layers, numbers = [env], []
    for layer in layers:
        for value in getattr(layer, "__dict__", {"slots": layer}).values():
            if isinstance(value, int | float | np.number | np.bool_ | np.ndarray):
                numbers.append(np.array(value))
            elif not isinstance(value, _TIMELESS):
                return None
            elif isinstance(value, gymnasium.Env) and value not in layers:
                layers.append(value)
    return numbers if numbers and all(each.dtype.kind in "biuf" for each in numbers) else None


def _may_keep_time(looks: list[list[np.ndarray] | None]) -> bool:
    """A plant with no clock has no time limit. A count that moves may be one, or a steady drift."""
    seen = [each for each in looks if each is not None]
    if len(seen) < len(looks) or len({tuple(value.shape for value in each) for each in seen}) > 1:
        return True
    for values in zip(*seen, strict=True):
        first, second = np.diff(np.array(values, np.float64), axis=0)
        steady = (first * second > 0) & (np.abs(first - second) < np.abs(first + second) / 3)
        counts = values[-1].dtype.kind in "iu" and (first.any() or second.any())
        if counts or steady.any():
            return True
    return False
