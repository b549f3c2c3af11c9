"""The scheduler's safety, and the cycle counts that it is meant to reach."""

from dataclasses import replace
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accel.algorithms.adhdp.settings import SCHEDULES
from accel.compiler import compile_kernel, size_machine
from accel.design import load_design, with_settings
from accel.flows.programs import compile_design, compile_to_cost
from accel.isa.codes import Condition, Flag, Index, Op, Space, ends_in_lane
from accel.isa.datapath import BRANCH_CYCLES
from accel.isa.format import Format
from accel.kernels import Builder
from accel.kernels.ir import NOTHING
from accel.model import Model
from accel.support.errors import AccelError
from sim.random_programs import random_program
from sim.scenarios import workbench
from tests.strategies import designs, examples, shape

quick = settings(max_examples=examples(60), deadline=None, derandomize=True)


def worst(program):
    return program.counts(program.worst_path)


def beats(fields):
    """Yield each beat's reads and writes, as the sequencer unrolls an instruction."""
    op, rows, columns = fields["op"], fields["last_row"] + 1, fields["last_column"] + 1
    cells = [(row, column) for column in range(columns) for row in range(rows)]
    for member in range(fields["last_member"] + 1):
        for row, column in sorted(cells) if op == Op.MATVEC else cells:
            offsets = dict(zip(Index, (0, row, column, column * rows + row), strict=True))
            spaced = offsets | {Index.MATRIX: (row + column) * fields["spacing"]}
            a, b, c, result = (
                (space, address + member * step + (spaced if space >= Space.SCALAR else offsets)[i])
                for space, i, address, step in (fields[x].values() for x in (*"abc", "result"))
            )
            kept = (Space.VECTOR if op == Op.DOT else Space.SUM, fields["keep_address"] + row)
            last = {Op.MAP: True, Op.MATVEC: column == columns - 1}.get(op, row == rows - 1)
            writes = [result] * (last and result[0] != Space.NONE)
            writes += [kept] * (fields["keep"] and (last or op == Op.DOT))
            yield [a, b, c], writes


def early_reads(program, rng):
    """Walk the program, branching at random; return what is read or written too soon."""
    ready, scalar_writes, faults = {}, set(), []
    address = now = 0
    while (fields := program.fields(address))["op"] != Op.HALT:
        for reads, writes in beats(fields):
            faults += [place for place in reads if ready.get(place, 0) > now]
            for place in writes:
                function = fields["function"] * (place[0] == fields["result"]["space"])
                in_lane = ends_in_lane(fields["op"], fields["function"], fields["emit"])
                cycles = program.machine.latency_cycles(place[0], function, in_lane=in_lane)
                ready[place] = now + cycles
                if place[0] == Space.SCALAR:
                    faults += [place] * (ready[place] in scalar_writes)
                    scalar_writes.add(ready[place])
            now += 1
        if fields["op"] == Op.BRANCH and rng.random() < 0.15:
            address, now = fields["target"], now - 1 + BRANCH_CYCLES
            continue
        now += fields["wait"]
        address = fields["target"] if fields["repeat"] and rng.random() < 0.55 else address + 1
    return faults


@quick
@given(designs)
def test_no_path_reads_a_value_before_it_is_written(design):
    program, rng = compile_design(design), np.random.default_rng(0)
    assert [early_reads(program, rng) for _ in range(5)] == [[]] * 5


@pytest.fixture(scope="module")
def nested_programs():
    hosts = workbench(3, 12), workbench(9, 24, loops=8, loop_levels=4)
    return [random_program(hosts[seed % 2], seed) for seed in range(60)]


def test_nested_loops_and_conditions_read_nothing_early(nested_programs):
    rng = np.random.default_rng(0)
    for target in nested_programs:
        assert [early_reads(target.program, rng) for _ in range(4)] == [[]] * 4


def test_the_bounds_hold_for_nested_loops_at_any_caps(nested_programs):
    rng = np.random.default_rng(0)
    for target in nested_programs:
        loops = {name: int(rng.integers(5)) for name in target.program.kernel.loops}
        program = replace(target.program, kernel=replace(target.program.kernel, loops=loops))
        terms = target.program.cycle_terms.items()
        bound = sum(cycles * prod(max(loops[name], 1) for name in nest) for nest, cycles in terms)
        model = Model(program.kernel)
        model.restore(target.words)
        for flags in range(8):
            model.step(rng.uniform(-1, 1, 2), 0, flags)
            cycles = program.counts(model.take_activity()[0])["cycles"]
            assert cycles <= worst(program)["cycles"] <= bound


def test_a_path_is_the_models_when_no_comparison_branches(nested_programs):
    never = {"condition": Condition.OUTSIDE, "a": NOTHING, "b": NOTHING, "c": NOTHING}
    for target in nested_programs:
        kernel = target.program.kernel
        operations = tuple(
            replace(each, **never) if each.op == Op.BRANCH and each.condition.tests_data else each
            for each in kernel.operations
        )
        model, cycles = Model(replace(kernel, operations=operations)), []
        for flags in range(8):
            model.step([0.0, 0.0], 0, flags)
            path = model.take_activity()[0]
            np.testing.assert_array_equal(path, target.program.path(flags))
            cycles.append(target.program.counts(path)["cycles"])
        assert max(cycles) == worst(target.program)["cycles"]


def compiled(k, action, lanes=8):
    ports = {"state": k.state("state", 0.0), "reward": k.state("reward", 0.0)}
    kernel = k.finish(**ports, value=action, action=action, rest_action=[0.0])
    return compile_kernel(kernel, size_machine(kernel, [], lanes, {}))


def test_nested_loops_multiply_and_a_build_has_only_the_levels_it_needs():
    k = Builder(Format(24, 18), {"outer": 3, "inner": 4, "unused": 9})
    total, stop = k.map(k.scalars("total"), 0), k.setting("stop", 10.0, 20.0)
    with k.loop("outer"), k.loop("inner"):
        k.map(total, 1, 1, total)
        with k.when(Flag.TERMINAL):
            k.leave_within(total, stop)
    program = compiled(k, k.map(k.scalars("action"), total, emit=True))
    assert (program.machine.loops, program.machine.loop_levels) == (3, 2)
    assert program.worst_flags == Flag.TERMINAL
    assert [worst(program)[f"{name}_iterations"] for name in k._loops] == [3, 12, 0]
    model = Model(program.kernel)
    assert [model.step([0.0], flags=flags)[0] for flags in (0, Flag.TERMINAL, 0)] == [12, 10, 12]

    k = Builder(Format(24, 18))
    assert compiled(k, k.map(k.scalars("action"), 0, emit=True)).machine.loop_levels == 0


def test_an_instruction_may_be_longer_than_the_working_memories():
    k = Builder(Format(24, 18))
    action = k.dot(k.scalars("action"), k.weights("long", 100, 1, 0.1), 1, emit=True)
    program = compiled(k, action, lanes=1)
    assert program.fields(0)["last_row"] == 99 < 1 << program.machine.count_bits


def test_the_hazard_check_sees_a_missing_wait():
    program, rng = compile_design(shape("small")), np.random.default_rng(1)
    program.waits[np.flatnonzero(program.waits)[0]] -= 1
    assert early_reads(program, rng)


@quick
@given(designs, st.integers(0, 99))
def test_no_step_outlasts_the_worst_case(design, seed):
    program, rng = compile_design(design), np.random.default_rng(seed)
    model = Model(program.kernel, seed)
    for flags in [*range(8), 0, 0, 0]:
        model.step(rng.uniform(-1, 1, design.network.states), rng.uniform(-1, 0), flags)
        assert program.counts(model.take_activity()[0])["cycles"] <= worst(program)["cycles"]


@quick
@given(designs)
def test_the_worst_case_model_takes_the_longest_path(design):
    program = compile_design(design)
    model = Model(program.kernel, worst_case=True)
    model.step(np.full(design.network.states, 0.5))
    np.testing.assert_array_equal(model.take_activity()[0], program.path())


@quick
@given(designs)
def test_one_machine_holds_every_schedule(design):
    design = with_settings(design, {"hardware.lean": False})
    for program in compile_to_cost(design, SCHEDULES).values():
        machine = program.machine
        assert machine == compile_design(design).machine
        assert len(program.instructions) <= machine.program_words
        for buffer in program.kernel.buffers:
            assert program.locate(buffer)[0].max() < machine.depth(buffer.space)


@pytest.mark.parametrize(
    ("name", "most"), [("small", 2400), ("medium", 3000), ("large", 15_377), ("huge", 106_023)]
)
def test_hoisted_meets_its_cycle_budget(name, most):
    assert worst(compile_design(shape(name)))["cycles"] <= most


def test_the_default_design_meets_its_cycle_budget():
    assert worst(compile_design(load_design("cartpole")))["cycles"] <= 220


@pytest.mark.parametrize("name", ["large", "huge"])
def test_conventional_keeps_the_multipliers_busy(name):
    counts = worst(compile_to_cost(shape(name), SCHEDULES)["conventional"])
    assert counts["mac"] + counts["mul"] >= 0.8 * 8 * counts["cycles"]


@pytest.mark.parametrize("name", ["small", "medium", "large", "huge"])
@pytest.mark.parametrize("form", ["classic", "semi-gradient"])
def test_virtual_updates_cost_nothing_when_loops_are_skipped(name, form):
    keys = {"learning__objective": "target", "learning__critic_threshold": 1e-4}
    programs = compile_to_cost(shape(name, learning__form=form, **keys), SCHEDULES)
    cycles = [each.counts(each.path(0, (0, 0)))["cycles"] for each in programs.values()]
    assert max(cycles) <= 1.02 * cycles[0]


def test_a_hoisted_iteration_does_not_depend_on_the_states():
    def per_iteration(states):
        program = compile_design(shape("large", network__states=states))
        more, fewer = (program.counts(program.path(0, (laps, laps))) for laps in (3, 2))
        return {name: more[name] - fewer[name] for name in more}

    assert per_iteration(4) == per_iteration(32) == per_iteration(500)


def test_four_times_the_lanes_is_nearly_four_times_as_fast():
    eight, many = (worst(compile_design(shape("huge", hardware__lanes=n))) for n in (8, 32))
    assert eight["cycles"] >= 3.5 * many["cycles"]


def test_the_default_form_acts_before_it_learns():
    program = compile_design(shape("small", learning__form="semi-gradient"))
    assert worst(program)["action_latency_cycles"] <= 60


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"hardware__weight_rows": 2}, "weight_rows is 2, but this design needs 12"),
        ({"network__states": 4000, "network__critic_hidden": 4000}, "the limit is 4,000,000"),
        ({"network__states": 600, "hardware__word_bits": 28}, "lower hardware.word_bits"),
        ({"learning__critic_rate": 40.0}, "Q6.18 words end at"),
    ],
)
def test_what_cannot_be_built_is_refused(keys, message):
    with pytest.raises(AccelError, match=message):
        compile_design(shape("small", **keys))
