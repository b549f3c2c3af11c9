"""Python driver for the accelerator. It needs NumPy and a bus, and nothing else.

    driver = Driver(bus, json.loads(Path("accel_map.json").read_text()))
    driver.load(json.loads(Path("accel_image.json").read_text()))
    action = driver.act(observation, first=True)
    action = driver.act(observation, reward)

Those are in the plant's units. The other calls take words: signed integers that stand for
``word / 2**frac_bits``. ``SerialBus("/dev/ttyUSB1")`` is the bus of a board, and needs pySerial.
"""

import secrets
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import prod
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.int64]

WORD_BYTES = 4
IMAGE_FORMAT = 1
_INT32 = np.iinfo(np.int32)
# Covers the interrupt's way to the processor, beside the step itself.
SLACK_CYCLES = 1000
# An interrupt for an earlier event may still be on its way.
_STALE_INTERRUPTS = 3
_OBSTACLES = {
    "busy": "the last step has not ended; wait for it first",
    "offering": "the stream port's last action has not been taken; raise m_axis_tready first",
    "torn": "a word was written to scalar memory during a step; call clear('overrun') first",
}

# The serial bridge. A frame is its fields and their CRC-32, seven bits to a byte.
BAUD = 1_000_000
_FIELD_BYTES = {"request": 8, "reply": 5}
_CHECKSUM_BYTES, _BITS_IN_BYTE = 4, 7
_WRITE_BIT, _TAG_BITS, _RESPONSE_BIT, _IRQ_BIT = 58, 5, 32, 34
# Requests that are sent ahead of their replies; too few for a tag to repeat.
_BURST = 16
# A request and its reply take 25 bytes of 10 bits, and a bit at least 4 cycles.
_LEAST_POLL_CYCLES = 900
_RESPONSES = ("OKAY", "EXOKAY", "SLVERR", "DECERR")


class DriverError(Exception):
    """The wrong hardware, a step still under way, a fault, a timeout or a misshapen argument."""


class BusError(DriverError):
    """The accelerator answered SLVERR or DECERR."""


class LinkError(DriverError):
    """A serial port cannot be opened, has gone, or has lost or changed a byte."""


class Bus(Protocol):
    """Byte addresses from the accelerator's base, and unsigned 32-bit words."""

    def read(self, address: int, count: int) -> Sequence[int]:
        """Return ``count`` consecutive words, or raise :class:`BusError`."""

    def write(self, address: int, words: Sequence[int]) -> None:
        """Write consecutive words, or raise :class:`BusError`."""

    def wait_irq(self, timeout_cycles: int) -> bool:
        """Return True once ``irq`` is high, which it may be already; False after the timeout."""


class SerialBus:
    """The bus of a board, through its serial bridge. ``url`` is a port's name or a pySerial URL.

    Nothing is sent twice, as a step must not run twice. After a :class:`LinkError` the last
    transfer may or may not have happened, and the bus is closed: open another.
    """

    def __init__(self, url: str, timeout_s: float = 2.0) -> None:
        try:
            import serial

            self._port = serial.serial_for_url(
                url, BAUD, timeout=timeout_s, write_timeout=timeout_s, exclusive=True
            )
        except ImportError as error:
            raise LinkError("a serial port needs pySerial: pip install pyserial") from error
        except (OSError, ValueError) as error:
            raise LinkError(f"cannot open {url}: {error}") from error
        # A USB adapter otherwise holds each short reply for 16 ms. Not every port has the setting.
        with suppress(AttributeError, NotImplementedError, ValueError):
            self._port.set_low_latency_mode(True)
        # Not 0, so that a late reply to an earlier program is unlikely to fit.
        self._url, self._tag, self._irq = url, secrets.randbits(_TAG_BITS), False

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._port.close()

    def read(self, address: int, count: int) -> Sequence[int]:
        return self._transfer("read", address, [0] * count)

    def write(self, address: int, words: Sequence[int]) -> None:
        self._transfer("write", address, words)

    def wait_irq(self, timeout_cycles: int) -> bool:
        """Every reply has the level of ``irq``, so this polls, and counts polls for the time."""
        for _ in range(timeout_cycles // _LEAST_POLL_CYCLES + 2):
            self.read(0, 1)
            if self._irq:
                return True
        return False

    def _transfer(self, verb: str, address: int, words: Sequence[int]) -> list[int]:
        if not 0 <= address <= (1 << _WRITE_BIT - 32) - WORD_BYTES * len(words):
            raise BusError(f"the bridge has no address {address:#x}")
        requests = [
            int(word) & 0xFFFF_FFFF
            | address + WORD_BYTES * at << 32
            | (verb == "write") << _WRITE_BIT
            for at, word in enumerate(words)
        ]
        replies = []
        for start in range(0, len(requests), _BURST):
            try:
                replies += self._exchange(requests[start : start + _BURST])
            except BaseException as error:
                # A reply may still be on its way, and must never be taken for a later request's.
                self.close()
                if isinstance(error, OSError):
                    raise LinkError(f"{self._url} has failed or been unplugged: {error}") from error
                raise
            if response := max(reply >> _RESPONSE_BIT & 3 for reply in replies[start:]):
                raise BusError(f"a {verb} at {address:#x} was answered with {_RESPONSES[response]}")
        return [reply & 0xFFFF_FFFF for reply in replies]

    def _exchange(self, requests: list[int]) -> list[int]:
        if not self._port.is_open:
            raise LinkError(f"{self._url} has been closed, as it is after an error; open it again")
        tags = [(self._tag + 1 + at) % (1 << _TAG_BITS) for at in range(len(requests))]
        self._tag, size = tags[-1], len(_framed(0, "reply"))
        tagged = (each | tag << _WRITE_BIT + 1 for each, tag in zip(requests, tags, strict=True))
        self._port.write(b"".join(_framed(each, "request") for each in tagged))
        received = b""
        # The timeout is on silence, so that a slow line, such as a simulated one, will do.
        while missing := size * len(tags) - len(received):
            if not (more := self._port.read(missing)):
                raise LinkError(
                    f"{self._url} gave {len(received)} of {size * len(tags)} bytes, and then "
                    f"nothing for {self._port.timeout:g} s: a byte was lost, or no bridge is there"
                )
            received += more
        replies = []
        for at, tag in enumerate(tags):
            frame = received[at * size :][:size]
            bits = sum(byte >> 1 << _BITS_IN_BYTE * place for place, byte in enumerate(frame))
            reply = bits % (1 << 8 * _FIELD_BYTES["reply"])
            if frame != _framed(reply, "reply") or reply >> _IRQ_BIT + 1 != tag:
                raise LinkError(f"{self._url} gave a damaged reply, or one to another request")
            replies.append(reply)
        self._irq = bool(replies[-1] >> _IRQ_BIT & 1)
        return replies


def _framed(fields: int, kind: str) -> bytes:
    """Bit 0 of each byte is set only in a frame's first. Ones fill up its last."""
    field_bits = 8 * _FIELD_BYTES[kind]
    all_bits = field_bits + 8 * _CHECKSUM_BYTES
    checksum = zlib.crc32(fields.to_bytes(_FIELD_BYTES[kind], "little"))
    bits = fields | checksum << field_bits | -1 << all_bits
    return bytes((bits >> at & 0x7F) << 1 | (at == 0) for at in range(0, all_bits, _BITS_IN_BYTE))


class Driver:
    """Drives the accelerator that ``register_map`` describes. Every wait has a timeout."""

    def __init__(self, bus: Bus, register_map: Mapping[str, Any]) -> None:
        self.bus, self.map = bus, register_map
        for name in ("identity", "build"):
            if (found := self.read_register(name)) != register_map[name]:
                raise DriverError(
                    f"this hardware was built from another design: its {name} register holds "
                    f"{found:#010x}, not {register_map[name]:#010x}"
                )
        self.timeout_cycles = self._longest_step(*map(self.read_register, register_map["caps"]))

    def to_words(self, values: ArrayLike) -> Words:
        """Round to the nearest even word. The accelerator saturates what does not fit."""
        scaled = np.rint(np.asarray(values, np.float64) * 2.0 ** self.map["frac_bits"])
        if np.isnan(scaled).any():
            raise DriverError(f"{values!r} holds NaN")
        return np.clip(scaled, _INT32.min, _INT32.max).astype(np.int64)

    def to_floats(self, words: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(words, np.float64) / 2.0 ** self.map["frac_bits"]

    def load(self, image: Mapping[str, Any]) -> None:
        """Switch the stream port off, load the program, and restore the state in ``image``."""
        if image["build"] != self.map["build"]:
            raise DriverError("this image was generated for other hardware")
        self._checked_buffers(image)
        self.stream(False)
        window = self.map["windows"]["program"]
        for row, words in enumerate(image["program"]):
            self.bus.write(window["address"] + row * window["row_bytes"], words)
        self.restore(image)

    def save(self) -> dict[str, Any]:
        """Return all that later steps depend on, as plain lists and numbers that JSON can hold."""
        self._require_stopped()
        return {
            "format": IMAGE_FORMAT,
            "layout": self.map["layout"],
            "caps": [self.read_register(name) for name in self.map["caps"]],
            "noise_state": self.read_register("noise_state"),
            "frozen": bool(self.read_register("control") & self._mask("control", "freeze")),
            "buffers": {name: self.read_buffer(name).tolist() for name in self.map["buffers"]},
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Put back what :meth:`save` returned, and clear the events. It writes all or nothing.

        If a step has run since the last reset, the rate limit goes on from the action on the pins.
        """
        buffers = self._checked_buffers(saved)
        self.set_caps(*saved["caps"])
        for name, words in buffers.items():
            self._write_words(self._buffer(name), words)
        if self.map["rate_limited_from"] and self.counters()["cycles"]:
            self._write_words(self.map["rate_limited_from"], self.action()[None])
        self.write_register("noise_state", saved["noise_state"])
        self.freeze(saved["frozen"])
        self.clear(*self.map["registers"]["irq_enable"]["bits"])

    def act(
        self,
        observation: ArrayLike,
        reward: float | None = None,
        *,
        first: bool = False,
        terminal: bool = False,
    ) -> Any:
        """Run a whole step in the plant's units. Observation and action are flat.

        ``reward`` was earned on the way to ``observation``; a later step without one is frozen.
        """
        self.start(*self.to_sample(observation, reward, first=first, terminal=terminal))
        self.wait()
        return self.to_action(self.action())

    def to_sample(
        self,
        observation: ArrayLike,
        reward: float | None = None,
        *,
        first: bool = False,
        terminal: bool = False,
    ) -> tuple[Words, Words, int]:
        """Return the arguments of :meth:`start` for those of :meth:`act`."""
        units, flat = self.map["scaling"], np.ravel(np.asarray(observation, np.float64))
        if len(flat) != len(units["state_scale"]):
            raise DriverError(
                f"an observation has {len(units['state_scale'])} values, not {len(flat)}"
            )
        if not np.isfinite([*flat, reward or 0.0]).all():
            raise DriverError(f"the observation {flat} or the reward {reward} is not finite")
        flags = {"first": first, "terminal": terminal, "frozen": reward is None and not first}
        earned = (
            (reward or 0.0) - units["reward_offset"] - bool(terminal) * units["terminal_offset"]
        )
        return (
            self.to_words((flat - units["state_offset"]) / units["state_scale"]),
            self.to_words(0.0 if first else earned / units["reward_scale"]),
            self._mask("start", *(name for name, given in flags.items() if given)),
        )

    def to_action(self, words: ArrayLike) -> Any:
        """Return an action as the plant takes it: flat, or one of its choices."""
        units = self.map["scaling"]
        action = units["action_offset"] + units["action_scale"] * self.to_floats(words)
        if choices := units["action_choices"]:
            edges = (2 * np.arange(1, len(choices)) - len(choices)) / len(choices)
            return choices[np.searchsorted(edges, action[0], "right")]
        # A bound that is None becomes NaN, which these two ignore.
        low, high = (np.array(units[f"action_{side}"], np.float64) for side in ("low", "high"))
        return np.fmin(np.fmax(action, low), high)

    def step(self, state: ArrayLike, reward: ArrayLike = 0, flags: int = 0) -> Words:
        """Run a whole step and return its action. ``reward`` was earned on the way to ``state``."""
        self.start(state, reward, flags)
        self.wait()
        return self.action()

    def start(self, state: ArrayLike, reward: ArrayLike = 0, flags: int = 0) -> None:
        """Start a step. ``flags`` are bits of the ``start`` register."""
        state = self._shaped(self.map["state"], np.reshape(state, (1, -1)), "the state")
        reward = self._shaped(self.map["reward"], np.reshape(reward, (1, -1)), "the reward")
        self._require_stopped("offering", "torn")
        self._write_words(self.map["state"], state)
        self._write_words(self.map["reward"], reward)
        self.write_register("start", flags)

    def wait_action(self) -> Words:
        """Return this step's action as soon as it is ready; learning may still go on."""
        self._wait_for("action")
        return self.action()

    def wait(self) -> None:
        """Return once the step has ended."""
        self._wait_for("done")

    def abort(self) -> None:
        """End the running step. Its updates may be half done: restore a saved state afterwards."""
        self.write_register("abort", 1)
        self._finish()
        self.clear("fault")

    def freeze(self, frozen: bool = True) -> None:
        """From the next step on, act without noise and learn nothing."""
        self._set_control("freeze", frozen)

    def stream(self, enabled: bool = True) -> None:
        """Take samples from the stream port. Switching it off waits for the running step."""
        if enabled and not self.map["stream"]:
            raise DriverError("this hardware has no stream port; set interface.stream")
        self._set_control("stream", enabled)
        if not enabled:
            self._finish()

    def streaming(self) -> bool:
        """Tell whether the stream port, or the loop of a chip with converters, is switched on."""
        return self.map["stream"] and self._read_bits("control")["stream"]

    def set_caps(self, *caps: int, **named: int) -> None:
        """Set each loop's most iterations, in the map's order or by name. The timeout follows."""
        loops = [name.removesuffix("_cap") for name in self.map["caps"]]
        if sorted(named) != sorted(loops[len(caps) :]) or len(caps) > len(loops):
            raise DriverError(f"give one cap for each loop: {', '.join(loops)}")
        caps += tuple(named[loop] for loop in loops[len(caps) :])
        if not 0 <= min(caps) <= max(caps) <= self.map["max_cap"]:
            shown = " and ".join(map(str, caps))
            raise DriverError(f"a cap is 0 to {self.map['max_cap']}, not {shown}")
        self._require_stopped()
        for name, cap in zip(self.map["caps"], caps, strict=True):
            self.write_register(name, cap)
        self.timeout_cycles = self._longest_step(*caps)

    def action(self) -> Words:
        return self._read_signed(self.map["action"]["address"], self.map["action"]["columns"])

    def value(self) -> int:
        """Return J as the last step left it."""
        self._require_stopped()
        return int(self._read_words(self.map["value"]).item())

    def counters(self) -> dict[str, int]:
        """Return the last step's counters."""
        addresses = self.map["counters"]
        words = self.bus.read(min(addresses.values()), len(addresses))
        return dict(zip(sorted(addresses, key=addresses.get), map(int, words), strict=True))

    def weights(self) -> dict[str, Words]:
        names = (name for name, each in self.map["buffers"].items() if each["role"] == "weight")
        return {name: self.read_buffer(name) for name in names}

    def read_buffer(self, name: str) -> Words:
        """Return a weight matrix, a setting or a piece of state, shaped ``(length, columns)``."""
        self._require_stopped()
        return self._read_words(self._buffer(name))

    def write_buffer(self, name: str, words: ArrayLike) -> None:
        shaped = self._shaped(self._buffer(name), np.atleast_2d(words), name)
        self._require_stopped()
        self._write_words(self._buffer(name), shaped)

    def status(self) -> dict[str, bool]:
        return self._read_bits("status")

    def shown(self) -> dict[str, int]:
        """Return the kernel's flags, as True or False, and its counts. It works at any time."""
        shown: dict[str, int] = {}
        names, registers = self.map.get("shown", {}), self.map["registers"]
        if names.get("flags"):
            shown |= self._read_bits("kernel_status")
        for name in names.get("counts", ()):
            shown[name] = self._read_signed(registers[f"{name}_count"]["address"], 1).item()
        return shown

    def clear(self, *events: str) -> None:
        self.write_register("status", self._mask("status", *events))

    def read_register(self, name: str) -> int:
        return int(self.bus.read(self.map["registers"][name]["address"], 1)[0])

    def write_register(self, name: str, word: int) -> None:
        self.bus.write(self.map["registers"][name]["address"], [int(word)])

    def _read_bits(self, register: str) -> dict[str, bool]:
        word, bits = self.read_register(register), self.map["registers"][register]["bits"]
        return {name: bool(word >> bit & 1) for name, bit in bits.items()}

    def _mask(self, register: str, *bits: str) -> int:
        return sum(1 << self.map["registers"][register]["bits"][name] for name in bits)

    def _set_control(self, bit: str, value: bool) -> None:
        mask = self._mask("control", bit)
        self.write_register("control", self.read_register("control") & ~mask | mask * bool(value))

    def _longest_step(self, *caps: int) -> int:
        laps = {name: max(int(cap), 1) for name, cap in zip(self.map["caps"], caps, strict=True)}
        # The maps of earlier bundles have no terms, and no loop inside another.
        terms = self.map.get("cycle_terms") or [
            {"caps": [], "cycles": self.map["fixed_cycles"]},
            *({"caps": [k], "cycles": v["iteration_cycles"]} for k, v in self.map["caps"].items()),
        ]
        cycles = (term["cycles"] * prod(laps[name] for name in term["caps"]) for term in terms)
        return sum(cycles) + SLACK_CYCLES

    def _checked_buffers(self, saved: Mapping[str, Any]) -> dict[str, Words]:
        if saved["format"] > IMAGE_FORMAT:
            raise DriverError(f"this driver reads format {IMAGE_FORMAT}, not {saved['format']}")
        if saved["layout"] != self.map["layout"]:
            raise DriverError("this state belongs to another network, algorithm or number format")
        if not 0 < saved["noise_state"] < 1 << 32:
            raise DriverError(f"a noise state is 32 bits and not 0, not {saved['noise_state']}")
        return {
            name: self._shaped(place, saved["buffers"].get(name, ()), name)
            for name, place in self.map["buffers"].items()
        }

    def _require_stopped(self, *also_clear: str) -> None:
        # The stream port could start a step between two transfers, and tear what they move.
        if self.streaming():
            raise DriverError("the stream port is on; call stream(False) first")
        status = self.status()
        for bit in ("busy", *also_clear):
            # The maps of earlier bundles have only `busy`.
            if status.get(bit):
                raise DriverError(_OBSTACLES[bit])

    def _finish(self) -> None:
        if self.status()["busy"]:
            self._await_irq("done")

    def _await_irq(self, event: str) -> dict[str, bool]:
        mask = self._mask("irq_enable", *{event, "done"})
        self.write_register("irq_enable", mask)
        for _ in range(_STALE_INTERRUPTS + 1):
            if not self.bus.wait_irq(self.timeout_cycles):
                raise DriverError(f"no interrupt came within {self.timeout_cycles:,} cycles")
            status = self.status()
            if status[event] or status["done"]:
                return status
        raise DriverError(f"the interrupt is high, but the status register shows no {event}")

    def _wait_for(self, event: str) -> None:
        status = self._await_irq(event)
        if status["fault"]:
            self.clear("fault")
            raise DriverError("the step ended in a fault; load the program again")
        if not status[event]:
            raise DriverError("the step ended without an action")

    def _buffer(self, name: str) -> Mapping[str, Any]:
        if name not in self.map["buffers"]:
            raise DriverError(
                f"no buffer is named {name}; there are {', '.join(self.map['buffers'])}"
            )
        return self.map["buffers"][name]

    @staticmethod
    def _shaped(place: Mapping[str, Any], words: ArrayLike, name: str) -> Words:
        words, shape = np.asarray(words), (place["length"], place["columns"])
        if words.shape != shape:
            raise DriverError(f"{name} has the shape {shape}, not {words.shape}")
        if words.dtype.kind not in "iu":
            raise DriverError(f"{name} must be given as integer words; see to_words()")
        return np.clip(words.astype(np.int64), _INT32.min, _INT32.max)

    def _runs(self, place: Mapping[str, Any]) -> list[tuple[int, slice]]:
        """Return the address of each run of consecutive words, and its slice in column order."""
        window = self.map["windows"][place["window"]]
        if window["columns"] == 1:
            return [(place["address"], slice(0, place["length"] * place["columns"]))]
        row, lane = np.divmod(np.arange(place["length"]), window["columns"])
        rows = np.arange(place["columns"])[:, None] * (row[-1] + 1) + row
        addresses = (place["address"] + rows * window["row_bytes"] + lane * WORD_BYTES).ravel()
        starts = [0, *(np.flatnonzero(np.diff(addresses) != WORD_BYTES) + 1).tolist()]
        ends = [*starts[1:], len(addresses)]
        return [(int(addresses[at]), slice(at, end)) for at, end in zip(starts, ends, strict=True)]

    def _read_signed(self, address: int, count: int) -> Words:
        return np.array(self.bus.read(address, count), np.uint32).view(np.int32).astype(np.int64)

    def _read_words(self, place: Mapping[str, Any]) -> Words:
        runs = [self._read_signed(at, run.stop - run.start) for at, run in self._runs(place)]
        return np.concatenate(runs).reshape(place["columns"], place["length"]).T

    def _write_words(self, place: Mapping[str, Any], words: Words) -> None:
        unsigned = words.T.astype(np.uint32).ravel().tolist()
        for address, run in self._runs(place):
            self.bus.write(address, unsigned[run])
