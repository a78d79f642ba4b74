import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

from qlearn import QlearnError
from qlearn.tasks.actions import Actions
from qlearn.tasks.spaces import flatten, pick
from qlearn.tasks.task import Task

SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 3], [1, 2]], dtype=np.int32, start=[[0, -1], [5, 0]]),
    spaces.MultiBinary(3),
    spaces.Box(-2, 2, ()),
    spaces.Box(np.float32([0.1, -3, 1]), np.float32([0.7, 9, 1])),
    spaces.Box(250, 255, (2,), np.uint8),
    spaces.Box(0, 10**6, (1,), np.int64),
    spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (2,), np.float64)]),
    spaces.Dict({"b": spaces.MultiBinary(2), ("a", 1): spaces.Tuple([spaces.Discrete(3)])}),
]


@pytest.mark.parametrize("factored", [False, True])
@pytest.mark.parametrize("space", SPACES, ids=str)
def test_actions_are_in_their_space_and_come_back(space, factored):
    description = Task.open((spaces.Discrete(1), space)).with_actions(None, factored).description
    task = Task(type(description).from_json(description.to_json()))
    actions, rng = task.actions, np.random.default_rng(0)
    assert len(task.action_names) == actions.width
    indices = [actions.random(rng) for _ in range(30)]
    batch = actions.batch(np.array(indices))
    for row, index in enumerate(indices):
        value = actions.value(index)
        assert space.contains(value)
        assert actions.index(value) == index
        for path, part in flatten(space):
            assert np.array_equal(pick(batch, path)[row], pick(value, path))
            assert isinstance(part, spaces.Discrete) or pick(value, path).dtype == part.dtype


def test_bins_include_both_ends_and_the_last_dimension_changes_fastest():
    actions = Actions(spaces.Box(np.float32([-1, 0]), np.float32([1, 8])), bins=3)
    assert actions.values[:4].tolist() == [[-1, 0], [-1, 4], [-1, 8], [0, 0]]
    assert actions.index([0.9, 3]) == 7
    assert "3 values" in actions.note()


def test_width_grows_with_the_sum_where_combinations_are_many():
    assert Actions(spaces.MultiDiscrete([5] * 3)).dimensions == (125,)
    assert Actions(spaces.MultiDiscrete([5] * 200)).width == 1000
    with pytest.raises(QlearnError, match="limit is 100,000"):
        Actions(spaces.MultiDiscrete([5] * 200), factored=False)
    with pytest.raises(QlearnError, match="limit is 100,000"):
        Actions(spaces.Discrete(10**12))


def test_an_environment_may_change_the_action_that_it_is_given():
    actions = Actions(spaces.MultiDiscrete([2, 2]))
    actions.value(3)[:] = 0
    assert data_equivalence(actions.value(3), np.array([1, 1]))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Dict(push=spaces.Box(0, np.inf)), r"action\.push has no bounds"),
        (spaces.Dict(say=spaces.Text(4)), r"action\.say is a Text .* gymnasium\.wrappers"),
    ],
)
def test_spaces_that_have_no_list_of_actions(space, message):
    with pytest.raises(QlearnError, match=message):
        Task.open((spaces.Discrete(1), space))


@pytest.mark.parametrize("value", [3, -1, 0.5, "left", None, [0, 1], np.nan])
def test_an_action_outside_the_space_is_named(value):
    with pytest.raises(QlearnError, match="not in the task's space"):
        Actions(spaces.Discrete(3)).index(value)


@given(
    st.lists(st.lists(st.booleans(), min_size=3, max_size=4).filter(any), min_size=2, max_size=3)
)
def test_masks_by_dimension_allow_exactly_their_combinations(parts):
    space, rng = spaces.MultiDiscrete([len(part) for part in parts]), np.random.default_rng(0)
    listed, factored = Actions(space, factored=False), Actions(space, factored=True)
    allowed = [all(part[i] for part, i in zip(parts, row, strict=True)) for row in listed.values]
    joined = np.concatenate(parts)
    for mask in parts, tuple(np.int8(part) for part in parts), joined:
        assert listed.read_mask(mask).tolist() == allowed
        assert listed.read_masks(mask, 2).tolist() == [allowed] * 2
        assert listed.read_masks([mask] * 5, 5).tolist() == [allowed] * 5
        assert factored.read_mask(mask).tolist() == joined.tolist()
    assert allowed[listed.index(factored.value(factored.random(rng, joined)))]


@pytest.mark.parametrize(
    "mask", [np.int8([0, 1, 2, 1]), [0, 0, 0, -np.inf], [1, np.nan, 0, 0], list("1010"), [None] * 4]
)
def test_a_mask_of_other_numbers_is_refused(mask):
    with pytest.raises(QlearnError, match="not made of 0 and 1"):
        Actions(spaces.Discrete(4)).read_mask(mask)


def test_a_factored_mask_needs_a_choice_in_each_dimension():
    with pytest.raises(QlearnError, match="allows no action"):
        Actions(spaces.MultiDiscrete([2, 3]), factored=True).read_mask([1, 1, 0, 0, 0])


@pytest.mark.parametrize(
    "amount", [spaces.Box(0, 100, (), int), spaces.Discrete(101), spaces.MultiDiscrete([101])]
)
def test_whole_numbers_take_bins_where_they_are_asked_for(amount):
    task = Task.open((spaces.Discrete(2), spaces.Tuple([amount, spaces.Discrete(3)])))
    actions = task.with_actions(5).actions
    chosen = {tuple(map(np.sum, actions.value(index))) for index in range(actions.count)}
    assert chosen == {(size, kind) for size in (0, 25, 50, 75, 100) for kind in range(3)}
    assert task.with_actions(101).actions.sizes == (101, 3)
    assert Actions(amount, bins=5).index(3) == 0


def test_bins_leave_whole_numbers_alone_beside_a_continuous_action():
    mixed = spaces.Tuple([spaces.Box(0, 1), spaces.Discrete(20)])
    assert Actions(mixed, bins=5).sizes == (5, 20)
    with pytest.raises(QlearnError, match="action_bins is for amounts"):
        Task.open("maze").with_actions(2)
