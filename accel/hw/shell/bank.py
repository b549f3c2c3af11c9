"""The register bank: it answers the bus, for registers that each declare their own behaviour."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.arithmetic import one_of
from accel.hw.core.beat import named, pipe
from accel.hw.shell.addresses import AddressDecoder, word_addresses
from accel.hw.shell.axi import REPLY_LAYOUT, request_layout
from accel.isa.instruction import BUS_BITS
from accel.isa.machine import Machine
from accel.isa.registers import REGISTERS, Response, address_bits


def bits_of(register: str) -> data.StructLayout:
    """Return a register's bits as the register map names them."""
    return data.StructLayout(dict.fromkeys(REGISTERS[register].bits or (), 1))


class RegisterBank(wiring.Component):
    """Answers each request in the next cycle, unless it is *slow*: it goes through the core.

    Every word of the register map is declared with the methods below, before elaboration. A write
    that nothing accepts is refused, and a word that shows nothing reads as 0. The pulses that the
    methods return come while ``deciding``.

    Members
    -------
    request : In
        It holds until its response has been taken.
    deciding : Out(1)
        The request has just been decoded into ``at``, the address decoder.
    waiting : Out(1)
        A slow request has no answer yet.
    taken, read_valid, read_word : In
        The end of a slow write, and of a slow read.
    """

    def __init__(self, machine: Machine) -> None:
        super().__init__(
            {
                "request": In(request_layout(address_bits(machine))),
                "reply": Out(REPLY_LAYOUT),
                "deciding": Out(1),
                "waiting": Out(1),
                "taken": In(1),
                "read_valid": In(1),
                "read_word": In(signed(BUS_BITS)),
            }
        )
        self.at = AddressDecoder(machine)
        self._undeclared = set(word_addresses(machine))
        self._m = Module()
        self._writing = Signal()
        self._shown: list[tuple[Value, Value]] = []
        self._writable: list[Value] = []
        self._unreadable: list[Value] = []
        self._slow: list[Value] = []

    def show(self, name: str, value: Any) -> None:
        """Answer reads of the register ``name`` with ``value``, sign-extended if it is signed."""
        self._undeclared.discard(name)
        self._shown.append((self.at.word[name], Value.cast(value)))

    def accept(self, name: str, when: Value | None = None, *, slow: bool = False) -> Signal:
        """Return a pulse for each write to the register or window ``name`` while ``when`` holds."""
        self._undeclared.discard(name)
        self._writable.append(self._at(name) if when is None else self._at(name) & when)
        writes = named(self._m, self._writing & self._writable[-1], f"writes_{name}")
        if slow:
            self._slow.append(writes)
        return writes

    def setting(
        self, name: str, shape: Any, init: Any, when: Value | None = None, off: Sequence[str] = ()
    ) -> Any:
        """Return a register that holds and shows what was written. Fields in ``off`` stay 0."""
        m, stored = self._m, Signal(shape, name=name, init=init)
        self.show(name, stored)
        with m.If(self.accept(name, when)):
            m.d.sync += stored.eq(self.request.word)
        m.d.sync += [stored[field].eq(0) for field in off]
        return stored

    def memory(self, windows: Sequence[str], when: Value) -> tuple[Signal, Signal]:
        """Return pulses for the slow writes and the slow reads of ``windows`` while ``when``."""
        m, inside = self._m, Cat(map(self._at, windows)).any()
        is_open = named(m, inside & when, "memory_open")
        writes = named(m, self._writing & is_open, "writes_memory")
        reads = named(m, self.deciding & ~self.request.write & is_open, "reads_memory")
        self._writable.append(is_open)
        self._unreadable.append(inside & ~when)
        self._slow += [writes, reads]
        return writes, reads

    def attempts(self, name: str) -> Value:
        """Return a pulse for each write to the register or window ``name``, accepted or not."""
        return self._writing & self._at(name)

    def elaborate(self, platform: object) -> Module:
        if self._undeclared:
            raise ValueError(f"no behaviour is declared for {', '.join(sorted(self._undeclared))}")
        m, request, waiting = self._m, self.request, self.waiting
        m.submodules.addresses = at = self.at
        whole = pipe(m, request.write & request.strobes.all(), "whole", "sync")
        empty = pipe(m, request.write & ~request.strobes.any(), "empty", "sync")
        mapped = named(m, at.word.as_value().any() | at.window.as_value().any(), "mapped")
        readable = named(m, mapped & ~Cat(self._unreadable).any() | at.padding, "readable")
        writable = named(m, empty | whole & Cat(self._writable).any(), "writable")
        okay = waiting | Mux(request.write, writable, readable)
        refusal = Mux(mapped, Response.SLVERR, Response.DECERR)
        defers = named(m, Cat(self._slow).any(), "defers")
        served = named(m, waiting & Mux(request.write, self.taken, self.read_valid), "served")
        m.d.sync += [self.deciding.eq(request.valid), waiting.eq(defers | waiting & ~served)]
        m.d.comb += [
            at.valid.eq(request.valid),
            at.address.eq(request.address),
            self._writing.eq(self.deciding & whole),
            self.reply.valid.eq(self.deciding & ~defers | served),
            self.reply.response.eq(Mux(okay, Response.OKAY, refusal)),
            self.reply.word.eq(one_of([*self._shown, (waiting, self.read_word)])),
        ]
        return m

    def _at(self, name: str) -> Value:
        is_window = name in self.at.window.shape().members
        return (self.at.window if is_window else self.at.word)[name]
