"""Without discounting, loops may pay for ever, or keep a lucky value for ever."""

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from toys import Toy

import qlearn

LEARNERS = {
    "planned": {},
    "textbook": {"preset": "textbook"},
    "sarsa": {"algo": "sarsa", "learning_rate": 0.2},
    "double": {"double": True},
}


def toss(state, action, rng):
    """Action 0 goes round three states for nothing. Action 1 ends, and in state 2 may pay."""
    if action == 0:
        return (state + 1) % 3, 0.0, False
    return state, float(state == 2 and rng.random() < 0.5), True


@pytest.mark.parametrize("name", LEARNERS)
def test_the_policy_leaves_a_free_loop_whenever_learning_stops(name):
    settings = {"algo": "q", "gamma": 1, "epsilon": 0.5} | LEARNERS[name]
    agent = qlearn.train(Toy(toss, 3, 2, limit=50), steps=1500, **settings)
    for _ in range(10):
        agent.learn(37)
        assert agent.act(np.arange(3)).tolist() == [0, 0, 1]
        assert agent.q_values(0).max() <= agent.q_values(2)[1]


@pytest.mark.parametrize("shift", [0, -5])
@pytest.mark.parametrize("name", ["planned", "double"])
def test_endless_values_look_as_far_as_the_time_limit(name, shift):
    """Staying pays 1 in the first state and 2 in the second, and moving pays nothing."""
    task = Toy(lambda s, a, rng: (s ^ a, shift + (0.0 if a else s + 1), False), 2, 2, limit=20)
    agent = qlearn.train(task, "q", gamma=1, steps=6000, **LEARNERS[name])
    assert agent.act([0, 1]).tolist() == [1, 0]
    assert agent.q_values(1)[0] == pytest.approx(20 * (2 + shift), rel=0.05)


def test_a_loop_that_loses_on_the_whole_is_not_discounted():
    agent = qlearn.TabularQ((Discrete(2), Discrete(2)), gamma=1, steps=300)
    for _ in range(100):
        agent.update(0, 0, 1, 1, False)
        agent.update(1, 0, -2, 0, False, truncated=True)
        agent.update(1, 1, 5, 1, True)
    assert agent.q_table[:, 0] == pytest.approx([6, 4])


def test_a_run_with_free_loops_resumes_exactly(tmp_path):
    settings = {"gamma": 1, "learning_rate": 0.3, "steps": 20_000}
    whole = qlearn.train("FrozenLake-v1", **settings)
    qlearn.train("FrozenLake-v1", out=tmp_path, callback=lambda r: r["steps"] > 7000, **settings)
    assert whole.table.free_loops
    assert np.array_equal(qlearn.load(tmp_path).learn().q_table, whole.q_table)
