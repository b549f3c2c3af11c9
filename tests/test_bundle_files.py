"""`accel verify DIR` finds any changed word, even if the hashes were put right afterwards."""

import json
import re
import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner

import accel
from accel.cli import main
from accel.flows.bundle.stored import BundleError, read_bundle
from accel.flows.verification.agreement import check_files
from tests.bundles import ADAPT, STANDALONE, read, rewrite, tiny

NUMBER = r"(?<![\w.])(?:0x[0-9A-F]+|\d+)"
BUILT_IN_WORD = r"(?m)^\s*(?:words\[\d+\] |[\w']+: read_word <)= \d+'[hd][0-9a-f]+(?=;)"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return accel.generate(tiny(STANDALONE), tmp_path_factory.mktemp("sound")).manifest.parent


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "ip")


def changes(text, pattern):
    """Yield ``text`` with the last bit of each match flipped, one match at a time."""
    code = re.sub(r"(?s)/\*.*?\*/", lambda comment: " " * len(comment[0]), text)
    for match in re.finditer(pattern, code):
        at = match.end() - 1
        yield f"{text[:at]}{int(text[at], 16) ^ 1:X}{text[at + 1 :]}"


def verify(*arguments):
    return CliRunner().invoke(main, ["verify", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("name", ["accel_image.json", "accel_image.c"])
def test_every_word_of_an_image_counts(name, folder):
    image, count = read(folder, "image"), 0
    # As if another release had written it: then nothing can be rendered again to compare with.
    manifest = read(folder, "manifest") | {"templates_sha256": "other"}
    (folder / "accel_manifest.json").write_text(json.dumps(manifest))
    bundle = read_bundle(folder / "accel_manifest.json")
    check_files(bundle, bundle.verilog)
    for text in changes((folder / name).read_text(), NUMBER):
        rewrite(folder / name, text)
        assert name in accel.verify(folder).failure.message
        count += 1
    rows = [*image["program"], *(row for each in image["buffers"].values() for row in each)]
    assert count >= sum(map(len, rows)) + 5


@pytest.mark.parametrize("stride", [7, pytest.param(1, marks=pytest.mark.regress)])
def test_every_built_in_word_counts(stride, sound):
    bundle = read_bundle(sound / "accel_manifest.json")
    bundle = replace(bundle, manifest=bundle.manifest | {"templates_sha256": "other"})
    check_files(bundle, bundle.verilog)
    count = 0
    for count, text in enumerate(changes(bundle.verilog.decode(), BUILT_IN_WORD), 1):
        if count % stride == 0:
            with pytest.raises(BundleError, match="built in"):
                check_files(bundle, text.encode())
    words = sum(each.size for each in bundle.shipment.words.values())
    assert count >= words + len(bundle.shipment.image["program"])


def test_every_number_of_the_header_counts_whichever_release_wrote_it(sound):
    bundle, name = read_bundle(sound / "accel_manifest.json"), "accel_regs.h"
    bundle = replace(bundle, manifest=bundle.manifest | {"templates_sha256": "other"}, tables=None)
    header, missed = bundle.files[name].decode(), []
    for text in changes(header, NUMBER):
        try:
            check_files(replace(bundle, files=bundle.files | {name: text.encode()}), b"")
            missed += set(text.splitlines()) - set(header.splitlines())
        except BundleError:
            pass
    assert not missed


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("accel_image.json", '"frozen":true', '"frozen":false'),
        ("accel_image.json", '"buffers":{', '"buffers":{"more":[[1]],'),
        ("accel_image.json", '"caps":', '"hats":'),
        ("accel_image.json", "{", "["),
        ("accel_image.c", ".noise_state = ", ".noise_state = ~"),
        ("accel_map.json", '"mac":', '"mic":'),
        ("accel_map.json", '"reward_scale": 1', '"reward_scale": 2'),
        ("accel_map.json", '"top": "accel_top"', '"top": "other_top"'),
        ("accel_map.json", '"mode": "frozen"', '"mode": "adapt"'),
        ("accel_map.json", '"windows"', '"doors"'),
        ("accel_model.json", '"operations"', '"nothing"'),
        ("accel_top.v", "endmodule", "end module"),
        ("accel_driver.h", "int32_t", "int16_t"),
        ("accel_driver.c", "return", "return 1 +"),
        ("accel_driver.py", "import", "raise SystemExit; import"),
    ],
)
def test_other_damage_exits_1_and_names_the_file(name, old, new, folder):
    rewrite(folder / name, (folder / name).read_text().replace(old, new, 1))
    result = verify(folder)
    assert result.exit_code == 1 and name in result.stdout.partition("first failure")[2]


def test_the_map_must_show_what_the_kernel_shows(tmp_path):
    accel.generate(tiny(ADAPT), tmp_path)
    path = tmp_path / "accel_map.json"
    sound = path.read_text()
    for old in ('"shown"', '"wakes_count"', '"awake": 0'):
        rewrite(path, sound.replace(old, old.replace('"', '"no_', 1)))
        assert path.name in accel.verify(tmp_path).failure.message


def test_a_file_that_is_changed_or_lost_is_refused(folder):
    for path in folder.glob("accel*"):
        before = path.read_bytes()
        for damage in (lambda path: path.write_text(" "), lambda path: path.unlink()):
            damage(path)
            assert path.name in accel.verify(folder).failure.message
            with pytest.raises(accel.AccelError, match=path.name):
                accel.load_bundle(folder)
        path.write_bytes(before)


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        (lambda keys: keys["sha256"].pop("accel_image.c"), 1, "does not list accel_image.c"),
        (lambda keys: keys["sha256"].update({"../x": ""}), 1, "outside its folder"),
        (lambda keys: keys.update(mode="learn"), 1, "mode is learn"),
        (lambda keys: keys.update(format=99), 2, "upgrade"),
    ],
)
def test_the_manifest_is_checked_too(change, status, message, folder):
    change(manifest := read(folder, "manifest"))
    (folder / "accel_manifest.json").write_text(json.dumps(manifest))
    result = verify(folder)
    assert result.exit_code == status and message in result.output


@pytest.mark.parametrize(
    "option",
    [["--set", "hardware.lanes=1"], ["--worst-case"], ["--rtl", "x"], ["--checkpoint", "x"]],
)
def test_a_bundle_takes_no_option_that_would_change_it(option, sound):
    result = verify(sound, *option)
    assert result.exit_code == 2 and "as it is" in result.stderr


def test_a_folder_with_no_bundle_is_refused(tmp_path):
    (tmp_path / "site_manifest.json").write_text("{}")
    result = verify(tmp_path)
    assert result.exit_code == 2 and "holds no bundle" in result.stderr


def test_both_bundles_of_a_folder_are_checked(folder):
    other = accel.generate(tiny({"interface.prefix": "accel_b"}), folder)
    result = accel.verify(folder, steps=3)
    assert (
        result.passed and result.steps == 6 and {"accel_top.v", "accel_b_top.v"} < {*result.files}
    )
    with pytest.raises(accel.AccelError, match="accel and accel_b"):
        accel.load_bundle(folder)
    assert (
        accel.load_bundle(folder, "accel").frozen
        and not accel.load_bundle(folder, "accel_b").frozen
    )
    (folder / "accel_b_image.c").write_text("")
    assert "accel_b_image.c" in accel.verify(other.manifest).failure.message
    assert "accel_b_image.c" in accel.verify(folder, steps=1).failure.message
