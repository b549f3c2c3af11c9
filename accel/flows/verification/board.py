"""A verification run on a board, through its serial bridge. The board keeps what it has learnt."""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from accel.flows.bundle.driver import Driver, DriverError, LinkError, SerialBus
from accel.flows.bundle.shipment import Shipment
from accel.flows.verification.lock_step import Run
from accel.flows.verification.result import Failure
from accel.isa.sample import Source
from accel.support.errors import AccelError
from accel.support.files import cache_folder, write_atomically
from accel.support.notices import tell
from accel.support.progress import progress


class _BoardBus(SerialBus):
    """A fault of the line says nothing about the hardware, so it is an error and no difference."""

    def __init__(self, url: str) -> None:
        with _as_error():
            super().__init__(url)

    def read(self, address: int, count: int) -> Sequence[int]:
        with _as_error():
            return super().read(address, count)

    def write(self, address: int, words: Sequence[int]) -> None:
        with _as_error():
            super().write(address, words)

    def action_port(self) -> None:
        return None


@contextmanager
def _as_error() -> Iterator[None]:
    try:
        yield
    except LinkError as error:
        raise AccelError(str(error)) from error


def run_on_board(
    run: Run, shipment: Shipment, url: str, source: Source, steps: int, memory_every: int
) -> Failure | None:
    """Drive ``run``. It takes the board to hold ``shipment`` only if that has run no step yet."""
    with _BoardBus(url) as bus:
        try:
            driver = Driver(bus, shipment.map)
            streaming = driver.streaming()
            run.built_in &= streaming and not driver.counters()["cycles"]
            driver.stream(False)
            found = driver.save()
        except DriverError as error:
            return Failure.of(error, 0)
    # Memory that was never loaded holds zeros, which with a program would give actions.
    if not any(map(np.any, found["buffers"].values())):
        found = shipment.image
    with (
        _put_back(url, shipment, found, streaming),
        _BoardBus(url) as bus,
        progress("Verifying", steps) as advance,
    ):
        if run.built_in:
            Driver(bus, shipment.map).stream(True)
        return run.drive(bus, source, steps, memory_every, advance)


@contextmanager
def _put_back(
    url: str, shipment: Shipment, found: dict[str, Any], streaming: bool
) -> Iterator[None]:
    """Restore ``found`` afterwards. Until that has worked, a file holds it."""
    copy = write_atomically(cache_folder("boards") / f"{uuid.uuid4().hex}.json", json.dumps(found))
    try:
        yield
    finally:
        try:
            with SerialBus(url) as bus:
                driver = Driver(bus, shipment.map)
                driver.stream(False)
                driver.restore(found)
                shipment.limit_rate_from(found, driver)
                driver.stream(streaming)
            copy.unlink()
        except DriverError as error:
            tell(f"the board's state was not put back ({error}); Driver.restore takes {copy}")
