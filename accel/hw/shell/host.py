"""What each register and window does. accel/isa/registers.py says where it is and what it means."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.hw.build import Build
from accel.hw.core.arithmetic import one_of
from accel.hw.core.beat import pipe
from accel.hw.shell.addresses import numbered_shown
from accel.hw.shell.axi import REPLY_LAYOUT, request_layout
from accel.hw.shell.bank import RegisterBank, bits_of
from accel.hw.shell.link import CoreLink, command_signature
from accel.hw.shell.shown import ShownWords
from accel.hw.shell.stream import StreamPort, stream_members
from accel.isa import registers
from accel.isa.machine import CAP_BITS
from accel.isa.registers import HOST_SPACES, REGISTERS


class Host(wiring.Component):
    """The core's registers and windows, and the interlock that keeps the bus off a running step.

    Members
    -------
    core : In
        All that goes to the core comes from a register.
    action : Out
        The last whole action.
    samples, actions
        With a stream port only; see :class:`StreamPort`.
    """

    def __init__(self, build: Build, core: wiring.Signature) -> None:
        self._build, self._core = build, core
        action = core.members["action"]
        super().__init__(
            {
                "request": In(request_layout(registers.address_bits(build.machine))),
                "reply": Out(REPLY_LAYOUT),
                "core": In(core),
                "irq": Out(1),
                "events": Out(bits_of("irq_enable")),
                "action": Out(action.shape, init=action.init),
                **(stream_members(build.stream) if build.stream else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        build, core = self._build, self.core
        m.submodules.bank = bank = RegisterBank(build.machine)
        m.submodules.link = link = CoreLink(build.machine, self._core)
        wiring.connect(m, link.access, wiring.flipped(core.access))
        wiring.connect(m, link.start, wiring.flipped(core.start))
        control = self._settings(m, bank, idle=~link.busy)
        stored = self._shown_words(m, bank) if build.machine.shown_words else _moves(core.access)
        m.d.comb += [
            bank.request.eq(self.request),
            self.reply.eq(bank.reply),
            bank.taken.eq(_moves(core.start) | stored),
            bank.read_valid.eq(core.read_valid),
            bank.read_word.eq(core.read_word),
            link.done.eq(core.done),
            link.freeze.eq(control.freeze),
        ]

        offering = self.actions.valid if build.stream else Const(0)
        command, torn = self._samples(m, bank, link.busy, streaming=control.stream | offering)
        if build.stream:
            command = self._stream_port(m, bank, command, link.busy, enabled=control.stream)
        wiring.connect(m, command, link.command)
        self._results(m, bank, hold=offering)

        raised = {
            "done": core.done,
            "action": core.action_valid,
            "fault": core.fault,
            "overrun": command.late,
            "clipped": link.clipped,
        }
        states = {"busy": link.busy, "offering": offering, "torn": torn}
        cleared = self._status(m, bank, raised, states, starting=command.claim)
        with m.If(cleared.overrun):
            m.d.sync += torn.eq(0)
        return m

    def _settings(self, m: Module, bank: RegisterBank, idle: Value) -> Any:
        """Declare what steers a step, and return ``control``."""
        build, core, word = self._build, self.core, self.request.word
        contents = build.contents
        bank.show("identity", registers.IDENTITY)
        bank.show("build", build.signature)

        is_cap = pipe(m, ~word[CAP_BITS:].any(), "is_cap", "sync")
        for loop, name in enumerate(registers.cap_registers(build.machine.loop_names())):
            first = contents.caps[loop] if contents else 0
            m.d.comb += core.caps[loop].eq(bank.setting(name, CAP_BITS, first, idle & is_cap))

        bank.show("noise_state", core.noise_state)
        is_seed = pipe(m, word.any(), "is_seed", "sync")
        m.d.sync += [
            core.noise_load.eq(bank.accept("noise_state", idle & is_seed)),
            core.abort.eq(bank.accept("abort")),
            core.program.enable.eq(bank.accept("program", idle)),
            core.program.address.eq(bank.at.row),
            core.program.part.eq(bank.at.column),
        ]
        # The request holds until its response has been taken, which is after those pulses.
        m.d.comb += [core.noise_seed.eq(word), core.program.word.eq(word)]

        init = {"stream": True, "freeze": contents.frozen} if contents else {}
        off = () if build.stream else ("stream",)
        return bank.setting("control", bits_of("control"), init, off=off)

    def _samples(
        self, m: Module, bank: RegisterBank, busy: Value, streaming: Value
    ) -> tuple[Any, Signal]:
        """Declare ``start`` and the memory windows. Return the bus's command, and ``torn``."""
        command = command_signature(self._build.machine).create(path=("bus",))
        spaces = {
            space.name.lower(): space
            for space in HOST_SPACES
            if space in self._build.machine.spaces
        }
        # A word of a sample was refused, so the rest of that sample must not start a step.
        torn = Signal()
        with m.If(bank.attempts("start")):
            m.d.sync += torn.eq(0)
        with m.If(bank.attempts("scalar") & busy):
            m.d.sync += torn.eq(1)
        starts = bank.accept("start", ~busy & ~torn & ~streaming, slow=True)
        writes, reads = bank.memory(list(spaces), ~busy)
        m.d.comb += [
            command.claim.eq(starts),
            command.start.eq(starts),
            command.flags.eq(self.request.word),
            command.late.eq(busy & (bank.attempts("start") | bank.attempts("scalar"))),
            command.aim.eq(bank.deciding & ~busy),
            command.write.eq(self.request.write),
            command.space.eq(one_of((bank.at.window[name], spaces[name]) for name in spaces)),
            command.row.eq(bank.at.row),
            command.lane.eq(bank.at.column),
            command.access.eq(writes | reads),
            command.store.eq(writes),
            command.word.eq(self.request.word),
        ]
        return command, torn

    def _stream_port(
        self, m: Module, bank: RegisterBank, command: Any, busy: Value, enabled: Value
    ) -> Any:
        """Put the stream port behind the bus's ``command``, and return the command of both."""
        m.submodules.stream = port = StreamPort(self._build)
        wiring.connect(m, command, port.bus)
        wiring.connect(m, wiring.flipped(self.samples), port.samples)
        wiring.connect(m, wiring.flipped(self.actions), port.actions)
        m.d.comb += [
            port.enabled.eq(enabled),
            port.busy.eq(busy),
            port.bus_busy.eq(bank.deciding | bank.waiting),
            port.done.eq(self.core.done),
            port.action_valid.eq(self.core.action_valid),
        ]
        return port.command

    def _results(self, m: Module, bank: RegisterBank, hold: Value) -> None:
        """Declare the counters and the action, which stays as it is while ``hold`` is set."""
        core = self.core
        for name, _ in core.counters.shape():
            bank.show(name, core.counters[name])
        for index, word in enumerate(self.action):
            bank.show(f"action_{index}", word)
        with m.If(core.action_valid & ~hold):
            m.d.sync += self.action.eq(core.action)

    def _shown_words(self, m: Module, bank: RegisterBank) -> Value:
        """Declare what the kernel shows. Return when a write to memory may be answered."""
        machine, contents, core = self._build.machine, self._build.contents, self.core
        m.submodules.shown = shown = ShownWords(machine, contents.scalars if contents else ())
        m.d.comb += shown.written.eq(core.written)
        values = [Cat(shown.flags)] * bool(machine.shown_flags) + list(shown.counts)
        for name, value in zip(numbered_shown(machine), values, strict=True):
            bank.show(name, value)
        # A write to a shown word is answered once it has landed, so that the next read finds it.
        is_shown = pipe(
            m, bank.at.window.scalar & (bank.at.row < machine.shown_words), "is_shown", "sync"
        )
        return Mux(is_shown, core.start.ready, _moves(core.access))

    def _status(
        self,
        m: Module,
        bank: RegisterBank,
        raised: dict[str, Value],
        states: dict[str, Value],
        starting: Value,
    ) -> Any:
        """Declare ``status`` and ``irq_enable``. Return the events that are being cleared.

        A pulse in ``raised`` sets its event until that is cleared; ``states`` show as they are.
        """
        events = self.events
        shown = states | {name: events[name] for name in raised}
        bank.show("status", Cat(shown[name] for name in REGISTERS["status"].bits or ()))
        cleared = Signal.like(events, name="cleared")
        m.d.comb += cleared.eq(Mux(bank.accept("status"), self.request.word, 0))
        with m.If(starting):
            m.d.comb += [cleared.done.eq(1), cleared.action.eq(1)]
        for name, raises in raised.items():
            m.d.sync += events[name].eq(events[name] & ~cleared[name] | raises)
        enabled = bank.setting("irq_enable", bits_of("irq_enable"), {})
        m.d.sync += self.irq.eq((events.as_value() & enabled.as_value()).any())
        return cleared


def _moves(stream: Any) -> Value:
    return stream.valid & stream.ready
