"""Where a compiled program meets the pins of its converters."""

from typing import Any

from accel.compiler import Program
from accel.design import Design
from accel.design.loop import Loop, period_cycles
from accel.hw.converters import ConverterRows, CountFormat
from accel.kernels import converters
from accel.kernels.ir import View
from accel.support.errors import AccelError

# From the timer's tick to the step's start and from its end to the next tick, and for each word
# that is copied in between.
_HANDOVER_CYCLES, _WORD_CYCLES = 24, 2


def rows_of(program: Program, view: View) -> range:
    return range(program.address(view), program.address(view) + view.columns)


def converter_rows(design: Design, program: Program, loop: Loop) -> ConverterRows:
    """Return what the hardware needs to know, or raise if a step could outlast the period."""
    kernel, period = program.kernel, period_cycles(design)
    words = kernel.state.columns + kernel.action.columns + 1
    needed = program.counts(program.worst_path)["cycles"] + _HANDOVER_CYCLES + _WORD_CYCLES * words
    if period < needed:
        raise AccelError(
            f"a sample can take {needed:,} cycles, but at {design.budget.clock_mhz:g} MHz the "
            f"period has {period:,}; raise hardware.lanes, or lower the iteration caps"
        )
    rows = {each.name: rows_of(program, View(each, 0, each.columns)) for each in kernel.stored()}
    sensors, actuators = loop.sensors, loop.actuators
    return ConverterRows(
        state=rows[converters.SENSOR_LEVELS],
        reward=rows[converters.SENSED].start,
        action=rows_of(program, kernel.action),
        period_cycles=period,
        sensor=CountFormat(sensors.bits, sensors.signed, loop.sensor_shift_bits),
        actuator=CountFormat(actuators.bits, actuators.signed, loop.actuator_shift_bits),
        actuator_levels=rows[converters.ACTUATOR_LEVELS],
        past_limits=rows[converters.PAST_LIMITS].start,
        rest_levels=tuple(loop.actuator_levels(kernel.rest_action).tolist()),
    )


def converter_map(rows: ConverterRows, loop: Loop) -> dict[str, Any]:
    """Return the register map's ``converters``."""
    return {
        "period_cycles": rows.period_cycles,
        "sensors": loop.sensors.as_dict() | {"shift_bits": rows.sensor.shift_bits},
        "actuators": loop.actuators.as_dict() | {"shift_bits": rows.actuator.shift_bits},
        "rest_levels": list(rows.rest_levels),
    }
