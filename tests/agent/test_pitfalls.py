"""Values that every learner must get right, through the public interface."""

import gymnasium as gym
import numpy as np
import pytest
import toys
from gymnasium import spaces
from toys import SMALL, InPlace, Match, Toy

import qlearn
import qlearn.learners
from qlearn import QlearnError

TABLES = {"q": {"algo": "q"}, "double q": {"algo": "q", "double": True}}
NETWORKS = {
    "dqn": {"algo": "dqn", **SMALL},
    "drqn": {"algo": "drqn", **SMALL, "batch_size": 8, "sequence_length": 4, "memory_size": 8},
}
PLAIN = {
    "textbook": {
        "algo": "dqn",
        **SMALL,
        "preset": "textbook",
        "target_period": 40,
        "learning_rate": 0.005,
    }
}


def each(learners):
    return pytest.mark.parametrize("learner", learners.values(), ids=learners)


@each(TABLES | NETWORKS | PLAIN)
def test_a_time_limit_is_no_ending(learner):
    settings = {"gamma": 0.9, "steps": 20_000} | learner
    settings |= {"target_rate": 0.2} if learner in NETWORKS.values() else {}
    assert qlearn.train(toys.forever, **settings).q_values(0)[0] == pytest.approx(10, rel=0.02)
    settings["steps"] = 3000
    assert qlearn.train(toys.both_flags, **settings).q_values(0)[0] == pytest.approx(1, rel=0.02)


def latest(agent):
    """Acts with the last weights, where an earlier policy that scored the same may be kept."""
    if not agent.tabular:
        agent.prepare().evaluator.best = None
    return agent


@each(TABLES | NETWORKS)
def test_a_cut_bootstraps_from_the_last_observation(learner):
    agent = latest(qlearn.train(toys.cut_in_a_rich_state, gamma=0.9, steps=40_000, **learner))
    assert agent.q_values(0) == pytest.approx([0, 9], abs=0.3)


@each(TABLES | NETWORKS | PLAIN)
def test_illegal_actions_are_neither_taken_nor_maximised_over(learner):
    made = []
    agent = qlearn.train(
        lambda: made.append(toys.tempting()) or made[-1], gamma=0.9, steps=6000, **learner
    )
    assert agent.q_values(0) == pytest.approx([0.9, 0.9], abs=0.05)
    assert {taken for env in made for taken in env.taken} == {(0, 0), (0, 1), (1, 1)}
    assert [agent.act(0, mask) for mask in ([1, 0], [0, 1])] == [0, 1]


@each(
    {
        "q": TABLES["q"],
        "dqn": NETWORKS["dqn"],
        "prioritized": NETWORKS["dqn"] | {"prioritized": True},
    }
)
def test_a_rare_disaster_is_not_ignored(learner):
    agent = qlearn.train(toys.disaster, steps=60_000, epsilon_end=1.0, **learner)
    assert agent.act(0) == 1
    assert latest(agent).q_values(0) == pytest.approx([-1.02, 0], abs=0.6)


ONE_OF_EACH = {"q": TABLES["q"], "dqn": NETWORKS["dqn"]}


@each(ONE_OF_EACH)
def test_spaces_that_start_elsewhere(learner):
    pairs = [(10, 1), (11, -1), (12, 0)]
    starts = spaces.Discrete(3, start=10), spaces.Discrete(3, start=-1)
    agent = qlearn.train(lambda: Match(*starts, pairs), steps=3000, **learner)
    assert [agent.act(seen) for seen, _ in pairs] == agent.act([10, 11, 12]).tolist() == [1, -1, 0]
    assert agent.algo != "q" or agent.q_table.shape == (3, 3)
    with pytest.raises(QlearnError, match="outside its space"):
        agent.act(0)


@each(ONE_OF_EACH)
def test_composite_spaces_in_any_key_order(learner):
    inner = spaces.Tuple([spaces.Discrete(2), spaces.MultiDiscrete([2, 3], start=[5, 5])])
    items = [("z", spaces.MultiBinary(2)), ("a", inner)]
    pairs = [
        ({"z": np.array([i, 0]), "a": (j, np.array([5, 7]))}, np.array([i + 1, j]))
        for i in range(2)
        for j in range(2)
    ]
    actions = spaces.MultiDiscrete([2, 2], start=[1, 0])
    agents = [
        qlearn.train(lambda o=order: Match(spaces.Dict(o), actions, pairs), steps=3000, **learner)
        for order in (items, items[::-1])
    ]
    batch = [seen for seen, _ in pairs]
    assert np.array_equal(agents[0].q_values(batch), agents[1].q_values(batch))
    assert agents[0].act(batch).tolist() == [right.tolist() for _, right in pairs]
    assert agents[0].act(batch[0], mask=[0, 1, 1, 0]).tolist() == [2, 0]


@each(ONE_OF_EACH)
def test_an_environment_may_reuse_its_array(learner):
    """A network never learns the last state's value, so only a ratio is known."""
    first, second = latest(qlearn.train(InPlace, gamma=0.5, steps=4000, **learner)).q_values(
        [[0], [1]]
    )
    assert first == pytest.approx(0.5 * second, abs=0.02)
    assert abs(second) > 0.3


@each(ONE_OF_EACH)
def test_masks_may_come_from_a_method(learner):
    class Barred(Toy):
        def action_masks(self):
            return [False, True]

    env = Barred(lambda s, a, rng: (0, 1.0 - a, True), actions=2)
    agent = qlearn.train(env, steps=300, **learner | ({"envs": 1} if "envs" in learner else {}))
    agent.evaluate(5)
    assert set(env.taken) == {(0, 1)}
    assert len(env.taken) == 305  # an object is one environment, and isn't evaluated in mid-run


@each(ONE_OF_EACH)
@pytest.mark.parametrize(
    "task",
    ["FrozenLake-v1", lambda: gym.wrappers.RecordEpisodeStatistics(gym.make("FrozenLake-v1"))],
)
def test_runs_share_no_random_state_and_evaluation_disturbs_none(learner, task):
    def agent(seed):
        return qlearn.learners.create(task, seed=seed, steps=2000, **learner)

    def values(agent):
        return agent.q_values(np.arange(16)).tolist()

    one, two = agent(0), agent(0)
    for steps in (300, 700, 1000):
        one.learn(steps).evaluate(5)
        two.learn(steps)
    assert values(one) == values(two) == values(agent(0).learn()) != values(agent(1).learn())


def test_the_documented_wrapper_for_continuous_actions_serves():
    wrapped = gym.wrappers.DiscretizeAction(gym.make("Pendulum-v1"), bins=5)
    assert qlearn.train(wrapped, bins=3, steps=50).q_values(wrapped.reset()[0]).shape == (5,)
