"""Both drivers, as a bundle ships them, on the simulated Verilog."""

import ctypes
import json
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel.design import with_settings
from accel.flows.bundle.driver import Driver, DriverError
from accel.flows.bundle.target import Target
from accel.flows.verification.simulators import open_bus
from accel.isa import counters as hardware
from accel.isa.codes import Flag
from accel.model import Model
from sim.c_driver import (
    BAD_ARGUMENT,
    BUSY,
    FAULT,
    OK,
    TIMEOUT,
    WRONG_DESIGN,
    CDriver,
    compile_driver,
)
from sim.tiny import SEED, TINY

TARGET = Target.of(TINY, SEED)
KERNEL, MAP = TARGET.program.kernel, TARGET.register_map()
# An exception in a callback, such as an error response to the C driver, must fail the test.
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    accel.generate(TINY, folder, seed=SEED)
    compile_driver(folder)
    return folder


@pytest.fixture(scope="module")
def simulation():
    with open_bus(TARGET.verilog(), TARGET.top) as bus:
        yield bus


@pytest.fixture
def bus(simulation):
    simulation.reset()
    return simulation


class StuckBus:
    """Hardware that never ends a step."""

    def __init__(self):
        self.words = {0: MAP["identity"], 4: MAP["build"]}

    def read(self, address, count):
        return [self.words.get(address, 0)]

    def write(self, address, words):
        if address == MAP["registers"]["start"]["address"]:
            status = MAP["registers"]["status"]
            self.words[status["address"]] = 1 << status["bits"]["busy"]

    def wait_irq(self, timeout_cycles):
        return False


def ints(count):
    return np.zeros(count, np.int32)


def samples(model, *flags):
    generator, words = np.random.default_rng(0), KERNEL.format.to_words
    for each in flags:
        state, reward = generator.uniform(-1, 1, KERNEL.state.columns), -generator.random()
        action = words(model.step(state, reward, each)).tolist()
        yield words(state).astype(np.int32), int(words(reward)), int(each), action


def flat(snapshot):
    return np.concatenate([words.T.ravel() for words in snapshot.values()]).tolist()


def test_both_drivers_have_the_same_calls(bundle):
    header = (bundle / "accel_driver.h").read_text()
    in_c = set(re.findall(r"^\w+ accel_(\w+)\(", header, re.M)) - {"init", "bus_read", "bus_write"}
    in_python = {name for name in vars(Driver) if not name.startswith("_")}
    # C has a version for each type of the calls in the plant's units, where Python converts.
    typed = {name for name in in_c if name.endswith(("_int", "_float"))}
    assert in_c - typed == in_python - {"to_sample", "to_action"}


def test_the_shipped_python_driver_needs_only_numpy_and_its_two_files(bundle, bus):
    check = "import sys, accel_driver; sys.exit(bool({'accel', 'amaranth'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-B", "-c", check], cwd=bundle, check=True)
    register_map, image = (
        json.loads((bundle / f"accel_{name}.json").read_text()) for name in ("map", "image")
    )
    driver = runpy.run_path(bundle / "accel_driver.py")["Driver"](bus, register_map)
    driver.load(image)
    model = Model(KERNEL, SEED)
    for *sample, action in samples(model, Flag.FIRST, 0):
        assert driver.step(*sample).tolist() == action
    assert flat(driver.weights()) == flat(
        {name: model.snapshot()[name] for name in driver.weights()}
    )


def test_the_c_driver_follows_the_model_through_a_reset(bundle, bus):
    c, model = CDriver(bundle, bus), Model(KERNEL, SEED)
    assert c.init(c.base) == c.load(c.image) == OK
    found, value, counters = (
        ints(KERNEL.action.columns),
        ints(1),
        ints(len(hardware.counters(KERNEL.loops))),
    )
    saved = ints(5 + len(flat(TARGET.words)))
    for state, reward, flags, action in samples(model, Flag.FIRST, 0, Flag.FROZEN, 0):
        c.freeze(flags == Flag.FROZEN)
        assert c.save(saved) == OK
        bus.reset()
        assert c.load(c.image) == c.restore(saved) == OK
        assert c.start(state, reward, flags & ~Flag.FROZEN) == c.wait_action(found) == OK
        assert c.wait() == c.value(value) == OK
        assert (found.tolist(), value.item()) == (action, model.raw(KERNEL.value).item())
        c.counters(counters)
        path, data_counts = model.take_activity()
        expected = TARGET.program.counts(path) | data_counts
        assert counters.tolist() == [expected[name] for name in hardware.counters(KERNEL.loops)]
    assert c.save(saved) == OK and saved[5:].tolist() == flat(model.snapshot())

    python = Driver(bus, MAP)
    weights = ints(len(flat(python.weights())))
    assert c.weights(weights) == OK and weights.tolist() == flat(python.weights())
    name = "critic_hidden_weights"
    index, written = list(MAP["buffers"]).index(name), python.read_buffer(name) // 2
    words = written.T.ravel().astype(np.int32)
    assert c.write_buffer(index, words) == OK and (python.read_buffer(name) == written).all()
    back = ints(len(words))
    assert c.read_buffer(index, back) == OK and (back == words).all()


def test_the_c_driver_refuses_before_the_bus_has_to(bundle, bus):
    c, state, action = CDriver(bundle, bus), ints(KERNEL.state.columns), ints(KERNEL.action.columns)
    assert c.init(c.base) == OK
    c.write_register(MAP["windows"]["program"]["address"], 0)
    assert c.step(state, 0, 0, action) == FAULT
    assert c.load(c.image) == OK
    saved = ints(5 + len(flat(TARGET.words)))
    assert c.restore(saved) == WRONG_DESIGN
    saved[0] = np.uint32(MAP["layout"]).view(np.int32)
    assert c.restore(saved) == BAD_ARGUMENT, "its noise state is 0"
    assert c.set_caps(1 << 14, 0) == c.stream(1) == c.read_buffer(99, saved) == BAD_ARGUMENT
    assert c.set_caps(0, 40) == c.start(state, 0, 0) == OK
    assert c.start(state, 0, 0) == c.save(saved) == c.set_caps(1, 1) == BUSY
    assert c.abort() == OK and c.status() & 0b100100 == 0, "neither busy nor a fault"


def test_the_python_driver_refuses_and_changes_nothing(bus):
    driver = TARGET.load(bus)
    saved = driver.save()
    other = Target.of(with_settings(TINY, {"hardware.frac_bits": 12}))
    short = saved["buffers"] | {"rates": [[0]]}
    for message, call in {
        "another design": lambda: other.load(bus),
        "other hardware": lambda: driver.load(other.image()),
        "number format": lambda: driver.restore(other.image()),
        "reads format 1": lambda: driver.restore(saved | {"format": 2}),
        "noise state": lambda: driver.restore(saved | {"noise_state": 0, "caps": [2, 2]}),
        "rates has the shape": lambda: driver.restore(saved | {"buffers": short, "caps": [2, 2]}),
        "a cap is": lambda: driver.set_caps(3, 1 << 14),
        "the state has the shape": lambda: driver.step([1, 2, 3]),
        "integer words": lambda: driver.step([0.5, 0.5]),
        "NaN": lambda: driver.to_words([np.nan]),
        "no buffer": lambda: driver.read_buffer("weights"),
        "no stream port": driver.stream,
    }.items():
        with pytest.raises(DriverError, match=message):
            call()
    assert driver.save() == saved


@pytest.mark.parametrize("language", ["c", "python"])
def test_loading_under_a_moving_actuator_keeps_its_rate_limit(bundle, bus, language):
    driver, c = TARGET.load(bus), CDriver(bundle, bus)
    before = driver.step([20000, -20000], flags=Flag.FIRST)
    assert before.tolist() != list(TARGET.program.machine.rest_action)
    if language == "c":
        assert c.init(c.base) == c.load(c.image) == OK
    else:
        driver.load(TARGET.image())
    assert driver.read_buffer("applied_action").tolist() == [before.tolist()]


def test_the_timeout_follows_the_caps(bus):
    driver = TARGET.load(bus)
    driver.set_caps(0, 40)
    driver.step([1000, 1000])
    assert 1000 + MAP["worst_step_cycles"] < driver.counters()["cycles"] < driver.timeout_cycles


def test_every_wait_times_out(bundle):
    state, action = ints(KERNEL.state.columns), ints(KERNEL.action.columns)
    c = CDriver(bundle, StuckBus())
    assert c.init(c.base) == OK
    assert c.step(state, 0, 0, action) == c.wait_action(action) == TIMEOUT
    assert c.abort() == c.stream(0) == c.load(c.image) == TIMEOUT
    driver = Driver(StuckBus(), MAP)
    for call in (lambda: driver.step(state), driver.wait_action, driver.abort):
        with pytest.raises(DriverError, match="no interrupt came"):
            call()


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.floats(-1e30, 1e30) | st.integers(-99, 99).map(lambda half: half * KERNEL.format.lsb / 2))
def test_both_drivers_round_alike(bundle, value):
    word, library = ints(1), ctypes.CDLL(str(bundle / "driver.so"))
    assert library.accel_to_words(np.array([value]).ctypes, word.ctypes, 1) == OK
    assert word.item() == Driver(StuckBus(), MAP).to_words(value)


def test_words_are_right_where_double_has_32_bits(bundle):
    options = ("-Ddouble=float", "-fsingle-precision-constant")
    library = ctypes.CDLL(str(compile_driver(bundle, *options, name="float.so")))
    edge = np.float32(2**31 * KERNEL.format.lsb)
    sizes = [*np.geomspace(1e-6, 1e30, 400), edge, np.nextafter(edge, 0), np.inf]
    values = np.outer([1, -1], sizes).ravel().astype(np.float32)
    words = ints(len(values))
    assert library.accel_to_words(values.ctypes, words.ctypes, len(values)) == OK
    assert words.tolist() == Driver(StuckBus(), MAP).to_words(values).tolist()
