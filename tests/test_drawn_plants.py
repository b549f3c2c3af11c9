"""On plants drawn at random: what is reported is what a policy earns, and what a bundle does."""

import json

import numpy as np
import pytest

import accel
from tests import odd_plants
from tests.episodes import play

KEYS = {"training.score_episodes": 4, "training.validation_episodes": 1, "hardware.lanes": 1}
NUMBERS = [n if n == 8 else pytest.param(n, marks=pytest.mark.regress) for n in range(30)]


@pytest.mark.parametrize("number", NUMBERS)
def test_the_score_the_policy_and_the_bundle_agree_within_the_plants_bounds(number, tmp_path):
    keys = KEYS | {
        "plant.options.number": number,
        "training.steps": 12_000,
        "deploy.mode": "frozen",
    }
    design = accel.init(tmp_path / "design.toml", f"{odd_plants.__file__}:Drawn", keys)
    run = accel.train(design, [number], output=tmp_path).runs[0]
    # The plant itself refuses an action outside its bounds.
    plant, policy = odd_plants.Drawn(number), accel.load_policy(run.checkpoint)
    most = design.training.score_steps if plant.ending == "none" else 10**6
    episodes = [play(plant, policy, run.score_seed + each, most) for each in range(4)]
    assert run.score == pytest.approx(np.mean([each.total for each in episodes]), rel=1e-12)
    assert most > (plant.event_step or 0)

    accel.generate(design, tmp_path / "ip", checkpoint=run.checkpoint)
    chip = accel.load_bundle(tmp_path / "ip")
    for episode in episodes:
        actions = [chip.step(x, first=not step) for step, x in enumerate(episode.observations)]
        assert np.array_equal(actions, episode.actions)
    space = plant.action_space
    assert space.contains(chip.rest_action)
    assert chip.rest_action == pytest.approx(
        np.clip(0, space.low, space.high), abs=1e-4 * plant.unit
    )

    # The words in the image, and not only the host's arithmetic, keep to the bounds.
    image, units = (
        json.loads((tmp_path / f"ip/accel_{n}.json").read_text()) for n in ("image", "map")
    )
    words = [
        image["buffers"][name][0][0] for name in ("action_low", "applied_action", "action_high")
    ]
    offset, scale = (units["scaling"][f"action_{key}"][0] for key in ("offset", "scale"))
    limits = offset + scale * np.array(words) / 2 ** units["frac_bits"]
    slack = 1e-12 * plant.unit
    assert (
        float(space.low[0]) - slack <= limits.min() <= limits.max() <= float(space.high[0]) + slack
    )
