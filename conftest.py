"""``--regress``: the long regressions, and a functional coverage report that must be complete."""

import json
from collections import Counter

import pytest
from hypothesis import settings

from accel.support.collector import collect_seldom

_hits = Counter()
collect_seldom()


def pytest_addoption(parser):
    parser.addoption("--regress", action="store_true", help="also run the long regressions")
    parser.addoption("--coverage-report", help="write functional coverage here; a hole fails")


def pytest_configure(config):
    """``tests.strategies.examples`` follows this."""
    settings.register_profile("accel", max_examples=100 if config.getoption("--regress") else 30)
    settings.load_profile("accel")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--regress"):
        long = [item for item in items if item.get_closest_marker("regress")]
        config.hook.pytest_deselected(items=long)
        items[:] = [item for item in items if not item.get_closest_marker("regress")]


@pytest.fixture
def cover(record_property):
    """Record coverage bins. They travel with the test's report, so they cross xdist workers."""
    return lambda bins: record_property("coverage", ";".join(sorted(bins)))


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        for name, bins in report.user_properties:
            if name == "coverage":
                _hits.update(bins.split(";"))


def pytest_sessionfinish(session):
    config = session.config
    if (path := config.getoption("--coverage-report")) and not hasattr(config, "workerinput"):
        from accel.support.files import write_atomically
        from sim.coverage import BINS

        report = {name: _hits[name] for name in BINS}
        write_atomically(config.invocation_params.dir / path, json.dumps(report, indent=1) + "\n")
        holes = [name for name in BINS if not _hits[name]]
        print(f"\nfunctional coverage: {len(BINS) - len(holes)} of {len(BINS)} bins")
        for name in holes:
            print(f"  not hit: {name}")
        if holes and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
