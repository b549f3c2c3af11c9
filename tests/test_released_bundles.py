"""Bundles with an image and a manifest of format 1 open whole."""

import json

import numpy as np
import pytest

import accel
from accel.flows.bundle.driver import Driver
from accel.flows.verification.simulators import open_bus
from tests.bundles import read, released, rewrite

NAMES = ["trained", "standalone", "prediction"]


@pytest.mark.parametrize("name", NAMES)
def test_load_bundle_gives_the_actions_that_the_released_model_gave(name, tmp_path):
    folder, expected = released(name, tmp_path)
    given = json.loads(next(folder.glob("*_map.json")).read_text())["scaling"]
    units = {"action_scale": given["reward_scale"], "state_scale": 1.0} | given
    chip = accel.load_bundle(folder)

    def plants(signal, scaled):
        return units.get(f"{signal}_offset", 0) + np.multiply(units[f"{signal}_scale"], scaled)

    assert not chip.frozen
    for step in expected["steps"]:
        first, terminal = step["flags"] == 1, step["flags"] == 2
        reward = plants("reward", step["reward"]) + terminal * units.get("terminal_offset", 0)
        action = chip.step(plants("state", step["state"]), reward, first=first, terminal=terminal)
        assert action.tolist() == plants("action", step["action"]).tolist()
    assert len({step["action"][0] for step in expected["steps"]}) > 2


@pytest.mark.parametrize("name", NAMES)
def test_verify_passes_and_says_what_it_cannot_cover(name, tmp_path):
    result = accel.verify(released(name, tmp_path)[0], steps=4)
    assert result.passed and result.steps == 4, str(result)
    assert "not covered: cycles and the other counters" in str(result)
    assert "only their hashes" in str(result)
    assert ("built-in words" in str(result)) == (name == "standalone")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("accel_image.c", ".critic_cap = ", ".critic_cap = 1"),
        ("accel_regs.h", "ACCEL_REG_START 0x014", "ACCEL_REG_START 0x018"),
        ("accel_regs.h", "ACCEL_STATE_SCALE {", "ACCEL_STATE_SCALE {1"),
    ],
)
def test_verify_still_finds_a_changed_word(name, old, new, tmp_path):
    folder, _ = released("trained", tmp_path)
    rewrite(folder / name, (folder / name).read_text().replace(old, new))
    assert name in accel.verify(folder).failure.message


def test_the_python_driver_loads_a_released_image_and_saved_state(tmp_path):
    folder, expected = released("trained", tmp_path)
    steps = expected["steps"]
    with open_bus((folder / "accel_top.v").read_text(), "accel_top") as bus:
        driver = Driver(bus, read(folder, "map"))

        def check(step):
            words = driver.to_words(step["state"]), driver.to_words(step["reward"])
            assert driver.to_floats(driver.step(*words, step["flags"])).tolist() == step["action"]

        driver.load(read(folder, "image"))
        check(steps[0])
        driver.restore(expected["saved_half_way"])
        for step in steps[len(steps) // 2 :]:
            check(step)


def test_no_file_that_its_design_names_is_run(tmp_path):
    folder, _ = released("trained", tmp_path)
    (folder / "mine.py").write_text("raise SystemExit('it ran')")
    manifest = read(folder, "manifest")
    manifest["design"]["plant"]["name"] = f"{folder}/mine.py:Plant"
    manifest["design"]["algorithm"] = {"name": f"{folder}/mine.py:Algorithm"}
    (folder / "accel_manifest.json").write_text(json.dumps(manifest))
    assert accel.load_bundle(folder).rest_action.tolist() == [0.0]


@pytest.mark.regress
def test_its_verilog_passes_with_the_design_that_it_came_from(tmp_path):
    folder, _ = released("trained", tmp_path)
    sizes = {"network.actor_hidden": 2, "network.critic_hidden": 3, "hardware.lanes": 1}
    words = {"hardware.word_bits": 16, "hardware.frac_bits": 12}
    design = accel.load_design("cartpole", sizes | words)
    result = accel.verify(design, rtl=folder / "accel_top.v", steps=2)
    assert result.passed, str(result)
    other = accel.load_design("cartpole", sizes | words | {"learning.discount": 0.9})
    assert "discount" in accel.verify(other, rtl=folder / "accel_top.v").failure.message
