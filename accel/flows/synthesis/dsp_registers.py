"""Moving a multiplier's input registers into its ECP5 DSP block.

Vendors' tools do this, and so does Yosys for the iCE40, but not for the ECP5. nextpnr times the
paths to and from those registers. It does not time the block's others, which stay unused.
"""

from collections import Counter
from typing import Any

_INPUTS = [f"{operand}{bit}" for operand in "AB" for bit in range(18)]
_CONSTANTS = ("0", "1")


def absorb_input_registers(module: dict[str, Any]) -> None:
    """Change a flat module of Yosys's JSON in place. It behaves as before, cycle for cycle."""
    cells = module["cells"]
    plain = {cell["connections"]["Q"][0]: name for name, cell in cells.items() if _is_plain(cell)}
    absorbed: set[str] = set()
    for block in (cell for cell in cells.values() if cell["type"] == "MULT18X18D"):
        pins = block["connections"]
        # nextpnr has no timing for a block in which only one operand has a register.
        names = {pin: plain.get(pins[pin][0]) for pin in _INPUTS if pins[pin][0] not in _CONSTANTS}
        registers = {pin: cells[name] for pin, name in names.items() if name}
        controls = set(map(_controls, registers.values()))
        if len(registers) < len(names) or len(controls) != 1:
            continue
        [(clock, enable)] = controls
        wiring = {pin: each["connections"]["DI"] for pin, each in registers.items()}
        wiring |= {"CLK0": [clock], "CE0": [enable], "RST0": ["0"]}
        pins |= wiring
        block["port_directions"] |= dict.fromkeys(wiring, "input")
        block["parameters"] |= {
            f"REG_INPUT{operand}_{key}": f"{key}0"
            for operand in "AB"
            for key in ("CLK", "CE", "RST")
        }
        absorbed.update(filter(None, names.values()))
    wires = [*(cell["connections"] for cell in cells.values())]
    wires.append({name: port["bits"] for name, port in module["ports"].items()})
    uses = Counter(net for each in wires for nets in each.values() for net in nets)
    for name in absorbed:
        if uses[cells[name]["connections"]["Q"][0]] == 1:
            del cells[name]


def _is_plain(cell: dict[str, Any]) -> bool:
    """Tell whether ``cell`` is a flip-flop that starts at 0, with no reset and nothing inverted."""
    if cell["type"] != "TRELLIS_FF":
        return False
    settings = {key: value.strip() for key, value in cell["parameters"].items()}
    upright = settings["CLKMUX"] == "CLK" and settings["CEMUX"] in ("CE", "1")
    return upright and settings["REGSET"] == "RESET" and cell["connections"]["LSR"] == ["0"]


def _controls(register: dict[str, Any]) -> tuple[Any, Any]:
    pins = register["connections"]
    return pins["CLK"][0], pins["CE"][0] if register["parameters"]["CEMUX"] == "CE" else "1"
