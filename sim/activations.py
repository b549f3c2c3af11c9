"""Every input of the emitted activation units, under Icarus.

The bench is plain Verilog, because cocotb would take minutes over 2**18 words.
"""

import re
import subprocess

import numpy as np

from accel.isa.codes import Function, Space
from accel.isa.datapath import ACTIVATION_LATENCY_CYCLES
from accel.isa.format import TABLE_RANGE_BITS
from accel.kernels.builder import Builder
from accel.model import Model
from accel.support.tools import require_tool

FUNCTIONS = list(Function)[1:]
EXACT = {
    Function.TANH: np.tanh,
    Function.HALF_TANH: lambda x: np.tanh(x / 2),
    Function.LOGISTIC: lambda x: (1 + np.tanh(x / 2)) / 2,
    Function.RELU: lambda x: np.maximum(x, 0),
    Function.STEP: lambda x: x > 0,
}

_BENCH = """
module sweep;
  reg clk = 0;
  reg [2:0] code;
  reg signed [{top}:0] word;
  wire signed [{top}:0] result;
  integer function_code, at, file;
  {module} unit (.clk(clk), .rst(1'b0), .awake(1'b1), .load(1'b1), .\\function (code), .word(word),
    .result(result));
  initial begin
    file = $fopen("results.txt");
    for (function_code = 1; function_code <= {functions}; function_code = function_code + 1)
      for (at = 0; at < {words} + {latency} - 1; at = at + 1) begin
        code = function_code;
        word = at - {words} / 2;
        #1 clk = 1;
        #1 clk = 0;
        if (at >= {latency} - 1) $fdisplay(file, "%0d", result);
      end
    $fclose(file);
  end
endmodule
"""


def error_bound_lsb(function, format):
    """Return the bound that docs/verification.md states, from the unit's construction."""
    if function in (Function.RELU, Function.STEP):
        return 0
    # A chord lies within h² max|f''| / 8 of its curve, and |tanh''| is at most 0.77.
    segment = 2.0 ** (TABLE_RANGE_BITS - format.table_index_bits)
    # Rounding the result, rounding the table's entries, and cutting the product short.
    return 0.77 / 8 * segment**2 / format.lsb + 1 / 2 + 2**format.dropped_bits / 8 + 1 / 4


def activation_modules(verilog):
    return re.findall(r"^module (\w+_activation) ", verilog, re.M)


def simulate(verilog, module, format, folder):
    """Return a row for each function, with its result for each word from the lowest up."""
    icarus = require_tool("icarus")
    bench = _BENCH.format(
        module=module,
        top=format.word_bits - 1,
        words=1 << format.word_bits,
        functions=len(FUNCTIONS),
        latency=ACTIVATION_LATENCY_CYCLES,
    )
    (folder / "sweep.v").write_text(verilog + bench)
    for program, *arguments in (["iverilog", "-s", "sweep", "sweep.v"], ["vvp", "a.out"]):
        subprocess.run([icarus.program(program), *arguments], cwd=folder, check=True, timeout=900)
    return np.loadtxt(folder / "results.txt", np.int64).reshape(len(FUNCTIONS), -1)


def modelled(function, format, words):
    k = Builder(format)
    inputs, state = k.weights("inputs", len(words), 1, 0.0), k.scalars("state")
    outputs = k.map(k.buffer("outputs", Space.HIDDEN, len(words)), inputs, function=function)
    ports = dict.fromkeys(("reward", "value", "action"), k.map(k.scalars("port"), 0, emit=True))
    model = Model(k.finish(state=state, **ports, rest_action=(0.0,)))
    model.raw(inputs)[:, 0] = words
    model.step([0.0])
    return model.raw(outputs)[:, 0]


def check_activations(verilog, module, format, folder, functions=FUNCTIONS):
    """Hold ``module`` to the model and to calculus. Return each function's largest error in LSB."""
    words, errors = np.arange(format.word_min, format.word_max + 1), {}
    for function, results in zip(FUNCTIONS, simulate(verilog, module, format, folder), strict=True):
        if function not in functions:
            continue
        assert np.array_equal(results, modelled(function, format, words)), function.name
        if function == Function.ABS:
            assert np.array_equal(results, np.minimum(abs(words), format.word_max))
            continue
        if function == Function.RECIPROCAL:
            ratio = results * np.maximum(words, 16) * format.lsb**2 / format.reciprocal_scale
            assert ((ratio >= 1) & (ratio < 2)).all()
            continue
        assert (np.diff(results) >= 0).all(), f"{function.name} is not monotone"
        exact = EXACT[function](format.to_floats(words)) / format.lsb
        errors[function.name] = float(np.abs(results - exact).max())
        assert errors[function.name] <= error_bound_lsb(function, format), errors
    return errors
