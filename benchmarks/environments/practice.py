"""Tasks as practitioners bring them, to develop the deep defaults against.

Each has a `reference(obs)` method that gives a good action. It is there to be scored beside random
play, and learners never see it. The tasks in `held_out.py` check the defaults afterwards.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Info = dict[str, Any]


def vector(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


class Episodic(gym.Env[Any, Any], ABC):
    """Gymnasium's interface and a time limit, around a task's own rules."""

    limit: int

    @abstractmethod
    def begin(self) -> None:
        """Draw the first state of an episode."""

    @abstractmethod
    def advance(self, action: Any) -> tuple[float, bool]:
        """Take one step. Return the reward and whether the episode terminated."""

    @abstractmethod
    def observe(self) -> Any:
        """What the agent sees now."""

    def info(self) -> Info:
        return {}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self.steps = 0
        self.begin()
        return self.observe(), self.info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        reward, terminated = self.advance(action)
        self.steps += 1
        return self.observe(), float(reward), terminated, self.steps >= self.limit, self.info()


class Boiler(Episodic):
    """Hold a boiler at 450 K. Raw units with large offsets; it never terminates.

    The observation is the water's temperature (K), the burner's (K) and the air pressure (Pa),
    which does not matter. The burner heats the water with a lag. Actions: off, half, full.
    """

    limit = 200

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,))
        self.action_space = spaces.Discrete(3)

    def begin(self) -> None:
        self.water = self.np_random.uniform(442, 458)
        self.burner = self.np_random.uniform(880, 920)
        self.pressure = self.np_random.normal(101_325, 300)

    def advance(self, action: int) -> tuple[float, bool]:
        self.burner += 0.2 * (840 + 60 * action - self.burner)
        self.water += 0.02 * (self.burner - 900) - 0.01 * (self.water - 440)
        self.water += self.np_random.normal(0, 0.1)
        self.pressure += self.np_random.normal(0, 10)
        return -abs(self.water - 450), False

    def observe(self) -> np.ndarray:
        return vector(self.water, self.burner, self.pressure)

    def reference(self, obs: np.ndarray) -> int:
        """Aim by where the water will be once the burner's stored heat has reached it."""
        error = obs[0] + 0.06 * (obs[1] - 905) - 450
        return 2 if error < -0.12 else 0 if error > 0.22 else 1


class Spread(Episodic):
    """Trade a spread that drifts back to its mean. Rewards are in thousandths.

    The observation is the spread and the position held. Actions: short, flat, long. Changing the
    position costs a fee, so following every wiggle loses.
    """

    limit = 250

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = spaces.Discrete(3)

    def begin(self) -> None:
        self.spread = self.np_random.normal(0, 0.004)
        self.position = 0

    def advance(self, action: int) -> tuple[float, bool]:
        fee = 0.0004 * abs(action - 1 - self.position)
        self.position = action - 1
        change = -0.15 * self.spread + self.np_random.normal(0, 0.002)
        self.spread += change
        return self.position * change - fee, False

    def observe(self) -> np.ndarray:
        return vector(self.spread, self.position)

    def reference(self, obs: np.ndarray) -> int:
        """Bet against a wide spread, and hold the position while it is narrow."""
        spread, position = obs
        return 0 if spread > 0.002 else 2 if spread < -0.002 else int(position) + 1


class Battery(Episodic):
    """Run a grid battery for four days. Rewards in thousands, a Dict observation and a mask.

    The observation is the hour, the price (per MWh) and the charge (MWh). Actions: buy 50 MWh,
    wait, sell 50 MWh; a full battery cannot buy and an empty one cannot sell. Buying always loses
    at once, and pays half a day later.
    """

    limit = 96
    capacity = 300
    block = 50

    def __init__(self) -> None:
        self.observation_space = spaces.Dict(
            hour=spaces.Discrete(24),
            price=spaces.Box(-np.inf, np.inf, (1,)),
            charge=spaces.Box(0, self.capacity, (1,)),
        )
        self.action_space = spaces.Discrete(3)

    def begin(self) -> None:
        self.charge = 0
        self.hour = 0
        self._quote()

    def _quote(self) -> None:
        daily = math.cos(2 * math.pi * (self.hour - 18) / 24)
        self.price = 90 + 40 * daily + self.np_random.normal(0, 6)

    def advance(self, action: int) -> tuple[float, bool]:
        bought = self.block * (1 - action)
        self.charge += bought
        if not 0 <= self.charge <= self.capacity:
            raise ValueError(f"Action {action} was masked.")
        reward = -bought * self.price - 5 * abs(bought)
        self.hour = (self.hour + 1) % 24
        self._quote()
        return reward, False

    def observe(self) -> dict[str, Any]:
        return {"hour": self.hour, "price": vector(self.price), "charge": vector(self.charge)}

    def info(self) -> Info:
        legal = [self.charge < self.capacity, True, self.charge > 0]
        return {"action_mask": np.array(legal, np.int8)}

    def reference(self, obs: dict[str, Any]) -> int:
        """Fill up over the six cheapest hours and sell over the six dearest."""
        if 3 <= obs["hour"] < 9 and obs["charge"][0] < self.capacity:
            return 0
        return 2 if obs["hour"] >= 15 and obs["charge"][0] > 0 else 1


class Offers(Episodic):
    """Choose one of four offers for each visitor. The noise is several times the signal.

    The observation is the visitor's age (years), income (a year) and visits so far. Visitors are
    independent, so all that later rewards add to a multi-step return is noise.
    """

    limit = 100

    def __init__(self) -> None:
        self.observation_space = spaces.Box(vector(18, 20_000, 0), vector(78, 120_000, 20))
        self.action_space = spaces.Discrete(4)

    def begin(self) -> None:
        age, income, visits = self.np_random.random(3)
        self.visitor = vector(18 + 60 * age, 20_000 + 100_000 * income, int(21 * visits))

    @staticmethod
    def _expected_spend(visitor: np.ndarray) -> tuple[float, ...]:
        years, yearly, count = visitor.tolist()
        age, income, visits = (years - 48) / 30, (yearly - 70_000) / 50_000, (count - 10) / 10
        return age, income - 0.5 * age, visits * income + 0.2, -income - 0.5 * visits

    def advance(self, action: int) -> tuple[float, bool]:
        reward = self._expected_spend(self.visitor)[action] + self.np_random.normal(0, 3)
        self.begin()
        return reward, False

    def observe(self) -> np.ndarray:
        return self.visitor

    def reference(self, obs: np.ndarray) -> int:
        """The optimal action: the offer with the highest expected spend."""
        return int(np.argmax(self._expected_spend(obs)))


class Turbine(Episodic):
    """Run a turbine whose bearing may burst. A rare disaster outweighs a steady gain.

    The observation is the hours since the last service and the vibration (mm/s), which shows the
    wear. Actions: run gently, run hard, service. A burst costs 500 and ends the episode; its
    chance is at most 2% a step, so on almost every step running hard looks best.
    """

    limit = 200

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = spaces.Discrete(3)

    def begin(self) -> None:
        self.wear = self.np_random.uniform(0, 0.3)
        self.hours = 0

    def advance(self, action: int) -> tuple[float, bool]:
        if action == 2:
            self.wear, self.hours = 0.0, 0
            return -8.0, False
        self.hours += 24
        self.wear = min(1.0, self.wear + (0.01, 0.03)[action] * self.np_random.uniform(0.5, 1.5))
        if self.np_random.random() < 0.02 * self.wear**4:
            return -500.0, True
        return (1.0, 2.0)[action], False

    def observe(self) -> np.ndarray:
        return vector(self.hours, 2 + 8 * self.wear)

    def reference(self, obs: np.ndarray) -> int:
        """Run hard, and service at half wear."""
        return 2 if obs[1] > 6 else 1


class Courier(Episodic):
    """Fetch a parcel and bring it to the door. The only reward is 1, on delivery.

    The observation is the position in a 10 m by 10 m room, and whether the parcel is on board.
    Actions: a step of about 1 m east, west, north or south. Random play rarely delivers.
    """

    limit = 120
    parcel = (8.5, 8.5)
    door = (8.5, 1.5)

    def __init__(self) -> None:
        self.observation_space = spaces.Box(vector(0, 0, 0), vector(10, 10, 1))
        self.action_space = spaces.Discrete(4)

    def begin(self) -> None:
        self.x, self.y = self.np_random.uniform(0, 3, 2).tolist()
        self.loaded = False

    def advance(self, action: int) -> tuple[float, bool]:
        east, north = ((1, 0), (-1, 0), (0, 1), (0, -1))[action]
        length = self.np_random.uniform(0.8, 1.2)
        self.x = min(10, max(0, self.x + east * length))
        self.y = min(10, max(0, self.y + north * length))
        arrived = math.dist((self.x, self.y), self.door if self.loaded else self.parcel) < 1
        delivered = arrived and self.loaded
        self.loaded |= arrived
        return float(delivered), delivered

    def observe(self) -> np.ndarray:
        return vector(self.x, self.y, self.loaded)

    def reference(self, obs: np.ndarray) -> int:
        """Walk along whichever axis the goal is further on."""
        east, north = (self.door if obs[2] else self.parcel) - obs[:2]
        return int(east < 0) if abs(east) > abs(north) else 2 + int(north < 0)


class Greenhouse(Episodic):
    """Keep a greenhouse at 24 C and 70% humidity. MultiDiscrete actions that interact.

    The observation is the temperature, the humidity and the temperature outside. An action sets
    the heater (0-2), the vent (0-2) and the mister (0-1); each moves both readings.
    """

    limit = 150

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,))
        self.action_space = spaces.MultiDiscrete([3, 3, 2])

    def begin(self) -> None:
        self.readings = tuple(self.np_random.uniform((16, 50, 5), (32, 90, 22)).tolist())

    @staticmethod
    def _forecast(readings: Any, action: Any) -> tuple[float, float, float]:
        """The next temperature and humidity before noise, and the reward."""
        heat, humidity, outside = readings
        heater, vent, mister = action
        heat += 0.3 + 0.8 * heater - 0.2 * mister - (0.03 + 0.05 * vent) * (heat - outside)
        humidity += 3 * mister - 0.6 * heater - (0.02 + 0.04 * vent) * (humidity - 50)
        return heat, humidity, -abs(heat - 24) - 0.3 * abs(humidity - 70) - 0.1 * heater

    def advance(self, action: np.ndarray) -> tuple[float, bool]:
        heat, humidity, reward = self._forecast(self.readings, map(int, action))
        noise = self.np_random.normal(0, 0.1, 3).tolist()
        self.readings = (heat + noise[0], humidity + 3 * noise[1], self.readings[2] + noise[2])
        return reward, False

    def observe(self) -> np.ndarray:
        return vector(*self.readings)

    def reference(self, obs: np.ndarray) -> np.ndarray:
        """Take the action with the best reward one step ahead."""
        readings = obs.tolist()
        return np.array(max(np.ndindex(3, 3, 2), key=lambda a: self._forecast(readings, a)[2]))


TASKS = (Boiler, Spread, Battery, Offers, Turbine, Courier, Greenhouse)
