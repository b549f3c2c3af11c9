"""``accel.component``: the accelerator as a submodule of the user's own Amaranth design."""

from pathlib import Path

from amaranth import Module, ResetSignal
from amaranth.lib import wiring

from accel.design import DesignSource, as_design
from accel.flows.bundle.target import Target
from accel.hw.build import Build
from accel.hw.shell.top import Top
from accel.support.errors import check_seed


class _InParentsDomain(Top):
    """A domain of its own would be a delta cycle late in Amaranth's simulator."""

    def _clock(self, m: Module) -> None:
        m.d.comb += self.rst_n.eq(~ResetSignal(allow_reset_less=True))


class Accelerator(wiring.Component):
    """Has the ports of ``PREFIX_top``, but takes its clock and reset from the ``sync`` domain."""

    def __init__(self, build: Build) -> None:
        self._top = _InParentsDomain(build)
        members = self._top.signature.members
        super().__init__({name: members[name] for name in members if name not in ("clk", "rst_n")})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.top = top = self._top
        for name, member in self.signature.members.items():
            ours, theirs = getattr(self, name), getattr(top, name)
            m.d.comb += theirs.eq(ours) if member.flow == wiring.In else ours.eq(theirs)
        return m


def component(
    design: DesignSource, *, seed: int = 0, checkpoint: str | Path | None = None
) -> Accelerator:
    """Return the hardware that ``accel.generate`` writes for the same arguments.

    So that bundle's map, image and drivers fit it.
    """
    check_seed(seed)
    return Accelerator(Target.of(as_design(design), seed, checkpoint=checkpoint).build)
