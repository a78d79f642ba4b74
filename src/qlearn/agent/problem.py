"""What an agent learns from and acts in: an environment, bare spaces or a log."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from gymnasium.spaces import Discrete

from qlearn.agent.parts import Evaluator, Learner, Policy, Source
from qlearn.agent.position import Plan
from qlearn.agent.recipe import Recipe
from qlearn.agent.settings import Settings
from qlearn.agent.training.log import Log, LogTask
from qlearn.errors import QlearnError
from qlearn.tasks.actions import Actions
from qlearn.tasks.observations import read_batch
from qlearn.tasks.stepping import has_mask_key, mask_in
from qlearn.tasks.task import Task
from qlearn.tasks.team import JointActions

_NO_MASK = (
    "This agent learned with action masks, and its values for illegal actions mean nothing. Give "
    "the mask: agent.act(obs, mask)."
)

# An agent is typed as Any here, since its module imports this one.


class Problem(Protocol):
    """A log's task is its own problem, and goes by columns and labels in place of spaces."""

    def read(self, observation: object) -> tuple[list[np.ndarray], bool]:
        """The leaves of one observation or a batch, and whether it was a batch."""

    def act(self, policy: Policy, observation: object, mask: object) -> object:
        """The greedy action, or an array of them for a batch."""

    def plan_for(self, agent: Any) -> Plan: ...

    def make_parts(self, agent: Any, learner: Learner) -> tuple[Source, Evaluator]: ...

    @property
    def notes(self) -> list[str]:
        """Sentences for the summary, on how it was read."""

    def require_steps(self) -> None:
        """Raise unless an agent can take steps in it."""

    def before_saving(self, agent: Any) -> None: ...


class Opened(NamedTuple):
    task: Task
    eval_task: Task | None
    settled: Recipe  # the rows that the learner's own rules must leave as they are


def open_task(
    task: object,
    task_args: Mapping[str, object] | None,
    eval_task: object,
    kind: Any,
    settled: Recipe,
    rules: Mapping[str, object],
) -> Opened:
    """The task as that kind of agent numbers its actions."""
    settings: Settings = kind.settings_type.of(kind.__name__, settled.values())
    if isinstance(task, Log):
        if task_args or eval_task is not None:
            raise QlearnError("A log takes no task_args or eval_task. See qlearn.estimate.")
        task, settled = task.prepare(kind, settled, rules)
    opened = Task.open(task, task_args)
    if kind.tabular:
        opened = opened.with_actions(settings.action_bins, factored=False)
    else:
        opened, settled = kind.with_actions(opened, settled)
    opened = opened.unmasked() if settings.ignore_mask else opened
    opened = kind.with_lists(opened, settings, rules) if not kind.tabular else opened
    return Opened(opened, None if eval_task is None else opened.open_beside(eval_task), settled)


def problem_of(task: Task) -> Problem:
    if isinstance(task, LogTask):
        return task
    return TeamProblem(task) if task.team else SpaceProblem(task)


class SpaceProblem:
    """Experience comes from the task's environments, or from a loop of the user's own."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def read(self, observation: object) -> tuple[list[np.ndarray], bool]:
        return read_batch(self._task.leaves, observation)

    def act(self, policy: Policy, observation: object, mask: object) -> object:
        task = self._task
        leaves, batched = read_batch(task.leaves, observation)
        if mask is None:
            mask = task.mask_in(observation)
        if mask is None and task.needs_mask(policy.needs_mask):
            raise QlearnError(_NO_MASK)
        actions = task.actions
        if task.lists.candidates in task.lists.varying:
            actions, mask = _for_candidates(task, leaves, mask)
        legal = None if mask is None else actions.read_masks(mask, len(leaves[0]))
        chosen = policy.act(leaves, legal)
        if batched:
            return actions.batch(chosen)
        index = chosen.tolist()[0]
        return actions.value(tuple(index) if actions.factored else index)

    def plan_for(self, agent: Any) -> Plan:
        return agent.usual_plan()

    def make_parts(self, agent: Any, learner: Learner) -> tuple[Source, Evaluator]:
        return agent.usual_parts(learner)

    @property
    def notes(self) -> list[str]:
        note = self._task.actions.note()
        return [note] if note else []

    def require_steps(self) -> None:
        """It always can."""

    def before_saving(self, agent: Any) -> None:
        """A run keeps all that its report needs."""


class TeamProblem(SpaceProblem):
    """Observations, masks and actions go by the agents' names, and any of them may be left out."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._joint = cast(JointActions, task.joint_actions)
        self._team = self._joint.team

    def act(self, policy: Policy, observation: object, mask: object) -> object:
        team, act = self._team, super().act
        masks = {} if mask is None else team.numbered(mask, "mask")

        def choose(agent: int, own: object) -> object:
            actions, given = self._joint.own[agent], masks.get(agent)
            if given is None and actions.use_masks and has_mask_key(team.observation_spaces[agent]):
                given = mask_in(own)
            if not team.actions_differ:
                return act(policy, team.seen_by(agent, own), given)
            if given is None and self._task.description.masked:
                raise QlearnError(_NO_MASK)
            legal = np.zeros(self._joint.shared.width, bool)
            legal[: actions.width] = True if given is None else actions.read_mask(given)
            return actions.value(cast(int, act(policy, team.seen_by(agent, own), legal)))

        return self._each(policy, observation, choose)

    def q_values(self, policy: Policy, observation: object) -> object:
        def values(agent: int, own: object) -> object:
            found = policy.q_values(self.read(self._team.seen_by(agent, own))[0])[0]
            return np.array(
                found[: self._joint.own[agent].width if self._team.actions_differ else None]
            )

        return self._each(policy, observation, values)

    def _each(self, policy: Policy, given: object, ask: Callable[[int, object], object]) -> object:
        """The policy's memory is here a dict, with one for each agent."""
        memories, answers = policy.memory or {}, {}
        try:
            for agent, own in self._team.numbered(given, "observation").items():
                policy.memory = memories.get(agent)
                answers[agent], memories[agent] = ask(agent, own), policy.memory
        finally:
            policy.memory = memories if policy.has_memory else None
        return self._team.named(answers)


def _for_candidates(task: Task, leaves: list[np.ndarray], mask: Any) -> tuple[Actions, object]:
    """The actions and the mask for a list of any length."""
    index, start = task.lists.candidates or 0, int(task.actions.leaves[0].choices[0, 0])
    leaf, length = task.leaves[index], leaves[index].shape[1]
    if not leaf.sequence:
        return _numbered(max(task.actions.count - leaf.shape[0] + length, 1), start), mask
    if mask is None:
        counts = leaves[index][..., -1].sum(axis=1, keepdims=True)
        mask = (np.arange(length or task.actions.count) < counts) | (counts == 0)
    width = np.size(mask[0] if np.ndim(mask[0]) else mask) if len(mask) else 0
    return _numbered(max(width, length, 1), start), mask


@functools.lru_cache(maxsize=256)
def _numbered(count: int, start: int) -> Actions:
    return Actions(Discrete(count, start=start))
