"""Fitting the actor, on the host and in floats, to what another controller does."""

from itertools import pairwise

import numpy as np

from accel.algorithms.adhdp.settings import AdhdpDesign
from accel.isa.format import Floats
from accel.support.errors import AccelError
from accel.support.least_squares import least_squares

MAX_FITTED_WEIGHTS = 2000
# Each as (gain, inner gain, offset) of tanh.
_AS_TANH = {"tanh": (1.0, 1.0, 0.0), "half-tanh": (1.0, 0.5, 0.0), "logistic": (0.5, 0.5, 0.5)}
# Small weights leave the hidden units room to learn.
_RIDGE = 1e-4
_STEPS = 120


def fitted_actor(
    design: AdhdpDesign, weights: dict[str, Floats], states: Floats, actions: Floats
) -> dict[str, Floats]:
    """Return the actor's ``weights``, moved until it gives ``actions`` for ``states``."""
    network = design.network
    inputs = np.column_stack([np.ones(len(states))] * network.actor_bias + [states])
    sizes = [inputs.shape[1], *network.actor_layers, network.actions]
    shapes = [(units, fan_in) for fan_in, units in pairwise(sizes)]
    ends = np.cumsum([units * fan_in for units, fan_in in shapes])
    names = [name for name in weights if name.startswith("actor_")]
    if len(names) != len(shapes):
        raise AccelError(f"the {design.learning.form} form cannot start from a controller")
    if ends[-1] > MAX_FITTED_WEIGHTS:
        raise AccelError(
            f"the actor has {ends[-1]:,} weights, and at most {MAX_FITTED_WEIGHTS:,} can be fitted "
            "to a controller; lower network.actor_hidden"
        )
    squash = "tanh" if network.activation in ("tanh", "relu") else "half-tanh"
    activations = [*[network.activation] * len(network.actor_layers), squash]
    limit = design.hardware.format.limit / 2

    def layers(x: Floats) -> list[Floats]:
        parts = np.split(x.clip(-limit, limit), ends)
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]

    def forward(x: Floats) -> tuple[list[Floats], list[Floats]]:
        outputs, slopes = [inputs], []
        for layer, activation in zip(layers(x), activations, strict=True):
            output, slope = _activated(outputs[-1] @ layer.T, activation)
            outputs.append(output)
            slopes.append(slope)
        return outputs, slopes

    def jacobian(x: Floats, _: Floats) -> Floats:
        (outputs, slopes), parts = forward(x), list[Floats]()
        change = np.tile(np.eye(network.actions), (len(inputs), 1, 1))
        for layer, given, slope in reversed(list(zip(layers(x), outputs, slopes, strict=False))):
            change = change * slope[:, None]
            parts.insert(0, np.einsum("sau,si->uisa", change, given).reshape(layer.size, -1))
            change = change @ layer
        return np.vstack(parts)

    # Every second layer is stored transposed.
    stored = [weights[name].T if depth % 2 else weights[name] for depth, name in enumerate(names)]
    start = np.concatenate([each.ravel() for each in stored])
    found = least_squares(
        lambda x: (forward(x)[0][-1] - actions).ravel(),
        jacobian,
        start,
        ridge=_RIDGE,
        steps=_STEPS,
        # The error can stand still for some steps, and then fall tenfold.
        tolerance=0,
    )
    return {
        name: (layer.T if depth % 2 else layer).reshape(weights[name].shape)
        for depth, (name, layer) in enumerate(zip(names, layers(found), strict=True))
    }


def _activated(sums: Floats, activation: str) -> tuple[Floats, Floats]:
    """Return a layer's outputs, and their slopes."""
    if activation == "relu":
        return np.maximum(sums, 0), np.heaviside(sums, 0)
    gain, inner, offset = _AS_TANH[activation]
    curved = np.tanh(inner * sums)
    return gain * curved + offset, gain * inner * (1 - curved**2)
