"""A small run of every learner on every kind of task, for later versions to open."""

from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

STEPS = 1000
DEEP = {"hidden": (8,), "batch_size": 4, "envs": 4, "replay_size": 200}
MEMORY = {"memory_size": 4, "sequence_length": 3, "burn_in": 1}


class Sampled(gym.Env):
    """Shows random observations, and pays for a random action."""

    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        self.age = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.age += 1
        reward = float(np.sum(action)) + self.np_random.random()
        return self.observation_space.sample(), reward, reward > 2.8, self.age == 7, {}


class Composite(Sampled):
    action_space = spaces.MultiDiscrete([2, 3], start=[1, 0])

    def __init__(self):
        codes = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)])
        self.observation_space = spaces.Dict(
            speed=spaces.Box(-5, 5, (2,)), codes=codes, camera=spaces.Box(0, 255, (3, 6, 6), "u1")
        )

    def action_masks(self):
        return [True, True, True, True, False]


class Window(Sampled):
    def __init__(self, columns=5):
        self.observation_space = spaces.Box(-9, 9, (6, columns))


class Vast(Sampled):
    def __init__(self):
        self.observation_space = spaces.MultiDiscrete([1000, 1000])


class Arm(Sampled):
    action_space = spaces.Box(-1, 1, (7,))

    def __init__(self):
        self.observation_space = spaces.Box(-9, 9, (2,))


class Mission(Sampled):
    def __init__(self):
        self.observation_space = spaces.Dict(
            image=spaces.Box(0, 255, (5, 5, 3), "u1"), mission=spaces.Text(5, charset="ab ")
        )


class Board(Sampled):
    def __init__(self):
        self.observation_space = spaces.Box(0, 3, (5, 5), "u1")


class Disaster(Window):
    def step(self, action):
        observation, reward, *others = super().step(action)
        return observation, -1e5 if observation[0, 0] > 8 else reward, *others


def game():
    from pettingzoo.classic.tictactoe import tictactoe

    return tictactoe.env()


def log(continuous):
    import qlearn

    rng = np.random.default_rng(0)
    size = rng.normal(size=240) if continuous else rng.integers(3, size=240)
    offer = rng.choice(["call", "none"], 240)
    columns = {"customer": np.arange(240) // 3, "size": size, "offer": offer}
    columns["profit"] = size * (offer == "call") + rng.normal(size=240)
    return qlearn.Dataset(columns, episode="customer", action="offer", reward="profit")


def encoder():
    import equinox
    import jax

    return equinox.nn.MLP(4, 3, 4, 1, key=jax.random.key(0))


def forest():
    import qlearn

    wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
    return qlearn.MDP([wait, cut], [[0, 0], [0, 1], [4, 2]], starts=0, max_steps=20)


class Kind(NamedTuple):
    learner: str
    task: object
    keywords: dict

    @property
    def is_log(self):
        return getattr(self.task, "func", None) is log

    @property
    def opened(self):
        return self.task() if self.is_log else self.task

    @property
    def own(self):
        """What loading must be given again."""
        named = {} if isinstance(self.task, str) else {"task": self.opened}
        return named | ({"encoder": encoder()} if "encoder" in self.keywords else {})

    def new(self):
        import qlearn

        given = self.keywords | ({"encoder": encoder()} if "encoder" in self.keywords else {})
        return getattr(qlearn, self.learner)(self.opened, steps=STEPS, **given)


PLAIN = {"preset": "textbook", "target_period": 100}
KINDS = {
    "q": Kind("TabularQ", "maze", {}),
    "q-double-stepped": Kind("TabularQ", "Blackjack-v1", {"double": True}),
    "q-bins": Kind("TabularQ", "CartPole-v1", {"bins": 3, "preset": "textbook"}),
    "q-sparse": Kind("TabularQ", Vast, {}),
    "q-arrays": Kind("TabularQ", forest, {}),
    "dqn": Kind("DQN", "pong", DEEP | {"prioritized": True}),
    "dqn-textbook-encoder": Kind("DQN", "CartPole-v1", DEEP | PLAIN | {"encoder": True}),
    "dqn-pixels": Kind("DQN", "pong-pixels", DEEP | {"hidden": (2,), "replay_size": 60}),
    "dqn-composite": Kind("DQN", Composite, DEEP | {"hidden": (2,), "replay_size": 60}),
    "dqn-window": Kind("DQN", Window, DEEP | {"task_args": {"columns": 6}, "hidden": (2,)}),
    "drqn": Kind("DRQN", "pong-blind", DEEP | MEMORY | {"prioritized": True}),
    "drqn-stepped": Kind("DRQN", "FrozenLake-v1", DEEP | MEMORY),
}
# These came with format 2.
LATER_KINDS = {
    "q-tiles": Kind("SARSA", "MountainCar-v0", {"tilings": 2, "bins": 3, "trace_decay": 0.5}),
    "q-dyna": Kind("TabularQ", "FrozenLake-v1", {"planning_steps": 2, "prioritized": True}),
    "q-counts": Kind("TabularQ", "Blackjack-v1", {}),
    "q-softmax": Kind("ExpectedSARSA", "CliffWalking-v1", {"exploration": "softmax"}),
    "q-game": Kind("TabularQ", game, {}),
    "q-log": Kind("TabularQ", partial(log, continuous=False), {}),
    "dqn-log": Kind("DQN", partial(log, continuous=True), {"hidden": (8,), "conservatism": 0.1}),
    "dqn-factored": Kind("DQN", Arm, DEEP | {"quantiles": 3, "frames": 2, "trace_decay": 0.5}),
    "dqn-text": Kind("DQN", Mission, DEEP | {"hidden": (2,), "replay_size": 60}),
    "dqn-grid": Kind(
        "DQN", Board, DEEP | {"hidden": (2,), "centre_on": (0, 3), "exploration": "novelty"}
    ),
    "dqn-outliers": Kind("DQN", Disaster, DEEP | {"task_args": {"columns": 1}}),
    "pqn": Kind("PQN", "CartPole-v1", {"hidden": (8,), "envs": 4, "rollout_length": 5}),
}


def observations(agent):
    agent.task.observation_space.seed(0)
    return [agent.task.observation_space.sample() for _ in range(6)]


def mask(agent, observation):
    """A network that learned with masks must be given one."""
    return np.ones(len(agent.q_values(observation))) if agent.policy.needs_mask else None
