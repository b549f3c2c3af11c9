"""The replay form: against golden, in training, under the supervisor, and its refusals."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import accel
from accel import AccelError
from accel.algorithms.adhdp.twin import golden_matrices, golden_settings
from accel.flows.programs import compile_design
from accel.isa.codes import Flag
from accel.isa.format import NOISE_DEVIATION, RECIPROCAL_FLOOR_BITS
from accel.kernels import Builder, build_kernel
from accel.model import Model
from golden.replay import Replay, Settings
from tests.strategies import examples, replaying, shape
from tests.test_guard import SCRIPTED, Bench

FLAGS = [Flag.FIRST, 0, 0, Flag.TERMINAL, Flag.FIRST, 0, Flag.FROZEN, 0, 0, Flag.FIRST, 0, 0, 0]
layers = st.lists(st.integers(1, 11), min_size=1, max_size=3)
designs = st.builds(
    replaying,
    network__states=st.sampled_from([1, 2, 9]),
    network__actions=st.integers(1, 3),
    network__actor_hidden=layers,
    network__critic_hidden=layers,
    network__activation=st.sampled_from(["tanh", "relu"]),
    network__bias=st.booleans(),
    network__actor_bias=st.booleans(),
    learning__critic_iterations=st.sampled_from([1, 2, 0]),
    learning__actor_iterations=st.sampled_from([1, 2, 0]),
    learning__noise=st.sampled_from([0.3, 0.0]),
    learning__saturation_pull=st.sampled_from([0.0, 0.5]),
    learning__decay_every=st.integers(0, 3),
    learning__rate_decay=st.just(0.8),
    learning__noise_decay=st.just(0.9),
    learning__restart_decay=st.booleans(),
    actuator__low=st.sampled_from([-1.0, 0.125]),
    actuator__max_change=st.sampled_from([None, 0.25]),
    replay__memory=st.integers(4, 11),
    replay__batch=st.sampled_from([1, 3, 9]),
    replay__warmup_steps=st.integers(1, 3),
    replay__every=st.integers(1, 3),
    replay__critics=st.integers(1, 2),
    replay__reward_steps=st.integers(1, 4),
    replay__target_noise=st.sampled_from([0.0, 0.2]),
    replay__noise_steps=st.sampled_from([1.0, 5.0]),
)


class Generator:
    """The chip's random numbers, one at a time, from where ``model``'s stand."""

    def __init__(self, model):
        k = Builder(model.kernel.format)
        port, drawn = k.state("port", 0.0), k.state("drawn", 0.0)
        with k.when(Flag.FIRST):
            k.noise(drawn)
        with k.unless(Flag.FIRST):
            k.uniform(drawn)
        k.map(drawn, drawn, emit=True)
        kernel = k.finish(
            state=port, reward=k.state("r", 0.0), value=port, action=drawn, rest_action=[0.0]
        )
        self.model = Model(kernel)
        self.model.noise_state = model.noise_state

    def bell(self, count):
        draws = [self.model.step([0.0], flags=Flag.FIRST)[0] for _ in range(count)]
        return np.array(draws) / NOISE_DEVIATION

    def even(self, count):
        return np.array([self.model.step([0.0])[0] for _ in range(count)]) + 0.5


def matrices(design, model, prefix=""):
    """Return the actor's weights, and a list of each critic's."""
    weights = model.weights()

    def with_critic(name):
        renamed = {
            key.removeprefix(prefix).replace(name, "critic"): each
            for key, each in weights.items()
            if key.startswith((f"{prefix}actor", f"{prefix}{name}"))
        }
        return golden_matrices(design, renamed)

    pairs = [with_critic(name) for name in ("critic", "second_critic")[: design.replay.critics]]
    return pairs[0][0], [critic for _, critic in pairs]


def lock_step(design, seed, flags, floating=True):
    """Yield the model's largest difference from golden after each step."""
    model = Model(build_kernel(design), seed, floating=floating)
    keys = golden_settings(design) | design.replay.model_dump(exclude={"critics"})
    least_peak = model.kernel.format.lsb * 2**RECIPROCAL_FLOOR_BITS
    least_peak /= model.snapshot().get("peak_shrink", np.ones(1)).item()
    chance, rng = Generator(model), np.random.default_rng(seed)
    twin = Replay(Settings(**keys, least_peak=least_peak), *matrices(design, model), chance)
    for each in flags:
        state, reward = rng.uniform(-1, 1, design.network.states), rng.uniform(-1, 0)
        named = {flag.name.lower(): bool(each & flag) for flag in Flag}
        errors = [model.step(state, reward, each) - twin.step(state, reward, **named)]
        errors.append(model.value - twin.j)
        for prefix, kept in (("", "weights"), ("target_", "target")):
            actor, critics = matrices(design, model, prefix)
            for ours, theirs in zip(
                [actor, *critics], [twin.actor_learner, *twin.critics], strict=True
            ):
                errors += [w - v for w, v in zip(ours, getattr(theirs, kept), strict=True)]
        assert model.noise_state == chance.model.noise_state
        yield max(np.abs(error).max() for error in errors)


@settings(max_examples=examples(25), deadline=None, derandomize=True, phases=[Phase.generate])
@given(designs, st.integers(0, 99))
def test_float_model_equals_golden_over_wraps_of_the_memory(design, seed):
    assert max(lock_step(design, seed, 2 * FLAGS)) < 1e-10


def test_fixed_point_stays_near_golden():
    # With an odd highest slot, rounding half of it would draw other samples.
    design = replaying(
        learning__critic_rate=0.002, learning__actor_rate=0.002, replay__warmup_steps=6
    )
    assert 0 < max(lock_step(design, 0, 2 * FLAGS, floating=False)) < 1e-3


def test_a_snapshot_is_all_that_later_steps_depend_on():
    kernel = build_kernel(replaying(replay__critics=2, replay__every=2, replay__noise_steps=4))
    one, other, states = (
        Model(kernel, 1),
        Model(kernel, 2),
        np.random.default_rng(0).random((39, 4)),
    )
    for step, (state, flags) in enumerate(zip(states, 3 * FLAGS, strict=True)):
        if step == 11:
            other.restore(one.snapshot())
            other.noise_state = one.noise_state
        one.step(state, -state[0], flags)
        other.step(state, -state[0], flags)
    np.testing.assert_equal(one.snapshot(), other.snapshot())


def test_exploration_is_correlated_in_time_and_keeps_its_size():
    keys = {"learning__critic_iterations": 0, "learning__actor_iterations": 0}
    model = Model(build_kernel(replaying(**keys, learning__noise=0.2, replay__noise_steps=10)))
    actions = np.array([model.step(np.zeros(4))[0] for _ in range(20_000)])
    assert actions.std() == pytest.approx(0.2, rel=0.06)
    assert np.corrcoef(actions[1:], actions[:-1])[0, 1] == pytest.approx(0.9, abs=0.01)


def test_the_action_leaves_before_any_learning():
    small, large = (
        compile_design(replaying(replay__batch=batch, replay__critics=critics))
        for batch, critics in ((32, 1), (64, 2))
    )
    few, many = (each.counts(each.worst_path) for each in (small, large))
    assert many["cycles"] > 2 * few["cycles"]
    assert many["action_latency_cycles"] == few["action_latency_cycles"] < few["cycles"] / 20


def test_a_design_without_replay_has_none_of_its_hardware():
    machine = compile_design(shape("small", learning__form="semi-gradient")).machine
    assert (machine.table_words, machine.most_members, machine.draws_uniform) == (0, 1, False)


def test_under_the_supervisor_it_sleeps_then_learns_from_a_fresh_memory():
    keys = {key: each for key, each in SCRIPTED.items() if key.startswith("deploy")}
    design = replaying(
        **keys | {"deploy__learn_steps": 2000},
        network__states=2,
        replay__memory=256,
        replay__batch=8,
        network__bias=True,
        network__critic_hidden=16,
        network__activation="relu",
        learning__discount=0.5,
        learning__critic_rate=0.01,
        learning__actor_rate=0.0005,
    )
    bench = Bench(design=design)
    weights = bench.model.weights()
    assert all(bench.step(lambda _: 0.0) == bench.first for _ in range(100))
    np.testing.assert_equal(bench.model.weights(), weights)
    assert bench["replay_highest"] == 0

    # The better action depends on the state, so that no trim of the actions can find it.
    frozen, rng, costs = Model(bench.model.kernel), np.random.default_rng(0), [1.0]
    for state in rng.choice([-0.5, 0.5], (12_000, 2)):
        best = frozen.step(state, flags=Flag.FROZEN) + 0.4 * state[0]
        costs.append(float(np.sum((bench.model.step(state, -costs[-1]) - best) ** 2)))
    assert np.mean(costs[1:5]) == pytest.approx(0.04, rel=0.01)
    assert bench["promotions"] > 0 and np.mean(costs[-500:]) < 0.01


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"learning__form": "classic"}, "needs learning.form = replay"),
        ({"learning__discount": 1.0}, "learning.discount below 1"),
        ({"learning__critic_threshold": 0.1}, "critic_threshold is of no use"),
        ({"network__activation": "logistic"}, "tanh or relu"),
        ({"replay__warmup_steps": 7}, "warmup_steps below replay.memory"),
        ({"hardware__word_bits": 16, "hardware__frac_bits": 12, "replay__memory": 5000}, "4,096"),
        ({"replay__memory": 10**9}, "replay.memory"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, message):
    with pytest.raises(AccelError, match=message):
        accel.cost(replaying(**keys))


def test_a_weight_whose_input_has_gone_stays_where_it_is():
    model, rng = (
        Model(build_kernel(replaying(learning__critic_rate=0.003))),
        np.random.default_rng(0),
    )

    def weights_after(steps, used):
        for state in rng.uniform(-1, 1, (steps, 4)) * [used, 1, 1, 1]:
            model.step(state, -(state[1] ** 2))
        return model.weights()["critic_hidden_weights"][:, 0]

    learnt = weights_after(50, used=1)
    settled = weights_after(150, used=0)
    assert (settled != learnt).any() and (weights_after(2000, used=0) == settled).all()
