"""Starting from what works: a function that is asked about every state, or a log of its kind.

Either gives advice, toward which the learner is pulled. The pull fades while the learner's episodes
are better than the teacher's, and comes back while they are worse.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qlearn.agent.parts import Stepped
from qlearn.agent.position import Position
from qlearn.agent.scoring.players import Player
from qlearn.agent.seeds import Stream, derive
from qlearn.agent.settings import Settings
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Action, Advice, Mask, Start, Transition

LED_STEPS = 2000  # the function plays the episodes that begin within these, or a tenth of the run
# In so many steps, a lead of one standard deviation of the teacher's returns divides the pull by e.
FADING_STEPS, LONGEST_LEAD = 20_000, 30
LEAST_PULL = 0.01
_MOST_RETURNS = 64


class Teacher(NamedTuple):
    """What a run is given, and never stores."""

    function: Player | None = None
    demonstrations: Callable[[], Iterator[Start | Transition]] | None = None


@dataclass
class _Stretch:
    """An episode, or as much of a long one as is compared at a time."""

    is_led: bool
    total: float = 0
    length: int = 0

    def ends_with(self, step: Transition, task: Task) -> bool:
        self.total, self.length = self.total + step.reward, self.length + 1
        is_long = self.length >= min(task.time_limit or 250, 1000)
        return is_long or step.truncated or not step.discount


def demonstrated_returns(events: Iterator[Start | Transition], task: Task) -> list[float]:
    returns, stretch = [], _Stretch(True)
    for event in events:
        if isinstance(event, Transition) and stretch.ends_with(event, task):
            returns.append(stretch.total)
            stretch = _Stretch(True)
    return np.quantile(returns, np.linspace(0, 1, min(len(returns), _MOST_RETURNS))).tolist()


class Taught:
    """Stands between a source and its learner, and adds the advice to each step."""

    def __init__(
        self,
        learner: Stepped,
        function: Player | None,
        task: Task,
        settings: Settings,
        position: Position,
    ) -> None:
        self._learner, self._task, self._position = learner, task, position
        self._function, self._last_step = function, settings.imitation_steps or 1
        self._epsilon = vars(settings)["epsilon_end"]
        self._rng = np.random.default_rng(derive(settings.seed, Stream.TEACHER, position.steps))
        self._stretches: dict[int, _Stretch] = {}
        self._advised: dict[int, Action | None] = defaultdict(lambda: None)
        self._taken: dict[int, Action] = {}  # in place of the learner's, where the function leads

    def start(self, env: int, observation: object, mask: Mask) -> None:
        self._learner.start(env, observation, mask)
        self._begin(env)
        self._advise(env, observation, mask)

    def act(self) -> Sequence[Action]:
        return [self._taken.get(env, own) for env, own in enumerate(self._learner.act())]

    def redraw(self) -> None:
        self._learner.redraw()

    def switch(self, stream: int | None) -> None:
        self._learner.switch(stream)

    def update(self, transitions: Sequence[Transition | None]) -> None:
        at = self._position
        pull = min(at.pull, 1 - at.steps / self._last_step)
        at.pull = pull if pull >= LEAST_PULL else 0.0
        advised = [
            step and step._replace(advice=Advice(self._advised[env], at.pull))
            for env, step in enumerate(transitions)
        ]
        self._learner.update(advised)
        for env, step in enumerate(transitions):
            if step and self._stretches[env].ends_with(step, self._task):
                self._compare(self._stretches[env])
                self._begin(env)
            if step and step.discount and not step.truncated:
                self._advise(env, step.next_observation, step.next_mask)

    def _begin(self, env: int) -> None:
        is_early = self._position.steps < min(LED_STEPS, self._last_step / 10)
        self._stretches[env] = _Stretch(is_led=bool(self._function) and is_early)

    def _advise(self, env: int, observation: object, mask: Mask) -> None:
        self._advised[env] = None
        self._taken.pop(env, None)
        if self._function and self._position.pull:
            self._advised[env] = action = self._function.index(observation, mask)
            if self._stretches[env].is_led:
                # It explores as much as the learner will, so that their returns can be compared.
                explores = self._rng.random() < self._epsilon
                self._taken[env] = (
                    self._task.actions.random(self._rng, mask) if explores else action
                )

    def _compare(self, stretch: _Stretch) -> None:
        at = self._position
        if stretch.is_led:
            at.teacher_returns = [*at.teacher_returns, stretch.total][-2 * _MOST_RETURNS :]
        elif at.teacher_returns:
            # Where all returns are equal, as when no reward has been found, the learner leads.
            gain, spread = stretch.total - np.mean(at.teacher_returns), np.std(at.teacher_returns)
            lead = np.clip((gain + 1e-9) / (spread + 1e-12), -LONGEST_LEAD, LONGEST_LEAD)
            at.pull = min(at.pull * math.exp(-lead * stretch.length / FADING_STEPS), 1)
