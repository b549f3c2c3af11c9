"""The hardware and the model in lock step, compared with no tolerance."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from accel.flows.bundle.driver import Driver
from accel.flows.bundle.shipment import Shipment
from accel.flows.bundle.target import Target
from accel.flows.verification.protocol import WatchedBus
from accel.isa.codes import Flag
from accel.isa.format import Floats, Words
from accel.isa.sample import Sample
from accel.kernels.ir import Path, Role, Shown, View

# Two laps go round a loop; more would only take time.
_SHORT_CAP = 2


class Mismatch(Exception):
    """``name`` is the first of ``count`` values that differ."""

    def __init__(self, name: str, hardware: int, model: int, count: int) -> None:
        super().__init__(f"{name} is {hardware} in the hardware and {model} in the model")
        self.name, self.hardware, self.model, self.count = name, hardware, model, count


@dataclass
class Tally:
    """What has been compared so far. The counters are summed over the steps."""

    steps: int = 0
    values: int = 0
    predicted: Counter[str] = field(default_factory=Counter)
    measured: Counter[str] = field(default_factory=Counter)
    laps: Counter[tuple[int, ...]] = field(default_factory=Counter)
    """Steps, by the iterations of each loop."""
    path: Path | None = None
    """How often each operation ran and each branch was taken."""


class Prediction(NamedTuple):
    """What the model made of one step."""

    action: Floats
    words: list[int]
    counters: dict[str, int]


def signed_words(bits: int, width: int, count: int) -> list[int]:
    """Return the ``count`` words on a port, from bit 0 up."""
    sign = 1 << (width - 1)
    return [((bits >> at * width & 2 * sign - 1) ^ sign) - sign for at in range(count)]


class Scoreboard:
    """Loads ``start`` into a model and into the hardware behind ``bus``, and steps both.

    With ``built_in`` the hardware is not loaded: it must hold ``start`` from power-up.
    """

    def __init__(
        self,
        start: Target | Shipment,
        bus: WatchedBus,
        tally: Tally | None = None,
        built_in: bool = False,
    ) -> None:
        self.tally, self._bus = tally or Tally(), bus
        self.assume(start if isinstance(start, Shipment) else start.shipment())
        self.driver = Driver(bus, self.shipment.map) if built_in else self.shipment.load(bus)
        control = self.driver.read_register("control")
        bits = self.shipment.map["registers"]["control"]["bits"]
        levels = {"freeze": self.frozen, "stream": built_in}
        self.compare({f"control.{k}": (control >> bits[k] & 1, int(v)) for k, v in levels.items()})
        if built_in:
            self.driver.stream(False)
            self.check_memory()

    def assume(self, shipment: Shipment) -> None:
        """Start the model afresh, as the hardware now holds ``shipment``."""
        self.shipment, self.model = shipment, shipment.model()
        self.frozen: bool = shipment.image["frozen"]

    def now(self) -> Shipment:
        """Return what, once loaded, goes on from where the model is."""
        words, noise_state = self.model.snapshot(), self.model.noise_state
        return self.shipment.changed(words, noise_state=noise_state, frozen=self.frozen)

    def freeze(self, frozen: bool) -> None:
        self.driver.freeze(frozen)
        self.frozen = frozen

    def shorten_steps(self) -> None:
        """A cap of 1 rises, as some work is done only for a next lap."""
        caps = [cap and _SHORT_CAP for cap in self.shipment.image["caps"]]
        self.driver.set_caps(*caps)
        self.assume(self.now().changed(caps=caps))

    def write(self, words: Mapping[str, Words], noise_state: int) -> None:
        """Give both the same buffers and noise state."""
        held = self.model.snapshot()
        for name in words:
            if (words[name] != held[name]).any():
                self.driver.write_buffer(name, words[name])
        self.driver.write_register("noise_state", noise_state)
        self.model.restore(words)
        self.model.noise_state = noise_state

    def step(self, sample: Sample) -> Floats:
        """Run one step over the bus, check it, and return the action."""
        expected, to_words = self.predict(sample), self.driver.to_words
        # Inputs go in unsaturated, because saturating them is the hardware's job.
        words = self.driver.step(to_words(sample.state), to_words(sample.reward), sample.flags)
        self.check_step(expected, words)
        return expected.action

    def predict(self, sample: Sample) -> Prediction:
        """Step the model alone."""
        model, tally, costs = self.model, self.tally, self.shipment.costs
        action = model.step(sample.state, sample.reward, sample.flags | Flag.FROZEN * self.frozen)
        path, data_counts = model.take_activity()
        tally.path = Path(*np.add(tally.path, path)) if tally.path else path
        built = {
            name: n for name, n in data_counts.items() if name in self.shipment.map["counters"]
        }
        counters = costs.counts(path) | built if costs else {}
        return Prediction(action, model.kernel.format.to_words(action).tolist(), counters)

    def check_step(self, expected: Prediction, action: Words) -> None:
        """Compare the action, J, the counters and the shown words, once that step has ended."""
        kernel, driver, tally = self.model.kernel, self.driver, self.tally
        measured, predicted = driver.counters(), expected.counters
        tally.steps += 1
        tally.predicted.update(predicted)
        tally.measured.update(measured)
        tally.laps[tuple(measured[f"{loop}_iterations"] for loop in kernel.loops)] += 1
        actions = {"action": action.tolist()}
        if (pins := self._bus.action_port()) is not None:
            actions["action port"] = signed_words(pins, kernel.format.word_bits, len(action))
        self.compare(
            {
                **{name: (words, expected.words) for name, words in actions.items()},
                "J": (driver.value(), self.model.raw(kernel.value).item()),
                **{name: (measured[name], predicted[name]) for name in predicted},
                **self._shown(),
            }
        )

    def check_memory(self, *roles: Role) -> None:
        """Compare all that outlives a step; of the buffers, only those with ``roles`` if given."""
        driver, caps = self.driver, self.shipment.map["caps"]
        pairs: dict[str, tuple[Any, Any]] = {
            name: (driver.read_buffer(name).tolist(), words.tolist())
            for name, words in self.model.snapshot(*roles).items()
        }
        pairs["noise_state"] = driver.read_register("noise_state"), self.model.noise_state
        pairs["caps"] = list(map(driver.read_register, caps)), self.shipment.image["caps"]
        self.compare(pairs | self._shown())

    def _shown(self) -> dict[str, tuple[int, int]]:
        found, pairs = self.driver.shown(), {}
        for buffer in self.model.kernel.shown():
            word = self.model.raw(View(buffer, 0, 1)).item()
            ours = int(word != 0) if buffer.shown == Shown.FLAG else word
            pairs[f"the shown {buffer.name}"] = found[buffer.name], ours
        return pairs

    def compare(self, pairs: Mapping[str, tuple[Any, Any]]) -> None:
        """Each pair holds the hardware's and the model's integer, or nested lists of them."""
        self.tally.values += sum(
            1 if isinstance(ours, int) else np.size(ours) for _, ours in pairs.values()
        )
        differing = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
        if differing:
            count = sum(int(np.not_equal(*pair).sum()) for pair in differing.values())
            name, pair = next(iter(differing.items()))
            hardware, model = map(np.array, pair)
            at = tuple(np.argwhere(hardware != model)[0].tolist())
            raise Mismatch(f"{name}{list(at) or ''}", int(hardware[at]), int(model[at]), count)
