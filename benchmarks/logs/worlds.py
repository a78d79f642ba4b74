"""Tasks whose truth can be computed, and logs sampled from them. None of this uses qlearn.

A policy here is a function from a dict of columns to each row's probability of each action.
"""

import importlib.util
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

Columns = dict[str, np.ndarray]
Policy = Callable[[Columns], np.ndarray]
BEHAVIOURS = ("random", "mediocre", "expert")


def draw(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sums = probabilities.cumsum(axis=1)
    return (sums < rng.random((len(sums), 1)) * sums[:, -1:]).sum(axis=1)


class World:
    """Subclasses step many episodes at once. `best` and `flawed` give an action for each state."""

    actions: int
    horizon: int

    def columns(self, states: np.ndarray) -> Columns:
        raise NotImplementedError

    def behaviour(self, kind: str, states: np.ndarray) -> np.ndarray:
        epsilon = {"random": 1, "mediocre": 0.4, "expert": 0.05, "optimal": 0}[kind]
        chosen = self.flawed(states) if kind == "mediocre" else self.best(states)
        return epsilon / self.actions + (1 - epsilon) * np.eye(self.actions)[chosen]

    def play(self, policy: Callable, episodes: int, rng: np.random.Generator) -> Columns:
        states, playing, steps = self.start(episodes, rng), np.arange(episodes), []
        for step in range(self.horizon):
            actions = draw(policy(states), rng)
            after, rewards, ended = self.step(states, actions, rng)
            roles = {"episode": playing, "step": np.full(len(playing), step), "action": actions}
            steps.append(roles | {"reward": rewards, "done": ended} | self.columns(states))
            states, playing = after[~ended], playing[~ended]
            if not len(playing):
                break
        return {name: np.concatenate([each[name] for each in steps]) for name in steps[0]}

    def log(self, kind: str, rows: int, seed: int) -> Columns:
        """About that many rows, in whole episodes."""
        length = len(self.episodes(kind, 200, seed)["step"]) / 200
        return self.episodes(kind, max(2, round(rows / length)), seed)

    def episodes(self, kind: str, count: int, seed: int) -> Columns:
        rng = np.random.default_rng([seed, count, *kind.encode()])
        return self.play(lambda states: self.behaviour(kind, states), count, rng)

    def truth(self, policy: Callable, horizon: int | None = None) -> float:
        """The mean return of a function of states. This one is by 200,000 steps of play."""
        episodes = 200_000 if self.horizon == 1 else min(20_000, 200_000 // self.horizon)
        played = self.play(policy, episodes, np.random.default_rng(12345))
        return float(played["reward"][played["step"] < (horizon or self.horizon)].sum() / episodes)

    def value_of(self, act: Callable[[Columns], np.ndarray], horizon: int | None = None) -> float:
        """The true mean return of a function from columns to actions."""

        def policy(states: np.ndarray) -> np.ndarray:
            # A network compiles for each new size of batch, so a shrinking one is padded.
            padded = states[np.arange(max(len(states), 1000)) % len(states)]
            return np.eye(self.actions)[np.asarray(act(self.columns(padded)))[: len(states)]]

        return self.truth(policy, horizon)

    @cache  # noqa: B019
    def value_of_behaviour(self, kind: str, horizon: int | None = None) -> float:
        return self.truth(lambda states: self.behaviour(kind, states), horizon)


class Finite(World):
    """`moves[s, a]` has the probability of each next state, and `ends` marks the last ones."""

    def __init__(self, moves, rewards, ends, starts, horizon, columns=None):
        self.moves, self.rewards, self.ends, self.starts = moves, rewards, ends, starts
        self.states, self.actions, self.horizon = *moves.shape[:2], horizon
        self.columns = columns or (lambda states: {"state": states})
        self.mean_rewards = (moves * rewards).sum(axis=2)

    @classmethod
    def of_gymnasium(cls, name, horizon, columns=None, **arguments):
        env = gym.make(name, **arguments).unwrapped
        count, actions = len(env.P), len(env.P[0])
        # An ending leads to a copy of its state, since CliffWalking's goal is not absorbing.
        moves, paid = np.zeros((2, count + 1, actions, count + 1))
        for state, action in np.ndindex(count, actions):
            for probability, after, reward, ended in env.P[state][action]:
                moves[state, action, count if ended else after] += probability
                paid[state, action, count if ended else after] += probability * reward
        moves[count, :, count] = 1
        rewards = paid / np.maximum(moves, 1e-12)
        starts = np.append(env.initial_state_distrib, 0)
        return cls(moves, rewards, np.arange(count + 1) == count, starts, horizon, columns)

    def start(self, count, rng):
        return rng.choice(self.states, count, p=self.starts)

    def step(self, states, actions, rng):
        after = draw(self.moves[states, actions], rng)
        return after, self.rewards[states, actions, after], self.ends[after]

    @cached_property
    def _best(self):
        values, flat = np.zeros(self.states), self.moves.reshape(-1, self.states)
        for _ in range(min(self.horizon, 150)):
            q = self.mean_rewards + 0.995 * (flat @ (values * ~self.ends)).reshape(self.states, -1)
            values = q.max(axis=1)
        return q.argmax(axis=1)

    def best(self, states):
        return self._best[states]

    def flawed(self, states):
        """The best action, but for a wrong habit in a quarter of the states."""
        rng = np.random.default_rng(7)
        habits = (self._best + rng.integers(1, self.actions, self.states)) % self.actions
        return np.where(rng.permutation(self.states) % 4 == 0, habits, self._best)[states]

    def truth(self, policy, horizon=None):
        """Exact."""
        chosen = policy(np.arange(self.states))
        moves = np.einsum("sa,sat->st", chosen, self.moves) * ~self.ends
        values = np.zeros(self.states)
        for _ in range(horizon or self.horizon):
            values = (chosen * self.mean_rewards).sum(axis=1) + moves @ values
        return float(self.starts @ values)


class Sepsis(Finite):
    """ICU-Sepsis (Choudhary, Gupta and Thomas, 2024). Its behaviour is the clinicians'."""

    def __init__(self):
        folder = Path(importlib.util.find_spec("icu_sepsis").origin).parent
        model = np.load(folder / "envs/assets/dynamics.npz")
        self.clinicians = model["expert_policy"]
        super().__init__(model["tx_mat"], model["r_mat"], np.arange(716) >= 713, model["d_0"], 500)

    def behaviour(self, kind, states):
        return self.clinicians[states] if kind == "clinicians" else super().behaviour(kind, states)


def inventory() -> Finite:
    """Order up to 5 units a week, into a store of 12, for a Poisson demand."""
    from scipy.stats import poisson

    moves, rewards = np.zeros((2, 13, 6, 13))
    for stock, order in np.ndindex(13, 6):
        held = min(stock + order, 12)
        for sold in range(held + 1):
            probability = poisson.pmf(sold, 3) if sold < held else poisson.sf(held - 1, 3)
            moves[stock, order, held - sold] = probability
            rewards[stock, order, held - sold] = (
                4 * sold - 1.5 * order - 2 * (order > 0) - 0.3 * held
            )
    return Finite(moves, rewards, np.zeros(13, bool), np.eye(13)[0], 30, lambda s: {"stock": s})


def subscribers() -> Finite:
    """Offers to subscribers of three plans, whose interest drifts, and who may leave."""
    rng = np.random.default_rng(3)
    moves, rewards = np.zeros((2, 25, 4, 25))
    pull = rng.normal(0, 0.12, (3, 4)) + np.array([-0.15, 0, 0.1, 0.2])
    for plan, interest, offer in np.ndindex(3, 8, 4):
        state, leaves = 8 * plan + interest, 0.3 * 0.6**interest
        up = np.clip(0.35 + pull[plan, offer], 0.02, 0.7)
        for change, probability in ((1, up), (0, 0.25), (-1, 0.75 - up)):
            moves[state, offer, 8 * plan + np.clip(interest + change, 0, 7)] += probability * (
                1 - leaves
            )
        moves[state, offer, 24] = leaves
        rewards[state, offer, :24] = 3 + 2 * plan - 0.6 * offer
    moves[24, :, 24] = 1
    starts = np.append(np.tile(np.arange(8) < 5, 3), 0) / 15
    plans = np.array(["basic", "plus", "team", "basic"])

    def columns(states):
        return {"plan": plans[states // 8], "interest": states % 8}

    return Finite(moves, rewards, np.arange(25) == 24, starts, 36, columns)


def queue() -> Finite:
    """Open one to four counters for a queue of up to 19, in quiet, usual or busy hours."""
    from scipy.stats import binom, poisson

    moves, rewards = np.zeros((2, 60, 4, 60))
    for rush, waiting, action in np.ndindex(3, 20, 4):
        state, serving = 20 * rush + waiting, min(waiting, action + 1)
        for served, arrived, later in np.ndindex(serving + 1, 12, 3):
            probability = binom.pmf(served, serving, 0.7) * poisson.pmf(arrived, 0.6 + 0.9 * rush)
            after = 20 * later + min(waiting - served + arrived, 19)
            moves[state, action, after] += probability * (0.8 if later == rush else 0.1)
        rewards[state, action] = -0.4 * waiting - 1.5 * (action + 1)
    moves /= moves.sum(axis=2, keepdims=True)
    hours = np.array(["quiet", "usual", "busy"])

    def columns(states):
        return {"hour": hours[states // 20], "waiting": states % 20}

    return Finite(moves, rewards, np.zeros(60, bool), np.eye(60)[20], 40, columns)


def fishery() -> Finite:
    """Catch 0 to 40% of a stock that grows logistically, at one of three prices."""
    moves, rewards = np.zeros((2, 150, 5, 150))
    for price, stock, action in np.ndindex(3, 50, 5):
        left = stock * (1 - action / 10)
        grown = np.exp(
            -0.5 * ((np.arange(50) - left * (1.5 - left / 100)) / (0.3 + left / 12)) ** 2
        )
        moves[50 * price + stock, action] = np.tile(grown / grown.sum(), 3) / 3
        rewards[50 * price + stock, action] = (1 + price / 2) * (stock - left) - action / 2
    starts = np.tile(np.arange(50) >= 20, 3) / 90

    def columns(states):
        return {"price": 1 + states // 50 / 2, "stock": states % 50}

    return Finite(moves, rewards, np.zeros(150, bool), starts, 25, columns)


class Pricing(World):
    """One of six prices for each visitor, who buys or leaves."""

    actions, horizon = 6, 1
    PRICES = 4.0 + 3 * np.arange(6)

    def start(self, count, rng):
        return np.column_stack([rng.normal(size=(count, 3)), rng.integers(2, size=count)])

    def columns(self, states):
        numbers = {"basket": np.exp(states[:, 0]), "minutes": states[:, 1], "hour": states[:, 2]}
        return numbers | {"member": states[:, 3] == 1}

    def _purchase(self, states):
        worth = 10 + 4 * states[:, 0] + 2 * np.tanh(states[:, 1]) + 3 * states[:, 3]
        return 1 / (1 + np.exp((self.PRICES - worth[:, None]) / 1.5))

    def step(self, states, actions, rng):
        bought = rng.random(len(states)) < self._purchase(states)[np.arange(len(states)), actions]
        return states, self.PRICES[actions] * bought, np.ones(len(states), bool)

    def best(self, states):
        return (self._purchase(states) * self.PRICES).argmax(axis=1)

    def flawed(self, states):
        return np.where(states[:, 3] == 1, 1, 2)


class Offers(World):
    """One decision for each customer, with a purchase or none."""

    actions, horizon = 4, 1

    def start(self, count, rng):
        return np.column_stack([rng.normal(size=(count, 5)), rng.integers(3, size=count)])

    def columns(self, states):
        income = np.where(states[:, 4] > 1.3, np.nan, np.exp(10 + 0.4 * states[:, 1]))
        region = np.array(["north", "south", "west"])[states[:, 5].astype(int)]
        numbers = {"age": 45 + 12 * states[:, 0], "visits": states[:, 2], "noise": states[:, 3]}
        return numbers | {"income": income, "region": region}

    def _purchase(self, states):
        age, income, visits, _, hidden, region = states.T
        income = income * (hidden <= 1.3)
        effects = [0 * age, age - 0.3, 0.8 * income * visits, 1.2 * (region == 1) - 0.4 * age**2]
        return 1 / (1 + np.exp(1 - 0.4 * visits[:, None] - np.stack(effects, axis=1)))

    def step(self, states, actions, rng):
        bought = rng.random(len(states)) < self._purchase(states)[np.arange(len(states)), actions]
        return states, 10.0 * bought, np.ones(len(states), bool)

    def best(self, states):
        return self._purchase(states).argmax(axis=1)

    def flawed(self, states):
        return np.where(states[:, 2] > 0, 2, np.where(states[:, 0] > -0.5, 1, 0))


class Machines(World):
    """Run, service or replace a machine whose wear grows, and which may break down."""

    actions, horizon = 3, 40

    def start(self, count, rng):
        return np.column_stack([rng.random(count) * 0.5, rng.random(count), rng.normal(size=count)])

    def columns(self, states):
        return {"wear": states[:, 0], "load": states[:, 1], "humidity": states[:, 2]}

    def step(self, states, actions, rng):
        wear, load, _ = states.T
        wear = np.choose(actions, [wear, 0.6 * wear, 0 * wear])
        broke = rng.random(len(wear)) < 0.5 * wear**3
        rewards = 5 * (1 - 0.5 * wear) - np.array([0, 1.5, 4])[actions] - 15 * broke
        wear = np.minimum(1, np.where(broke, 0, wear + rng.random(len(wear)) * (0.05 + 0.2 * load)))
        after = np.column_stack([wear, load, rng.normal(size=len(wear))])
        return after, rewards, np.zeros(len(wear), bool)

    @cached_property
    def _best(self):
        """By value iteration on a grid."""
        wear, load = np.meshgrid(np.linspace(0, 1, 101), np.linspace(0, 1, 11), indexing="ij")
        values, loads = np.zeros(wear.shape), np.arange(11)
        for _ in range(self.horizon):
            q = []
            for left, cost in ((wear, 0), (0.6 * wear, 1.5), (0 * wear, 4)):
                grown = [
                    np.minimum(1, left + u * (0.05 + 0.2 * load)) for u in np.arange(0.05, 1, 0.1)
                ]
                later = np.mean(
                    [values[np.rint(100 * w).astype(int), loads] for w in grown], axis=0
                )
                risk = 0.5 * left**3
                q.append(5 - 2.5 * left - cost + risk * (values[0] - 15) + (1 - risk) * later)
            values = np.max(q, axis=0)
        return np.argmax(q, axis=0)

    def best(self, states):
        return self._best[
            np.rint(100 * states[:, 0]).astype(int), np.rint(10 * states[:, 1]).astype(int)
        ]

    def flawed(self, states):
        return np.where(states[:, 0] > 0.6, 2, np.where(states[:, 2] > 0.5, 1, 0))


class Dosing(World):
    """Five doses steer a blood level toward 0. The best dose cancels the drift, by its weight."""

    actions, horizon = 5, 12

    def start(self, count, rng):
        return np.column_stack([rng.normal(0, 1.5, count), rng.uniform(50, 100, count)])

    def columns(self, states):
        return {"level": states[:, 0], "weight": states[:, 1]}

    def _expected(self, states):
        return (0.8 * states[:, :1] + 0.8) - np.arange(5) * 35 / states[:, 1:]

    def step(self, states, actions, rng):
        level = self._expected(states)[np.arange(len(states)), actions] + rng.normal(
            0, 0.4, len(states)
        )
        return np.column_stack([level, states[:, 1]]), -abs(level), np.zeros(len(states), bool)

    def best(self, states):
        return abs(self._expected(states)).argmin(axis=1)

    def flawed(self, states):
        return np.where(states[:, 0] > 1, 3, 1)


class CartPole(World):
    """Gymnasium's own physics, for 200 steps."""

    actions, horizon = 2, 200

    def start(self, count, rng):
        return rng.uniform(-0.05, 0.05, (count, 4))

    def columns(self, states):
        return dict(zip(("position", "velocity", "angle", "spin"), states.T, strict=True))

    def step(self, states, actions, rng):
        envs = CartPoleVectorEnv(len(states))
        envs.reset(seed=0)
        envs.state = states.T.copy()
        after, rewards, ended, _, _ = envs.step(actions)
        return after.astype(float), rewards.astype(float), ended

    def best(self, states):
        return (states @ [0.05, 0.2, 3, 1] > 0).astype(int)

    def flawed(self, states):
        return (states @ [0, 0, 3, 0.1] > 0).astype(int)


class Battery(World):
    """Sell, hold or buy each hour of a week, at a price that follows the day and also wanders."""

    actions, horizon = 3, 168

    def start(self, count, rng):
        return np.column_stack([rng.random(count), rng.normal(30, 5, count), np.zeros(count)])

    def columns(self, states):
        return dict(zip(("charge", "price", "hour"), states.T, strict=True))

    def step(self, states, actions, rng):
        charge, price, hour = states.T
        after = np.clip(charge + (actions - 1) * rng.uniform(0.15, 0.25, len(charge)), 0, 1)
        rewards = price * (charge - after) * np.where(after > charge, 1.05, 0.95)
        usual = 30 + 15 * np.sin(hour * np.pi / 12)
        price = price + 0.4 * (usual - price) + rng.normal(0, 3, len(price))
        states = np.column_stack([after, price, (hour + 1) % 24])
        return states, rewards, np.zeros(len(price), bool)

    def best(self, states):
        """A good rule, which stands in for the optimum."""
        return 1 + (states[:, 1] < 21) - (states[:, 1] > 39)

    def flawed(self, states):
        return np.where(states[:, 1] < 28, 2, np.where(states[:, 0] > 0.5, 0, 1))


def _taxi_columns(states):
    return {
        "row": states // 100,
        "column": states // 20 % 5,
        "at": states // 4 % 5,
        "to": states % 4,
    }


DEVELOPMENT = {
    "lake": lambda: Finite.of_gymnasium("FrozenLake-v1", 100),
    "inventory": inventory,
    "offers": Offers,
    "machines": Machines,
    "cartpole": CartPole,
    "taxi": lambda: Finite.of_gymnasium("Taxi-v4", 200, _taxi_columns),
    "subscribers": subscribers,
    "dosing": Dosing,
    "lake8x8": lambda: Finite.of_gymnasium("FrozenLake8x8-v1", 200),
}
KEPT_ASIDE = {  # no default was chosen by these
    "cliff": lambda: Finite.of_gymnasium("CliffWalking-v1", 100, is_slippery=True),
    "queue": queue,
    "fishery": fishery,
    "pricing": Pricing,
}
WORLDS = DEVELOPMENT | KEPT_ASIDE | {"sepsis": Sepsis, "battery": Battery}
ROLES = {name: name for name in ("action", "reward", "episode")} | {
    "time": "step",
    "terminated": "done",
}
