"""Any plant by name, behind flat float vectors, with its faults turned into clear errors."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from accel.design.control import MAX_WIDTH, ControlDesign
from accel.design.observations import Observations, Part
from accel.design.scaling import MAX_CHOICES, Actions
from accel.isa.machine import MAX_ACTIONS
from accel.plants.builtin import BUILT_IN
from accel.plants.dynamics import Floats, System
from accel.plants.files import local_module
from accel.plants.linear_system import LinearSystem, is_system
from accel.plants.task import Task
from accel.support.errors import AccelError
from accel.support.notices import tell
from accel.support.sources import import_file, importing_from, named_file, where_raised

# A plant that calls sys.exit() has failed like any other, and must not end the command with 0.
_FAILURES = (Exception, SystemExit)


class PlantError(AccelError):
    """The plant raised, or gave something that is not a finite number."""


class Environment:
    """A design's plant in its own units. Close it: some plants allow one instance at a time."""

    def __init__(self, design: ControlDesign) -> None:
        if design.plant.name is None:
            raise AccelError(f"{design.name} has no plant; set plant.name, or use accel init")
        self.name, self.next_seed = design.plant.name, 0
        self.env: Any = None
        try:
            self.env = _construct(self.name, design)
            if (design.plant.model or design.plant.cost) and not isinstance(self.env, Task):
                raise AccelError(
                    f"{self.name} has its own episodes and reward; [plant.model] and [plant.cost] "
                    "are for a linear system or an FMU"
                )
            self.states, self.observations, self.actions = self._spaces()
            self._refuse_running_statistics()
        except _FAILURES as error:
            self.close()
            if isinstance(error, AccelError):
                raise
            raise self._raised("while it was being made", error) from error
        self._flat_shape = None if self.observations.parts else (self.states,)
        spec = getattr(self.env, "spec", None)
        self.time_limit: int | None = getattr(spec, "max_episode_steps", None)
        self.threshold: float | None = getattr(spec, "reward_threshold", None)
        """The score at which its authors call it solved."""
        self.dt: object = getattr(getattr(self.env, "unwrapped", self.env), "dt", None)
        """By Gymnasium's custom, the seconds that a step lasts."""
        # A subclass may have its own step(), which the compiled equations would bypass.
        self.system: System | None = None
        if self.name in BUILT_IN:
            self.system, self.time_limit = self.env.system, self.env.horizon
        self.settings: dict[str, Any] = {}
        """The design's keys that the plant has filled in."""
        if isinstance(self.env, Task):
            self.settings, self.time_limit = self.env.settings, self.env.horizon

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def observation_bounds(self) -> tuple[Floats, Floats]:
        """The least and the greatest value of each state, as the plant states them."""
        flat: Any = gymnasium.spaces.flatten_space(self.env.observation_space)
        return flat.low.astype(np.float64), flat.high.astype(np.float64)

    def _spaces(self) -> tuple[int, Observations, Actions]:
        observed, taken = self.env.observation_space, self.env.action_space
        whole = Observations(tuple(self._parts(observed, ())))
        if isinstance(taken, Discrete) and 2 <= taken.n <= MAX_CHOICES:
            actions = Actions.discrete(int(taken.start), int(taken.n))
        elif isinstance(taken, Box) and taken.low.dtype.kind == "f":
            actions = Actions.within(taken.low, taken.high)
        else:
            raise AccelError(
                f"{self.name} takes actions in {taken!s:.80}; "
                f"accel needs a Box of floats, or a Discrete of 2 to {MAX_CHOICES} choices"
            )
        states = whole.size
        if not (1 <= states <= MAX_WIDTH and 1 <= len(actions.low) <= MAX_ACTIONS):
            raise AccelError(
                f"{self.name} has {states} states and {len(actions.low)} actions; "
                f"accel takes 1 to {MAX_WIDTH} and 1 to {MAX_ACTIONS}"
            )
        return states, Observations() if isinstance(observed, Box) else whole, actions

    def _parts(self, space: Any, path: tuple[str | int, ...]) -> Iterator[Part]:
        if isinstance(space, Box | MultiBinary):
            yield Part(path, math.prod(space.shape))
        elif isinstance(space, Discrete):
            yield Part(path, int(space.n), int(space.start))
        elif isinstance(space, MultiDiscrete):
            for at in np.ndindex(space.shape):
                yield Part((*path, *at), int(space.nvec[at]), int(space.start[at]))
        elif isinstance(space, Tuple):
            for number, member in enumerate(space.spaces):
                yield from self._parts(member, (*path, number))
        elif isinstance(space, Dict) and all(isinstance(key, str | int) for key in space.spaces):
            for key, member in space.spaces.items():
                yield from self._parts(member, (*path, key))
        else:
            raise AccelError(
                f"{self.name} observes {space!s:.80}; accel needs a Box, Discrete, MultiDiscrete "
                "or MultiBinary, or a Tuple or Dict of those whose keys are text or integers"
            )

    def _refuse_running_statistics(self) -> None:
        layer = self.env
        while isinstance(layer, gymnasium.Wrapper):
            if isinstance(layer, NormalizeObservation | NormalizeReward):
                raise AccelError(
                    f"{self.name} is wrapped in {type(layer).__name__}, whose running statistics "
                    "no chip will have; remove the wrapper, and accel init finds fixed scales"
                )
            layer = layer.env

    def reset(self) -> Floats:
        """Begin an episode with ``next_seed``, and count that on.

        Every episode gets a seed, because many plants make a new generator in each reset.
        """
        seed, self.next_seed = self.next_seed % 2**31, self.next_seed + 1
        try:
            observation, _ = self.env.reset(seed=seed)
            return self._flat(observation)
        except _FAILURES as error:
            duty = "" if isinstance(self.env, Task) else ", which must return (observation, info)"
            raise self._raised(f"in reset(){duty}", error) from error

    def step(self, action: Floats, into: Floats | None = None) -> tuple[Floats, float, bool, bool]:
        """Return the observation, the reward, and whether it terminated or was truncated.

        The observation is written ``into`` that array, if one is given.
        """
        try:
            observation, reward, terminated, truncated, _ = self.env.step(
                self.actions.member(action)
            )
            if not isinstance(reward, float):
                reward = float(np.asarray(reward).item())
            if into is None:
                into = self._flat(observation)
            elif type(observation) is np.ndarray and observation.shape == self._flat_shape:
                into[...] = observation
            else:
                into[...] = self._flat(observation)
            return into, reward, bool(terminated), bool(truncated)
        except _FAILURES as error:
            raise self._raised("in step()", error) from error

    def close(self) -> None:
        """Close the plant, once. If that fails, the work is done all the same and is not lost."""
        env, self.env = self.env, None
        try:
            getattr(env, "close", lambda: None)()
        except _FAILURES as error:
            tell(str(self._raised("in close()", error)))

    def not_finite(self, observation: Floats, reward: float) -> PlantError:
        return PlantError(
            f"{self.name} gave a NaN or an infinity: observation "
            f"{np.array2string(observation, threshold=8, precision=4)}, reward {reward:.4g}"
        )

    def as_given(self, states: Floats) -> Any:
        """Return a flat observation as the plant gives it."""
        space = self.env.observation_space
        if self.observations.parts:
            return gymnasium.spaces.unflatten(space, states)
        return states.reshape(space.shape).copy()

    def _flat(self, observation: Any) -> Floats:
        if self.observations.parts:
            return self.observations.flatten(observation)
        return np.array(observation, dtype=np.float64).reshape(self.states)

    def _raised(self, where: str, error: BaseException) -> PlantError:
        file = Path(self.name.rpartition(":")[0]).name
        return PlantError(f"{self.name} failed {where}: {where_raised(error, file)}")


def registration(design: ControlDesign) -> dict[str, EnvSpec]:
    """Return what another process must add to Gymnasium's registry: the caller may have made it."""
    name = design.plant.name
    return {
        key: spec
        for key, spec in gymnasium.registry.items()
        if name in (f"gym:{key}", f"gym:{key.removesuffix(f'-v{spec.version}')}")
    }


def _construct(name: str, design: ControlDesign) -> Any:
    options = design.plant.options
    for key, value in options.items():
        if re.search(r"'withheld:[0-9a-f]{8}'", repr(value)):
            raise AccelError(
                f"plant.options.{key} was withheld from this file; give it there, or with --set"
            )
    if name in BUILT_IN:
        return BUILT_IN[name](**options)
    if name.startswith("gym:"):
        local = local_module(design)
        # Gymnasium imports both the module that registers the plant and the one that holds it.
        with importing_from(local.root) if local else nullcontext(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Overriding environment")
            return gymnasium.make(name.removeprefix("gym:"), disable_env_checker=True, **options)
    path = named_file(name, design.folder)
    if path is None:
        raise AccelError(
            f"no plant named {name}; give gym:ID, FILE.py:NAME, FILE.fmu or one of "
            f"{', '.join(BUILT_IN)}"
        )
    if not path.is_file():
        raise AccelError(f"the plant's file {path} does not exist")
    if path.suffix == ".fmu":
        from accel.plants.fmu import Fmu

        return Task(Fmu(path.resolve(), options), design.plant)
    attribute = name.rpartition(":")[2]
    module = import_file(path.resolve())
    if not hasattr(module, attribute):
        raise AccelError(f"{path} defines no {attribute}")
    made = getattr(module, attribute)
    if not is_system(made):
        made = made(**options)
    elif options:
        raise AccelError(
            f"{name} takes no plant.options; make it a function that returns the system"
        )
    return Task(LinearSystem(made, name), design.plant) if is_system(made) else made
