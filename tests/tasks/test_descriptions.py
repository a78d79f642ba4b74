"""What a run keeps of its task, and the names that it shows."""

import pytest
from gymnasium import spaces

import qlearn
from qlearn.tasks.actions import Actions
from qlearn.tasks.description import TaskDescription
from qlearn.tasks.task import Task

# As format 1 wrote it for `walk([-1, -1, 10])`.
FORMAT_1 = {
    "name": "MDP",
    "kind": "own",
    "arguments": {},
    "model": 1034625711,
    "observation_space": {"type": "Discrete", "n": 3, "start": 0},
    "action_space": {"type": "Discrete", "n": 2, "start": 0},
}


def walk(rewards):
    moves = [[[0, 1, 0], [0, 0, 1], [0, 0, 1]], [[1, 0, 0], [1, 0, 0], [0, 0, 1]]]
    return qlearn.MDP(moves, rewards, terminals=[2], starts=0)


def test_format_1_knows_its_mdp_although_a_terminal_state_now_pays():
    saved = TaskDescription.from_json(FORMAT_1)
    assert Task.reopen(saved, walk([-1, -1, 10])).model.rewards.max() == 10
    with pytest.raises(qlearn.QlearnError, match="other rules"):
        Task.reopen(saved, walk([-1, -2, 10]))


@pytest.mark.parametrize("before", [0, 5])
def test_a_present_run_tells_another_terminal_reward(before):
    saved = TaskDescription.from_json(Task.open(walk([-1, -1, before])).description.to_json())
    with pytest.raises(qlearn.QlearnError, match="other rules"):
        Task.reopen(saved, walk([-1, -1, 10]))


def test_factored_choices_are_named_by_their_keys():
    space = spaces.Dict(gear=spaces.Discrete(2, start=1), arm=spaces.MultiBinary(2))
    names = ["arm[0]=0", "arm[0]=1", "arm[1]=0", "arm[1]=1", "gear=1", "gear=2"]
    assert Actions(space, factored=True).names() == names
