"""Seeded random designs, over all that shapes the hardware or the program."""

from pathlib import Path
from random import Random

from accel.algorithms.adhdp.settings import SCHEDULES
from accel.design.load import build_design
from accel.flows.programs import compile_design
from accel.isa.format import NOISE_DEVIATION
from accel.support.errors import AccelError

ACTIVATIONS = ("tanh", "half-tanh", "logistic", "relu")
FORMS = ("classic", "semi-gradient")
ONLINE = [f"learning.{key}" for key in ("target_value", "critic_threshold", "actor_threshold")]
ROUNDED = [
    *(f"learning.{key}" for key in ("discount", "critic_rate", "actor_rate", "min_rate")),
    *(f"learning.{key}" for key in ("rate_decay", "rate_decrement", "noise_decay")),
    *("prediction.momentum", "prediction.grid.discount"),
]


def design_of(settings, name="regression"):
    return build_design({"name": name}, settings, name, Path())


def random_settings(seed):
    """Return a design's keys. A sixth predict, a third are deep, a sixth replay."""
    random = Random(seed)
    while True:
        hardware = _hardware(random)
        workload = _prediction if seed % 6 == 5 else _control
        settings = hardware | workload(random, hardware["hardware.lanes"])
        settings = _in_words(_deepened(settings, seed) if seed % 6 in (1, 4) else settings)
        if seed % 6 != 5 and seed % 4 == 3:
            settings |= _supervised(seed)
        if seed % 6 != 5 and seed % 5 == 2:
            settings = {k: v for k, v in settings.items() if k not in ONLINE} | _replaying(random)
        if seed % 3 == 1:
            word_bits = settings["hardware.word_bits"]
            settings["hardware.operand_bits"] = random.randint(max(8, word_bits - 8), word_bits)
        try:
            compile_design(design_of(settings))
        except AccelError:
            continue  # A setting that does not fit this number format.
        return settings


def _supervised(seed):
    """Return keys with which the supervisor gets far within a few steps."""
    pick = Random(f"supervisor {seed}").choice
    return {
        "learning.form": "semi-gradient",
        "deploy.mode": "adapt",
        "deploy.settle_steps": 1,
        "deploy.learn_steps": pick([1, 8]),
        "deploy.alarm_cost": pick([0.01, 1.0]),
        "deploy.envelope_high": pick([0.75, 1.5]),
        "deploy.noise": pick([0.0, NOISE_DEVIATION]),
        "deploy.reach": pick([0.25, 1.0]),
    }


def _replaying(random):
    """Return keys with which a replay memory fills, and wraps, within a few steps."""
    pick = random.choice
    return {
        "network.activation": pick(["relu", "tanh"]),
        "learning.form": "replay",
        "learning.objective": "maximise",
        "learning.discount": pick([0.5, 0.875]),
        "learning.critic_iterations": pick([0, 1, 1, 2]),
        "learning.actor_iterations": pick([0, 1, 1, 2]),
        "learning.saturation_pull": pick([0.0, 0.25]),
        "replay.memory": pick([2, 3, 4, 5]),
        "replay.batch": pick([1, 2, 3, 5]),
        "replay.warmup_steps": 1,
        "replay.every": pick([1, 1, 2]),
        "replay.critics": pick([1, 2]),
        "replay.reward_steps": pick([1, 2, 3]),
        "replay.target_rate": pick([0.125, 1.0]),
        "replay.target_noise": pick([0.0, NOISE_DEVIATION]),
        "replay.noise_steps": pick([1.0, 4.0]),
    }


def _deepened(settings, seed):
    random = Random(f"layers {seed}")
    return settings | {
        key: [settings[key], *(random.randint(1, 5) for _ in range(random.randint(1, 2)))]
        for key in ("network.actor_hidden", "network.critic_hidden")
    }


def _in_words(settings):
    """Move each rate and factor onto a word, as short words would otherwise refuse most of them."""
    lsb = 2.0 ** -settings["hardware.frac_bits"]
    steps = dict.fromkeys(ROUNDED, lsb) | {"learning.noise": lsb * NOISE_DEVIATION}
    return settings | {
        key: max(1, round(settings[key] / step)) * step
        for key, step in steps.items()
        if settings.get(key)
    }


def _hardware(random):
    word_bits = random.choice([8, 12, 18, 24, 28, *[random.randint(8, 28)] * 5])
    return {
        "hardware.lanes": random.choice([*range(1, 10)] * 4 + [16, 17, 64, random.randint(10, 63)]),
        "hardware.word_bits": word_bits,
        "hardware.frac_bits": random.choice(
            [word_bits - 2, word_bits - 4, word_bits * 2 // 3, random.randint(3, word_bits - 2)]
        ),
        "interface.stream": random.random() < 0.2,
    }


def _size(random, lanes):
    return max(1, random.choice([1, lanes - 1, lanes, lanes + 1, 7, random.randint(2, 13)]))


def _control(random, lanes):
    # Icarus takes long over many lanes, so wide arrays get few weights to load.
    pick, wide = random.choice, lanes > 9
    return {
        "network.states": pick([1, 2] if wide else [1, 2, 3, 4, 5, 7, 17]),
        "network.actions": pick([1, 1, 2, 3]),
        "network.actor_hidden": _size(random, 2 if wide else lanes),
        "network.critic_hidden": _size(random, lanes),
        "network.activation": pick(ACTIVATIONS),
        "network.bias": pick([False, True]),
        "network.actor_bias": pick([False, True]),
        "learning.form": pick(FORMS),
        "learning.schedule": pick(SCHEDULES),
        "learning.objective": pick(["maximise", "target", "target"]),
        "learning.target_value": pick([0.0, 0.25]),
        "learning.discount": pick([0.75, 0.95, 1.0]),
        "learning.critic_rate": pick([0.02, 0.2, 0.9]),
        "learning.actor_rate": pick([0.02, 0.4, 0.9]),
        "learning.output_weight_range": pick([0.1, 1.0, 1.0]),
        "learning.critic_iterations": pick([0, 1, 2, 3, 5]),
        "learning.actor_iterations": pick([0, 1, 2, 3, 5]),
        "learning.critic_threshold": pick([0.0, 0.005, 0.05]),
        "learning.actor_threshold": pick([0.0, 0.005, 0.05]),
        "learning.noise": pick([0.0, 0.3]),
        "learning.decay_every": pick([0, 1, 2]),
        "learning.rate_decay": pick([1.0, 0.7]),
        "learning.rate_decrement": pick([0.0, 0.01]),
        "learning.min_rate": pick([0.0, 0.015]),
        "learning.noise_decay": pick([1.0, 0.8]),
        "learning.restart_decay": pick([False, True]),
        "actuator.low": pick([-1.0, -0.25, 0.125]),
        "actuator.high": pick([1.0, 0.5]),
        **pick([{}, {"actuator.max_change": 0.25}]),
    }


def _prediction(random, lanes):
    pick = random.choice
    return {
        "prediction.method": pick(["td0", "monte-carlo"]),
        "prediction.values": pick(["state", "action"]),
        "prediction.features": pick(["crafted", "one-hot"]),
        "prediction.hidden": [_size(random, min(lanes, 9)) for _ in range(random.randint(0, 3))],
        "prediction.activation": pick(["relu", "tanh"]),
        "prediction.optimizer": pick(["sgd", "momentum", "adam"]),
        "prediction.momentum": 0.9,
        "prediction.episodes": 10,
        "prediction.grid.discount": 0.9,
        "prediction.grid.rows": 2,
        "prediction.grid.columns": pick([2, 3]),
    }
