"""Counts, formulas, the cycle profile, budgets and the energy model."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel.cli import main
from accel.design import with_settings
from accel.flows.costing import EnergyModel, EnergyTable, load_table
from accel.flows.costing.formulas import iteration_formulas
from accel.flows.costing.structure import instruction_bits
from accel.flows.costing.table import TABLES, scale
from accel.flows.programs import compile_design
from accel.isa.instruction import instruction_layout
from accel.kernels.ir import Role
from accel.support.sheet import shown
from tests.strategies import designs, examples, shape

quick = settings(max_examples=examples(60), deadline=None, derandomize=True, database=None)


def run(*arguments):
    return CliRunner().invoke(main, ["cost", *arguments])


@quick
@given(designs)
def test_formulas_give_the_counts(design):
    cost = accel.cost(design)
    for step in cost.schedules.values():
        assert set(step.iterations) == {"critic", "actor"}
        for loop, lap in step.iterations.items():
            for name, formula in iteration_formulas(lap).items():
                assert formula.value(cost.symbols) == lap.counts[name], (loop, name)


def test_formulas_hold_for_other_sizes_than_those_they_came_from():
    def cost(states, actions, actor, critic):
        sizes = {"states": states, "actions": actions, "actor_hidden": actor}
        keys = {f"network__{key}": size for key, size in sizes.items()}
        return accel.cost(shape("small", network__critic_hidden=critic, **keys))

    # Equal sizes must not be mistaken for each other.
    equal, other = cost(4, 2, 6, 6), cost(9, 2, 5, 13)
    assert other.symbols == {"p": 11, "q": 9, "m": 2, "Ha": 5, "Hc": 13}
    for schedule, step in equal.schedules.items():
        for loop, lap in step.iterations.items():
            counts = other.schedules[schedule].iterations[loop].counts
            for name, formula in iteration_formulas(lap).items():
                assert formula.value(other.symbols) == counts[name]
    critic = equal.schedules["conventional"].iterations["critic"]
    assert str(iteration_formulas(critic)["mac"]) == "2 p Hc + 3 Hc"


def test_only_hoisted_iterations_are_free_of_the_inputs():
    found = run("cartpole", "--json")
    for schedule, step in json.loads(found.stdout)["schedules"].items():
        macs = [lap["formulas"]["mac"].split() for lap in step["per_iteration"].values()]
        assert any({"p", "q"} & set(words) for words in macs) == (schedule != "hoisted")


@quick
@given(designs, st.sampled_from(["45nm", "7nm"]), st.tuples(st.integers(0, 8), st.integers(0, 8)))
def test_parts_sum_to_totals_and_none_is_negative(design, table, iterations):
    design = with_settings(design, {"energy.table": table, "budget.period_us": 30.0})
    for worst in accel.cost(design).schedules.values():
        shorter = worst.along(worst.program.path(iterations=iterations))
        assert shorter.cycles <= worst.cycles
        for step in (worst, shorter):
            phases = [phase.totals() for phase in step.phases.values()]
            for key, total in step.totals().items():
                assert sum(phase[key] for phase in phases) == pytest.approx(total)
            assert sum(step.profile_cycles.values()) == pytest.approx(step.cycles)
            power = step.power
            assert power.total_mw == pytest.approx(power.dynamic_mw + power.static_mw)
            assert 1e3 * power.dynamic_mw * power.period_us == pytest.approx(step.energy_pj)
            for figures in (*phases, step.profile_cycles, step.energy.parts_pj, vars(power)):
                assert min(figures.values()) >= -1e-9
            assert 0 < step.utilisation <= 1


@quick
@given(designs)
def test_every_weight_is_read(design):
    for step in accel.cost(design).schedules.values():
        weights = step.program.kernel.stored(Role.WEIGHT)
        count = sum(buffer.length * buffer.columns for buffer in weights)
        assert step.phases["forward"].counts["weight_reads"] >= count


def test_padding_is_apart_from_useful_work():
    exact, ragged = (accel.cost(shape("medium", hardware__lanes=n)).worst for n in (4, 8))
    assert exact.padding_slots == 0 < ragged.padding_slots
    assert exact.counts["mac"] == ragged.counts["mac"]
    # 20 units fill three rows of 8 lanes but for 4.
    lap = ragged.iterations["critic"]
    assert lap.padding_slots == 4 * 5


def leaves(values, path=()):
    for key, value in values.items():
        if isinstance(value, dict):
            yield from leaves(value, (*path, key))
        elif not isinstance(value, str) and key != "format":
            yield *path, key


@pytest.mark.parametrize("path", list(leaves(load_table().model_dump())), ids=".".join)
def test_every_coefficient_moves_the_result(path):
    step = accel.cost(shape("huge"), compare=False).worst
    # Large enough for the table's last point to matter.
    machine = replace(step.program.machine, weight_rows=1 << 16)
    values = entry = load_table().model_dump()
    for key in path[:-1]:
        entry = entry[key]
    entry[path[-1]] = entry[path[-1]] + 1 if path[-1] == "access_bits" else entry[path[-1]] * 1.1
    if path[-2:] == ("activation_pj", "48"):
        machine = accel.cost(shape("huge", hardware__word_bits=26)).worst.program.machine
    before, after = (EnergyModel(t, machine) for t in (load_table(), EnergyTable(**values)))
    assert (before.energy(step.counts), before.static_mw) != (
        after.energy(step.counts),
        after.static_mw,
    )


@settings(quick, max_examples=8)
@given(designs, st.integers(1, 20), st.integers(0, 3), st.booleans())
def test_a_cost_that_reuses_a_neighbours_work_is_that_of_a_fresh_compile(design, lanes, cap, lean):
    neighbours = [
        {},
        {"hardware.lanes": lanes},
        {"network.actor_hidden": 1 + lanes},
        {"network.actor_hidden": 2 + lanes},
        {"hardware.lanes": lanes, "hardware.lean": lean, "hardware.weight_rows": 4096},
        {"hardware.word_bits": 25, "hardware.frac_bits": 19, "learning.actor_iterations": cap},
    ]
    for keys in neighbours:
        point = with_settings(design, keys)
        reused, fresh = accel.cost(point, compare=False).worst.program, compile_design(point)
        assert (reused.machine, reused.instructions) == (fresh.machine, fresh.instructions)
        assert (reused.kernel.format, reused.kernel.caps) == (
            fresh.kernel.format,
            fresh.kernel.caps,
        )


def test_energy_scales_with_width_and_size():
    table = load_table()
    assert scale(table.logic.multiply_pj, 32) == pytest.approx(3.1)
    assert scale(table.logic.multiply_pj, 16) == pytest.approx((0.2 * 3.1) ** 0.5)
    assert scale(table.memory.access_pj, 2048) == pytest.approx(5)
    assert scale(table.memory.access_pj, 1 << 20) == pytest.approx(100)
    step = accel.cost(shape("medium", hardware__word_bits=16, hardware__frac_bits=12)).worst
    products = step.counts["mac"] + step.counts["mul"]
    assert step.energy.parts_pj["multipliers"] == pytest.approx(products * (0.2 * 3.1) ** 0.5)


@settings(quick, max_examples=examples(10))
@given(designs)
def test_the_instruction_width_is_the_hardwares(design):
    machine = accel.cost(design, compare=False).worst.program.machine
    assert instruction_bits(machine) == instruction_layout(machine).size


@pytest.mark.parametrize("states", [1, 2, 4, 32])
@pytest.mark.parametrize("form", ["classic", "semi-gradient"])
def test_break_even_is_the_first_iteration_count_that_pays(states, form):
    cost = accel.cost(shape("small", network__states=states, learning__form=form))

    def figure(schedule, laps, key):
        step = cost.schedules[schedule]
        return getattr(step.along(step.program.path(iterations=(laps, laps))), key)

    for schedule, firsts in cost.break_even.items():
        for key, first in firsts.items():
            pays = [
                n for n in range(1, 51) if figure(schedule, n, key) < figure("conventional", n, key)
            ]
            if first is None:
                assert 50 not in pays
            else:
                assert pays == list(range(first, 51))


def test_a_real_run_costs_less_than_the_worst_case_when_loops_end_early():
    design = accel.load_design(
        "cartpole-classic", {"training.steps": 1000, "training.score_episodes": 2}
    )
    cost = accel.cost(design, run=True)
    for name, real in cost.real.items():
        assert 0 < real.counts["critic_iterations"] < design.learning.critic_iterations
        assert 0 < real.energy_pj < cost.schedules[name].energy_pj


def test_the_rtls_counters_give_the_models_energy():
    caps = {"learning__critic_iterations": 4, "learning__actor_iterations": 3}
    design = shape("small", hardware__lean=False, **caps)
    model, verification = accel.cost(design).worst.model, accel.verify(design, steps=3)
    assert model.energy(verification.measured) == model.energy(verification.predicted)
    assert min(model.energy(verification.measured).parts_pj.values()) > 0


@pytest.mark.parametrize(
    ("setting", "status"),
    [("period_us=1e6", 0), ("period_us=0.1", 1), ("power_mw=1e3", 0), ("power_mw=0.001", 1)],
)
def test_a_missed_budget_exits_1(setting, status):
    found = run("--set", f"budget.{setting}")
    assert found.exit_code == status
    assert (f"MISSED budget.{setting.split('=')[0]}" in found.stdout) == bool(status)


def test_the_idle_clock_counts_only_on_request():
    design = shape("small", budget__period_us=1e4)
    stopped = accel.cost(design).worst.power
    running = accel.cost(with_settings(design, {"energy.idle_clock": True})).worst.power
    assert running.total_mw == pytest.approx(stopped.total_mw + stopped.idle_clock_mw)
    assert stopped.idle_clock_mw > stopped.dynamic_mw


def test_the_answer_is_short_and_comes_first():
    keys = ["training.steps=500", "training.score_episodes=1", "budget.power_mw=1e-6"]
    options = ["--run", *(f"--set={key}" for key in [*keys, "budget.period_us=0.1"])]
    answer, full = run(*options).stdout, run(*options, "--full").stdout
    assert len(answer.splitlines()) <= 40 and max(map(len, answer.splitlines())) <= 100
    assert full.startswith(answer) and "Where the cycles go" in full.removeprefix(answer)
    cycles = [step.cycles for step in accel.cost().schedules.values()]
    row = next(line for line in answer.splitlines() if "cycles" in line).split()[1:]
    assert row == [*map(shown, cycles), *(shown(cycles[0] / each) for each in cycles[1:])]


@pytest.mark.parametrize(
    ("keys", "period_us"),
    [
        ({}, 20_000),
        ({"plant.options.period_s": 0.001}, 1000),
        ({"energy.period_us": 300.0}, 300),
        ({"energy.period_us": 300.0, "budget.period_us": 400.0}, 400),
        ({"plant.name": "m.fmu", "plant.model.period_s": 0.25}, 250_000),
        ({"plant.options.period_s": "soon"}, None),
        ({"plant.name": "linear"}, None),
    ],
)
def test_power_is_for_the_plants_period(keys, period_us):
    step = accel.cost(with_settings(accel.load_design(), keys), compare=False).worst
    assert step.power.period_us == (period_us or step.time_us)
    assert step.power.dynamic_mw == pytest.approx(step.energy_pj / step.power.period_us / 1e3)


def test_prediction_has_one_column_and_no_formulas():
    text = run("gridworld", "--run", "--full").stdout
    assert "prediction" in text and "grid world" in text
    assert "hoisted" not in text and "iteration" not in text


def test_the_worst_case_imports_nothing_slow():
    script = (
        "import sys; from accel.cli import main; main(['cost'], standalone_mode=False);"
        "sys.exit(', '.join({'amaranth', 'numba', 'scipy', 'gymnasium'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


@pytest.fixture
def with_table(tmp_path):
    def cost_with(old, new):
        text = (TABLES / "45nm.toml").read_text()
        assert old in text
        (tmp_path / "mine.toml").write_text(text.replace(old, new))
        (tmp_path / "design.toml").write_text('[energy]\ntable = "mine.toml"')
        return accel.cost(tmp_path / "design.toml")

    return cost_with


def test_a_users_table_is_found_beside_the_design(with_table):
    same = with_table("8 = 0.2, 32 = 3.1", "32 = 3.1, 8 = 0.2").worst.energy.parts_pj
    doubled = with_table("8 = 0.2, 32 = 3.1", "8 = 0.4, 32 = 6.2").worst.energy.parts_pj
    assert doubled == pytest.approx(same | {"multipliers": 2 * same["multipliers"]})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("beat_pj", "beats_pj", "logic.beat_pj"),
        ("0.24", "-0.24", "logic.beat_pj should be greater"),
        ("0.24", "nan", "logic.beat_pj"),
        ("8 = 0.2, 32 = 3.1", "8 = 0.2", "two sizes"),
        ("8 = 0.2, 32 = 3.1", "8 = 3.1, 32 = 0.2", "must not fall"),
        ("8192 =", "8KB =", "each key is a size"),
        ("8 = 0.2, 32 = 3.1", "8 = 1e-300, 9 = 1e9", "faster than"),
        ("format = 1", "format = 2", "format"),
        ("source = ", "# ", "not valid TOML"),
    ],
)
def test_a_bad_table_gets_one_clear_error(with_table, old, new, message):
    with pytest.raises(accel.AccelError, match=message):
        with_table(old, new)


def test_an_unknown_table_lists_the_built_in_ones():
    found = run("--set", "energy.table=40nm")
    assert found.exit_code == 2 and "45nm, 7nm" in found.stderr
