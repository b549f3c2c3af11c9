"""Design files, as people really write them."""

import pytest

from accel.design import load_design, preset_names, with_settings
from accel.support.errors import AccelError
from accel.support.files import write_outputs


def load(tmp_path, content, settings=()):
    path = tmp_path / "mine.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_design(path, settings)


@pytest.mark.parametrize("name", preset_names())
def test_presets_load_and_survive_a_change(name):
    design = load_design(name)
    assert design.name == name
    assert with_settings(design, ["hardware.lanes=3"]).hardware.lanes == 3


def test_every_key_has_a_default(tmp_path):
    design = load(tmp_path, "format = 1")
    assert (design.name, design.folder, design.hardware.fraction_bits) == ("mine", tmp_path, 18)


def test_a_built_in_plant_brings_its_presets_settings(tmp_path):
    design = load(tmp_path, "[plant]\nname = 'dc-motor'\n[learning]\nactor_iterations = 7")
    assert (
        design.model_dump()
        == with_settings(
            load_design("dc-motor"),
            # A file keeps its own arithmetic.
            {"name": "mine", "learning.actor_iterations": 7, "hardware.operand_bits": None},
        ).model_dump()
    )


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = "[learning]\ncritic_rate = 1\n"
    assert load(tmp_path, "\ufeff" + text.replace("\n", "\r\n")) == load(tmp_path, text)


def test_settings_are_toml_values_or_bare_words(tmp_path):
    design = load(tmp_path, "format = 1", ["learning.schedule=virtual", "actuator.low = [-0.5]"])
    assert (design.learning.schedule, design.actuator.low) == ("virtual", [-0.5])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[hardware]\nlane = 4", "unknown key hardware.lane; did you mean hardware.lanes"),
        ("[hardwear]\nlanes = 4", "unknown key hardwear; did you mean hardware"),
        ("[network]\nlanes = 4", "did you mean hardware.lanes"),
        ("[hardware]\nlanes = 65", "hardware.lanes should be less than or equal to 64, not 65"),
        ("[hardware]\nlanes = true", "hardware.lanes should be a valid integer, not True"),
        ("[hardware]\nword_bits = 12\nfrac_bits = 11", "at most 10, not 11"),
        ("[learning]\ndiscount = nan", "learning.discount should be a finite number"),
        ("[learning]\ndiscount = 0,9", "not valid TOML.*line 2"),
        ("[actuator]\nlow = [0.1, 0.2]", "actuator.low has 2 values for 1 actions"),
        ("[actuator]\nlow = 0.5\nhigh = 0.2", "low <= rest <= high"),
        ("hardware = 3", r"should be a \[hardware\] table"),
        ("format = 99", "upgrade"),
        ("name = 'é'".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, message):
    with pytest.raises(AccelError, match=message):
        load(tmp_path, content)


def test_outputs_replace_their_own_files_and_no_others(tmp_path):
    write_outputs(tmp_path, {"a.v": "first", "b.v": "first"})
    write_outputs(tmp_path, {"a.v": "second", "b.v": "second"})
    (tmp_path / "b.v").write_text("edited")
    with pytest.raises(AccelError, match=r"b\.v is not as accel wrote it"):
        write_outputs(tmp_path, {"a.v": "third", "b.v": "third"})
    assert [(tmp_path / name).read_text() for name in ("a.v", "b.v")] == ["second", "edited"]
    write_outputs(tmp_path, {"b.v": "third"}, force=True)
    assert (tmp_path / "b.v").read_text() == "third"
