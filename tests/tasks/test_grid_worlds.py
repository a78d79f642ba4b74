"""Published values, by a value iteration that is written out here."""

import math

import gymnasium as gym
import numpy as np
import pytest

import qlearn
from qlearn import MDP, Maze, QlearnError
from qlearn.tasks.task import Task

FOUR_BY_THREE = """
step: -0.04
sideways: 0.2
bump: yes
. . . +1
. # . -1
S . .  .
"""


def optimal_values(model, gamma=1.0):
    pairs = np.repeat(np.arange(model.legal.size), np.diff(model.offsets))
    values = np.zeros(model.states)
    for _ in range(300):
        targets = model.rewards + gamma * ~model.ends * values[model.next_states]
        q = np.bincount(pairs, model.probabilities * targets, model.legal.size)
        best = np.where(model.legal, q.reshape(model.legal.shape), -np.inf).max(axis=1)
        values = np.where(model.legal.any(axis=1), best, 0)
    return values


def test_russell_and_norvigs_world():
    values = optimal_values(Maze(FOUR_BY_THREE).model).reshape(3, 4)
    assert values[0, :3] == pytest.approx([0.812, 0.868, 0.918], abs=5e-4)
    assert values[2] == pytest.approx([0.705, 0.655, 0.611, 0.388], abs=5e-4)


def four_by_three_as_arrays():
    states = np.array([[0, 1, 2, 3], [4, -1, 5, 6], [7, 8, 9, 10]])
    edged, transitions = np.pad(states, 1, constant_values=-1), np.zeros((4, 11, 11))
    for action, (down, right) in enumerate([(-1, 0), (0, 1), (1, 0), (0, -1)]):
        for row, column in np.argwhere(edged >= 0):
            for move, p in ((down, right), 0.8), ((right, down), 0.1), ((-right, -down), 0.1):
                here, there = edged[row, column], edged[row + move[0], column + move[1]]
                transitions[action, here, here if there < 0 else there] += p
    rewards = np.full(11, -0.04)
    rewards[[3, 6]] = 1, -1
    return MDP(transitions, rewards, starts=7, terminals=[3, 6], grid=states)


def test_a_terminal_states_reward_is_paid():
    values = optimal_values(four_by_three_as_arrays().model)
    assert values[[7, 0, 3, 6]] == pytest.approx([0.705, 0.812, 1, -1], abs=5e-4)
    chain = MDP([[[0, 1], [0, 1]]], [2, 10], starts=0, terminals=[1])
    assert optimal_values(chain.model, gamma=0.5).tolist() == [2 + 0.5 * 10, 10]


def test_an_mdps_grid_shows_its_moves():
    grid = Task.open(four_by_three_as_arrays()).grid
    assert grid.moves == ((-1, 0), (0, 1), (1, 0), (0, -1))
    assert ["".join(row) for row in grid.tiles] == ["...T", ".#.T", "S..."]
    assert MDP([np.eye(6)], np.zeros(6), grid=(2, 3)).layout().shape == (2, 3)
    with pytest.raises(QlearnError, match="6 tiles in all"):
        MDP([np.eye(6)], np.zeros(6), grid=(2, 2))


def test_the_windy_grid_world_takes_15_steps():
    rows = ["." * 10] * 3 + ["S......G.."] + ["." * 10] * 3
    maze = Maze("\n".join(rows), wind=[0, 0, 0, 1, 1, 1, 2, 2, 1, 0], gold=0, bump=True)
    assert optimal_values(maze.model)[maze.start] == -15
    assert maze.shortest == 15


def test_a_cliff_is_gymnasiums():
    maze = Maze("\n".join(["." * 12] * 3 + ["S" + "C" * 10 + "G"]), gold=0, bump=True)
    theirs = gym.make("CliffWalking-v1").unwrapped.P
    for state in range(37):
        for action, their_action in enumerate([0, 2, 3, 1]):
            maze.state = state
            assert maze.step(action)[:3] == theirs[state][their_action][0][1:]


def test_a_tile_pays_for_being_entered_and_a_wall_for_a_bump():
    maze = Maze("S -5 G", numbers_end=False, bump=True, wall=-2)
    maze.reset(seed=0)
    assert [maze.step(action)[:3] for action in (3, 0, 3)] == [
        (1, -6, False),
        (1, -3, False),
        (2, 49, True),
    ]


def test_routes_name_their_ending():
    maze = Maze("-3 S +2")
    assert maze.route([2] * 3)[1:] == (-4, "number")
    assert maze.route([3] * 3)[1:] == (1, "gold")


def test_a_keyword_overrides_the_text_and_both_are_kept():
    task = Task.open(Maze(FOUR_BY_THREE, step=-2))
    again = Task.reopen(type(task.description).from_json(task.description.to_json()))
    assert again.model.digest == Maze(FOUR_BY_THREE.replace("-0.04", "-2")).model.digest


@pytest.mark.parametrize("steps", [3, None])
def test_a_time_limit_that_is_set_takes_effect(steps):
    maze = Maze()
    before = Task.open(maze)
    maze.max_steps = steps
    assert before.refresh()
    assert not before.refresh()
    assert before.time_limit == Task.open(maze).time_limit == steps
    assert Task.reopen(before.description).time_limit == steps
    assert Maze(max_steps=steps or math.inf).max_steps == steps


def test_a_shorter_time_limit_changes_the_score():
    maze = Maze("A....G")
    agent = qlearn.train(maze)
    maze.max_steps = 3
    assert agent.evaluate().mean == -3


@pytest.mark.parametrize("name", ["gold", "slip", "step", "gamma", "grid"])
def test_other_changes_are_refused(name):
    with pytest.raises(QlearnError, match="can't be changed"):
        setattr(Maze(), name, 1)


def test_changes_that_no_task_would_see_are_refused():
    with pytest.raises(QlearnError, match="can't be changed"):
        Task.open("maze").maze.max_steps = 3
    with pytest.raises(QlearnError, match="whole number"):
        Maze().max_steps = 0
    for array in Maze().grid, Maze().model.rewards:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_ignoring_masks_adds_the_illegal_moves():
    assert Task.open("Taxi-v4").unmasked().model.legal.all()
    model = Task.open(Maze("A.G")).unmasked().model
    assert model.legal.tolist() == [[True] * 4, [True] * 4, [False] * 4]
    assert model.next_states[:4].tolist() == [0, 0, 0, 1]


def test_settings_as_people_type_them():
    typed = Maze(
        "Cliff walking: a title\n\nMax steps: 7\n\nstep: -1/25  # living\nsideways: 20%\n"
        "wind: 010\nA..\n..G"
    )
    meant = Maze("A..\n..G", max_steps=7, step=-0.04, sideways=0.2, wind=[0, 1, 0])
    assert (typed.max_steps, typed.model.digest) == (7, meant.model.digest)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sideways 0.2\n\nA.G", "put a colon"),
        ("living reward: -0.04\n\nA.G", "no setting 'living_reward'"),
        ("S . . G\n0 1 2 0", "line 2 could be wind or rewards"),
    ],
)
def test_a_setting_is_not_taken_for_a_title_or_for_tiles(text, cause):
    with pytest.raises(QlearnError, match=cause):
        Maze(text)


def test_a_price_for_bumping_allows_it():
    assert qlearn.solve(Maze("AG", wall=-5, gold=1), 1).q[0].tolist() == [-6, -6, -6, 0]
