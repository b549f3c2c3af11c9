"""The Verilog as an ASIC flow sees it: no first values, and macros in place of the RAMs."""

import re

import pytest

import accel
from accel.flows.bundle.target import Target
from tests.bundles import ADAPT, tiny

# It gives X for a word that is read as it is written, as a macro may.
MACRO = """
module {name} (
  input clk, write_enable, {enable} input [{address}:0] write_address, read_address,
  input [{top}:0] write_word, output reg [{top}:0] read_word
);
  reg [{top}:0] cells [0:{depth}];
  always @(posedge clk) if (write_enable) cells[write_address] <= write_word;
  {read}
endmodule
"""
CLOCKED = {
    "enable": "read_enable,",
    "read": """always @(posedge clk) if (read_enable)
      read_word <= write_enable && write_address == read_address ? 'bx : cells[read_address];""",
}
UNCLOCKED = {"enable": "", "read": "always @* read_word = cells[read_address];"}


def stripped(verilog):
    bare = re.sub(r"(?ms)^  initial begin.*?^  end$", "", verilog)
    code = re.sub(r"//.*", "", bare)
    assert "initial" not in code and not re.search(r"\b(reg|wire|integer)\b[^;,]*=", code)
    return bare


def with_macros(verilog):
    rams = re.findall(r"(?m)^module (accel_ram_(\d+)x(\d+)\w*) ([^;]*)", verilog)
    assert rams
    defines, macros = "`define NO_INITIAL\n", ""
    for name, depth, width, ports in rams:
        address = max(int(depth) - 1, 1).bit_length() - 1
        defines += f"`define EXTERNAL_{name}\n"
        port = CLOCKED if "read_enable" in ports else UNCLOCKED
        macros += MACRO.format(
            **port, name=name, address=address, top=int(width) - 1, depth=int(depth) - 1
        )
    return defines + verilog + macros


def verified(design, verilog, folder):
    (folder / "asic.v").write_text(verilog)
    return accel.verify(design, rtl=folder / "asic.v", steps=4, output=folder)


@pytest.mark.parametrize(
    ("design", "change"),
    [
        (tiny(ADAPT | {"interface.stream": True}), stripped),
        (tiny(), with_macros),
        *(
            pytest.param(accel.load_design(name), change, marks=pytest.mark.regress)
            for name in ("cartpole", "gridworld", "triple-link")
            for change in (stripped, with_macros)
        ),
    ],
)
def test_a_loaded_build_needs_no_first_value(design, change, tmp_path):
    result = verified(design, change(Target.of(design).verilog()), tmp_path)
    assert result.passed, str(result)


def test_a_register_that_loses_its_reset_is_found(tmp_path):
    verilog, faults = re.subn(
        r"(?s)(if \(rst\) begin[^)]*?)serving <= 1'h0;", r"\1", Target.of(tiny()).verilog()
    )
    assert faults == 1 and not verified(tiny(), stripped(verilog), tmp_path).passed
