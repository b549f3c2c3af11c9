"""Random designs for property tests."""

import math
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st

from accel.design import load_design

DESIGNS = Path(__file__).parent.parent / "designs"


def examples(count):
    """Return ``count`` with ``--regress``, and about a third of it without."""
    return math.ceil(count * settings.default.max_examples / 100)


def shape(name, **keys):
    """Load a benchmark shape. ``learning__form`` sets ``learning.form``."""
    changes = {key.replace("__", "."): value for key, value in keys.items()}
    return load_design(DESIGNS / f"{name}.toml", changes)


def replaying(**keys):
    """Load a small design of the replay form, whose memory wraps within a few steps."""
    usual = {
        "learning__form": "replay",
        "learning__critic_rate": 0.02,
        "learning__actor_rate": 0.01,
        "learning__critic_iterations": 1,
        "learning__actor_iterations": 1,
        "learning__output_weight_range": 0.5,
        "replay__memory": 7,
        "replay__batch": 3,
        "replay__warmup_steps": 2,
        "replay__target_rate": 0.125,
    }
    return shape("small", **usual | keys)


widths = st.integers(1, 19)
layers = widths | st.lists(widths, min_size=2, max_size=4)

designs = st.builds(
    shape,
    st.just("small"),
    network__states=st.sampled_from([1, 2, 5, 19]),
    network__actions=st.integers(1, 3),
    network__actor_hidden=layers,
    network__critic_hidden=layers,
    network__activation=st.sampled_from(["tanh", "half-tanh", "logistic", "relu"]),
    network__bias=st.booleans(),
    network__actor_bias=st.booleans(),
    learning__form=st.sampled_from(["classic", "semi-gradient"]),
    learning__schedule=st.sampled_from(["conventional", "virtual", "hoisted"]),
    learning__objective=st.sampled_from(["maximise", "target"]),
    learning__target_value=st.sampled_from([0.0, 0.2]),
    learning__critic_rate=st.just(0.02),
    learning__actor_rate=st.just(0.02),
    learning__hidden_weight_range=st.just(0.5),
    learning__output_weight_range=st.just(0.5),
    learning__critic_iterations=st.integers(0, 10),
    learning__actor_iterations=st.integers(0, 10),
    learning__critic_threshold=st.sampled_from([0.0, 0.01, 0.1]),
    learning__actor_threshold=st.sampled_from([0.0, 0.01, 0.1]),
    learning__noise=st.sampled_from([0.0, 0.3]),
    learning__decay_every=st.integers(0, 3),
    learning__rate_decay=st.sampled_from([1.0, 0.7]),
    learning__rate_decrement=st.sampled_from([0.0, 0.004]),
    learning__min_rate=st.sampled_from([0.0, 0.01]),
    learning__noise_decay=st.just(0.9),
    learning__min_noise=st.sampled_from([0.0, 0.28]),
    learning__saturation_pull=st.sampled_from([0.0, 0.5]),
    learning__restart_decay=st.booleans(),
    actuator__low=st.sampled_from([-1.0, 0.1]),
    actuator__max_change=st.sampled_from([None, 0.2]),
    hardware__operand_bits=st.sampled_from([18, 24]),
    hardware__lanes=st.sampled_from([1, 2, 3, 8, 9, 64]),
)
