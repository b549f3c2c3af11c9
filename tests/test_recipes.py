"""What ``accel init`` asks of an algorithm, and what it does with the answer."""

import pytest
from click.testing import CliRunner

import accel
from accel.cli import main

ALGORITHM = """
from accel.algorithms.adhdp import Adhdp
from accel.algorithms.controller import Because

class Two(Adhdp):
    learners = ("online", "replay")

    def recipe(self, findings):
        why = f"{findings.learner} was asked for.\\n[plant]"
        return {"training.round_steps": Because(7, why), "training.steps": 70}
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "two.py").write_text(ALGORITHM)
    return "algorithm.name=two.py:Two"


def test_a_recipe_gets_the_learner_and_has_its_reason_written(own, tmp_path):
    arguments = ["init", "d.toml", "--plant", "dc-motor", "--learner", "replay", "--set", own]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    text = (tmp_path / "d.toml").read_text()
    assert "# Why: replay was asked for. [plant]\nround_steps = 7\n" in text
    assert accel.load_design("d.toml").training.steps == 70


def test_a_learner_that_the_algorithm_lacks_is_refused(own):
    with pytest.raises(accel.AccelError, match="no learner 'batch'; choose online or replay"):
        accel.init("d.toml", "dc-motor", [own], learner="batch")
