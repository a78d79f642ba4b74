import pytest
from gymnasium import spaces
from pettingzoo import AECEnv
from pettingzoo.classic.tictactoe import tictactoe

from qlearn import QlearnError
from qlearn.tasks.environments import open_environments
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task


class Turns(AECEnv):
    """Action 1 pays its mover 1 and keeps the turn; action 0 passes it."""

    metadata = {"name": "turns"}

    def __init__(self, players="ab", cost=-1):
        self.possible_agents, self.cost = list(players), cost

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return self.possible_agents.index(agent)

    def reset(self, seed=None, options=None):
        self.agent_selection, self.infos = "b", {}
        self.terminations = self.truncations = dict.fromkeys("ab", False)

    def step(self, action):
        mover, other = self.agent_selection, "ab".replace(self.agent_selection, "")
        self.rewards = {mover: action, other: self.cost * action}
        self.agent_selection = mover if action else other


@pytest.mark.parametrize("parallel", ["none", "processes"])
def test_the_reward_is_the_movers_and_the_sign_flips_with_the_turn(parallel):
    task = Task.open(tictactoe.env)
    assert task.game
    assert task.description.players == ("player_1", "player_2")
    envs = open_environments(task, 1, parallel)
    envs.reset([0])
    steps = [envs.step([square])[0] for square in (8, 0, 7, 1, 3, 2)]  # the second player wins
    assert [(step.reward, step.discount) for step in steps] == [(0, -1)] * 5 + [(1, 0)]
    assert steps[1].next_mask.nonzero()[0].tolist() == [1, 2, 3, 4, 5, 6, 7]


def test_a_player_may_move_twice_and_the_second_may_begin():
    task = Task.open(Turns)
    stepper = Stepper(task.env, task.actions)
    assert (stepper.reset(), stepper.seat) == (1, 1)
    found = [(*stepper.step(action)[:2], stepper.sign, stepper.seat) for action in (1, 0, 1)]
    assert found == [(1, 1, 1, 1), (0, 0, -1, 0), (0, 1, 1, 0)]


def test_a_game_that_stops_being_zero_sum_is_refused():
    task = Task.open(game := Turns())
    stepper, game.cost = Stepper(task.env, task.actions), 1
    stepper.reset()
    with pytest.raises(QlearnError, match="don't sum to zero"):
        stepper.step(1)
