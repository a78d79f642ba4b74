"""A task as learners see it: its spaces, its environments, and what else is known of it."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import gymnasium as gym

from qlearn.errors import QlearnError
from qlearn.tasks import naming, registry, stepping, wrappers
from qlearn.tasks.actions import Actions
from qlearn.tasks.adapters.vector import FirstOfVector
from qlearn.tasks.compiled import CompiledEnv, CompiledTask
from qlearn.tasks.description import Lists, TaskDescription
from qlearn.tasks.fingerprint import fingerprint
from qlearn.tasks.grid import Grid, moves_named
from qlearn.tasks.maze import Maze
from qlearn.tasks.model import Model, ModelEnv
from qlearn.tasks.naming import Origin
from qlearn.tasks.naming.finding import changed_arguments
from qlearn.tasks.naming.maker import Maker
from qlearn.tasks.naming.origin import core
from qlearn.tasks.observations import Leaf, leaves_of
from qlearn.tasks.registry import stock, trust
from qlearn.tasks.team import JointActions

Arguments = Mapping[str, object]
# What is read from the environment, and must be read again when that changes.
_READ = (
    "model",
    "maze",
    "grid",
    "functional",
    "compiled",
    "time_limit",
    "threshold",
    "fingerprint",
)


class Task:
    """`description` is what a run keeps. A task built from it alone has its spaces at once,
    and makes an environment only when one is needed."""

    def __init__(self, description: TaskDescription, origin: Origin | None = None) -> None:
        self._origin, self._keyword = origin, "task"
        self._description: TaskDescription
        self.leaves: list[Leaf]
        self.lists: Lists
        self._state: object = None  # of the user's object, when it was last read
        self._keeps_to_one = False
        self.revision = 0  # how often `refresh` has found that changed
        self._adopt(description)

    @classmethod
    def open(cls, task: object, arguments: Arguments | None = None) -> "Task":
        if isinstance(task, Task) or _is_pair_of_spaces(task):
            if arguments:
                raise QlearnError("This task has no constructor for task_args. Drop them.")
            return task if isinstance(task, Task) else cls.of_spaces(*task)  # type: ignore[misc]
        return cls._from_origin(naming.find(task, dict(arguments or {})))

    @classmethod
    def of_spaces(
        cls,
        observation_space: gym.Space,
        action_space: gym.Space,
        name: str = "spaces",
        action_names: Sequence[str] | None = None,
        masked: bool = False,
    ) -> "Task":
        """A task with no environment."""
        plain = TaskDescription.of_spaces(observation_space, action_space, name)
        names = None if action_names is None else tuple(action_names)
        return cls(replace(plain, action_names=names, masked=masked or plain.masked))

    @classmethod
    def reopen(
        cls,
        saved: TaskDescription,
        task: object = None,
        arguments: Arguments | None = None,
        keyword: str = "task",
    ) -> "Task":
        """A run's task. What the run couldn't keep is asked for when an environment is needed,
        by the `keyword` with which the user names this task."""
        if task is None and not arguments:
            unopened = cls(saved)
            unopened._keyword = keyword
            return unopened
        if task is None:
            if saved.kind == "own" or not {*(arguments or ())} <= {*saved.withheld}:
                raise QlearnError(
                    "Task arguments need the task too. Name it with --task (or task=)."
                )
            again = cls._from_origin(naming.find_again(saved, arguments or {}))
        elif isinstance(task, Task) or _is_pair_of_spaces(task):
            again = cls.open(task, arguments)
        else:
            again = cls._from_origin(naming.find(task, dict(arguments or {}), saved))
        saved.require_same(again.description)
        return again._acting_as(saved, masked=saved.masked or again.description.masked)

    def open_beside(self, task: object) -> "Task":
        """Another task on which this one's policy can be played."""
        other = Task.open(task)
        self.description.require_same_spaces(other.description)
        return other._acting_as(self.description)

    def reopen_beside(self, saved: TaskDescription | None, task: object) -> "Task":
        """A run's `eval_task`, named again. The same constructor gets the same arguments."""
        if saved is None or isinstance(task, Task) or _is_pair_of_spaces(task):
            return self.open_beside(task)
        return self.open_beside(self._from_origin(naming.find_second(task, saved)))

    def with_actions(self, bins: int | None = None, factored: bool | None = None) -> "Task":
        """This task with its actions numbered another way. None keeps the choice as it is."""
        if factored is None and bins in (None, self.actions.bins):
            return self
        actions = Actions(self.actions.space, bins or self.actions.bins, factored)
        has_moves = self.description.model or self.game or (self.team and self.team.actions_differ)
        if bins and not self.actions.bins and has_moves:
            raise QlearnError(f"action_bins is for amounts, and {self.name} has moves. Drop it.")
        return self._acting_as(
            replace(self.description, action_bins=actions.bins, factored=actions.factored)
        )

    def for_policy_of(self, other: "Task") -> "Task":
        """This task, with its text read and its actions numbered as the other's are."""
        other.description.require_same_spaces(self.description)
        return self._acting_as(replace(other.description, use_masks=self.actions.use_masks))

    def with_lists(self, lists: Lists) -> "Task":
        return self._acting_as(replace(self.description, lists=lists))

    def drop_candidates(self) -> None:
        """Its Sequence has turned out to be a set. Environments that are running follow suit."""
        varying = tuple(i for i in self.lists.varying if not self.leaves[i].is_mask)
        self.lists, self.actions.sequence = Lists(varying), None
        self._description = replace(self.description, lists=self.lists)

    def unmasked(self) -> "Task":
        """This task with its masks ignored, so that illegal actions reach the environment."""
        return self._acting_as(replace(self.description, use_masks=False))

    @property
    def description(self) -> TaskDescription:
        if self.joint_actions.has_met_mask and not self._description.masked:
            self._description = replace(self._description, masked=True)
        return self._description

    @property
    def typed_name(self) -> str:
        """The name for a command on this machine. Unlike `name`, it may be an absolute path."""
        return self.origin.name if self.is_open else self.name

    @cached_property
    def action_names(self) -> list[str]:
        """One for each action value."""
        names = self.description.action_names
        return list(names) if names and len(names) == self.actions.width else self.actions.names()

    def needs_mask(self, learned_with_masks: bool) -> bool:
        """A team's policy also learns with masks that qlearn can make itself."""
        return self.description.masked if self.team else learned_with_masks

    def mask_in(self, observation: object) -> object:
        """The mask inside an observation or a batch, as it was given; None if there is none."""
        has_mask = self.actions.use_masks and stepping.has_mask_key(self.observation_space)
        return stepping.mask_in(observation) if has_mask else None

    @property
    def origin(self) -> Origin:
        return self._maker.origin

    @property
    def env(self) -> gym.Env:
        """The first environment, which training uses."""
        maker = self._maker
        if not maker.has_first:
            try:
                self.description.require_same(maker.describe())
            except BaseException:
                del self._maker  # so that asking again is refused again
                raise
        return maker.first

    @property
    def is_open(self) -> bool:
        """False for a loaded run's task, until something needs its environment."""
        return "_maker" in vars(self)

    @property
    def single(self) -> bool:
        """Whether there is only one environment."""
        return self._keeps_to_one or self._maker.single

    def keep_to_one(self) -> None:
        """Its environments share their state, so the first serves for everything."""
        self._keeps_to_one = True

    @property
    def fixed_envs(self) -> int | None:
        """How many environments must be stepped at once, where the task decides that."""
        if isinstance(self.env, FirstOfVector):
            return self.env.vector.count
        return 1 if self.single else None

    def make(self) -> gym.Env:
        """Another environment, or the only one."""
        first = self.env  # which is checked against the description
        return first if self._keeps_to_one else self._maker.make()

    def release(self, env: gym.Env) -> None:
        """Close an environment from `make` that is no longer needed."""
        self._maker.release(env)

    def close(self) -> None:
        """Close every environment that qlearn made. More are made if they are needed."""
        if self.is_open:
            self._maker.close()

    @cached_property
    def model(self) -> Model | None:
        if self.description.model is None:
            return None
        return trust.known_model(self.env, self.actions.use_masks)

    @cached_property
    def maze(self) -> Maze | None:
        inner = self.env.unwrapped if self.model else None
        if isinstance(inner, Maze) and not self.is_own:
            inner.is_copy = True
        return inner if isinstance(inner, Maze) else None

    @cached_property
    def grid(self) -> Grid | None:
        if self.model is None:
            return None
        inner, known = self.env.unwrapped, stock.stock_of(self.env)
        if isinstance(inner, ModelEnv):
            return inner.layout()
        if not (known and known[1].grid):
            return None
        moves = moves_named(tuple(self.action_names))
        return known[1].grid(inner, moves, int(self.model.starts.argmax()))

    @property
    def usual_gamma(self) -> float:
        return self.maze.gamma if self.maze else 0.99

    @cached_property
    def functional(self) -> CompiledTask | None:
        """The task itself as pure functions, if it is written so."""
        inner = self.env.unwrapped if self.has_environment else None
        if not (isinstance(inner, CompiledEnv) and trust.behaves_as(self.env, CompiledEnv)):
            return None
        return inner.functional if self.time_limit == inner.functional.max_steps else None

    @cached_property
    def compiled(self) -> CompiledTask | None:
        """What the compiled loop may step in this task's place."""
        if not self.has_environment or self.origin.single:
            return None
        plain = self.origin.kind == "registered" and not self.origin.arguments
        if plain and type(self.env.unwrapped).__module__.startswith("gymnasium."):
            return registry.JAX_PORTS.get(self.description.id or "")
        return self.functional

    @cached_property
    def time_limit(self) -> int | None:
        return trust.time_limit(self.env) if self.has_environment else None

    @cached_property
    def threshold(self) -> float | None:
        """The mean return at which the task declares itself solved."""
        if self.functional:
            return self.functional.reward_threshold
        spec = self.env.unwrapped.spec if self.has_environment else None
        if spec is None or spec.reward_threshold is None or spec.id not in gym.registry:
            return None
        # Arguments and wrappers can change what the registered figure means.
        changed = changed_arguments(replace(spec, max_episode_steps=self.time_limit))
        unwrapped = trust.behaves_as(self.env, type(self.env.unwrapped))
        return spec.reward_threshold if unwrapped and not changed else None

    @cached_property
    def fingerprint(self) -> str | None:
        """Equal for tasks that are certainly the same; None where that can't be shown."""
        described = self.description.to_json() | {"name": None, "masked": None}
        described["lists"] = tuple(self.lists)  # also where no network has looked for any
        if not self.has_environment:
            return None
        if self.model:
            return fingerprint((described, self.model.digest, self.time_limit))
        origin = self.origin
        built = self._maker.built_state() if origin.kind == "own" and not self.single else None
        code = origin.create, type(core(self.env)), self.functional
        digest = fingerprint((described, code, dict(origin.arguments), self.time_limit, built))
        if digest and self.description.withheld:  # slow, so that a weak password can't be guessed
            return hashlib.pbkdf2_hmac("sha256", digest.encode(), b"qlearn", 200_000).hex()
        return digest

    def refresh(self) -> bool:
        """Read the user's model, maze or compiled task again. True if it may have changed."""
        if self._state is None:
            return False
        state = self._maker.present_state()
        if state == self._state and None not in state:
            return False
        self.close()
        if type(self.origin.given) is Maze:
            self._origin = replace(naming.find(self.origin.given, {}), name=self.origin.name)
            del self._maker
        for name in _READ:
            vars(self).pop(name, None)
        present = self._maker.describe()
        self.description.require_same_spaces(present)
        self._description = replace(
            self.description, model=present.model, maze=present.maze, arguments=present.arguments
        )
        self._state, self.revision = state, self.revision + 1
        return True

    @classmethod
    def _from_origin(cls, origin: Origin) -> "Task":
        maker = Maker(origin)
        env = maker.first
        wrappers.require_fixed(env.vector.envs if isinstance(env, FirstOfVector) else env)
        model = trust.known_model(env)
        opened = cls(maker.describe(model))
        opened._origin, opened._maker, opened.model = origin, maker, model
        if opened.actions.factored and maker.masks_combinations(opened.actions):
            opened._adopt(replace(opened.description, factored=False))
        is_pure = model is not None or isinstance(env.unwrapped, CompiledEnv)
        if is_pure and (origin.kind == "own" or origin.given is not None):
            opened._state = maker.present_state(model)
        return opened

    def _adopt(self, description: TaskDescription) -> None:
        self._description = description
        self.name = description.name
        self.observation_space = description.observation_space
        self.lists = description.lists or Lists()
        self.leaves = leaves_of(self.observation_space, description.text_width)
        for i in self.lists.varying:
            self.leaves[i] = replace(self.leaves[i], varies=True)
        self.actions: Actions = Actions(
            description.action_space,
            description.action_bins,
            description.factored,
            description.use_masks,
        )
        if (index := self.lists.candidates) is not None and self.leaves[index].sequence:
            self.actions.sequence = self.leaves[index]
        self.team = team = description.team
        # What an environment is stepped with. `actions` are those of one agent.
        self.joint_actions = JointActions(team, self.actions) if team else self.actions
        self.is_own = description.kind == "own"
        self.has_environment = description.kind not in ("spaces", "log")
        self.game = bool(description.players)
        self.clips_rewards = description.kind == "atari"
        # Whether its time limit only stops games that would never end.
        self.limit_is_a_cap = description.kind == "atari"
        vars(self).pop("action_names", None)
        if not self.leaves:
            raise QlearnError(f"{self.name}'s observation is empty. Give its space a part.")

    def _acting_as(self, other: TaskDescription, masked: bool | None = None) -> "Task":
        """This task, with the other's way of numbering and masking actions, and of reading text."""
        ours = self.description
        wanted = {
            "action_bins": other.action_bins,
            "factored": other.factored,
            "use_masks": other.use_masks,
            "text_width": other.text_width,
            "lists": other.lists,
            "masked": other.use_masks and (ours.masked if masked is None else masked),
        }
        if all(getattr(ours, name) == value for name, value in wanted.items()):
            return self
        changed = copy.copy(self)
        changed._adopt(replace(ours, **wanted))  # type: ignore[arg-type]
        for name in _READ:
            vars(changed).pop(name, None)
        return changed

    @cached_property
    def _maker(self) -> Maker:
        return Maker(self._origin or naming.find_again(self.description, {}, self._keyword))


def _is_pair_of_spaces(task: object) -> bool:
    is_pair = isinstance(task, tuple | list) and len(task) == 2
    return is_pair and all(isinstance(each, gym.Space) for each in task)  # type: ignore[attr-defined]
