"""From a model and a design's ``[plant.model]`` and ``[plant.cost]`` to an environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from accel.design.control import Plant
from accel.design.model_keys import MAX_EPISODE_STEPS, Cost, ModelKeys, Weights
from accel.design.section import validate
from accel.plants.dynamics import Floats
from accel.plants.stepper import Ports, Stepper, check_names
from accel.support.errors import AccelError

_EPISODE_STEPS = 200


class Task(gymnasium.Env[Floats, Floats]):
    """It observes each output less its set-point, and then the set-points that are drawn.

    An episode draws its start, in the order of the names' spelling, and then its set-points.
    """

    def __init__(self, model: Stepper, plant: Plant) -> None:
        self._model = model
        keys = _completed(plant.model or ModelKeys(), model.ports, str(plant.name))
        assert keys.inputs and keys.outputs and keys.period_s and keys.episode_steps
        inputs, outputs, self.horizon = keys.inputs, keys.outputs, keys.episode_steps
        started = sorted(keys.start)
        self._starts, self._setpoints = _ends(keys.start, started), _ends(keys.setpoints, outputs)
        self._drawn = self._setpoints[0] < self._setpoints[1]
        self._low = np.array([keys.output_low.get(name, -np.inf) for name in outputs])
        self._high = np.array([keys.output_high.get(name, np.inf) for name in outputs])
        self._can_fail = bool(keys.output_low or keys.output_high)
        for at in np.flatnonzero(
            (self._setpoints[0] <= self._low) | (self._setpoints[1] >= self._high)
        ):
            raise AccelError(
                f"the set-point of {outputs[at]}, {keys.setpoints.get(outputs[at], 0)}, must lie "
                f"between plant.model.output_low and output_high, {self._low[at]} and "
                f"{self._high[at]}"
            )
        limits = _ends(keys.input_limits, inputs)
        self.action_space = Box(limits[0], limits[1], dtype=np.float64)
        states = len(outputs) + int(self._drawn.sum())
        self.observation_space = Box(-np.inf, np.inf, (states,), np.float64)

        cost = plant.cost or Cost()
        tracked = [float(name in keys.setpoints or not keys.setpoints) for name in outputs]
        q = tracked if cost.q is None else cost.q
        self._q = weight_matrix("plant.cost.q", q, outputs)
        self._r = weight_matrix("plant.cost.r", cost.r, inputs)
        if not (self._q.any() or self._r.any()):
            raise AccelError(
                "plant.cost.q and r are all 0, so no controller is better than another"
            )
        alive = cost.alive_reward
        self._alive = self._largest_cost(outputs, limits) if alive is None else alive
        self.settings: dict[str, Any] = {
            "plant.model": keys.model_dump(exclude_defaults=True),
            "plant.cost": {"q": q, "r": cost.r, "alive_reward": self._alive},
        }
        """The design's keys, with all that was left to the model or to a default filled in."""
        try:
            model.connect(inputs, outputs, started, keys.period_s)
        except BaseException:
            model.close()
            raise

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        outputs = self._model.reset(self._draw(self._starts))
        self._wanted, self._age = self._draw(self._setpoints), 0
        self._shown = self._wanted[self._drawn]
        return np.concatenate((outputs - self._wanted, self._shown)), {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        self._age += 1
        outputs = self._model.step(action)
        error = outputs - self._wanted
        reward = self._alive - error.dot(self._q).dot(error) - action.dot(self._r).dot(action)
        failed = self._can_fail and bool(((outputs < self._low) | (outputs > self._high)).any())
        return np.concatenate((error, self._shown)), reward, failed, self._age >= self.horizon, {}

    def close(self) -> None:
        self._model.close()

    def _draw(self, ends: Floats) -> Floats:
        return self.np_random.uniform(ends[0], ends[1], ends.shape[1])

    def _largest_cost(self, outputs: Sequence[str], limits: Floats) -> float:
        """Bound a step's cost within the limits; 0 for a task that cannot fail."""
        if not self._can_fail:
            return 0.0
        error = np.maximum(self._high - self._setpoints[0], self._setpoints[1] - self._low)
        error[~self._q.any(axis=0)] = 0
        for at in np.flatnonzero(np.isinf(error)).tolist():
            raise AccelError(
                f"{outputs[at]} has a cost but not both limits, so failing early could pay; give "
                "it both, or set plant.cost.alive_reward above the cost of a bad step"
            )
        action = np.abs(limits).max(axis=0)
        return float(error @ np.abs(self._q) @ error + action @ np.abs(self._r) @ action)


def _completed(keys: ModelKeys, ports: Ports, name: str) -> ModelKeys:
    """Return ``keys`` with the model's own values for those that are unset, or raise."""
    inputs, outputs = keys.inputs or ports.inputs, keys.outputs or ports.outputs
    if not inputs or not outputs:
        raise AccelError(f"{name} has no {'output' if inputs else 'input'} that is a real number")
    check_names("model.inputs", inputs, ports.inputs, f"the inputs of {name}")
    check_names("model.outputs", outputs, ports.readable, f"what {name} gives")
    check_names("model.start", keys.start, ports.startable, f"what {name} can start from")
    check_names("model.input_limits", keys.input_limits, inputs, "the inputs")
    for key in ("setpoints", "output_low", "output_high"):
        check_names(f"model.{key}", getattr(keys, key), outputs, "the outputs")

    period_s = keys.period_s or ports.period_s
    limits = {each: ports.limits[each] for each in inputs if each in ports.limits}
    limits |= keys.input_limits
    missing = ["period_s=SECONDS"] * (period_s is None)
    missing += [f"input_limits.{each}=[LOW, HIGH]" for each in inputs if each not in limits]
    missing += [f"setpoints.{outputs[0]}=[LOW, HIGH]"] * (not keys.setpoints and not keys.start)
    if missing or period_s is None:
        flags = " ".join(f"--set 'plant.model.{each}'" for each in missing)
        instead = "; plant.model.start will do in place of a set-point" * ("setpoints." in flags)
        raise AccelError(f"{name} does not say all that a task needs: give {flags}{instead}")
    steps = np.clip((ports.duration_s or 0) / period_s, _EPISODE_STEPS, MAX_EPISODE_STEPS)
    found = {
        "inputs": inputs,
        "outputs": outputs,
        "period_s": period_s,
        "episode_steps": keys.episode_steps or round(steps),
        "input_limits": limits,
    }
    return validate(ModelKeys, keys.model_dump() | found, f"plant.model, as {name} fills it in")


def _ends(table: Mapping[str, float | list[float]], names: Sequence[str]) -> Floats:
    """Return the low ends and the high ends, in two rows. A name with no entry is at 0."""
    return np.array([np.broadcast_to(table.get(name, 0.0), 2) for name in names]).reshape(-1, 2).T


def weight_matrix(key: str, weights: Weights, names: Sequence[str]) -> Floats:
    """Return the symmetric matrix that the design's ``key`` gives for ``names``, or raise."""
    size, given = len(names), np.array(weights, object)
    ragged = any(isinstance(each, list) for each in given.flat)
    if ragged or given.shape not in ((), (size,), (size, size)):
        raise AccelError(
            f"{key} must be one number, a list of {size} or a {size} × {size} matrix, "
            f"for {', '.join(names):.200}; not {weights!r:.60}"
        )
    matrix = given.astype(np.float64) * (1 if given.ndim == 2 else np.eye(size))
    matrix = (matrix + matrix.T) / 2
    if np.linalg.eigvalsh(matrix)[0] < -1e-12 * np.abs(matrix).max():
        raise AccelError(f"{key} must make no cost negative, as {weights!r:.60} does")
    return matrix
