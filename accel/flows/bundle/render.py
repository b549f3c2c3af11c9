"""The bundle's text files, all filled in from the register definition."""

import json
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from accel.design import algorithm_of, load_design
from accel.flows.bundle import driver, units
from accel.flows.bundle.shipment import Shipment, shown_meanings
from accel.flows.bundle.stored import MACHINE, verilog_tables
from accel.flows.bundle.target import Target
from accel.flows.verification.protocol import WORD_TIMEOUT_CYCLES
from accel.flows.verification.vectors import Command, record_vectors
from accel.hw.emit.pins import pins_of
from accel.isa import registers
from accel.isa.counters import TABLE_COUNTERS, counters
from accel.kernels import Kernel
from accel.kernels.stored import kernel_to_data
from accel.support.files import digest

_TEMPLATES = Environment(
    loader=PackageLoader("accel.flows.bundle"),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["hex"] = lambda value, digits=3: f"0x{value:0{digits}X}"
_TEMPLATES.globals |= {
    "actions_address": registers.ACTIONS_ADDRESS,
    "shown_address": registers.SHOWN_ADDRESS,
    "slack_cycles": driver.SLACK_CYCLES,
}


def _register_tables(
    loops: Sequence[str], kernel: Kernel, counter_addresses: Mapping[str, int]
) -> dict[str, Any]:
    shown = shown_meanings(kernel)
    further = registers.cap_registers(loops) | registers.shown_registers(**shown)
    return {
        "registers": registers.REGISTERS | further,
        "shown": shown,
        "counters": counters(loops) | TABLE_COUNTERS,
        "counter_addresses": counter_addresses,
    }


def register_page() -> str:
    """Return the manual's page: what all designs have in common, with the default one's loops."""
    kernel = algorithm_of(load_design()).kernel()
    loops = list(kernel.loops)
    tables = _register_tables(loops, kernel, registers.counter_addresses(loops))
    return _TEMPLATES.get_template("registers.md.j2").render(tables, map=None)


def render_files(target: Target) -> dict[str, str]:
    """Return every file but the manifest, by name."""
    prefix, shipment, verilog = target.design.interface.prefix, target.shipment(), target.verilog()
    model = {
        "kernel": kernel_to_data(shipment.kernel),
        "costs": shipment.costs and shipment.costs.as_dict(),
        "machine": MACHINE.dump_python(target.program.machine),
        "verilog_tables": verilog_tables(verilog.encode()),
    }
    return {
        f"{target.top}.v": verilog,
        f"{prefix}_map.json": json.dumps(shipment.map, indent=1) + "\n",
        f"{prefix}_image.json": json.dumps(shipment.image, separators=(",", ":")) + "\n",
        f"{prefix}_model.json": json.dumps(model, separators=(",", ":")) + "\n",
        **derived_files(shipment, prefix),
        **_testbench(target, shipment, verilog),
    }


def _testbench(target: Target, shipment: Shipment, verilog: str) -> dict[str, str]:
    interface, ports = target.design.interface, pins_of(verilog, target.top)
    context = {"commands": Command, "bus_timeout_cycles": WORD_TIMEOUT_CYCLES}
    context |= {
        "map": shipment.map,
        "ports": ports,
        "streams": (streams := "s_axis_tdata" in ports),
    }
    vectors = record_vectors(shipment, built_in=interface.standalone, streams=streams)
    return {
        f"{interface.prefix}_tb.v": _rendered("tb.v", context, interface.prefix),
        f"{interface.prefix}_vectors.hex": vectors,
    }


def derived_files(shipment: Shipment, prefix: str) -> dict[str, str]:
    """Return the files that follow from the map and the image alone, by name."""
    buffers = shipment.map["buffers"]
    words = {name: shipment.words[name].T.ravel().tolist() for name in buffers}
    loops = [name.removesuffix("_cap") for name in shipment.map["caps"]]
    context = _register_tables(loops, shipment.kernel, shipment.map["counters"]) | {
        "version": version("accel"),
        "map": shipment.map,
        "image": shipment.image,
        "words": words,
        "units": units.c_units(shipment.map),
        "weight_words": sum(
            len(words[name]) for name, buffer in buffers.items() if buffer["role"] == "weight"
        ),
    }
    texts = ("registers.md", "regs.h", "driver.h", "driver.c", "image.c")
    return {
        **{f"{prefix}_{name}": _rendered(name, context, prefix) for name in texts},
        f"{prefix}_driver.py": _prefixed(Path(driver.__file__).read_text(encoding="utf-8"), prefix),
        f"{prefix}.core": _rendered("core", context, prefix),
    }


def _prefixed(source: str, prefix: str) -> str:
    source = re.sub(r"\baccel_", f"{prefix}_", source)
    return re.sub(r"\bACCEL_", f"{prefix.upper()}_", source)


def _rendered(template: str, context: dict[str, Any], prefix: str) -> str:
    return _prefixed(_TEMPLATES.get_template(f"{template}.j2").render(context), prefix)


def templates_digest() -> str:
    """Return what is equal in every copy of accel whose :func:`derived_files` are the same."""
    here, isa = Path(__file__), Path(registers.__file__).parent
    paths = [
        here,
        Path(driver.__file__),
        Path(units.__file__),
        *here.parent.glob("templates/*.j2"),
        *isa.glob("*.py"),
    ]
    texts = [path.read_text(encoding="utf-8") for path in sorted(paths)]
    return digest("".join([version("accel"), *texts]))
