"""The stage between raw counts and an algorithm's step. docs/converters.md has the equations."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from accel.isa.codes import Condition, Flag, Function, Op, Space
from accel.isa.format import Floats
from accel.kernels.ir import Kernel, Operand, Operation, View, operand_of
from accel.kernels.wrapping import Wrapper

if TYPE_CHECKING:
    from accel.design.loop import Loop

PHASE = "converters"
# The buffers that the pins are wired to.
SENSOR_LEVELS, SENSED, ACTUATOR_LEVELS, PAST_LIMITS = (
    "sensor_levels",
    "sample_is_sensed",
    "actuator_levels",
    "past_limits",
)
_ONE = Operand(Space.ONE)


def with_converters(inner: Kernel, loop: "Loop") -> Kernel:
    """Return a step that can take its sample from the sensors, and gives the actuators' levels.

    If ``SENSED`` is 1, the state, the reward and the end of an episode all follow from
    ``SENSOR_LEVELS``. Otherwise they are the host's, and the step is ``inner``'s, bit for bit.
    """
    stage = _Stage(inner, loop)
    stage.sense()
    stage.act()
    stage.actuate()
    stage.go_on()
    ports = {name: getattr(inner, name) for name in ("state", "reward", "value", "action")}
    return stage.finish(**ports, rest_action=inner.rest_action)


class _Stage(Wrapper):
    def __init__(self, inner: Kernel, loop: "Loop") -> None:
        super().__init__(inner)
        self.phase, self._loop = PHASE, loop
        self._past = self.flag(PAST_LIMITS, "The sensors last showed a state past its limits")
        self._flags: dict[int, View] = {}
        """The scalars that stand for flags, which no program can change."""

    def sense(self) -> None:
        loop, inner = self._loop, self._inner
        scaling, sensors = loop.scaling, loop.sensors
        unit = self.format.lsb * 2**loop.sensor_shift_bits
        centre = sensors.nearest_levels(scaling.state_offset)
        levels, sensed = self.state(SENSOR_LEVELS, *centre * unit), self.state(SENSED, 0.0)
        state = self._affine(
            self.scalars("sensed_state", levels.columns),
            levels,
            sensors.resolution / unit / scaling.state_scale,
            (sensors.low - scaling.state_offset) / scaling.state_scale,
            # Mid-scale is a large factor, whose low bits a narrow multiplier would lose.
            centred=self.format.dropped_bits > 0,
        )
        flags = self.map(self.scalars("episode_flags", 2), 0)
        self._flags = {Flag.FIRST: flags.part(0, 1), Flag.TERMINAL: flags.part(1)}
        for flag, scalar in self._flags.items():
            with self.when(Flag(flag)):
                self.map(scalar, 1)
        judged = self._judge(state)
        reward = self._reward(state, judged)
        limit = self.format.limit
        bounds = self.setting("sensed_range", 1, 1, worst_case=(-limit, limit - self.format.lsb))
        with self.when_within(sensed, bounds):
            self.map(inner.state, state)
            # A narrow multiplier leaves low bits of a first sample's reward; this takes those off.
            self.map(inner.reward, reward, judged.part(0, 1), reward, subtract=True)
            self.map(flags, judged)
        self.map(sensed, 0)

    def actuate(self) -> None:
        loop = self._loop
        scaling, actuators, steps = loop.scaling, loop.actuators, 2**loop.actuator_shift_bits
        unit = self.format.lsb * steps
        # The pins drop the bits below a level, so this makes them round.
        half = (steps - 1) / steps / 2
        wanted = self._affine(
            self.scalars("wanted_levels", len(actuators.low)),
            self._inner.action,
            scaling.action_scale / actuators.resolution * unit,
            (actuators.levels(scaling.action_offset) + half) * unit,
        )
        self.clamp(
            self.state(ACTUATOR_LEVELS, *loop.actuator_levels(self._inner.rest_action) * unit),
            wanted,
            self.setting("least_levels", *loop.least_levels * unit),
            self.setting("most_levels", *loop.most_levels * unit),
        )

    def _judge(self, state: View) -> View:
        """Return first and terminal. Past its limits a state is terminal once, and then first."""
        judged = self.scalars("sensed_flags", 2)
        first, terminal = judged.part(0, 1), judged.part(1)
        self.clamp(first, self.map(first, self._past, 1, self._flags[Flag.FIRST]), 0, 1)
        if self._loop.objective.has_limits:
            self._check_limits(state)
        self.map(terminal, self._past, first, self._past, subtract=True)
        return judged

    def _check_limits(self, state: View) -> None:
        objective, scaling, count = self._loop.objective, self._loop.scaling, state.columns
        offset, scale = scaling.state_offset.copy(), scaling.state_scale
        limited = self.map(self.scalars("limited", count), state) if objective.setpoints else state
        for error, setpoint in objective.setpoints:
            ratio = self.setting(f"setpoint_ratio_{error}", scale[setpoint] / scale[error])
            self.map(limited.part(error, 1), state.part(setpoint, 1), ratio, state.part(error, 1))
            offset[error] += offset[setpoint]
        low = self._words("least_state", (objective.low - offset) / scale)
        high = self._words("most_state", (objective.high - offset) / scale)
        past = self.scalars("past_each_limit", 2 * count)
        self.map(past.part(0, count), limited, 1, low, subtract=True, function=Function.STEP)
        self.map(past.part(count), high, 1, limited, subtract=True, function=Function.STEP)
        self.clamp(self._past, self.scalar_dot(self.scalars("limits_passed"), past, past), 0, 1)

    def _reward(self, state: View, judged: View) -> View:
        """A cost is the square of a vector of roots, so that it is summed exactly."""
        objective, scaling, action = self._loop.objective, self._loop.scaling, self._inner.action
        roots = self.state("cost_roots", *[0.0] * (state.columns + action.columns))
        of_state, of_action = roots.part(0, state.columns), roots.part(state.columns)
        first, terminal, reward = judged.part(0, 1), judged.part(1), self.scalars("sensed_reward")

        def scaled(value: float) -> float:
            return (value - scaling.reward_offset) / scaling.reward_scale

        if not objective.before_step:
            self._roots(of_state, state, "state", objective.q, objective.observation_target)
        self._roots(of_action, action, "action", objective.r, objective.action_target)
        alive = self._words("alive_reward", scaled(objective.alive_reward))
        self.map(reward, self.scalar_dot(reward, roots, roots), 1, alive, subtract=True)
        if objective.before_step:
            self._roots(of_state, state, "state", objective.q, objective.observation_target)

        extra = -(scaling.terminal_offset + objective.terminal_penalty) / scaling.reward_scale
        if objective.terminal_reward is not None:
            extra += scaled(objective.terminal_reward)
            self.map(reward, reward, terminal, reward, subtract=True)
        self.map(reward, terminal, self._words("terminal_reward", extra), reward)
        return self.map(reward, reward, first, reward, subtract=True)

    def _roots(self, result: View, values: View, kind: str, weights: Floats, aim: Floats) -> None:
        """Make ``result · result`` the scaled cost of the scaled ``values``."""
        scaling = self._loop.scaling
        offset, scale = getattr(scaling, f"{kind}_offset"), getattr(scaling, f"{kind}_scale")
        weights = weights * np.outer(scale, scale) / scaling.reward_scale
        target, name = (aim - offset) / scale, f"{kind}_cost"
        if np.array_equal(weights, np.diag(np.diag(weights))):
            gains = np.sqrt(np.diag(weights))
            self._affine(result, values, gains, -gains * target, name)
            return
        sizes, axes = np.linalg.eigh(weights)
        rows = np.sqrt(np.maximum(sizes, 0))[:, None] * axes.T
        for at, row in enumerate(rows):
            self.scalar_dot(result.part(at, 1), self._exact(f"{name}_row_{at}", row), values)
        self.map(result, result, 1, self._exact(f"{name}_offset", -rows @ target))

    def _affine(
        self,
        result: View,
        x: View,
        gain: Floats,
        offset: Floats,
        name: str = "",
        centred: bool = False,
    ) -> View:
        """``result = gain·x + offset``, also where a word holds neither the gain nor the offset.

        ``centred`` first takes off the ``x`` that gives 0, so that errors shrink with the result.
        """
        name, format = name or result.buffer.name, self.format
        most = format.limit - format.lsb
        if centred or np.abs([gain, offset]).max() > most:
            centre = self._words(f"{name}_centre", -offset / np.where(gain, gain, np.inf))
            x = self.map(result, centre, 1, x, subtract=True)
            offset = offset + gain * centre.buffer.initial
        while (large := np.abs(gain) > most).any():
            # A power of 2, so exact; and negative, as only that one fits a word.
            boost = np.where(large, -format.limit, 1.0)
            x = self.map(result, x, self.setting(f"{name}_boost_{len(self._operations)}", *boost))
            gain = gain / boost
        return self.map(
            result, x, self._exact(f"{name}_gain", gain), self._exact(f"{name}_offset", offset)
        )

    def _exact(self, name: str, values: Floats) -> View:
        """Declare settings that may round to 0, and are refused if they do not fit."""
        return self.setting(name, *np.rint(values / self.format.lsb) * self.format.lsb)

    def _words(self, name: str, values: ArrayLike) -> View:
        """Declare settings that saturate."""
        format = self.format
        return self.setting(name, *format.to_floats(format.to_words(np.atleast_1d(values))))

    def _include(self, start: int, stop: int) -> None:
        at = len(self._operations)
        super()._include(start, stop)
        self._operations[at:] = map(self._on_own_flags, self._operations[at:])

    def _on_own_flags(self, operation: Operation) -> Operation:
        scalar = self._flags.get(operation.condition.flag)
        if operation.op != Op.BRANCH or scalar is None:
            return operation
        test = Condition.OUTSIDE if operation.condition.negated else Condition.WITHIN
        return replace(operation, condition=test, a=operand_of(scalar), b=_ONE, c=_ONE)
