"""The parts that an agent is made of. Each knows the others by these protocols alone."""

import math
from collections.abc import Generator, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from qlearn.agent.arrays import Arrays
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.metrics import Row
from qlearn.tasks.transition import Action, Mask, Start, Transition


class Choice(NamedTuple):
    """An actor's answer, with an entry for each environment that it was asked about."""

    actions: Sequence[Action]
    values: Sequence[float]  # predicted for those actions; NaN in a state that it has no value for
    exact: Sequence[object] | None = None  # in the environment's terms, where those say more


class Actor(Protocol):
    """Greedy play in evaluation, with a memory of its own for each environment."""

    def __call__(
        self, envs: list[int], observations: list[object], masks: list[Mask], first: list[bool]
    ) -> Choice: ...


class Policy(Protocol):
    """From observations to values and actions: all that `act` and export need. A batch of
    observations is one checked array for each leaf, with the batch axis first."""

    memory: Any  # of the episodes that `act` has been shown; None at their start

    @property
    def has_memory(self) -> bool:
        """Whether `act` depends on earlier calls in the episode."""

    @property
    def needs_mask(self) -> bool:
        """Whether it learned with masks, and can't tell which actions are legal without one."""

    def q_values(self, leaves: list[np.ndarray]) -> np.ndarray:
        """A row of values for each observation. This doesn't advance memory."""

    def act(self, leaves: list[np.ndarray], legal: np.ndarray | None) -> np.ndarray:
        """The index of each observation's greedy action."""

    def reset(self) -> None:
        """Forget the episodes that `act` has been shown."""

    def actor(self, envs: int) -> Actor: ...

    def copy(self) -> Self:
        """A policy that further learning doesn't change."""

    def arrays(self) -> Arrays: ...


class Checkpointed(Protocol):
    def arrays(self) -> Arrays:
        """Its state. These may be views, so they are dropped before learning goes on."""

    def restore(self, arrays: Arrays) -> None:
        """Raises ValueError or KeyError where the arrays don't fit."""


class Stepped(Protocol):
    """What a source calls of its learner."""

    def start(self, env: int, observation: object, mask: Mask) -> None:
        """An episode begins. One that was open there counts as truncated after its last step."""

    def act(self) -> Sequence[Action]:
        """An exploring action for each environment. Until `update` or `start`, asking again gives
        the same."""

    def redraw(self) -> None:
        """The next `act` draws the first environment's action afresh."""

    def switch(self, stream: int | None) -> None:
        """Put the first environment's open episode aside, and take up this stream's. The
        environment's own is stream 0. None goes back to that, and drops the others."""

    def update(self, transitions: Sequence[Transition | None]) -> None:
        """One step of each environment, or None for one that took none. An action may be other
        than `act` chose. If this raises over a bad observation, it has learned from none."""


class Learner(Checkpointed, Stepped, Protocol):
    """Holds all that learning changes, and each environment's present observation.

    Any source can drive it by `start`, `act` and `update`. A compiled source runs the learner's
    own functions inside its loop instead.
    """

    @property
    def policy(self) -> Policy:
        """The latest one, which the next step may change."""

    @property
    def nbytes(self) -> int:
        """About the size of `arrays`."""

    def demonstrate(self, events: Iterable[Start | Transition]) -> None:
        """Take in a teacher's whole episodes before the first step. They count as no steps."""

    def forget_experience(self) -> None:
        """The task has changed. Values stay as a first guess, and replay or counts are dropped."""

    def set_schedule(self, length: int) -> None:
        """The schedules now span this many steps. It is called only straight after `metrics`."""

    def metrics(self) -> Row:
        """Finish any pending work, and measure what has happened since the last call."""

    def require_finite(self) -> None:
        """Raise DivergedError if the present state must not be saved. This changes no result."""


class Source(Checkpointed, Protocol):
    """Gives its learner experience. It counts steps in the run's `Position`, also where it raises,
    and puts finished episodes in the run's `EpisodeLog`."""

    def advance(self, steps: int) -> None:
        """Go on until there are that many more steps, or until the log `is_full`."""

    def end_episodes(self) -> None:
        """Its environments were used by others or can't be restored, so new episodes begin."""

    def close(self) -> None: ...


class Rollouts(Protocol):
    """Plays out a fixed set of episodes, which the seed picks."""

    def play(
        self, policy: Policy | None, episodes: int, seed: int, cap: int, seconds: float = math.inf
    ) -> Evaluation:
        """With no policy, actions are legal ones at random. A slow task may play fewer episodes,
        so as to take about `seconds` at most."""


class Play(NamedTuple):
    """A request for episodes. Whoever drives the loop may answer many seeds' requests at once."""

    rollouts: Rollouts
    policy: Policy
    episodes: int
    seed: int
    cap: int


class Assessment(NamedTuple):
    row: Row
    verdict: str | None = None  # why a run with no length should stop
    levelled: bool = False  # whether the score has stopped rising, so that the run may wind down
    reached_target: bool = False  # of the setting `target_score`


class Evaluator(Checkpointed, Protocol):
    """Scores policies, keeps the best, and decides when to stop."""

    @property
    def best(self) -> Policy | None:
        """None where the latest policy is the one to act with."""

    def assess(self, row: Row, may_stop: bool) -> Generator[Play, Evaluation, Assessment]:
        """Score the learner's latest policy. `row` has the step and the learner's metrics."""

    def forget_scores(self) -> None:
        """The task may have changed since they were measured."""
