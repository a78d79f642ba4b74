"""A policy that the user gives: a function of the observation, an agent or a run."""

import copy
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol, Self, cast, runtime_checkable

import gymnasium as gym
import numpy as np

from qlearn.agent.evaluation import RANDOM_PLAY
from qlearn.agent.parts import Actor, Choice, Policy
from qlearn.agent.rules import name_of
from qlearn.agent.scoring.teams import team_actor
from qlearn.errors import QlearnError
from qlearn.tasks.actions import Actions
from qlearn.tasks.spaces import Path, assemble, pick
from qlearn.tasks.task import Task
from qlearn.tasks.team import JointActions, TeamState
from qlearn.tasks.transition import Action, Mask


@runtime_checkable
class _Agent(Protocol):
    task: Task
    title: str
    has_memory: bool
    policy: Policy


@dataclass(frozen=True)
class Player:
    """Plays wherever a policy can. Its actions reach the environment as they are, even where they
    fall between the bins that a learner chooses from."""

    act: Callable[..., object]  # takes the observation, and the mask too if it asks for that
    name: str
    role: str  # the keyword that it was given as, for messages
    actions: Actions  # of the task that it plays
    # An agent with memory must be shown every step, and be told when an episode begins.
    with_memory: _Agent | None
    reset: Callable[[], object] | None = None  # of a baseline that is an object of the user's

    # `qlearn.load`, which sets this, since it needs every learner and they need this module.
    load_run: ClassVar[Callable[[str | os.PathLike[str]], object]]

    @classmethod
    def of(cls, given: object, task: Task, role: str) -> Self | None:
        if given is None or isinstance(given, cls):
            return given
        if task.description.kind == "log":
            raise QlearnError(
                f"A log has no environment for a {role} to play in. See qlearn.estimate."
            )
        if isinstance(given, str) and given == "random" and role in ("baseline", "opponent"):
            return cls._at_random(task.joint_actions) if role == "baseline" else None
        is_run = isinstance(given, str | os.PathLike)
        player = Player.load_run(given) if isinstance(given, str | os.PathLike) else given
        act = getattr(player, "act", player)
        if not callable(act):
            raise QlearnError(
                f"The {role} must be a function from an observation to an action, an agent or a "
                f"run folder, not {given!r:.60}."
            )
        if not isinstance(player, _Agent):
            name = name_of(player).replace("<lambda>", f"your {role}".replace("start_from", "rule"))
            name = f"the rule {name}" if role == "baseline" and name.isidentifier() else name
            owner = getattr(player, "__self__", player)  # of a bound method
            remembers = role == "baseline" and not isinstance(owner, gym.Env)
            reset = getattr(owner, "reset", None) if remembers else None
            return cls(act, name, role, task.joint_actions, None, reset)
        if player.task.description.kind != "log":  # whose columns stand in for spaces
            player.task.description.require_same_spaces(task.description)
        name = os.path.basename(os.path.abspath(str(given))) if is_run else player.title
        name = f"the run {name}" if is_run else f"the other {name}"
        plays_by_policy = player.has_memory or task.team
        return cls(act, name, role, task.joint_actions, player if plays_by_policy else None)

    @classmethod
    def _at_random(cls, actions: Actions) -> Self:
        def act(observation: object, mask: Mask) -> object:
            return actions.value(actions.random(np.random.default_rng(), mask))

        return cls(act, RANDOM_PLAY, "baseline", actions, None)

    @property
    def is_random(self) -> bool:
        """Then rollouts play in its place, since they can do so seeded and compiled."""
        return self.name == RANDOM_PLAY

    def actor(self, envs: int) -> Actor:
        agent, takes_mask = self.with_memory, _takes_mask(self.act)
        joint = self.actions if isinstance(self.actions, JointActions) else None
        if agent and joint:
            return team_actor(agent.policy, joint, envs, cooperative=False)
        remembering = agent.policy.actor(envs) if agent else None
        rules = [(self.act, self.reset)] * envs
        if self.reset and envs > 1:  # it remembers its episode, so each environment needs its own
            rules = [copy.deepcopy(rule) for rule in rules]

        def move(env: int, observation: object, mask: Mask, first: bool) -> object:
            act, reset = rules[env]
            if first and reset:
                reset()
            given = _by_name(joint, observation, mask) if joint else (observation, mask)
            return act(*given[: 1 + takes_mask])

        def choose(
            envs: list[int], observations: list[object], masks: list[Mask], first: list[bool]
        ) -> Choice:
            if agent and remembering:
                indices = remembering(envs, observations, masks, first).actions
                moves = list(map(agent.task.actions.value, indices))
            else:
                moves = list(map(move, envs, observations, masks, first))
            moves = [int(x) if isinstance(x, bool | np.bool_ | np.integer) else x for x in moves]
            chosen = list(map(self._index, moves, masks))
            return Choice(chosen, [0.0] * len(envs), moves if joint else [*map(self._typed, moves)])

        return choose

    def index(self, observation: object, mask: Mask) -> Action:
        """A function's action, or the nearest that a learner has."""
        return self._alone([0], [observation], [mask], [False]).actions[0]

    @cached_property
    def _alone(self) -> Actor:
        return self.actor(1)

    def _typed(self, move: object) -> object:
        """In the types of the action space: a rule may give True for 1, or a list for an array."""
        if type(move) is int and self.actions.leaves[0].is_number:
            return move
        parts: dict[Path, object] = {}
        for leaf in self.actions.leaves:
            given = np.reshape(pick(move, leaf.path), leaf.shape)  # type: ignore[call-overload]
            array = (given if leaf.dtype.kind == "f" else np.rint(given)).astype(leaf.dtype)
            parts[leaf.path] = array.item() if leaf.is_number else array
        return assemble(self.actions.space, parts)

    def _index(self, move: object, mask: Mask) -> Action:
        try:
            index = self.actions.index(move)
        except QlearnError:
            raise QlearnError(
                f"The {self.role} chose {move!r:.60}. Return an action of the task's space, "
                f"{self.actions.space!s:.80}."
            ) from None
        if mask is not None and not self.actions.factored and not mask[index]:
            raise QlearnError(
                f"The {self.role} chose {move}, which is illegal there. Give it a second "
                "parameter, mask, to tell it which actions are legal."
            )
        return index


def _by_name(actions: JointActions, state: object, mask: Mask) -> tuple[object, object]:
    """The observations and masks of a team's agents who are to act, as `act` takes them."""
    acting, masks = cast(TeamState, state).acting, actions.split_mask(mask)
    legal = {i: None if (m := masks[i]) is None else m[: actions.own[i].width] for i in acting}
    return actions.team.named(acting), actions.team.named(legal)


def _takes_mask(choose: Callable[..., object]) -> bool:
    """A second parameter with a default, such as a search's depth, is no mask unless named so."""
    try:
        _, second, *_ = inspect.signature(choose).parameters.values()
    except ValueError:  # it has one parameter, or is written in C
        return False
    is_required = second.default is second.empty
    if second.name == "info" and is_required:
        raise QlearnError(
            f"{name_of(choose)} takes an info, and is given only the observation and the mask. "
            "Put what it needs in the observation, where the policy sees it too."
        )
    is_positional = second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD)
    return is_positional and (is_required or "mask" in second.name)
