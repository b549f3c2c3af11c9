"""The Verilog follows the model through all that a supervisor does."""

import re

import numpy as np
import pytest

import accel
from accel.flows.bundle.target import Target
from accel.flows.verification.scoreboard import Scoreboard
from accel.flows.verification.simulators import open_bus
from accel.isa.codes import Flag
from accel.isa.sample import Sample
from sim.coverage import SUPERVISOR, design_bins, supervisor_bins
from tests.bundles import ADAPT, rewrite, tiny

BRISK = ADAPT | {
    "network.states": 1,
    "learning.critic_iterations": 1,
    "learning.actor_iterations": 1,
    "learning.actor_rate": 0.5,
    "learning.output_weight_range": 1.0,
    "deploy.usual_cost": 0.01,
    "deploy.alarm_cost": 0.5,
    "deploy.settle_steps": 1,
    "deploy.learn_steps": 8,
}
INSIDE, OUTSIDE = np.array([0.3]), np.array([1.5])
MOST_STEPS = 1000


def brisk(actions):
    """Return a target whose stages are cut to a few pairs of slots."""
    target = Target.of(tiny(BRISK | {"network.actions": actions}), seed=1)
    trim_learn_try = np.array([[2 * actions, 2, 3]])
    return target.starting_from({"stage_pairs": trim_learn_try, "too_few_wins": np.array([[1]])})


def story(board):
    """Yield the samples of a chip's life. Rewards are scripted from the model's side of a trial."""

    def word(name):
        (buffer,) = (each for each in board.model.kernel.stored() if each.name == name)
        return board.model.raw(buffer).item()

    def until(name, level, *, candidate=0.4, trusted=0.4):
        while bool(word(name)) != level if isinstance(level, bool) else word(name) < level:
            yield Sample(INSIDE, -(trusted if word("other_side") else candidate), 0)

    yield from (Sample(INSIDE, 0.0, Flag.FIRST), Sample(OUTSIDE, 0.0, 0), Sample(INSIDE, 0.0, 0))
    # A trim that is better; then learning that is worse; then a trim that leaves the envelope.
    yield from until("promotions", 1, candidate=0.1)
    yield from until("exploring", True)
    yield from (Sample(INSIDE, -0.4, 0), Sample(INSIDE, -0.4, Flag.FROZEN))
    yield from until("rollbacks", 1, trusted=0.1)
    yield from until("exploring", True)
    yield Sample(OUTSIDE, -0.4, 0)
    yield from until("promotions", 2, candidate=0.1)
    yield from until("awake", False, candidate=0.0, trusted=0.0)


@pytest.mark.parametrize("actions", [1, 2])
def test_it_follows_the_model_from_waking_to_rest(actions, cover):
    target, hit = brisk(actions), set()
    with open_bus(target.verilog(), target.top) as bus:
        board = Scoreboard(target, bus)
        before = board.driver.shown()
        for sample in story(board):
            counted = board.tally.measured.copy()
            board.step(sample)
            after = board.driver.shown()
            hit |= supervisor_bins(target, sample, before, after, board.tally.measured - counted)
            if after != before:
                board.check_memory()
            before = after
            assert board.tally.steps < MOST_STEPS
    assert len(hit) == len(SUPERVISOR), sorted(hit)
    assert (after["wakes"], after["promotions"], after["rollbacks"]) == (1, 2, 2)
    name = "actor_output_weights"
    assert (board.model.snapshot()[name] != target.words[name]).any(), "what it learnt was kept"
    cover(hit | design_bins(target, board.tally))


def test_the_worst_case_takes_the_cycles_that_cost_reports():
    design = tiny(ADAPT)
    result = accel.verify(design, steps=2, worst_case=True)
    assert result.passed and result.measured == result.predicted, str(result)
    assert result.cycles_measured == 2 * accel.cost(design, compare=False).worst.cycles


def test_a_fault_that_only_learning_meets_fails_a_quiet_bundle(tmp_path):
    quiet = tiny(BRISK | {"deploy.usual_cost": 2.0})
    verilog = accel.generate(quiet, tmp_path / "ip").verilog
    # It undoes small changes alone, so the image still loads, and whole copies still work.
    word = "core_unit.lane_0_unit.weight_memory.words[0]"
    fault = f"""always @(posedge core_unit.busy) begin
          kept = {word};
          @(negedge core_unit.busy) if ({word}[15:11] == kept[15:11] && {word}) {word} = kept;
        end"""
    text = re.sub(
        r"(?s)(module accel_top .*?)endmodule",
        rf"\1reg [15:0] kept;\n{fault}\nendmodule",
        verilog.read_text(),
    )
    rewrite(verilog, text)
    failure = accel.verify(verilog.parent, steps=3, output=tmp_path).failure
    assert str(failure).startswith("in a forced step: actor_hidden_weights[0, 0]")
    assert failure.waveform.stat().st_size > 1000
