"""What the forms of ADHDP share: their layers, and the settings that decay."""

from math import sqrt

from accel.algorithms.adhdp.settings import AdhdpDesign, Learning
from accel.kernels import nn

# Wider layers start with smaller weights, so that their sums stay clear of saturation.
_WIDE_LAYER = 16


def actor_layers(design: AdhdpDesign, inputs: int, actions: int) -> list[nn.Dense]:
    network = design.network
    squash: nn.Activation = "tanh" if network.activation in ("tanh", "relu") else "half-tanh"
    return _layers(design, "actor", inputs, network.actor_layers, nn.Dense(actions, squash))


def critic_layers(design: AdhdpDesign, inputs: int) -> list[nn.Dense]:
    return _layers(design, "critic", inputs, design.network.critic_layers, nn.Dense(1))


def _layers(
    design: AdhdpDesign, name: str, inputs: int, hidden: list[int], last: nn.Dense
) -> list[nn.Dense]:
    learning = design.learning
    first, final = learning.hidden_weight_range, learning.output_weight_range
    if name == "actor" and learning.actor_weight_range is not None:
        first = learning.actor_weight_range
    if first is None:
        first = min(1.0, sqrt(_WIDE_LAYER / inputs))
    if final is None:
        final = min(1.0 if learning.classic else 0.1, sqrt(_WIDE_LAYER / hidden[-1]))
    layers = []
    for depth, units in enumerate(hidden, 1):
        number, where = (depth, f" in layer {depth}") if len(hidden) > 1 else ("", "")
        size = nn.Size(units, f"H{name[0]}{number}", f"the {name}'s hidden units{where}")
        layers.append(nn.Dense(size, design.network.activation, first if depth == 1 else None))
    return [*layers, last._replace(spread=final)]


def falling(learning: Learning, rate_gain: float = 1.0) -> list[nn.Falling]:
    """Return the critic's rate and the actor's, times ``rate_gain``, and then the noise.

    That is in units of the generator's own.
    """

    def rate(start: str) -> nn.Falling:
        fields = {"start": start, "decrement": "rate_decrement", "floor": "min_rate"}
        values = {field: getattr(learning, key) * rate_gain for field, key in fields.items()}
        keys = _in_learning(fields | {"factor": "rate_decay"})
        return nn.Falling(**values, factor=learning.rate_decay, keys=keys)

    noise = nn.Falling(
        learning.noise_deviation / nn.NOISE_DEVIATION,
        learning.noise_decay,
        floor=learning.min_noise / nn.NOISE_DEVIATION,
        keys=_in_learning({"start": "noise", "factor": "noise_decay", "floor": "min_noise"}),
    )
    return [rate("critic_rate"), rate("actor_rate"), noise]


def _in_learning(fields: dict[str, str]) -> dict[str, str]:
    return {field: f"learning.{key}" for field, key in fields.items()}
