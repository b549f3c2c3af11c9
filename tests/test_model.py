"""The model's fixed-point arithmetic against exact fractions, and its promises to callers."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accel.isa.codes import Flag
from accel.isa.format import NOISE_DEVIATION, Format
from accel.kernels import build_kernel
from accel.kernels.builder import Builder
from accel.model import Model
from accel.support.errors import AccelError
from tests.strategies import designs, examples, shape

quick = settings(max_examples=examples(60), deadline=None, derandomize=True)


def model_of(k, inputs):
    reward, action = k.state("reward", 0.0), k.map(k.scalars("action"), 0, emit=True)
    return Model(
        k.finish(state=inputs, reward=reward, value=reward, action=action, rest_action=[0])
    )


@quick
@given(st.integers(8, 28), st.data())
def test_a_sum_is_rounded_to_even_and_saturated_once(word_bits, data):
    format = Format(word_bits, data.draw(st.integers(3, word_bits - 2)))
    length, terms = data.draw(st.integers(1, 20)), data.draw(st.integers(1, 9))
    k = Builder(format)
    matrix, inputs = k.weights("matrix", length, terms, 0), k.state("inputs", *[0.0] * terms)
    result = k.matvec(k.vector("result", length), matrix, inputs, 1, subtract=True)
    model, rng = model_of(k, inputs), np.random.default_rng(data.draw(st.integers(0, 99)))
    limit = 1 << data.draw(st.integers(1, word_bits - 1))
    model.raw(matrix)[:] = weights = rng.integers(-limit, limit, (length, terms))
    # Halves make ties, which random words almost never do.
    words = rng.choice([1 << (format.frac_bits - 1), format.word_min, limit - 1], terms)
    model.step(format.to_floats(words))

    one = 1 << format.frac_bits
    exact = [round(one - Fraction(int(row @ words), one)) for row in weights]
    assert (
        model.raw(result)[:, 0].tolist()
        == np.clip(exact, format.word_min, format.word_max).tolist()
    )
    outside = sum(not format.word_min <= word <= format.word_max for word in exact)
    assert model.take_activity()[1]["saturations"] == outside


def test_noise_is_centred_with_its_stated_deviation():
    k = Builder(Format(24, 18))
    drawn = k.noise(k.scalars("samples", 40_000))
    model = model_of(k, k.state("inputs", 0.0))
    model.step([0.0])
    samples = model.read(drawn)[0]
    assert abs(samples.mean()) < 4 * NOISE_DEVIATION / 200
    assert samples.std() == pytest.approx(NOISE_DEVIATION, rel=0.02)
    assert abs(np.corrcoef(samples[1:], samples[:-1])[0, 1]) < 0.02
    model.step([0.0], flags=Flag.FROZEN)
    assert not model.read(drawn).any()


@quick
@given(designs)
def test_a_snapshot_holds_all_that_later_steps_depend_on(design):
    kernel, rng = build_kernel(design), np.random.default_rng(0)
    states = rng.uniform(-1, 1, (6, design.network.states))
    going, resumed = Model(kernel, 1), Model(kernel, 2)
    for state in states[:3]:
        going.step(state, -0.5)
    resumed.restore(going.snapshot())
    resumed.noise_state = going.noise_state
    for state in states[3:]:
        np.testing.assert_array_equal(going.step(state, -0.5), resumed.step(state, -0.5))
    np.testing.assert_equal(going.snapshot(), resumed.snapshot())


@quick
@given(designs)
def test_actions_keep_their_limits_and_frozen_steps_learn_nothing(design):
    model, rng = Model(build_kernel(design)), np.random.default_rng(0)
    actuator, lsb = design.actuator, model.kernel.format.lsb
    last = np.array(model.kernel.rest_action)
    for flags in range(8):
        before = model.weights()
        action = model.step(rng.uniform(-100, 100, design.network.states), -100, flags)
        assert (actuator.low - lsb <= action).all() and (action <= 1).all()
        assert np.abs(action - last).max() <= (actuator.max_change or 2) + lsb
        if flags & Flag.FROZEN:
            np.testing.assert_equal(model.weights(), before)
        last = action


@pytest.mark.parametrize(("state", "reward"), [([0, np.nan, 0, 0], 0), ([0] * 4, np.nan), ([0], 0)])
def test_a_bad_sample_is_refused_and_changes_nothing(state, reward):
    model = Model(build_kernel(shape("small")))
    before = model.snapshot()
    with pytest.raises(AccelError):
        model.step(state, reward)
    np.testing.assert_equal(model.snapshot(), before)
