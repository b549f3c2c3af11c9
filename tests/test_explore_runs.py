"""A sweep gives the same results wherever it runs, and whatever interrupts it."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import distributed
import pytest

import accel
from accel.flows.exploration import workers
from accel.plants.files import collect
from tests.sweep_plant import VARY, Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    result = accel.explore(Project(tmp_path_factory.mktemp("plain")).design, VARY, seeds=2, jobs=1)
    assert result.trainings_run == 8, "8 points of 2 seeds, with lanes sharing"
    assert len({point.score for point in result.points}) == 4
    assert all(point.learnt for point in result.points)
    return findings(result.as_dict())


def findings(data):
    keys = ("points", "pareto", "failed", "min_score")
    return json.loads(json.dumps({key: data[key] for key in keys}))


def test_local_processes_resume_after_ctrl_c(project, expected):
    command = [sys.executable, "-m", "accel", "explore", project.design, "--json", "--seeds=2"]
    command += ["--jobs=2", "-o", project.output, *(f"--vary={each}" for each in VARY)]
    project.trap.touch()
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as sweep:
        try:
            project.caught(2)
        finally:
            os.killpg(sweep.pid, signal.SIGINT)
        # This ends only once the workers, which share the pipe, are gone too.
        errors = sweep.communicate(timeout=120)[1]
    assert sweep.returncode == 130
    assert "resumes" in errors and "Traceback" not in errors

    project.trap.unlink()
    resumed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (resumed["trainings_reused"], resumed["trainings_run"]) == (4, 4)
    assert findings(resumed) == expected
    assert findings(json.loads((project.output / "sweep.json").read_text())) == expected


@pytest.mark.regress
def test_two_dask_workers_and_one_killed(project, expected):
    loopback = "127.0.0.1:0"
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=loopback,
            worker_dashboard_address=loopback,
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        ThreadPoolExecutor(1) as background,
    ):

        def sweep():
            address = cluster.scheduler_address
            return findings(
                accel.explore(project.design, VARY, seeds=2, scheduler=address).as_dict()
            )

        assert sweep() == expected
        copies = [Path(mark.read_text()) for mark in project.watch.glob("ran-*")]
        assert copies and all(copy.parent != project.folder for copy in copies)

        project.trap.touch()
        running = background.submit(sweep)
        try:
            os.kill(project.caught()[0], signal.SIGKILL)
        finally:
            project.trap.unlink()
        assert running.result(timeout=300) == expected

        # Workers outlive a sweep, and must not hold on to the plant's old neighbour.
        (project.folder / "parts/rates.py").write_text("LEAK = 0.5\n")
        local = accel.explore(project.design, VARY, seeds=2, jobs=1)
        assert sweep() == findings(local.as_dict()) != expected

        # An algorithm's files travel too, and so does a package.
        project.as_package(regular=True)
        names = {"plant.name": ["rig/plants/sim.py:Leak", "gym:rig.plants.ids:Leak-v0"]}
        design = accel.load_design(project.design, project.own_algorithm(rate=0.01))
        remote = accel.explore(design, names, seeds=1, scheduler=cluster.scheduler_address)
        local = accel.explore(design, names, seeds=1, jobs=1)
        assert findings(remote.as_dict()) == findings(local.as_dict()) and not remote.failed


def test_a_scheduler_that_does_not_answer(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf, pytest.raises(accel.AccelError, match="cannot reach"):
        deaf.bind(("127.0.0.1", 0))
        accel.explore("cartpole", scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_a_plant_that_raises_or_crashes_loses_no_other_point(project, expected):
    vary = {"plant.options.gain": [-2, -1, 0.5], "hardware.lanes": [4, 0]}
    result = accel.explore(project.design, vary, seeds=1, jobs=2, output=project.output)
    [point] = result.points
    assert point.runs[0].score == expected["points"][3]["runs"][0]["score"]
    errors = {each.index: each.error for each in result.failed}
    assert errors.keys() == {0, 1, 2, 3, 5}
    assert "died" in errors[0] and "no such gain" in errors[2] and "hardware.lanes" in errors[5]
    assert len(list((project.output / "trainings").iterdir())) == 1


@pytest.mark.parametrize(
    "name, old, new",
    [
        ("sim.py", "** 2", "** 4"),
        ("parts/rates.py", "0.95", "0.5"),
        ("data/weight.txt", "1.0", "2.0"),
        ("leak.toml", "0.02", "0.01"),
    ],
)
def test_an_edit_is_never_answered_from_the_store(project, name, old, new):
    def sweep(*vary):
        return accel.explore(project.design, vary, seeds=1, jobs=1, output=project.output)

    before = sweep()
    wider = sweep("hardware.lanes=2,3", "budget.clock_mhz=20")
    assert wider.trainings_run == 0 and wider.points[1].score == before.points[0].score
    path = project.folder / name
    path.write_text(path.read_text().replace(old, new))
    after = sweep()
    assert after.trainings_run == 1 and after.points[0].score != before.points[0].score


def test_a_damaged_result_is_run_again_and_a_newer_one_refused(project):
    def sweep():
        return accel.explore(project.design, seeds=1, jobs=1, output=project.output)

    score = sweep().points[0].score
    [stored] = (project.output / "trainings").iterdir()
    stored.write_text(stored.read_text()[:40])
    again = sweep()
    assert (again.trainings_run, again.points[0].score) == (1, score)
    stored.write_text(json.dumps({"format": 2}))
    with pytest.raises(accel.AccelError, match="upgrade"):
        sweep()


def test_only_what_the_plant_names_is_sent(project):
    (project.folder.parent / "outside.txt").touch()
    (project.folder / "table.csv").touch()
    options = {"table": "table.csv", "other": "../outside.txt", "text": "x" * 5000 + "\0"}
    files = collect(project.folder / "sim.py", options)
    assert files.contents.keys() == {"sim.py", "parts/rates.py", "data/weight.txt", "table.csv"}
