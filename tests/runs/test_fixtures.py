import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from runs.kinds import KINDS

import qlearn
from qlearn.agent.runs.run import FORMAT

RUNS = sorted(path for path in Path(__file__).parent.glob("fixtures/*/*") if path.is_dir())


def assert_answers(agent, episode):
    for step in episode:
        observation, expected = step["observation"], np.array(step["q_values"], float)
        np.testing.assert_allclose(agent.q_values(observation), expected, rtol=1e-4, atol=1e-5)
        action = agent.act(observation, np.ones(len(expected)) if not agent.tabular else None)
        if np.count_nonzero(expected == expected.max()) == 1:
            assert np.array_equal(action, step["action"])


@pytest.mark.parametrize("folder", RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_run_from_an_earlier_version_opens_whole(folder, tmp_path):
    answers, own = json.loads(folder.with_suffix(".json").read_text()), KINDS[folder.name].own
    run = shutil.copytree(folder, tmp_path / "run")
    agent = qlearn.load(run, **own)
    assert (agent.title, agent.steps) == (KINDS[folder.name].learner, answers["steps"])
    assert_answers(agent, answers["episode"])

    agent.save(run)  # in the present format, before it has learned anything more
    assert json.loads((run / "run.json").read_text())["format"] == FORMAT
    agent = qlearn.load(run, **own)
    assert_answers(agent, answers["episode"])
    assert len(agent.evaluate(2).returns) == 2
    assert "Learning curve" in qlearn.report(agent, tmp_path / "report.html").read_text()

    earlier = list(agent.metrics)
    agent.learn().save(run)
    resumed = qlearn.load(run, **own)
    assert resumed.steps == answers["planned"]
    assert resumed.metrics[: len(earlier)] == earlier != resumed.metrics
