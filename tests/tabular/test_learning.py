import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from tabular.models import DeepSea, Stepped, random_model
from toys import Match, Toy

import qlearn
from qlearn import QlearnError, TabularQ
from qlearn.tabular.kernel.values import step_size_decay


def test_the_count_passes_32_bits():
    agent = TabularQ("maze").learn(100)
    agent.learner.run.step = agent.position.steps = 2**31 - 50
    agent.learn(100)
    assert agent.steps == 2**31 + 50
    assert agent.metrics[-1]["epsilon"] == pytest.approx(0.1, abs=1e-4)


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
    run = TabularQ("FrozenLake-v1", gamma=0.9, steps=1000).learner.run
    run.step = step
    assert step_size_decay(run) == pytest.approx(halved_after)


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
    assert [agent.act(each) for each, _ in pairs] == [right for _, right in pairs]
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
        qlearn.train(task, "q", steps=200)
    agent = TabularQ(task, bins=2, limits=[(0, 4)]).learn(100)
    assert [agent.q_values([x])[1] for x in (-9.0, 1.9, 2.1)] == [1, 1, 0]


def test_a_stepped_run_ends_once_nothing_moves():
    agent = qlearn.train(Toy(lambda s, a, rng: (0, float(a), True), actions=2))
    assert agent.stopped == "stopped improving"
    assert agent.steps < 200_000


@pytest.mark.parametrize("algo", ["sarsa", "expected-sarsa"])
@pytest.mark.parametrize("seed", range(3))
def test_sarsa_reaches_the_values_of_the_best_epsilon_greedy_policy(algo, seed):
    model = random_model(seed)
    agent = qlearn.train(model.task(), algo, gamma=0.9, epsilon=0.3, steps=2_000_000)
    exact = model.best_q(0.9, epsilon=0.3)
    assert abs(exact - model.best_q(0.9)).max() > 0.2
    np.testing.assert_allclose(agent.q_table[:-1], exact, atol=0.03)


@pytest.mark.parametrize("algo", ["q", "sarsa", "expected-sarsa"])
def test_no_trace_and_no_planning_are_the_plain_rule(algo):
    """As a student's loop would apply it to the same steps."""
    task = Toy(lambda s, a, rng: (rng.integers(3), rng.normal(), False), 3, 2)
    settings = {"preset": "textbook", "gamma": 0.5, "epsilon": 0.5, "learning_rate": 0.25}
    rewards = []
    recorded = gym.wrappers.TransformReward(task, lambda r: rewards.append(r) or r)
    agent = qlearn.train(recorded, algo, trace_decay=0, planning_steps=0, steps=200, **settings)
    found = agent.q_table
    assert np.array_equal(found, qlearn.train(Stepped(task), algo, steps=200, **settings).q_table)
    agent = qlearn.train(Stepped(task), algo, steps=201, **settings)
    q, taken = np.zeros((3, 2)), task.taken[-201:]
    for (s, a), (t, b), r in zip(taken, taken[1:], rewards, strict=False):
        later = {
            "q": q[t].max(),
            "sarsa": q[t, b],
            "expected-sarsa": (q[t].max() + q[t].mean()) / 2,
        }
        q[s, a] += 0.25 * (r + 0.5 * later[algo] - q[s, a])
    np.testing.assert_allclose(found, q, rtol=1e-12)


VARIATIONS = {
    "planned": {},
    "traces": {"algo": "sarsa", "trace_decay": 0.8},
    "dyna": {"planning_steps": 3},
    "prioritized": {"prioritized": True, "double": True},
    "counts": {"exploration": "counts"},
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_a_resumed_run_equals_an_unbroken_one(name, tmp_path):
    settings = VARIATIONS[name] | {"steps": 9000}
    whole = qlearn.train("FrozenLake-v1", **settings)
    qlearn.train("FrozenLake-v1", out=tmp_path, callback=lambda r: r["steps"] > 4000, **settings)
    resumed = qlearn.load(tmp_path).learn()
    assert np.array_equal(resumed.q_table, whole.q_table)
    assert resumed.episodes == whole.episodes
    assert whole.q_table.any()


@pytest.mark.parametrize("settings", [{"episodes": 30}, {"epsilon": 0.3}, {"algo": "sarsa"}])
def test_training_episodes_are_the_tasks_own_where_they_may_be_looked_at(settings):
    agent = qlearn.train(qlearn.Maze("A" + "." * 10 + "G"), **{"steps": 3000} | settings)
    ended = [row for row in agent.episodes if row["terminated"]]
    assert all(row["return"] == 50 - row["length"] and row["length"] >= 11 for row in ended)
    assert len(ended) > 10
    assert [row["steps"] for row in agent.episodes] == [
        *np.cumsum([row["length"] for row in agent.episodes])
    ]


@pytest.mark.parametrize("stepped", [False, True])
@pytest.mark.parametrize("settings", [{}, {"learning_rate": 0.5}])
def test_at_gamma_1_the_policy_makes_progress(stepped, settings):
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    agent = qlearn.train(Stepped(lake) if stepped else lake, gamma=1, steps=20_000, **settings)
    assert agent.q_values(0).max() == pytest.approx(1)
    assert agent.evaluate(1).lengths.tolist() == [6]
    assert agent.q_table.argmax(axis=1)[[0, 4, 14]].tolist() == agent.act([0, 4, 14]).tolist()


def test_at_gamma_1_slippery_values_do_not_creep_upward():
    agent = qlearn.train("FrozenLake-v1", gamma=1, steps=2_000_000)
    assert agent.q_values(0).max() == pytest.approx(14 / 17, abs=0.02)
    assert agent.metrics[-1]["policy_value"] == pytest.approx(14 / 17, abs=0.005)


def test_an_unvisited_state_gets_the_action_that_is_best_on_average(tmp_path):
    task = Toy(lambda s, a, rng: (rng.integers(10**7), -1.0 + (a == 2) / 2, False), 10**7, 4, 5)
    qlearn.train(task, gamma=0, steps=300, out=tmp_path)
    agent = qlearn.load(tmp_path, task)
    assert agent.act(12_345) == 2
    assert agent.act(12_345, [1, 1, 0, 0]) in (0, 1)
    played = agent.evaluate(10)
    assert (played.mean, played.unvisited_share) == (-2.5, 0.8)


@pytest.mark.parametrize("slippery", [False, True])
def test_a_table_follows_a_changed_model(slippery):
    lake = gym.make("FrozenLake-v1", is_slippery=slippery)
    agent = qlearn.train(lake)
    before = agent.q_values(0).max()
    for row in lake.unwrapped.P.values():
        for action, outcomes in row.items():
            row[action] = [(p, s, 10 * r, end) for p, s, r, end in outcomes]
    assert agent.learn(400_000).q_values(0).max() == pytest.approx(10 * before, rel=0.05)


def test_counts_follow_a_changed_environment():
    pays = [1.0, 0.0]
    agent = TabularQ(Toy(lambda s, a, rng: (0, pays[a], True), actions=2)).learn(20_000)
    pays.reverse()
    assert agent.learn(6000).q_values(0) == pytest.approx([0, 1], abs=0.05)


def test_a_mask_that_varies_in_one_state_still_bounds_the_maximum():
    """The second state pays 10 where its mask allows that, which is one time in four."""
    agent, rng = (
        TabularQ((spaces.Discrete(2), spaces.Discrete(2)), gamma=1),
        np.random.default_rng(0),
    )
    for _ in range(3000):
        lucky = int(rng.random() < 0.25)
        agent.update(0, 0, 0, 1, False, next_mask=[1, lucky])
        agent.update(1, lucky, 10 * lucky, 1, True)
    assert agent.q_values(0)[0] == pytest.approx(2.5, abs=0.6)


@pytest.mark.parametrize("algo", ["q", "sarsa"])
@pytest.mark.parametrize("stepped", [False, True])
def test_a_warm_start_keeps_what_it_was_given(algo, stepped):
    old, lake = qlearn.train("FrozenLake-v1"), gym.make("FrozenLake-v1")
    new = qlearn.train(Stepped(lake) if stepped else lake, algo, start_from=old, steps=100)
    assert new.q_values(0).max() == pytest.approx(old.q_values(0).max(), rel=0.15)
    assert max(row["epsilon"] for row in new.metrics) <= 0.2


def test_counts_find_what_random_actions_never_do():
    assert qlearn.train(DeepSea(14), "q", steps=20_000).evaluate(1).mean == pytest.approx(0.99)
    dithering = qlearn.train(DeepSea(14), exploration="epsilon-greedy", algo="q", steps=20_000)
    assert dithering.evaluate(1).mean <= 0


def test_caution_does_not_trust_a_lucky_action():
    """Twenty actions are worth 0.5 each, and the best mean of 10 tries is about 0.8."""
    task = Toy(lambda s, a, rng: (0, float(rng.random() < 0.5), True), actions=20)
    cautious = qlearn.train(task, steps=200, epsilon=1)
    assert cautious.q_values(0).max() == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
def test_a_vector_environment_is_learned_as_one(mode):
    vector = gym.vector.SyncVectorEnv(
        [lambda: gym.make("CliffWalking-v1")] * 3, autoreset_mode=mode
    )
    assert qlearn.train(vector, "q", gamma=1, steps=6000).q_values(36).max() == -13
