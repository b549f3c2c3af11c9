"""The trained maglev as a bitstream for each board, checked through a simulated serial port.

Run ``make boards``, or ``python -m bench.boards [BOARD ...]``. It prints a Markdown table for
docs/boards.md.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import accel
from accel.flows.bundle.driver import BAUD
from bench.adapting import trained
from bench.learning import header, row
from bench.own_loop import FOLDER, designed
from sim.serial_board import SerialBoard, ice40_netlist, verilated

SEED = 7100
# The iCEBreaker has too few pins for the converters, so a host gives it its samples.
BUILDS = {
    "icebreaker": (
        "18-bit words, samples from the host",
        {"interface": {}, "hardware.word_bits": 18, "hardware.operand_bits": 16},
    ),
    "ulx3s-85f": ("24-bit words, standalone, 12-bit converters", {}),
}


def verified(result, sources):
    bit_cycles = round(result.clock_mhz * 1e6 / BAUD)
    with verilated(sources, "accel_board") as run, SerialBoard(run, bit_cycles) as board:
        verdict = accel.verify(Path(result.bitstream).parent, port=board.url, steps=8)
    assert verdict.passed, verdict
    return f"{verdict.values_compared:,}"


def main():
    rows = []
    for board in sys.argv[1:] or BUILDS:
        (title, keys), folder = BUILDS[board], FOLDER / board
        design = designed(FOLDER / f"{board} design", keys | {"hardware.lean": True})
        result = accel.synth(design, board=board, output=folder, checkpoint=trained(design, SEED))
        assert result.bitstream, result.problems
        sources = {name: (folder / name).read_text() for name in ("accel_top.v", "accel_board.v")}
        checks = f"{verified(result, sources)} values"
        if board == "icebreaker":
            with TemporaryDirectory() as scratch:
                netlist = ice40_netlist(result.logs, Path(scratch))
            checks += f"; netlist: {verified(result, netlist)}"
        used = [
            f"{getattr(result, key):,} of {result.capacity[key]:,}"
            for key in ("luts", "dsps", "brams")
        ]
        rows.append([board, title, *used, result.fmax_mhz, f"{result.step_us:.0f} µs", checks])
    header("board", "build", "LUTs", "DSPs", "block RAMs", "Fmax, MHz", "worst step", "verified")
    for each in rows:
        row(*each)


if __name__ == "__main__":
    main()
