"""Several agents in one environment, and the spaces in which one policy serves them all."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import gymnasium as gym
import numpy as np

from qlearn.errors import QlearnError
from qlearn.tasks import spaces, values
from qlearn.tasks.actions import Actions
from qlearn.tasks.transition import Action, Info, Mask

INDEX = "agent_index"


class TeamState(NamedTuple):
    """A team's observation. Agents are known by their numbers."""

    acting: dict[int, object]  # the observations of those who choose now
    leaving: dict[int, object]  # and of those whose episode the last step ended
    terminated: set[int]  # the others who are leaving were truncated
    rewards: dict[int, float]  # of the last step
    masks: dict[int, Info]  # each as an info that holds nothing else


@dataclass(frozen=True)
class Team:
    names: tuple[Hashable, ...]
    observation_spaces: tuple[gym.Space, ...]
    action_spaces: tuple[gym.Space, ...]
    form: Literal["parallel", "tuples", "turns"]

    def to_json(self) -> values.JsonObject:
        sides = self.observation_spaces, self.action_spaces
        described = [[*map(spaces.to_json, side)] for side in sides]
        return {"names": values.encode(self.names), "spaces": described, "form": self.form}

    @classmethod
    def from_json(cls, data: values.JsonObject) -> Self:
        seen, chosen = (tuple(map(spaces.from_json, side)) for side in data["spaces"])
        names: Any = values.decode(data["names"])
        return cls(tuple(names), seen, chosen, data["form"])

    @property
    def rows_per_step(self) -> int:
        """How many transitions a learner gets from one step of the environment."""
        return 1 if self.form == "turns" else len(self.names)

    def summed(self, cooperative: bool | None) -> int:
        """How many neighbouring transitions have their values added up as one."""
        return self.rows_per_step if cooperative else 1

    def describe(self, cooperative: bool | None) -> str:
        aim = (
            "each learn for the team's return" if cooperative else "each learn for their own return"
        )
        aim = (
            "learn the team's value as the sum of theirs (VDN)"
            if self.summed(cooperative) > 1
            else aim
        )
        return (
            f"The {len(self.names):,} agents {aim}. A return is the team's: the sum of all "
            "their rewards, with a shared one counted once for each."
        )

    @cached_property
    def actions_differ(self) -> bool:
        return any(space != self.action_spaces[0] for space in self.action_spaces)

    @cached_property
    def action_space(self) -> gym.Space:
        """Where the agents' differ, each one's actions are numbered from 0."""
        if not self.actions_differ:
            return self.action_spaces[0]
        return gym.spaces.Discrete(max(Actions(space).count for space in self.action_spaces))

    @cached_property
    def observation_space(self) -> gym.spaces.Dict:
        """Each kind of observation has a key. The last index is that of an absent agent."""
        parts = dict(zip(self._keys, self.observation_spaces, strict=True))
        own = self.observation_spaces[0].spaces if self._is_dict else parts  # type: ignore[attr-defined]
        return gym.spaces.Dict({**own, INDEX: gym.spaces.Discrete(len(self.names) + 1)})

    @cached_property
    def absent(self) -> dict[Hashable, object]:
        blank: Any = spaces.blank(self.observation_space)
        return blank | {INDEX: len(self.names)}

    def seen_by(self, agent: int, observation: Any) -> dict[Hashable, object]:
        """An agent's observation as the policy takes it."""
        if not self._is_dict:
            return {**self.absent, self._keys[agent]: observation, INDEX: agent}
        return {**(observation if isinstance(observation, Mapping) else {}), INDEX: agent}

    def numbered(self, given: object, what: str) -> dict[int, Any]:
        """From a dict by the agents' names, or a tuple with an entry for each."""
        if isinstance(given, tuple | list | np.ndarray) and len(given) == len(self.names):
            return dict(enumerate(given))
        if isinstance(given, Mapping) and given.keys() <= self._numbers.keys():
            return {self._numbers[name]: each for name, each in given.items()}
        raise QlearnError(
            f"The {what} must be a dict whose keys are among the agents, {self.names!r:.80}, or a "
            f"tuple with an entry for each, not {' '.join(repr(given).split()):.60}."
        )

    def named(self, numbered: Mapping[int, object]) -> object:
        """In the environment's own form."""
        if self.form == "tuples" and len(numbered) == len(self.names):
            return tuple(numbered[agent] for agent in range(len(self.names)))
        return {self.names[agent]: each for agent, each in numbered.items()}

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {name: agent for agent, name in enumerate(self.names)}

    @cached_property
    def _keys(self) -> list[str]:
        """Where the spaces differ, a kind is numbered by the first agent that has it."""
        layouts = [*map(spaces.layout, self.observation_spaces)]
        firsts = [*map(layouts.index, layouts)]
        return [f"observation_{first}" if any(firsts) else "observation" for first in firsts]

    @cached_property
    def _is_dict(self) -> bool:
        """Then its keys stay as they are, since some have a meaning, such as "action_mask"."""
        is_dict = isinstance(self.observation_spaces[0], gym.spaces.Dict)
        return is_dict and len(set(self._keys)) == 1


class JointActions(Actions):
    """A team's action is a factored one, with each agent's dimensions in turn."""

    def __init__(self, team: Team, shared: Actions) -> None:
        size = len(team.names)
        super().__init__(gym.spaces.MultiDiscrete([*shared.dimensions] * size), factored=True)
        self.team, self.shared, self.factored, self.value = team, shared, True, self._named
        self.space = gym.spaces.Tuple(team.action_spaces)
        self.own = [shared] * size
        if team.actions_differ:
            self.own = [Actions(each, None, False, shared.use_masks) for each in team.action_spaces]

    def join(self, actions: Mapping[int, Action]) -> Action:
        """An agent that isn't acting takes the first action, which is then ignored."""
        if not self.shared.factored:
            return tuple([actions.get(agent, 0) for agent in range(len(self.own))])  # type: ignore[misc]
        first = (0,) * len(self.shared.dimensions)
        return tuple(i for agent in range(len(self.own)) for i in actions.get(agent, first))  # type: ignore[union-attr]

    def split(self, joint: Any) -> Sequence[Action]:
        size = len(self.shared.dimensions)
        return joint if size == 1 else [joint[i : i + size] for i in range(0, len(joint), size)]

    def split_mask(self, joint: Mask) -> Sequence[Mask]:
        return [None] * len(self.own) if joint is None else [*joint.reshape(len(self.own), -1)]

    def index(self, value: object) -> Action:
        moves = self.team.numbered(value, "team's action")
        return self.join({agent: self.own[agent].index(move) for agent, move in moves.items()})

    def _named(self, joint: Action) -> object:
        return self.team.named({i: self.own[i].value(x) for i, x in enumerate(self.split(joint))})
