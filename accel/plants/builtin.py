"""The built-in plants, as Gymnasium environments. Keyword arguments change their constants."""

import math
from difflib import get_close_matches
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from accel.design.period import BUILT_IN_PERIODS_S
from accel.plants import dynamics
from accel.plants.dynamics import Floats, System
from accel.support.errors import AccelError

INF = math.inf

_SHARED_OPTIONS = {
    "horizon": 1000,
    "alive_reward": 1.0,
    "bang_bang": False,
    "sensor_noise": 0.0,
    "gaussian_sensor": False,
    "actuator_noise": 0.0,
}
_POSITIVE = ("period_s", "horizon", "limit", "mass", "length", "inductance", "inertia")


class BuiltIn(gymnasium.Env[Floats, Floats]):
    """A regulation task with a quadratic cost, a reward for each step, and a time limit."""

    kind: ClassVar[int]
    constants: ClassVar[dict[str, Any]]
    """Defaults of the physical constants, in the order that the equations unpack them."""
    task: ClassVar[dict[str, Any]]
    """Defaults of the other options."""

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return _SHARED_OPTIONS | cls.constants | cls.task

    def __init__(self, **options: Any) -> None:
        defaults = self.defaults()
        for key in sorted(options.keys() - defaults.keys()):
            nearest = get_close_matches(key, defaults, n=1, cutoff=0)[0]
            raise AccelError(f"unknown key plant.options.{key}; did you mean {nearest}?")
        self.options = defaults | options
        constants, states, actions = self._physics()
        self.horizon = int(self._array("horizon"))
        self.system = System(
            kind=self.kind,
            constants=constants,
            period_s=float(self._array("period_s")) if "period_s" in defaults else 1.0,
            q=self._cost_matrix("q", states),
            r=self._cost_matrix("r", actions),
            alive_reward=float(self._array("alive_reward")),
            start=self._array("start", states),
            limit=self._array("limit", states),
            action_limit=self._array("action_limit", actions),
            bang_bang=bool(self._array("bang_bang")),
            sensor_noise=self._array("sensor_noise", states),
            gaussian_sensor=bool(self._array("gaussian_sensor")),
            actuator_noise=float(self._array("actuator_noise")),
        )
        most = self.system.action_limit
        self.observation_space = Box(-INF, INF, (states,), np.float64)
        self.action_space = Box(-most, most, dtype=np.float64)
        self.state = np.zeros(states)
        self._age = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._age = 0
        observation = np.empty_like(self.state)
        dynamics.begin(self.system, self.state, observation, self.np_random)
        return observation, {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        self._age += 1
        observation = np.empty_like(self.state)
        action = np.array(action, dtype=np.float64).reshape(len(self.system.action_limit))
        reward, failed = dynamics.advance(
            self.system, self.state, action, observation, self.np_random
        )
        return observation, reward, failed, self._age >= self.horizon, {}

    def _physics(self) -> tuple[Floats, int, int]:
        """Return the constants, and the numbers of states and of actions."""
        return np.array([self._array(key) for key in self.constants]), len(self.task["start"]), 1

    def _array(self, key: str, *shape: int) -> Floats:
        """Return an option in the given shape; one number stands for all."""
        value = self.options[key]
        try:
            array = np.broadcast_to(np.asarray(value, dtype=np.float64), shape).copy()
        except (TypeError, ValueError):
            wanted = f"{' × '.join(map(str, shape))} numbers" if shape else "a number"
            raise AccelError(f"plant.options.{key} must be {wanted}, not {value!r:.60}") from None
        if not (np.isfinite(array) | (np.isposinf(array) & key.endswith("limit"))).all():
            raise AccelError(f"plant.options.{key} must be finite, not {value!r:.60}")
        if key.endswith(_POSITIVE) and (array <= 0).any():
            raise AccelError(f"plant.options.{key} must be above 0, not {value!r:.60}")
        return array

    def _cost_matrix(self, key: str, size: int) -> Floats:
        """Return a matrix given whole, as its diagonal, or as a multiple of the identity."""
        if _shape(self.options[key])[1:]:
            return self._array(key, size, size)
        return np.diag(self._array(key, size))


def _shape(value: Any) -> tuple[int, ...]:
    return np.asarray(value, dtype=object).shape


class CartPole(BuiltIn):
    """Barto, Sutton and Anderson's. State: θ, θ', x, x'. Action: force in newtons."""

    kind = dynamics.CART_POLE
    constants: ClassVar = {
        "cart_mass": 1.0,
        "pole_mass": 0.1,
        "half_length": 0.5,
        "cart_friction": 5e-4,
        "pole_friction": 2e-6,
    }
    task: ClassVar = {
        "period_s": BUILT_IN_PERIODS_S["cartpole"],
        "start": [0.1, 0.5, 1.0, 0.5],
        "limit": [math.radians(12), INF, 2.4, INF],
        "action_limit": 10.0,
        "q": [11.0, 0.0, 0.09, 0.0],
        "r": 5e-4,
    }


class BallBeam(BuiltIn):
    """State: the ball's position and speed, the beam's angle and rate. Action: rad/s² of beam."""

    kind = dynamics.BALL_BEAM
    constants: ClassVar = {"rolling_factor": 5 / 7}
    task: ClassVar = {
        "period_s": BUILT_IN_PERIODS_S["ball-beam"],
        "start": [0.25, 0.1, 0.05, 0.1],
        "limit": [0.5, INF, 0.4, INF],
        "action_limit": 4.0,
        "q": [2.0, 0.1, 1.0, 0.0],
        "r": 0.005,
    }


class DcMotor(BuiltIn):
    """Speed control under load. State: speed error in rad/s, current in A. Action: volts."""

    kind = dynamics.DC_MOTOR
    constants: ClassVar = {
        "resistance": 2.0,
        "inductance": 0.01,
        "motor_constant": 0.1,
        "inertia": 2e-4,
        "friction": 1e-4,
        "load": 0.15,
        "set_speed": 80.0,
    }
    task: ClassVar = {
        "period_s": BUILT_IN_PERIODS_S["dc-motor"],
        "horizon": 200,
        "alive_reward": 0.0,
        "start": [40.0, 2.0],
        "limit": INF,
        "action_limit": 24.0,
        "q": [1e-3, 0.0],
        "r": 0.0,
    }


class TripleLink(BuiltIn):
    """He, Ni and Fu's. State: x, θ1, θ2, θ3, then their rates. Action: volts."""

    kind = dynamics.TRIPLE_LINK
    constants: ClassVar = {
        "cart_mass": 1.014,
        "cart_damping": 5.5,
        "joint_damping": 0.00026875,
        "newtons_per_volt": 24.7125,
    }
    task: ClassVar = {
        "period_s": BUILT_IN_PERIODS_S["triple-link"],
        "horizon": 4000,
        "start": [0.0, *[math.radians(1)] * 3, 0.0, 0.0, 0.0, 0.0],
        "limit": [1.0, *[math.radians(20)] * 3, INF, INF, INF, INF],
        "action_limit": 30.0,
        "q": [1.0, 2.0, 50.0, 60.0, 0.1, 0.0, 0.05, 0.05],
        "r": 1e-4,
    }


class Linear(BuiltIn):
    """x ← a x + b u, in discrete time, with reward -(x'qx + u'ru)."""

    kind = dynamics.LINEAR
    constants: ClassVar = {"a": [[1.0, 0.2], [0.1, 1.0]], "b": [[0.05], [0.5]]}
    task: ClassVar = {
        "horizon": 100,
        "alive_reward": 0.0,
        "start": 1.0,
        "limit": INF,
        "action_limit": INF,
        "q": 1.0,
        "r": 1.0,
    }

    def _physics(self) -> tuple[Floats, int, int]:
        a_shape, b_shape = _shape(self.options["a"]), _shape(self.options["b"])
        if len(a_shape) != 2 or len(b_shape) != 2 or not a_shape[0] == a_shape[1] == b_shape[0]:
            raise AccelError(
                "plant.options.a and b must be lists of rows, n × n and n × m, "
                f"not of shapes {a_shape} and {b_shape}"
            )
        a_b = np.hstack([self._array("a", *a_shape), self._array("b", *b_shape)])
        return a_b.ravel(), b_shape[0], b_shape[1]


BUILT_IN: dict[str, type[BuiltIn]] = {
    "cartpole": CartPole,
    "ball-beam": BallBeam,
    "dc-motor": DcMotor,
    "triple-link": TripleLink,
    "linear": Linear,
}
