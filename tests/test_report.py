"""The report: its answers, what it says was not run, and names that must stay text."""

import csv
import io
import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import accel
from accel.cli import main
from accel.design import with_settings
from accel.flows.reporting.answers import answers
from accel.flows.reporting.page import render
from accel.flows.synthesis.chips import Resources
from accel.flows.synthesis.flow import Synthesis
from accel.flows.verification.result import Failure
from accel.kernels import Role
from accel.support.sheet import Sheet, one_line, shown
from tests.bundles import released
from tests.strategies import shape

HOSTILE = r"=1+1 <script>alert(1)</script> a_b% $\frac$ |x| [a](b) & 日本"
# Hardware that no earlier synthesis in the cache can match.
UNSYNTHESISED = "report_test"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    changes = {
        "name": HOSTILE,
        "training.steps": 2000,
        "training.score_episodes": 5,
        "hardware.lanes": 2,
        "interface.prefix": UNSYNTHESISED,
        "budget": {"period_us": 20_000.0, "power_mw": 100.0},
    }
    design = accel.load_design("cartpole", changes)
    return accel.report(design, tmp_path_factory.mktemp("report"), seeds=2, seed=3)


def test_the_page_opens_with_the_answers_and_needs_no_other_file(report):
    page = Page(report.html.read_text(encoding="utf-8"))
    places = [page.text.index(answer.question) for answer in report.answers.values()]
    assert places == sorted(places) and places[-1] < page.text.index("schedules side by side")
    assert page.tags.count("img") == 5
    assert all(link.startswith("data:") for link in page.links)
    statuses = {key: answer.status for key, answer in report.answers.items()}
    assert [statuses[key] for key in ("period", "fits", "power", "verified")] == [
        "yes",
        "yes",
        "yes",
        "yes",
    ]
    assert (statuses["learns"] == "yes") == report.findings.learning.learnt


def test_every_file_carries_its_origin_with_the_name_as_text(report):
    origin = report.findings.origin
    assert HOSTILE in origin and "seeds 3 to 4" in origin and "accel 0." in origin
    assert {path.suffix for path in report.files} == {".html", ".svg", ".csv", ".md", ".tex"}
    for path in report.files:
        text = path.read_text(encoding="utf-8")
        if path.suffix == ".csv":
            assert {row["origin"] for row in csv.DictReader(io.StringIO(text))} == {origin}
        elif path.suffix == ".svg":
            words = "".join(ElementTree.fromstring(text).itertext())
            assert "".join(origin.split()) in "".join(words.split())
        elif path.suffix == ".tex":
            assert (
                r"\textless{}script\textgreater{}" in text
                and r"a\_b\% \$\textbackslash{}frac" in text
            )
            assert not re.search(r"(?<!\\)[%_#]", text)
        else:
            page = Page(
                text
                if path.suffix == ".html"
                else MarkdownIt("gfm-like", {"linkify": False}).render(text)
            )
            assert origin in page.text and "script" not in page.tags


def test_a_csv_holds_the_full_numbers(report):
    with (report.html.parent / "tables/energy.csv").open(encoding="utf-8") as file:
        parts = {row[""]: float(row["hoisted"]) for row in csv.DictReader(file)}
    assert parts == report.findings.cost.worst.energy.parts_pj


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.text("=+-@\t\r\n\\|`*_<>&[]()!#$%~^{}\"', a1", min_size=1, max_size=12))
def test_any_text_in_a_table_stays_text(text):
    sheet = Sheet("title", ["name", "value"], [[text, -1.5]])
    cell, number, _ = list(csv.reader(io.StringIO(sheet.csv("origin"))))[1]
    assert not cell.startswith(("=", "+", "-", "@")) and cell.endswith(one_line(text))
    assert number == "-1.5"
    html = MarkdownIt("gfm-like", {"linkify": False}).render(sheet.markdown("origin"))
    cells = ElementTree.fromstring(f"<div>{html}</div>").findall(".//td")
    assert [each.text or "" for each in cells] == [one_line(text), "-1.50"]
    row = sheet.latex("origin").splitlines()[7]
    assert len(re.findall(r"(?<!\\)&", row)) == 1 and not re.search(r"(?<!\\)[%_#$^~]", row)


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (0, "0"),
        (1234567, "1,234,567"),
        (1234.5678, "1,235"),
        (-0.012345, "-0.0123"),
        (3e-7, "3e-07"),
        (float("nan"), "nan"),
    ],
)
def test_numbers_keep_three_figures(number, text):
    assert shown(number) == text


def synthesis(**changes):
    used = {"luts": 900, "ffs": 500, "dsps": 30, "brams": 4}
    capacity = {"luts": 1000, "ffs": 1000, "dsps": 28, "brams": 56}
    fields = {"target": "ecp5-25k", "fits": True, "cycles": 1, "problems": [], "logs": ""}
    return Synthesis(**used, capacity=capacity, **fields | changes)


def test_bad_news_is_a_no(report):
    findings = report.findings
    too_big = answers(
        replace(findings, synthesis=synthesis(fits=False, problems=["too many DSPs"]))
    )
    assert (too_big["fits"].status, too_big["fits"].headline) == ("no", "107% of the DSPs")
    assert "too many DSPs" in too_big["fits"].detail
    slow = replace(findings, synthesis=synthesis(fmax_mhz=0.01))
    assert answers(slow)["period"].status == "no"
    assert "Routed at 0.01 MHz" in render(slow)["report.html"]
    failed = replace(findings.verification, failure=Failure(step=2, message="J differs"))
    wrong = answers(replace(findings, verification=failed))["verified"]
    assert wrong.status == "no" and "step 2: J differs" in wrong.detail


@pytest.mark.parametrize(("luts", "status"), [(70_000, "yes"), (80_000, "not run"), (99_000, "no")])
def test_with_no_route_the_estimate_answers_unless_it_is_close(report, luts, status):
    assert report.findings.estimate == accel.estimate(report.findings.design)
    fits = answers(replace(report.findings, estimate=Resources(luts, 0, 0, 0)))["fits"]
    assert fits.status == status and fits.detail.startswith("Estimated.")


def test_no_buffer_is_named(report):
    text = Page(report.html.read_text(encoding="utf-8")).text.partition("Origin")[0]
    scratch = report.findings.cost.shipped.program.kernel.stored(Role.SCRATCH, Role.STATE)
    names = [each.name for each in scratch if "_" in each.name]
    assert len(names) > 20 and "critic weights" in text
    assert [name for name in names if name in text or name.replace("_", " ") in text] == []


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """A trained checkpoint, its design and its bundle, with the plant's file beside them."""
    folder = tmp_path_factory.mktemp("shipped")
    (folder / "motor.py").write_text("from accel.plants.builtin import DcMotor")
    keys = {"steps": 1000, "round_steps": 600, "keep": "last"}
    keys |= {"score_episodes": 2, "validation_episodes": 1, "score_steps": 40}
    keys = {f"training.{key}": value for key, value in keys.items()} | {"hardware.lanes": 2}
    design = accel.load_design("dc-motor", keys)
    design = with_settings(design, {"plant.name": f"{folder}/motor.py:DcMotor"})
    [run] = accel.train(design, [5], output=folder / "trained").runs
    accel.generate(design, folder / "ip", checkpoint=run.checkpoint)
    return folder, design, run


def test_a_bundle_and_a_checkpoint_are_scored_as_they_were_trained(shipped, tmp_path):
    folder, design, run = shipped
    of_bundle = accel.report(folder / "ip", tmp_path / "bundle", seed=5, verify=False)
    alone = accel.report(run.checkpoint, tmp_path / "alone", verify=False)
    for found in (of_bundle.findings, alone.findings):
        [scored] = found.learning.runs
        for key in ("score", "shipped_score", "untrained_score", "baseline_score"):
            assert getattr(scored, key) == getattr(run, key)
        assert found.is_current and found.subject.design.deploy.mode == "adapt"
        ours, classical = (found.trace[name].observations for name in ("as shipped", "classical"))
        assert (ours[0] == classical[0]).all() and (ours[5] != classical[5]).any()
    assert scored.curve == run.curve and alone.findings.cost.real["hoisted"].cycles > 0
    assert of_bundle.findings.cost.shipped.cycles == accel.cost(design).shipped.cycles
    assert str(folder) not in of_bundle.html.read_text(encoding="utf-8")


def test_a_bundle_needs_no_plant_and_cannot_be_changed(shipped, tmp_path):
    bundle = shutil.copytree(shipped[0] / "ip", tmp_path / "ip")
    found = accel.report(bundle, tmp_path, verify=False, settings=["budget.period_us=0.01"])
    assert "motor.py:DcMotor cannot be opened" in found.answers["learns"].detail
    assert (found.answers["period"].status, found.answers["fits"].status) == ("no", "yes")
    with pytest.raises(accel.AccelError, match=r"hardware\.lanes cannot be set"):
        accel.report(bundle, tmp_path, settings=["hardware.lanes=4"])


def test_a_bundle_of_an_earlier_release_keeps_its_own_time(tmp_path):
    folder, _ = released("trained", tmp_path)
    found = accel.report(folder, tmp_path / "page", train=False)
    assert found.answers["verified"].status == "yes" and found.findings.verification.files
    assert str(folder) not in found.html.read_text(encoding="utf-8")
    cycles = json.loads(next(folder.glob("*_map.json")).read_text())["worst_step_cycles"]
    assert f"is {cycles:,} cycles" in found.answers["period"].detail
    assert "would build the bundle otherwise" in found.html.read_text(encoding="utf-8")


def test_a_chip_with_no_dsp_blocks_is_reported(report):
    capacity = {"luts": 7680, "ffs": 7680, "dsps": 0, "brams": 32}
    routed = replace(
        synthesis(target="ice40-hx8k"), luts=3840, ffs=2000, dsps=0, brams=8, capacity=capacity
    )
    findings = replace(report.findings, synthesis=routed)
    assert answers(findings)["fits"].headline == "50% of the LUTs"
    assert "DSPs,0,0,0.0," in render(findings)["tables/resources.csv"]


def test_what_was_not_run_says_so_and_a_missed_budget_exits_1(tmp_path):
    options = ["--no-train", "--no-verify", "--json", "--set", "budget.period_us=0.01"]
    found = CliRunner().invoke(
        main,
        ["report", "-o", str(tmp_path), "--set", f"interface.prefix={UNSYNTHESISED}", *options],
    )
    data = json.loads(found.stdout)
    statuses = [answer["status"] for answer in data["answers"].values()]
    assert statuses == ["not run", "no", "yes", "no limit set", "not run"]
    assert found.exit_code == 1 and data["html"] == str(tmp_path / "report.html")
    text = Page((tmp_path / "report.html").read_text(encoding="utf-8")).text
    for what in ("Training", "A real run", "Verification", "Synthesis", "Gate-level energy"):
        assert f"{what}: not run." in text


def test_prediction_is_held_to_its_exact_values(tmp_path):
    found = accel.report("gridworld", tmp_path, verify=False)
    assert found.answers["learns"].status == "yes"
    assert "hoisted" not in Page(found.html.read_text(encoding="utf-8")).text


def test_a_users_own_page_is_kept(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(accel.AccelError, match="--force"):
        accel.report(shape("small"), tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"
