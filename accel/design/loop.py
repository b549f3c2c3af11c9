"""A loop that the chip runs by itself: all that its program and its pins need to know."""

from dataclasses import dataclass

import numpy as np

from accel.design.control import ControlDesign
from accel.design.converters import Channels, Converters, one_for_each
from accel.design.objective import Objective
from accel.design.scaling import Scaling
from accel.design.schema import Design
from accel.isa.format import Format, Words
from accel.support.errors import AccelError

MAX_PERIOD_CYCLES = 1 << 40
# Of a count: what a float's rounding may take off a bound that lies on one.
_SLACK = 1e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class Loop:
    format: Format
    scaling: Scaling
    objective: Objective
    sensors: Channels
    actuators: Channels
    """For a discrete action, a level is the position of a choice."""
    least_levels: Words
    most_levels: Words
    """The actuators' levels that lie within the limits on the action."""

    @classmethod
    def of(cls, design: Design, scaling: Scaling, objective: Objective) -> "Loop":
        keys, format = design.interface.converters, design.hardware.format
        assert keys
        if max(keys.sensor_bits, keys.actuator_bits) > format.word_bits - 2:
            raise AccelError(
                f"{format} words hold counts of up to {format.word_bits - 2} bits; lower "
                "interface.converters.sensor_bits and actuator_bits, or raise hardware.word_bits"
            )
        sensors = _channels(keys, "sensor", len(scaling.state_scale))
        _check_sight(sensors, objective, scaling, format)
        actuators = _actuators(keys, scaling)
        least, most = _allowed_levels(design, scaling, actuators)
        return cls(
            format=format,
            scaling=scaling,
            objective=objective,
            sensors=sensors,
            actuators=actuators,
            least_levels=least,
            most_levels=most,
        )

    @property
    def sensor_shift_bits(self) -> int:
        """Where a level lies in its word: as a fraction of full scale, which a gain scales well."""
        return max(0, self.format.frac_bits - self.sensors.bits)

    @property
    def actuator_shift_bits(self) -> int:
        """Likewise: high in the word, so that the bits below keep the sum exact."""
        return self.format.word_bits - 2 - self.actuators.bits

    def actuator_levels(self, scaled_action: tuple[float, ...]) -> Words:
        action = self.scaling.action_offset + self.scaling.action_scale * scaled_action
        return np.clip(self.actuators.nearest_levels(action), self.least_levels, self.most_levels)


def period_cycles(design: Design) -> int:
    """Return the cycles from one sample to the next."""
    model = design.plant.model if isinstance(design, ControlDesign) else None
    period_us = model.period_s * 1e6 if model and model.period_s else design.budget.period_us
    missing = ["budget.period_us"] * (period_us is None)
    missing += ["budget.clock_mhz"] * ("clock_mhz" not in design.budget.model_fields_set)
    if missing or period_us is None:
        raise AccelError(f"the sample timer of {design.name} needs {' and '.join(missing)}")
    if (cycles := round(period_us * design.budget.clock_mhz)) > MAX_PERIOD_CYCLES:
        raise AccelError(f"a period is at most {MAX_PERIOD_CYCLES:,} cycles, not {cycles:,}")
    return cycles


def _channels(keys: Converters, kind: str, count: int, scaling: Scaling | None = None) -> Channels:
    ends = []
    for side in ("low", "high"):
        key, given = f"interface.converters.{kind}_{side}", getattr(keys, f"{kind}_{side}")
        if given is None and scaling:
            given = getattr(scaling.actions, side)
        ends.append(one_for_each(key, given, count))
        if not np.isfinite(ends[-1]).all():
            raise AccelError(f"the plant's action has no such bound, so {key} is needed")
    if not (np.abs(ends[1] - ends[0]) > 1e-30).all() or np.abs(ends).max() > 1e30:
        raise AccelError(
            f"interface.converters.{kind}_low and {kind}_high must differ, and be within ±1e30"
        )
    return Channels(getattr(keys, f"{kind}_bits"), getattr(keys, f"{kind}_signed"), *ends)


def _actuators(keys: Converters, scaling: Scaling) -> Channels:
    if not (count := len(scaling.actions.choices)):
        return _channels(keys, "actuator", len(scaling.action_scale), scaling)
    ranged = keys.actuator_low is not None or keys.actuator_high is not None
    if count > 1 << keys.actuator_bits or ranged or keys.actuator_signed:
        raise AccelError(
            f"the actuator's count is the position of one of {count} choices, so it has no range "
            f"or sign, and interface.converters.actuator_bits is {(count - 1).bit_length()} or more"
        )
    # Each level stands for the middle of its choice's bin.
    low, top = np.array([1 / count - 1]), (1 << keys.actuator_bits) - 1
    return Channels(keys.actuator_bits, False, low, low + top * 2 / count)


def _allowed_levels(design: Design, scaling: Scaling, actuators: Channels) -> tuple[Words, Words]:
    """Round the limits inward, so that no count stands for more than was allowed."""
    count = len(actuators.low)
    if scaling.actions.choices:
        return np.zeros(1, np.int64), np.array([len(scaling.actions.choices) - 1])
    if not isinstance(design, ControlDesign):
        return np.zeros(count, np.int64), np.full(count, actuators.top_level)
    limits = np.array([design.actuator.per_action(key, count) for key in ("low", "high")])
    limits = scaling.action_offset + scaling.action_scale * limits
    ends = np.sort(actuators.levels(limits), axis=0)
    least = np.maximum(np.ceil(ends[0] - _SLACK), 0)
    most = np.minimum(np.floor(ends[1] + _SLACK), actuators.top_level)
    if (least > most).any():
        raise AccelError(
            "no count from interface.converters.actuator_low to actuator_high is an allowed "
            f"action, {limits[0]} to {limits[1]}"
        )
    return least.astype(np.int64), most.astype(np.int64)


def _check_sight(sensors: Channels, objective: Objective, scaling: Scaling, format: Format) -> None:
    """Raise for a limit that the chip could never see passed."""
    ends = np.sort([sensors.low, sensors.high], axis=0)
    reach = format.limit * scaling.state_scale
    for error, setpoint in objective.setpoints:
        ends[:, error] += ends[:, setpoint]
    for key, limits in {"low": objective.low, "high": objective.high}.items():
        for at in np.flatnonzero(np.isfinite(limits)):
            said = f"an episode ends when observation {at} passes {limits[at]:.6g}"
            if not ends[0, at] < limits[at] < ends[1, at]:
                raise AccelError(
                    f"{said}, which its sensor cannot show; widen interface.converters.sensor_{key}"
                )
            if abs(limits[at] - scaling.state_offset[at]) >= reach[at]:
                raise AccelError(
                    f"{said}, which no {format} word reaches; raise plant.state_scale, or lower "
                    "hardware.frac_bits"
                )
