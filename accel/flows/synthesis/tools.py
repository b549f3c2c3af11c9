"""Yosys and nextpnr on one piece of hardware. Every result is cached by what went into it."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from accel.flows.synthesis.boards import BoardTop
from accel.flows.synthesis.chips import Chip, Resources
from accel.flows.synthesis.dsp_registers import absorb_input_registers
from accel.hw.build import Build
from accel.hw.emit.verilog import emit_verilog
from accel.support.files import cache_folder, digest, make_folder, read_json, write_atomically
from accel.support.yowasp import run_companion, run_yowasp, yowasp_version

# Above what any design reaches, so that placement always works on the slowest paths.
_AIM_MHZ = 100.0
_BITSTREAM, _SEAL = "bitstream", "bitstream.json"


class Route(NamedTuple):
    fmax_mhz: float
    critical_path: dict[str, Any]
    """Its ``start`` and ``end`` cells, and its ``logic_ns`` and ``routing_ns``."""


class Flow:
    """The accelerator is in a harness, or else in the board's ``top``."""

    def __init__(self, build: Build, chip: Chip, top: BoardTop | None = None) -> None:
        self._build, self.chip, self.top = build, chip, top
        self._verilog, self._nextpnr = emit_verilog(build), f"nextpnr-{chip.family.name}"
        sources = ("tools.py", "harness.py", "dsp_registers.py")
        recipe = [Path(__file__).with_name(name).read_bytes() for name in sources]
        versions = [yowasp_version(tool) for tool in ("yosys", *[self._nextpnr] * chip.routes)]
        key = digest(repr((self._verilog, top and top.files, chip, recipe, versions)))
        self.folder = cache_folder("synthesis", key[:24])

    def has_run(self, seed: int | None = None) -> bool:
        """Tell whether the route of ``seed``, or else the resources, are in the cache."""
        return self._stored("pack" if seed is None else f"seed-{seed}") is not None

    def resources(self) -> Resources:
        """Synthesise and pack. This works for a design that is too large, too."""
        return Resources(*self._cached("pack", self._pack))

    def route(self, seed: int) -> Route:
        """Place and route, after :meth:`resources`."""
        return Route(*self._cached(f"seed-{seed}", lambda folder: self._route(folder, seed)))

    def bitstream(self, seed: int) -> bytes:
        """Return a board's, after :meth:`route`. One that has been damaged since is made again."""
        folder = make_folder(self.folder / f"seed-{seed}")
        with FileLock(folder / "lock"):
            file = folder / _BITSTREAM
            if not (file.is_file() and digest(file.read_bytes()) == read_json(folder / _SEAL)):
                self._route(folder, seed)
            return file.read_bytes()

    def _stored(self, step: str) -> list[Any] | None:
        result = read_json(self.folder / step / "result.json")
        fields = (Resources if step == "pack" else Route)._fields
        return result if isinstance(result, list) and len(result) == len(fields) else None

    def _cached(self, step: str, run: Callable[[Path], Any]) -> Any:
        folder = make_folder(self.folder / step)
        with FileLock(folder / "lock"):
            if (result := self._stored(step)) is None:
                write_atomically(folder / "result.json", json.dumps(result := run(folder)))
        return result

    def _pack(self, folder: Path) -> Resources:
        from accel.flows.synthesis.harness import HARNESS, harness_rtlil

        (folder / "accel.v").write_text(self._verilog)
        if self.top:
            top, reads = self.top.name, "read_verilog top.v"
            (folder / "top.v").write_text(self.top.files[f"{top}.v"])
        else:
            top, reads = HARNESS, "read_rtlil harness.il"
            (folder / "harness.il").write_text(harness_rtlil(self._build))
        synthesis = f"{self.chip.synthesis} -top {top}"
        if between := self.chip.family.before_mapping_rams:
            synthesis = f"{synthesis} -run :map_ram; {between}; {synthesis} -run map_ram:"
        script = (
            f"read_verilog accel.v; {reads}; {synthesis}; "
            "write_json netlist.json; tee -q -o cells.json stat -json"
        )
        run_yowasp("yosys", ["-p", script], folder)
        netlist = json.loads((folder / "netlist.json").read_text())
        absorb_input_registers(netlist["modules"][top])
        write_atomically(folder / "netlist.json", json.dumps(netlist))
        cells = json.loads((folder / "cells.json").read_text())["design"]["num_cells_by_type"]
        if self.chip.routes:
            packed = self._run_nextpnr(folder, "netlist.json", "--pack-only")["utilization"]
            cells |= {name: each["used"] for name, each in packed.items()}
        return self.chip.family.count(cells)

    def _route(self, folder: Path, seed: int) -> Route:
        packed, family = make_folder(self.folder / "pack"), self.chip.family
        with FileLock(packed / "lock"):
            if read_json(packed / "netlist.json") is None:
                self._pack(packed)
        options = ["--seed", str(seed)]
        if self.top:
            (folder / "pins").write_text(self.top.files[self.top.pins_name])
            options += [f"--{family.pins_format}", "pins", family.layout_option, "layout"]
        report = self._run_nextpnr(folder, "../pack/netlist.json", *options)
        if self.top:
            run_companion(self._nextpnr, [*family.packer, "layout", _BITSTREAM], folder)
            write_atomically(folder / _SEAL, json.dumps(digest((folder / _BITSTREAM).read_bytes())))
        [clock] = report["fmax"].values()
        [steps] = (
            path["path"]
            for path in report["critical_paths"]
            if path["from"] == path["to"] != "<async>"
        )
        routing = sum(step["delay"] for step in steps if step["type"] == "routing")
        path = {
            "start": _source_name(steps[0]["to"]["cell"]),
            "end": _source_name(steps[-1]["to"]["cell"]),
            "logic_ns": round(sum(step["delay"] for step in steps) - routing, 2),
            "routing_ns": round(routing, 2),
        }
        return Route(round(clock["achieved"], 2), path)

    def _run_nextpnr(self, folder: Path, netlist: str, *options: str) -> Any:
        aim_mhz = self.top.board.clock_mhz if self.top else _AIM_MHZ
        common = ["--json", netlist, "--report", "report.json", "--timing-allow-fail"]
        run_yowasp(
            self._nextpnr, [*self.chip.device, *common, "--freq", f"{aim_mhz:g}", *options], folder
        )
        return json.loads((folder / "report.json").read_text())


def _source_name(cell: str) -> str:
    """Drop the cell types and pins that Yosys appends to the signal that a cell is named after."""
    return re.split(r"_(?=[A-Z])|\$", cell.removeprefix("accel."))[0]
