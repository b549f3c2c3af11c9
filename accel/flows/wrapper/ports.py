"""A core's ports as each rising edge finds them, whatever order a simulator reports changes in.

Verilator reports the clock of an instance only once the registers have taken their new values, so
reading the ports then would be a cycle early. Their changes are followed instead.
"""

from collections.abc import Collection, Iterable
from typing import Any

import cocotb
from cocotb.simtime import get_sim_time
from cocotb.triggers import Event


class Ports:
    """Follows the ports ``names`` until it is closed. A change in ``wakers`` ends a sleep."""

    def __init__(self, core: Any, names: Iterable[str], wakers: Collection[str]) -> None:
        self._path, self._woken, self._woken_at = core._path, Event(), get_sim_time()
        self._values = {name: core[name].value for name in names}
        self._earlier: dict[str, tuple[float, Any]] = {}
        """When each last changed, and what it held until that time."""
        self._tasks = [
            cocotb.start_soon(self._follow(core[name], name, name in wakers))
            for name in self._values
        ]

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def held(self, name: str) -> Any:
        """Return what the port held until the present time."""
        changed_at, earlier = self._earlier.get(name, (None, None))
        return earlier if changed_at == get_sim_time() else self._values[name]

    def number(self, name: str) -> int:
        try:
            return int(self.held(name))
        except ValueError:
            raise AssertionError(f"{self._path}.{name} is {self.held(name)}") from None

    async def sleep(self) -> None:
        if self._woken_at != get_sim_time():
            self._woken.clear()
            await self._woken.wait()

    async def _follow(self, port: Any, name: str, wakes: bool) -> None:
        while True:
            # First too, as it may have changed before this task began.
            self._earlier[name], self._values[name] = (get_sim_time(), self.held(name)), port.value
            if wakes:
                self._woken_at = get_sim_time()
                self._woken.set()
            await port.value_change
