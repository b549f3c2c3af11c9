"""Address decoding."""

from amaranth import Cat, Module
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.arithmetic import one_of
from accel.hw.core.core import access_layout
from accel.isa import registers
from accel.isa.machine import Machine

_BYTE_BITS = (registers.WORD_BYTES - 1).bit_length()


def numbered_shown(machine: Machine) -> dict[str, registers.Register]:
    """Return the registers of what a kernel shows. Hardware knows its rows, but not its names."""
    rows = [f"row_{row}" for row in range(machine.shown_words)]
    flags, counts = rows[: machine.shown_flags], rows[machine.shown_flags :]
    return registers.shown_registers(dict.fromkeys(flags, ""), dict.fromkeys(counts, ""))


def word_addresses(machine: Machine) -> dict[str, int]:
    """Return the address of every register, counter and action."""
    loops = machine.loop_names()
    words = registers.REGISTERS | registers.cap_registers(loops) | numbered_shown(machine)
    return {
        **{name: register.address for name, register in words.items()},
        **registers.counter_addresses(loops, machine),
        **{
            f"action_{at}": registers.ACTIONS_ADDRESS + registers.WORD_BYTES * at
            for at in range(machine.actions)
        },
    }


class AddressDecoder(wiring.Component):
    """After a ``valid`` ``address``, at most one bit of ``word`` and ``window`` is set.

    ``row`` and ``column`` give the place within that window. ``padding`` is set for the empty half
    of 64 bits whose other half is in use, as a 64-bit bus reads both halves to get at either.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine, self._windows = machine, registers.windows(machine)
        access, program = access_layout(machine), self._windows["program"]
        super().__init__(
            {
                "valid": In(1),
                "address": In(registers.address_bits(machine)),
                "word": Out(data.StructLayout(dict.fromkeys(word_addresses(machine), 1))),
                "window": Out(data.StructLayout(dict.fromkeys(self._windows, 1))),
                "padding": Out(1),
                "row": Out(max(access["row"].width, program.row_bits)),
                "column": Out(max(access["lane"].width, program.column_bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        index = self.address[_BYTE_BITS:]
        words = {name: at >> _BYTE_BITS for name, at in word_addresses(self._machine).items()}
        decoded = [self.word[name].eq(index == at) for name, at in words.items()]
        padding = [index == at ^ 1 for at in words.values() if at ^ 1 not in words.values()]
        rows, columns = [], []
        for name, window in self._windows.items():
            column = index[: window.column_bits]
            row = index[window.column_bits :][: window.row_bits]
            inside = index[len(Cat(column, row)) :] == window.address // window.size_bytes
            if window.columns == 1 and window.rows % 2:
                padding.append(inside & (row == window.rows))
            if window.rows < 1 << window.row_bits:
                inside &= row < window.rows
            if window.columns > 1 and window.columns % 2:
                padding.append(inside & (column == window.columns))
            if window.columns < 1 << window.column_bits:
                inside &= column < window.columns
            decoded.append(self.window[name].eq(inside))
            rows.append((self.window[name], row))
            columns.append((self.window[name], column))
        with m.If(self.valid):
            m.d.sync += [*decoded, self.padding.eq(Cat(padding).any())]
        m.d.comb += [self.row.eq(one_of(rows)), self.column.eq(one_of(columns))]
        return m
