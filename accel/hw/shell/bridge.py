"""A serial line as the manager of the bus. docs/boards.md describes the frames."""

from amaranth import Cat, ClockDomain, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.beat import named
from accel.hw.shell.axi import axi_members
from accel.isa.instruction import BUS_BITS

TAG_BITS, CHECKSUM_BITS = 5, 32
REQUEST = data.StructLayout(
    {"word": BUS_BITS, "address": BUS_BITS - TAG_BITS - 1, "write": 1, "tag": TAG_BITS}
)
REPLY = data.StructLayout({"word": BUS_BITS, "response": 2, "irq": 1, "tag": TAG_BITS})
MIN_BIT_CYCLES = 4

# The slots of a byte on the line. Its lowest bit marks the start of a frame; seven of data follow.
_START, _MARK, _STOP = 0, 1, 9
_DATA_BITS = _STOP - _MARK - 1
# CRC-32, lowest bit first.
_POLYNOMIAL, _ALL_ONES = 0xEDB88320, (1 << CHECKSUM_BITS) - 1


class Bridge(wiring.Component):
    """Turns each request that arrives whole into one transfer, and sends back the answer.

    A request is dropped if its checksum is wrong, if another begins in it, if it takes
    ``timeout_cycles`` to arrive, or if it ends while the last is still being answered.

    Members
    -------
    clk, rst_n : In
        As the accelerator's.
    rx, tx : In
        The line: 8 bits, no parity and 1 stop bit, each of ``bit_cycles``.
    m_axi_* : Out
        AXI4-Lite, to the accelerator.
    irq : In
        The accelerator's; every reply has its level.
    """

    def __init__(self, address_bits: int, bit_cycles: int, timeout_cycles: int) -> None:
        if address_bits > REQUEST["address"].width or bit_cycles < MIN_BIT_CYCLES:
            raise ValueError(f"no bridge has {address_bits} address bits and {bit_cycles} cycles")
        self._bit_cycles, self._timeout_cycles = bit_cycles, timeout_cycles
        bus = {f"m_axi_{name}": each.flip() for name, each in axi_members(address_bits).items()}
        line = {"rx": In(1, init=1), "tx": Out(1, init=1)}
        super().__init__({"clk": In(1), "rst_n": In(1), **line, **bus, "irq": In(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = sync = ClockDomain(local=True)
        m.d.comb += [sync.clk.eq(self.clk), sync.rst.eq(~self.rst_n)]
        m.submodules.receiver = receiver = Receiver(self._bit_cycles, self._timeout_cycles)
        m.submodules.sender = sender = Sender(self._bit_cycles)
        request, reply, serving = receiver.request, sender.reply, Signal()
        # The accelerator takes a request long before the next one's bits shift it away, and holds
        # its answer until that has been sent. So neither is copied.
        m.d.comb += [
            receiver.rx.eq(self.rx),
            self.tx.eq(sender.tx),
            self.m_axi_awaddr.eq(request.address),
            self.m_axi_araddr.eq(request.address),
            self.m_axi_wdata.eq(request.word),
            self.m_axi_wstrb.eq(-1),
            reply.word.eq(self.m_axi_rdata),
            reply.response.eq(Mux(self.m_axi_bvalid, self.m_axi_bresp, self.m_axi_rresp)),
            reply.irq.eq(self.irq),
            sender.valid.eq(self.m_axi_bvalid | self.m_axi_rvalid),
            self.m_axi_bready.eq(sender.sent),
            self.m_axi_rready.eq(sender.sent),
        ]
        takes, tag = named(m, receiver.arrived & ~serving, "takes"), Signal(TAG_BITS)
        for channel, wanted in {
            "aw": request.write,
            "w": request.write,
            "ar": ~request.write,
        }.items():
            valid, ready = (getattr(self, f"m_axi_{channel}{each}") for each in ("valid", "ready"))
            m.d.sync += valid.eq(takes & wanted | valid & ~ready)
        m.d.sync += serving.eq(takes | serving & ~sender.sent)
        with m.If(takes):
            m.d.sync += tag.eq(request.tag)
        m.d.comb += reply.tag.eq(tag)
        return m


class Checksum(wiring.Component):
    """The CRC-32 of a frame's fields, a bit at a time.

    Members
    -------
    step, bit : In(1)
        Take in ``bit``; or while ``giving``, move on to the next bit of ``given``.
    """

    def __init__(self) -> None:
        super().__init__(
            dict.fromkeys(("clear", "step", "bit", "giving"), In(1)) | {"given": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        remainder = Signal(CHECKSUM_BITS, reset_less=True)
        feedback = named(m, (remainder[0] ^ self.bit) & ~self.giving, "feedback")
        m.d.comb += self.given.eq(~remainder[0])
        with m.If(self.clear):
            m.d.sync += remainder.eq(_ALL_ONES)
        with m.Elif(self.step):
            m.d.sync += remainder.eq(remainder >> 1 ^ Mux(feedback, _POLYNOMIAL, 0))
        return m


class Receiver(wiring.Component):
    """``arrived`` pulses for a whole request, which then holds for four bits' time or more."""

    def __init__(self, bit_cycles: int, timeout_cycles: int) -> None:
        self._bit_cycles, self._timeout_cycles = bit_cycles, timeout_cycles
        super().__init__({"rx": In(1, init=1), "request": Out(REQUEST), "arrived": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.checksum = checksum = Checksum()
        level, marked, has_bit = self._bits(m)
        sound = Signal()
        position = Signal(range(REQUEST.size + CHECKSUM_BITS + 1), reset_less=True)
        age = Signal(range(2 * self._timeout_cycles), name="age_cycles", reset_less=True)
        fields = Signal(REQUEST.size, reset_less=True)
        takes = named(m, has_bit & sound, "takes")
        m.d.comb += [
            self.request.eq(fields),
            checksum.clear.eq(marked),
            checksum.step.eq(takes),
            checksum.bit.eq(level),
            checksum.giving.eq(position >= REQUEST.size),
        ]
        m.d.sync += [self.arrived.eq(0), age.eq(age + 1)]
        with m.If(age == self._timeout_cycles):
            m.d.sync += sound.eq(0)
        with m.If(marked):
            m.d.sync += [sound.eq(1), position.eq(0), age.eq(0)]
        with m.Elif(takes):
            m.d.sync += position.eq(position + 1)
            with m.If(~checksum.giving):
                m.d.sync += fields.eq(Cat(fields[1:], level))
            with m.Elif(level != checksum.given):
                m.d.sync += sound.eq(0)
            with m.Elif(position == REQUEST.size + CHECKSUM_BITS - 1):
                m.d.sync += [sound.eq(0), self.arrived.eq(1)]
        return m

    def _bits(self, m: Module) -> tuple[Signal, Signal, Signal]:
        """Return the line's level, and pulses in the middle of a set mark and of each data bit."""
        unsettled, level = Signal(init=1), Signal(init=1)
        m.d.sync += [unsettled.eq(self.rx), level.eq(unsettled)]
        busy, slot = Signal(), Signal(range(_STOP + 1))
        phase = Signal(range(self._bit_cycles), name="phase_cycles")
        middle = named(m, busy & (phase == (self._bit_cycles - 2) // 2), "middle")
        with m.If(~busy):
            m.d.sync += [busy.eq(~level), slot.eq(_START), phase.eq(0)]
        with m.Else():
            m.d.sync += phase.eq(Mux(phase == self._bit_cycles - 1, 0, phase + 1))
        with m.If(middle):
            m.d.sync += slot.eq(slot + 1)
            with m.If((slot == _STOP) | (slot == _START) & level):
                m.d.sync += busy.eq(0)
        marked = named(m, middle & (slot == _MARK) & level, "marked")
        return level, marked, named(m, middle & (slot > _MARK) & (slot != _STOP), "has_bit")


class Sender(wiring.Component):
    """Sends ``reply`` while ``valid``, which must fall when ``sent`` has pulsed."""

    def __init__(self, bit_cycles: int) -> None:
        self._bit_cycles = bit_cycles
        super().__init__({"reply": In(REPLY), "valid": In(1), "sent": Out(1), "tx": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.checksum = checksum = Checksum()
        end = REPLY.size + CHECKSUM_BITS + -(REPLY.size + CHECKSUM_BITS) % _DATA_BITS
        position, slot = Signal(range(end + 1)), Signal(range(_STOP + 1))
        phase = Signal(range(self._bit_cycles), name="phase_cycles")
        edge = named(m, phase == self._bit_cycles - 1, "bit_edge")
        field_bit = self.reply.as_value().bit_select(position[: REPLY.size.bit_length()], 1)
        m.d.comb += [
            checksum.clear.eq(~self.valid),
            checksum.bit.eq(field_bit),
            checksum.giving.eq(position >= REPLY.size),
        ]
        m.d.sync += [phase.eq(Mux(edge, 0, phase + 1)), self.sent.eq(0)]
        with m.If(~self.valid):
            m.d.sync += [position.eq(0), slot.eq(_START)]
        with m.Elif(edge):
            m.d.sync += slot.eq(slot + 1)
            with m.If(slot == _START):
                m.d.sync += self.tx.eq(0)
            with m.Elif(slot == _MARK):
                m.d.sync += self.tx.eq(position == 0)
            with m.Elif(slot == _STOP):
                m.d.sync += [self.tx.eq(1), slot.eq(_START), self.sent.eq(position == end)]
            with m.Else():
                m.d.comb += checksum.step.eq(1)
                m.d.sync += self.tx.eq(Mux(checksum.giving, checksum.given, checksum.bit))
                m.d.sync += position.eq(position + 1)
        return m
