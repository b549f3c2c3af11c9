"""The stage between counts and an algorithm, on the model; and the reward that it is given."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel.design import algorithm_of, load_design, with_settings
from accel.flows.bundle.target import Target
from accel.isa.codes import Flag
from accel.isa.sample import random_samples
from accel.plants.environment import Environment
from accel.plants.objective import objective_of, with_reward
from tests.bundles import ADAPT, ROOT, tiny
from tests.loops import MAGLEV, TIMER, ModelLoop, tiny_loop
from tests.strategies import examples

WIDE = {"hardware.word_bits": 24, "hardware.frac_bits": 18}
SEMI = {"learning.form": "semi-gradient"}
FORMED = SEMI | {
    "inputs": {"integrals": [[1.0, 0.0]], "differences": 1, "past_actions": 1, "hold_steps": 2}
}


class Cart(gymnasium.Env):
    """``shape`` picks the reward."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, shape="coupled", choices=0):
        self.shape, self.choices = shape, choices
        self.action_space = Discrete(choices) if choices else Box(-2.0, 2.0, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 2)
        return self.x, {}

    def step(self, action):
        u = action - 1.0 if self.choices else float(action[0])
        self.x = x = self.x + 0.1 * np.array([self.x[1], u + self.x[0]])
        ended = x[0] > 1.75 or x[0] < -3
        if self.shape == "round":
            ended = x @ x > 4
        reward = {
            "coupled": -((x[0] - 0.5 + 2 * x[1]) ** 2) - x[1] ** 2 - 0.25 * (u - 1) ** 2,
            "penalty": 2 - x[0] ** 2 - 30 * ended,
            "absolute": -abs(x[0]),
            "round": 1.0,
        }[self.shape]
        return x, reward, bool(ended), False, {}


def cart(shape, more=None):
    keys = {
        "plant": {"name": f"{__file__}:Cart", "options": {"shape": shape}},
        "plant.state_scale": 2.0,
        "plant.reward_scale": 20.0,
        "interface.converters": {"sensor_low": -8.0, "sensor_high": 8.0},
    }
    return tiny(keys | TIMER | SEMI | WIDE | {"actuator": {}} | (more or {}))


def found(design):
    fit = algorithm_of(design).fit()
    return with_reward(fit.design, fit.scaling).interface.reward


def maglev(more=None):
    plant = {"plant.name": f"{ROOT / 'examples/maglev.py'}:Maglev", "actuator": {}}
    scales = {"plant.state_scale": [0.0056, 0.867], "plant.reward_scale": 8.4}
    return tiny(plant | scales | {"plant.reward_offset": 1.0} | SEMI | MAGLEV | (more or {}))


def test_the_maglevs_reward_is_found_as_its_source_states_it():
    assert found(maglev()).model_dump(exclude_defaults=True) == {
        "q": [pytest.approx(0.006**-2, rel=1e-5), 0],
        "r": [0.1],
        "alive_reward": 1,
        "observation_target": [0, 0],
        "action_target": [1],
        "observation_low": {"0": -0.006},
        "observation_high": {"0": 0.006},
        "terminal_reward": 0,
    }


def test_a_penalty_and_lopsided_limits_are_found():
    reward = found(cart("penalty"))
    assert reward.terminal_penalty == pytest.approx(30) and reward.terminal_reward is None
    assert (reward.observation_low, reward.observation_high) == ({"0": -3}, {"0": 1.75})


@pytest.mark.parametrize(("shape", "cause"), [("absolute", "plant gives"), ("round", "ends its")])
def test_a_reward_that_cannot_be_expressed_is_refused_unless_frozen(shape, cause):
    with pytest.raises(accel.AccelError, match=f"cannot compute the reward.*{cause}.*frozen"):
        found(cart(shape))
    assert found(cart(shape, {"deploy.mode": "frozen"})) is None


@pytest.mark.parametrize(
    "wrong",
    [{"r": 0.12}, {"action_target": 0.9}, {"terminal_reward": -1.0}, {"observation_high": {}}],
)
def test_a_stated_reward_must_be_the_plants(wrong):
    right = {
        "q": [0.006**-2, 0.0],
        "r": 0.1,
        "alive_reward": 1.0,
        "action_target": 1.0,
        "observation_low": {"0": -0.006},
        "observation_high": {"0": 0.006},
        "terminal_reward": 0.0,
    }
    Target.of(maglev({"interface.reward": right}))
    with pytest.raises(accel.AccelError, match=r"\[interface.reward\] is not that of"):
        Target.of(maglev({"interface.reward": right | wrong}))


def linear_model(tmp_path):
    (tmp_path / "lag.py").write_text(
        "from scipy.signal import StateSpace\n"
        "lag = StateSpace([[1.02, 0.1], [0, 0.9]], [[0], [0.3]], [[1, 0], [0, 1]], [[0], [0]], "
        "dt=0.001)\n"
    )
    model = {
        "input_limits": {"u[0]": [-1.0, 2.0]},
        "setpoints": {"y[0]": [-1.0, 1.0], "y[1]": 0.25},
        "output_low": {"y[0]": -1.5, "y[1]": -1.0},
        "output_high": {"y[0]": 2.0, "y[1]": 3.0},
    }
    plant = {"name": f"{tmp_path}/lag.py:lag", "model": model, "cost": {"q": [1.0, 0.5], "r": 0.1}}
    scales = {"plant.state_scale": [2.0, 1.0, 0.5], "plant.state_offset": [0.1, 0.0, -0.2]}
    return cart("", {"plant": plant, "network.states": 3} | scales)


@pytest.mark.parametrize("kind", ["maglev", "narrow", "coupled", "penalty", "before_step", "model"])
def test_the_chip_earns_what_the_plant_gives(kind, tmp_path):
    sensors = {"interface.converters.sensor_bits": 20}
    designs = {
        "maglev": lambda: maglev(WIDE),
        "narrow": lambda: maglev(WIDE | {"hardware.operand_bits": 18}),
        "model": lambda: linear_model(tmp_path),
        "before_step": lambda: load_design(
            "ball-beam",
            TIMER | {"interface.converters": {"sensor_low": -20.0, "sensor_high": 20.0}},
        ),
    }
    design = with_settings(designs.get(kind, lambda: cart(kind))(), sensors)
    target = Target.of(with_settings(design, {"budget.period_us": 1000.0}))
    chip, units, ends = ModelLoop(target.shipment()), target.scaling, 0

    def act(observation, first=False):
        action = chip.actuators.values(chip.step(chip.sensors.nearest_levels(observation), first))
        return action, chip.model.read(chip.model.kernel.reward).item()

    with Environment(target.design) as plant:
        for _ in range(6):
            action, ours = act(plant.reset(), first=True)
            assert ours == 0
            for _ in range(150):
                observation, reward, terminal, _ = plant.step(action)
                action, ours = act(observation)
                earned = reward - units.reward_offset - terminal * units.terminal_offset
                assert ours == pytest.approx(earned / units.reward_scale, abs=2e-3, rel=2e-3)
                assert bool(chip.raw("episode_flags")[1]) == terminal
                if terminal:
                    ends += 1
                    break
    assert ends > 1


@pytest.mark.parametrize("mode", [{}, SEMI, ADAPT], ids=["classic", "learn", "adapt"])
def test_a_step_from_the_host_is_the_algorithms_own(mode):
    plain, wrapped = (Target.of(make(mode)).shipment().model() for make in (tiny, tiny_loop))
    for sample, _ in zip(random_samples(2, seed=1), range(60), strict=False):
        assert plain.step(*sample) == wrapped.step(*sample)
    assert all(
        (words == wrapped.snapshot()[name]).all() for name, words in plain.snapshot().items()
    )


@pytest.mark.parametrize("mode", [SEMI, FORMED], ids=["plain", "formed"])
def test_a_state_past_its_limits_is_terminal_once_and_then_first(mode):
    chip, plain = ModelLoop(Target.of(tiny_loop(mode)).shipment()), Target.of(tiny(mode))
    plain, kernel = plain.shipment().model(), chip.model.kernel
    story = [
        (0, Flag.FIRST),
        (1, 0),
        (2.6, Flag.TERMINAL),
        (2.7, Flag.FIRST),
        (2, Flag.FIRST),
        *[(1, 0)] * 4,
    ]
    for step, (position, flags) in enumerate(story):
        chip.step(chip.sensors.nearest_levels([position, 0.5]), first=step == 0)
        assert bool(chip.raw("past_limits")) == (position > 2.5)
        state, reward = (chip.model.read(view)[0] for view in (kernel.state, kernel.reward))
        plain.step(state, reward.item(), flags)
        assert all((each == chip.model.snapshot()[k]).all() for k, each in plain.snapshot().items())


@settings(max_examples=examples(25), deadline=None, derandomize=True)
@given(st.data())
def test_counts_mean_what_their_ranges_say(data):
    def draw(least, most):
        return data.draw(st.floats(least, most))

    formats = [(16, 12, 16), (18, 13, 18), (24, 18, 24), (14, 12, 14), (24, 18, 18)]
    word_bits, frac_bits, operand_bits = data.draw(st.sampled_from(formats))
    scale, offset, span = 10 ** draw(-4, 4), draw(-0.4, 0.4), 10 ** draw(-0.5, 2.5)
    sign, ends = data.draw(st.sampled_from([1, -1])), [draw(-3, -0.2), draw(0.3, 3)]
    converters = {
        "sensor_low": -sign * span * scale,
        "sensor_high": sign * span * scale,
        "sensor_bits": data.draw(st.integers(4, word_bits - 2)),
        "actuator_low": ends[::sign][0],
        "actuator_high": ends[::sign][1],
        "actuator_bits": data.draw(st.integers(4, word_bits - 6)),
    }
    keys = {"hardware.word_bits": word_bits, "hardware.frac_bits": frac_bits, "actuator": {}}
    keys |= {"hardware.operand_bits": operand_bits}
    keys |= {"plant.state_scale": scale, "plant.state_offset": offset * span * scale}
    keys |= {"interface.converters": converters, "interface.reward": {}, "actuator.high": 0.4}
    target = Target.of(tiny_loop(keys | SEMI))
    chip, format = ModelLoop(target.shipment()), target.program.kernel.format
    # What a narrow factor may lose, as a share of itself.
    lost = 2.0 ** (format.dropped_bits + 1 - operand_bits) * bool(format.dropped_bits)
    for wanted in np.random.default_rng(0).uniform(-1.5, 1.5, (20, 2)):
        levels = chip.sensors.nearest_levels((wanted + offset * span) * scale)
        action = chip.actuators.values(chip.step(levels))
        state = chip.sensors.values(levels) / scale - offset * span
        state = np.clip(state, -format.limit, format.limit)
        assert chip.model.read(chip.model.kernel.state)[0] == pytest.approx(
            state, abs=4 * format.lsb * max(1, np.abs(state).max()), rel=2 * lost
        )
        applied, count = (
            chip.model.read(chip.model.kernel.action).item(),
            abs(chip.actuators.resolution),
        )
        assert -1 - 1e-6 <= action <= 0.4 + 1e-6
        limited = applied > 0.4 - count or applied < count - 1
        assert abs(action - np.clip(applied, *ends)) <= count * (
            1 if limited else 0.55
        ) + lost * abs(applied)


@pytest.mark.parametrize("bits", [12, 16, 20])
def test_narrow_operands_lose_no_count_near_the_operating_point(bits):
    keys = WIDE | {"hardware.operand_bits": 18, "interface.converters.sensor_bits": bits}
    target = Target.of(maglev(keys))
    chip = ModelLoop(target.shipment())
    for offset in range(-40, 40, 3):
        chip.step(levels := chip.sensors.nearest_levels([0, 0]) + offset)
        wanted = chip.sensors.values(levels) / target.scaling.state_scale
        state = chip.model.read(chip.model.kernel.state)[0]
        assert state == pytest.approx(wanted, abs=2**-17, rel=2**-11)


def test_a_discrete_action_leaves_as_the_position_of_its_choice():
    more = {"plant.options.choices": 3, "interface.converters.actuator_bits": 2}
    target = Target.of(cart("penalty", more | {"learning.noise": 0.9}))
    chip, seen = ModelLoop(target.shipment()), set()
    for _ in range(100):
        level = chip.step(chip.sensors.nearest_levels([0.3, 0.1])).item()
        assert level == target.scaling.actions.member(chip.model.read(chip.model.kernel.action)[0])
        seen.add(level)
    assert seen == {0, 1, 2}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"interface.converters.sensor_low": [0.0] * 3}, "sensor_low has 3 values, not 2"),
        ({"interface.converters.sensor_low": 3.0}, "must differ"),
        ({"interface.converters.sensor_high": 2.4}, "sensor cannot show"),
        ({"interface.converters.sensor_bits": 15}, "up to 14 bits"),
        ({"interface.converters.actuator_low": None}, "actuator_low is needed"),
        ({"interface.converters.actuator_low": 1.1}, "is an allowed action"),
        ({"interface.reward.observation_low": {"2": 0.0}}, "names 2; the last is 1"),
        ({"interface.reward.observation_low": {"x": 0.0}}, "by its position"),
        ({"interface.reward.q": -1.0}, "interface.reward.q must make no cost negative"),
        ({"interface.reward": None}, "no plant to take a reward from"),
        ({"interface.converters": None}, "only a chip with"),
        ({"interface.stream": True}, "take the place of the stream port"),
        ({"plant.state_scale": 0.1}, "no Q4.12 word reaches"),
        ({"budget": {}}, "needs budget.period_us and budget.clock_mhz"),
        ({"budget.period_us": 5.0}, "the period has 60"),
    ],
)
def test_bad_keys_get_one_clear_error(keys, message):
    with pytest.raises(accel.AccelError, match=message):
        Target.of(tiny_loop(keys)).register_map()


def test_cost_counts_the_stage():
    plain, wrapped = (accel.cost(make(), compare=False).worst for make in (tiny, tiny_loop))
    assert wrapped.time_us * 12 > plain.time_us * 50


def test_a_models_own_cost_needs_no_probe(tmp_path):
    fit = algorithm_of(linear_model(tmp_path)).fit()
    assert objective_of(fit.design, fit.scaling).setpoints == ((0, 2),)
    assert with_reward(fit.design, fit.scaling).interface.reward is None


def test_a_real_run_counts_the_stage():
    short = {"training.steps": 300, "training.round_steps": 300, "training.score_episodes": 1}
    design = maglev(short)
    wrapped, plain = (
        accel.cost(each, compare=False, run=True)
        for each in (design, with_settings(design, {"interface": {}}))
    )
    more = [each.worst.cycles - each.real[each.variant].cycles for each in (wrapped, plain)]
    assert wrapped.real[wrapped.variant].cycles > plain.real[plain.variant].cycles + 50
    assert more[0] == pytest.approx(more[1], abs=40)
