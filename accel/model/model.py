"""A learning controller in software, with the accelerator's arithmetic."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from accel.isa.format import Floats, Words, tanh_table
from accel.kernels.ir import Buffer, Kernel, Path, Role, View
from accel.kernels.values import initial_noise_state, initial_values, initial_words
from accel.model import code as vm
from accel.model.interpreter import run_step
from accel.model.lowering import Layout
from accel.model.packs import WIDTH
from accel.support.errors import AccelError


class Arrays(NamedTuple):
    """All that compiled code needs of a model."""

    code: Words
    memory: NDArray[Any]
    registers: Words
    table: Words


class Model:
    """Runs ``kernel`` from the weights and noise that ``seed`` draws.

    It gives the hardware's words bit for bit, or float64 values if ``floating``. ``worst_case``
    replaces the thresholds so that every loop runs to its cap.

    Compiled loops call ``accel.model.interpreter.run_step(*model.arrays, ...)`` in place of
    :meth:`step`.
    """

    def __init__(
        self, kernel: Kernel, seed: int = 0, *, floating: bool = False, worst_case: bool = False
    ) -> None:
        self.kernel, self.floating = kernel, floating
        format = kernel.format
        self._layout = layout = Layout(kernel)
        self._code = layout.code()
        self._memory = _aligned_zeros(layout.size, np.float64 if floating else np.int64)
        self._memory[layout.ones : layout.dropped] = 1 if floating else 1 << format.frac_bits
        self._registers = np.zeros(vm.CAPS + len(kernel.caps), np.int64)
        self._registers[vm.CAPS :] = kernel.caps
        for register, value in {
            vm.WORD_BITS: format.word_bits,
            vm.FRAC_BITS: format.frac_bits,
            vm.OPERAND_BITS: format.operand_bits,
            vm.SPARE: layout.spare,
            vm.OFFSET_BITS: format.table_offset_bits,
            vm.STATE: layout.span(kernel.state).start,
            vm.STATES: kernel.state.columns,
            vm.REWARD: layout.span(kernel.reward).start,
            vm.ACTION: layout.span(kernel.action).start,
            vm.ACTIONS: kernel.action.columns,
            vm.NOISE_STATE: initial_noise_state(seed),
        }.items():
            self._registers[register] = value
        ends = tanh_table(format)
        self.arrays = Arrays(
            self._code, self._memory, self._registers, np.diff(ends) << 32 | ends[:-1]
        )

        values = initial_values(kernel, seed, worst_case=worst_case)
        for buffer in kernel.stored():
            start = values[buffer.name]
            self.raw(buffer)[:] = start if floating else initial_words(format, buffer, start)

    def step(self, state: ArrayLike, reward: float = 0.0, flags: int = 0) -> Floats:
        """Return the action for ``state``, and learn from ``reward``, earned on the way here.

        All three are in scaled units. ``flags`` are ``accel.isa.codes.Flag`` bits.
        """
        state = np.ascontiguousarray(state, np.float64)
        if state.shape != (self.kernel.state.columns,):
            raise AccelError(f"a state has {self.kernel.state.columns} values, not {state.shape}")
        action = np.empty(self.kernel.action.columns)
        if not run_step(*self.arrays, state, float(reward), int(flags), action):
            raise AccelError(f"the state {state} or the reward {reward} is NaN")
        return action

    def raw(self, view: View | Buffer) -> NDArray[Any]:
        """Return a writable ``(length, columns)`` window on memory: words, unless ``floating``."""
        return self._memory[self._layout.span(view)].reshape(view.columns, -1).T[: view.length]

    def read(self, view: View | Buffer) -> Floats:
        """Return a copy of ``view``'s values."""
        return (
            self.raw(view).copy() if self.floating else self.kernel.format.to_floats(self.raw(view))
        )

    @property
    def value(self) -> float:
        """J, as the last step left it."""
        return float(self.read(self.kernel.value).item())

    def weights(self) -> dict[str, Floats]:
        return {buffer.name: self.read(buffer) for buffer in self.kernel.stored(Role.WEIGHT)}

    @property
    def noise_state(self) -> int:
        return int(self._registers[vm.NOISE_STATE])

    @noise_state.setter
    def noise_state(self, state: int) -> None:
        self._registers[vm.NOISE_STATE] = state

    def snapshot(self, *roles: Role) -> dict[str, NDArray[Any]]:
        """Return a raw copy of each buffer with one of ``roles``; by default all that are stored.

        With ``noise_state``, that is all that a later step depends on.
        """
        return {buffer.name: self.raw(buffer).copy() for buffer in self.kernel.stored(*roles)}

    def restore(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        """Put back the buffers in ``snapshot``. Floats given to a fixed-point model are rounded."""
        buffers = {buffer.name: buffer for buffer in self.kernel.stored()}
        for name, values in snapshot.items():
            if name not in buffers or values.shape != self.raw(buffers[name]).shape:
                raise AccelError(f"this design has no {name} of shape {values.shape}")
        for name, values in snapshot.items():
            if (values.dtype.kind == "f") != self.floating:
                format = self.kernel.format
                values = format.to_floats(values) if self.floating else format.to_words(values)
            self.raw(buffers[name])[:] = values

    def take_activity(self) -> tuple[Path, dict[str, int]]:
        """Return the path and the data-dependent counts since the last call, and clear them.

        ``Program.counts`` turns the path into all the other counters.
        """
        path: Words = self._code[:, vm.VISITS :].T.copy()
        saturations, lost = self._registers[vm.SATURATIONS : vm.CAPS].tolist()
        self._code[:, vm.VISITS :] = self._registers[vm.SATURATIONS : vm.CAPS] = 0
        return Path(*path), {"saturations": saturations, "lost_updates": lost}


def _aligned_zeros(size: int, dtype: Any) -> NDArray[Any]:
    """Return zeros in which no pack straddles two cache lines."""
    spare = np.zeros(size + WIDTH, dtype)
    return spare[-spare.ctypes.data // spare.itemsize % WIDTH :][:size]
