"""The controller that training starts from, and is then measured against."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from accel.design import ControlDesign
from accel.design.inputs import Forming
from accel.design.scaling import Scaling
from accel.isa.format import Floats
from accel.plants.environment import Environment
from accel.plants.forming import formed, in_plant_units, linear_controller, names_of
from accel.plants.traces import Policy, Trace, record
from accel.support.errors import AccelError
from accel.support.files import digest
from accel.support.sources import import_file, named_file, where_raised, with_file


@dataclass(frozen=True, eq=False)
class Teacher(ABC):
    design: ControlDesign
    scaling: Scaling

    @property
    @abstractmethod
    def label(self) -> str:
        """What it is, for a table's reader."""

    @abstractmethod
    def policy(self, plant: Environment) -> Policy:
        """Return the controller in the plant's units. Step 0 begins an episode."""

    @abstractmethod
    def show(self, plant: Environment, seed: int, steps: int, push: Policy) -> tuple[Trace, Floats]:
        """Return an episode in which ``push`` is added to the actions, and the actions without."""

    @property
    def range(self) -> tuple[Floats, Floats, Floats]:
        """The chip's rest action, its least and its greatest, in the plant's units."""
        actuator, scaling, count = self.design.actuator, self.scaling, self.design.network.actions
        rest, low, high = (
            scaling.action_offset + scaling.action_scale * actuator.per_action(key, count)
            for key in ("rest", "low", "high")
        )
        return rest, low, high

    @cached_property
    def forming(self) -> Forming:
        return in_plant_units(self.design.inputs, self.design.network.states, *self.range)


class LinearTeacher(Teacher):
    """The design's ``training.start_gains``."""

    label = "the linear controller of training.start_gains"

    @cached_property
    def gains(self) -> Floats:
        rows, columns = self.design.training.start_gains or [], len(names_of(self.forming)) + 1
        if len(rows) != (actions := self.design.network.actions) or set(map(len, rows)) != {
            columns
        }:
            raise AccelError(
                f"training.start_gains needs {actions} × {columns} values, for each action a gain "
                "on each input and a constant; if [inputs] has changed, set it to [] to start "
                "from random weights"
            )
        return np.array(rows)

    def policy(self, plant: Environment) -> Policy:
        return linear_controller(self.forming, self.gains)

    def show(self, plant: Environment, seed: int, steps: int, push: Policy) -> tuple[Trace, Floats]:
        trace = record(plant, seed, steps, linear_controller(self.forming, self.gains, push))
        wanted = np.repeat(formed(self.forming, trace) @ self.gains.T, self.forming.hold_steps, 0)
        return trace, wanted[: len(trace.actions)]


@dataclass(frozen=True, eq=False)
class UsersTeacher(Teacher):
    """``name`` is ``FILE.py:function``, with the file's whole path."""

    name: str

    @property
    def file(self) -> Path:
        file = named_file(self.name, Path())
        assert file
        return file

    @property
    def label(self) -> str:
        return with_file(self.name, self.file.name)

    @property
    def keys(self) -> dict[str, str]:
        """What a checkpoint knows it by."""
        return {"controller": self.label, "code": digest(self.file.read_bytes())[:16]}

    def policy(self, plant: Environment) -> Policy:
        given, control = self._given, None
        # A wrapper that takes any number of arguments says nothing of what it needs.
        makes = _takes(given, 0) and not _takes(given, 99)
        if not (makes or _takes(given, 1)):
            raise AccelError(
                f"{self.label} must take an observation and return an action, or take nothing and "
                "return such a function"
            )

        def act(step: int, observation: Floats) -> Floats:
            nonlocal control
            try:
                if step == 0:
                    control = given() if makes else given
                    getattr(control, "reset", lambda: None)()
                answer = control(plant.as_given(observation))  # type: ignore[misc]
            except (Exception, SystemExit) as error:
                raise self._failed(error) from error
            return self._action(answer)

        return act

    def show(self, plant: Environment, seed: int, steps: int, push: Policy) -> tuple[Trace, Floats]:
        policy, wanted, (_, low, high) = self.policy(plant), [], self.range

        def pushed(step: int, observation: Floats) -> Floats:
            wanted.append(policy(step, observation))
            return np.clip(wanted[-1] + push(step, observation), low, high)

        return record(plant, seed, steps, pushed), np.array(wanted)

    @cached_property
    def _given(self) -> Any:
        name = self.name.rpartition(":")[2]
        if not self.file.is_file():
            raise AccelError(f"the controller's file {self.file} does not exist")
        try:
            module = import_file(self.file)
        except (Exception, SystemExit) as error:
            raise self._failed(error) from error
        if not callable(found := getattr(module, name, None)):
            raise AccelError(f"{self.file} defines no function called {name}")
        return found

    def _action(self, answer: Any) -> Floats:
        actions = self.scaling.actions
        try:
            action = np.array(answer, np.float64).reshape(len(actions.low))
            if choices := actions.choices:
                return np.array([(2 * choices.index(action[0]) + 1) / len(choices) - 1])
            if np.isfinite(action).all():
                return action
        except (TypeError, ValueError):
            pass
        count = len(actions.low)
        wanted = (
            f"one of {actions.choices}"
            if actions.choices
            else f"{count} finite number{'s' * (count > 1)}"
        )
        raise AccelError(f"{self.label} returned {answer!r:.60}, but an action is {wanted:.80}")

    def _failed(self, error: BaseException) -> AccelError:
        return AccelError(f"{self.label} failed: {where_raised(error, self.file.name)}")


def teacher_of(design: ControlDesign, scaling: Scaling, name: str | None) -> Teacher | None:
    """Return the user's controller ``name``, or else the design's own, if there is one."""
    if name:
        return UsersTeacher(design, scaling, name)
    return LinearTeacher(design, scaling) if design.training.start_gains else None


def _takes(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:
        # Compiled code need not say.
        return count == 1
    return True
