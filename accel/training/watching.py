"""What the supervisor is told of a trained controller: how it behaves when all is well."""

from typing import Any

import numpy as np

from accel.isa.format import Floats
from accel.kernels.nn.guard.watch import SPIKE_WEIGHT
from accel.model import Model
from accel.training.rollout import RECORD_STEPS, Rollout

_EPISODES, _MOST_STEPS = 30, 60_000
# Added on each side: a share of half the range that was seen, and at least one of the scale.
_ENVELOPE_MARGIN, _LEAST_MARGIN = 0.25, 0.1
# The usual cost is above the settled one by a share of that, and of the mean with the starts.
_SETTLED_MARGIN, _MEAN_MARGIN = 0.25, 0.05
# Times the mean cost, the largest sum that was seen, and the steps of a start's transient.
_SPIKE, _ALARM, _SETTLE = 2, 2, 3
_LEAST_SETTLE_STEPS = 10
# A plant that has changed may ring for longer than the trained one. Turns of up to this length
# make no attempt longer, as it then has fewer of them.
_SAFE_SETTLE_STEPS = 50
_CHANCE = 10


def watch_keys(rollout: Rollout, model: Model, seed: int) -> dict[str, Any]:
    """Run ``model`` frozen through whole episodes, and return the keys that follow from them."""
    scaling, steps = rollout.scaling, rollout.length.steps
    run = rollout.recorder(model, seed, frozen=True, timeless=False)
    total = max(min(_EPISODES * steps, _MOST_STEPS), 2 * steps)
    low, high, rewards, firsts = np.inf, -np.inf, [], []
    for done in range(0, total, RECORD_STEPS):
        part = run(min(RECORD_STEPS, total - done))
        low = np.minimum(low, part.observations.min(axis=0))
        high = np.maximum(high, part.observations.max(axis=0))
        rewards.append(part.rewards)
        firsts.append(part.first)
    episodes = np.split(np.concatenate(rewards), np.flatnonzero(np.concatenate(firsts)))[1:]
    margin = np.maximum(_ENVELOPE_MARGIN * (high - low) / 2, _LEAST_MARGIN * scaling.state_scale)
    keys = {"envelope_low": (low - margin).tolist(), "envelope_high": (high + margin).tolist()}
    keys |= _cost_keys(
        [scaling.reward_offset - each[1:] for each in episodes], scaling.reward_scale
    )
    return {f"deploy.{key}": value for key, value in keys.items()}


def _cost_keys(episodes: list[Floats], unit: float) -> dict[str, Any]:
    # The offset is only near the best reward, so some steps may cost less than nothing.
    least = min(0.0, np.quantile(np.concatenate(episodes), 0.01))
    spike = least + max(_SPIKE * (np.concatenate(episodes).mean() - least), 1e-3 * unit)
    settle = np.median([_transient_steps(np.maximum(each - spike, 0)) for each in episodes])
    settle = max(_LEAST_SETTLE_STEPS, int(_SETTLE * settle))
    episodes = [each - (1 - SPIKE_WEIGHT) * np.maximum(each - spike, 0) for each in episodes]
    tails = [each[min(len(each) // 2, 3 * settle) :] for each in episodes]
    settled = np.concatenate(tails).mean()
    mean = np.concatenate(episodes).mean()
    usual = settled + _SETTLED_MARGIN * (settled - least) + _MEAN_MARGIN * (mean - least)
    sums = [np.cumsum(np.append(0.0, each - usual)) for each in episodes]
    alarm = _ALARM * max((each - np.minimum.accumulate(each)).max() for each in sums)
    # By chance alone, the sum passes h about once in exp(2 h drift / variance) excursions.
    variance = np.mean([(each - settled).sum() ** 2 / len(each) for each in tails])
    alarm = max(alarm, _CHANCE * variance / (2 * max(usual - settled, 1e-9 * unit)))
    return {
        "usual_cost": float(usual),
        "alarm_cost": float(max(alarm, 4 * settle * (usual - least), spike - least)),
        "spike_cost": float(spike),
        "settle_steps": max(settle, _SAFE_SETTLE_STEPS),
    }


def _transient_steps(spikes: Floats) -> int:
    """Return the first step after which waiting as long again adds little to their sum."""
    sums = np.cumsum(np.append(0.0, spikes))
    later = sums[np.minimum(2 * np.arange(len(sums)) + _LEAST_SETTLE_STEPS, len(spikes))]
    return int(np.argmax(sums >= 0.9 * later))
