"""What a chip is given, as plain data: enough to load it and to predict it, with no compiler."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from accel.flows.bundle.driver import Bus, Driver
from accel.isa.counters import built_counters
from accel.isa.format import Words
from accel.kernels.ir import Kernel, Path, Shown

if TYPE_CHECKING:
    from accel.compiler import Program
    from accel.model import Model


def shown_meanings(kernel: Kernel) -> dict[str, dict[str, str]]:
    """Return the meanings of the kernel's ``flags`` and ``counts``, by name."""
    kinds = {"flags": Shown.FLAG, "counts": Shown.COUNT}
    return {
        key: {each.name: each.meaning for each in kernel.shown(kind)} for key, kind in kinds.items()
    }


@dataclass(frozen=True, eq=False)
class Costs:
    """What each operation adds to the build's counters: a row for each, a column a counter."""

    counters: tuple[str, ...]
    per_visit: Words
    per_taken_branch: Words

    @classmethod
    def of(cls, program: "Program") -> "Costs":
        once = np.ones(len(program.kernel.operations), np.int64)
        built = np.isin(program.path_counters, built_counters(program.loop_names, program.machine))
        return cls(
            tuple(compress(program.path_counters, built)),
            program.counts_by_operation(Path(once, 0 * once))[:, built],
            program.counts_by_operation(Path(0 * once, once))[:, built],
        )

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], operations: int) -> "Costs":
        shape = operations, len(data["counters"])
        tables = (np.array(data[key], np.int64) for key in ("per_visit", "per_taken_branch"))
        return cls(tuple(data["counters"]), *(table.reshape(shape) for table in tables))

    def as_dict(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    def counts(self, path: Path) -> dict[str, int]:
        totals = path.visits @ self.per_visit + path.taken @ self.per_taken_branch
        return dict(zip(self.counters, totals.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Shipment:
    """``map`` and ``image`` are what the drivers take. A bundle of format 1 has no ``costs``."""

    kernel: Kernel
    map: dict[str, Any]
    image: dict[str, Any]
    costs: Costs | None

    @property
    def top(self) -> str:
        return self.map["top"]

    @property
    def mode(self) -> str:
        """The ``deploy.mode`` that it was built for. A bundle of format 1 always learns."""
        return self.map.get("mode", "learn")

    @cached_property
    def words(self) -> dict[str, Words]:
        """Each stored buffer, as ``Model.snapshot()`` gives it."""
        return {name: np.array(words, np.int64) for name, words in self.image["buffers"].items()}

    @property
    def loops(self) -> dict[str, int]:
        """The image's cap for each of the kernel's loops."""
        return dict(zip(self.kernel.loops, self.image["caps"], strict=False))

    def changed(self, words: Mapping[str, Words] | None = None, **keys: Any) -> "Shipment":
        """Return the same with some buffers, or other ``keys`` of the image, replaced."""
        buffers = {name: each.tolist() for name, each in (words or {}).items()}
        return replace(self, image=self.image | keys | {"buffers": self.image["buffers"] | buffers})

    def model(self) -> "Model":
        """Return the bit-exact model with the image's buffers, caps and noise state."""
        # Numba is slow to import, and reading a bundle does not need it.
        from accel.model import Model

        model = Model(replace(self.kernel, loops=self.loops))
        model.restore(self.words)
        model.noise_state = self.image["noise_state"]
        return model

    def load(self, bus: Bus) -> Driver:
        """Return a driver for the hardware behind ``bus``, with the image loaded."""
        driver = Driver(bus, self.map)
        driver.load(self.image)
        return driver

    def limit_rate_from(self, saved: Mapping[str, Any], driver: Driver) -> None:
        """Go on from the action in ``saved``, where restoring it took the one on the pins."""
        if self.map["rate_limited_from"]:
            name = self.kernel.action.buffer.name
            driver.write_buffer(name, saved["buffers"][name])
