import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from qlearn import QlearnError
from qlearn.tasks import text
from qlearn.tasks.description import TaskDescription
from qlearn.tasks.observations import leaves_of, read_batch, read_many
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task


class Answers(gym.Env):
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3)

    def __init__(self, answer, first=(0, {})):
        self.answer, self.first = answer, first

    def reset(self, *, seed=None, options=None):
        return self.first

    def step(self, action):
        return self.answer


def started(env, task=None):
    stepper = Stepper(env, (task or Task.open(env)).actions)
    stepper.reset(0)
    return stepper


@pytest.mark.parametrize(
    "answer",
    [
        (0, -1, True, False, None),
        (0, np.array([-1.0]), np.array([True]), np.False_, {}),
        [0, [-1], 1, 0, {}],
    ],
)
def test_answers_that_can_mean_only_one_thing(answer):
    assert started(Answers(answer)).step(0) == (0, -1.0, True, False)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((0, 1, True, {}), "old-style Gym"),
        (None, "step gave None"),
        ((0, 1, True, False, 7), "must be a dict"),
        ((0, 1, np.array([True, False]), False, {}), "2 flags for `terminated`"),
        ((0, np.ones(3), True, False, {}), "3 rewards at once.*TransformReward"),
        ((0, None, True, False, {}), "reward None"),
        ((0, np.nan, True, False, {}), "reward NaN"),
    ],
)
def test_a_wrong_answer_is_named_for_what_it_is(answer, message):
    with pytest.raises(QlearnError, match=message):
        started(Answers(answer)).step(0)


def test_a_mask_in_the_observation_is_a_mask():
    env = Answers(
        ({"action_mask": [0, 0, 1]}, 0, False, False, {}), ({"action_mask": [1, 0, 1]}, {})
    )
    env.observation_space = spaces.Dict(action_mask=spaces.MultiBinary(3))
    stepper, task = started(env), Task.open(env)
    assert stepper.mask.tolist() == [True, False, True]
    stepper.step(0)
    assert stepper.mask.tolist() == [False, False, True]
    assert task.description.masked
    assert task.mask_in([env.first[0], env.answer[0]]) == [[1, 0, 1], [0, 0, 1]]
    assert started(env, task.unmasked()).mask is None
    assert task.unmasked().mask_in(env.first[0]) is None


def test_a_task_is_masked_once_it_has_given_a_mask():
    env = Answers((0, 0, False, False, {"action_mask": [0, 1, 1]}))
    task = Task.open(env)
    stepper = started(env, task)
    assert not task.description.masked
    stepper.step(0)
    assert task.description.masked


def test_numbers_in_an_object_array_are_numbers():
    [array], _ = read_batch(leaves_of(spaces.Box(0, 9, (2,))), np.array([1, 2.5], object))
    assert array.tolist() == [[1, 2.5]]


@pytest.mark.parametrize("value", [0.78, 256, -1])
def test_values_that_the_declared_type_would_change_are_named(value):
    leaves = leaves_of(spaces.Box(0, 255, (2, 2), np.uint8))
    assert read_many(leaves, [np.full((2, 2), 200.0)])[0].max() == 200
    with pytest.raises(QlearnError, match=f"holds {value}.*uint8"):
        read_many(leaves, [np.full((2, 2), value)])


def test_text_is_read_with_its_order():
    colours = ["red", "green", "blue", "purple", "yellow", "grey"]
    things = [f"{colour} {thing}" for colour in colours for thing in ("key", "ball", "box")]
    missions = [f"put the {one} next to the {other}" for one in things for other in things]
    assert len({text.encode(mission).tobytes() for mission in missions}) == len(missions)
    leaves = Task.open((spaces.Dict(say=spaces.Text(50)), spaces.Discrete(2))).leaves
    for batch in {"say": missions[:2]}, [{"say": mission} for mission in missions[:2]]:
        [array], batched = read_batch(leaves, batch)
        assert batched
        assert np.array_equal(array[1], text.encode(missions[1]))


def test_the_text_encoding_is_the_one_that_saved_networks_learned():
    vector = text.encode("open the door")
    assert np.flatnonzero(vector[:256]).tolist() == [16, 114, 127, 129, 141, 193]
    saved = Task.open((spaces.Text(20), spaces.Discrete(2))).description.to_json()
    del saved["text_width"]  # as in formats 1 and 2
    [leaf] = Task(TaskDescription.from_json(saved)).leaves
    assert np.array_equal(leaf.read("open the door"), vector[:256])


def test_different_texts_have_different_numbers():
    boards = ["".join(cells) for cells in itertools.product("XO ", repeat=6)]
    codes = [f"{x}_{y}" for x in range(60) for y in range(-30, 30)]
    texts = [*boards, *codes, "", "a b", "a  b", "a\tb", "A b", "\ud800", "\ud801"]
    assert len({text.encode(each).tobytes() for each in texts}) == len(texts)
    # A network should need no digest to see where a board's pieces stand.
    assert len({text.encode(each)[: -text.DIGEST].tobytes() for each in boards}) == len(boards)


def test_a_space_that_cannot_be_read_is_named_with_its_wrapper():
    space = spaces.Dict(cars=spaces.Sequence(spaces.Text(2)), speed=spaces.Discrete(2))
    with pytest.raises(QlearnError, match=r"observation\.cars is a Sequence.*FilterObservation"):
        Task.open((space, spaces.Discrete(2)))
