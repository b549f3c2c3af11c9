"""Designs whose chips run their own loop."""

import numpy as np

import accel
from accel.design.converters import Channels
from accel.flows.verification.converters import answered_levels, give_levels
from accel.isa.codes import Flag
from tests.bundles import ROOT, tiny

TIMER = {"budget.period_us": 100.0, "budget.clock_mhz": 12.0}
MAGLEV = {
    "interface.converters.sensor_low": [-0.008, -1.0],
    "interface.converters.sensor_high": [0.008, 1.0],
    "budget.period_us": 2000.0,
    "budget.clock_mhz": 12.0,
}
# For `tiny`: two states, and no plant.
OWN_REWARD = TIMER | {
    "interface.converters": {
        "sensor_low": [-3.0, 2.0],
        "sensor_high": [3.0, -2.0],
        "sensor_bits": 10,
        "sensor_signed": True,
        "actuator_low": -1.5,
        "actuator_high": 1.25,
        "actuator_bits": 8,
    },
    "interface.reward": {"q": [0.5, 0.1], "r": 0.2, "observation_high": {"0": 2.5}},
}


def tiny_loop(settings=None):
    # A table in the settings would be changed in place by the keys after it.
    own = {key: dict(each) if isinstance(each, dict) else each for key, each in OWN_REWARD.items()}
    return tiny(own | (settings or {}))


def init_maglev(folder, settings=None):
    small = {"hardware.lanes": 1, "hardware.word_bits": 18, "network.critic_hidden": 8}
    plant = f"{ROOT / 'examples/maglev.py'}:Maglev"
    return accel.init(folder / "maglev.toml", plant, MAGLEV | small | (settings or {}))


class ModelLoop:
    """A shipment's model, given what the pins would give it."""

    def __init__(self, shipment):
        self.model, self.map = shipment.model(), shipment.map["converters"]
        self.sensors = Channels.from_dict(self.map["sensors"])
        self.actuators = Channels.from_dict(self.map["actuators"])
        self.frozen = Flag.FROZEN * shipment.image["frozen"]
        self.buffers = {each.name: each for each in shipment.kernel.buffers}

    def raw(self, name):
        return self.model.raw(self.buffers[name])[0]

    def step(self, levels, first=False):
        """Return the actuators' levels."""
        give_levels(self.model, self.map, levels)
        self.model.step(np.zeros(len(levels)), 0.0, Flag.FIRST * first | self.frozen)
        return np.array(answered_levels(self.model, self.map)[0])
