"""Learn how much stock a shop should order, in one call: `python examples/inventory.py`."""

import gymnasium as gym
import numpy as np

import qlearn

SHELF = 120  # Units that fit.
CASE = 20  # Units come in cases.
DEMAND = (12, 12, 14, 16, 24, 40, 8)  # Mean units asked for, Monday to Sunday.
PRICE, COST, DELIVERY, STORAGE = 9.0, 5.0, 60.0, 0.25

Info = dict[str, object]


class Inventory(gym.Env[np.ndarray, int]):
    """Each evening, order some cases for the next morning. The reward is that day's profit.

    The observation is in raw units, and so is the reward: qlearn does its own scaling.
    """

    def __init__(self) -> None:
        # Units in stock, and tomorrow's weekday.
        self.observation_space = gym.spaces.Box(0, np.array([SHELF, 6], np.float32))
        self.action_space = gym.spaces.Discrete(SHELF // CASE + 1)

    def observe(self) -> tuple[np.ndarray, Info]:
        fits = self.stock + CASE * np.arange(SHELF // CASE + 1) <= SHELF
        obs = np.array([self.stock, self.day % 7], np.float32)
        return obs, {"action_mask": fits.astype(np.int8)}  # A masked order is never placed.

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        self.stock, self.day = 2 * CASE, 0
        return self.observe()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, Info]:
        ordered = CASE * int(action)
        sold = min(self.stock + ordered, self.np_random.poisson(DEMAND[self.day % 7]))
        self.stock += ordered - sold
        self.day += 1
        profit = PRICE * sold - COST * ordered - DELIVERY * (ordered > 0) - STORAGE * self.stock
        obs, info = self.observe()
        # The shop goes on after 13 weeks, so the episode is truncated, not terminated.
        return obs, profit, False, self.day == 91, info


if __name__ == "__main__":
    agent = qlearn.train(Inventory)
    print(agent.evaluate())
