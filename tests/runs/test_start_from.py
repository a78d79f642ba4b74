import numpy as np
import pytest
from runs.common import TASKS, contents, new, observations

import qlearn
from qlearn import QlearnError, learners


def test_a_new_run_begins_from_the_values_and_from_nothing_else(algo, half, tmp_path):
    before, old = contents(half), qlearn.load(half)
    agent = learners.create(TASKS[algo], start_from=half, learning_rate=1e-4, steps=400)
    shown = observations(old)
    np.testing.assert_allclose(agent.q_values(shown), old.q_values(shown), atol=1e-6)
    assert (agent.algo, agent.steps, agent.metrics, agent.episodes) == (algo, 0, [], [])
    assert (agent.settings.learning_rate, agent.settings.steps) == (1e-4, 400)
    with pytest.raises(QlearnError, match="already holds a run"):
        agent.save(half)
    assert contents(half) == before


def test_an_agent_that_is_started_from_is_left_as_it_is():
    old = qlearn.train("FrozenLake-v1", steps=20_000)
    before = old.q_table.copy()
    agent = qlearn.train("FrozenLake-v1", task_args={"is_slippery": False}, start_from=old)
    assert agent.evaluate().mean == 1
    np.testing.assert_array_equal(old.q_table, before)


@pytest.mark.parametrize(
    ("old", "task", "given", "cause"),
    [
        ("q", "Taxi-v4", {}, "observation"),
        ("q", "FrozenLake-v1", {"algo": "dqn"}, "TabularQ"),
        ("dqn", "pong", {"hidden": 9}, "hidden"),
        ("dqn", "pong", {"algo": "drqn"}, "DRQN"),
        ("dqn", "CartPole-v1", {}, "observation"),
    ],
)
def test_a_mismatch_is_named(old, task, given, cause):
    with pytest.raises(QlearnError, match=cause):
        qlearn.train(task, start_from=new(old), **given)


def test_a_setting_given_to_load_points_to_start_from(sample):
    with pytest.raises(QlearnError, match="start_from"):
        qlearn.load(sample("q"), learning_rate=0.1)
