"""An AXI4-Lite subordinate that turns transfers into requests, one at a time."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.beat import named
from accel.isa.instruction import BUS_BITS
from accel.isa.registers import WORD_BYTES, Response

REPLY_LAYOUT = data.StructLayout({"valid": 1, "response": Response, "word": BUS_BITS})


def axi_members(address_bits: int) -> dict[str, wiring.Member]:
    """Return the bus's signals, as the subordinate sees them."""
    return {
        **{"awaddr": In(address_bits), "awvalid": In(1), "awready": Out(1)},
        **{"wdata": In(BUS_BITS), "wstrb": In(WORD_BYTES), "wvalid": In(1), "wready": Out(1)},
        **{"bresp": Out(2), "bvalid": Out(1), "bready": In(1)},
        **{"araddr": In(address_bits), "arvalid": In(1), "arready": Out(1)},
        **{"rdata": Out(BUS_BITS), "rresp": Out(2), "rvalid": Out(1), "rready": In(1)},
    }


def request_layout(address_bits: int) -> data.StructLayout:
    return data.StructLayout(
        {"valid": 1, "write": 1, "address": address_bits, "word": BUS_BITS, "strobes": WORD_BYTES}
    )


class AxiLite(wiring.Component):
    """Every output comes straight from a register. Reads and writes that compete take turns.

    Members
    -------
    request : Out
        ``valid`` pulses; the other fields hold until the reply.
    reply : In
        One pulse of ``valid`` for each request, at least a cycle after it.
    """

    def __init__(self, address_bits: int) -> None:
        super().__init__(
            axi_members(address_bits)
            | {"request": Out(request_layout(address_bits)), "reply": In(REPLY_LAYOUT)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        request, reply = self.request, self.reply
        serving = Signal()
        # A manager holds what it offers, so address and data can wait on the bus for each other.
        writes = named(m, self.awvalid & self.wvalid & ~(self.arvalid & request.write), "writes")
        takes = named(m, ~serving & (writes | self.arvalid), "takes")
        m.d.sync += [
            request.valid.eq(takes),
            self.awready.eq(takes & writes),
            self.arready.eq(takes & ~writes),
        ]
        m.d.comb += [self.wready.eq(self.awready), self.rresp.eq(self.bresp)]
        with m.If(takes):
            m.d.sync += [
                serving.eq(1),
                request.write.eq(writes),
                request.address.eq(Mux(writes, self.awaddr, self.araddr)),
            ]
            with m.If(writes):
                m.d.sync += [request.word.eq(self.wdata), request.strobes.eq(self.wstrb)]
        with m.If(self.bvalid & self.bready | self.rvalid & self.rready):
            m.d.sync += [serving.eq(0), self.bvalid.eq(0), self.rvalid.eq(0)]
        with m.If(reply.valid):
            m.d.sync += [
                self.bvalid.eq(request.write),
                self.rvalid.eq(~request.write),
                self.bresp.eq(reply.response),
                self.rdata.eq(reply.word),
            ]
        return m
