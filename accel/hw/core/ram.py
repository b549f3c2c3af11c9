"""Memories with one write port and one read port, which every FPGA and ASIC library has."""

from collections.abc import Sequence

from amaranth import Module, ShapeLike, Value
from amaranth.lib import memory

from accel.hw.core.beat import delay


def ram(
    m: Module,
    name: str,
    shape: ShapeLike,
    depth: int,
    *,
    read: tuple[Value, Value],
    write: tuple[Value, Value, Value],
    init: Sequence[int] = (),
    block: bool = False,
    register_file: bool = False,
) -> Value:
    """Return the word at ``read = (enable, address)``, a cycle later.

    ``write`` is ``(enable, address, word)``. A ``register_file`` is read without a clock, from a
    held address, and so shows a write of the same cycle. From any other memory such a read is never
    used, and ``no_rw_check`` tells synthesis to spend nothing on it. ``block`` asks for block RAM
    even where synthesis would choose logic.
    """
    attrs = {} if register_file else {"no_rw_check": 1} | ({"ram_style": "block"} if block else {})
    m.submodules[name] = store = memory.Memory(shape=shape, depth=depth, init=init, attrs=attrs)
    reader = store.read_port(domain="comb" if register_file else "sync")
    writer = store.write_port()
    reader.data.name = f"{name}_word"
    # Nameless, so that the Verilog shows these under the names of what drives them.
    for port in (reader.addr, writer.en, writer.addr, writer.data):
        port.name = ""
    if register_file:
        m.d.comb += reader.addr.eq(delay(m, read[1], f"{name}_row", read[0]))
    else:
        reader.en.name = ""
        m.d.comb += [reader.en.eq(read[0]), reader.addr.eq(read[1])]
    m.d.comb += [writer.en.eq(write[0]), writer.addr.eq(write[1]), writer.data.eq(write[2])]
    return reader.data
