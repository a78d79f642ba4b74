"""A change to an agent or its task takes effect or raises, and a copy is an agent of its own."""

import copy
import functools
import json
import pickle
import weakref

import equinox as eqx
import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

import qlearn
from qlearn.studies.variants import label

CORRIDOR = "A..G\n....\n"
SMALL = {"hidden": (16,), "batch_size": 32, "envs": 4, "replay_size": 20_000}


class Bandit(gym.Env):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self, pay=1.0, token=None):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return int(self.np_random.integers(2)), {}

    def step(self, action):
        return 0, self.pay * (action == 0), True, False, {}


class OtherBandit(Bandit):
    pass


@pytest.mark.parametrize(
    "name", ["gamma", "epsilon", "alpha", "settings", "task", "eval_task", "target"]
)
def test_what_the_parts_were_made_from_cannot_be_set(name):
    agent = qlearn.TabularQ("maze")
    with pytest.raises(qlearn.QlearnError, match=f"{name} can't be set"):
        setattr(agent, name, 0.5)


@pytest.mark.parametrize("name", ["act", "gamma"])
def test_a_mixin_cannot_define_what_learning_ignores(name):
    with pytest.raises(qlearn.QlearnError, match=name):
        type("Mine", (type("Mixin", (), {name: 0.5}), qlearn.TabularQ), {})


def test_asking_for_the_optimum_does_not_hide_a_change():
    maze = qlearn.Maze(CORRIDOR)
    agent = qlearn.train(maze, episodes=5)
    agent.evaluate()
    maze.max_steps = 1
    assert agent.optimum.start_value > 0
    agent.learn(10)
    assert [episode["length"] for episode in agent.episodes[-9:]] == [1] * 9


def test_a_change_is_saved(tmp_path):
    maze = qlearn.Maze(CORRIDOR)
    agent = qlearn.train(maze, steps=200)
    maze.max_steps = 1
    agent.save(tmp_path)
    assert qlearn.load(tmp_path).evaluate(2).lengths.tolist() == [1, 1]


def test_a_target_score_counts_again_on_a_changed_task():
    maze = qlearn.Maze(CORRIDOR)
    agent = qlearn.train(maze, target_score=0)
    maze.max_steps = 50
    agent.learn(callback=lambda row: row["steps"] > 10_000)
    assert agent.stopped == "reached the target score"


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))]
)
def test_a_copy_learns_as_the_original_would(duplicate):
    agent = qlearn.TabularQ("FrozenLake-v1", steps=4000).learn(2000)
    before, other = agent.q_table, duplicate(agent)
    other.learn(1)
    assert other.visits.sum() == 2001
    other.learn()
    assert (agent.steps, agent.q_table.tolist()) == (2000, before.tolist())
    assert agent.learn().q_table.tolist() == other.q_table.tolist() != before.tolist()


def test_an_agent_whose_actions_are_arrays_can_be_pickled():
    agent = qlearn.TabularQ((spaces.Discrete(2), spaces.MultiDiscrete([2, 3])))
    agent.update(0, np.array([1, 2]), 1.0, 1, True)
    assert pickle.loads(pickle.dumps(agent)).act(0).tolist() == [1, 2]


def test_an_eval_task_that_is_named_again_gets_its_arguments(tmp_path):
    qlearn.train(Bandit, "q", steps=200, eval_task=functools.partial(Bandit, pay=7), out=tmp_path)
    assert qlearn.load(tmp_path, eval_task=Bandit).evaluate().mean == 7
    assert qlearn.load(tmp_path, eval_task=functools.partial(Bandit, pay=3)).evaluate().mean == 3
    assert qlearn.load(tmp_path, eval_task=OtherBandit).evaluate().mean == 1


def test_an_eval_tasks_secret_is_asked_for_again(tmp_path):
    second = functools.partial(Bandit, pay=7, token="correct-horse")
    qlearn.train(Bandit, "q", steps=200, eval_task=second, out=tmp_path)
    with pytest.raises(qlearn.QlearnError, match="token of its eval_task"):
        qlearn.load(tmp_path, eval_task=Bandit)
    assert qlearn.load(tmp_path, eval_task=second).evaluate().mean == 7


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("auth", ("robin", "hunter22")),
        ("password", "three words hunter22"),
        ("flags", ["--token", "hunter22"]),
    ],
)
def test_a_varied_secret_stays_out_of_a_variants_name(name, value):
    assert label({f"task.{name}": value}) == f"task.{name}=***"


@pytest.mark.parametrize(("algo", "settings"), [(qlearn.TabularQ, {}), (qlearn.DQN, SMALL)])
def test_asking_again_draws_again(algo, settings):
    agent = algo((spaces.Discrete(3), spaces.Discrete(4)), epsilon=1.0, **settings)
    counts = np.bincount([agent.act(0, explore=True) for _ in range(4000)], minlength=4)
    assert counts.min() > 200  # of 1,000 expected; a network holds a random action for a while


def test_one_episode_gives_no_interval():
    assert qlearn.TabularQ("Blackjack-v1").evaluate(1).interval is None


def test_a_bad_fingerprint_is_damage(tmp_path):
    qlearn.train("maze", steps=100, out=tmp_path)
    description = json.loads((tmp_path / "run.json").read_text()) | {"fingerprint": -1}
    del description["checksum"]
    (tmp_path / "run.json").write_text(json.dumps(description))
    with pytest.raises(qlearn.QlearnError, match="damaged"):
        qlearn.load(tmp_path)


def test_a_loop_may_end_an_episode_with_none_but_not_give_its_info():
    agent = qlearn.TabularQ((spaces.Discrete(2), spaces.Discrete(2)), learning_rate=1)
    agent.update(0, 1, 3.0, None, True)
    assert agent.q_table.tolist() == [[0, 3], [0, 0]]
    with pytest.raises(qlearn.QlearnError, match="takes no info"):
        agent.update(0, 1, 0.0, 1, False, {"prob": 1.0})


def test_an_encoder_with_another_activation_is_refused(tmp_path):
    def encoder(activation, seed):
        return eqx.nn.MLP(4, 8, 8, 1, activation, key=jax.random.key(seed))

    qlearn.DQN("CartPole-v1", encoder=encoder(jax.nn.relu, 0), **SMALL).save(tmp_path)
    assert qlearn.load(tmp_path, encoder=encoder(jax.nn.relu, 1)).steps == 0
    with pytest.raises(qlearn.QlearnError, match="activation is relu, not tanh"):
        qlearn.load(tmp_path, encoder=encoder(jax.nn.tanh, 0))


def test_a_rule_that_is_named_again_does_not_fall_back_on_its_defaults(tmp_path):
    def scaled(step, scale=1.0):
        return scale * step.reward

    qlearn.DQN(Bandit, target=functools.partial(scaled, scale=2), **SMALL).save(tmp_path)
    qlearn.load(tmp_path).save(tmp_path / "copy")
    with pytest.raises(qlearn.QlearnError, match="scale is 2, not 1"):
        qlearn.load(tmp_path / "copy", target=scaled)


def test_the_best_policy_outlasts_changes_until_it_is_scored_again():
    maze = qlearn.Maze(CORRIDOR)
    agent = qlearn.DQN(maze, steps=100_000, **SMALL).learn(callback=lambda row: True)
    best = agent.q_values(0)
    agent.learn(agent.position.evaluate_at - agent.steps - 4)
    assert agent.learner.policy.q_values([np.array([0])])[0].tolist() != best.tolist()
    for limit in (30, 40):
        maze.max_steps = limit
        agent.evaluate(1)
        assert agent.q_values(0).tolist() == best.tolist()


def test_a_dropped_agent_frees_its_memory_at_once():
    gone = weakref.ref(qlearn.TabularQ("maze"))
    assert gone() is None
