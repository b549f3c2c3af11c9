"""The registers and memory windows, and the interlock that keeps the host off a running core."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.addresses import AddressDecoder
from accel.hw.arithmetic import one_of
from accel.hw.axi import REPLY_LAYOUT, request_layout
from accel.hw.beat import named, pipe
from accel.hw.build import Build
from accel.hw.stream import Feeder, sample_layout
from accel.isa import registers
from accel.isa.codes import Flag, Space
from accel.isa.counters import COUNTERS
from accel.isa.machine import CAP_BITS
from accel.isa.registers import CAP_REGISTERS, HOST_SPACES, REGISTERS, Response

_GUARDED = ("start", "noise_state", *CAP_REGISTERS)


def _bits(register: str) -> data.StructLayout:
    return data.StructLayout(dict.fromkeys(REGISTERS[register].bits or (), 1))


class Host(wiring.Component):
    """Answers every request, two cycles later unless it has to wait for an idle core's datapath.

    Members
    -------
    core : Out
        The core's signature, flipped. All that goes to the core comes from a register.
    action : Out
        The last whole action.
    samples, actions
        With a stream port only. ``samples`` is ready once the whole sample has been copied.
    """

    def __init__(self, build: Build, core: wiring.Signature) -> None:
        self._build = build
        action = core.members["action"]
        members = {
            "request": In(request_layout(registers.address_bits(build.machine))),
            "reply": Out(REPLY_LAYOUT),
            "core": In(core),
            "irq": Out(1),
            "events": Out(_bits("irq_enable")),
            "action": Out(action.shape, init=action.init),
        }
        if build.stream:
            sample = {"words": sample_layout(build.stream), "flags": len(Flag)}
            members["samples"] = In(stream.Signature(data.StructLayout(sample)))
            members["actions"] = Out(stream.Signature(0))
        super().__init__(members)
        self._busy = Signal(name="busy")
        self._irq_enable = Signal(_bits("irq_enable"), name="irq_enable")
        self._control = Signal(
            _bits("control"), name="control", init={"stream": build.contents is not None}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        core, request, busy, events = self.core, self.request, self._busy, self.events
        m.submodules.addresses = at = AddressDecoder(self._build.machine)
        m.d.comb += at.address.eq(request.address)
        deciding = pipe(m, request.valid, "deciding")
        memory = named(m, Cat(at.window[s.name.lower()] for s in HOST_SPACES).any(), "memory")
        # Set when a word of a sample was refused: the rest of that sample must not start a step.
        torn = Signal()
        # A step started by the host would change an action that the stream port has on offer.
        streaming = self._control.stream | self.actions.valid if self._build.stream else 0

        mapped = named(m, at.word.as_value().any() | at.window.as_value().any(), "mapped")
        whole = pipe(m, request.write & request.strobes.all(), "whole")
        empty = pipe(m, request.write & ~request.strobes.any(), "empty")
        no_noise = pipe(m, ~request.word.any(), "no_noise")
        no_cap = pipe(m, request.word[CAP_BITS:].any(), "no_cap")
        may_write = {name: at.word[name] for name in REGISTERS if "w" in REGISTERS[name].access}
        may_write |= {name: at.word[name] & ~busy for name in _GUARDED}
        may_write |= {name: may_write[name] & ~no_cap for name in CAP_REGISTERS}
        may_write["noise_state"] &= ~no_noise
        may_write["start"] &= ~torn & ~streaming
        may_write |= {"program": at.window.program & ~busy, "memory": memory & ~busy}
        writing = named(m, deciding & whole, "writing")
        writes = {
            name: named(m, writing & may, f"writes_{name}") for name, may in may_write.items()
        }
        reads_memory = named(m, deciding & ~request.write & may_write["memory"], "reads_memory")
        write_only = Cat(at.word[name] for name in REGISTERS if REGISTERS[name].access == "w")
        readable = at.word.as_value().any() & ~write_only.any()
        allowed = Mux(
            request.write,
            empty | whole & Cat(may_write.values()).any(),
            readable | may_write["memory"],
        )

        # Waiting for the core to take an access or a start, or to answer a read.
        waiting = Signal()
        defers = named(m, writes["memory"] | writes["start"] | reads_memory, "defers")
        taken = core.start.valid & core.start.ready | core.access.valid & core.access.ready
        served = named(m, waiting & Mux(request.write, taken, core.read_valid), "served")
        m.d.sync += waiting.eq(defers | waiting & ~served)
        refusal = Mux(mapped, Response.SLVERR, Response.DECERR)
        m.d.comb += [
            self.reply.valid.eq(deciding & ~defers | served),
            self.reply.response.eq(Mux(waiting | allowed, Response.OKAY, refusal)),
            self.reply.word.eq(self._read(m, at, waiting)),
        ]

        m.d.sync += [
            core.abort.eq(writes["abort"]),
            core.noise_load.eq(writes["noise_state"]),
            core.program.enable.eq(writes["program"]),
            core.program.address.eq(at.row),
            core.program.part.eq(at.column),
        ]
        m.d.comb += [core.noise_seed.eq(request.word), core.program.word.eq(request.word)]
        self._hold_settings(m, writes)

        with m.If(core.access.ready):
            m.d.sync += core.access.valid.eq(0)
        with m.If(core.start.ready):
            m.d.sync += core.start.valid.eq(0)
        with m.If(core.done):
            m.d.sync += busy.eq(0)
        with m.If(core.action_valid):
            m.d.sync += self.action.eq(core.action)

        incoming, stores = Signal(signed(len(request.word))), Signal()
        starts, flags, late = Signal(), Signal(len(Flag)), Signal()
        refused = named(m, writing & busy, "refused")
        m.d.comb += [
            incoming.eq(request.word),
            stores.eq(writes["memory"]),
            starts.eq(writes["start"]),
            flags.eq(request.word),
            late.eq(refused & (at.word.start | at.window.scalar)),
        ]
        space = one_of((at.window[each.name.lower()], each) for each in HOST_SPACES)
        with m.If(deciding & ~busy):
            m.d.sync += [
                core.access.valid.eq(writes["memory"] | reads_memory),
                core.access.payload.write.eq(request.write),
                core.access.payload.space.eq(space),
                core.access.payload.row.eq(at.row),
                core.access.payload.lane.eq(at.column),
            ]
        if self._build.stream:
            self._stream(m, ~deciding & ~waiting, incoming, stores, starts, flags, late)

        word_bits = self._build.machine.format.word_bits
        top = incoming[word_bits - 1 :]
        clips = named(m, top.any() & ~top.all(), "clips")
        limit = Cat((~incoming[-1]).replicate(word_bits - 1), incoming[-1])
        with m.If(~core.access.valid | core.access.ready):
            m.d.sync += core.access.payload.word.eq(Mux(clips, limit, incoming))
        with m.If(starts):
            frozen = Mux(self._control.freeze, int(Flag.FROZEN), 0)
            m.d.sync += [core.start.valid.eq(1), core.start.payload.eq(flags | frozen), busy.eq(1)]

        raised = {
            "done": core.done,
            "action": core.action_valid,
            "fault": core.fault,
            "overrun": late,
            "clipped": stores & clips,
        }
        cleared = Signal.like(events)
        m.d.comb += cleared.eq(Mux(writes["status"], request.word, 0))
        with m.If(starts):
            m.d.comb += [cleared.done.eq(1), cleared.action.eq(1)]
        m.d.sync += [
            events[name].eq(events[name] & ~cleared[name] | raised[name]) for name in raised
        ]
        m.d.sync += self.irq.eq((events.as_value() & self._irq_enable.as_value()).any())
        with m.If(refused & at.window.scalar):
            m.d.sync += torn.eq(1)
        with m.Elif(writing & at.word.start | cleared.overrun):
            m.d.sync += torn.eq(0)
        return m

    def _read(self, m: Module, at: AddressDecoder, waiting: Signal) -> Value:
        core = self.core
        words = {
            "identity": Const(registers.IDENTITY),
            "build": Const(self._build.signature),
            "status": Cat(self.events, self._busy),
            "irq_enable": self._irq_enable.as_value(),
            "control": self._control.as_value(),
            "noise_state": core.noise_state,
            **dict(zip(CAP_REGISTERS, core.caps, strict=True)),
            **{name: core.counters[name] for name in COUNTERS},
            **{f"action_{index}": word for index, word in enumerate(self.action)},
        }
        choices = [(at.word[name], word) for name, word in words.items()]
        return one_of([*choices, (waiting & ~self.request.write, core.read_word)])

    def _hold_settings(self, m: Module, writes: dict[str, Signal]) -> None:
        word, contents = self.request.word, self._build.contents
        with m.If(writes["irq_enable"]):
            m.d.sync += self._irq_enable.eq(word)
        with m.If(writes["control"]):
            m.d.sync += self._control.eq(word)
        if not self._build.stream:
            m.d.sync += self._control.stream.eq(0)
        for loop, name in enumerate(CAP_REGISTERS):
            cap = Signal(CAP_BITS, name=name, init=contents.caps[loop] if contents else 0)
            m.d.comb += self.core.caps[loop].eq(cap)
            with m.If(writes[name]):
                m.d.sync += cap.eq(word)

    def _stream(
        self,
        m: Module,
        host_idle: Value,
        incoming: Signal,
        stores: Signal,
        starts: Signal,
        flags: Signal,
        late: Signal,
    ) -> None:
        """Take over the last five arguments while a sample from the stream port goes in."""
        assert self._build.stream
        core, samples, actions, busy = self.core, self.samples, self.actions, self._busy
        m.submodules.feeder = feeder = Feeder(self._build.machine, self._build.stream)
        words, after_reset, streamed = feeder.writes, Signal(init=1), Signal()
        offered = named(m, samples.valid & self._control.stream, "offered")
        m.d.comb += [
            feeder.begin.eq(offered & ~busy & host_idle & ~actions.valid),
            feeder.after_reset.eq(after_reset),
            feeder.sample.eq(samples.payload.words),
            words.ready.eq(~core.access.valid | core.access.ready),
        ]
        m.d.sync += samples.ready.eq(words.valid & words.ready & words.payload.last)
        with m.If(words.valid):
            m.d.comb += [incoming.eq(words.payload.word), stores.eq(1)]
            with m.If(words.ready):
                m.d.sync += [
                    core.access.valid.eq(1),
                    core.access.payload.write.eq(1),
                    core.access.payload.space.eq(Space.SCALAR),
                    core.access.payload.row.eq(words.payload.row),
                    core.access.payload.lane.eq(0),
                ]
        with m.Elif(samples.ready):
            first = Mux(after_reset, int(Flag.FIRST), 0)
            m.d.comb += [starts.eq(1), flags.eq(samples.payload.flags | first)]
        with m.Elif(offered & busy):
            m.d.comb += late.eq(1)

        # A host that writes to memory has taken charge of what it holds.
        with m.If(starts | stores & ~words.valid):
            m.d.sync += after_reset.eq(0)
        with m.If(feeder.begin):
            m.d.sync += [busy.eq(1), streamed.eq(1)]
        with m.Elif(core.done):
            m.d.sync += streamed.eq(0)
        m.d.sync += actions.valid.eq(streamed & core.action_valid | actions.valid & ~actions.ready)
