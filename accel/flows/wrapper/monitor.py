"""The core's pins, edge by edge: what they ask of it, and whether it answers as the model does."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from accel.flows.bundle.driver import SLACK_CYCLES, WORD_BYTES
from accel.flows.verification.scoreboard import signed_words
from accel.flows.wrapper.shadow import Shadow
from accel.flows.wrapper.step import Step
from accel.isa.codes import Flag
from accel.isa.instruction import BUS_BITS
from accel.isa.registers import Response

Pins = Callable[[str], int]
"""Gives a port's value, as the rising edge of the clock finds it."""

# From the pin that shows a step's start to the core, and from the core's end to the last pin.
_HANDOVER_CYCLES = 8
_AXI = "awaddr wdata wstrb bvalid bresp araddr rvalid rresp rdata"
_ALL_STROBES = (1 << WORD_BYTES) - 1


class _LoopInputs(NamedTuple):
    runs: bool
    sensor: int


class Monitor:
    """Raises ``AssertionError`` from :meth:`edge`, and hands each checked step to ``publish``."""

    def __init__(self, shadow: Shadow, strict: bool, publish: Callable[[Step], None]) -> None:
        self._shadow, self._strict, self._publish = shadow, strict, publish
        self._has_loop = "converters" in shadow.map
        self._has_stream = shadow.map["stream"] and not self._has_loop
        self.wakers = ["rst_n", "action_valid", "s_axi_awready", "s_axi_arready"]
        """No edge matters while :attr:`is_quiet`, until one of these ports changes."""
        self.wakers += ["fault", "overrun"] * shadow.map["stream"]
        self.wakers += ["s_axis_tvalid", "m_axis_tvalid"] * self._has_stream
        self.wakers += ["enable", "sensor", "sampled", "actuator_valid"] * self._has_loop
        self.ports = [*self.wakers, "action", *(f"s_axi_{name}" for name in _AXI.split())]
        """All that it reads."""
        self.ports += ["s_axis_tdata", "s_axis_tuser", "s_axis_tready"] * self._has_stream
        self.ports += ["m_axis_tdata"] * self._has_stream
        self.ports += ["actuator", "past_limits"] * self._has_loop
        # The sensors are copied one a cycle, and `sampled` rises two cycles after the last.
        self._window_cycles = shadow.kernel.state.columns + 3
        self._recent = deque[_LoopInputs](maxlen=self._window_cycles)
        self._cycles_left = 0
        self._doubt = ""
        self._reset()

    @property
    def is_stepping(self) -> bool:
        return self._cycles_left > 0 or self._awaits_action or self._awaits_counts

    @property
    def is_quiet(self) -> bool:
        under_way = self._write or self._read is not None or self._offered or self._answering
        return not (self.is_stepping or under_way) and len(set(self._recent)) <= 1

    def in_reset(self) -> None:
        self._cut("a reset")
        self._reset()
        self._shadow.reset()

    def edge(self, pins: Pins) -> None:
        self._cycles_left -= 1
        self._follow_bus(pins)
        if self._has_stream:
            self._follow_stream(pins)
        if self._has_loop:
            self._follow_loop(pins)
        if pins("action_valid"):
            self._check_action(pins)
        if self._shadow.map["stream"]:
            self._require(not pins("fault") or self._aborted, "the core raised fault")
            early = self._strict and pins("overrun")
            self._require(not early, "overrun: a sample came before the last step had ended")
        if self._cycles_left < -SLACK_CYCLES and self.is_stepping:
            self._require(False, f"{'action' if self._awaits_action else 'actuator'}_valid is late")

    def _reset(self) -> None:
        self._write: tuple[int, int, int] | None = None
        self._read: int | None = None
        self._offered: tuple[int, int] | None = None
        self._step: Step | None = None
        self._awaits_action = self._awaits_counts = self._answering = self._aborted = False
        self._stopped = True
        self._recent.clear()

    def _cut(self, cause: str) -> None:
        if self._cycles_left > 0:
            self._doubt = (
                f"; {cause} cut step {self._shadow.steps} short, which leaves its updates partly "
                "applied, so await scoreboard.idle() first or load the image again"
            )
        self._cycles_left, self._awaits_action, self._awaits_counts = 0, False, False

    def _begin(self, step: Step) -> None:
        self._require(not self._awaits_action, "the step before it gave no action")
        self._step, self._awaits_action = step, True
        self._cycles_left = self._shadow.step_cycles + _HANDOVER_CYCLES

    def _follow_bus(self, pins: Pins) -> None:
        """The core serves one transfer at a time, and it has taken effect as the answer appears."""
        if self._write and pins("s_axi_bvalid"):
            (address, word, strobes), self._write = self._write, None
            if response := pins("s_axi_bresp"):
                refusal = f"a write at {address:#x} was answered with {Response(response).name}"
                self._require(not self._strict, refusal)
            elif strobes == _ALL_STROBES:
                self._written(address, word)
        if self._read is not None and pins("s_axi_rvalid"):
            stored, self._read = self._shadow.stored_at(self._read), None
            if stored and not pins("s_axi_rresp"):
                self._compare(stored[0], signed_words(pins("s_axi_rdata"), BUS_BITS, 1), stored[1:])
        if pins("s_axi_awready"):
            address = pins("s_axi_awaddr") & -WORD_BYTES
            self._write = address, pins("s_axi_wdata"), pins("s_axi_wstrb")
        if pins("s_axi_arready"):
            self._read = pins("s_axi_araddr") & -WORD_BYTES

    def _written(self, address: int, word: int) -> None:
        shadow = self._shadow
        register = shadow.register_at(address)
        if register == "start":
            self._begin(shadow.step(word % (1 << len(Flag))))
        elif register == "abort":
            self._aborted = True
            self._cut("an abort")
        else:
            self._check_range(shadow.clips(address, word))
            shadow.write(address, word)

    def _follow_stream(self, pins: Pins) -> None:
        shadow = self._shadow
        offered = (pins("s_axis_tdata"), pins("s_axis_tuser")) if pins("s_axis_tvalid") else None
        self._require(
            self._offered in (None, offered), "a sample changed or left before s_axis_tready"
        )
        self._offered = offered
        if offered and pins("s_axis_tready"):
            (data, flags), self._offered = offered, None
            self._check_range(shadow.overflows(data, shadow.kernel.state.columns + 1))
            shadow.give_words(data)
            if shadow.at_rest:
                shadow.go_on_from_rest()
            self._begin(shadow.step(flags | Flag.FIRST * shadow.at_rest))
        if pins("m_axis_tvalid") and not self._answering:
            words = signed_words(pins("m_axis_tdata"), BUS_BITS, len(shadow.action))
            self._compare("m_axis_tdata", words, shadow.action)
        self._answering = bool(pins("m_axis_tvalid"))

    def _follow_loop(self, pins: Pins) -> None:
        shadow, recent = self._shadow, self._recent
        runs = bool(pins("enable")) and shadow.streams and not pins("fault")
        # Only a sample that begins after a stop begins from rest, so the stop must be that old.
        if recent and not recent[0].runs:
            shadow.at_rest = True
        # The sensors may be unknown while nothing reads them.
        is_read = runs or any(each.runs for each in recent)
        now = _LoopInputs(runs, pins("sensor") if is_read else 0)
        recent.extend([now] * (1 if recent else self._window_cycles))
        if pins("actuator_valid"):
            self._check_counts(pins)
        if pins("sampled"):
            sensors = shadow.channels("sensors")
            levels = [
                sensors.from_pins(recent[1 + at].sensor)[at] for at in range(len(sensors.low))
            ]
            if shadow.at_rest:
                shadow.go_on_from_rest()
            first = shadow.at_rest or not all(each.runs for each in list(recent)[:-2])
            self._begin(shadow.step(Flag.FIRST * first, np.array(levels)))
            self._awaits_counts, self._stopped = True, False
        if not all(each.runs for each in recent):
            self._awaits_counts, self._stopped = False, True

    def _check_counts(self, pins: Pins) -> None:
        shadow = self._shadow
        found = shadow.channels("actuators").from_pins(pins("actuator")).tolist()
        if self._stopped and found == shadow.map["converters"]["rest_levels"]:
            return
        self._require(self._awaits_counts or self._stopped, "actuator_valid rose with no sample")
        levels, past_limits = shadow.answer()
        self._compare("the actuator's level", found, levels)
        self._compare("past_limits", [pins("past_limits")], [past_limits])
        if self._step and self._awaits_counts:
            self._publish(self._step)
        self._awaits_counts = False

    def _check_action(self, pins: Pins) -> None:
        shadow = self._shadow
        self._require(self._awaits_action or self._aborted, "action_valid rose with no sample")
        found = signed_words(pins("action"), shadow.kernel.format.word_bits, len(shadow.action))
        self._compare("action", found, shadow.action)
        if self._step and self._awaits_action and self._step.sensor_counts is None:
            self._publish(self._step)
        self._awaits_action = False

    def _check_range(self, clips: bool) -> None:
        format = self._shadow.kernel.format
        self._require(not (self._strict and clips), f"a word of a sample does not fit {format}")

    def _compare(self, name: str, hardware: list[int], model: list[int] | tuple[int, ...]) -> None:
        for at, (found, wanted) in enumerate(zip(hardware, model, strict=True)):
            which = f"{name}[{at}]" if len(model) > 1 else name
            message = f"{which} is {found} in the hardware and {wanted} in the model{self._doubt}"
            self._require(found == wanted, message)

    def _require(self, condition: object, otherwise: str) -> None:
        if not condition:
            steps = self._shadow.steps
            raise AssertionError(f"{f'step {steps}' if steps else 'before any step'}: {otherwise}")
