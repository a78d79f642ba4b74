"""Copies of an environment that aren't independent or aren't one task, and wrappers that learn."""

import itertools
import os

import gymnasium as gym
import numpy as np
import pytest
from toys import SMALL, Cue, Toy

import qlearn


def test_copies_with_one_hidden_generator_each_do_not_repeat_their_episodes():
    def make():
        hidden = np.random.default_rng(0)
        return Toy(lambda s, a, rng: (0, hidden.normal(), True), 1, 2)

    assert len(set(qlearn.DQN(make, **SMALL).evaluate(40).returns)) == 40


def test_copies_that_are_different_problems_are_refused_before_training():
    made = itertools.count()

    def make():
        prize = next(made)
        return Toy(lambda s, a, rng: (0, float(prize), True))

    with pytest.raises(qlearn.QlearnError, match=r"Two copies of .* answer differently"):
        qlearn.TabularQ(make).prepare()


@pytest.mark.parametrize("share", [0.02, 0.1, 0.5])
def test_noise_that_ignores_the_seed_is_not_taken_for_a_difference(share):
    def make():
        return Toy(lambda s, a, rng: (0, float(os.urandom(1)[0] < 256 * share), False), 1, 2, 5)

    for _ in range(10):
        assert qlearn.train(make, steps=1).steps == 1


def test_a_shared_simulator_is_stepped_by_one_environment_or_refused():
    simulator = {}

    class Corridor(Toy):
        def __init__(self):
            super().__init__(self.walk, 6, 2, 30)

        def reset(self, *, seed=None, options=None):
            simulator["place"] = 0
            return super().reset(seed=seed)

        def walk(self, state, action, rng):
            simulator["place"] = min(5, simulator["place"] + action)
            return simulator["place"], -1.0, simulator["place"] == 5

    assert qlearn.train(Corridor, "q", steps=2000).evaluate(3).mean == -5
    with pytest.raises(qlearn.QlearnError, match="share a simulator"):
        qlearn.train(Corridor, "dqn", steps=100, **SMALL)


class Centred(gym.RewardWrapper):
    total = count = 0

    def reward(self, reward):
        self.total, self.count = self.total + reward, self.count + 1
        return reward + 1 - self.total / self.count + 1 / self.count


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: gym.wrappers.NormalizeObservation(Cue()), "NormalizeObservation"),
        (gym.wrappers.TimeLimit(gym.wrappers.NormalizeReward(Cue()), 9), "NormalizeReward"),
        (
            lambda: gym.wrappers.vector.NormalizeReward(gym.vector.SyncVectorEnv([Cue])),
            "NormalizeReward",
        ),
        (
            lambda: gym.vector.SyncVectorEnv([lambda: gym.wrappers.NormalizeReward(Cue())]),
            "NormalizeReward",
        ),
        (lambda: Centred(Cue()), "Centred"),
    ],
)
def test_a_wrapper_that_learns_is_refused_by_name(make, name):
    with pytest.raises(qlearn.QlearnError, match=f"wrapper {name} .* Drop it"):
        qlearn.train(make, "q", bins=2, limits=[(0, 1)] * 2, steps=10)


def test_frozen_statistics_are_allowed():
    env = gym.wrappers.NormalizeReward(Cue())
    env.update_running_mean = False
    assert qlearn.train(env, "q", bins=2, steps=10).steps == 10
