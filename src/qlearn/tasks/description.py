"""What a run keeps of its task."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Literal, NamedTuple, Self, get_args

import gymnasium as gym

from qlearn.errors import QlearnError
from qlearn.tasks import secrets, spaces, text, values
from qlearn.tasks.actions import Actions
from qlearn.tasks.stepping import has_mask_key
from qlearn.tasks.team import Team

# "own" is the user's code or object, which a run can't name. The last two have no environment.
Kind = Literal["registered", "atari", "maze", "own", "spaces", "log"]


class Lists(NamedTuple):
    """By the numbers of the observation's leaves."""

    varying: tuple[int, ...] = ()  # the lists, and a mask that has their length
    candidates: int | None = None  # has a row for each action
    is_guess: bool = False  # whether only its shape says so

    @property
    def declared(self) -> tuple[int, ...]:
        return () if self.is_guess else self.varying


@dataclass(frozen=True, kw_only=True)
class TaskDescription:
    name: str  # safe to show: it holds no absolute path and no secret
    kind: Kind
    observation_space: gym.Space
    action_space: gym.Space
    arguments: Mapping[str, object] = field(default_factory=dict)  # those that come back exactly
    withheld: tuple[str, ...] = ()  # the names of the others, and of those that hold a secret
    id: str | None = None  # in Gymnasium's registry
    maze: str | None = None  # its text
    model: int | None = None  # the checksum of its known model
    former_model: int | None = None  # the same in format 1, where no terminal state paid a reward
    action_names: tuple[str, ...] | None = None
    action_bins: int | None = None
    factored: bool = False
    masked: bool = False  # whether the task declares masks, or has given one so far
    use_masks: bool = True
    text_width: int = text.WIDTH  # how many of a text's numbers are read
    lists: Lists | None = None  # until a network has looked for them
    players: tuple[str, ...] = ()  # of a two-player game, by seat
    team: Team | None = None  # of any other task with several agents; the spaces are then one's
    log: values.JsonObject | None = None  # a log's columns and labels

    @property
    def needs_naming(self) -> bool:
        """Whether a new process can make the environment only if the user names the task again."""
        imports_module = self.kind == "registered" and ":" in self.name
        return self.kind == "own" or imports_module

    @classmethod
    def of_spaces(cls, observation_space: gym.Space, action_space: gym.Space, name: str) -> Self:
        """It holds the spaces as a loaded run would, so that saving changes nothing."""
        actions = Actions(action_space)
        return cls(
            name=shown_name(name),
            kind="spaces",
            observation_space=spaces.from_json(spaces.to_json(observation_space)),
            action_space=spaces.from_json(spaces.to_json(action_space)),
            action_bins=actions.bins,
            factored=actions.factored,
            masked=has_mask_key(observation_space),
        )

    @classmethod
    def from_json(cls, data: values.JsonObject) -> Self:
        """Raises KeyError, TypeError or ValueError where the data describe no task."""
        given = {each.name: data[each.name] for each in fields(cls) if each.name in data}
        for name, kind in _JSON_TYPES.items():
            if name in given and not isinstance(given[name], kind):
                raise ValueError(f"its task's {name} is misdescribed")
        if data["kind"] not in get_args(Kind) or (data["kind"] == "maze" and not data["maze"]):
            raise ValueError("its task is misdescribed")
        if "withheld" in data:
            given["arguments"] = {k: values.decode(v) for k, v in data["arguments"].items()}
        else:  # format 1 wrote plain JSON, secrets and all
            given["arguments"], given["withheld"] = split_arguments(data["arguments"])
            given["name"] = shown_name(data["name"])
            given["former_model"] = given.get("model")
        for name in ("observation_space", "action_space"):
            given[name] = spaces.from_json(data[name])
        given["team"] = Team.from_json(data["team"]) if "team" in data else None
        for name in ("withheld", "action_names", "players"):
            if given.get(name) is not None:
                given[name] = tuple(map(str, given[name]))
        varying, *rest = given.get("lists") or Lists()
        given["lists"] = Lists(tuple(varying), *rest)
        given.setdefault("text_width", text.WORDS)  # formats 1 and 2 read the words alone
        return cls(**given)

    def to_json(self) -> values.JsonObject:
        data = {each.name: getattr(self, each.name) for each in fields(self)}
        if team := data.pop("team"):
            data["team"] = team.to_json()
        data["arguments"] = {key: values.encode(value) for key, value in self.arguments.items()}
        for name in ("observation_space", "action_space"):
            data[name] = spaces.to_json(data[name])
        return {key: list(item) if isinstance(item, tuple) else item for key, item in data.items()}

    def require_same_spaces(self, other: Self) -> None:
        """Refuse a task on which a policy for this one can't be played."""
        varying, candidates, _ = self.lists or Lists()
        for name, free in (("observation_space", varying), ("action_space", ())):
            ours, theirs = getattr(self, name), getattr(other, name)
            if (
                name == "action_space"
                and candidates in varying
                and self._extras(other) == self._extras(self)
            ):
                continue
            if spaces.layout(ours, free) != spaces.layout(theirs, free):
                raise QlearnError(
                    f"The run learned {self.name}, whose {name} is {spaces.brief(ours)}; "
                    f"{other.name} has {spaces.brief(theirs)}. Give a task with the same spaces."
                )
        pairs = zip(*map(spaces.flatten, (self.action_space, other.action_space)), strict=True)
        for (_, ours), (_, theirs) in pairs:
            if isinstance(ours, gym.spaces.Box) and ours != theirs:  # its bounds give the bins
                raise QlearnError(
                    f"The run learned {self.name}, whose action_space is {ours}; {other.name} has "
                    f"{theirs}. Give a task with the same spaces."
                )

    def _extras(self, task: Self) -> int | None:
        """How many more actions than candidates that task has. For a Sequence any number fits."""
        assert self.lists and self.lists.candidates is not None
        shape = spaces.flatten(task.observation_space)[self.lists.candidates][1].shape
        if not isinstance(task.action_space, gym.spaces.Discrete):
            return None
        return int(task.action_space.n) - shape[0] if shape else 0

    def require_same(self, other: Self) -> None:
        """Refuse a task that is known not to be this one."""
        replace(self, lists=None).require_same_spaces(other)
        is_format_1 = self.model == self.former_model
        model = other.former_model if is_format_1 and other.former_model else other.model
        marks = ({self.model, model}, {self.id, other.id})
        if any(len(both) > 1 and None not in both for both in marks):
            raise QlearnError(
                f"The run learned {self.name}, and this {other.name} has other rules. "
                "Give the task that it learned, with the same arguments."
            )


_JSON_TYPES: dict[str, type | tuple[type, ...]] = {
    "name": str,
    "arguments": dict,
    "withheld": list,
    "id": (str, type(None)),
    "maze": (str, type(None)),
    "model": (int, type(None)),
    "former_model": (int, type(None)),
    "action_names": (list, type(None)),
    "action_bins": (int, type(None)),
    "factored": bool,
    "masked": bool,
    "use_masks": bool,
    "text_width": int,
    "lists": (list, type(None)),
    "players": list,
    "team": dict,
    "log": (dict, type(None)),
}


def split_arguments(arguments: Mapping[str, object]) -> tuple[dict[str, object], tuple[str, ...]]:
    """Copies of the arguments that a run may keep, and the names of the rest."""
    kept, withheld = {}, []
    for name, value in arguments.items():
        try:
            if secrets.remember(name, value):
                raise values.UnsavableError
            kept[name] = values.decode(values.encode(value))
        except values.UnsavableError:
            withheld.append(name)
    return kept, tuple(withheld)


def shown_name(name: str) -> str:
    """A task's name without secrets, and without the folders of an absolute path."""
    is_absolute = name.startswith(("/", "\\", "~")) or name[1:3] in (":\\", ":/")
    return secrets.redact(name.replace("\\", "/").rpartition("/")[2] if is_absolute else name)
