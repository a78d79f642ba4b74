"""Whose return and whose info a game's figures are, and how an opponent is called."""

import functools

import pytest
from gymnasium import spaces
from pettingzoo import AECEnv

import qlearn


class Scripted(AECEnv):
    """Whatever they do, a moves and gains 1, and then b moves twice and gains 2 and 4."""

    metadata = {"name": "scripted"}

    def __init__(self):
        self.possible_agents = ["a", "b"]

    def observation_space(self, agent):
        return spaces.Discrete(4)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def observe(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        self.moves, self.agent_selection = 0, "a"
        self.terminations = self.truncations = dict.fromkeys("ab", False)
        self.infos = {name: {"action_mask": [1, 1, 0], "won": name == "b"} for name in "ab"}

    def step(self, action):
        gain = (1, -2, -4)[self.moves]
        self.rewards, self.moves = {"a": gain, "b": -gain}, self.moves + 1
        self.agent_selection = "abba"[self.moves]
        self.terminations = dict.fromkeys("ab", self.moves == 3)


@pytest.fixture(scope="module")
def agent():
    return qlearn.train(Scripted, "q", steps=100)


def test_a_tables_training_return_is_the_first_players(agent):
    assert {episode["return"] for episode in agent.episodes} == {1 - 2 - 4}


def test_a_networks_training_return_is_the_first_players():
    network = qlearn.train(Scripted, "dqn", steps=300, hidden=(8,))
    assert {episode["return"] for episode in network.episodes} == {1 - 2 - 4}


@pytest.mark.parametrize(("games", "won"), [(1, 0), (2, 1 / 2), (3, 1 / 3)])
def test_the_last_info_is_the_agents_own(agent, games, won):
    assert agent.evaluate(games).info == {"won": pytest.approx(won)}


def test_an_opponents_own_parameter_is_not_given_the_mask(agent):
    given = []

    def search(observation, depth=2):
        given.append(depth)
        return 0

    def masked(observation, mask=None):
        given.append(mask.tolist())
        return 0

    for opponent in (search, functools.partial(search, depth=3), masked):
        agent.evaluate(1, opponent=opponent)
    assert given == [2, 2, 3, 3, [True, True, False], [True, True, False]]


def test_an_opponent_with_memory_is_shown_each_game_whole_from_its_start(agent, monkeypatch):
    opponent, shown = qlearn.DRQN(Scripted, hidden=(8,)), []
    choose = opponent.policy.actor(1)

    def watched(envs, observations, masks, first):
        shown.append((*observations, *first))
        return choose(envs, observations, masks, first)

    monkeypatch.setattr(opponent.policy, "actor", lambda envs: watched)
    assert agent.evaluate(2, opponent=opponent).returns.tolist() == [-5, 5]
    assert shown == [(0, True), (1, False), (2, False)] * 2
