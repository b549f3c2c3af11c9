"""Faults to plant in the Verilog."""

import re

# The accumulators add what they should subtract.
SIGN_FAULT = r"\{(\d+)\{\w*subtract\}\}", r"{\1{1'b0}}"
# The last bit of a factor is wrong.
PRODUCT_FAULT = r"\$signed\((\w+)\) \* ", r"$signed(\1 ^ 1'h1) * "


def planted(verilog, pattern, replacement):
    faulty, count = re.subn(pattern, replacement, verilog, flags=re.S)
    assert count, f"the Verilog has no {pattern}"
    return faulty


def in_top(statement):
    return r"(module accel_top .*?)endmodule", rf"\1{statement}\nendmodule"
