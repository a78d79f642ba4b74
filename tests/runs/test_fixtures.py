import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from runs.kinds import KINDS, LATER_KINDS, mask

import qlearn
from qlearn.agent.runs.run import FORMAT
from qlearn.deep.learner import NetworkLearner
from qlearn.tabular.learning.learner import TableLearner

RUNS = sorted(path for path in Path(__file__).parent.glob("fixtures/*/*") if path.is_dir())


def assert_answers(agent, episode):
    for step in episode:
        observation, expected = step["observation"], np.array(step["q_values"], float)
        np.testing.assert_allclose(agent.q_values(observation), expected, rtol=1e-4, atol=1e-5)
        action = agent.act(observation, mask(agent, observation))
        if np.count_nonzero(expected == expected.max()) == 1:
            assert np.array_equal(action, step["action"])


@pytest.mark.parametrize("folder", RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_run_from_an_earlier_version_opens_whole(folder, tmp_path, monkeypatch):
    for learner in (NetworkLearner, TableLearner):
        monkeypatch.setattr(learner, "forget_experience", lambda _: pytest.fail("replay is lost"))
    kind = (KINDS | LATER_KINDS)[folder.name]
    answers, own = json.loads(folder.with_suffix(".json").read_text()), kind.own
    run = shutil.copytree(folder, tmp_path / "run")
    agent = qlearn.load(run, **own)
    assert (agent.title, agent.steps) == (kind.learner, answers["steps"])
    assert_answers(agent, answers["episode"])

    agent.save(run)  # in the present format, before it has learned anything more
    assert json.loads((run / "run.json").read_text())["format"] == FORMAT
    agent = qlearn.load(run, **own)
    assert_answers(agent, answers["episode"])
    assert kind.is_log or len(agent.evaluate(2).returns) == 2
    assert agent.title in qlearn.report(agent, tmp_path / "report.html").read_text()

    earlier = list(agent.metrics)
    agent.learn().save(run)
    resumed = qlearn.load(run, **own)
    assert resumed.steps == answers["planned"]
    assert resumed.metrics[: len(earlier)] == earlier != resumed.metrics
