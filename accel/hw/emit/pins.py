"""The ports of a top module, read back from the Verilog that the writer gave."""

import re
from typing import NamedTuple

_PORT = re.compile(r"^ +(input|output) \w+ (?:\[(\d+):0\] )?(\w+)", re.MULTILINE)


class Pin(NamedTuple):
    is_input: bool
    bits: int


def pins_of(verilog: str, top: str) -> dict[str, Pin]:
    header = verilog.partition(f"\nmodule {top} (")[2].partition("\n);")[0]
    return {
        name: Pin(way == "input", int(high or 0) + 1) for way, high, name in _PORT.findall(header)
    }
