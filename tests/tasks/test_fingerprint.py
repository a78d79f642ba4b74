"""Nothing stale stands in for a task."""

import os
import subprocess
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest

import qlearn
from qlearn.tasks.fingerprint import fingerprint
from qlearn.tasks.task import Task

CELL = """
import dataclasses, enum, functools
import gymnasium as gym
import numpy as np

TAX, KINDS = 0.1, {"tea", "jam", "ham"}
Size = enum.Enum("Size", "SMALL LARGE")

@dataclasses.dataclass
class Stock:
    count: int = 3

@functools.cache
def fee(amount, flat=2):
    return flat + amount * TAX

def maker(price):
    class Shop(gym.Env):
        observation_space, action_space = gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(2)
        stock, size = Stock(), Size.SMALL

        def __init__(self):
            self.luck = np.random.default_rng().random()

        def step(self, action):
            return 0, [price * action - fee(n) for n in range(len(KINDS))][0], True, False, {}
    return Shop

Shop = maker(5)
"""


def of_cell(cell):
    names = {"__name__": "__main__"}
    exec(compile(cell, "<cell>", "exec"), names)
    return Task.open(names["Shop"]).fingerprint


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("price * action", "price + action"),
        ("maker(5)", "maker(6)"),
        ("0.1", "0.2"),
        ("flat=2", "flat=3"),
        ("int = 3", "int = 4"),
        ("Size.SMALL", "Size.LARGE"),
        ('"ham"', '"ham", "rye"'),
    ],
)
def test_any_edit_in_a_notebook_shows(old, new):
    assert of_cell(CELL) == of_cell("\n# moved down\n" + CELL) is not None
    assert of_cell(CELL.replace(old, new)) not in (of_cell(CELL), None)


def test_it_is_the_same_in_another_process():
    program = CELL + "from qlearn.tasks.task import Task; print(Task.open(Shop).fingerprint)"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.strip() == of_cell(CELL)


def test_data_that_a_constructor_reads_count(tmp_path):
    cell = CELL.replace("self.luck", f"self.prices = np.loadtxt({str(tmp_path / 'p')!r}); luck")
    digests = set()
    for prices in "1 2", "1 3", "1 2":
        (tmp_path / "p").write_text(prices)
        digests.add(of_cell(cell))
    assert len(digests) == 2


def test_what_cannot_be_read_has_none():
    lock = threading.Lock()
    assert fingerprint(lambda: lock) is None


def test_models_differ_by_their_starts_and_time_limits():
    options = [{"starts": 0}, {"starts": 1}, {"starts": 0, "max_steps": 9}, {"starts": 0}]
    tasks = [Task.open(qlearn.MDP([[[0, 1], [0, 1]]], [[0], [1]], **each)) for each in options]
    assert len({task.fingerprint for task in tasks}) == 3


def test_an_edited_model_is_read_again():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    task = Task.open(env)
    assert not task.refresh()
    env.unwrapped.P[14][2] = [(1.0, 15, 10, True)]
    assert task.refresh()
    assert task.model.rewards.max() == 10
    assert task.description.model == Task.open(env).description.model


class Pick(qlearn.CompiledTask):
    observation_space, action_space, good = gym.spaces.Discrete(1), gym.spaces.Discrete(2), 0

    def reset(self, noise):
        return np.int32(0)

    def step(self, state, action, noise):
        return state, 1.0 * (action == self.good), True


def test_an_edited_compiled_task_is_compiled_again():
    def reward(task):
        task.env.reset(seed=0)
        return task.env.step(1)[1]

    pick = Pick()
    task = Task.open(pick)
    assert (reward(task), task.refresh()) == (0, False)
    pick.good = 1
    assert reward(Task.open(pick)) == 1
    assert (task.refresh(), reward(task)) == (True, 1)
