"""Both drivers' calls in the plant's units, against each other and against ``load_bundle``."""

import ctypes
import re
import subprocess

import numpy as np
import pytest

import accel
from accel.flows.bundle.driver import WORD_BYTES, Driver, DriverError
from accel.flows.bundle.stored import read_bundle
from accel.isa.codes import Flag
from sim.c_driver import BAD_ARGUMENT, OK, CDriver, compile_driver
from tests.bundles import ROOT, tiny

SCALES = {
    "plant.state_scale": [0.004, 900.0],
    "plant.state_offset": [0.01, -3000.0],
    "plant.reward_scale": 7.0,
    "plant.reward_offset": 1.0,
    "learning.form": "semi-gradient",
    "learning.noise": 0.9,
    "hardware.word_bits": 24,
    "hardware.frac_bits": 18,
    "actuator": {},
}
PLANTS = {
    "bounded": {"plant.name": f"{ROOT}/examples/maglev.py:Maglev"},
    "discrete": {
        "plant": {"name": f"{ROOT}/tests/test_converters.py:Cart", "options": {"choices": 3}}
    },
}


class ModelBus:
    """The few registers of a step, with the model behind them. ``sample`` is the last, in words."""

    def __init__(self, shipment):
        self.map, self.model = shipment.map, shipment.model()
        self.at = {name: each["address"] for name, each in self.map["registers"].items()}
        self.words = {self.at[name]: self.map[name] for name in ("identity", "build")}
        self.sample = None

    def read(self, address, count):
        return [self.words.get(address + WORD_BYTES * at, 0) for at in range(count)]

    def write(self, address, words):
        self.words |= {address + WORD_BYTES * at: word for at, word in enumerate(words)}
        if address == self.at["start"]:
            state, reward = (
                np.array(self.read(each["address"], each["columns"]), np.uint32).view(np.int32)
                for each in (self.map["state"], self.map["reward"])
            )
            format, bits = self.model.kernel.format, self.map["registers"]["status"]["bits"]
            action = self.model.step(format.to_floats(state), reward.item() * format.lsb, words[0])
            self.write(self.map["action"]["address"], (format.to_words(action) % 2**32).tolist())
            self.write(self.at["status"], [1 << bits["done"] | 1 << bits["action"]])
            self.sample = [*state.tolist(), reward.item(), words[0]]

    def wait_irq(self, timeout_cycles):
        return True


@pytest.fixture(scope="module", params=PLANTS)
def bundle(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("units")
    accel.generate(tiny(PLANTS[request.param] | SCALES), folder)
    compile_driver(folder, "-O0", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror")
    return folder


def bus_of(bundle):
    return ModelBus(read_bundle(bundle / "accel_manifest.json").shipment)


def samples(count=60):
    generator = np.random.default_rng(0)
    for step in range(count):
        observation = generator.normal(SCALES["plant.state_offset"], SCALES["plant.state_scale"])
        yield observation, generator.uniform(-3, 1), step % 7 == 0, step % 7 == 6


def decimals(bundle, name):
    found = re.search(rf"ACCEL_{name}_DECIMALS (.*)", (bundle / "accel_driver.h").read_text())
    return np.array(re.findall(r"-?\d+", found[1]), float)


def test_python_acts_as_the_bundle_does_in_software(bundle):
    bus, chip, seen = bus_of(bundle), accel.load_bundle(bundle), set()
    driver = Driver(bus, bus.map)
    for step, (observation, reward, first, terminal) in enumerate(samples()):
        given = {"reward": reward if step % 5 else None, "first": first, "terminal": terminal}
        action = np.ravel(driver.act(observation, **given)).item()
        assert action == np.ravel(chip.step(observation, **given)).item()
        seen.add(action)
    assert len(seen) >= 3


@pytest.mark.parametrize("kind", ["float", "int"])
def test_c_converts_as_python_does(bundle, kind):
    bus = bus_of(bundle)
    c, python = CDriver(bundle, bus), Driver(bus, bus.map)
    assert c.init(c.base) == OK
    per_unit = [10 ** decimals(bundle, name) for name in ("OBSERVATION", "REWARD", "ACTION")]
    for observation, reward, first, terminal in samples():
        flags = int(Flag.FIRST * first | Flag.TERMINAL * terminal)
        if kind == "float":
            observation, reward = observation.astype(np.float32), float(np.float32(reward))
            action = np.zeros(1, np.float32)
            assert c.act(observation, ctypes.c_float(reward), flags, action) == OK
        else:
            counts = np.rint(observation * per_unit[0]).astype(np.int32)
            earned, action = round(reward * per_unit[1].item()), np.zeros(1, np.int32)
            assert c.act_int(counts, earned, flags, action) == OK
            observation, reward = counts / per_unit[0], earned / per_unit[1].item()
            action = action / per_unit[2]
        state, *rest = python.to_sample(observation, reward, first=first, terminal=terminal)
        assert bus.sample == pytest.approx([*state, *map(int, rest)], abs=1)
        assert bus.sample[-1] == flags
        assert action == pytest.approx(python.to_action(python.action()), abs=1e-6)


def test_extremes_saturate_and_what_is_no_number_starts_no_step(bundle):
    bus = bus_of(bundle)
    c, python, action = CDriver(bundle, bus), Driver(bus, bus.map), np.zeros(1, np.float32)
    assert c.init(c.base) == OK
    for state, reward in ((np.nan, 0), (np.inf, 0), (0, np.nan)):
        observation = np.array([0, state], np.float32)
        assert c.act(observation, ctypes.c_float(reward), 0, action) == BAD_ARGUMENT
        with pytest.raises(DriverError, match="not finite"):
            python.act(observation, reward)
    with pytest.raises(DriverError, match="has 2 values, not 3"):
        python.act([0, 0, 0])
    assert bus.sample is None
    for call, observation, reward in (
        (c.act, np.array([3e38, -3e38], np.float32), ctypes.c_float(-3e38)),
        (c.act_int, np.array([2**31 - 1, -(2**31)], np.int32), -(2**31)),
    ):
        assert call(observation, reward, 0, action) == OK
        assert (np.multiply(bus.sample[:3], [1, -1, -1]) >= 2**23).all()


def test_the_integer_calls_need_no_floating_point(bundle):
    source = subprocess.run(
        ["cc", "-E", "-DACCEL_NO_FLOAT", "accel_driver.c"],
        cwd=bundle,
        capture_output=True,
        text=True,
    ).stdout
    own = source[source.index("accel_result") :]
    assert "accel_act_int" in own and not re.search(r"\b(float|double)\b|\d\.\d", own)
