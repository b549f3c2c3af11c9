"""The serial bridge in Amaranth's simulator, with the Python driver's bus on a pseudo-terminal."""

import numpy as np
import pytest
from amaranth.sim import Simulator

from accel.flows.bundle.driver import BusError, LinkError, SerialBus, _framed
from accel.hw.shell.bridge import MIN_BIT_CYCLES, REPLY, REQUEST, Bridge
from sim.serial_board import SerialBoard, bytes_in, levels_of

REFUSED, TIMEOUT_CYCLES = 0x40, 1500


class Bridged:
    """A bridge with a memory behind it. Called, it is clocked as a board is."""

    def __init__(self, bit_cycles=MIN_BIT_CYCLES):
        self.bridge, self.memory = Bridge(10, bit_cycles, TIMEOUT_CYCLES), {}
        self._rx, self._tx = [], []
        self._simulator = Simulator(self.bridge)
        self._simulator.add_testbench(self._bench, background=True)

    def __call__(self, rx):
        self._rx, self._tx = rx.tolist(), []
        while self._rx:
            self._simulator.advance()
        return np.array(self._tx, np.uint8)

    async def _bench(self, ctx):
        bridge = self.bridge

        def axi(name):
            return getattr(bridge, f"m_axi_{name}")

        for name in ("awready", "wready", "arready"):
            ctx.set(axi(name), 1)
        ctx.set(bridge.rst_n, 1)
        while True:
            for level in self._rx:
                ctx.set(bridge.rx, level)
                writes, reads, ends = (ctx.get(axi(n)) for n in ("awvalid", "arvalid", "bready"))
                ctx.set(bridge.clk, 1)
                ctx.set(bridge.clk, 0)
                if writes or reads or ends:
                    address, kind = ctx.get(axi("awaddr")), "b" if writes else "r"
                    if writes:
                        self.memory[address] = ctx.get(axi("wdata"))
                    ctx.set(axi(f"{kind}resp"), 2 * (address == REFUSED))
                    ctx.set(axi("rdata"), self.memory.get(address, 0))
                    ctx.set(axi("bvalid"), writes)
                    ctx.set(axi("rvalid"), reads)
                    ctx.set(bridge.irq, 0x3FC in self.memory)
                self._tx.append(ctx.get(bridge.tx))
            self._rx = []
            await ctx.delay(1e-9)


def request(word, address=8, tag=3):
    fields = REQUEST.const({"word": word, "address": address, "write": 1, "tag": tag})
    return _framed(fields.as_bits(), "request")


def idle(bits, bit_cycles=MIN_BIT_CYCLES):
    return np.ones(bits * bit_cycles, np.uint8)


def test_words_responses_and_the_interrupt_cross_the_line():
    bridged, words = Bridged(), [0, 0xFFFF_FFFF, 0x8421_1248]
    with SerialBoard(bridged, MIN_BIT_CYCLES) as board, SerialBus(board.url, 10) as bus:
        bus.write(4, words)
        assert bridged.memory == dict(zip((4, 8, 12), words, strict=True))
        assert bus.read(8, 2) == words[1:]
        with pytest.raises(BusError, match="read at 0x40 was answered with SLVERR"):
            bus.read(REFUSED, 1)
        assert not bus.wait_irq(0)
        bus.write(0x3FC, [1])
        assert bus.wait_irq(0)


def test_a_damaged_request_does_nothing_and_the_next_one_works():
    bridged, frame = Bridged(), request(0x1234_5678)
    damaged = [frame[:at] + frame[at + 1 :] for at in (0, 5, 13)]
    damaged += [frame[:at] + bytes([frame[at] ^ 4]) + frame[at + 1 :] for at in (0, 6, 13)]
    # The last two run together: one lacks its end, and the next its mark.
    line = levels_of(b"".join([*damaged, frame[:7], frame[1:]]), MIN_BIT_CYCLES)
    assert bridged(np.append(line, idle(30))).all() and not bridged.memory
    tx = bridged(np.append(levels_of(frame, MIN_BIT_CYCLES), idle(120)))
    reply = REPLY.const({"word": 0x1234_5678, "tag": 3}).as_bits()
    assert bytes_in(tx, MIN_BIT_CYCLES)[0] == _framed(reply, "reply")


@pytest.mark.parametrize(("pause_bits", "done"), [(200, True), (300, False)])
def test_a_request_that_stalls_is_dropped(pause_bits, done):
    bridged, frame = Bridged(), request(1)
    first, rest = (levels_of(part, MIN_BIT_CYCLES) for part in (frame[:7], frame[7:]))
    bridged(np.concatenate([first, idle(pause_bits), rest, idle(5)]))
    assert bool(bridged.memory) == done


@pytest.mark.parametrize("error", [-0.03, 0.03])
def test_a_clock_that_is_a_little_off_will_do(error):
    bridged = Bridged(bit_cycles=10)
    bridged(np.append(levels_of(request(0xA5), 10 * (1 + error)), idle(2, 10)))
    assert bridged.memory == {8: 0xA5}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda reply: reply[1:], "gave 10 of 11 bytes"),
        (lambda reply: reply[:3] + bytes([reply[3] ^ 2]) + reply[4:], "damaged reply"),
        (lambda reply: _framed(REPLY.const({"tag": 30}).as_bits(), "reply"), "another request"),
    ],
)
def test_a_bad_reply_is_an_error_that_closes_the_bus(change, message):
    heard = bytearray()

    def to_host(data):
        heard.extend(data)
        return change(bytes(heard)) if data and len(heard) == 11 else b""

    with SerialBoard(Bridged(), MIN_BIT_CYCLES) as board, SerialBus(board.url, 1.5) as bus:
        board.to_host, bus._tag = to_host, 0
        with pytest.raises(LinkError, match=message):
            bus.read(0, 1)
        with pytest.raises(LinkError, match="has been closed"):
            bus.read(0, 1)


def test_an_unplugged_or_missing_port_is_an_error(tmp_path):
    with SerialBoard(Bridged(), MIN_BIT_CYCLES) as board, SerialBus(board.url) as bus:
        with pytest.raises(LinkError, match="cannot open"):
            SerialBus(board.url)
        board.unplug()
        with pytest.raises(LinkError, match="unplugged"):
            bus.write(0, [1])
    for url in (str(tmp_path / "none"), "nonsense://"):
        with pytest.raises(LinkError, match="cannot open"):
            SerialBus(url)
    with SerialBus("loop://") as echo, pytest.raises(LinkError, match="damaged reply"):
        echo.read(0, 1)
