"""The loop with no processor, on the Verilog: on a board's pins, and holding the maglev."""

import subprocess

import numpy as np
import pytest

from accel.flows.bundle.target import Target
from accel.flows.synthesis.boards import BOARDS, BoardTop
from accel.support.tools import require_tool
from bench import own_loop
from tests.loops import ModelLoop, tiny_loop

# The sensors show `steady` for long enough to be taken, and then another value in every cycle.
BENCH = """
module bench;
    reg clk = 0, enable_n = 1;
    reg [19:0] sensor = {steady};
    wire [7:0] actuator;
    wire valid;
    accel_board board (.clk(clk), .rx(1'b1), .enable_n(enable_n), .sensor(sensor),
                       .actuator(actuator), .actuator_valid(valid));
    always #1 clk = !clk;
    initial begin
        repeat (600) @(negedge clk);
        $display("%0d", actuator);
        enable_n = 0;
        repeat (2) begin
            @(negedge clk) while (!valid) @(negedge clk) sensor = sensor + 20'h20481;
            $display("%0d", actuator);
        end
        enable_n = 1;
        repeat (6) @(negedge clk);
        $display("%0d", actuator);
        $finish(0);
    end
endmodule
"""


def test_a_boards_pins_run_the_loop_on_steady_counts_only(tmp_path):
    target = Target.of(tiny_loop({"hardware.lanes": 1, "interface.standalone": True}))
    chip, levels = ModelLoop(target.shipment()), np.array([700, 200])
    sources = {
        "bench.v": BENCH.format(steady=chip.sensors.to_pins(levels)),
        "board.v": BoardTop(BOARDS["ulx3s-85f"], target.build).files["accel_board.v"],
        "top.v": target.verilog(),
    }
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    icarus = require_tool("icarus")
    for command in ([icarus.program("iverilog"), *sources], [icarus.program("vvp"), "a.out"]):
        run = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True, timeout=300)
    rest = chip.map["rest_levels"]
    acted = [chip.step(levels, first).item() for first in (True, False)]
    assert list(map(int, run.stdout.split())) == rest + acted + rest
    assert rest[0] not in acted


@pytest.mark.regress
def test_the_verilog_alone_holds_the_maglev_and_adapts_to_a_heavier_ball(tmp_path):
    design, steps = own_loop.designed(tmp_path), (500, 12_000, 1000)
    adapting = own_loop.hold(own_loop.on_rtl(own_loop.shipped(design, 0, "adapt")), 0, steps)
    frozen = own_loop.hold(own_loop.on_model(own_loop.shipped(design, 0, "frozen")), 0, steps)
    assert adapting.falls == 0 and adapting.cost_before == frozen.cost_before < 0.01
    assert adapting.cost_after < frozen.cost_after / 2
