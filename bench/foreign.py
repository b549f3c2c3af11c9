"""Plants from gym-electric-motor and pcgym, each with a PI that is optimised for it."""

from functools import cache

import gymnasium
import numpy as np
from scipy.optimize import minimize

from tests.episodes import mean_return


def current_loop():
    """A DC motor's current follows a wandering reference. The observation is a Tuple."""
    import gym_electric_motor

    plant = gym_electric_motor.make(
        "Cont-CC-PermExDc-v0", visualization=[], disable_env_checker=True
    )
    return gymnasium.wrappers.TimeLimit(plant, 300)


def reactor():
    """A stirred tank, whose concentration's set-point moves at step 30 of 60."""
    import pcgym

    return pcgym.make_env(
        {
            "model": "cstr",
            "N": 60,
            "tsim": 25,
            "SP": {"Ca": [0.85] * 30 + [0.9] * 30},
            "o_space": {"low": np.array([0.7, 300, 0.8]), "high": np.array([1, 350, 0.9])},
            "a_space": {"low": np.array([295]), "high": np.array([302])},
            "x0": np.array([0.8, 330, 0.8]),
            "r_scale": {"Ca": 1e3},
            "normalise_a": True,
            "normalise_o": True,
            "integration_method": "casadi",
        }
    )


# Each plant's error, first gains for the search, and the episodes that it tries them on.
LOOPS = {
    current_loop: (lambda y: y[1][0] - y[0][2], (0.45, 0.07), 10),
    reactor: (lambda y: 3 * y[0] - y[2], (1.0, 0.3), 1),
}


def pi(error, gains):
    integral = 0.0

    def control(observation):
        nonlocal integral
        now = error(observation)
        integral = np.clip(integral + gains[1] * now, -1, 1)
        return gains[0] * now + integral

    return control


@cache
def best_pi(make):
    """Return a function that makes the PI, fresh for an episode."""
    plant, (error, first, episodes) = make(), LOOPS[make]

    def cost(logs):
        return -mean_return(plant, lambda: pi(error, np.exp(logs)), range(episodes))

    start = np.log(first)
    options = {"initial_simplex": [start, *(start + np.eye(2))], "maxfev": 40}
    gains = np.exp(minimize(cost, start, method="Nelder-Mead", options=options).x)
    return lambda: pi(error, gains)
