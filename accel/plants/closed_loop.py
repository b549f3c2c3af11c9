"""A plant on its way from episode to episode, for a controller of the caller's or for a model."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import overload
from numpy.typing import ArrayLike

from accel.design import ControlDesign, Design, controller_of
from accel.isa.codes import Flag
from accel.isa.format import Floats
from accel.isa.sample import Sample, Source
from accel.model.model import Arrays
from accel.plants.dynamics import System, advance, begin
from accel.plants.environment import Environment
from accel.plants.episode import (
    GOING,
    NOT_FINITE,
    OVER,
    Port,
    Records,
    Rules,
    actuate,
    earn,
    open_port,
    respond,
    sense,
)
from accel.plants.fitting import fit_to_plant
from accel.plants.length import Length, find_length
from accel.plants.traces import Policy
from accel.support.jit import jit

_FIRST, _TERMINAL = int(Flag.FIRST), int(Flag.TERMINAL)
# Memory is searched for its largest values once in this many steps; a prime, to drift through
# the episodes.
_PEAK_PERIOD = 31
_HUGE = 1 << 62


class Compiled(NamedTuple):
    """A built-in plant. Noise has its own stream, so that every policy meets the same starts."""

    system: System
    horizon: int
    state: Floats
    starts: np.random.Generator
    noise: np.random.Generator


class Plan(NamedTuple):
    """It ends when either ``steps`` or ``episodes`` run out."""

    flags: int
    steps: int
    episodes: int
    charged_steps: int
    """A frozen episode that strays pays its last cost for each step short of this."""
    applied: Any
    """The model's last action. Each episode starts with that at ``rest``, unless that is empty."""
    rest: Any
    peaks: Any
    """Raised to the largest magnitudes sampled in the model's memory. May be empty."""


def training_rules(design: ControlDesign, length: Length) -> Rules:
    training = design.training
    short = min(training.episode_steps, length.cap)
    return Rules(short, length.cap, training.whole_share, training.state_limit)


def move(plant: Environment | Compiled, port: Port, over: bool) -> tuple[float, int, bool]:
    """Apply ``port.action``, or begin an episode. Returns the reward, flags and truncation."""
    if isinstance(plant, Compiled):
        return _move_built_in(plant, port, over)
    if over:
        port.observation[:] = plant.reset()
        return 0.0, _FIRST, False
    _, reward, terminated, truncated = plant.step(port.action, port.observation)
    return reward, _TERMINAL * terminated, truncated


def _move_built_in(plant: Compiled, port: Port, over: bool) -> tuple[float, int, bool]:
    if over:
        begin(plant.system, plant.state, port.observation, plant.starts)
        return 0.0, _FIRST, False
    reward, failed = advance(plant.system, plant.state, port.action, port.observation, plant.noise)
    return reward, _TERMINAL * failed, port.episode[0]["steps"] + 1 >= plant.horizon


@overload(move, strict=False)
def _move_compiled(plant: Any, port: Any, over: Any) -> Any:
    return _move_built_in


class Runner:
    """Runs ``model`` from the starts that ``seed`` draws. Each ``run`` goes on from the last.

    A built-in plant runs in compiled code, and any other as Python.
    """

    def __init__(self, plant: Environment, seed: int, port: Port, model: Arrays) -> None:
        self._plant, self._port = plant, port
        # Threads would otherwise fight over the shared table's reference count.
        self._model = model._replace(table=model.table.copy())
        self._starts, self._noise = np.random.default_rng(seed), np.random.default_rng([seed, 1])
        plant.next_seed = seed

    def run(self, plan: Plan, log: Records, policy: Policy | None = None) -> int:
        """Return the episodes that it ended or was in the middle of. ``log`` gets the last ones.

        A ``policy`` acts in place of the model.
        """
        plant, port, model, env = self._plant, self._port, self._model, self._plant.env
        moved: Any = plant
        if plant.system is not None:
            moved = Compiled(env.system, env.horizon, env.state, self._starts, self._noise)
        if policy:
            episodes, reward = _episodes(moved, port, model, plan, log, _as_step(policy, port))
        elif plant.system is None:
            # Finding the types of these arguments at each call would take longer than the step.
            types = tuple(map(numba.typeof, (port, model, 0.0, 0, False)))
            step = respond.compile(types)  # type: ignore[attr-defined]
            episodes, reward = _episodes(plant, port, model, plan, log, step)
        else:
            episodes, reward = _compiled_episodes(moved, port, model, plan, log)
        if episodes < 0:
            raise plant.not_finite(port.observation, reward)
        return episodes


def _as_step(policy: Policy, port: Port) -> Callable[..., int]:
    """Return what ``respond`` would be, were ``policy`` the model."""
    book = sense.compile(tuple(map(numba.typeof, (port, 0.0, 0, False))))  # type: ignore[attr-defined]
    steps = port.episode["steps"]

    def step(port: Port, _: Arrays, reward: float, flags: int, truncated: bool) -> int:
        if (status := book(port, reward, flags, truncated)) == GOING:
            port.action[:] = policy(int(steps[0]), port.observation)
        return int(status)

    return step


@numba.extending.register_jitable
def _episodes(
    plant: Any, port: Port, model: Arrays, plan: Plan, log: Records, step: Any
) -> tuple[int, float]:
    """Returns the episodes, or -1 if the plant gave no finite number; and its last reward.

    ``step`` is ``respond`` made ready for calls from Python, and None in compiled code.
    """
    steps_left, episodes, status, reward = plan.steps, 0, int(port.terms[0]["status"]), 0.0
    while steps_left > 0 and episodes < plan.episodes:
        if status == OVER and len(plan.rest):
            plan.applied[:] = plan.rest
        steps_left -= status == GOING
        reward, flags, truncated = move(plant, port, status == OVER)
        if step is None:
            status = respond(port, model, reward, flags | plan.flags, truncated)
        else:
            status = step(port, model, reward, flags | plan.flags, truncated)
        if status == NOT_FINITE:
            return -1, reward
        if steps_left % _PEAK_PERIOD == 0 and len(plan.peaks):
            _raise_peaks(plan.peaks, model.memory)
        if status == OVER or steps_left == 0:
            _log(port.episode, port.terms, plan.charged_steps, log[episodes % len(log) :])
            episodes += 1
    port.terms[0]["status"] = status
    return episodes, reward


@jit
def _compiled_episodes(
    plant: Compiled, port: Port, model: Arrays, plan: Plan, log: Records
) -> tuple[int, float]:
    return _episodes(plant, port, model, plan, log, None)


@jit
def _log(episodes: Records, terms: Records, charged_steps: int, log: Records) -> None:
    episode = episodes[0]
    if episode.strayed and episode.last_reward < 0:
        for _ in range(charged_steps - episode.steps):
            earn(episode, episode.last_reward, terms[0].discount)
    log[0] = episode


@jit
def _raise_peaks(peaks: Any, memory: Any) -> None:
    for i in range(len(peaks)):
        # What has diverged to NaN reads as huge, which JSON can hold.
        size = abs(memory[i])
        peaks[i] = max(peaks[i], size if size < _HUGE else _HUGE)


class ClosedLoop:
    """Training's episodes without end: ``apply`` the controller's answer to each ``sample``."""

    def __init__(self, design: Design, seed: int = 0) -> None:
        fitted, scaling = fit_to_plant(controller_of(design).design)
        self._plant = plant = Environment(fitted)
        try:
            length = find_length(plant, scaling, fitted.training.score_steps)
            self._port, self._over = open_port(scaling, training_rules(fitted, length)), True
            plant.next_seed = int(np.random.default_rng(seed).integers(2**31))
            self.sample = self.apply(0.0)
        except BaseException:
            self.close()
            raise

    def apply(self, scaled_action: ArrayLike) -> Sample:
        """Move on to the next sample. The action for an episode's last sample is dropped."""
        port = self._port
        port.scaled_action[:] = scaled_action
        actuate(port)
        reward, flags, truncated = move(self._plant, port, self._over)
        status = sense(port, reward, flags, truncated)
        if status == NOT_FINITE:
            raise self._plant.not_finite(port.observation, reward)
        self._over = status == OVER
        self.sample = Sample(port.state.copy(), float(port.terms["scaled_reward"][0]), flags)
        return self.sample

    def close(self) -> None:
        self._plant.close()


def closed_loop(design: Design, seed: int) -> Source:
    with closing(ClosedLoop(design, seed)) as loop:
        while True:
            loop.apply((yield loop.sample))
