"""Between a plant's units and the chip's."""

import math
from typing import NamedTuple

from accel.jit import jit
from accel.plants.dynamics import Floats


class Scaling(NamedTuple):
    """The ``[plant]`` keys of the same names, with one value for each state or action."""

    state_offset: Floats
    state_scale: Floats
    action_offset: Floats
    action_scale: Floats
    action_low: Floats
    action_high: Floats
    reward_offset: float
    reward_scale: float
    terminal_offset: float
    """The offsets that an episode would have gone on paying, had it not terminated.

    Taking them off its last reward keeps the best policy the same whatever the offset.
    """


@jit
def scale_state(scaling: Scaling, observation: Floats, state: Floats) -> bool:
    """Fill ``state``. Returns whether all of it is finite."""
    finite = True
    for i in range(len(state)):
        state[i] = (observation[i] - scaling.state_offset[i]) / scaling.state_scale[i]
        finite &= math.isfinite(state[i])
    return finite


@jit
def scale_reward(scaling: Scaling, reward: float, terminal: bool) -> float:
    return (reward - scaling.reward_offset - terminal * scaling.terminal_offset) / (
        scaling.reward_scale
    )


@jit
def unscale_action(scaling: Scaling, scaled: Floats, action: Floats) -> None:
    """Fill ``action``, within the plant's bounds."""
    for j in range(len(action)):
        wanted = scaling.action_offset[j] + scaling.action_scale[j] * scaled[j]
        action[j] = min(max(wanted, scaling.action_low[j]), scaling.action_high[j])
