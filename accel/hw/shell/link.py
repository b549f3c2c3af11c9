"""The one way in to the core, for words and for starts."""

from amaranth import Cat, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accel.hw.core.beat import named
from accel.hw.core.core import access_layout
from accel.isa.codes import Flag
from accel.isa.instruction import BUS_BITS
from accel.isa.machine import Machine

PLACE = ("write", "space", "row", "lane")


def command_signature(machine: Machine) -> wiring.Signature:
    """Return what the bus, or a port in its place, asks of the core.

    Members
    -------
    claim : Out(1)
        A step is coming: the core counts as busy from now until that step is done.
    start, flags : Out
    late : Out(1)
        A sample has come while the core is busy.
    aim : Out(1)
        Load ``write``, ``space``, ``row`` and ``lane``. It may be set with no ``access``, which
        keeps the decision off the registers' enables.
    access, store, word : Out
        Read or write that place; ``store`` is set while ``word`` is one to be written.
    ready : In(1)
        An access can be taken.
    """
    access = access_layout(machine)
    return wiring.Signature(
        {
            **dict.fromkeys(("claim", "start", "late", "aim", "access", "store"), Out(1)),
            **{name: Out(access[name].shape) for name in PLACE},
            "flags": Out(len(Flag)),
            "word": Out(BUS_BITS),
            "ready": In(1),
        }
    )


class CoreLink(wiring.Component):
    """Holds each access and each start in a register until the core takes it.

    Members
    -------
    freeze : In(1)
        Adds the frozen flag to each start.
    busy : Out(1)
        From a claim until the core's ``done``.
    clipped : Out(1)
        The word being stored does not fit, and saturates.
    """

    def __init__(self, machine: Machine, core: wiring.Signature) -> None:
        self._word_bits = machine.format.word_bits
        super().__init__(
            {
                "command": In(command_signature(machine)),
                "access": core.members["access"].flip(),
                "start": core.members["start"].flip(),
                "done": In(1),
                "freeze": In(1),
                "busy": Out(1),
                "clipped": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        command, access, start, word = self.command, self.access, self.start, self.command.word
        top = word[self._word_bits - 1 :]
        clips = named(m, top.any() & ~top.all(), "clips")
        limit = Cat((~word[-1]).replicate(self._word_bits - 1), word[-1])
        m.d.comb += [
            command.ready.eq(~access.valid | access.ready),
            self.clipped.eq(command.store & clips),
        ]
        m.d.sync += [
            access.valid.eq(command.access | ~command.ready),
            start.valid.eq(command.start | start.valid & ~start.ready),
            self.busy.eq(command.claim | self.busy & ~self.done),
        ]
        with m.If(command.aim):
            m.d.sync += [access.payload[name].eq(getattr(command, name)) for name in PLACE]
        with m.If(command.ready & command.store):
            m.d.sync += access.payload.word.eq(Mux(clips, limit, word))
        with m.If(command.start):
            m.d.sync += start.payload.eq(command.flags | Mux(self.freeze, int(Flag.FROZEN), 0))
        return m
