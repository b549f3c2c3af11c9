"""A few short steps that depend on every port, with its pins driven and watched cycle by cycle."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from accel.flows.bundle.driver import BusError
from accel.flows.bundle.shipment import Shipment
from accel.flows.verification import converters
from accel.flows.verification.builds import SimulationError
from accel.flows.verification.protocol import WORD_TIMEOUT_CYCLES, SimulatedBus
from accel.flows.verification.scoreboard import Scoreboard, signed_words
from accel.isa.codes import Flag
from accel.isa.sample import Sample, random_samples
from accel.kernels.ir import Role

_BUS_PORTS = ("clk", "rst_n", "s_axi_*", "irq", "action", "action_valid")
_STREAM_PORTS, _EVENT_PORTS = ("s_axis_*", "m_axis_*"), ("fault", "overrun")
_OKAY, _SLVERR, _DECERR = 0, 2, 3
_BUS_BITS = 32
# Long enough for an answer to be waiting, with the next request behind it.
_BACK_PRESSURE_CYCLES = 20
_LATE_CYCLES = 4


class _Write(NamedTuple):
    address: int
    word: int
    strobes: int
    response: int


class _Answer(NamedTuple):
    response: int
    word: int


def port_names(shipment: Shipment) -> tuple[str, ...]:
    samples = converters.PORTS if "converters" in shipment.map else _STREAM_PORTS
    return _BUS_PORTS + (*samples, *_EVENT_PORTS) * shipment.map["stream"]


def check_ports(
    board: Scoreboard, bus: SimulatedBus, built_in: Shipment | None, idle_cycles: int = 0
) -> None:
    """Go on from where ``board`` is, and raise as it does. The hardware must be loaded anew after.

    ``built_in`` is what a standalone build should hold. A sample timer may be waited for during
    ``idle_cycles``.
    """
    ports, streams = _Ports(board, bus), board.shipment.map["stream"]
    board.shorten_steps()
    ports.handshakes()
    ports.watched_step(Flag.FIRST)
    board.freeze(True)
    ports.watched_step(0)
    board.freeze(False)
    if ports.loop:
        ports.loop.whole(idle_cycles)
    elif streams:
        for flags in (Flag.FROZEN, 0, Flag.TERMINAL, Flag.FIRST):
            board.driver.stream(True)
            ports.streamed_step(flags)
    board.check_memory(Role.SETTING, Role.STATE)
    ports.reset()
    if built_in:
        ports.step_with_no_processor(built_in)
    if streams:
        ports.events()
    if built_in:
        # Until now it ran on its own contents, which says nothing of the image for a processor.
        bus.reset()
        ports = _Ports(Scoreboard(built_in, bus, board.tally), bus)
        ports.board.shorten_steps()
        ports.board.freeze(False)
        for flags in (Flag.FIRST, 0):
            ports.watched_step(flags)


class _Ports:
    def __init__(self, board: Scoreboard, bus: SimulatedBus) -> None:
        self.board, self._bus, self._driver = board, bus, board.driver
        self._map, self._kernel = board.shipment.map, board.shipment.kernel
        self._samples = random_samples(self._kernel.state.columns, seed=0)
        self._events = self._map["registers"]["irq_enable"]["bits"]
        self.loop = converters.LoopCheck(board, bus) if "converters" in self._map else None

    def handshakes(self) -> None:
        """Offer transfers back to back, address or data first, and keep the answers waiting."""
        address = {name: each["address"] for name, each in self._map["registers"].items()}
        pairs = set(range(0, min(self._map["counters"].values()), 8))
        nowhere, enables = max(pairs - {at & ~7 for at in address.values()}), address["irq_enable"]
        torn = [_Write(enables, 0b010, 0b1111 ^ 1 << byte, _SLVERR) for byte in range(4)]
        for late, writes in {
            "w": [*torn[1:], _Write(nowhere, 0b010, 0b1111, _DECERR)],
            "aw": [_Write(enables, 0b101, 0b1111, _OKAY), torn[0]],
        }.items():
            offers = {
                "aw": [{"awaddr": each.address} for each in writes],
                "w": [{"wdata": each.word, "wstrb": each.strobes} for each in writes],
            }
            responses = [answer.response for answer in self._transfer(offers, "b", late)]
            self.board.compare({"s_axi_bresp": (responses, [each.response for each in writes])})
        reads = [{"araddr": at} for at in (address["identity"], enables, nowhere)]
        answers = self._transfer({"ar": reads}, "r")
        self.board.compare(
            {
                "s_axi_rresp": ([each.response for each in answers], [_OKAY, _OKAY, _DECERR]),
                "s_axi_rdata": (
                    [each.word for each in answers[:2]],
                    [self._map["identity"], 0b101],
                ),
            }
        )

    def watched_step(self, flags: int) -> None:
        """Start a step over the bus, and follow it on the pins."""
        sample, driver = self._sample(flags), self._driver
        expected = self.board.predict(sample)
        driver.clear(*self._events)
        driver.write_register("irq_enable", 1 << self._events["done"])
        self._expect(self._bus.tick({}, 2), "between steps", irq=0, action_valid=0)
        driver.start(driver.to_words(sample.state), driver.to_words(sample.reward), sample.flags)
        self._expect_action(self._wait("action_valid"), "with action_valid", expected.words)
        self._expect(self._bus.tick({}), "a cycle later", action_valid=0)
        self._wait("irq")
        self.board.check_step(expected, driver.action())

    def streamed_step(self, flags: int, implied: int = 0) -> None:
        """Stream a sample in and its action out. The hardware adds the ``implied`` flags itself."""
        sample, driver, tick = self._sample(flags), self._driver, self._bus.tick
        expected = self.board.predict(sample._replace(flags=sample.flags | implied))
        words = driver.to_words([*sample.state, sample.reward]).astype("<i4")
        data = int.from_bytes(words.tobytes(), "little")
        self._wait("s_axis_tready", s_axis_tdata=data, s_axis_tuser=sample.flags, s_axis_tvalid=1)
        self._wait("m_axis_tvalid", s_axis_tdata=0, s_axis_tuser=0, s_axis_tvalid=0)
        self._expect(tick({}, 3), "before it is taken", m_axis_tvalid=1)
        pins = tick({"m_axis_tready": 1})
        action = signed_words(pins["m_axis_tdata"], _BUS_BITS, len(expected.words))
        self.board.compare({"m_axis_tdata": (action, expected.words)})
        after = tick({"m_axis_tready": 0})
        self._expect(after, "once the action is taken", m_axis_tvalid=0, fault=0, overrun=0)
        driver.wait()
        driver.stream(False)
        self.board.check_step(expected, driver.action())

    def reset(self) -> None:
        rest = self._kernel.format.to_words(self._kernel.rest_action).tolist()
        self._driver.write_register("irq_enable", 1 << self._events["done"])
        self._wait("irq")
        self._expect_action(self._bus.tick({"rst_n": 0}), "as reset begins", rest)
        pins = self._bus.tick({"rst_n": 1}, 2)
        self._expect_action(pins, "after reset", rest)
        self._expect(pins, "after reset", irq=0, action_valid=0)
        self.board.compare(
            {
                "irq_enable after reset": (self._driver.read_register("irq_enable"), 0),
                "action after reset": (self._driver.action().tolist(), rest),
            }
        )

    def step_with_no_processor(self, built_in: Shipment) -> None:
        """After a reset it keeps what it learnt, and begins an episode from rest, as it shipped."""
        self.board.assume(built_in.changed(self.board.model.snapshot()))
        if self.loop:
            return self.loop.run([self.loop.usual_levels()])
        kernel = self._kernel
        self.board.model.raw(kernel.action)[0] = kernel.format.to_words(kernel.rest_action)
        self.streamed_step(0, implied=Flag.FIRST)
        self.board.check_memory(Role.STATE)

    def events(self) -> None:
        """Raise each of the two event pins alone, and clear it."""
        driver, state = self._driver, np.zeros(self._kernel.state.columns, np.int64)
        # A reset switches it on in a standalone build.
        driver.stream(False)
        for event, register in {"overrun": "start", "fault": "abort"}.items():
            driver.start(state)
            with suppress(BusError):
                driver.write_register(register, 0)
            driver.write_register("irq_enable", 1 << self._events["done"])
            levels = {"fault": 0, "overrun": 0}
            self._expect(self._wait("irq"), f"after an early {register}", **levels | {event: 1})
            if self.loop and event == "fault":
                self.loop.stopped_by_fault()
            driver.clear(event)
            self._expect(self._bus.tick({}, 2), "once cleared", **levels)

    def _sample(self, flags: int) -> Sample:
        return next(self._samples)._replace(flags=int(flags))

    def _wait(self, output: str, **inputs: int) -> dict[str, int]:
        # The stream port takes a few cycles for each word of a sample.
        cycles = self._driver.timeout_cycles + 4 * self._kernel.state.columns
        pins = self._bus.tick(inputs, cycles, output)
        if not pins.get(output):
            raise SimulationError(f"{output} did not rise within {cycles:,} cycles")
        return pins

    def _expect(self, pins: Mapping[str, int], when: str, **levels: int) -> None:
        if lacking := levels.keys() - pins.keys():
            raise SimulationError(f"the top module lacks a port: {min(lacking)}")
        self.board.compare({f"{name} {when}": (pins[name], levels[name]) for name in levels})

    def _expect_action(self, pins: Mapping[str, int], when: str, words: list[int]) -> None:
        found = signed_words(pins["action"], self._kernel.format.word_bits, len(words))
        self.board.compare({f"the action port {when}": (found, words)})

    def _transfer(
        self, offers: Mapping[str, Sequence[dict[str, int]]], reply: str, late: str = ""
    ) -> list[_Answer]:
        """Send each channel's ``offers`` in turn, and return the answers on channel ``reply``."""
        waiting = {channel: deque(each) for channel, each in offers.items()}
        count = max(map(len, offers.values()))
        answers: list[_Answer] = []
        for cycle in range(count * WORD_TIMEOUT_CYCLES):
            inputs = {f"{reply}ready": int(cycle >= _BACK_PRESSURE_CYCLES)}
            for channel, queue in waiting.items():
                offered = bool(queue) and (channel != late or cycle >= _LATE_CYCLES)
                inputs |= {f"{channel}valid": int(offered), **(queue[0] if offered else {})}
            pins = self._bus.tick({f"s_axi_{name}": value for name, value in inputs.items()})
            if len(answers) == count:
                self._expect(pins, "with nothing to answer", **{f"s_axi_{reply}valid": 0})
                return answers
            for channel, queue in waiting.items():
                if inputs[f"{channel}valid"] and pins[f"s_axi_{channel}ready"]:
                    queue.popleft()
            if inputs[f"{reply}ready"] and pins[f"s_axi_{reply}valid"]:
                answers.append(_Answer(pins[f"s_axi_{reply}resp"], pins["s_axi_rdata"]))
        raise SimulationError(
            f"s_axi_{reply}valid answered {len(answers)} of {count} transfers under back-pressure"
        )
