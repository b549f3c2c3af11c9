"""The hardware counters. They watch beats as they commit, and know nothing of the compiler."""

from functools import reduce
from operator import add, or_

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.beat import beat_layout, is_any, named, pipe
from accel.hw.core.decoder import keeps_in
from accel.isa.codes import ARITHMETIC_OPS, LANE_OPS, Op, Space
from accel.isa.counters import COUNTER_BITS, built_counters
from accel.isa.datapath import MEMORIES, PORTS
from accel.isa.machine import Machine

_BUSY_BITS = 4


def counters_layout(machine: Machine) -> data.StructLayout:
    return data.StructLayout(
        dict.fromkeys(built_counters(machine.loop_names(), machine), COUNTER_BITS)
    )


class Counters(wiring.Component):
    """Counts while ``busy``. ``values`` is final two cycles after the last beat commits.

    Members
    -------
    clear, busy, acting : In(1)
        A step starts; it is under way; its action is not yet out.
    a : In
        The beat that commits.
    saturated, lost_update : In
        A bit from each lane, and the last of ``saturated`` from the scalar unit.
    values : Out
        Each counter that the build has.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine, self._loops = machine, machine.loop_names()
        super().__init__(
            {
                "clear": In(1),
                "busy": In(1),
                "acting": In(1),
                "a": In(beat_layout(machine)),
                "saturated": In(machine.lanes + 1),
                "lost_update": In(machine.lanes),
                "values": Out(counters_layout(machine)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        counted = named(m, self.a.valid & self.busy, "counted")
        increments = {name: Mux(counted, amount, 0) for name, amount in self._events(m).items()}
        increments |= {"saturations": sum(self.saturated), "lost_updates": sum(self.lost_update)}
        direct = {"cycles": self.busy, "action_latency_cycles": self.acting}
        for name in built_counters(self._loops, self._machine):
            amount = direct[name] if name in direct else pipe(m, increments[name], f"new_{name}")
            self._count(m, self.values[name], amount)
        return m

    def _count(self, m: Module, value: Value, amount: Value) -> None:
        """The upper bits have an enable of their own, so their clock can stop between carries."""
        low, high = value[: len(amount) + _BUSY_BITS], value[len(amount) + _BUSY_BITS :]
        total = low + (amount if len(amount) > 1 else 1)
        with m.If(self.clear):
            m.d.sync += value.eq(0)
        with m.Elif(amount.any()):
            m.d.sync += low.eq(total)
            with m.If(total[len(low)]):
                m.d.sync += high.eq(high + 1)

    def _events(self, m: Module) -> dict[str, Value]:
        beat = self.a
        b, c = beat.b.space, beat.c.space

        def per_lane(condition: Value) -> Value:
            # A mux, where a product might be given a DSP block.
            return Mux(condition, beat.lane_count, 0)

        accesses: dict[str, list[Value]] = {}

        def access(space: Space, kind: str, happens: Value) -> None:
            memory = MEMORIES[space]
            words = per_lane(happens) if memory.in_lanes else happens
            accesses.setdefault(f"{memory.counter}_{kind}", []).append(words)

        for _, space, operands in PORTS:
            access(space, "reads", Cat(beat[name].space == space for name in operands).any())
        for space in MEMORIES:
            stores = beat.last_term & (beat.result.space == space)
            access(space, "writes", stores | keeps_in(beat, space))

        computes = named(m, is_any(beat.op, ARITHMETIC_OPS), "computes")
        summed = named(
            m,
            (c != Space.NONE)
            | ~(beat.first_term & beat.last_term)
            | (beat.op == Op.DOT) & (beat.lane_count > 1),
            "summed",
        )
        multiplies = named(m, b != Space.ONE, "multiplies")
        activates = named(m, beat.last_term & beat.function.any(), "activates")
        lap = named(m, beat.last_beat & beat.repeat, "lap")
        return {
            **{
                f"{name}_iterations": lap & (beat.loop == at) for at, name in enumerate(self._loops)
            },
            "mac": per_lane(computes & multiplies & summed),
            "mul": per_lane(computes & multiplies & ~summed),
            "add": per_lane(computes & ~multiplies & summed),
            "activation": Mux(is_any(beat.op, LANE_OPS), per_lane(activates), activates),
            # A beat has one result, but may read on every port.
            **{
                name: reduce(add if name.endswith("reads") else or_, words)
                for name, words in accesses.items()
            },
            "instructions": beat.last_beat,
            "beats": beat.valid,
        }
