"""A table's choices, and what must not change them."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from tabular.models import Arrays, Stepped, random_model
from toys import Match, Toy

import qlearn
from qlearn import TabularQ


def levels(values, space, show=lambda x: np.float32([x])):
    """Neighbouring values call for different actions."""
    return Match(space, Discrete(2), [(show(x), place % 2) for place, x in enumerate(values)])


TASKS = {
    "known": lambda: "FrozenLake-v1",
    "deterministic": lambda: "maze",
    "stepped": lambda: Toy(lambda s, a, rng: (a, 1.0, False), 2, 2, limit=5),
    "few floats": lambda: levels([0.1, 0.15, 0.9], Box(0, 1, (1,))),
}


@pytest.mark.parametrize("keywords", [{}, {"exploration": "softmax"}, {"prioritized": True}])
@pytest.mark.parametrize("name", TASKS)
def test_a_setting_given_at_its_own_value_changes_nothing(name, keywords):
    def settings(**given):
        agent = TabularQ(TASKS[name](), **{"steps": 256} | keywords | given)
        return (agent.learn() if name == "few floats" else agent).settings

    usual = settings()
    for setting, value in vars(usual).items():
        assert value is None or settings(**{setting: value}) == usual, setting


def test_a_given_epsilon_start_leaves_the_kind_of_exploration():
    assert TabularQ(TASKS["stepped"](), epsilon_start=0.6).settings.exploration == "counts"


def test_exploring_starts_can_be_overruled():
    corridor = qlearn.Maze("A" + "." * 10 + "G")
    assert max(row["length"] for row in qlearn.train(corridor, steps=500).episodes) == 8
    own = qlearn.train(corridor, steps=3000, exploring_starts=False)
    assert min(row["length"] for row in own.episodes) >= 11
    with pytest.raises(qlearn.QlearnError, match="known"):
        TabularQ(TASKS["stepped"](), exploring_starts=True)


@pytest.mark.parametrize(
    "task",
    [
        levels(range(30), Box(0, 29, (1,))),
        levels([-7, 0.1, 0.15, 0.4, 90], Box(-np.inf, np.inf, (1,))),
        levels(
            range(30),
            Dict(x=Box(0, 10**9, (1,), int), fuel=Box(0, 1, (1,))),
            lambda x: {"x": np.array([x]), "fuel": np.float32([0.5])},
        ),
    ],
)
def test_numbers_that_take_few_values_are_not_merged(task):
    agent = qlearn.train(task, "q", steps=1000)
    assert all(agent.act(seen) == right for seen, right in task.pairs)


def test_a_number_that_varies_freely_gets_ten_bins():
    task = levels(np.random.default_rng(0).random(2000), Box(0, 1, (1,)))
    assert qlearn.train(task, "q", steps=1000).q_table.shape == (10, 2)


@pytest.mark.parametrize("exploration", ["softmax", "ucb", "counts"])
def test_exploration_is_the_same_in_any_unit(exploration):
    def visits(unit):
        task = Stepped(Arrays(model.transitions, model.rewards * unit).task())
        return qlearn.train(task, exploration=exploration, steps=1000).visits

    model = random_model(5)
    assert np.array_equal(visits(2.0**-20), visits(2.0**20))


@pytest.mark.parametrize("windfall", [-1e6, 1e6])
@pytest.mark.parametrize("exploration", ["softmax", "ucb", "counts"])
def test_a_windfall_hides_no_small_cost(exploration, windfall):
    def rule(state, action, rng):
        cost = 0.001 * (1 + (action != state)) + 0.0005 * rng.normal()
        return (
            2 if rng.random() < 0.02 else rng.integers(2),
            windfall if state == 2 else -cost,
            False,
        )

    agent = qlearn.train(Toy(rule, 3, 2, limit=20), exploration=exploration, gamma=0, steps=1500)
    assert agent.act([0, 1]).tolist() == [0, 1]


def test_luck_that_lasts_an_episode_is_not_taken_for_a_change():
    """Whole episodes pay 1 or -1, so the value is the mean of all of them."""
    agent, rng = (
        TabularQ((Discrete(1), Discrete(1)), gamma=0, steps=12_000),
        np.random.default_rng(0),
    )
    pays = rng.choice([1.0, -1.0], 30)
    for step, pay in enumerate(np.repeat(pays, 400)):
        agent.update(0, 0, pay, 0, False, truncated=step % 400 == 399)
    assert agent.q_values(0)[0] == pytest.approx(pays.mean(), abs=0.05)
