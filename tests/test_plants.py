"""The built-in plants' physics, and users' plants behind the closed loop."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from accel import AccelError, init, load_design
from accel.design.scaling import Scaling
from accel.plants import BallBeam, CartPole, ClosedLoop, DcMotor, Linear, TripleLink, dynamics
from accel.plants import probe as probing
from accel.plants.builtin import BUILT_IN
from accel.plants.environment import Environment
from accel.plants.length import find_length
from tests.strategies import examples

FILE = Path(__file__).parent / "learning_plants.py"


def design_of(plant, states=4, **keys):
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    given = {"plant.name": plant, "network.states": states}
    return load_design(Path(__file__).parent.parent / "designs/small.toml", given | keys)


def probe(design):
    with Environment(design) as plant:
        return probing.probe(plant)


def after(plant, state, action, steps=1):
    plant.reset(seed=0)
    plant.state[:] = state
    for _ in range(steps):
        observation, *_ = plant.step(np.array(action))
    return observation


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("plant", BUILT_IN.values())
def test_built_in_plants_are_gymnasium_environments(plant):
    check_env(plant(sensor_noise=0.1, actuator_noise=0.1), skip_render_check=True)


@settings(max_examples=examples(20), deadline=None, derandomize=True)
@given(st.lists(st.floats(-0.2, 0.2), min_size=4, max_size=4))
def test_frictionless_cart_pole_has_gymnasiums_accelerations(state):
    theirs, order, period_s = gymnasium.make("CartPole-v1").unwrapped, [2, 3, 0, 1], 1e-7
    theirs.reset()
    theirs.state, theirs.tau = np.array(state)[order], period_s
    theirs.step(1)
    ours = after(CartPole(cart_friction=0, pole_friction=0, period_s=period_s), state, [10.0])
    np.testing.assert_allclose(ours[order], theirs.state, rtol=0, atol=1e-4 * period_s)


def triple_link_energy(x):
    """From the links' geometry, not from the equations of motion."""
    energy, joint_speed, joint_height = 1.014 * x[4] ** 2 / 2, np.array([x[4], 0.0]), 0.0
    for i, (angle, spin) in enumerate(zip(x[1:4], x[5:], strict=True)):
        mass, centre = dynamics.LINK_MASSES[i], dynamics.LINK_CENTRES[i]
        swing = spin * np.array([np.cos(angle), -np.sin(angle)])
        energy += mass * np.sum((joint_speed + centre * swing) ** 2) / 2
        energy += dynamics.LINK_INERTIAS[i] * spin**2 / 2
        energy += mass * 9.8 * (joint_height + centre * np.cos(angle))
        joint_speed = joint_speed + dynamics.LINK_LENGTHS[i] * swing
        joint_height += dynamics.LINK_LENGTHS[i] * np.cos(angle)
    return energy


def test_triple_link_conserves_energy_without_damping_and_loses_it_with():
    start = np.array([0, 0.3, -0.4, 0.2, 0.1, 0.5, -0.5, 1.0])
    free = after(TripleLink(cart_damping=0, joint_damping=0, period_s=2e-4), start, [0.0], 5000)
    damped = after(TripleLink(period_s=2e-4), start, [0.0], 5000)
    assert np.abs(free[1:4]).max() > 1.5
    assert triple_link_energy(free) == pytest.approx(triple_link_energy(start), abs=1e-6)
    assert triple_link_energy(damped) < triple_link_energy(start) - 0.1


def test_triple_link_has_the_known_unstable_poles():
    step = np.array([after(TripleLink(), 1e-7 * unit, [0.0]) for unit in np.eye(8)]).T / 1e-7
    poles = np.sort(np.log(np.abs(np.linalg.eigvals(step))) / 0.005)
    np.testing.assert_allclose(poles[-3:], [4.4, 8.8, 11.1], atol=0.1)


def test_motor_ball_and_linear_plant_match_their_closed_forms():
    speed = (0.1 * 12 / 2 - 0.15) / (0.1**2 / 2 + 1e-4)
    assert after(DcMotor(), [0, 0], [12.0], 400)[0] == pytest.approx(speed - 80)
    rolled = -5 / 7 * 9.8 * np.sin(0.1) * 0.5**2 / 2
    assert after(BallBeam(), [0, 0, 0.1, 0], [0.0], 10)[0] == pytest.approx(rolled)
    plant = Linear(
        a=[[1, 2], [3, 4]], b=[[1, 0], [0, 2]], q=[1, 2], r=[[1, 1], [1, 3]], action_limit=3
    )
    plant.state[:] = 1, -1
    state, reward, *_ = plant.step(np.array([1.0, 9.0]))
    assert (state.tolist(), reward) == ([0, 5], -(3 + 1 + 6 + 27))


def test_noise_has_the_size_asked_for():
    def readings(**noise):
        plant = Linear(a=[[0]], b=[[1]], **noise)
        plant.reset(seed=1)
        return np.array([plant.step(np.ones(1))[0][0] for _ in range(2000)])

    for kind in ("sensor_noise", "actuator_noise"):
        assert 0.099 < np.abs(readings(**{kind: 0.1}) - 1).max() <= 0.1
    assert readings(sensor_noise=0.3, gaussian_sensor=True).std() == pytest.approx(0.3, rel=0.05)


@pytest.mark.parametrize("terminates", [False, True])
def test_closed_loop_tells_termination_from_truncation(terminates):
    keys = {"plant__state_scale": 2.0, "plant__reward_offset": 1.0, "learning__discount": 0.9}
    loop = ClosedLoop(design_of(f"{FILE}:Countdown", plant__options__terminates=terminates, **keys))
    samples = [loop.sample] + [loop.apply([action]) for action in (0.2, -0.2, 0.2, 0.2)]
    assert [sample.state[0] for sample in samples] == [0, 0.5, 0, 0.5, 0]
    assert [sample.first for sample in samples] == [True, False, False, False, True]
    assert [sample.terminal for sample in samples] == [False, False, False, terminates, False]
    # Termination forfeits the offset of every later step: 0.9 + 0.81 + ... = 9.
    assert [sample.reward for sample in samples] == pytest.approx([0, 0, 0, -9 * terminates, 0])


@pytest.mark.parametrize(
    ("plant", "options", "message"),
    [
        (f"{FILE}:Valve", {"count": 257}, r"Discrete\(257.*or a Discrete of 2 to 256 choices"),
        (f"{FILE}:Valve", {"count": 1}, r"Discrete\(1.*or a Discrete of 2 to 256 choices"),
        (f"{FILE}:Named", {}, "observes Text.*needs a Box"),
        (f"{FILE}:Missing", {}, "defines no Missing"),
        (f"{FILE}:OldStyle", {}, r"failed in step\(\).*expected 5, got 4"),
        (f"{FILE}:Spring", {"fault": "raise"}, r"RuntimeError: the rig is offline \(line \d+\)"),
        (f"{FILE}:Spring", {"fault": "nan"}, "gave a NaN"),
        (f"{FILE}:Spring", {"colour": 1}, "colour"),
        ("absent.py:Plant", {}, "absent.py does not exist"),
        ("gym:Absent-v0", {}, "Absent"),
        ("cart-pole", {}, "no plant named cart-pole.*cartpole"),
        ("cartpole", {"pole_mas": 1}, "did you mean pole_mass"),
        ("cartpole", {"pole_mass": 0}, "pole_mass must be above 0"),
        ("cartpole", {"start": [1, 2]}, "start must be 4 numbers"),
        ("linear", {"a": [[1, 2]]}, "n × n and n × m"),
    ],
)
def test_a_bad_plant_gets_one_clear_error(plant, options, message):
    with pytest.raises(AccelError, match=message):
        probe(design_of(plant, plant__options=options))


def test_each_plant_gets_its_own_neighbours_as_they_are_now(tmp_path, monkeypatch):
    code = """import rig_start, rig_parts.more
from accel.plants import Linear
class Plant(Linear):
    def reset(self, **options):
        import rig_late
        return [rig_start.X + rig_parts.more.X, rig_late.X], {}
"""

    def first_state(folder, value):
        (folder / "rig_parts").mkdir(parents=True, exist_ok=True)
        (folder / "plant.py").write_text(code)
        for name in ("rig_start", "rig_late", "rig_parts/more"):
            (folder / f"{name}.py").write_text(f"X = {value}")
        keys = {"plant__state_scale": 1.0, "plant__action_scale": 1.0}
        return ClosedLoop(design_of(f"{folder}/plant.py:Plant", 2, **keys)).sample.state.tolist()

    (tmp_path / "rig_start.py").write_text("X = -1")
    monkeypatch.syspath_prepend(tmp_path)
    assert first_state(tmp_path / "one", 1) == [2, 1]
    assert first_state(tmp_path / "two", 2) == [4, 2]
    assert first_state(tmp_path / "two", 30) == [60, 30]
    assert first_state(tmp_path / "one", 400) == [800, 400]


def test_sizes_must_be_the_plants():
    with pytest.raises(AccelError, match=r"has 2 states.*network\.states is 4"):
        ClosedLoop(design_of("dc-motor"))
    with pytest.raises(AccelError, match="state_scale has 2 values, not 4"):
        ClosedLoop(design_of("cartpole", plant__state_scale=[1.0, 1.0]))


@pytest.mark.parametrize(
    ("plant", "kind"),
    [
        ("gym:CartPole-v1", "balance"),
        ("gym:Pendulum-v1", "nonlinear"),
        (f"{FILE}:Oven", "regulator"),
        (f"{FILE}:Countdown", "regulator"),
    ],
)
def test_probe_tells_the_kinds_apart(plant, kind):
    assert probe(design_of(plant)).kind == kind


@settings(max_examples=examples(4), deadline=None, derandomize=True)
@given(st.sampled_from([1e-3, 1.0, 1e3]), st.sampled_from([1e-3, 1e3]))
def test_probe_follows_a_change_of_units(state_unit, action_unit):
    def scales(x, u):
        options = {"a": [[1.1]], "b": [[x / u]], "q": x**-2, "r": u**-2, "start": x}
        found = probe(design_of("linear", plant__options=options | {"action_limit": np.inf}))
        scaling = found.scaling
        return (
            scaling["state_scale"][0] / x,
            scaling["action_scale"][0] / u,
            scaling["reward_scale"],
        )

    assert scales(state_unit, action_unit) == pytest.approx(scales(1.0, 1.0), rel=0.05)


class Shift(gymnasium.Env):
    """It ends late, by a count of steps, by a sum of seconds or by a clock that is hidden."""

    observation_space = action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,), np.float64)

    def __init__(self, clock="none"):
        self.clock, self.moved = clock, 0.0

    def reset(self, *, seed=None, options=None):
        self.time = {"steps": 0, "seconds": 0.0, "hidden": [0]}.get(self.clock)
        return np.zeros(1), {}

    def step(self, action):
        self.moved = float(action[0])
        if self.time is not None:
            self.time += [0] if self.clock == "hidden" else 1
        age = len(self.time) - 1 if self.clock == "hidden" else self.time
        return action, 0.0, age == 3500, False, {}


@pytest.mark.parametrize("clock", ["steps", "seconds", "hidden", "none"])
def test_only_a_plant_with_no_clock_is_soon_taken_to_be_endless(clock):
    keys = {"plant.name": f"{__file__}:Shift", "plant.options": {"clock": clock}}
    with Environment(load_design("cartpole", keys)) as plant:
        length = find_length(plant, Scaling.plain(1, 1))
        assert length.endless if clock == "none" else length.steps == 3500
        assert plant.next_seed == (1 if clock == "none" else 3)


def test_a_task_whose_steps_all_cost_the_same_keeps_that_cost(tmp_path):
    plant = init(tmp_path / "car.toml", "gym:MountainCar-v0").plant
    assert (-1 - plant.reward_offset) / plant.reward_scale == -0.1
