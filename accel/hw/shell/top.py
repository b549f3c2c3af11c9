"""The whole accelerator, as a chip sees it. docs/integration.md describes the ports."""

from amaranth import Cat, ClockDomain, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.hw.build import Build
from accel.hw.core.core import Core, Preload
from accel.hw.shell.axi import AxiLite, axi_members
from accel.hw.shell.host import Host
from accel.hw.shell.stream import sample_layout
from accel.isa.codes import Flag
from accel.isa.instruction import BUS_BITS
from accel.isa.registers import address_bits


class Top(wiring.Component):
    """One clock, and a synchronous active-low reset that leaves the memories as they are."""

    def __init__(self, build: Build) -> None:
        self._build, machine = build, build.machine
        self._bus = axi_members(address_bits(machine))
        members = {
            "clk": In(1),
            "rst_n": In(1),
            **{f"s_axi_{name}": member for name, member in self._bus.items()},
            "irq": Out(1),
            "action": Out(machine.actions * machine.format.word_bits),
            "action_valid": Out(1),
        }
        if build.stream:
            members |= {
                "s_axis_tdata": In(sample_layout(build.stream).size),
                "s_axis_tuser": In(len(Flag)),
                "s_axis_tvalid": In(1),
                "s_axis_tready": Out(1),
                "m_axis_tdata": Out(machine.actions * BUS_BITS),
                "m_axis_tvalid": Out(1),
                "m_axis_tready": In(1),
                "fault": Out(1),
                "overrun": Out(1),
            }
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        build, machine = self._build, self._build.machine
        self._clock(m)
        m.submodules.axi = axi = AxiLite(address_bits(machine))
        m.submodules.core = core = Core(machine, self._preload())
        m.submodules.host = host = Host(build, core.signature)
        wiring.connect(m, host.core, core)
        for name, member in self._bus.items():
            pin, port = getattr(self, f"s_axi_{name}"), getattr(axi, name)
            shown = self._low_in_reset(port) if name.endswith("valid") else port
            m.d.comb += port.eq(pin) if member.flow == In else pin.eq(shown)
        rest = host.action.shape().const(machine.rest_action)
        m.d.comb += [
            host.request.eq(axi.request),
            axi.reply.eq(host.reply),
            self.irq.eq(host.irq),
            # Not left to the register: the actuator must rest even if the clock has stopped.
            self.action.eq(Mux(self.rst_n, host.action, rest)),
        ]
        m.d.sync += self.action_valid.eq(core.action_valid)
        if build.stream:
            m.d.comb += [
                host.samples.payload.words.eq(self.s_axis_tdata),
                host.samples.payload.flags.eq(self.s_axis_tuser),
                host.samples.valid.eq(self.s_axis_tvalid),
                self.s_axis_tready.eq(host.samples.ready),
                self.m_axis_tdata.eq(Cat(_widen(m, word) for word in host.action)),
                self.m_axis_tvalid.eq(self._low_in_reset(host.actions.valid)),
                host.actions.ready.eq(self.m_axis_tready),
                self.fault.eq(host.events.fault),
                self.overrun.eq(host.events.overrun),
            ]
        return m

    def _clock(self, m: Module) -> None:
        """Join ``clk`` and ``rst_n`` to the ``sync`` domain."""
        m.domains.sync = sync = ClockDomain()
        m.d.comb += [sync.clk.eq(self.clk), sync.rst.eq(~self.rst_n)]

    def _low_in_reset(self, valid: Value) -> Value:
        """AXI wants this throughout reset, and a register would fall only at the first edge."""
        return valid & self.rst_n

    def _preload(self) -> Preload | None:
        contents = self._build.contents
        if contents is None:
            return None
        return Preload(
            instructions=contents.instructions,
            weights=contents.weights,
            scalars=contents.scalars,
            noise_state=contents.noise_state,
        )


def _widen(m: Module, word: Value) -> Signal:
    wide = Signal(signed(BUS_BITS), name="wide_action")
    m.d.comb += wide.eq(word)
    return wide
