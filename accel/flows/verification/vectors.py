"""A verification run written down, so that ``PREFIX_tb.v`` can repeat it with no Python."""

import itertools
from collections.abc import Iterable, Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from accel.flows.bundle.driver import WORD_BYTES
from accel.flows.bundle.shipment import Shipment
from accel.flows.verification.forcing import Reached, forced_samples
from accel.flows.verification.scoreboard import Prediction, Scoreboard
from accel.isa.codes import Flag
from accel.isa.format import Words
from accel.isa.sample import Sample, random_samples
from accel.kernels.ir import Role

# The steps take about this long, though there are from MIN to MAX of them.
_CYCLES, _MIN_STEPS, _MAX_STEPS = 20_000, 3, 8
_SHIPPED_STEPS = 1


class Command(IntEnum):
    """A line of vectors is a command, its argument, a count and that many words, in hexadecimal."""

    WRITE = 1
    """Write the words from the argument's address on."""
    READ = 2
    """Expect them there."""
    WAIT = 3
    """Wait for ``irq``, for at most the argument's cycles."""
    ACTION = 4
    """Expect the words on the ``action`` port."""
    SEND = 5
    """Stream the words in, with the argument as flags."""
    TAKE = 6
    """Expect the words to stream out, within the argument's cycles."""
    END = 7


class Tape:
    """A bus that writes down what the driver does. It answers as idle hardware would."""

    def __init__(self, shipment: Shipment, built_in: bool) -> None:
        self.lines: list[str] = []
        self.writes_as = Command.WRITE
        registers = shipment.map["registers"]
        self._status, bits = registers["status"], registers["control"]["bits"]
        control = (1 << bits["stream"] | shipment.image["frozen"] << bits["freeze"]) * built_in
        first = {key: shipment.map[key] for key in ("identity", "build")} | {"control": control}
        self.words = {registers[name]["address"]: word for name, word in first.items()}
        for address, word in self.words.items():
            self.add(Command.READ, address, [word])

    def add(self, command: Command, argument: int = 0, words: ArrayLike = ()) -> None:
        numbers = [command, argument, np.size(words), *np.ravel(words).tolist()]
        self.lines.append(" ".join(f"{number % 2**32:x}" for number in numbers))

    def read(self, address: int, count: int) -> Sequence[int]:
        if address == self._status["address"]:
            return [1 << self._status["bits"]["done"]]
        return [self.words.get(address + WORD_BYTES * at, 0) for at in range(count)]

    def write(self, address: int, words: Sequence[int]) -> None:
        self.words.update(zip(itertools.count(address, WORD_BYTES), words))
        self.add(self.writes_as, address, words)

    def wait_irq(self, timeout_cycles: int) -> bool:
        self.add(Command.WAIT, min(timeout_cycles, 2**32 - 1))
        return True

    def action_port(self) -> int:
        raise NotImplementedError("a tape has no pins")


class _Recorder(Scoreboard):
    """Writes down what a scoreboard would compare."""

    def __init__(self, shipment: Shipment, built_in: bool) -> None:
        self.tape = Tape(shipment, built_in)
        super().__init__(shipment, self.tape, built_in=built_in)

    def compare(self, pairs: object) -> None:
        """There is no hardware to disagree with."""

    def check_step(self, expected: Prediction, action: Words) -> None:
        register_map, add = self.shipment.map, self.tape.add
        add(Command.READ, register_map["action"]["address"], expected.words)
        add(Command.ACTION, 0, expected.words)
        add(Command.READ, register_map["value"]["address"], self.model.raw(self.model.kernel.value))
        for name, address in register_map["counters"].items():
            add(Command.READ, address, [expected.counters[name]])

    def check_memory(self, *roles: Role) -> None:
        # The driver knows where each word goes, and it is read back from the same place.
        self.tape.writes_as = Command.READ
        for name, words in self.model.snapshot(*roles).items():
            self.driver.write_buffer(name, words)
        self.driver.write_register("noise_state", self.model.noise_state)
        self.tape.writes_as = Command.WRITE

    def stream(self, samples: Iterable[Sample]) -> None:
        driver, add = self.driver, self.tape.add
        driver.stream(True)
        for sample in samples:
            add(Command.SEND, sample.flags, driver.to_words([*sample.state, sample.reward]))
            add(Command.TAKE, min(driver.timeout_cycles, 2**32 - 1), self.predict(sample).words)
            driver.wait()
        driver.stream(False)


def record_vectors(shipment: Shipment, *, built_in: bool, streams: bool) -> str:
    """Return the lines that load ``shipment``, unless it is ``built_in``, and step and check it.

    ``streams`` adds steps through the stream port.
    """
    board = _Recorder(shipment, built_in)
    samples = random_samples(shipment.kernel.state.columns, seed=0)
    steps = min(max(_CYCLES // shipment.map["worst_step_cycles"], _MIN_STEPS), _MAX_STEPS)
    for step in range(steps):
        if step == _SHIPPED_STEPS:
            board.freeze(False)
        board.step(next(samples))
    board.check_memory()
    assert board.tally.path
    for sample in forced_samples(board, Reached.by(board.tally.path, shipment.words, board.model)):
        board.step(sample)
        board.check_memory()
    if streams:
        board.shorten_steps()
        board.stream(next(samples)._replace(flags=int(flags)) for flags in (Flag.FIRST, 0))
        board.check_memory(Role.STATE)
    board.tape.add(Command.END)
    return "\n".join(board.tape.lines) + "\n"
