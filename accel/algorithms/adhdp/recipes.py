"""Learning settings for each kind of plant, given a probe's scaling."""

from typing import TYPE_CHECKING, Any, NamedTuple

from accel.design.because import Because

if TYPE_CHECKING:
    from accel.plants.probe import Findings, Kind

_DECAYS = 20


class Recipe(NamedTuple):
    steps: int
    state_limit: float
    critic_rate: float
    actor_rate: float
    noise: float
    last_rate_share: float
    """What is left of the rates at the end."""
    last_noise_share: float
    critic_weight_range: float
    actor_weight_range: float


RECIPES: dict["Kind", Recipe] = {
    "regulator": Recipe(100_000, 4.0, 0.02, 0.007, 0.34, 0.22, 0.6, 1.3, 0.12),
    "balance": Recipe(100_000, 4.0, 0.045, 0.0025, 0.6, 0.16, 0.6, 1.6, 0.5),
    "sparse": Recipe(100_000, 8.0, 0.02, 0.01, 1.0, 0.3, 1.0, 0.9, 1.4),
    "nonlinear": Recipe(100_000, 8.0, 0.02, 0.035, 1.0, 0.3, 1.0, 0.9, 1.4),
}
FROM_A_START = Recipe(50_000, 4.0, 0.02, 0.0005, 0.3, 0.9, 1.0, 1.3, 0.3)
_START = (
    "the best linear controller for a model that was fitted to the plant. The actor is fitted to "
    "it before it learns, and it is the classical controller in the scores."
)


def settings_for(findings: "Findings") -> dict[str, Any]:
    """Return design keys, as ``section.key``, for a probed plant."""
    recipe = FROM_A_START if findings.start else RECIPES[findings.kind]
    horizon, hold = findings.horizon_steps, findings.hold_steps
    inputs = findings.states + findings.actions
    # A quadratic value has about inputs² / 2 terms. A wider critic takes larger steps at the
    # same rate, and so does one with more inputs.
    critic_hidden = min(max(24, 8 * inputs), 256)
    steps = recipe.steps * min(max(1, inputs // 4), 4)
    # Steps count decisions, and held ones take many samples each.
    steps = steps // min(hold, 4) // _DECAYS * _DECAYS
    round_steps = max(hold * steps // 10, 2 * findings.length.steps)
    critic_rate = recipe.critic_rate * min(1.0, 40 / critic_hidden)
    narrowing = min(1.0, 6 / inputs) ** 0.5
    return {
        "network.actor_hidden": max(8, 4 * findings.actions),
        "network.critic_hidden": critic_hidden,
        "network.actor_bias": not findings.centred,
        "learning.discount": round(1 - 1 / horizon, 3),
        "learning.critic_rate": _short(critic_rate),
        "learning.actor_rate": recipe.actor_rate,
        "learning.critic_iterations": 3,
        "learning.actor_iterations": 1,
        "learning.saturation_pull": 0.03,
        "learning.noise": recipe.noise,
        "learning.decay_every": steps // _DECAYS,
        "learning.rate_decay": _short(recipe.last_rate_share ** (1 / _DECAYS)),
        "learning.min_rate": _short(recipe.last_rate_share * min(critic_rate, recipe.actor_rate)),
        "learning.noise_decay": _short(recipe.last_noise_share ** (1 / _DECAYS)),
        "learning.min_noise": _short(recipe.noise * recipe.last_noise_share),
        "learning.hidden_weight_range": _short(recipe.critic_weight_range * narrowing),
        "learning.actor_weight_range": _short(recipe.actor_weight_range * narrowing),
        "training.steps": max(hold * steps, 5 * round_steps),
        "training.round_steps": round_steps,
        "training.state_limit": recipe.state_limit,
    } | ({"training.start_gains": Because(findings.start, _START)} if findings.start else {})


def _short(value: float) -> float:
    return float(f"{value:.3g}")
