"""The grid, the Pareto front, and the choice under a budget."""

import csv
import json
from dataclasses import replace
from operator import itemgetter
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel.cli import main
from accel.flows.exploration import sweep
from accel.flows.exploration.choice import choose, default_min_score, judge_learning
from accel.flows.exploration.grid import grid, read_variations
from accel.flows.exploration.points import Point, pareto_front
from accel.flows.exploration.trials import Score
from accel.flows.synthesis import flow
from accel.flows.synthesis.chips import Resources
from accel.flows.verification import run as verification
from accel.flows.verification.result import Failure, Verification
from accel.training.verdict import Verdict

SHAPE, LANES = "designs/medium.toml", "hardware.lanes=1,2,4,8"


def shape(**budget):
    return accel.load_design(SHAPE, {f"budget.{key}": value for key, value in budget.items()})


def scored(point, score, untrained=0.0, learnt=True):
    verdict = Verdict.MEETS if learnt else Verdict.NOT_LEARNT
    run = Score(seed=0, score=score, untrained_score=untrained, verdict=verdict, diagnosis=["why"])
    return replace(point, runs=[run])


@pytest.fixture(scope="module")
def by_lanes():
    return {p.settings["hardware.lanes"]: p for p in accel.explore(SHAPE, LANES).points}


@pytest.fixture
def tools(monkeypatch):
    """Stands in for placing, routing and simulating; `make tutorial` runs the real ones."""

    class Tools:
        fmax_mhz, failure = 60.0, None

        def __init__(self):
            self.routed = []

        def synth(self, design):
            self.routed.append(design.hardware.lanes)
            cycles, budget = accel.cost(design, compare=False).worst.cycles, design.budget
            step_us = cycles / self.fmax_mhz
            return flow.Synthesis(
                target=budget.target,
                **accel.estimate(design)._asdict(),
                capacity={},
                fits=True,
                cycles=cycles,
                fmax_mhz=self.fmax_mhz,
                step_us=step_us,
                problems=["too slow"] * (step_us > (budget.period_us or step_us)),
                logs="",
            )

        def verify(self, design):
            run = {"design": "", "simulator": "", "source": "", "seed": 0, "worst_case": False}
            counts = {"predicted": {}, "measured": {}, "loops": {}}
            return Verification(**run, **counts, steps=1, values_compared=1, failure=self.failure)

    fake = Tools()
    monkeypatch.setattr(flow, "synth", fake.synth)
    monkeypatch.setattr(verification, "verify", fake.verify)
    monkeypatch.setattr(sweep, "require_tool", lambda name: None)
    return fake


@pytest.mark.parametrize(
    "text, values",
    [
        ("k=1, 2,2,", [1, 2]),
        (" k = virtual,hoisted", ["virtual", "hoisted"]),
        ("k=[],[32],[64,64]", [[], [32], [64, 64]]),
        ("k=1e-3,true,45nm", [0.001, True, "45nm"]),
        ('k="a,b"', ["a,b"]),
    ],
)
def test_values_as_typed(text, values):
    assert read_variations([text]) == [[{"k": value} for value in values]]


@pytest.mark.parametrize(
    "vary, message",
    [
        (["hardware.lanes"], "section.key=a,b,c"),
        (["hardware.lanes="], "no values"),
        (["hardware.lanes=1", "hardware.lanes=2"], "twice"),
        (["hardware.lane=1,2"], "did you mean hardware.lanes"),
        (["budget.target=ecp5-26k"], "ecp5-25k"),
        ({"hardware.lanes": 4}, "list of values"),
        ({"a": range(200), "b": range(200)}, "40,000 points"),
        (["plant.name=absent.py:Plant"], "does not exist"),
    ],
)
def test_bad_variations(vary, message):
    with pytest.raises(accel.AccelError, match=message):
        accel.explore(SHAPE, vary)


def test_tied_keys_step_together():
    axes = read_variations(["a,b=1,2,1", "c=x,y", "d=7,7,8"], tie="d, a")
    assert [tuple(each.values()) for each in grid(accel.load_design(), axes)] == [
        (n, n, d, c) for n, d in [(1, 7), (2, 7), (1, 8)] for c in "xy"
    ]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"tie": "hardware.lanes,hardware.word_bits"}, "word_bits is tied, but not varied"),
        ({"tie": "hardware.lanes,network.states"}, "lanes has 4, network.states has 2"),
        ({"plot": "cylces"}, "did you mean cycles"),
        ({"plot": "cycles", "against": "bits"}, "one of hardware.lanes, network.states"),
        ({"plot": "score"}, "no score"),
        ({"plot": "cycles", "output": None}, "needs a folder"),
        ({"normalise": True}, "give --plot"),
        ({"plot": "mac", "vary": {"hardware.lanes": [1], "network.states": range(1, 26)}}, "to 24"),
        ({"plot": "mac", "normalise": True, "design": "gridworld", "vary": LANES}, "one schedule"),
    ],
)
def test_a_bad_tie_or_plot_is_refused_before_any_work(tmp_path, options, message):
    given = {"design": SHAPE, "vary": [LANES, "network.states=2,4"], "output": tmp_path / "out"}
    with pytest.raises(accel.AccelError, match=message):
        accel.explore(**given | options)
    assert not (tmp_path / "out").exists()


def test_a_plot_is_normalised_to_conventional_at_each_point(tmp_path):
    keys = ["network.actor_hidden", "network.critic_hidden"]
    arguments = ["--vary=learning.schedule=virtual,hoisted", f"--vary={','.join(keys)}=32,8"]
    arguments += ["--plot=energy", "--against=critic_hidden", "--normalise", "--no-train"]
    run = CliRunner().invoke(main, ["explore", *arguments, "-o", str(tmp_path), "--json"])
    data = json.loads(run.stdout)
    assert data["tied"] == [keys] and not data["trainings_run"] and not data["best"]
    words = "".join(ElementTree.parse(*data["plot_files"]).getroot().itertext())
    assert "actor_hidden = critic_hidden" in words and "energy / conventional's" in words
    with (tmp_path / "plot-energy-normalised.csv").open(encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    assert len(rows) == 4
    for schedule, hidden, share, *_ in rows:
        sized = dict.fromkeys(keys, int(hidden))
        own, first = (
            accel.cost(accel.load_design("cartpole", sized | {"learning.schedule": each})).shipped
            for each in (schedule, "conventional")
        )
        assert float(share) == own.energy_pj / first.energy_pj


def test_a_pinned_fraction_gives_way_to_the_word():
    result = accel.explore(SHAPE, {"hardware.word_bits": np.array([8, 16, 24])})
    assert [point.format for point in result.points] == ["Q6.10", "Q6.18"]
    [too_coarse] = result.failed
    assert too_coarse.settings["hardware.frac_bits"] == 3 and "Q5.3" in too_coarse.error
    words = [[{"hardware.word_bits": 16}]]
    assert grid(accel.load_design(), words) == [{"hardware.word_bits": 16}]
    [both] = grid(shape(), [*words, [{"hardware.frac_bits": 12}]])
    assert both["hardware.frac_bits"] == 12


def test_a_point_has_the_figures_of_cost_and_train():
    design = accel.load_design("cartpole", {"training.steps": 2000, "training.score_episodes": 5})
    result = accel.explore(design, "learning.schedule=conventional,virtual", seeds=3, jobs=1)
    for point in result.points:
        step = accel.cost(point.design).shipped
        assert (point.time_us, point.energy_pj) == (step.time_us, step.energy_pj)
        assert (point.mac, point.mul, point.add) == itemgetter("mac", "mul", "add")(step.counts)
        low, middle, high = sorted(run.score for run in accel.train(point.design, 3, jobs=1).runs)
        assert (point.score, point.score_range) == (middle, (low, high))
    assert result.curves("score").lines[""][-1] == ("virtual", middle, low, high)


def test_a_prediction_scores_by_its_error():
    design = accel.load_design("gridworld", {"prediction.episodes": 500})
    result = accel.explore(design, ["prediction.hidden=[],[4]", LANES], seeds=1, jobs=1)
    assert result.trainings_run == 2
    for point in result.points[::4]:
        assert point.score == -accel.predict(point.design).max_error


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=8))
def test_the_front_is_what_nothing_beats(by_lanes, figures):
    points = [
        scored(
            replace(by_lanes[1], index=at, time_us=us, resources=Resources(luts, 0, 0, 0)), -loss
        )
        for at, (us, luts, loss) in enumerate(figures)
    ]
    unbeaten = [
        at
        for at, own in enumerate(figures)
        if not any(other != own and all(map(int.__le__, other, own)) for other in figures)
    ]
    assert [point.index for point in pareto_front(points)] == unbeaten


def test_a_point_must_still_learn(by_lanes):
    outcomes = [(990, 20, False), (600, 20), (950, 20), (1000, 20)]
    points = [scored(p, *each) for p, each in zip(by_lanes.values(), outcomes, strict=True)]
    assert default_min_score(points) == 902
    assert choose([judge_learning(point, 902) for point in points], 0).best.index == 2
    blocked = choose([judge_learning(point, 1001) for point in points], 0).blocked
    assert list(blocked) == ["learning"] and "point 3" in blocked["learning"]
    # An unstable plant's untrained score says nothing about what is good enough.
    assert default_min_score([scored(points[0], -10, untrained=-1e9)]) == -11


def test_smallest_counts_dsps_and_block_rams_too(by_lanes):
    needs = [Resources(4000, 0, 10, 4), Resources(4000, 0, 2, 20), Resources(4400, 0, 2, 4)]
    points = [replace(by_lanes[1], index=at, resources=each) for at, each in enumerate(needs)]
    assert choose(points, 0).best.index == 2


def test_the_smallest_that_meets_the_period_is_written(tools, by_lanes, tmp_path):
    result = accel.explore(shape(period_us=by_lanes[4].time_us), LANES, output=tmp_path)
    assert tools.routed == [4] and result.as_dict()["confirmed"]
    assert accel.load_design(result.best_file).hardware.lanes == 4
    assert accel.cost(result.best_file).passed
    assert ElementTree.parse(tmp_path / "pareto.svg").getroot().tag.endswith("svg")

    assert not accel.explore(shape(period_us=1.0), LANES, output=tmp_path).passed
    assert not result.best_file.exists() and (tmp_path / "earlier-best.toml").exists()


def test_a_slow_route_skips_to_a_point_that_can_meet_the_period(tools, by_lanes):
    period_us = by_lanes[1].time_us
    tools.fmax_mhz = 1.01 * by_lanes[4].cycles / period_us
    result = accel.explore(shape(period_us=period_us), LANES)
    assert tools.routed == [1, 4]
    assert result.best_design.budget.clock_mhz == tools.fmax_mhz

    result = accel.explore(shape(period_us=period_us), LANES, finalists=1)
    assert result.best is None and "--finalists" in result.blocked["period_us"]


def test_a_failed_verification_blocks(tools):
    tools.failure = Failure(step=3, message="J differs")
    result = accel.explore(shape(target="ecp5-85k"), "hardware.lanes=1")
    assert result.best is None and "J differs" in result.blocked["verification"]


def test_a_tool_that_gives_up_costs_one_finalist(tools, monkeypatch):
    def synth(design):
        if design.hardware.lanes == 1:
            raise accel.AccelError("nextpnr-ecp5 failed")
        return tools.synth(design)

    monkeypatch.setattr(flow, "synth", synth)
    result = accel.explore(shape(target="ecp5-85k"), LANES)
    assert result.best.settings == {"hardware.lanes": 2}
    assert result.as_dict()["finalists"][0]["missed"] == {"synthesis": "nextpnr-ecp5 failed"}


def test_a_point_just_past_the_estimate_still_gets_its_synthesis(tools):
    point = Point.of(0, {}, shape(target="ice40-up5k"))

    def with_luts(luts):
        return [replace(point, resources=Resources(luts, 0, 0, 0), missed={"target": "no"})]

    assert choose(with_luts(5400), 1).best
    assert choose(with_luts(5400), 0).blocked and choose(with_luts(7000), 1).blocked


@pytest.mark.parametrize(
    "budget, blocking",
    [
        (["period_us=1"], {"period_us"}),
        (["power_mw=1e-6"], {"power_mw"}),
        (["target=ice40-hx8k", "period_us=1e6"], {"target"}),
    ],
)
def test_the_blocking_constraint_is_named(tools, tmp_path, budget, blocking):
    arguments = ["explore", SHAPE, "--vary", "hardware.lanes=4,8", "-o", str(tmp_path), "--json"]
    run = CliRunner().invoke(main, [*arguments, *(f"--set=budget.{each}" for each in budget)])
    data = json.loads(run.stdout)
    assert run.exit_code == 1 and data["blocked"].keys() == blocking
    assert data["best"] is None and not tools.routed


def test_a_users_file_is_never_replaced(tmp_path):
    (tmp_path / "best.toml").write_text("# mine")
    with pytest.raises(accel.AccelError, match="--force"):
        accel.explore(SHAPE, LANES, output=tmp_path)
    assert (tmp_path / "best.toml").read_text() == "# mine"
