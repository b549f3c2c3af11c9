"""Which learner a probed plant gets, and the settings of the replay form."""

from typing import TYPE_CHECKING, Any, NamedTuple

from accel.algorithms.adhdp.recipes import settings_for
from accel.design.because import Because, rounded_to

if TYPE_CHECKING:
    from accel.plants.probe import Findings
    from accel.plants.roaming import Roaming

# Online, one hidden layer copes with a curved plant of this many states and actions,
_MOST_ONLINE_INPUTS = 6
# and with one that its exploration does not topple in fewer steps than this.
_LEAST_ONLINE_STEPS = 12
_DECAYS, _LEAST_HORIZON_STEPS = 20, 10
# An action is held until a state has usually moved this share of its spread, but no longer than so.
_HELD_CHANGE, _MOST_HOLD_STEPS = 0.45, 4


class Recipe(NamedTuple):
    """Steps are the learner's, each of which may last several samples."""

    steps: int = 50_000
    horizon_steps: int = 50
    actor_units: int = 32
    activation: str = "relu"
    batch: int = 32
    critics: int = 1
    reward_steps: int = 3
    target_rate: float = 0.02
    critic_rate: float = 0.003
    actor_rate: float = 0.001
    last_rate_share: float = 0.1
    noise: float = 0.3
    noise_steps: float = 1.0
    last_noise_share: float = 0.35
    large_value: float = 10
    """What a large discounted return under noise is scaled to."""


_BALANCE = Recipe()
_TRACKING = Recipe(target_rate=0.04, last_rate_share=0.05, last_noise_share=0.2, large_value=16)
# With many inputs, smooth units find the optimum more exactly, though later.
_LARGE_TRACKING = _TRACKING._replace(
    steps=100_000, actor_units=64, activation="tanh", batch=16, reward_steps=2, noise=0.25
)
# In these two the reward comes long after the actions that earn it.
_SEARCH = Recipe(steps=25_000, noise=0.6, noise_steps=5, large_value=8)
_JOURNEY = Recipe(
    batch=16, critics=2, reward_steps=2, critic_rate=0.002, actor_rate=0.0005, noise=0.4
)


def learner_settings(findings: "Findings") -> dict[str, Any]:
    """Return design keys, as ``section.key``, for the cheapest learner that should work."""
    need = _need_for_replay(findings)
    if findings.learner == "replay" or (need and not findings.learner):
        why = f"{need}, which learning online does not cope with." if need else "it was asked for."
        return _replay_settings(findings) | {"learning.form": Because("replay", why)}
    why = "learning online is the cheaper way, and the probe saw nothing that needs replay."
    form = Because("semi-gradient", "it was asked for." if findings.learner else why)
    return settings_for(findings) | {"learning.form": form}


def _need_for_replay(findings: "Findings") -> str | None:
    roaming, inputs = findings.roaming, findings.states + findings.actions
    if roaming is None or findings.kind == "sparse":
        return None
    if findings.kind == "balance" and roaming.median_steps < _LEAST_ONLINE_STEPS:
        return f"noise topples the plant within {roaming.median_steps:.0f} steps"
    if roaming.has_payoff:
        return "the reward comes at a goal that only slow noise finds"
    if inputs <= _MOST_ONLINE_INPUTS:
        return None
    large = f"the plant has {inputs} states and actions"
    if findings.kind != "regulator":
        return f"{large}, and is {'unstable' if findings.kind == 'balance' else 'far from linear'}"
    if roaming.often_terminates and not roaming.has_quadratic_reward:
        return f"{large}, can crash, and has a reward that is far from quadratic"
    return None


def _recipe_for(findings: "Findings") -> Recipe:
    roaming = findings.roaming
    if findings.kind == "balance":
        return _BALANCE._replace(horizon_steps=findings.horizon_steps)
    if findings.kind == "sparse" or (roaming and roaming.has_payoff):
        return _SEARCH
    if roaming and roaming.often_terminates and not roaming.has_quadratic_reward:
        return _JOURNEY
    # The chip does not see the time, so it should not look far past a short episode's end.
    horizon = min(findings.horizon_steps, max(findings.length.steps // 4, _LEAST_HORIZON_STEPS))
    large = findings.states + findings.actions > _MOST_ONLINE_INPUTS
    return (_LARGE_TRACKING if large else _TRACKING)._replace(horizon_steps=horizon)


def _replay_settings(findings: "Findings") -> dict[str, Any]:
    recipe, roaming, hold = _recipe_for(findings), findings.roaming, findings.hold_steps
    keys: dict[str, Any] = {}
    if roaming and recipe in (_SEARCH, _JOURNEY):
        hold = min(max(1, int(_HELD_CHANGE / max(roaming.usual_change, 1e-9))), _MOST_HOLD_STEPS)
        keys |= _for_a_far_goal(roaming, hold)
    if roaming and findings.kind != "balance":
        value = roaming.large_value(findings.scaling["reward_offset"], recipe.horizon_steps * hold)
        keys["plant.reward_scale"] = rounded_to(unit := value / recipe.large_value, unit) or 1.0
    if findings.start:
        online = settings_for(findings)
        keys["training.start_gains"] = online["training.start_gains"]
        recipe = recipe._replace(actor_rate=recipe.actor_rate / 10)
    round_steps = max(hold * recipe.steps // _DECAYS, 2 * findings.length.steps)
    return keys | {
        "network.actor_hidden": [recipe.actor_units, 16],
        "network.critic_hidden": [64, 16],
        "network.activation": recipe.activation,
        "network.actor_bias": True,
        "learning.discount": round(1 - 1 / recipe.horizon_steps, 3),
        "learning.critic_rate": recipe.critic_rate,
        "learning.actor_rate": recipe.actor_rate,
        "learning.critic_iterations": 1,
        "learning.actor_iterations": 1,
        "learning.saturation_pull": 0.01,
        "learning.noise": recipe.noise,
        "learning.decay_every": recipe.steps // _DECAYS,
        "learning.rate_decay": round(recipe.last_rate_share ** (1 / _DECAYS), 3),
        "learning.min_rate": rounded_to(least := recipe.actor_rate * recipe.last_rate_share, least),
        "learning.noise_decay": round(recipe.last_noise_share ** (1 / _DECAYS), 3),
        "learning.min_noise": round(recipe.noise * recipe.last_noise_share, 3),
        "learning.hidden_weight_range": 0.5,
        "replay.memory": Because(8192, "more steps make learning steadier."),
        "replay.batch": recipe.batch,
        "replay.warmup_steps": 300,
        "replay.critics": recipe.critics,
        "replay.reward_steps": recipe.reward_steps,
        "replay.target_rate": recipe.target_rate,
        "replay.target_noise": 0.2 * (recipe.critics - 1),
        "replay.noise_steps": recipe.noise_steps,
        "training.steps": max(hold * recipe.steps, 5 * round_steps),
        "training.round_steps": round_steps,
        "training.whole_share": 1.0,
        "training.state_limit": 30.0,
    }


def _for_a_far_goal(roaming: "Roaming", hold: int) -> dict[str, Any]:
    """The probe's scales are for the start of an episode; these are for all of it."""
    offset, scale = roaming.state_scaling
    keys: dict[str, Any] = {"plant.state_offset": offset, "plant.state_scale": scale}
    if hold > 1:
        why = "the plant moves slowly, and fewer decisions bring its goal within the horizon."
        keys["inputs.hold_steps"] = Because(hold, why)
    return keys
