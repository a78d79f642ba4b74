import copy
import json
from pathlib import Path

import disguises
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import qlearn
from qlearn.agent import packing
from qlearn.learners import create
from qlearn.tasks.team import TeamState
from qlearn.views import commands

PLAIN = {"model": "random_graph", "encoding": "numbers", "unit": "1", "outlier": "none"}
PLAIN |= {"way": "function", "settings": "none"}


class Cue(gym.Env):
    """The first observation must be repeated two steps later."""

    observation_space, action_space, taken = spaces.Discrete(3), spaces.Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.age = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.age, self.taken = self.age + 1, self.taken + 1
        return 2, float(self.age == 3 and action == self.cue), self.age == 3, False, {}


def values(agent, *others):
    return {row.setting: row.value for row in agent.recipe if row.setting not in others}


@pytest.fixture(scope="module")
def plain():
    return disguises.attempt(1, 5000, **PLAIN)[0]


@settings(max_examples=5)
@given(
    st.sampled_from([*disguises.UNITS]),
    st.sampled_from(["numbers", "units"]),
    st.sampled_from(["function", "object", "loop"]),
    st.sampled_from(["none", "network", "batch"]),
)
def test_what_should_not_matter_changes_neither_recipe_nor_quality(
    plain, unit, encoding, way, given
):
    case = PLAIN | {"unit": unit, "encoding": encoding, "way": way, "settings": given}
    agent, share, _ = disguises.attempt(1, 5000, **case)
    assert values(agent, "envs") == values(plain, "envs")
    assert share > 0.9


@pytest.mark.parametrize("outlier", ["bonus", "fine"])
def test_a_huge_reward_of_either_sign_hides_no_small_ones(outlier):
    assert disguises.attempt(1, 6000, **PLAIN | {"outlier": outlier})[1] > 0.9


def test_many_calls_learn_as_well_as_one():
    agent, share, _ = disguises.attempt(1, 6000, **PLAIN | {"way": "calls"})
    assert share > 0.9
    assert agent.metrics[-1]["epsilon"] > 0.1  # the first call didn't end the schedules
    assert agent.recipe["steps"].origin == "chosen"


@pytest.mark.parametrize("task", ["Taxi-v4", "Blackjack-v1", "CartPole-v1", "pong-pixels", Cue])
@pytest.mark.parametrize("algo", [None, "drqn", "pqn"])
def test_a_setting_given_at_its_own_value_changes_nothing(task, algo):
    usual = values(create(task, algo))
    for name in usual.keys() - {"algo"}:
        assert values(create(task, algo, **{name: usual[name]})) == usual, name


def test_an_id_and_a_function_get_one_recipe():
    named, made = (
        qlearn.learners.recipe_for(task)
        for task in ("CartPole-v1", lambda: gym.make("CartPole-v1"))
    )
    assert [row[:2] for row in named] == [row[:2] for row in made]


def test_an_object_gets_memory_from_steps_that_are_counted_and_learned_from(tmp_path):
    env = Cue()
    stopped = qlearn.train(
        env,
        steps=2600,
        epsilon_end=0.1,
        out=tmp_path / "run",
        on_episode=lambda _: env.taken > 2000,
    )
    assert (stopped.algo, stopped.steps) == ("q", 2001)
    agent = qlearn.load(tmp_path / "run", env)
    qlearn.learners.learn(agent, out=tmp_path / "run")
    assert env.taken == agent.steps == 2600
    assert isinstance(agent, qlearn.DRQN)
    assert agent.recipe["frames"][1:3] == (3, "chosen")
    assert agent.recipe["epsilon_end"].origin == "given"
    assert "reset()" in " ".join(agent.choices())
    assert "--algo" not in commands.repeat(agent)[0][0]  # a network would take other first steps
    assert agent.evaluate(50).mean == 1
    assert qlearn.load(tmp_path / "run").recipe == agent.recipe


def test_a_copy_made_during_the_first_steps_has_them_all():
    agent = qlearn.TabularQ("CartPole-v1", steps=20_000).learn(2040)
    copied = copy.deepcopy(agent).learn(10)
    assert np.allclose(copied.settings.limits, agent.learn(10).settings.limits, rtol=0.05)
    assert copied.visits.sum() == agent.visits.sum() > 2000


def test_a_short_first_call_does_not_fix_the_bins_for_good():
    agent = qlearn.TabularQ("CartPole-v1").learn(100)
    early = agent.settings.limits
    assert early == qlearn.train("CartPole-v1", "q", steps=100).settings.limits
    agent = copy.deepcopy(agent).learn(2000)
    assert np.ptp(agent.settings.limits[3]) > 1.5 * np.ptp(early[3])
    assert agent.visits.sum() == 2100


def test_any_observation_comes_back_from_its_arrays():
    seen = {"at": np.arange(6, dtype="f4").reshape(2, 3).T, "rows": (np.int8(3), "dict", [], None)}
    state = TeamState({0: seen}, {}, {1}, {0: 0.5}, {0: {"mask": np.zeros(0, bool)}})
    found = packing.unpack(packing.pack([state, object()], [TeamState]), [TeamState])
    assert repr(found) == repr([state, None])


def test_a_learning_rate_for_a_table_never_reaches_a_network():
    assert qlearn.learners.recipe_for(Cue, learning_rate=0.5)["algo"].value == "q"


def test_a_constructor_takes_no_step():
    env = Cue()
    for kind in (qlearn.TabularQ, qlearn.DQN):
        kind(env)
    assert env.taken == 0


def test_the_command_shows_a_tasks_recipe_and_a_runs(cli):
    rows = cli("recipe", "Blackjack-v1", "--gamma", 0.5, "--json").json["recipe"]
    assert {"setting": "gamma", "value": 0.5, "origin": "given", "reason": "You gave it."} in rows
    assert all(row["reason"].endswith(".") for row in rows)
    cli("train", "Blackjack-v1", "--gamma", 0.5, "--steps", 3000, "--out", "run")
    saved = cli("recipe", "run", "--json").json["recipe"]
    assert [row for row in saved if row not in rows] == [saved[1]]
    assert saved[1]["value"] == 3000
    assert "704 states" in cli("recipe", "run").out
    assert "704 states" in qlearn.report("run", "report.html").read_text()
    assert json.loads(Path("run/run.json").read_text())["given"] == ["steps", "gamma"]
    assert cli("recipe", "run", "--gamma", 0.9).code == 2
    cli("train", "Blackjack-v1", "--steps", 300, "--out", "short")
    assert "provisional until step 2,048" in cli("recipe", "short").err
    assert "provisional" not in cli("recipe", "run").err


class Sea(gym.Env):
    """Only twelve costly moves in a row pay. With no prize, it is a task of costs alone."""

    observation_space, action_space = spaces.MultiDiscrete([13, 13]), spaces.Discrete(2)

    def __init__(self, unit, prize):
        self.unit, self.prize = unit, prize
        self.right = np.random.default_rng(0).integers(2, size=(13, 13))

    def reset(self, *, seed=None, options=None):
        self.at = 0, 0
        return np.array(self.at), {}

    def step(self, action):
        moves = int(action == self.right[self.at])
        self.at = self.at[0] + 1, max(self.at[1] + 2 * moves - 1, 0)
        reward = self.prize * (self.at[1] == 12) - 0.001 * moves
        return np.array(self.at), self.unit * reward, self.at[0] == 12, False, {}


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_a_hidden_prize_is_found_in_any_unit(unit):
    agent = qlearn.train(lambda: Sea(unit, prize=1), "dqn", steps=12_000)
    assert agent.recipe["exploration"][1:3] == ("novelty", "chosen")
    assert agent.evaluate(1).mean == pytest.approx(0.988 * unit)


def test_a_search_that_finds_no_prize_leaves_true_values():
    agent = qlearn.train(lambda: Sea(5, prize=0), "dqn", steps=12_000)
    assert agent.evaluate(1).mean == 0
    values = agent.learner.policy.q_values([np.zeros((1, 2), int)])[0]
    assert sorted(values) == pytest.approx([-0.005, 0], abs=0.002)


def test_with_no_discount_a_network_still_goes_on_to_the_prize():
    case = PLAIN | {"model": "ladder", "settings": "undiscounted"}
    agent, share, _ = disguises.attempt(1, 10_000, **case)
    assert (agent.settings.gamma, agent.settings.target_gamma) == (1, 0.99)
    assert share > 0.9
