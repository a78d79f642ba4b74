import gymnasium as gym
import numpy as np
import pytest
from toys import SMALL

import qlearn
from qlearn.deep.learning.hindsight import Hindsight
from qlearn.tasks.goals import Goals
from qlearn.tasks.transition import Transition


class Line(gym.Env):
    """Stay, or go one place to the right. Each step away from the goal costs `info`'s price."""

    action_space, place = gym.spaces.Discrete(2), gym.spaces.Box(0, 9, (1,))
    observation_space = gym.spaces.Dict(achieved_goal=place, desired_goal=place)

    def __init__(self, ends=True, goal=9, pit=None):
        self.ends, self.goal, self.pit = ends, goal, pit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = self.age = 0
        return self.observe(), {}

    def step(self, action):
        self.at, self.age, info = self.at + action, self.age + 1, {"price": 2}
        reward = self.compute_reward([self.at], [self.goal], info)
        ended = (self.ends and not reward) or self.at == self.pit
        return self.observe(), reward, ended, self.age == 4, info

    def compute_reward(self, achieved, desired, info):
        return 0 if achieved[0] == desired[0] else -info["price"]  # for one step, not a batch

    def observe(self):
        return {"achieved_goal": np.float32([self.at]), "desired_goal": np.float32([self.goal])}


class Declared(Line):
    def compute_terminated(self, achieved, desired, info):
        return False


def relabelled(make, moves, **settings):
    """The copies of twenty episodes, as a set of (place, goal, action, reward, discount)."""
    agent, env = qlearn.DQN(make, **settings), make()
    hindsight = Hindsight(agent.config, agent.task.leaves, Goals.of(agent.task), 0)
    for _ in range(20):
        hindsight.start(0, env.reset()[0], None)
        for move in moves:
            seen, reward, ended, cut, info = env.step(move)
            mask = np.array([True, env.unwrapped.at != 2])
            hindsight.update([Transition(move, reward, float(not ended), cut, seen, mask, info)])
    found = set()
    for rows, is_linked in hindsight.ready:
        place, goal = rows.observation.vector.T
        for i in np.flatnonzero(rows.is_step):
            found.add((place[i], goal[i], rows.action[i], rows.reward[i], rows.discount[i]))
            assert rows.legal[i, 1] == (place[i] != 2) and rows.explored[i]
            assert rows.first[i] or is_linked[i] or not agent.config.lookback
            if rows.discount[i]:
                assert is_linked[i + 1] and goal[i + 1] == goal[i]
                assert place[i + 1] == place[i] + rows.action[i]
    return found, hindsight.notes()


@pytest.mark.parametrize("frames", [1, 3])
def test_a_goal_that_ends_episodes_ends_the_copies(frames):
    found, notes = relabelled(Line, [1, 1, 0, 0], frames=frames)
    assert found == {(0, 1, 1, 0, 0), (0, 2, 1, -2, 1), (1, 2, 1, 0, 0), (2, 2, 0, 0, 0)}
    assert not notes


@pytest.mark.parametrize("make", [lambda: Line(ends=False, goal=1), lambda: Declared(ends=False)])
def test_a_goal_that_ends_nothing_is_known_by_real_steps_or_by_the_environments_word(make):
    found, _ = relabelled(make, [1, 1, 0, 0])
    staying, leaving = {(0, 1, 1, 0, 1), (1, 2, 1, 0, 1), (2, 2, 0, 0, 1)}, {(1, 1, 1, -2, 1)}
    assert found == staying | leaving | {(0, 2, 1, -2, 1)}


def test_a_crash_ends_an_episode_under_any_goal():
    found, _ = relabelled(lambda: Declared(ends=False, pit=2), [1, 1])
    assert {row for row in found if row[0] == 1} == {(1, 1, 1, -2, 0), (1, 2, 1, 0, 0)}


def test_rewards_that_a_wrapper_changes_are_not_relabelled():
    found, notes = relabelled(lambda: gym.wrappers.ClipReward(Line(), -1, 0), [1, 1, 0, 0])
    assert not found and "In 20 of 20 episodes" in notes[0]


def test_values_are_right_for_goals_that_were_never_set(tmp_path):
    """Three steps to a goal are worth -2 - 0.5 * 2, and four if the first is wasted."""
    plain = SMALL | {"avoid_no_ops": False, "learning_rate": 0.01, "gamma": 0.5, "epsilon": 1}
    qlearn.train(Line, steps=2400, out=tmp_path / "run", **plain)
    agent = qlearn.load(tmp_path / "run", Line).learn(200)
    seen = {"achieved_goal": np.float32([[0], [0]]), "desired_goal": np.float32([[1], [3]])}
    q = agent.learner.policy.q_values(list(seen.values()))
    np.testing.assert_allclose(q, [[-2, 0], [-3.5, -3]], atol=0.3)


def test_it_can_be_overruled_and_needs_goals():
    assert qlearn.DQN(Line).recipe["hindsight"][1:3] == (True, "chosen")
    assert qlearn.DQN(Line, hindsight=False).learner.hindsight is None
    with pytest.raises(qlearn.QlearnError, match="achieved_goal and desired_goal"):
        qlearn.DQN("CartPole-v1", hindsight=True)
