"""Small tasks with an exact optimum, each in a disguise that should change nothing.

    python benchmarks/disguises.py FIRST LAST [NAME=CHOICE ...]

It tries the cases from FIRST to LAST - 1, and NAME=CHOICE fixes one part of every case. A case
holds if the greedy policy closes 90% of the gap from random play to the optimum, and has no memory.
A feature that gives tasks a new form adds its choices to the tables here.
"""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import qlearn

STATES, ACTIONS, LIMIT = 12, 3, 25
END = STATES


class Model(NamedTuple):
    following: np.ndarray  # the probabilities of each state and of the end, by state and action
    rewards: np.ndarray


def _blank() -> Model:
    return Model(np.zeros((STATES, ACTIONS, STATES + 1)), np.zeros((STATES, ACTIONS)))


def random_graph(rng: np.random.Generator) -> Model:
    model = _blank()
    model.following[..., :END] = rng.dirichlet(np.full(STATES, 0.15), (STATES, ACTIONS))
    model.rewards[:] = rng.uniform(-1, 1, (STATES, ACTIONS))
    return model


def ladder(rng: np.random.Generator) -> Model:
    """One action climbs, one falls and one waits. Only the top pays."""
    model = _blank()
    for state in range(STATES):
        up, down, wait = rng.permutation(ACTIONS)
        model.following[state, [up, down, wait], [state + 1, max(state - 2, 0), state]] = 1
    model.rewards[:] = model.following[..., END]
    return model


def machine(rng: np.random.Generator) -> Model:
    """It wears out, and may be run, serviced or replaced. There are only costs."""
    model, wear = _blank(), rng.uniform(0.3, 0.7)
    for state in range(STATES):
        model.following[state, 0, state] += 1 - wear
        model.following[state, 0, min(state + 1, STATES - 1)] += wear
        model.following[state, [1, 2], [max(state - 2, 0), 0]] = 1
        model.rewards[state] = -0.5 * max(state - 3, 0), -1.5, -4
    return model


class Encoding(NamedTuple):
    space: gym.Space
    show: Callable[[int, np.random.Generator], Any]


def _numbers(scale: list[float], offset: list[float], dtype: type = np.float32) -> Encoding:
    space = spaces.Box(-np.inf, np.inf, (2,), dtype)
    return Encoding(space, lambda s, _: (np.multiply(divmod(s, 4), scale) + offset).astype(dtype))


def _board(state: int, _: object) -> np.ndarray:
    board = np.zeros((5, 5), np.uint8)
    board[2, 2] = 100 + state
    return board


def _candidates(state: int, _: object) -> dict[str, np.ndarray]:
    return {"candidates": np.float32([[*divmod(state, 4), kind] for kind in range(ACTIONS)])}


def _set(state: int, rng: np.random.Generator) -> np.ndarray:
    """One member tells the state, among others that tell nothing."""
    others = rng.random((rng.integers(5), 3)) * [2, 3, 0]
    return np.float32(rng.permutation([[*divmod(state, 4), 1], *others]))


def _table(state: int, _: object) -> np.ndarray:
    """It has a row for each action, and yet is no list."""
    return np.float32([[state // 4, 0], [0, 0], [state % 4, 0]])


MODELS = {each.__name__: each for each in (random_graph, ladder, machine)}
ENCODINGS = {
    "index": Encoding(spaces.Discrete(STATES, start=-5), lambda s, _: s - 5),
    "digits": Encoding(spaces.MultiDiscrete([3, 4]), lambda s, _: np.array(divmod(s, 4))),
    "numbers": _numbers([1, 1], [0, 0]),
    "units": _numbers([1e-4, 300], [0, -5e4]),
    "timestamps": _numbers([1, 1], [1.7e9, 0], np.float64),
    "distractors": Encoding(
        spaces.Tuple([spaces.Discrete(STATES), spaces.Box(0, 1, (3,))]),
        lambda s, rng: (s, rng.random(3, np.float32)),
    ),
    "board": Encoding(spaces.Box(0, 255, (5, 5), np.uint8), _board),
    "text": Encoding(spaces.Text(STATES + 1, charset=". "), lambda s, _: " " * s + "."),
    "candidates": Encoding(spaces.Dict(candidates=spaces.Box(0, 3, (ACTIONS, 3))), _candidates),
    "set": Encoding(spaces.Sequence(spaces.Box(0, 3, (3,)), stack=True), _set),
    "table": Encoding(spaces.Box(0, 3, (ACTIONS, 2)), _table),
}
UNITS = {"1": 1.0, "tiny": 1e-5, "huge": 1e5}
OUTLIERS = {"none": 0, "bonus": 5000, "fine": -5000}  # on one first step in twenty, and signalled
SETTINGS = {
    "none": {},
    "undiscounted": {"gamma": 1},
    "network": {"algo": "dqn"},
    "batch": {"batch_size": 128},
}


class Disguised(gym.Env):
    action_space = spaces.Discrete(ACTIONS)

    def __init__(self, model: Model, encoding: str, unit: float = 1, outlier: float = 0) -> None:
        self.model, self.unit, self.outlier = model, unit, outlier
        space, self.show = ENCODINGS[encoding]
        self.observation_space = spaces.Dict(a=space, b=spaces.Discrete(2)) if outlier else space
        self.sums = model.following.cumsum(axis=-1)

    def observation(self, state: int, is_signalled: bool = False) -> Any:
        shown = self.show(min(state, STATES - 1), self.np_random)
        return {"a": shown, "b": int(is_signalled)} if self.outlier else shown

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.state, self.age = int(self.np_random.integers(STATES)), 0
        self.due = self.outlier * (self.np_random.random() < 0.05)
        return self.observation(self.state, bool(self.due)), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        reward = self.unit * (self.model.rewards[self.state, action] + self.due)
        after = self.sums[self.state, action].searchsorted(self.np_random.random())
        self.state, self.age, self.due = min(int(after), END), self.age + 1, 0
        return self.observation(self.state), reward, self.state == END, self.age == LIMIT, {}


def _in_calls(make: Callable[[], Disguised], steps: int, **settings: Any) -> qlearn.Agent:
    settings.pop("algo", None)
    agent = qlearn.DQN(make, **settings)
    for _ in range(steps // 500):
        agent.learn(500, quiet=True)
    return agent


def _in_own_loop(make: Callable[[], Disguised], steps: int, **settings: Any) -> qlearn.Agent:
    settings.pop("algo", None)
    env = make()
    agent = qlearn.DQN((env.observation_space, env.action_space), steps=steps, **settings)
    observation = env.reset(seed=0)[0]
    for _ in range(steps):
        action = agent.act(observation, explore=True)
        after, reward, terminated, truncated, _ = env.step(action)
        agent.update(observation, action, reward, after, terminated, truncated)
        observation = env.reset()[0] if terminated or truncated else after
    return agent


def _trained(form: Callable[[Any], object]) -> Callable[..., qlearn.Agent]:
    return lambda make, steps, **more: qlearn.train(form(make), steps=steps, quiet=True, **more)


WAYS = {
    "function": _trained(lambda make: make),
    "object": _trained(lambda make: make()),
    "vector": _trained(lambda make: gym.vector.SyncVectorEnv([make] * 2)),
    "calls": _in_calls,
    "loop": _in_own_loop,
}
PARTS = {"model": MODELS, "encoding": ENCODINGS, "unit": UNITS, "outlier": OUTLIERS}
PARTS |= {"way": WAYS, "settings": SETTINGS}


def gap_closed(env: Disguised, agent: qlearn.Agent) -> float:
    """By exact returns within the time limit, against the best policy that ignores the time."""
    following, rewards = env.model.following[..., :END], env.model.rewards

    def worth(policy: np.ndarray) -> float:
        values = np.zeros(STATES)
        for _ in range(LIMIT):
            values = (policy * (rewards + following @ values)).sum(axis=1)
        return values.mean()

    q = np.zeros((STATES, ACTIONS))
    for _ in range(2000):
        q = rewards + 0.99 * following @ q.max(axis=1)
    one_hot = np.eye(ACTIONS)
    chosen = [[agent.act(env.observation(state)) for _ in range(5)] for state in range(STATES)]
    policies = one_hot[chosen].mean(axis=1), one_hot[q.argmax(axis=1)], np.full(q.shape, 1 / 3)
    learned, best, random = map(worth, policies)
    return (learned - random) / (best - random)


def attempt(number: int, steps: int = 20_000, **fixed: str) -> tuple[qlearn.Agent, float, dict]:
    """The agent, the share of the gap that it closes, and the case."""
    rng = np.random.default_rng(number)
    case = {part: str(rng.choice([*choices])) for part, choices in PARTS.items()} | fixed
    model = MODELS[case["model"]](rng)

    def make() -> Disguised:
        return Disguised(model, case["encoding"], UNITS[case["unit"]], OUTLIERS[case["outlier"]])

    agent = WAYS[case["way"]](make, steps, seed=number, **SETTINGS[case["settings"]])
    return agent, gap_closed(make(), agent), case


def main(first: str, last: str, *words: str) -> None:
    numbers, held = range(int(first), int(last)), 0
    for number in numbers:
        began = time.process_time()
        agent, share, case = attempt(number, **dict(word.split("=") for word in words))
        holds = share >= 0.9 and not agent.has_memory
        held, seconds = held + holds, time.process_time() - began
        print(number, *case.values(), f"{share:.2f} {seconds:.0f} s", "" if holds else "FAILS")
    print(f"{held} of {len(numbers)} hold")


if __name__ == "__main__":
    main(*sys.argv[1:])
