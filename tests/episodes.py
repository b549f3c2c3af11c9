"""Whole episodes as a user would run them, with none of accel's own loop."""

from typing import NamedTuple

import numpy as np


class Played(NamedTuple):
    total: float
    observations: list
    actions: list


def play(plant, policy, seed, most_steps=10**6):
    observation, _ = plant.reset(seed=seed)
    policy.reset()
    total, observations, actions, over = 0.0, [], [], False
    while not over and len(actions) < most_steps:
        observations.append(observation)
        actions.append(policy(observation))
        observation, reward, terminated, truncated, _ = plant.step(actions[-1])
        total, over = total + reward, terminated or truncated
    return Played(total, observations, actions)


def mean_return(plant, new_controller, seeds):
    """Score a function of the observation that is made afresh for each episode."""
    total, space = 0.0, plant.action_space
    for seed in seeds:
        observation, control, over = plant.reset(seed=seed)[0], new_controller(), False
        while not over:
            action = np.clip(np.atleast_1d(control(observation)), space.low, space.high)
            observation, reward, terminated, truncated, _ = plant.step(action)
            total, over = total + reward, terminated or truncated
    return total / len(seeds)
