"""A run's task comes back exactly, or is asked for again."""

import functools
import gc
import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlearn import QlearnError
from qlearn.tasks.description import TaskDescription
from qlearn.tasks.secrets import redact
from qlearn.tasks.task import Task


class Shop(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, price=1.0, open_late=False, **others):
        self.price, self.open_late, self.others, self.closed = price, open_late, others, False

    def close(self):
        self.closed = True


gym.register("tests/Shop-v0", Shop, kwargs={"prices": np.arange(3)}, reward_threshold=5)


def saved(task, arguments=None):
    written = json.dumps(Task.open(task, arguments).description.to_json(), allow_nan=False)
    return TaskDescription.from_json(json.loads(written))


WORDS = st.text("ab$ ", max_size=3)
PLAIN = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    WORDS,
    st.builds(Path, WORDS),
    st.builds(np.int16, st.integers(-9, 9)),
    st.builds(np.float32, st.floats(width=32)),
    st.builds(lambda items: np.reshape(items, (1, -1)), st.lists(st.floats(), min_size=1)),
)
KEYS = st.integers() | WORDS | st.tuples(st.integers())
VALUES = st.recursive(
    PLAIN, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner)
)


@given(VALUES)
def test_arguments_come_back_exactly(value):
    again = Task.reopen(saved(Shop, {"price": 9.0, "stock": value}), Shop).env
    assert (again.price, repr(again.others["stock"])) == (9, repr(value))


@pytest.mark.parametrize("task", [Shop, "tests/Shop-v0"])
@pytest.mark.parametrize("value", [np.zeros(10**6), len, {"token": "abcd"}])
def test_what_is_not_kept_is_asked_for_by_name(task, value):
    description = saved(task, {"price": 9.0, "stock": value})
    named = task if task is Shop else None
    with pytest.raises(QlearnError, match="--task-arg stock=VALUE"):
        Task.reopen(description, named).env  # noqa: B018
    again = Task.reopen(description, named, {"stock": value}).env.unwrapped
    assert again.price == 9


@pytest.mark.parametrize(
    ("first", "again"),
    [
        (functools.partial(Shop, price=9), Shop),
        (gym.make("tests/Shop-v0", price=9, disable_env_checker=True), "tests/Shop-v0"),
    ],
)
def test_arguments_that_were_bound_before_qlearn_saw_them(first, again):
    assert Task.reopen(saved(first), again).env.unwrapped.price == 9


def test_an_array_among_the_registered_arguments():
    assert Task.open("tests/Shop-v0").threshold == 5
    assert Task.open("tests/Shop-v0", {"prices": np.ones(3)}).threshold is None


@pytest.mark.parametrize(
    "arguments",
    [
        {"api_key": "hunter22"},
        {"APIKey": "hunter22"},
        {"db": {"login": [{"Password": "hunter22"}]}},
        {"auth": ("me", "hunter22")},
        {"headers": [("X-Auth-Token", "hunter22")]},
        {"headers": {"Accept": "Bearer hunter22"}},
        {"url": "postgres://me:hunter22@db.example/shop"},
        {"url": "https://db.example/feed?day=1&access_token=hunter22"},
        {"url": "https://db.example/hooks/hunter22hunter22hunter22"},
        {"connection": "Server=db;Uid=me;Pwd=hunter22;"},
        {"config": '{"secret": "hunter22"}'},
        {"argv": ["sim", "--token", "hunter22"]},
        {"model": "sk-hunter22hunter22hunter22"},
    ],
    ids=str,
)
def test_a_secret_is_never_described(arguments):
    description = Task.open(Shop, arguments).description
    assert description.withheld == tuple(arguments)
    assert "hunter22" not in json.dumps(description.to_json()) + redact(f"Failed: {arguments}")


def test_ordinary_arguments_are_not_taken_for_secrets():
    arguments = {"n_tokens": 5000, "has_key": True, "key_colour": "red", "obs_key": "image"}
    arguments |= {"url": "https://db.example:8080/a/b?day=3", "passengers": "many"}
    assert saved(Shop, arguments).arguments == arguments
    assert redact(str(arguments)) == str(arguments)


def test_a_description_holds_no_absolute_path(tmp_path):
    (tmp_path / "walk.txt").write_text("A.G")
    task = Task.open(tmp_path / "walk.txt")
    assert (task.name, task.typed_name) == ("walk.txt", str(tmp_path / "walk.txt"))


def test_text_is_read_as_the_constructor_means_it():
    env = Task.open(Shop, {"open_late": "No", "price": "inf", "motto": "no"}).env
    assert (env.open_late, env.price, env.others) == (False, np.inf, {"motto": "no"})
    assert Task.open("FrozenLake-v1", {"is_slippery": "no"}).model.deterministic
    with pytest.raises(QlearnError, match="true or false, not 'nope'"):
        Task.open("FrozenLake-v1", {"is_slippery": "nope"})


def test_a_run_never_imports_the_module_that_it_names(tmp_path, monkeypatch):
    (tmp_path / "my_games.py").write_text(
        "import gymnasium\ngymnasium.register('Mine-v0', 'qlearn.tasks.maze:Maze')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    description = saved("my_games:Mine-v0")
    del sys.modules["my_games"], gym.registry["Mine-v0"]
    assert description.needs_naming
    with pytest.raises(QlearnError, match="--task my_games:Mine-v0"):
        Task.reopen(description).env  # noqa: B018
    with pytest.raises(QlearnError, match="--eval-task my_games:Mine-v0"):
        Task.reopen(description, keyword="eval_task").make()
    assert "my_games" not in sys.modules
    assert Task.reopen(description, "my_games:Mine-v0").model.states == 25


def test_a_well_known_packages_id_needs_no_import():
    program = "from qlearn.tasks.task import Task; print(Task.open(input()).actions.count)"
    name = "popgym-RepeatPreviousEasy-v0"
    assert subprocess.check_output([sys.executable, "-c", program], input=name, text=True) == "4\n"


def test_format_1_keeps_its_actions_and_loses_its_secrets():
    data = {"name": "/home/me/shop.py:Shop", "kind": "own", "id": None, "maze": None}
    data |= {"model": None, "action_names": None, "arguments": {"price": 2, "token": "abcd"}}
    data["observation_space"] = {"type": "Discrete", "n": 1, "start": 0}
    data["action_space"] = {"type": "MultiDiscrete", "nvec": [10] * 4, "start": [0] * 4}
    task = Task(TaskDescription.from_json(data))
    assert task.actions.dimensions == (10_000,)
    assert (task.name, task.description.withheld) == ("shop.py:Shop", ("token",))


@pytest.mark.parametrize("task", [Shop, lambda: Shop()])
def test_closing_closes_what_qlearn_made(task):
    opened = Task.open(task)
    made = [opened.env, opened.make()]
    opened.close()
    assert [env.closed for env in made] == [True, True]
    last = opened.make()
    assert not last.closed
    del opened
    gc.collect()
    assert last.closed


def test_the_users_object_is_never_closed():
    shop = Shop()
    for task in shop, lambda: shop:
        Task.open(task).close()
        Task.open(task)
        gc.collect()
    assert not shop.closed


def test_a_pair_of_spaces_has_no_environment():
    task = Task.open((Shop.observation_space, Shop.action_space))
    assert (task.has_environment, task.model, task.compiled) == (False, None, None)
    with pytest.raises(QlearnError, match="only a pair of spaces"):
        task.make()
