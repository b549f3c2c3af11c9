"""Stacks, tables and narrow factors on the model, against whole numbers in NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accel.isa.codes import Space
from accel.isa.format import Format
from accel.kernels import Builder, KernelError, Role
from accel.model import Model

FORMAT = Format(24, 18, 6)
quick = settings(max_examples=40, deadline=None, derandomize=True)


def stored(k, name, length, columns):
    space = Space.SCALAR if length is None else Space.VECTOR
    return k.buffer(name, space, length or 1, columns, role=Role.STATE)


def stepped(k, seed=0, floating=False, **words):
    """Return the model after one step from random words, and those words."""
    port = k.state("port", 0.0, 0.0, 0.0)
    action = k.map(port.part(2), 0, emit=True)
    ports = {"state": port.part(0, 1), "reward": port.part(1, 1), "value": action}
    model = Model(k.finish(**ports, action=action, rest_action=[0.0]), floating=floating)
    rng = np.random.default_rng(seed)
    drawn = {
        name: rng.integers(-1 << 18, 1 << 18, old.shape) for name, old in model.snapshot().items()
    }
    model.restore(drawn | words)
    model.step([0.0])
    return model, drawn


def narrowed(words):
    return np.where((words >= -1 << 17) & (words < 1 << 17), words, words >> 6 << 6)


def as_words(sums):
    return FORMAT.to_words(sums / 2**36)


@quick
@given(st.integers(1, 20), st.integers(1, 18), st.integers(1, 11), st.booleans())
def test_a_layers_passes_over_a_minibatch_are_matrix_products(units, inputs, batch, floating):
    k = Builder(FORMAT)
    weights, x = stored(k, "w", units, inputs), stored(k, "x", None, batch * inputs)
    change, shares = stored(k, "change", units, batch), stored(k, "shares", None, batch)
    rows, changes = x.stacked(batch), change.stacked(batch)
    k.matvec(stored(k, "forward", units, batch).stacked(batch), weights, rows)
    k.dot(stored(k, "back", None, batch * inputs).stacked(batch), weights, changes)
    k.matvec(stored(k, "gradient", units, inputs).stacked(inputs), change, rows.transposed())
    k.scalar_dot(stored(k, "mean", None, inputs).stacked(inputs), shares, rows.transposed())
    k.scalar_dot(stored(k, "norms", None, batch).stacked(batch), rows, rows)
    k.map(stored(k, "scaled", None, batch * inputs).stacked(batch), shares.stacked(batch), rows)
    model, words = stepped(k, units, floating)

    factor = (lambda words: words) if floating else narrowed
    w, change, shares = (factor(words[name]) for name in ("w", "change", "shares"))
    x = factor(words["x"]).reshape(batch, inputs)
    expected = {"forward": w @ x.T, "back": change.T @ w, "gradient": change @ x}
    expected |= {"mean": shares @ x, "norms": (x * x).sum(1), "scaled": shares.T * x}
    for name, sums in expected.items():
        wanted = sums / 2**36 if floating else as_words(sums)
        np.testing.assert_allclose(model.snapshot()[name].ravel(), wanted.ravel(), 1e-12, 0, name)


def test_a_product_with_the_constant_1_keeps_every_bit():
    k = Builder(FORMAT)
    x, y = stored(k, "x", None, 9), stored(k, "y", None, 9)
    k.map(stored(k, "sum", None, 9), x, 1, y)
    k.map(stored(k, "product", None, 9), x, k.setting("one", 1.0))
    model, words = stepped(k, one=np.array([[1 << 18]]))
    assert (model.snapshot()["sum"] == words["x"] + words["y"]).all()
    assert (model.snapshot()["product"] == narrowed(words["x"])).all()
    assert (narrowed(words["x"]) != words["x"]).any()


@pytest.mark.parametrize("slot", [-1, 0, 4, 5])
def test_a_slot_outside_the_table_stores_nothing_and_fetches_0(slot):
    k = Builder(FORMAT)
    table, at, record = k.table("records", 5, 3), k.state("slot", 0.0), stored(k, "record", None, 2)
    k.store(table.part(1), at, record)
    k.fetch(stored(k, "fetched", None, 3), table, at)
    model, words = stepped(k, slot=np.array([[slot]]))
    if exists := 0 <= slot < 5:
        words["records"][slot, 1:] = words["record"]
    assert (model.snapshot()["records"] == words["records"]).all()
    assert (model.snapshot()["fetched"] == (words["records"][slot] if exists else 0)).all()


def test_uniform_noise_is_even():
    k = Builder(FORMAT)
    drawn = k.uniform(k.scalars("drawn", 20_000))
    samples = stepped(k)[0].read(drawn)[0]
    assert np.histogram(samples, 10, (-0.5, 0.5))[0] == pytest.approx([2000] * 10, rel=0.08)
    assert abs(np.corrcoef(samples[1:], samples[:-1])[0, 1]) < 0.03


@pytest.mark.parametrize(
    ("rule", "operation"),
    [
        ("equal runs", lambda k, x, y: x.stacked(4)),
        ("members", lambda k, x, y: k.map(x.stacked(2), y.stacked(3).part(0, 1))),
        ("a result of its own", lambda k, x, y: k.map(x.part(0, 3), y.stacked(2))),
        ("can be transposed", lambda k, x, y: k.map(x.stacked(3), y.stacked(2).transposed())),
        ("read where it is written", lambda k, x, y: k.map(x.stacked(2), x.part(0, 3))),
        ("neither keeps nor emits", lambda k, x, y: k.map(x.stacked(2), y.stacked(2), emit=True)),
    ],
)
def test_a_broken_rule_is_named(rule, operation):
    k = Builder(FORMAT)
    with pytest.raises(KernelError, match=rule):
        operation(k, stored(k, "x", None, 6), stored(k, "y", None, 6))


def test_the_gaps_between_members_are_not_written():
    k = Builder(FORMAT)
    rows = k.scalars("rows", 6)
    k.map(rows.stacked(2).part(0, 2), 1)
    k.map(stored(k, "copy", None, 6), rows)
    with pytest.raises(KernelError, match="rows is scratch"):
        stepped(k)
