"""A chip that is left on: quiet when all is well, adapts when not, keeps only what is better."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel import AccelError
from accel.cli import main
from accel.design import algorithm_of, with_settings
from accel.flows.simulation.run import simulate
from accel.isa.codes import Flag
from accel.kernels import build_kernel
from accel.model import Model
from accel.training import Verdict
from tests.strategies import examples, shape
from tests.test_released_training import FOLDER as RELEASED

SCRIPTED = {
    "learning__form": "semi-gradient",
    "learning__critic_iterations": 2,
    "learning__actor_iterations": 1,
    "learning__actor_rate": 0.05,
    "network__states": 2,
    "deploy__mode": "adapt",
    "deploy__envelope_low": -1.0,
    "deploy__envelope_high": [1.0, 2.0],
    "deploy__usual_cost": 0.002,
    "deploy__alarm_cost": 0.2,
    "deploy__settle_steps": 2,
    "deploy__learn_steps": 40,
}
STATE = np.array([0.3, -0.2])


class Bench:
    """A chip whose cost is a function of its last action alone."""

    def __init__(self, seed=0, design=None, **keys):
        self.model = Model(build_kernel(design or shape("small", **SCRIPTED | keys)), seed)
        self.buffers = {buffer.name: buffer for buffer in self.model.kernel.buffers}
        self.first = self.action = self.model.step(STATE, flags=Flag.FIRST)

    def __getitem__(self, name):
        return int(self.model.raw(self.buffers[name])[0, 0])

    def step(self, cost, state=STATE, flags=0):
        self.action = self.model.step(state, -cost(self.action - self.first), flags)
        return self.action

    def until(self, condition, cost, most_steps=30_000):
        for _ in range(most_steps):
            if condition():
                return
            self.step(cost)
        pytest.fail("it never came to that")

    def trusted(self, state=STATE):
        """Return a frozen step's action, and leave the chip as it was."""
        before = self.model.snapshot()
        action = self.model.step(state, flags=Flag.FROZEN)
        self.model.restore(before)
        return action


def away_from(best):
    return lambda moved: float(np.sum((moved - best) ** 2))


@pytest.fixture(scope="module")
def motor(tmp_path_factory):
    design = accel.load_design("dc-motor", {"training.score_episodes": 20})
    return accel.train(design, [11], output=tmp_path_factory.mktemp("motor")).runs[0]


def test_a_quiet_chip_acts_as_a_frozen_one_and_changes_no_weight():
    bench, plain = (
        Bench(),
        Model(build_kernel(shape("small", **SCRIPTED | {"deploy__mode": "learn"}))),
    )
    weights = bench.model.weights()
    for step, state in enumerate(np.random.default_rng(0).uniform(-3, 3, (300, 2))):
        # One spike, below the alarm, now and then.
        action = bench.step(lambda _, step=step: 0.15 * (step % 100 == 0), state)
        assert action == plain.step(state, flags=Flag.FROZEN)
    np.testing.assert_equal(bench.model.weights(), weights)
    assert bench["wakes"] == 0


def test_a_false_alarm_disturbs_nothing():
    bench = Bench()
    bench.step(lambda _: 1.0)
    assert bench["awake"]
    assert all(bench.step(lambda _: 0.0) == bench.first for _ in range(20))
    assert (bench["awake"], bench["wakes"], bench["promotions"], bench["rollbacks"]) == (0, 1, 0, 0)


@pytest.mark.parametrize("best", [[0.2], [-0.15, 0.1, 0.25]])
@pytest.mark.parametrize("word_bits", [18, 24])
def test_it_wakes_finds_the_better_action_and_goes_quiet(best, word_bits):
    bench = Bench(
        network__actions=len(best), hardware__word_bits=word_bits, hardware__frac_bits=None
    )
    cost = away_from(best)
    bench.until(lambda: bench["awake"], cost)
    bench.until(lambda: not bench["awake"], cost)
    assert bench["promotions"] >= 1 and bench.step(cost) - bench.first == pytest.approx(
        best, abs=0.04
    )


def test_it_gives_up_on_a_cost_that_it_cannot_lower_and_keeps_what_it_had():
    bench = Bench()
    weights = bench.model.weights()

    def cost(moved):
        return 0.05 + away_from(0.0)(moved)

    bench.until(lambda: bench["awake"], cost)
    bench.until(lambda: not bench["awake"], cost)
    assert all(bench.step(cost) == bench.first for _ in range(500))
    assert (bench["wakes"], bench["promotions"], bench["rollbacks"]) == (1, 0, 4)
    for name in ("actor_hidden_weights", "critic_output_weights"):
        np.testing.assert_equal(bench.model.weights()[name], weights[name])


@pytest.mark.parametrize("state", [[1.001, 0.0], [0.0, 2.001], [0.0, -1.001]])
@pytest.mark.parametrize("stage", ["trimming", "learning", "trying"])
def test_outside_the_envelope_the_trusted_policy_acts_and_the_attempt_ends(stage, state):
    bench = Bench()

    def cost(moved):
        return 0.05 + away_from(0.0 if stage == "learning" else 0.2)(moved)

    trusted = bench.trusted(state)
    bench.until(lambda: bench[stage], cost)
    bench.until(lambda: bench.action != bench.first, cost)
    bench.step(cost, [1.0, 2.0])
    rollbacks = bench["rollbacks"]
    assert bench[stage] and not bench["outside"]
    assert bench.step(cost, state) == trusted and bench["outside"]
    assert bench["rollbacks"] == rollbacks + 1 and bench.step(cost) == bench.first


@settings(max_examples=examples(8), deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([0.05, 0.4]), st.sampled_from([0.05, 5.0]))
def test_whatever_the_rewards_the_action_stays_within_reach_of_the_trusted_one(seed, reach, rate):
    bench = Bench(seed, deploy__reach=reach, learning__actor_rate=rate, learning__critic_rate=rate)
    rng, learnt = np.random.default_rng(seed), 0
    trusted, promotions = bench.trusted(), 0
    for _ in range(5000):
        action = bench.step(lambda _: rng.uniform(0, 1))
        assert abs(action - trusted) <= reach + 1e-5
        learnt += bench["learning"] > 0
        if bench["promotions"] > promotions:
            trusted, promotions = bench.trusted(), bench["promotions"]
        elif rng.random() < 0.02:
            assert bench.trusted() == trusted, "only a promotion changes the trusted policy"
    assert learnt


def test_a_trained_chip_ships_quiet_and_follows_a_doubled_load(motor, tmp_path):
    assert (motor.shipped_score, motor.shipped_failures) == (motor.score, 0)
    run = simulate(
        "dc-motor", checkpoint=motor.checkpoint, steps=60_000, changes={20_000: {"load": 0.3}}
    )
    before, after = run.stretches
    assert run.mode == "adapt" and (before.awake_share, before.cost_ratio) == (0, 1)
    assert run.promotions and after.cost_ratio < 0.2 and after.awake_share < 0.5


def test_the_verdict_is_of_the_mode_that_ships():
    keys = {"training.score_episodes": 20, "deploy.mode": "learn"}
    run = accel.train(accel.load_design("dc-motor", keys), [11]).runs[0]
    assert run.shipped_score < 1.1 * run.score and run.verdict == Verdict.FAILS
    assert "as shipped" in run.diagnosis[0]


def test_the_user_sets_the_envelope_in_the_plants_units(motor):
    def envelope(**keys):
        design = with_settings(accel.load_design("dc-motor"), {"deploy": keys})
        watch = algorithm_of(algorithm_of(design).fit(motor.checkpoint).design).watch()
        return watch.envelope_low, watch.envelope_high

    low, high = envelope()
    assert low[0] < -40 / 26 and high[0] > 40 / 26, "every start is inside"
    assert envelope(envelope_high=[13.0, 18.0]) == (low, [0.5, 2.0])
    with pytest.raises(AccelError, match="envelope_low has 3 values for 2 states"):
        envelope(envelope_low=[1.0, 2.0, 3.0])
    with pytest.raises(AccelError, match="envelope_low is above"):
        envelope(envelope_low=1.0, envelope_high=0.0)


def test_what_cannot_adapt_ships_frozen_and_is_refused_if_asked():
    design, checkpoint = accel.load_design(RELEASED / "cartpole.toml"), RELEASED / "cartpole.npz"
    assert algorithm_of(design).fit(checkpoint).design.deploy.mode == "frozen"
    with pytest.raises(AccelError, match=r"no thresholds.*--resume"):
        algorithm_of(with_settings(design, {"deploy.mode": "adapt"})).fit(checkpoint)
    for preset in ("cartpole-classic", "gridworld"):
        with pytest.raises(AccelError, match="has no supervisor"):
            accel.cost(accel.load_design(preset, {"deploy.mode": "adapt"}))


@pytest.mark.parametrize("keys", [{}, {"hardware.lanes": 1, "network.critic_hidden": 8}])
def test_a_quiet_step_is_cheap_and_is_the_one_that_cost_gives(keys, motor):
    cost = accel.cost(accel.load_design("dc-motor", keys))
    quiet = cost.supervised["quiet"]
    assert quiet.energy_pj < cost.worst.energy_pj / 3
    model = Model(quiet.program.kernel)
    model.step([0.1, 0.1])
    assert quiet.program.counts(model.take_activity()[0]) == quiet.counts


def test_the_budget_is_held_to_the_chip_that_ships():
    plain = accel.cost("cartpole").worst.time_us
    command = ["cost", "--json", "--set", f"budget.period_us={1.01 * plain}"]
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 1 and json.loads(result.stdout)["adapt"]["worst"]["time_us"] > plain
    assert CliRunner().invoke(main, [*command, "--set", "deploy.mode=frozen"]).exit_code == 0
