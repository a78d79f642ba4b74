"""Single updates against numbers worked out by hand, through `act` and `update`."""

from collections import Counter

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import qlearn
from qlearn import SARSA, ExpectedSARSA, QlearnError, TabularQ
from qlearn.tasks.transition import Transition


def learner(kind=TabularQ, q=None, states=None, actions=2, **settings):
    shape = (states, actions) if q is None else np.shape(q)
    spaces = Discrete(shape[0]), Discrete(shape[1])
    return kind(spaces, preset="textbook", initial_q=q, **{"gamma": 0.9} | settings)


def shares(agent, mask=None, draws=4000):
    """How often each action is picked in state 0, while steps elsewhere move the clock on."""
    counts = Counter()
    for _ in range(draws):
        counts[agent.act(0, mask, explore=True)] += 1 / draws
        agent.update(1, 0, 0, 1, True)
    return [counts[action] for action in range(agent.task.actions.count)]


def test_q_learning_takes_the_best_legal_next_value():
    agent = learner(q=[[2, 0], [100, 1]], learning_rate=0.5)
    agent.update(0, 0, 3, 1, False, next_mask=[0, 1])
    assert agent.q_table[0, 0] == pytest.approx(2 + 0.5 * (3 + 0.9 * 1 - 2))


def test_sarsa_takes_the_value_of_the_action_that_it_then_takes():
    found = set()
    for seed in range(12):
        agent = learner(SARSA, [[0, 0], [10, 20]], learning_rate=1, epsilon=1, seed=seed)
        agent.update(0, 0, 1, 1, False)
        found.add((agent.act(1, explore=True), agent.q_table[0, 0]))
    assert found == {(0, 10), (1, 19)}


@pytest.mark.parametrize(
    ("settings", "next_value"),
    [
        ({"epsilon": 0.2}, 0.1 * 1 + 0.9 * 2),
        ({"temperature": 1 / np.log(3)}, 0.25 * 1 + 0.75 * 2),
    ],
)
def test_expected_sarsa_averages_over_its_own_legal_choices(settings, next_value):
    agent = learner(ExpectedSARSA, [[0, 0, 0], [1, 2, 50]], learning_rate=1, **settings)
    agent.update(0, 0, 1, 1, False, next_mask=[1, 1, 0])
    assert agent.q_table[0, 0] == pytest.approx(1 + 0.9 * next_value)


def test_double_picks_with_one_table_and_values_with_the_other():
    found = set()
    for seed in range(12):
        agent = learner(states=2, actions=3, double=True, learning_rate=1, gamma=0.5, seed=seed)
        agent.table.cells["value"][1] = [[5, 1, 100], [2, 7, 100]]
        agent.update(0, 0, 0, 1, False, next_mask=[1, 1, 0])
        found.add(tuple(agent.table.cells["value"][0, :, 0]))
    assert found == {(1, 0), (0, 0.5)}


def test_the_next_value_changes_sign_when_the_turn_passes():
    agent = learner(q=[[0, 0], [3, 1]], learning_rate=1)
    for action, discount in enumerate([-1.0, 1.0]):
        agent.learner.start(0, 0, None)
        agent.learner.update([Transition(action, 1.0, discount, False, 1, None, {})])
    assert agent.q_table[0].tolist() == pytest.approx([1 - 2.7, 1 + 2.7])


def test_ties_are_broken_evenly():
    agent = learner(q=[[0, 0, -1, 0], [0] * 4], epsilon=0)
    assert shares(agent) == pytest.approx([1 / 3, 1 / 3, 0, 1 / 3], abs=0.025)


def test_softmax_picks_legal_actions_by_their_values():
    agent = learner(q=[[1000, 1000 + 2 * np.log(3), 5000], [0] * 3], temperature=2)
    assert shares(agent, [1, 1, 0]) == pytest.approx([0.25, 0.75, 0], abs=0.025)


def test_ucb_follows_the_books_formula():
    agent = learner(states=1, actions=3, ucb_weight=2, learning_rate=1)
    pays, counts = np.array([0.2, 1.0, 0.55]), np.zeros(3)
    for step in range(200):
        action = agent.act(0, explore=True)
        if step < 3:
            assert counts[action] == 0
        else:
            assert action == np.argmax(pays + 2 * np.sqrt(np.log(step + 1) / counts))
        agent.update(0, action, pays[action], 0, True)
        counts[action] += 1


def test_traces_pass_the_td_error_back_and_end_with_the_episode():
    agent = learner(SARSA, states=5, actions=1, trace_decay=0.5, learning_rate=0.1)
    agent.update(4, 0, 0, 4, False, truncated=True)
    for state in (0, 1, 0, 2):  # the second visit to 0 replaces its trace
        agent.update(state, 0, 0, {0: 1 if agent.steps == 1 else 2, 1: 0, 2: 3}[state], False)
    agent.update(3, 0, 10, 3, True)
    assert agent.q_table[:, 0] == pytest.approx([0.45**2, 0.45**3, 0.45, 1, 0])


@pytest.mark.parametrize(("kind", "first"), [(TabularQ, 0), (ExpectedSARSA, 0.45)])
def test_only_q_learning_drops_its_traces_at_an_exploring_action(kind, first):
    agent = learner(kind, [[0, -1], [0, -1], [0, 0]], trace_decay=0.5, learning_rate=0.1, epsilon=0)
    agent.update(0, 0, 0, 1, False)
    agent.update(1, 1, 9, 2, True)
    assert agent.q_table[0, 0] == pytest.approx(first)


def walk_a_corridor(agent, length):
    for state in range(length):
        agent.update(state, 0, state == length - 1, state + 1, state == length - 1)
    return agent.q_table[:length, 0]


def test_dyna_replays_what_it_has_seen():
    agent = learner(states=6, actions=1, planning_steps=200, learning_rate=1)
    assert walk_a_corridor(agent, 5) == pytest.approx(0.9 ** np.arange(4, -1, -1))


def test_prioritized_sweeping_wastes_no_update():
    agent = learner(states=51, actions=1, planning_steps=10, prioritized=True, learning_rate=1)
    assert walk_a_corridor(agent, 50) == pytest.approx([0] * 39 + [*0.9 ** np.arange(10, -1, -1)])


def test_prioritized_sweeping_takes_the_largest_td_error_first():
    """Twenty states lead to state 20, each with its own probability, and else to the end."""
    agent = learner(states=22, actions=1, planning_steps=5, prioritized=True, learning_rate=1)
    arrivals = np.random.default_rng(0).permutation(20) + 1
    for state, count in enumerate(arrivals):
        for turn in range(20):
            agent.update(state, 0, 0, 20 if turn < count else 21, turn >= count)
    agent.update(20, 0, 1, 21, True)
    assert agent.q_table[:20, 0] == pytest.approx(np.where(arrivals > 15, 0.9 * arrivals / 20, 0))


def test_a_tile_update_reaches_neighbours_by_the_tiles_that_they_share():
    agent = SARSA((Box(0, 2, (1,)), Discrete(1)), bins=2, tilings=4, learning_rate=0.5)
    agent.update([0.1], 0, 8, [0.1], True)
    values = agent.q_values(np.array([[0.2], [0.3], [0.6], [0.8], [1.1]]))[:, 0]
    assert values.tolist() == [4, 3, 2, 1, 0]
    with pytest.raises(QlearnError, match="q_values"):
        _ = agent.q_table


def test_tiles_of_many_numbers_fit_in_memory():
    agent = SARSA((Box(0, 1, (12,)), Discrete(2)), tilings=8, learning_rate=1)
    points = np.random.default_rng(0).random((50, 12))
    for number, point in enumerate(points):
        agent.update(point, 1, number, point, True)
    assert agent.q_values(points)[:, 1] == pytest.approx(np.arange(50))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epsilon": 0.1, "epsilon_start": 0.5}, "constant"),
        ({"temperature": 1, "exploration": "ucb"}, "softmax"),
        ({"prioritized": True, "planning_steps": 0}, "planning_steps"),
        ({"planning_steps": "auto", "double": True}, "plain Q-learning"),
        ({"initial_q": [[1, 2]]}, "25 rows of 4"),
        ({"tilings": 4}, "no Box"),
    ],
)
def test_settings_that_clash_are_refused(settings, message):
    with pytest.raises(QlearnError, match=message):
        TabularQ("maze", **settings)


def test_writing_to_q_table_raises():
    agent = qlearn.TabularQ("maze", initial_q=10)
    assert agent.q_table[0].tolist() == [-np.inf, 10, -np.inf, 10]
    with pytest.raises(ValueError, match="read-only"):
        agent.q_table[:] = 3


def test_initial_q_takes_another_agents_table():
    q = TabularQ("maze").learn(3000).q_table
    assert np.array_equal(TabularQ("maze", initial_q=q).q_table, q)
