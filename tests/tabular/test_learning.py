from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Match, Toy

import qlearn
from qlearn import QlearnError, TabularQ
from qlearn.tabular import kernel


def clock(**values):
    made = np.zeros(kernel.CLOCK_SIZE)
    made[kernel.SPAN] = 1
    for name, value in values.items():
        made[getattr(kernel, name)] = value
    return made


def test_one_update_by_hand():
    table, legal = np.zeros((2, 2, 2)), np.array([[True, True], [False, True]])
    table[:, 0] = [[2, 0], [100, 1]]
    target, error, *_ = kernel.update(table, legal, clock(GAMMA=0.9, RATE=0.5), 0, 0, 3.0, 1, False)
    assert (target, error, table[0, 0, 0]) == pytest.approx((3.9, 1.9, 2.95))


def test_double_picks_with_one_table_and_values_with_the_other():
    seen = set()
    for step in range(20):
        table, legal = np.zeros((2, 4, 3)), np.array([[True] * 3, [True, True, False]])
        table[1, 0], table[1, 2] = [5, 1, 100], [2, 7, 100]
        kernel.update(table, legal, clock(GAMMA=1, RATE=1, STEP=step), 0, 0, 0.0, 1, False)
        seen.add((table[0, 0, 0], table[0, 2, 0]))
    assert seen == {(2, 0), (0, 1)}


def test_ties_are_broken_evenly():
    table, legal = np.zeros((1, 2, 4)), np.ones((1, 4), bool)
    table[0, 0, 2] = -1
    counts = Counter(kernel.choose(table, legal, clock(STEP=step), 0) for step in range(6000))
    assert counts == pytest.approx({0: 2000, 1: 2000, 3: 2000}, abs=150)


def test_the_count_passes_32_bits():
    agent = TabularQ("maze").learn(100)
    agent.clock[kernel.STEP] = agent.position.steps = 2**31 - 50
    agent.learn(100)
    assert agent.steps == 2**31 + 50
    assert kernel.epsilon(agent.clock) == 0.1


@pytest.mark.parametrize(
    ("task", "arguments"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake8x8-v1", {}),
        ("CliffWalking-v1", {}),
        ("CliffWalkingSlippery-v1", {}),
        ("Taxi-v4", {}),
        ("Taxi-v4", {"is_rainy": True}),
    ],
)
@pytest.mark.parametrize("double", [False, True])
def test_known_models_are_solved(task, arguments, double):
    agent = qlearn.train(task, task_args=arguments, double=double)
    best = qlearn.solve(task, task_args=arguments).start_value
    assert agent.stopped == "solved"
    assert agent.metrics[-1]["policy_value"] == pytest.approx(best, rel=0.005)


def test_the_solver_only_says_when_to_stop(monkeypatch):
    honest = TabularQ("FrozenLake-v1").learn(5000).q_table
    monkeypatch.setattr("qlearn.tabular.solver.start_value", lambda *_: 0.0)
    monkeypatch.setattr("qlearn.tabular.solver.solve_model", None)
    assert np.array_equal(TabularQ("FrozenLake-v1").learn(5000).q_table, honest)


def test_sampling_the_model_scores_like_the_real_environment():
    agent, env = qlearn.train("FrozenLake-v1"), gym.make("FrozenLake-v1")
    policy, wins = agent.act(np.arange(16)).tolist(), 0
    for episode in range(1000):
        state, over = env.reset(seed=episode)[0], False
        while not over:
            state, reward, terminated, truncated, _ = env.step(policy[state])
            wins, over = wins + reward, terminated or truncated
    assert agent.evaluate(20_000).mean == pytest.approx(wins / 1000, abs=0.04)


def test_textbook_has_no_extras():
    agent = TabularQ(qlearn.Maze("A...G"), preset="textbook").learn(1)
    assert agent.q_table[0, 3] == pytest.approx(-0.1)  # from the task's own start, at rate 0.1
    agent.learn(1000)
    assert {row["epsilon"] for row in agent.metrics} == {0.1}
    assert not any("policy_value" in row or "score" in row for row in agent.metrics)


def test_the_default_rate_averages_noise_away():
    noisy = Toy(lambda s, a, rng: (0, rng.normal(3, 1), True))
    assert TabularQ(noisy).learn(20_000).q_values(0)[0] == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize(
    ("step", "halved_after"), [(0, 11), (500, 11), (750, 5.5), (999, 1), (1000, 11), (9000, 11)]
)
def test_the_rate_cools_toward_the_planned_end_and_recovers_after_it(step, halved_after):
    clock = TabularQ("FrozenLake-v1", gamma=0.9, steps=1000).new_clock()
    clock[kernel.STEP] = step
    assert kernel.patience.py_func(clock) == pytest.approx(halved_after)


def test_blackjack_has_704_rows():
    agent = qlearn.train("Blackjack-v1", steps=100)
    assert agent.q_table.shape == (704, 2)
    for hand in (14, 5), (14, 5, 0, 1):
        with pytest.raises(QlearnError, match="just the parts"):
            agent.act(hand)


def test_a_huge_space_costs_only_what_is_visited(tmp_path):
    pairs = [(np.full(30, i), i % 2) for i in range(40)]
    task = Match(spaces.MultiDiscrete([1000] * 30), spaces.Discrete(2), pairs)
    TabularQ(task).learn(2000).save(tmp_path)
    agent = qlearn.load(tmp_path, task).learn(100)
    assert agent.q_table.shape == (40, 2)
    assert [agent.act(seen) for seen, _ in pairs] == [right for _, right in pairs]
    assert agent.q_values(np.full(30, 999)).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("low", "high", "values"),
    [(-np.inf, np.inf, [5000, 5001]), (-1e6, 1e6, [0.1, 0.2]), (0, 1e-9, [1e-10, 9e-10])],
)
def test_bins_cover_what_is_seen(low, high, values):
    pairs = [(np.array([value]), i) for i, value in enumerate(values)]
    task = Match(spaces.Box(low, high, (1,), float), spaces.Discrete(2), pairs)
    assert qlearn.train(task, bins=4, steps=500).evaluate().mean == 1


def test_bins_ask_for_limits_where_nothing_moves():
    task = Match(spaces.Box(-np.inf, np.inf, (1,), float), spaces.Discrete(2), [(np.ones(1), 1)])
    with pytest.raises(QlearnError, match="limits"):
        TabularQ(task)
    agent = TabularQ(task, bins=2, limits=[(0, 4)]).learn(100)
    assert [agent.q_values([x])[1] for x in (-9.0, 1.9, 2.1)] == [1, 1, 0]


def test_a_stepped_run_ends_once_nothing_moves():
    agent = qlearn.train(Toy(lambda s, a, rng: (0, float(a), True), actions=2))
    assert agent.stopped == "stopped improving"
    assert agent.steps < 200_000
