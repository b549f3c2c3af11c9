"""The loop that a chip runs by itself, on its pins: the timer, the counts, and coming to rest."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from accel.design.converters import Channels
from accel.flows.bundle.shipment import Shipment
from accel.flows.verification.builds import SimulationError
from accel.flows.verification.protocol import SimulatedBus
from accel.flows.verification.scoreboard import Prediction, Scoreboard
from accel.isa.codes import Flag
from accel.isa.format import Words
from accel.isa.sample import Sample
from accel.kernels import Role, converters
from accel.model import Model

PORTS = ("enable", "sensor", "sampled", "actuator", "actuator_valid", "past_limits")
_MOST_PERIODS = 4
# Ample for a sample that should not come.
_QUIET_CYCLES = 60


def timed_periods(shipment: Shipment, idle_cycles: int) -> int:
    """Return how many whole periods are run, if they may take ``idle_cycles`` in all."""
    return min(_MOST_PERIODS, idle_cycles // shipment.map["converters"]["period_cycles"])


def give_levels(model: Model, loop_map: Mapping[str, Any], levels: Words) -> None:
    """Have the next step of ``model`` take the sensors' ``levels``, as the pins would."""
    _words(model, converters.SENSOR_LEVELS)[:] = levels << loop_map["sensors"]["shift_bits"]
    _words(model, converters.SENSED)[:] = 1 << model.kernel.format.frac_bits


def answered_levels(model: Model, loop_map: Mapping[str, Any]) -> tuple[list[int], int]:
    """Return the levels that the last step gave the actuators, and its ``past_limits``."""
    levels = _words(model, converters.ACTUATOR_LEVELS) >> loop_map["actuators"]["shift_bits"]
    return levels.tolist(), int(_words(model, converters.PAST_LIMITS).item() != 0)


def _words(model: Model, name: str) -> Words:
    """Return a writable row. The stage declares its buffers last, so they are found soon."""
    return model.raw(next(each for each in reversed(model.kernel.buffers) if each.name == name))[0]


class LoopCheck:
    """Drives the converters' pins of ``board``'s hardware. It raises as ``board`` does."""

    def __init__(self, board: Scoreboard, bus: SimulatedBus) -> None:
        self._board, self._bus, self._map = board, bus, board.shipment.map["converters"]
        self._sensors = Channels.from_dict(self._map["sensors"])
        self._actuators = Channels.from_dict(self._map["actuators"])

    def whole(self, idle_cycles: int) -> None:
        """Run whole periods through an episode's end, and then put both levels on every pin."""
        sensors, top = self._sensors, self._sensors.top_level
        middle, ends = self.usual_levels(), np.full(len(sensors.low), top)
        episode = [middle, middle ^ 1, ends, middle, middle ^ 1]
        for samples in episode[: 1 + timed_periods(self._board.shipment, idle_cycles)], [0 * ends]:
            self._board.driver.stream(True)
            self.run(samples)
        for levels in [ends, *np.random.default_rng(0).integers(top + 1, size=(4, len(ends)))]:
            self._board.driver.stream(True)
            self.run([levels])

    def usual_levels(self) -> Words:
        """Return the levels nearest to the state 0."""
        return self._sensors.nearest_levels(self._board.shipment.map["scaling"]["state_offset"])

    def run(self, samples: Sequence[Words]) -> None:
        """With the stream port on, let the loop take ``samples``; then stop it, and the port."""
        board, driver, period = self._board, self._board.driver, self._map["period_cycles"]
        self.expect_idle("while it is not enabled")
        times = []
        for number, levels in enumerate(samples):
            expected = self._predict(levels, first=number == 0)
            inputs = {"enable": 1, "sensor": self._sensors.to_pins(levels)}
            self._wait("sampled", period * bool(number), **inputs)
            times.append(self._bus.cycles())
            pins = self._wait("actuator_valid", sensor=self._sensors.to_pins(levels[::-1] ^ 1))
            self._expect(pins, "with actuator_valid", *self._answer())
            self._expect(self._bus.tick({}), "a cycle later", *self._answer(), actuator_valid=0)
        # The first sample also writes the rest action, a cycle for each word.
        first = period - len(self._actuators.low)
        wanted = [first, *[period] * len(times)][: len(times) - 1]
        board.compare({"cycles between samples": (np.diff(times).tolist(), wanted)})
        pins = self._wait("actuator_valid", enable=0)
        self._expect(pins, "once it is disabled", self._map["rest_levels"], 0)
        driver.wait()
        driver.stream(False)
        board.check_step(expected, driver.action())
        board.check_memory(Role.STATE)

    def expect_idle(self, when: str, enable: int = 0) -> None:
        pins = self._bus.tick({"enable": enable}, _QUIET_CYCLES, "sampled")
        self._expect(pins, when, self._map["rest_levels"], 0, sampled=0, actuator_valid=0)
        self._bus.tick({"enable": 0})

    def stopped_by_fault(self) -> None:
        """With ``fault`` set, the loop must not start."""
        self._board.driver.stream(True)
        self.expect_idle("after a fault", enable=1)
        self._board.driver.stream(False)

    def _predict(self, levels: Words, first: bool) -> Prediction:
        model = self._board.model
        kernel = model.kernel
        give_levels(model, self._map, levels)
        if first:
            model.raw(kernel.action)[0] = kernel.format.to_words(kernel.rest_action)
        return self._board.predict(Sample(np.zeros(len(levels)), 0.0, Flag.FIRST * first))

    def _answer(self) -> tuple[list[int], int]:
        return answered_levels(self._board.model, self._map)

    def _wait(self, output: str, more_cycles: int = 0, **inputs: int) -> dict[str, int]:
        cycles = more_cycles + self._board.driver.timeout_cycles + 4 * len(self._sensors.low)
        pins = self._bus.tick(inputs, cycles, output)
        if not pins.get(output):
            raise SimulationError(f"{output} did not rise within {cycles:,} cycles")
        return pins

    def _expect(
        self, pins: dict[str, int], when: str, levels: list[int], past: int, **more: int
    ) -> None:
        others = {"past_limits": past, "overrun": 0, **more}
        if lacking := {"actuator", *others} - pins.keys():
            raise SimulationError(f"the top module lacks a port: {min(lacking)}")
        found = self._actuators.from_pins(pins["actuator"]).tolist()
        self._board.compare(
            {f"the actuator's level {when}": (found, levels)}
            | {f"{name} {when}": (pins[name], level) for name, level in others.items()}
        )
