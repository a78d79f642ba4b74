"""Tasks that check the deep defaults. The test for memory was checked on them; tune nothing else.

Each has a `reference(obs)` method that gives a good action. It is there to be scored beside random
play, and learners never see it.
"""

import math
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Info = dict[str, Any]
Start = tuple[Any, Info]
Step = tuple[Any, float, bool, bool, Info]


class SeatSales(gym.Env[Any, Any]):
    """Price 20 seats over 60 chances to sell. Noisy rewards in the hundreds.

    The observation is the seats and the chances left. The action picks a fare; the dearer it is,
    the less likely a sale. Seats left at departure are worth nothing.
    """

    seats = 20
    chances = 60
    fares = ((120, 0.9), (240, 0.65), (400, 0.33), (650, 0.1), (900, 0.02))  # With a sale's chance.

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, np.array([self.seats, self.chances], np.float32))
        self.action_space = spaces.Discrete(len(self.fares))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Start:
        super().reset(seed=seed)
        self.left = np.array([self.seats, self.chances], np.float32)
        return self.left, {}

    def step(self, action: int) -> Step:
        fare, chance = self.fares[action]
        sold = self.np_random.random() < chance
        self.left = self.left - np.array([sold, 1], np.float32)
        return self.left, float(fare * sold), not self.left.all(), False, {}

    @classmethod
    @cache
    def _values(cls, seats: int, chances: int) -> list[float]:
        """Each fare's expected revenue under optimal play afterwards."""
        if not seats or not chances:
            return [0.0]
        sold, unsold = (max(cls._values(left, chances - 1)) for left in (seats - 1, seats))
        return [chance * (fare + sold) + (1 - chance) * unsold for fare, chance in cls.fares]

    def reference(self, obs: np.ndarray) -> int:
        """The optimal action, by dynamic programming."""
        return int(np.argmax(self._values(int(obs[0]), int(obs[1]))))


class Junction(gym.Env[Any, Any]):
    """Run a traffic light. Costs that grow without bound under bad play; it never terminates.

    The observation is a Tuple: the two roads' queues, and the road that has green. The action is
    the road to give green; a change lets nobody through for that step. The reward is minus the
    seconds waited.
    """

    def __init__(self) -> None:
        self.observation_space = spaces.Tuple((spaces.Box(0, np.inf, (2,)), spaces.Discrete(2)))
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Start:
        super().reset(seed=seed)
        self.queues = self.np_random.integers(0, 8, 2)
        self.green = self.steps = 0
        return (self.queues.astype(np.float32), self.green), {}

    def step(self, action: int) -> Step:
        if action == self.green:
            self.queues[action] = max(0, self.queues[action] - 3)
        self.green = int(action)
        self.queues[0] += self.np_random.poisson(1.2)
        self.queues[1] += self.np_random.poisson(0.6)
        self.steps += 1
        obs = (self.queues.astype(np.float32), self.green)
        return obs, -6.0 * int(self.queues.sum()), False, self.steps >= 200, {}

    def reference(self, obs: tuple[np.ndarray, int]) -> int:
        """Change only when the green road is nearly clear and the other has a queue."""
        queues, green = obs
        return 1 - green if queues[green] <= 1 and queues[1 - green] >= 4 else green


class Docking(gym.Env[Any, Any]):
    """Bring a ferry to rest at a pier. Momentum, raw units, and a payoff only at the end.

    The observation is the position (mm along the channel) and the speed (m/s). Actions: astern,
    coast, ahead. Reaching the pier below 1 m/s pays 0.05; faster, it costs 0.02. Fuel costs a
    little, so doing nothing is a trap that beats most early attempts.
    """

    pier = 5_200.0

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = spaces.Discrete(3)

    def _observe(self) -> np.ndarray:
        return np.array([1000 * self.position, self.speed], np.float32)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Start:
        super().reset(seed=seed)
        self.position = self.pier - self.np_random.uniform(20, 80)
        self.speed = self.np_random.uniform(0, 2)
        self.steps = 0
        return self._observe(), {}

    def step(self, action: int) -> Step:
        thrust = int(action) - 1
        self.speed += 0.3 * thrust - 0.03 * self.speed + self.np_random.normal(0, 0.02)
        self.position += self.speed
        self.steps += 1
        arrived = self.position >= self.pier
        reward = -0.0001 * abs(thrust) + arrived * (0.05 if self.speed < 1 else -0.02)
        return self._observe(), reward, arrived, self.steps >= 100, {}

    def reference(self, obs: np.ndarray) -> int:
        """Follow a speed that falls as the pier nears."""
        wanted = min(2.5, 0.55 + 0.06 * (self.pier - obs[0] / 1000))
        return 2 if obs[1] < wanted - 0.2 else 0 if obs[1] > wanted + 0.2 else 1


class Loading(gym.Env[Any, Any]):
    """Load a van from 8 crates. A wider observation, and a mask that changes at every step.

    The observation has a row for each crate, its weight (kg) and its fee, zero once loaded, and a
    last row with the weight that the van can still take. The action picks a crate that fits. The
    episode ends when none does.
    """

    crates = 8

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 5000, (self.crates + 1, 2))
        self.action_space = spaces.Discrete(self.crates)

    @staticmethod
    def _fits(rows: np.ndarray) -> np.ndarray:
        weights = rows[:-1, 0]
        return (weights > 0) & (weights <= rows[-1, 0])

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Start:
        super().reset(seed=seed)
        self.rows = self.np_random.uniform((100, 200), (500, 5000), (self.crates + 1, 2))
        self.rows = self.rows.astype(np.float32)
        self.rows[-1] = (1000, 0)
        return self.rows.copy(), {"action_mask": self._fits(self.rows).astype(np.int8)}

    def step(self, action: int) -> Step:
        if not self._fits(self.rows)[action]:
            raise ValueError(f"Action {action} was masked.")
        weight, fee = self.rows[action].tolist()
        self.rows[action] = 0
        self.rows[-1, 0] -= weight
        fits = self._fits(self.rows)
        return self.rows.copy(), fee, not fits.any(), False, {"action_mask": fits.astype(np.int8)}

    def reference(self, obs: np.ndarray) -> int:
        """Take the crate with the best fee for its weight."""
        return int(np.argmax(self._fits(obs) * obs[:-1, 1] / np.maximum(obs[:-1, 0], 1)))


class Diagnosis(gym.Env[Any, Any]):
    """Name a machine's fault, paying for noisy tests first. A wrong repair is costly.

    One of three parts is broken. The observation counts, for each part, its positive tests less
    its negative ones. An action is (test or repair, which part). A test costs 1 and is right 80%
    of the time. A repair ends the episode: it pays 20 if right and costs 100 if wrong.
    """

    limit = 40

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-self.limit, self.limit, (3,), np.int64)
        self.action_space = spaces.MultiDiscrete([2, 3])

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Start:
        super().reset(seed=seed)
        self.broken = int(self.np_random.integers(3))
        self.evidence = np.zeros(3, np.int64)
        self.steps = 0
        return self.evidence.copy(), {}

    def step(self, action: np.ndarray) -> Step:
        repair, part = map(int, action)
        self.steps += 1
        if repair:
            return self.evidence.copy(), 20.0 if part == self.broken else -100.0, True, False, {}
        positive = (part == self.broken) == (self.np_random.random() < 0.8)
        self.evidence[part] += 1 if positive else -1
        return self.evidence.copy(), -1.0, False, self.steps >= self.limit, {}

    def reference(self, obs: np.ndarray) -> np.ndarray:
        """Test the likeliest part until it is 96% certain, then repair it."""
        odds = 4.0**obs
        return np.array([odds.max() > 0.96 * odds.sum(), obs.argmax()], np.int64)


class Rover(gym.Env[Any, Any]):
    """Steer a rover from beacon to beacon. A wrapping angle, and sensors that do not matter.

    The observation is a Dict: the beacon's bearing (degrees, 0 ahead, up to 360), its range (m),
    and six readings of pure noise. Actions: left, straight, right. Each beacon reached pays 10, and
    another appears.
    """

    def __init__(self) -> None:
        self.observation_space = spaces.Dict(
            bearing=spaces.Box(0, 360, (1,)),
            range=spaces.Box(0, np.inf, (1,)),
            sensors=spaces.Box(-np.inf, np.inf, (6,)),
        )
        self.action_space = spaces.Discrete(3, start=-1)

    def _place_beacon(self) -> None:
        distance, angle = self.np_random.uniform((20, 0), (50, math.tau)).tolist()
        self.beacon = distance * complex(math.cos(angle), math.sin(angle))  # Seen from the rover.

    def _observe(self) -> dict[str, np.ndarray]:
        bearing = math.degrees(math.atan2(self.beacon.imag, self.beacon.real)) % 360
        return {
            "bearing": np.array([bearing], np.float32),
            "range": np.array([abs(self.beacon)], np.float32),
            "sensors": self.np_random.normal(500, 100, 6).astype(np.float32),
        }

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Start:
        super().reset(seed=seed)
        self._place_beacon()
        self.steps = 0
        return self._observe(), {}

    def step(self, action: int) -> Step:
        turn = 0.5 * int(action)
        self.beacon = self.beacon * complex(math.cos(turn), -math.sin(turn)) - 4
        reached = abs(self.beacon) < 8
        if reached:
            self._place_beacon()
        self.steps += 1
        return self._observe(), 10.0 * reached, False, self.steps >= 120, {}

    def reference(self, obs: dict[str, np.ndarray]) -> int:
        """Turn toward the beacon."""
        bearing = obs["bearing"][0]
        return 0 if bearing < 15 or bearing > 345 else 1 if bearing < 180 else -1


TASKS = (SeatSales, Junction, Docking, Loading, Diagnosis, Rover)
