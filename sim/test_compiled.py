"""The compiled simulator, on logic other than the accelerator's."""

from random import Random

import pytest
from amaranth.sim import Simulator

import accel
from accel.flows.verification import run
from accel.flows.verification.builds import CompileError, SimulationError
from accel.flows.verification.compiled.bus import _clock
from accel.flows.verification.compiled.machine import Machine
from accel.hw.emit.modules import write_modules
from tests.bundles import tiny
from tests.test_emit import random_logic

ODD = """
module odd (input clk, input [7:0] a, b, input signed [69:0] wide, output [7:0] quotient, row,
            output reg [7:0] held, output [69:0] left, right, output [31:0] unknown, nothing);
  reg [7:0] words [2:6];
  assign quotient = a / (b | 8'd1), left = wide << a, right = wide >>> a, row = words[b[2:0]];
  assign unknown = 32'hx;
  always @(posedge clk) begin
    words[a[2:0]][3:0] <= b[7:4];
    if (a[7]) words[a[2:0]][7:4] <= b[3:0];
  end
  always @(posedge clk or posedge a[6]) if (a[6]) held <= 8'd9; else if (b[0]) held <= b;
endmodule
"""


def tick(machine, **inputs):
    for name, value in inputs.items():
        machine.set(name, value)
    _clock(machine.address, state := machine.state.view("i8"), 1, state[:0])
    return {name: machine.get(name) for name in machine.outputs}


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(first, marks=pytest.mark.regress) for first in range(4, 60, 4))]
)
def test_random_logic_runs_as_in_amaranths_simulator(first):
    seeds = range(first, first + 4)
    machine = Machine(write_modules(random_logic(seeds), "random"), "random_top")
    top, random = random_logic(seeds), Random(first)

    async def bench(sim):
        for _ in range(200):
            sim.set(top.inputs, inputs := random.getrandbits(20))
            assert tick(machine, inputs=inputs) == {"outputs": sim.get(top.outputs)}
            await sim.tick()

    simulator = Simulator(top)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()


@pytest.mark.regress
def test_verilog_that_accel_does_not_write():
    machine, random, words, held = Machine(ODD, "odd"), Random(0), [0] * 8, 9
    for cycle in range(500):
        a, b, wide = (
            random.getrandbits(8) | 64 * (not cycle),
            random.getrandbits(8),
            random.getrandbits(70),
        )
        pins, held = tick(machine, a=a, b=b, wide=wide), 9 if a & 64 else held
        signed = wide - (wide >> 69 << 70)
        assert (pins["left"], pins["right"]) == ((wide << a) % 2**70, (signed >> a) % 2**70)
        assert (pins["quotient"], pins["held"]) == (a // (b | 1), held)
        assert pins["row"] == words[b % 8] or b % 8 not in range(2, 7)
        words[a % 8] = (b << 4 if a & 128 else words[a % 8]) & 0xF0 | b >> 4
        held = b if b & 1 and not a & 64 else held
    assert 0 not in (pins["unknown"], pins["nothing"])


@pytest.mark.regress
@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("reg r; always @(negedge clk) r <= a; assign y = r;", CompileError, "use --sim icarus"),
        ("assign y = a ^ !y;", SimulationError, "combinational loop"),
        ("assign y = ;", CompileError, "syntax error"),
    ],
)
def test_what_it_cannot_run_is_refused(body, error, message):
    with pytest.raises(error, match=message):
        Machine(f"module top (input clk, a, output y); {body} endmodule", "top")


def test_a_large_design_takes_it_by_default(monkeypatch):
    monkeypatch.setattr(run, "_ICARUS_CYCLES", 100)
    result = accel.verify(tiny())
    assert result.passed and result.simulator == "compiled", str(result)
