"""Starting from a controller: the inputs that it takes to copy one, and its examples."""

from dataclasses import replace
from typing import Any

import numpy as np

from accel.design import ControlDesign, controller_of, with_settings
from accel.design.because import rounded_to
from accel.design.inputs import Forming
from accel.isa.format import Floats
from accel.plants.environment import Environment
from accel.plants.forming import formed
from accel.plants.needs import input_scales
from accel.plants.probe import TAUGHT_VALUE, large_value
from accel.plants.traces import Trace, noise
from accel.support.errors import AccelError
from accel.training.questioning import Questioning
from accel.training.teacher import Teacher, UsersTeacher

Shown = list[tuple[Trace, Floats]]
"""Episodes, each with the actions that the teacher wanted."""

# Noise in scaled actions. Episodes take these in turn, to show more than the usual way.
_PUSHES = (0.0, 0.05, 0.0, 0.2)
_WHOLE_EPISODES, _SHORT_EPISODES, _WHOLE_STEPS = 4, 40, 5000
_EXAMPLES = 2000
# No tanh reaches 1, and trying to would take all the weights' range.
_NEARLY_ONE = 0.995


def examples(
    teacher: Teacher, plant: Environment, seed: int, episode_steps: int
) -> tuple[Floats, Floats]:
    """Return the algorithm's states, and the teacher's action for each, in scaled units."""
    scaling, forming = teacher.scaling, Forming.of(teacher.design)
    states, actions = [], []
    for trace, wanted in _shown(teacher, plant, seed, episode_steps):
        scaled = trace._replace(
            observations=(trace.observations - scaling.state_offset) / scaling.state_scale,
            actions=(trace.actions - scaling.action_offset) / scaling.action_scale,
        )
        states.append(formed(forming, scaled)[:, :-1])
        actions.append(
            (wanted[:: forming.hold_steps] - scaling.action_offset) / scaling.action_scale
        )
    inputs, outputs = np.vstack(states), np.vstack(actions)
    if len(inputs) > _EXAMPLES:
        # Most steps are settled ones, and much alike, but most of the cost is in the others.
        sizes = np.linalg.norm(inputs - np.median(inputs, axis=0), axis=1)
        odds = np.minimum(sizes, np.quantile(sizes, 0.99)) + sizes.mean() + 1e-12
        rng = np.random.default_rng(seed)
        chosen = rng.choice(len(inputs), _EXAMPLES, replace=False, p=odds / odds.sum())
        inputs, outputs = inputs[chosen], outputs[chosen]
    limit = teacher.design.hardware.format.limit
    return inputs.clip(-limit, limit), outputs.clip(-_NEARLY_ONE, _NEARLY_ONE)


def _shown(teacher: Teacher, plant: Environment, seed: int, episode_steps: int) -> Shown:
    design, scale, rng = teacher.design, teacher.scaling.action_scale, np.random.default_rng(seed)
    lengths = [min(episode_steps, _WHOLE_STEPS * design.inputs.hold_steps)] * _WHOLE_EPISODES
    lengths += [min(episode_steps, design.training.episode_steps)] * _SHORT_EPISODES
    shown = []
    for number, steps in enumerate(lengths):
        push = noise(
            rng, 0 * scale, _PUSHES[number % len(_PUSHES)] * scale, design.inputs.hold_steps
        )
        shown.append(teacher.show(plant, seed + number, steps, push))
    if not (held := [each for each in shown if not each[0].ran_away]):
        raise AccelError(f"{design.plant.label} runs away under {teacher.label}")
    return held


def with_inputs_for(teacher: UsersTeacher, episode_steps: int) -> ControlDesign:
    """Return the design with the integrals and differences that the user's controller has.

    Scales follow too, as a weaker controller lets its integral and its costs grow further. A
    linear one becomes ``training.start_gains``: its own examples would show an integral that winds
    up in another way than the chip's.
    """
    design = teacher.design
    with Environment(design) as plant:
        shown = _shown(teacher, plant, 0, episode_steps)
        traces = [each for each, _ in shown]
        questioning = Questioning(teacher, teacher.policy(plant), traces)
        design = with_settings(design, questioning.inputs())
        gains = questioning.gains(design.inputs)
    teacher, scaling = replace(teacher, design=design), teacher.scaling
    scales = input_scales(teacher.forming, traces, scaling.state_scale)
    keys = dict[str, Any]({f"inputs.{key}": value for key, value in scales.items()})
    discount = controller_of(design).sample_discount
    horizon = round(1 / max(1 - discount, 1 / episode_steps))
    unit = large_value(traces, scaling.reward_offset, horizon) / TAUGHT_VALUE
    if unit > scaling.reward_scale:
        keys["plant.reward_scale"] = rounded_to(unit, unit)
    return with_settings(design, keys | {"training.start_gains": gains})
