"""A task's known dynamics, as a sparse list of outcomes, and an environment that follows them."""

import hashlib
import zlib
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import gymnasium as gym
import numpy as np

from qlearn.errors import QlearnError
from qlearn.tasks.grid import Grid


@dataclass(frozen=True, eq=False)
class Model:
    """The outcomes of action `a` in state `s` are those from `offsets[s * actions + a]` up to the
    next offset. An illegal action has none, and neither has any action of a terminal state."""

    offsets: np.ndarray
    next_states: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray
    ends: np.ndarray
    starts: np.ndarray  # the probability of beginning in each state

    def __post_init__(self) -> None:
        for array in (*self.outcomes, self.starts):
            array.flags.writeable = False  # what is derived from them is cached

    @classmethod
    def from_outcomes(
        cls,
        actions: int,
        starts: np.ndarray,
        *,
        pairs: np.ndarray,
        next_states: np.ndarray,
        probabilities: np.ndarray,
        rewards: np.ndarray,
        ends: np.ndarray,
    ) -> "Model":
        """Outcomes may come in any order, and next states may repeat."""
        order = np.flatnonzero(probabilities > 0)
        order = order[np.argsort(pairs[order], kind="stable")]
        pairs, probabilities = pairs[order], probabilities[order].astype(float)
        if not (np.abs(rewards[order]) < 1e100).all():  # so that no value can overflow
            raise QlearnError("The rewards hold NaN, infinity or numbers past 1e100. Fix them.")
        counts = np.bincount(pairs, minlength=len(starts) * actions)
        return cls(
            offsets=np.concatenate([[0], np.cumsum(counts)]),
            next_states=next_states[order].astype(np.int32),
            # With gamma near 1, probabilities that sum to a hair over 1 would make values grow.
            probabilities=probabilities / np.bincount(pairs, probabilities)[pairs],
            rewards=rewards[order].astype(float),
            ends=ends[order].astype(bool),
            starts=starts / starts.sum(),
        )

    @property
    def states(self) -> int:
        return len(self.starts)

    @property
    def outcomes(self) -> tuple[np.ndarray, ...]:
        """The arrays in the order that the compiled loops take them."""
        return self.offsets, self.next_states, self.probabilities, self.rewards, self.ends

    @cached_property
    def legal(self) -> np.ndarray:
        return np.diff(self.offsets).reshape(self.states, -1) > 0

    @cached_property
    def start_sums(self) -> np.ndarray:
        return np.cumsum(self.starts)

    @cached_property
    def deterministic(self) -> bool:
        return bool((self.probabilities == 1).all())

    @cached_property
    def checksum(self) -> int:
        """Tells two models apart, whatever machine rounded their probabilities."""
        arrays = (self.offsets, self.next_states, self.ends, self.probabilities, self.rewards)
        return zlib.crc32(b"".join(array.astype("<f4").tobytes() for array in arrays))

    @cached_property
    def digest(self) -> str:
        """Tells two models apart exactly, their starts included."""
        digest = hashlib.sha256()
        for array in (*self.outcomes, self.starts):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def with_illegal_actions(self, reward: float) -> "Model":
        """The model in which an illegal action may be taken, and leaves the state as it is."""
        actions = self.legal.shape[1]
        added = np.flatnonzero(~self.legal & self.legal.any(axis=1, keepdims=True))
        pairs = np.repeat(np.arange(self.legal.size), np.diff(self.offsets))
        return Model.from_outcomes(
            actions,
            self.starts,
            pairs=np.append(pairs, added),
            next_states=np.append(self.next_states, added // actions),
            probabilities=np.append(self.probabilities, np.ones(len(added))),
            rewards=np.append(self.rewards, np.full(len(added), reward)),
            ends=np.append(self.ends, np.zeros(len(added), bool)),
        )


class ModelEnv(gym.Env):
    """A Gymnasium environment that samples a `Model`. An illegal action leaves it where it is."""

    illegal_reward = 0.0
    former_checksum: int | None = None  # where format 1 made another model of the same arguments

    def __init__(self, model: Model, max_steps: float | None) -> None:
        self.model = model
        self.max_steps = max_steps
        self.observation_space = gym.spaces.Discrete(model.states)
        self.action_space = gym.spaces.Discrete(model.legal.shape[1])
        self.state = int(model.starts.argmax())
        self._age = 0

    @property
    def max_steps(self) -> int | None:
        """Where episodes are truncated, if anywhere."""
        return self._max_steps

    @max_steps.setter
    def max_steps(self, steps: float | None) -> None:
        steps = None if steps == np.inf else steps
        if not (steps is None or (isinstance(steps, Real) and steps >= 1 and steps % 1 == 0)):
            raise QlearnError(f"max_steps must be a whole number from 1 up, not {steps!r:.40}.")
        self._max_steps = None if steps is None else int(steps)

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[int, dict[str, object]]:
        super().reset(seed=seed)
        self.state, self._age = self._draw(self.model.start_sums), 0
        return self.state, self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, object]]:
        model = self.model
        if not 0 <= action < model.legal.shape[1]:
            raise ValueError(f"{action} is not in {self.action_space}")
        pair = self.state * model.legal.shape[1] + int(action)
        first, last = model.offsets[pair], model.offsets[pair + 1]
        reward, ended = self.illegal_reward, False
        if last > first:
            if last > first + 1:
                first += self._draw(model.probabilities[first:last].cumsum())
            self.state = int(model.next_states[first])
            reward, ended = float(model.rewards[first]), bool(model.ends[first])
        self._age += 1
        truncated = self._max_steps is not None and self._age >= self._max_steps
        return self.state, reward, ended, truncated, self._info()

    def layout(self) -> Grid | None:
        """How its states lie on a map, if they do."""
        return None

    def _draw(self, sums: np.ndarray) -> int:
        return int(sums.searchsorted(self.np_random.random() * sums[-1], side="right"))

    def _info(self) -> dict[str, object]:
        return {"action_mask": self.model.legal[self.state].astype(np.int8)}
