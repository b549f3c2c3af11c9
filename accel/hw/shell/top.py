"""The whole accelerator, as a chip sees it. docs/integration.md describes the ports."""

from amaranth import Cat, ClockDomain, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.hw.build import Build
from accel.hw.converters import ConverterRows
from accel.hw.core.core import Core
from accel.hw.shell.axi import AxiLite, axi_members
from accel.hw.shell.converters import Converters, converter_members, rest_counts
from accel.hw.shell.host import Host
from accel.hw.shell.stream import sample_layout
from accel.isa.codes import Flag
from accel.isa.instruction import BUS_BITS
from accel.isa.registers import address_bits


class Top(wiring.Component):
    """The accelerator: a core, and the bus that loads it and starts its steps.

    Members
    -------
    clk : In
        The one clock.
    rst_n : In
        Synchronous reset, active low. It leaves the memories as they are.
    s_axi_* : In
        AXI4-Lite, 32 bits wide.
    irq : Out
        High while an enabled event is set.
    action : Out
        One signed word for each action, the first at bit 0. It is the rest action in reset.
    action_valid : Out
        High for one cycle with each new action.
    s_axis_tdata : In
        A sample: each state as a signed 32-bit word, the first at bit 0, and then the reward.
    s_axis_tuser : In
        The sample's flags: bit 0 first, bit 1 terminal, bit 2 frozen.
    s_axis_tvalid, s_axis_tready : In
        Hold a sample until it is taken.
    m_axis_* : Out
        The action, 32 bits for each word. No step starts until it is taken.
    enable : In
        The loop runs while this is high, the stream port is on and there is no fault.
    sensor : In
        Each sensor's count, the first at bit 0, synchronous to the clock.
    sampled : Out
        High for one cycle once the sensors have been read.
    actuator : Out
        Each actuator's count, the first at bit 0. They rest unless the loop runs.
    actuator_valid : Out
        High for one cycle with each new set of counts.
    past_limits : Out
        The last sample showed a state past the limits that end an episode.
    fault : Out
        A step ended at an illegal instruction or an abort. It stays set until it is cleared.
    overrun : Out
        A sample came before the last step had ended. Likewise.
    """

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
        if isinstance(build.stream, ConverterRows):
            members |= converter_members(build.stream)
        elif build.stream:
            members |= {
                "s_axis_tdata": In(sample_layout(build.stream).size),
                "s_axis_tuser": In(len(Flag)),
                "s_axis_tvalid": In(1),
                "s_axis_tready": Out(1),
                "m_axis_tdata": Out(machine.actions * BUS_BITS),
                "m_axis_tvalid": Out(1),
                "m_axis_tready": In(1),
            }
        if build.stream:
            members |= {"fault": Out(1), "overrun": Out(1)}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        build, machine = self._build, self._build.machine
        self._clock(m)
        m.submodules.axi = axi = AxiLite(address_bits(machine))
        m.submodules.core = core = Core(machine, build.contents)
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
        if isinstance(build.stream, ConverterRows):
            self._converters(m, build.stream, host, core)
        elif build.stream:
            m.d.comb += [
                host.samples.payload.words.eq(self.s_axis_tdata),
                host.samples.payload.flags.eq(self.s_axis_tuser),
                host.samples.valid.eq(self.s_axis_tvalid),
                self.s_axis_tready.eq(host.samples.ready),
                self.m_axis_tdata.eq(Cat(_widen(m, word) for word in host.action)),
                self.m_axis_tvalid.eq(self._low_in_reset(host.actions.valid)),
                host.actions.ready.eq(self.m_axis_tready),
            ]
        if build.stream:
            m.d.comb += [self.fault.eq(host.events.fault), self.overrun.eq(host.events.overrun)]
        return m

    def _clock(self, m: Module) -> None:
        """Join ``clk`` and ``rst_n`` to the ``sync`` domain."""
        m.domains.sync = sync = ClockDomain()
        m.d.comb += [sync.clk.eq(self.clk), sync.rst.eq(~self.rst_n)]

    def _converters(self, m: Module, rows: ConverterRows, host: Host, core: Core) -> None:
        m.submodules.converters = converters = Converters(self._build.machine, rows)
        wiring.connect(m, converters.samples, host.samples)
        m.d.comb += [
            host.actions.ready.eq(1),
            converters.written.eq(core.written),
            # After a fault no step may give a count again, and the last must not stay for good.
            converters.enable.eq(self.enable & ~host.events.fault),
            converters.sensor.eq(self.sensor),
            self.sampled.eq(converters.sampled),
            self.actuator.eq(Mux(self.rst_n, converters.actuator, rest_counts(rows))),
            self.actuator_valid.eq(converters.actuator_valid),
            self.past_limits.eq(converters.past_limits),
        ]

    def _low_in_reset(self, valid: Value) -> Value:
        """AXI wants this throughout reset, and a register would fall only at the first edge."""
        return valid & self.rst_n


def _widen(m: Module, word: Value) -> Signal:
    wide = Signal(signed(BUS_BITS), name="wide_action")
    m.d.comb += wide.eq(word)
    return wide
