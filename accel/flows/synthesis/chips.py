"""The FPGAs that ``accel synth`` knows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from accel.support.errors import AccelError


class Resources(NamedTuple):
    luts: int
    """With those spent on carry chains and small memories. A Xilinx one has six inputs."""
    ffs: int
    dsps: int
    brams: int


@dataclass(frozen=True)
class Family:
    name: str
    cells: tuple[Mapping[str, int], ...]
    """For each of ``Resources``: patterns of the cells that take some, and how many each takes."""
    dsp_bits: int
    pins_format: str = ""
    layout_option: str = ""
    """nextpnr's, to write what the ``packer`` makes a bitstream of."""
    packer: tuple[str, ...] = ()
    bitstream_suffix: str = ""
    before_mapping_rams: str = ""
    """Yosys commands."""

    def count(self, cells: Mapping[str, int]) -> Resources:
        """Return what ``cells``, the number of each type, take."""
        return Resources(
            *(
                sum(
                    count * size
                    for pattern, size in kind.items()
                    for name, count in cells.items()
                    if re.fullmatch(pattern, name)
                )
                for kind in self.cells
            )
        )


@dataclass(frozen=True)
class Chip:
    name: str
    family: Family
    synthesis: str
    device: tuple[str, ...]
    capacity: Resources

    @property
    def routes(self) -> bool:
        """Whether there is a nextpnr for it."""
        return bool(self.device)


ECP5 = Family(
    "ecp5",
    ({"TRELLIS_COMB": 1}, {"TRELLIS_FF": 1}, {"MULT18X18D": 1}, {"DP16KD": 1}),
    18,
    pins_format="lpf",
    layout_option="--textcfg",
    packer=("ecppack", "--compress"),
    bitstream_suffix="bit",
)
# An iCE40 logic cell holds one LUT and one flip-flop, and is spent if either is.
ICE40 = Family(
    "ice40",
    ({"ICESTORM_LC": 1}, {"SB_DFF.*": 1}, {"ICESTORM_DSP": 1}, {"ICESTORM_RAM": 1}),
    16,
    pins_format="pcf",
    layout_option="--asc",
    packer=("icepack",),
    # With no LUT RAM, a register file is far smaller as a block RAM and a bypass. Yosys makes it
    # one only if the register of its address has no enable and no first value.
    before_mapping_rams=(
        "select -set rows t:$mem_v2 %ci1:+[RD_ADDR] w:* %i %a; setattr -unset init @rows; "
        "dffunmap -ce-only @rows %ci1:+[Q]; memory_dff; opt_clean"
    ),
    bitstream_suffix="bin",
)
_XC7_LUTS = {
    r"LUT\d|INV|SRLC?\d+E|RAM(32|64)X1S": 1,
    "RAM(32|64)X1D|RAM128X1S": 2,
    "RAM(32|64)M|RAM128X1D|RAM256X1S": 4,
}
XC7 = Family("xc7", (_XC7_LUTS, {"FD.E": 1}, {"DSP48E1": 1}, {"RAMB18E1": 1, "RAMB36E1": 2}), 18)


def _ecp5(size: str, luts: int, dsps: int, brams: int) -> Chip:
    # Wide LUTs cost this design a tenth more area, and gain it no speed.
    device: tuple[str, ...] = (f"--{size}", "--package", "CABGA381", "--speed", "6")
    # DSP blocks and block RAMs lie in rows far apart; the placer's defaults scatter a lane's.
    device += ("--placer-heap-timingweight", "40", "--placer-heap-critexp", "4")
    return Chip(
        f"ecp5-{size}", ECP5, "synth_ecp5 -nowidelut", device, Resources(luts, luts, dsps, brams)
    )


def _xc7(name: str, luts: int, dsps: int, brams: int) -> Chip:
    return Chip(name, XC7, "synth_xilinx -flatten", (), Resources(luts, 2 * luts, dsps, brams))


CHIPS = {
    chip.name: chip
    for chip in (
        _ecp5("25k", 24_288, 28, 56),
        _ecp5("45k", 43_848, 72, 108),
        _ecp5("85k", 83_640, 156, 208),
        Chip(
            "ice40-up5k",
            ICE40,
            "synth_ice40 -dsp",
            ("--up5k", "--package", "sg48"),
            Resources(5280, 5280, 8, 30),
        ),
        Chip(
            "ice40-hx8k",
            ICE40,
            "synth_ice40",
            ("--hx8k", "--package", "ct256"),
            Resources(7680, 7680, 0, 32),
        ),
        _xc7("xc7a35t", 20_800, 90, 100),
        _xc7("xc7a100t", 63_400, 240, 270),
        _xc7("xc7z020", 53_200, 220, 280),
    )
}


def find_chip(name: str, *, resources_only: bool = False) -> Chip:
    """Unless ``resources_only`` will do, the chip must have a router and an estimate."""
    if name not in CHIPS:
        nearest = get_close_matches(name, CHIPS, n=1, cutoff=0)[0]
        raise AccelError(f"unknown target {name}; did you mean {nearest}? ({', '.join(CHIPS)})")
    if not (resources_only or CHIPS[name].routes):
        raise AccelError(f"{name} has no estimate and no router; accel synth counts its resources")
    return CHIPS[name]


def shares(needed: Mapping[str, int], capacity: Mapping[str, int]) -> dict[str, float]:
    """Return the share that ``needed`` takes of each resource. A chip may have none of one."""
    return {key: needed[key] / max(have, 1) for key, have in capacity.items()}


def shortages(chip: Chip, needed: Resources) -> list[str]:
    """Return a sentence for each resource that runs out, with what to change."""
    fewer_lanes = "lower hardware.lanes or hardware.word_bits"
    advice = (
        ("LUTs", fewer_lanes),
        ("flip-flops", fewer_lanes),
        ("DSP blocks", f"lower hardware.lanes, or hardware.word_bits to {chip.family.dsp_bits}"),
        ("block RAMs", f"shrink the network, or {fewer_lanes}"),
    )
    return [
        f"needs {need:,} {what}, but {chip.name} has {have:,}: {change}"
        for (what, change), need, have in zip(advice, needed, chip.capacity, strict=True)
        if need > have
    ]
