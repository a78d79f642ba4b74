"""Twelve applied tasks from eight packages, each with a short hand-written rule."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np


@dataclass(frozen=True)
class Case:
    id: str
    rule: Callable[[Any], Any]
    episodes: int = 30
    arguments: dict[str, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)  # that it takes no argument for

    def make(self) -> gym.Env:
        env = gym.make(self.id, **self.arguments)
        vars(env.unwrapped).update(self.attributes)
        return env


def base_stock(seen: np.ndarray) -> np.ndarray:
    """Each stage orders up to a level, counting what it and those below it hold or await."""
    orders = seen[3:].reshape(10, 3)
    awaited = [orders[-lead:, stage].sum() for stage, lead in enumerate((3, 5, 10))]
    wanted = np.array([80, 190, 320]) - np.cumsum(seen[:3] + awaited)
    return np.clip(wanted, 0, [100, 90, 80]).astype(np.int16)


def cover_demand(seen: np.ndarray) -> np.ndarray:
    """Order up to the mean demand until the order arrives."""
    return np.clip([6 * seen[4] - seen[5:].sum()], 0, seen[4]).astype(np.float32)


def strongest_cell(seen: np.ndarray) -> np.ndarray:
    """Each user connects to the station with the best signal, and then drops the others."""
    actions = []
    for user in seen.reshape(5, 7):
        best, connected = user[3:6].argmax(), np.flatnonzero(user[:3])
        others = connected[connected != best]
        actions.append(best + 1 if best not in connected else others[0] + 1 if len(others) else 0)
    return np.array(actions)


def into_a_corner(seen: np.ndarray) -> int:
    """The first of left, down, right and up that moves a tile."""
    board = seen.argmax(axis=-1) * seen.any(axis=-1)
    for action in (3, 2, 1):
        rows = np.rot90(board, action + 1)  # so that the move is to the left
        ahead, behind = rows[:, :-1], rows[:, 1:]
        if ((behind > 0) & ((ahead == 0) | (ahead == behind))).any():
            return action
    return 0


def titrate(seen: np.ndarray) -> np.ndarray:
    """More of the drug while the patient is too awake."""
    return np.clip([60 + 8 * seen[3]], 0, 200).astype(np.float32)


def titrate_both(seen: np.ndarray) -> np.ndarray:
    return np.array([np.clip(40 + 8 * seen[5], 0, 200), 0.1], np.float32)


def reach(seen: np.ndarray) -> np.ndarray:
    """Pull the fingertip toward the target through the arm's Jacobian, with damping."""
    first, second = np.arctan2(seen[2:4], seen[:2]).cumsum()
    outer = 0.11 * np.array([-np.sin(second), np.cos(second)])
    inner = 0.1 * np.array([-np.sin(first), np.cos(first)]) + outer
    torque = -10 * np.array([inner, outer]) @ seen[8:10] - 0.02 * seen[6:8]
    return np.clip(torque, -1, 1).astype(np.float32)


def thermostat(seen: np.ndarray) -> np.ndarray:
    """Heat when it is cold, air when it is damp or hot, and add carbon dioxide by day."""
    _, co2, warmth, damp, *controls = seen[:7]
    wanted = [
        (900 - co2) / 200 * (seen[8] > 10),
        max((damp - 72) / 4, warmth - 18),
        40 * (13 - warmth),
    ]
    return np.clip((wanted - np.array(controls)) / [0.12, 0.75, 15], -1, 1).astype(np.float32)


def current_control(seen: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Proportional control in the rotor's frame, turned into three phase voltages."""
    state, reference = seen
    d, q = 4 * (reference - state[5:7])
    angles = np.pi * state[12] - 2 * np.pi / 3 * np.arange(3)
    return np.clip(d * np.cos(angles) - q * np.sin(angles), -1, 1)


def flap_when_low(seen: np.ndarray) -> int:
    """Flap when the bird nears the lower edge of the next gap."""
    ahead = next(pipe for pipe in seen[:9].reshape(3, 3) if pipe[0] > 0.02)
    return int(seen[9] > min(ahead[2], 0.6) - 0.075)


def worth_its_weight(seen: dict[str, np.ndarray]) -> int:
    """Take an item that fits, if it is worth enough for its weight."""
    load, _, weight, value = seen["state"]
    return int(load + weight <= 200 and value > 3 * weight)


def undulate(seen: np.ndarray) -> np.ndarray:
    """Each joint follows the other, a quarter of a stroke apart."""
    return np.clip([-3 * seen[2] + 0.1, 3 * seen[1]], -1, 1).astype(np.float32)


DEVELOPED_ON = {
    "inventory": Case("or_gymnasium:InvManagement-v1", base_stock),
    "newsvendor": Case("or_gymnasium:Newsvendor-v0", cover_demand),
    "mobile": Case("mobile_env:mobile-small-central-v0", strongest_cell, episodes=10),
    "2048": Case(
        "gymnasium_2048:gymnasium_2048/TwentyFortyEight-v0",
        into_a_corner,
        episodes=10,
        arguments={"max_episode_steps": 1000},
    ),
    "propofol": Case("anesthesim:anesthesim/PropofolControl-v0", titrate),
    "reacher": Case("Reacher-v5", reach),
}
KEPT_ASIDE = {
    "greenhouse": Case("lettuce_greenhouse_gym:LettuceGreenhouse-v0", thermostat, episodes=3),
    "motor": Case(
        "gym_electric_motor:Cont-CC-PMSM-v0",
        current_control,
        episodes=20,
        arguments={"max_episode_steps": 200, "visualization": ()},
    ),
    "flappy": Case(
        "flappy_bird_gymnasium:FlappyBird-v0",
        flap_when_low,
        arguments={"use_lidar": False, "max_episode_steps": 1000},
    ),
    "anaesthesia": Case("anesthesim:anesthesim/CombinedAnesthesia-v0", titrate_both),
    "knapsack": Case(
        "or_gymnasium:Knapsack-v3",
        worth_its_weight,
        episodes=200,
        # Otherwise each copy draws its items once, unseeded, and so is another problem.
        attributes={"randomize_params_on_reset": True, "item_probs": np.full(200, 1 / 200)},
    ),
    "swimmer": Case("Swimmer-v5", undulate, episodes=5),
}
CASES = DEVELOPED_ON | KEPT_ASIDE
STEPS = 20_480  # ten of PPO's rollouts
FIRST_SEED = 1_000_000  # of the episodes that score every side


def score(
    case: Case, policy: Callable[[Any], Any], reset: Callable[[], None] | None = None
) -> float:
    env, total = case.make(), 0.0
    for episode in range(case.episodes):
        observation, over = env.reset(seed=FIRST_SEED + episode)[0], False
        if reset:
            reset()
        while not over:
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            total, over = total + float(reward), terminated or truncated
    return total / case.episodes
