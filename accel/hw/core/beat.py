"""A beat: one cycle's work for the array, as it travels down the pipeline.

Signals are prefixed by their stage, one of ``accel.isa.datapath.STAGES``, or by ``i`` for issue.
"""

from collections.abc import Iterable

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data

from accel.isa.codes import Space
from accel.isa.instruction import instruction_layout
from accel.isa.machine import Machine, bits_for

AWAKE = "awake"
"""The domain of registers with no enable of their own. The core holds them between steps."""

COPIED_FIELDS = (
    *("op", "keep", "subtract", "function", "emit"),
    *("condition", "loop", "repeat", "target"),
)


def beat_layout(machine: Machine) -> data.StructLayout:
    instruction = instruction_layout(machine)
    place = data.StructLayout({"space": Space, "address": machine.address_bits})
    return data.StructLayout(
        {
            "valid": 1,
            **{name: instruction[name].shape for name in (*COPIED_FIELDS, "keep_address")},
            **dict.fromkeys(("a", "b", "c", "result"), place),
            "lanes": machine.lanes,  # one bit for each lane that has work
            "lane_count": bits_for(machine.lanes + 1),
            "column": bits_for(machine.actions),
            "ends_in_lane": 1,
            "first_term": 1,
            "last_term": 1,
            "last_beat": 1,
            "illegal": 1,
            "slots": instruction["spacing"].width * (machine.table_words > 0),
            "from_bus": 1,  # operand b is the host's word
        }
    )


def is_any(value: Value, codes: Iterable[int]) -> Value:
    return Cat(value == int(code) for code in codes).any()


def delay(m: Module, value: Value, name: str, enable: Value | int = 1) -> Signal:
    """Return ``value`` one cycle later. Data needs no reset: a valid bit travels beside it."""
    later = Signal.like(value, name=name, reset_less=True)
    with m.If(enable):
        m.d.sync += later.eq(value)
    return later


def pipe(m: Module, value: Value, name: str, domain: str = AWAKE) -> Signal:
    """Return control signals one cycle later, cleared by reset."""
    later = Signal.like(value, name=name)
    m.d[domain] += later.eq(value)
    return later


def named(m: Module, value: Value, name: str) -> Signal:
    """Give an expression one net, with a name that shows in the Verilog and in waveforms."""
    net = Signal(value.shape(), name=name)
    m.d.comb += net.eq(value)
    return net


def kept(m: Module, value: Value, name: str) -> Signal:
    """Like ``named``, but synthesis may not merge the logic before that net with what follows."""
    net = named(m, value, name)
    net.attrs["keep"] = 1
    return net
