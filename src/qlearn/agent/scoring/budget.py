"""What evaluation may cost during training, in steps and in time."""

import functools
import math
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple, cast

from qlearn.agent.evaluation import Evaluation
from qlearn.agent.parts import Play, Rollouts
from qlearn.agent.position import Position
from qlearn.agent.scoring.rollouts import EnvironmentRollouts, Limit
from qlearn.agent.settings import Settings

SHARE = 0.25  # of a run's steps, which all its evaluations together may add
ROUTINE_SHARE = 0.17  # for all but the last, whose choice matters most
_SHORTEST_RUN = 2000  # steps; a shorter one may spend as much as this one


class Arena(NamedTuple):
    """Where policies are scored during training."""

    rollouts: Rollouts
    cap: int  # on an episode's steps
    threshold: float | None  # the mean return at which the task counts as solved
    share: float  # steps of evaluation for each step of training
    slow: bool = False  # whether even the fewest episodes must wait until they fit that share


class _Limited(NamedTuple):
    play: Callable[..., Evaluation]


@dataclass
class Budget:
    """Every episode that is played during training goes through here, and is counted."""

    position: Position
    settings: Settings
    deadline: float = math.inf  # by `time.perf_counter`; the loop sets it
    checking_seconds: float = 0.0  # that testing the task's copies took, before the first step

    @property
    def length(self) -> float:
        """The steps that the shares are of. A run that ends only once it has learned has no limit,
        since evaluation is what ends it."""
        planned = self.settings.steps or self.position.goal
        if not (planned or self.settings.has_length):
            return math.inf
        return max(planned, self.position.steps, _SHORTEST_RUN)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.perf_counter()

    def room(self, share: float) -> float:
        return share * self.length - self.position.evaluation_steps

    def play(
        self, request: Play, room: float, episode_length: float
    ) -> Generator[Play, Evaluation, Evaluation | None]:
        """As many of the episodes as fit in `room` steps and in the time left, if any do."""
        if room < max(episode_length, 1) or self.seconds_left <= 0:
            return None
        if isinstance(request.rollouts, EnvironmentRollouts):
            play = functools.partial(request.rollouts.play, limit=Limit(room, self.deadline))
            request = request._replace(rollouts=cast(Rollouts, _Limited(play)))
            longest = episode_length or 1
        else:  # compiled code can't stop halfway, so it allows for much longer episodes
            longest = min(request.cap, 4 * episode_length or math.inf)
        episodes = int(min(request.episodes, max(1, room / longest)))
        played = yield request._replace(episodes=episodes)
        self.position.evaluation_steps += played.steps
        return played if len(played.returns) else None
