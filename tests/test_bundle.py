"""`accel generate`: the files, and the Verilog as other tools see it."""

import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import accel
from accel.cli import main
from accel.design.load import build_design
from accel.flows.bundle.render import register_page
from accel.flows.bundle.target import Target
from accel.hw.emit.verilog import LINT_WAIVERS
from accel.model import Model
from accel.support.files import cache_folder
from accel.support.tools import find_tool, require_tool
from accel.training.checkpoint import load_checkpoint

ROOT = Path(__file__).parent.parent
SMALL = ROOT / "designs" / "small.toml"
OTHER = ["interface.prefix=accel_b", "interface.standalone=true", "hardware.lanes=3"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_checked_in_verilog_is_the_default_designs():
    fresh = Target.of(accel.load_design()).verilog()
    stale = (ROOT / "rtl" / "accel_top.v").read_text() != fresh
    assert not stale, "run make rtl"


def test_the_register_page_is_current():
    assert (ROOT / "docs" / "registers.md").read_text() == register_page(), "run make rtl"


def test_another_process_with_a_cold_cache_writes_the_same_bytes(tmp_path, monkeypatch):
    accel.generate(SMALL, tmp_path / "first")
    # The model's machine code is lent, as it takes long to compile and is in no file.
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/numba").symlink_to(cache_folder("numba"))
    monkeypatch.setenv("ACCEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONHASHSEED", "7")
    command = [
        sys.executable,
        "-m",
        "accel",
        "generate",
        SMALL,
        "-o",
        tmp_path / "second",
        "--json",
    ]
    result = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    assert result["top"] == "accel_top" and Path(result["verilog"]).is_file()
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


@pytest.mark.parametrize("source", [SMALL, "gridworld"])
def test_the_manifest_holds_the_design_and_every_files_hash(source, tmp_path):
    bundle = accel.generate(source, tmp_path, seed=4)
    manifest = json.loads(bundle.manifest.read_text())
    assert manifest["sha256"] == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest()
        for path in bundle.files
        if path != bundle.manifest
    }
    again = Target.of(build_design(manifest["design"], (), "", tmp_path), manifest["seed"])
    assert again.image() == json.loads((tmp_path / "accel_image.json").read_text())


def test_the_seed_changes_the_image_but_not_the_verilog(tmp_path):
    for seed in (0, 1):
        accel.generate(SMALL, tmp_path / str(seed), seed=seed)
    first, second = contents(tmp_path / "0"), contents(tmp_path / "1")
    assert first["accel_top.v"] == second["accel_top.v"]
    image = json.loads(second["accel_image.json"])
    model = Model(Target.of(accel.load_design(SMALL)).program.kernel, 1)
    assert image["buffers"] == {name: words.tolist() for name, words in model.snapshot().items()}
    assert image["noise_state"] == model.noise_state


def test_a_checkpoint_brings_its_weights_and_its_scaling(tmp_path):
    quick = ["training.steps=500", "training.score_episodes=2", "plant.state_scale=2.0"]
    run = accel.train(accel.load_design("cartpole", quick), seeds=1, output=tmp_path, jobs=1).runs[
        0
    ]
    with pytest.raises(accel.AccelError, match=r"trained with plant\.state_scale"):
        accel.generate("cartpole", tmp_path / "never", checkpoint=run.checkpoint)
    accel.generate(accel.load_design("cartpole", quick), tmp_path / "ip", checkpoint=run.checkpoint)
    image, register_map = (
        json.loads((tmp_path / "ip" / f"accel_{name}.json").read_text())
        for name in ("image", "map")
    )
    trained = load_checkpoint(run.checkpoint).values["critic_hidden_weights"]
    words = trained * 2 ** register_map["frac_bits"]
    assert image["buffers"]["critic_hidden_weights"] == words.tolist()
    assert register_map["scaling"]["state_scale"] == [2.0] * 4
    with pytest.raises(accel.AccelError, match="trained with"):
        accel.generate(SMALL, tmp_path / "never", checkpoint=run.checkpoint)
    assert not (tmp_path / "never").exists()


def test_without_a_checkpoint_the_plant_is_needed_for_its_bounds(tmp_path):
    keys = ["name=absent.py:Plant", "action_scale=3.0", "action_offset=1.0"]
    design = accel.load_design("cartpole", [f"plant.{key}" for key in keys])
    with pytest.raises(accel.AccelError, match=r"absent\.py"):
        accel.generate(design, tmp_path / "never")
    assert not (tmp_path / "never").exists()


def test_an_edited_file_is_replaced_only_by_force(tmp_path):
    bundle = accel.generate(SMALL, tmp_path)
    (tmp_path / "accel_driver.c").write_text("mine")
    before = contents(tmp_path)
    command = ["generate", str(SMALL), "-o", str(tmp_path), "--seed", "1"]
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 2 and "accel_driver.c" in result.stderr
    assert contents(tmp_path) == before
    assert CliRunner().invoke(main, [*command, "--force"]).exit_code == 0
    assert json.loads(bundle.manifest.read_text())["seed"] == 1


@pytest.mark.parametrize("prefix", ["", "9x", "a-b", "../up", "Upper", "a;b", "x" * 33])
def test_a_prefix_must_be_a_plain_name(prefix):
    with pytest.raises(accel.AccelError, match=r"interface\.prefix"):
        accel.load_design(SMALL, {"interface.prefix": prefix})


def test_two_designs_share_a_chip_a_folder_and_a_program(tmp_path):
    first = accel.generate(SMALL, tmp_path)
    second = accel.generate(accel.load_design(SMALL, OTHER), tmp_path)
    assert not set(first.files) & set(second.files)
    iverilog = require_tool("icarus").program("iverilog")
    for standard in ("-g2005", "-g2012"):
        command = [iverilog, standard, "-Wall", "-Wno-timescale", first.verilog, second.verilog]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (run.returncode, run.stderr) == (0, "")
    (tmp_path / "main.c").write_text(
        '#include "accel_driver.h"\n#include "accel_b_driver.h"\n'
        "int main(void) { return accel_initial_image.build == accel_b_initial_image.build; }\n"
    )
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
    subprocess.run(["cc", *strict, *tmp_path.glob("*.c"), "-o", "both"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "both"], check=True)


def test_the_verilog_does_not_grow_with_the_memories_or_name_a_path():
    small, huge = (
        Target.of(accel.load_design(ROOT / "designs" / f"{name}.toml")).verilog()
        for name in ("small", "huge")
    )
    assert len(huge) < 1.5 * len(small)
    assert not re.search(r"/\w+/|\.py\b", huge)
    assert "(* no_rw_check = 1 *)" in huge


@pytest.mark.parametrize("settings", [[], OTHER], ids=["plain", "standalone"])
def test_no_latch_can_be_inferred_and_lint_finds_only_what_is_waived(settings, tmp_path):
    verilog = Target.of(accel.load_design(SMALL, settings)).verilog()
    assert set(re.findall(r"always .*?\S\)|always @\*", verilog)) == {"always @(posedge clk)"}
    verilator = find_tool("verilator")
    if verilator is None:
        pytest.skip("Verilator is not installed")
    (tmp_path / "bare.v").write_text(re.sub(r"/\* verilator .*", "", verilog))
    command = [verilator.program("verilator"), "--lint-only", "-Wall", "-Wno-fatal", "bare.v"]
    run = subprocess.run(
        command, cwd=tmp_path, env=verilator.environment(), capture_output=True, text=True
    )
    assert run.returncode == 0
    assert set(re.findall(r"%Warning-(\w+)", run.stderr)) <= set(LINT_WAIVERS)


@pytest.mark.parametrize("source", [SMALL, "gridworld"])
def test_the_maps_bound_on_a_step_covers_the_worst_one(source):
    register_map = Target.of(accel.load_design(source)).register_map()
    looping = sum(cap["value"] * cap["iteration_cycles"] for cap in register_map["caps"].values())
    assert looping < register_map["worst_step_cycles"] <= register_map["fixed_cycles"] + looping
