"""Starting from a controller: the inputs that it takes to copy one, and its examples."""

from collections.abc import Iterable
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
from accel.plants.traces import Policy, Trace, noise
from accel.support.errors import AccelError
from accel.training.teacher import Teacher, UsersTeacher

Shown = list[tuple[Trace, Floats]]
"""Episodes, each with the actions that the teacher wanted."""

# Noise in scaled actions. Episodes take these in turn, to show more than the usual way.
_PUSHES = (0.0, 0.05, 0.0, 0.2)
_WHOLE_EPISODES, _SHORT_EPISODES, _WHOLE_STEPS = 4, 40, 5000
_EXAMPLES = 2000
# No tanh reaches 1, and trying to would take all the weights' range.
_NEARLY_ONE = 0.995
_QUESTIONS, _QUESTION_STEPS = 30, 12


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

    Scales follow too, as a weaker controller lets its integral and its costs grow further.
    """
    design = teacher.design
    with Environment(design) as plant:
        shown = _shown(teacher, plant, 0, episode_steps)
        policy, first = teacher.policy(plant), shown[0][0].observations[:_QUESTION_STEPS]
        if not np.array_equal(_answers(policy, first), _answers(policy, first)):
            raise AccelError(
                f"{teacher.label} does not answer the same episode in the same way twice; if it "
                "keeps an integral or the like, name a function that returns a fresh controller"
            )
        if keys := _pid_keys(teacher, policy, shown):
            design = with_settings(design, keys)
            teacher = UsersTeacher(design, teacher.scaling, teacher.name)
    traces, scaling = [each for each, _ in shown], teacher.scaling
    scales = input_scales(teacher.forming, traces, scaling.state_scale)
    keys = dict[str, Any]({f"inputs.{key}": value for key, value in scales.items()})
    discount = controller_of(design).sample_discount
    horizon = round(1 / max(1 - discount, 1 / episode_steps))
    unit = large_value(traces, scaling.reward_offset, horizon) / TAUGHT_VALUE
    if unit > scaling.reward_scale:
        keys["plant.reward_scale"] = rounded_to(unit, unit)
    return with_settings(design, keys | {"training.start_gains": None})


def _answers(policy: Policy, observations: Iterable[Floats]) -> Floats:
    return np.array([policy(step, each) for step, each in enumerate(observations)])


def _pid_keys(teacher: Teacher, policy: Policy, shown: Shown) -> dict[str, Any]:
    """Return the keys that the design lacks, if the controller is linear near where it settles.

    A PID changes its action by a weighted sum of the last three observations, and the weights add
    up to its integral gains. It is asked about made-up ones, as real ones depend on each other.
    """
    rng, scale, inputs = (
        np.random.default_rng(0),
        teacher.scaling.state_scale,
        teacher.design.inputs,
    )
    settled = np.median([trace.observations[-1] for trace, _ in shown], axis=0)
    nudges = 0.01 * rng.normal(size=(_QUESTIONS + len(scale), _QUESTION_STEPS, len(scale)))
    answers = np.array([_answers(policy, settled + scale * each) for each in nudges])
    changes = np.diff(answers / teacher.scaling.action_scale, axis=1)[:, 1:].reshape(
        -1, answers.shape[2]
    )
    lagged = np.concatenate([nudges[:, 2:], nudges[:, 1:-1], nudges[:, :-2]], axis=2)
    known = np.column_stack([lagged.reshape(len(changes), -1), np.ones(len(changes))])
    slopes = np.linalg.lstsq(known, changes)[0]
    if not np.var(changes - known @ slopes) < 1e-8 * np.var(changes):
        return {}
    by_age, keys = slopes[:-1].reshape(3, len(scale), -1), dict[str, Any]()
    least = 1e-4 * np.abs(by_age).max()
    rows, targets = [], []
    for gains, constant in zip(by_age.sum(axis=0).T, slopes[-1], strict=True):
        if (sizes := np.abs(gains)).max() > least:
            unit = (gains / scale)[main := sizes.argmax()]
            rows.append(
                [float(f"{each:.5g}") + 0.0 for each in gains / scale / unit * (sizes > least)]
            )
            targets.append(
                rounded_to(rows[-1] @ settled - constant / unit, scale[main] / 100) + 0.0
            )
    if rows:
        keys |= {"integrals": rows, "integral_target": targets, "integral_scale": None}
    if (np.abs(by_age[2]) > least).any():
        keys |= {
            "differences": max(inputs.differences, 1),
            "remembered": None,
            "difference_scale": None,
        }
    return {f"inputs.{key}": value for key, value in keys.items()}
