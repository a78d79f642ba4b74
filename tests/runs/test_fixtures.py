import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import qlearn
from qlearn.agent.run import FORMAT

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_run_from_an_earlier_version_acts_and_resumes(algo, version, tmp_path):
    folder = FIXTURES / f"format-{version}"
    answers = json.loads((folder / f"{algo}.json").read_text())
    run = shutil.copytree(folder / algo, tmp_path / "run")
    agent = qlearn.load(run)
    assert (agent.algo, agent.steps) == (algo, answers["steps"])
    for step in answers["episode"]:
        expected = np.array(step["q_values"], float)
        np.testing.assert_allclose(agent.q_values(step["observation"]), expected, atol=1e-5)
        assert agent.act(step["observation"]) == step["action"]
    earlier = list(agent.metrics)
    agent.learn().save(run)
    resumed = qlearn.load(run)
    assert resumed.steps == answers["planned"]
    assert resumed.metrics[: len(earlier)] == earlier != resumed.metrics
