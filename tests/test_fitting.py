"""A design is fitted to its plant or its checkpoint once, and all that follows agrees."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel import AccelError
from accel.cli import main
from accel.design import algorithm_of, with_settings
from accel.design.actuator import Actuator
from accel.isa.format import Format
from accel.kernels import build_kernel
from accel.model import Model
from accel.training import warm_start
from tests import awkward_plants, odd_plants

QUICK = {
    "training.steps": 1000,
    "training.round_steps": 500,
    "training.validation_episodes": 2,
    "training.score_episodes": 3,
}


def initialised(folder, name, keys=()):
    return accel.init(folder / "design.toml", f"{awkward_plants.__file__}:{name}", keys)


def chips_range(design):
    """Return the least and greatest action of a noisy chip, with no help from the host."""
    model, scaling = Model(build_kernel(design)), algorithm_of(design).fit().scaling
    states = np.random.default_rng(0).normal(0, 3, (300, design.network.states))
    actions = scaling.action_offset + scaling.action_scale * [model.step(x) for x in states]
    return actions.min(), actions.max()


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    design = accel.load_design("cartpole", QUICK | {"learning.decay_every": 100})
    return accel.train(design, 1, output=tmp_path_factory.mktemp("cartpole")).runs[0].checkpoint


def test_a_heater_rests_at_no_power(tmp_path):
    design = initialised(tmp_path, "Room")
    assert "rest = [-1.0]" in (tmp_path / "design.toml").read_text()
    by_hand = with_settings(design, {"actuator": {}})
    assert build_kernel(design).rest_action == build_kernel(by_hand).rest_action == (-1.0,)
    with pytest.raises(AccelError, match=r"actuator.rest .* outside the plant's bounds"):
        build_kernel(with_settings(design, {"plant.action_scale": 3000.0}))


def test_a_two_valued_action_rests_at_the_one_nearest_zero(tmp_path):
    design = accel.init(tmp_path / "design.toml", "gym:CartPole-v1")
    scaling = algorithm_of(design).fit().scaling
    assert scaling.actions.member(np.array(build_kernel(design).rest_action)) == 0


def test_a_one_way_pump_is_learnt_and_the_chip_keeps_to_it(tmp_path):
    design = initialised(tmp_path, "OneWayPump", {"training.steps": 30_000})
    # Single seeds range from -2.8 to -5.2, against -25,000 untrained.
    assert accel.train(design, 6, jobs=1).score > -4.7
    wide = {"plant.action_offset": 0.0, "plant.action_scale": 13.0, "actuator": {}}
    assert chips_range(design)[0] == chips_range(with_settings(design, wide))[0] == 0


def test_a_wide_action_scale_does_not_widen_the_limits():
    assert chips_range(accel.load_design("cartpole", ["plant.action_scale=20.0"])) == (-10, 10)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1, 1), min_size=3, max_size=3), st.floats(1e-4, 2), st.integers(4, 20))
def test_limits_round_inward_or_are_refused(values, change, frac_bits):
    (low, rest, high), format = sorted(values), Format(frac_bits + 4, frac_bits)
    try:
        limits = Actuator(low=low, rest=rest, high=high, max_change=change).in_words(format, 1)
    except AccelError:
        assert min(high - low, change) < format.lsb
        return
    words = np.ravel(limits)
    assert low <= limits.low[0] <= limits.rest[0] <= limits.high[0] <= high
    assert 0 < limits.max_change[0] <= change and all(words % format.lsb == 0)
    assert np.abs(words - [low, high, change, rest]).max() <= format.lsb


@pytest.mark.parametrize(
    ("design", "keys", "message"),
    [
        ("ball-beam", {}, "trained with plant.name = cartpole"),
        ("cartpole", {"plant.action_scale": [0.5]}, r"plant.action_scale = \[10.0\]"),
        ("cartpole", {"plant.state_offset": 0.1}, "plant.state_offset"),
        ("cartpole", {"plant.reward_scale": 1.0}, "plant.reward_scale"),
    ],
)
def test_a_checkpoint_is_refused_by_another_plant_or_scaling(
    design, keys, message, checkpoint, tmp_path
):
    design = accel.load_design(design, QUICK | keys)
    with pytest.raises(AccelError, match=message):
        accel.generate(design, tmp_path / "ip", checkpoint=checkpoint)
    with pytest.raises(AccelError, match="trained with plant"):
        accel.train(design, 1, start_from=checkpoint)
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_ships_within_the_bounds_that_the_plant_has_now(checkpoint):
    weaker = accel.load_design("cartpole", {"plant.options.action_limit": 5.0})
    fit = algorithm_of(weaker).fit(checkpoint)
    assert (fit.scaling.action_scale, fit.design.actuator.high) == (10, [0.5])


def test_a_warm_start_changes_only_what_the_design_changes(checkpoint):
    design = accel.load_design("cartpole", {"learning.decay_every": 100})
    decayed = warm_start(design, checkpoint)["current_rates"][0]
    quieter = with_settings(design, {"learning.noise": 0.1})
    rates, first = warm_start(quieter, checkpoint)["current_rates"][0], Model(build_kernel(quieter))
    assert list(rates[:2]) == list(decayed[:2]) and rates[0] < design.learning.critic_rate
    assert quieter.hardware.format.to_words(rates[2]) == first.snapshot()["rates"][0, 2]


@pytest.mark.parametrize("wrapper", ["NormalizeObservation", "NormalizeReward"])
def test_running_statistics_are_refused(wrapper, tmp_path):
    (tmp_path / "p.py").write_text(
        f"import gymnasium as g\ndef make():\n    return g.wrappers.OrderEnforcing("
        f"g.wrappers.{wrapper}(g.make('Pendulum-v1')))"
    )
    with pytest.raises(AccelError, match=f"{wrapper}, whose running statistics no chip will have"):
        accel.init(tmp_path / "design.toml", "p.py:make")


def test_a_plants_name_alone_gives_its_sizes(tmp_path):
    (path := tmp_path / "design.toml").write_text('plant.name = "gym:Pendulum-v1"')
    explicit = accel.load_design(path, {"network.states": 3})
    assert accel.cost(path).worst.counts == accel.cost(explicit).worst.counts
    assert accel.estimate(path) == accel.estimate(explicit)
    assert build_kernel(accel.load_design(path)).state.columns == 3
    with pytest.raises(AccelError, match=r"has 3 states, but network.states is 4"):
        accel.generate(with_settings(explicit, {"network.states": 4}), tmp_path / "ip")


def test_an_option_does_not_lose_the_preset(tmp_path):
    (path := tmp_path / "dc-motor.toml").write_text(
        '[plant]\nname = "dc-motor"\noptions.load = 0.15'
    )
    written = accel.init(tmp_path / "new" / path.name, "dc-motor", ["plant.options.load=0.15"])
    expected = accel.load_design("dc-motor", ["plant.options.load=0.15"]).model_dump()
    # A file keeps its own arithmetic, and init writes the preset's.
    assert accel.load_design(path, ["hardware.operand_bits=18"]).model_dump() == expected
    assert written.model_dump() == expected


@pytest.fixture
def own(tmp_path):
    """A design whose plant is a file of its own, and reads its pole from a data file elsewhere."""
    (tmp_path / "pole").write_text("0.9")
    (folder := tmp_path / "plant").mkdir()
    shutil.copy(odd_plants.__file__, folder / "base.py")
    (folder / "mine.py").write_text(
        "import pathlib, base\nclass Mine(base.Lag):\n    def __init__(self, api_token=''):\n"
        f"        self.pole = float(pathlib.Path({str(tmp_path / 'pole')!r}).read_text())\n"
    )
    keys = QUICK | {"plant.options.api_token": "hunter2"}
    return accel.init(folder / "design.toml", f"{folder}/mine.py:Mine", keys)


@pytest.mark.parametrize("file", ["plant/mine.py", "plant/base.py", "pole"])
def test_resuming_is_refused_once_the_plant_has_changed(file, own, tmp_path):
    accel.train(own, 1, output=tmp_path)
    (tmp_path / file).write_text((tmp_path / file).read_text() + ("5" if file == "pole" else "#"))
    with pytest.raises(AccelError, match=r"the plant mine.py:Mine has changed"):
        accel.train(with_settings(own, {"training.steps": 1500}), 1, output=tmp_path, resume=True)


def test_a_finished_checkpoint_is_never_replaced_unasked(own, tmp_path):
    first = accel.train(own, 1, output=tmp_path).runs[0]
    before = first.checkpoint.stat()
    with pytest.raises(AccelError, match=r"in the way .*training.steps = 1000.*--resume"):
        accel.train(with_settings(own, {"training.steps": 1500}), 1, output=tmp_path)
    assert accel.train(own, 1, output=tmp_path).runs[0] == first
    assert first.checkpoint.stat().st_ino == before.st_ino, (
        "the same run again has nothing to write"
    )


def test_what_is_handed_on_holds_no_secret_and_no_path(own, tmp_path):
    out = tmp_path / "out"
    saved = accel.train(own, 1, output=out).runs[0].checkpoint
    accel.report(own, out / "report", seeds=1, verify=False)
    accel.tune(own, out / "tuned.toml", trials=1, search_seeds=1, seeds=1, jobs=1)
    assert accel.load_design(out / "tuned.toml").plant.options == own.plant.options
    assert b"hunter2" not in (out / "tuned.toml").read_bytes()
    texts = [zipfile.ZipFile(saved).read("header.npy")]
    texts += [path.read_bytes() for path in (out / "report").rglob("*.*")]
    assert not [text for text in texts if b"hunter2" in text or bytes(tmp_path) in text]
    other = with_settings(own, {"plant.options.api_token": "other"})
    with pytest.raises(AccelError, match=r"plant.options"):
        accel.train(other, 1, output=out, resume=True)


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("format = 1", ["train", "--seeds", "100000000"], "1 to 10,000 seeds"),
        ("format = 1", ["report", "--seeds", "100000000"], "1 to 10,000 seeds"),
        ("format = 1", ["cost", "--set", "name=" + "9" * 5000], "name"),
        ("name = " + "[" * 2000 + "]" * 2000, ["cost"], "too deeply"),
        ("[plant.options" + ".a" * 2000 + "]", ["cost"], "too deeply"),
        ("format = " + "9" * 5000, ["cost"], "too many digits"),
        ("format = 0x" + "f" * 5000, ["cost"], "too many digits"),
        ("", ["cost"], "sets no key"),
        ("# nothing yet", ["train"], "sets no key"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_absurd_input_gets_one_message(content, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d.toml").write_text(content)
    result = CliRunner().invoke(main, [*arguments, "d.toml"])
    assert result.exit_code == 2 and message in result.stderr and len(result.stderr) < 400


@pytest.mark.parametrize("function", ["cost", "train", "estimate", "load_design"])
@pytest.mark.parametrize("value", [None, 3, {"network": {}}])
def test_what_is_no_design_is_refused(function, value):
    with pytest.raises(AccelError, match="a design is a file"):
        getattr(accel, function)(value)
