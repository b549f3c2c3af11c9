"""Mapping the accelerator's Verilog to a library's cells, with Yosys."""

import gzip
import json
import shutil
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

from accel.flows.calibration.library import MAX_INPUTS, Library
from accel.flows.calibration.netlist import BUSY, CLOCK_GATE, Netlist, read_netlist
from accel.hw.build import Build
from accel.hw.emit.verilog import emit_verilog
from accel.support.files import cache_folder, digest, write_atomically
from accel.support.progress import progress
from accel.support.yowasp import run_yowasp, yowasp_version

# Memories stay whole, as the macros that they would be. Modules are mapped before flattening, so
# that lanes are mapped once and each cell keeps the name of its block. A reset stays in the logic,
# where it joins its register's enable, and each enable then becomes a clock gate.
_SCRIPT = """\
read_liberty -lib -ignore_miss_func cells.lib
read_verilog -lib gate.v
read_verilog top.v
hierarchy -top {top}
proc
opt -nosdff
wreduce
peepopt
alumacc
opt -nosdff
memory -nomap
opt -nosdff -fast -full
techmap
opt -nosdff -fast
clockgate -min_net_size {least_bits} -pos {gate} enable:clock:gated
dfflibmap -liberty cells.lib {unused}
abc -liberty cells.lib {unused} -script +strash;dc2;map,-a;topo
flatten -noscopeinfo
setattr -set keep 1 w:{busy}
opt_clean -purge
write_json netlist.json
"""
_GATE = f"module {CLOCK_GATE} (input enable, input clock, output gated); endmodule"
# A gate's own clock pins cost more than a flip-flop's.
_LEAST_GATED_BITS = 3


def map_to_cells(build: Build, library: Library) -> Netlist:
    """Return ``build`` in ``library``'s cells, mapped for area. The mapping is cached."""
    unsimulated = (
        name
        for name, cell in library.cells.items()
        if len(cell.inputs) + cell.is_flip_flop > MAX_INPUTS
    )
    unused = " ".join(f"-dont_use {name}" for name in unsimulated if name.isidentifier())
    script = _SCRIPT.format(
        top=build.top, busy=BUSY, unused=unused, gate=CLOCK_GATE, least_bits=_LEAST_GATED_BITS
    )
    inputs = {
        "map.ys": script,
        "top.v": emit_verilog(build),
        "cells.lib": library.text,
        "gate.v": _GATE,
    }
    home = cache_folder("gates")
    cached = home / f"{digest(repr((inputs, yowasp_version('yosys'))))[:32]}.json.gz"
    with progress(f"Mapping to {library.name} (the first run also compiles Yosys)"):
        netlist = b""
        with suppress(OSError, EOFError, zlib.error):
            netlist = gzip.decompress(cached.read_bytes())
        if not netlist:
            # Left in place on a failure, whose message points at the log.
            folder = Path(tempfile.mkdtemp(dir=home))
            for name, text in inputs.items():
                (folder / name).write_text(text, encoding="utf-8")
            run_yowasp("yosys", ["map.ys"], folder)
            netlist = (folder / "netlist.json").read_bytes()
            write_atomically(cached, gzip.compress(netlist, compresslevel=1))
            shutil.rmtree(folder)
        return read_netlist(json.loads(netlist)["modules"][build.top], library)
