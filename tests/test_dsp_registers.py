"""Moving flip-flops into the ECP5's DSP blocks."""

import pytest

from accel.flows.synthesis.dsp_registers import absorb_input_registers

CLOCK, ENABLE, OTHER = 2, 3, 4


def multiplier(**changes):
    """Return a module in which each of two operands has two bits, each from its own flip-flop."""
    cells = {}
    for at in range(4):
        parameters = {"CEMUX": "CE", "CLKMUX": "CLK", "REGSET": "RESET"}
        pins = {"CLK": [CLOCK], "CE": [ENABLE], "LSR": ["0"], "DI": [10 + at], "Q": [20 + at]}
        for key, value in changes.items() if at == 3 else ():
            (pins if key in pins else parameters)[key] = value
        cells[f"bit_{at}"] = {"type": "TRELLIS_FF", "parameters": parameters, "connections": pins}
    pins = {f"{operand}{bit}": ["0"] for operand in "AB" for bit in range(18)}
    pins |= {"A0": [20], "A1": [21], "A2": [21], "B0": [22], "B1": [23]}
    block = {"type": "MULT18X18D", "parameters": {}, "port_directions": {}, "connections": pins}
    return {"cells": cells | {"block": block}, "ports": {"seen": {"bits": [22]}}}


def test_the_block_takes_its_registers_and_one_that_others_read_stays_too():
    absorb_input_registers(module := multiplier())
    block = module["cells"]["block"]
    pins = [
        block["connections"][pin] for pin in ("A0", "A1", "A2", "A3", "B0", "B1", "CLK0", "CE0")
    ]
    assert pins == [[10], [11], [11], ["0"], [12], [13], [CLOCK], [ENABLE]]
    assert set(module["cells"]) == {"block", "bit_2"}
    # nextpnr times these, and no others.
    assert {key.rpartition("_")[0] for key in block["parameters"]} == {"REG_INPUTA", "REG_INPUTB"}


@pytest.mark.parametrize(
    "change",
    [
        {"CE": [OTHER]},
        {"CLK": [OTHER]},
        {"LSR": [OTHER]},
        {"Q": [OTHER]},
        {"CEMUX": "INV"},
        {"CEMUX": "1 "},
        {"CLKMUX": "INV"},
        {"REGSET": "SET"},
    ],
    ids=str,
)
def test_a_block_stays_as_it_is_unless_all_its_inputs_are_alike(change):
    absorb_input_registers(module := multiplier(**change))
    assert module == multiplier(**change)
