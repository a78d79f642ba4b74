"""What a little random play decides for a network."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import SMALL, Toy

import qlearn
from qlearn.learners import create
from qlearn.views import commands


class Field(gym.Env):
    """A walker and a drifting leaf, each in a plane of its own. The far corner pays."""

    action_space = spaces.Discrete(4)

    def __init__(self, side=9, view="planes", steered=True):
        self.side, self.view, self.steered = side, view, steered
        self.observation_space = {
            "planes": spaces.Box(0, 1, (2, side, side), bool),
            "codes": spaces.Box(0, 5, (side, side), np.uint8),
            "one-hot": spaces.Box(0, 1, (side, side)),
            "cell": spaces.MultiDiscrete([side, side]),
        }[view]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.walker, self.leaf = np.full((2, 2), self.side // 2)
        return self.observe(), {}

    def step(self, action):
        moves, drift = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)]), self.np_random.integers(4)
        self.walker = (self.walker + moves[action if self.steered else drift]).clip(
            0, self.side - 1
        )
        self.leaf = (self.leaf + moves[drift]) % self.side
        return self.observe(), float(self.walker.sum() == 0), False, False, {}

    def observe(self):
        planes = np.zeros((2, self.side, self.side), bool)
        planes[0, *self.leaf] = planes[1, *self.walker] = True
        return {
            "planes": planes,
            "codes": np.uint8(np.maximum(2 * planes[0], 4 * planes[1])),
            "one-hot": np.float32(planes[1]),
            "cell": self.walker,
        }[self.view]


def settings(task=Field, given=None, **arguments):
    return qlearn.DQN(lambda: task(**arguments), **given or {}).settings


@pytest.mark.parametrize("seed", range(3))
def test_a_grid_is_centred_on_what_the_actions_move(seed):
    given = {"seed": seed}
    assert settings(given=given).centre_on == (1, 1)
    assert settings(given=given, view="codes").centre_on == (0, 4)
    assert settings(given=given, steered=False).centre_on == ()


def test_repeats_are_kept_only_where_they_reach_further():
    assert settings(view="cell", side=301).longest_hold == 64
    assert settings(view="cell", side=4).longest_hold == 1
    assert settings(lambda: gym.make("MountainCar-v0")).longest_hold == 64
    falling = settings(lambda: gym.make("CartPole-v1"))
    assert (falling.longest_hold, falling.epsilon_start) == (1, 0.3)


def test_novelty_is_sought_only_where_rewards_are_rare():
    far = settings(view="one-hot", side=60)
    assert (far.exploration, far.read_as, far.frames) == ("novelty", "numbers", 1)
    assert settings(view="one-hot", side=3).exploration == "epsilon-greedy"


def rain():
    """Six steps to shelter, each of which costs 1 half of the time."""

    def rule(state, action, rng):
        after = max(state + 2 * action - 1, 0)
        return after, -float(rng.random() < 0.5), after == 6

    return Toy(rule, states=7, actions=2, limit=50)


def test_no_bonus_drowns_the_costs_that_a_task_is_about():
    assert settings(rain).exploration == "epsilon-greedy"


def test_a_fading_bonus_does_not_make_a_cost_look_wild():
    given = SMALL | {"steps": 20_000, "exploration": "novelty", "learning_rate": 0.01, "gamma": 0.9}
    policy = qlearn.DQN(rain, **given).learn().learner.policy
    assert policy.params.values.knee == 0
    assert policy.q_values([np.array([0])]).max() == pytest.approx(-5 * (1 - 0.9**6), abs=0.5)


@pytest.mark.parametrize("length", [{"steps": 3000}, {"episodes": 3}, {"seconds": 0.001}])
def test_a_short_run_decides_nothing_by_random_play(length):
    assert settings(given=length).centre_on == ()


def test_the_command_that_repeats_a_run_has_what_random_play_decided():
    agent = qlearn.DQN(Field, **SMALL)
    agent.loop(3000)
    assert "--centre-on 1,1" in commands.repeat(agent)[0][0]


def test_turning_novelty_off_leaves_the_choice_of_learner_alone():
    assert create(Field, exploration="epsilon-greedy")[0].algo == "dqn"


def test_what_the_user_gives_stands_and_the_textbook_asks_nothing():
    given = {"centre_on": (), "longest_hold": 5, "exploration": "epsilon-greedy"}
    chosen = settings(given=given)
    assert {name: getattr(chosen, name) for name in given} == given
    assert settings(given={"preset": "textbook"}).centre_on == ()
    env = Field()
    qlearn.DQN(env)
    assert not hasattr(env, "walker")


def test_a_warm_start_reads_the_grid_as_its_source_did():
    old = qlearn.DQN(Field())
    new, _ = create(Field, start_from=old)
    observation = Field().reset(seed=0)[0]
    assert new.settings.centre_on == ()
    assert np.array_equal(new.q_values(observation), old.q_values(observation))


@pytest.mark.parametrize(
    ("task", "mark", "words"),
    [
        (Field, (2, 1), "from 0 to 1"),
        (Field, 1, "and the value"),
        (Field, (0, 7), "no value 7"),
        ("CartPole-v1", (0, 1), "grid"),
    ],
)
def test_a_mark_that_cannot_be_there_is_refused(task, mark, words):
    with pytest.raises(qlearn.QlearnError, match=words):
        qlearn.DQN(task, centre_on=mark)
