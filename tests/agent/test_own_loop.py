"""A loop of the user's own, through `act` and `update` alone."""

import gymnasium as gym
import numpy as np
import pytest
import toys
from gymnasium import spaces
from toys import SMALL

import qlearn
from qlearn import QlearnError

NETWORK = {name: value for name, value in SMALL.items() if name != "envs"}
LEARNERS = pytest.mark.parametrize(
    "make",
    [qlearn.TabularQ, lambda task, **more: qlearn.DQN(task, target_rate=0.2, **NETWORK, **more)],
    ids=["q", "dqn"],
)


def spaces_of(env):
    return env.observation_space, env.action_space


def loop(agent, env, steps):
    observation, info = env.reset(seed=0)
    for _ in range(steps):
        action = agent.act(observation, info.get("action_mask"), explore=True)
        after, reward, terminated, truncated, info = env.step(action)
        mask = info.get("action_mask")
        agent.update(observation, action, reward, after, terminated, truncated, mask)
        observation, info = env.reset() if terminated or truncated else (after, info)
    return agent


def test_one_update_by_hand():
    agent = qlearn.TabularQ((spaces.Discrete(3), spaces.Discrete(2)), gamma=0.9, learning_rate=0.5)
    agent.update(1, 0, 10.0, 2, True, False)
    agent.update(0, 1, -1.0, 1, False, False)
    assert agent.q_table.tolist() == [[0, 0.5 * (-1 + 0.9 * 5)], [5, 0], [0, 0]]
    assert agent.steps == 2


def test_a_table_finds_the_cliffs_best_path_and_saves_and_reports(tmp_path):
    env = gym.make("CliffWalking-v1")
    loop(qlearn.TabularQ(spaces_of(env), steps=30_000), env, 30_000).save(tmp_path / "run")
    agent = qlearn.load(tmp_path / "run")
    observation, over, steps = env.reset()[0], False, 0
    while not over and steps < 20:
        observation, _, over, _, _ = env.step(agent.act(observation))
        steps += 1
    assert steps == 13
    assert sum(row["length"] for row in agent.episodes) == agent.episodes[-1]["steps"]
    assert "Learning curve" in qlearn.report(tmp_path / "run").read_text()
    assert loop(agent, env, 10).steps == 30_010
    for needs_an_environment in (agent.evaluate, lambda: agent.learn(5)):
        with pytest.raises(QlearnError, match="environment"):
            needs_an_environment()


@LEARNERS
def test_a_time_limit_is_no_ending(make):
    env = toys.forever()
    agent = loop(make(spaces_of(env), gamma=0.9, steps=8000), env, 8000)
    assert agent.q_values(0)[0] == pytest.approx(10, rel=0.03)


@LEARNERS
def test_masks_hold_in_acting_and_in_targets(make):
    env = toys.tempting()
    agent = loop(make(spaces_of(env), gamma=0.9, steps=3000), env, 3000)
    assert (1, 0) not in env.taken
    assert agent.q_values(0) == pytest.approx([0.9, 0.9], abs=0.05)
    agent.act(0, [1, 1], explore=True)
    with pytest.raises(QlearnError, match="next_mask"):
        agent.update(0, 0, 0.0, 1, False, False)


@LEARNERS
def test_transitions_may_come_in_any_order_with_actions_of_the_users_choice(make):
    agent = make((spaces.Discrete(3), spaces.Discrete(2)), gamma=0.5, steps=4000)
    rng = np.random.default_rng(0)
    for state, action in rng.integers(2, size=(4000, 2)).tolist():
        agent.update(state, action, float(state and action), state + 1, state == 1, False)
    assert agent.q_values([0, 1]) == pytest.approx(np.array([[0.5, 0.5], [0, 1]]), abs=0.05)


@LEARNERS
def test_the_loop_may_reuse_its_array(make):
    env = toys.InPlace()
    agent = loop(make(spaces_of(env), gamma=0.5, steps=3000), env, 3000)
    first, second = agent.q_values([[0], [1]])[:, 0]
    assert first == pytest.approx(0.5 * second, abs=0.03)
    assert second > 0.5


@LEARNERS
def test_it_takes_turns_with_learn_on_any_task(make):
    agent = make("FrozenLake-v1", steps=2000).learn(800)
    assert loop(agent, gym.make("FrozenLake-v1"), 50).steps == 850
    assert 2000 <= agent.learn().steps < 2000 + agent.plan.stride


@LEARNERS
@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ((0, 5, 0.0, 1, False, False), "action"),
        ((0, 1, np.nan, 1, False, False), "NaN"),
        ((0, 1, 0.0, 7, False, False), "outside its space"),
        ((0, 1, 0.0, 1, np.array([True, False]), False), "terminated"),
    ],
)
def test_a_bad_step_is_refused_and_not_counted(make, step, cause):
    agent = make((spaces.Discrete(3), spaces.Discrete(2)), steps=4000)
    with pytest.raises(QlearnError, match=cause):
        agent.update(*step)
    agent.update(0, 1, 0.0, 1, False, False)
    assert agent.steps == 1


@pytest.mark.parametrize("name", ["update", "act", "_update", "target"])
def test_overriding_what_learning_never_calls_is_refused(name):
    with pytest.raises(QlearnError, match=f"overrides {name}"):
        type("Mine", (qlearn.TabularQ,), {name: lambda self: None})


def test_a_subclass_may_add_to_an_agent():
    class Mine(qlearn.TabularQ):
        def best_value(self):
            return self.q_table.max()

    assert Mine("maze").learn(20_000).best_value() == pytest.approx(49, abs=0.1)


def test_greedy_memory_outlasts_the_updates_within_an_episode():
    space = spaces.Box(-1, 1, (1,))
    agent = qlearn.DRQN((space, spaces.Discrete(2)), steps=2000, **NETWORK)
    cue, blank = np.ones(1, np.float32), np.zeros(1, np.float32)
    agent.act(cue)
    for step in range(600):
        agent.update(blank, step % 2, step % 3, blank, step % 5 == 4)
    remembering = agent.q_values(blank)
    agent.reset()
    assert not np.allclose(remembering, agent.q_values(blank))
