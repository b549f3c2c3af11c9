"""What a core must hold by now, given all that has crossed its pins."""

from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from accel.design.converters import Channels
from accel.flows.bundle.driver import WORD_BYTES, Driver
from accel.flows.bundle.stored import StoredBundle
from accel.flows.verification.converters import answered_levels, give_levels
from accel.flows.verification.scoreboard import signed_words
from accel.flows.verification.vectors import Tape
from accel.flows.wrapper.step import Reading, Step
from accel.isa.codes import Flag
from accel.isa.format import Words
from accel.isa.instruction import BUS_BITS
from accel.kernels.ir import Buffer, View

# A word of memory: its buffer's name, and its position there.
_Place = tuple[str, tuple[int, ...]]


class Shadow:
    """The bit-exact model, behind the register map. It raises ``AssertionError`` on misuse."""

    def __init__(self, bundle: StoredBundle) -> None:
        self._shipment = shipment = bundle.shipment
        self._scaling, self._standalone = bundle.scaling, bundle.standalone
        self.map, self.kernel, self._model = shipment.map, shipment.kernel, shipment.model()
        self._registers = {each["address"]: name for name, each in self.map["registers"].items()}
        self._views: dict[str, View | Buffer] = {b.name: b for b in self.kernel.stored()}
        self._views |= {"the state": self.kernel.state, "the reward": self.kernel.reward}
        self._unloaded = set() if self._standalone else {*self._program, *self._stored}
        self.rest = self.kernel.format.to_words(self.kernel.rest_action).tolist()
        self.action: list[int] = self.rest
        """The last step's, in words."""
        self.steps = self.step_cycles = 0
        self._was_past = False
        self.reset()

    def reset(self) -> None:
        """Memories keep their words, and registers do not."""
        image = self._shipment.image
        self.streams, self._frozen = self._standalone, self._standalone and image["frozen"]
        self._caps = dict(zip(self.map["caps"], image["caps"], strict=True))
        self._model.noise_state = image["noise_state"]
        self.at_rest = True
        """The next sample from the pins begins an episode, from the rest action."""
        if not self._standalone:
            lost = ("noise_state", *self._caps)
            self._unloaded |= {self.map["registers"][name]["address"] for name in lost}

    def register_at(self, address: int) -> str | None:
        return self._registers.get(address)

    def write(self, address: int, word: int) -> None:
        """Follow a write that the core has accepted, unless it starts or ends a step."""
        register, bits = self.register_at(address), self.map["registers"]["control"]["bits"]
        self._unloaded.discard(address)
        if register == "control":
            self._frozen = bool(word >> bits["freeze"] & 1)
            self.streams = bool(word >> bits["stream"] & 1) and self.map["stream"]
        elif register == "noise_state":
            self._model.noise_state = word
        elif register in self._caps:
            self._caps[register] = word
        elif register is None and address in self._program:
            if word != self._program[address]:
                raise AssertionError(
                    f"{word:#x} was written to the program at {address:#x}, where the bundle's "
                    f"image has {self._program[address]:#x}"
                )
        elif register is None:
            self.at_rest = False
            if place := self._places.get(address):
                self._model.raw(self._views[place[0]])[place[1]] = self._saturated(word, 1).item()

    def clips(self, address: int, word: int) -> bool:
        """Tell whether a write saturates a word of the sample."""
        is_sample = self.register_at(address) is None and address in self._sample
        return is_sample and self.overflows(word, 1)

    def overflows(self, bits: int, words: int) -> bool:
        return self._saturated(bits, words).tolist() != signed_words(bits, BUS_BITS, words)

    def stored_at(self, address: int) -> tuple[str, int] | None:
        """Return the name and the word of a weight, a setting or a piece of state."""
        if self.register_at(address) or address not in self._stored or address in self._unloaded:
            return None
        name, at = self._stored[address]
        return f"{name}{list(at)}", int(self._model.raw(self._views[name])[at])

    def give_words(self, bits: int) -> None:
        """Take the sample on ``s_axis_tdata``."""
        words = self._saturated(bits, self.kernel.state.columns + 1)
        self._model.raw(self.kernel.state)[0] = words[:-1]
        self._model.raw(self.kernel.reward)[0] = words[-1]

    def go_on_from_rest(self) -> None:
        self._model.raw(self.kernel.action)[0] = self.rest

    def step(self, flags: int, sensor_levels: Words | None = None) -> Step:
        """Run a step on the sample in memory, or on the sensors' levels."""
        self._check_loaded()
        self._follow_caps()
        model, kernel, units = self._model, self.kernel, self._scaling
        flags, lsb = flags | Flag.FROZEN * self._frozen, kernel.format.lsb
        first, terminal = bool(flags & Flag.FIRST), bool(flags & Flag.TERMINAL)
        if sensor_levels is not None:
            give_levels(model, self.map["converters"], sensor_levels)
        state, reward = model.read(kernel.state)[0], model.read(kernel.reward)[0]
        action = model.step(state, reward.item(), flags)
        self.action, self.at_rest = kernel.format.to_words(action).tolist(), False
        self.steps, self.step_cycles = self.steps + 1, self._cycles()
        step: dict[str, Any] = {"number": self.steps, "frozen": bool(flags & Flag.FROZEN)}
        if sensor_levels is not None:
            return Step(**step, **self._sensed(sensor_levels, first))

        def reading(values: Any, offset: Any, scale: Any) -> Reading:
            return Reading(offset + scale * values, np.atleast_1d(scale * lsb))

        readings = {
            "observation": reading(state, units.state_offset, units.state_scale),
            "action": reading(action, units.action_offset, units.action_scale),
        }
        if units.actions.choices:
            choice = units.actions.binned(readings["action"].values, units.actions.choices)
            readings["action"] = Reading(choice, np.ones(1))
        if not first:
            offset = units.reward_offset + units.terminal_offset * terminal
            readings["reward"] = reading(reward, offset, units.reward_scale)
        return Step(**step, first=first, terminal=terminal, readings=readings)

    def channels(self, side: str) -> Channels:
        return Channels.from_dict(self.map["converters"][side])

    def answer(self) -> tuple[list[int], int]:
        """Return the last step's levels for the actuators, and its ``past_limits``."""
        return answered_levels(self._model, self.map["converters"])

    def _sensed(self, sensor_levels: Words, first: bool) -> dict[str, Any]:
        """Past its limits a state is terminal once, and then first."""
        actuator_levels, is_past = self.answer()
        first, self._was_past = first or self._was_past, bool(is_past)
        facts: dict[str, Any] = {"first": first, "terminal": self._was_past and not first}
        facts["readings"] = readings = {}
        for name, side, levels in (
            ("observation", "sensor", sensor_levels),
            ("action", "actuator", np.array(actuator_levels)),
        ):
            each = self.channels(f"{side}s")
            limits = np.minimum(each.low, each.high), np.maximum(each.low, each.high)
            readings[name] = Reading(each.values(levels), each.resolution, limits)
            facts[f"{side}_counts"] = tuple((levels - (each.signed << each.bits - 1)).tolist())
        return facts

    def _check_loaded(self) -> None:
        if self._unloaded:
            address = min(self._unloaded)
            name = self.register_at(address) or self._stored.get(address, ["the program"])[0]
            raise AssertionError(
                f"step {self.steps + 1} began before {name} was written, at {address:#x}: load "
                "the whole image first, and load or restore after each reset"
            )

    def _follow_caps(self) -> None:
        caps, model = list(self._caps.values()), self._model
        if caps[: len(model.kernel.caps)] != list(model.kernel.caps):
            self._model = self._shipment.changed(caps=caps).model()
            self._model.arrays.memory[:] = model.arrays.memory
            self._model.noise_state = model.noise_state

    def _cycles(self) -> int:
        """Return how long the last step takes; at most, for a bundle that has no costs."""
        path, costs = self._model.take_activity()[0], self._shipment.costs
        if costs:
            return costs.counts(path)["cycles"]
        laps = (self.map["caps"][name]["iteration_cycles"] * n for name, n in self._caps.items())
        return self.map["fixed_cycles"] + sum(laps)

    def _saturated(self, bits: int, words: int) -> Words:
        format = self.kernel.format
        return np.clip(signed_words(bits, BUS_BITS, words), format.word_min, format.word_max)

    @cached_property
    def _program(self) -> dict[int, int]:
        window = self.map["windows"]["program"]
        return {
            window["address"] + row * window["row_bytes"] + WORD_BYTES * part: word
            for row, words in enumerate(self._shipment.image["program"])
            for part, word in enumerate(words)
        }

    @cached_property
    def _stored(self) -> dict[int, _Place]:
        """The driver knows where each word goes, so it is watched as it writes their numbers."""
        tape, places = Tape(self._shipment, built_in=False), dict[int, _Place]()
        driver = Driver(tape, self.map)
        for name, words in self._shipment.words.items():
            tape.words.clear()
            driver.write_buffer(name, np.arange(words.size).reshape(words.shape))
            places |= {at: (name, divmod(n, words.shape[1])) for at, n in tape.words.items()}
        return places

    @cached_property
    def _sample(self) -> dict[int, _Place]:
        return {
            address: (f"the {name}", (0, column))
            for name in ("state", "reward")
            for address, column in zip(
                count(self.map[name]["address"], WORD_BYTES), range(self.map[name]["columns"])
            )
        }

    @cached_property
    def _places(self) -> dict[int, _Place]:
        return self._stored | self._sample
