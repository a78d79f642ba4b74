"""The learner: a table, and all else that the compiled update reads and writes."""

import math
import operator
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import TypeVar, cast

import numpy as np

from qlearn.agent import compiling
from qlearn.agent.arrays import Arrays, prefixed, within
from qlearn.agent.metrics import Row
from qlearn.agent.seeds import Stream, derive
from qlearn.errors import DivergedError
from qlearn.tabular.kernel import exploration, records, traces, update
from qlearn.tabular.kernel.records import NO_STATE, Record
from qlearn.tabular.kernel.values import step_size_decay
from qlearn.tabular.learning import rules as own_rules
from qlearn.tabular.learning.checkpoint import columns, fill, require_below
from qlearn.tabular.learning.planning import CountingPlanner, DynaPlanner
from qlearn.tabular.policy import TablePolicy
from qlearn.tabular.settings import TabularSettings
from qlearn.tasks.model import Model
from qlearn.tasks.team import Team
from qlearn.tasks.transition import Mask, Start, Transition

Result = TypeVar("Result")
EXPLORATIONS = {
    "epsilon-greedy": records.EPSILON_GREEDY,
    "softmax": records.SOFTMAX,
    "ucb": records.UCB,
    "counts": records.COUNTS,
}
WARM_SLOWNESS = 5.0  # so the first step moves an inherited value a fifth of the way
_MOST_REMEMBERED_TILES = 2**17
_NO_TRANSITIONS = np.zeros(0, records.TRANSITION)
_uncached = cache(compiling.uncached)


class TableLearner:
    """Sources other than the generic one call `step` themselves, for up to `room` steps between
    calls of `catch_up`."""

    def __init__(
        self,
        policy: TablePolicy,
        settings: TabularSettings,
        rule: int,
        rules: Mapping[str, object],
        envs: int,
        schedule_length: int,
        model: Model | None,
        team: Team | None = None,
    ) -> None:
        envs, self._rows_per_step = (
            (envs * len(team.names), team.rows_per_step) if team else (envs, 1)
        )
        self._summed = team.summed(settings.cooperative) if team else 1
        self.policy, self.table, self.settings = policy, policy.table, settings
        if settings.imitation_steps and self.table.votes is None:
            self.table.votes = np.zeros(self.table.legal.shape, np.float32)
        self._runs = np.zeros(1, records.RUN)
        self.run: Record = self._runs[0]
        self._set_hyperparameters(rule, schedule_length * self._rows_per_step)
        self.envs = np.zeros(envs, records.ENVIRONMENT)
        self.envs["key"] = derive(settings.seed, Stream.LEARNING) + (np.arange(envs) << 32)
        self.envs["state"] = NO_STATE
        self._actions = [0] * envs
        self._stream = 0
        self._aside: dict[int, tuple[int, list[np.ndarray]]] = {}  # the other streams' episodes
        own = {keyword: own_rules.compiled(keyword, rule) for keyword, rule in rules.items()}
        self.own_target, self.own_exploration = own.get("target"), own.get("exploration")

        # With tiles, each environment has two states to itself: the present one and the next.
        tilings, self.tiles, self.traces = self.table.states.tilings, None, None
        if self.table.tiles:
            self.tiles = np.zeros((2 * envs, tilings), np.int64)
            self._tiles_legal = np.ones((2 * envs, self.table.actions), bool)
        if settings.trace_decay:
            steps = traces.steps_kept(settings.gamma * settings.trace_decay)
            self.traces = np.zeros((envs, tilings * (steps + 1)), traces.TRACE)
        self.key = self.table.states.quick_key()
        self.rows: dict[Hashable, int] = {}  # by key; empty with tiles
        self._tiles_of: dict[Hashable, np.ndarray] = {}
        self._bound_parts: tuple[object, ...] = (None,)  # the arrays that `step` was made for
        self._measured_at = np.array(0)
        self.model, self._model_mark = model, _mark(model)
        self._forget_models()
        self.follow(model)

    # The protocol

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays().values())

    def start(self, env: int, observation: object, mask: Mask) -> None:
        self._actions[env] = self.begin(env, self.enter(env, observation, mask))

    def act(self) -> list[int]:
        return self._actions.copy()

    def redraw(self) -> None:
        env = self.envs[0]
        episode = env["length"], env["total"], env["traces"]
        env["key"] += 1
        self._actions[0] = self.begin(0, int(env["state"]))
        env["length"], env["total"], env["traces"] = episode

    def switch(self, stream: int | None) -> None:
        held = [self.envs[:1]] + ([] if self.traces is None else [self.traces[:1]])
        held += [] if self.tiles is None else [self.tiles[:2], self._tiles_legal[:2]]
        key = self.envs["key"][0]
        self._aside[self._stream] = self._actions[0], [array.copy() for array in held]
        self._stream = stream or 0
        if self._stream in self._aside:
            self._actions[0], saved = self._aside[self._stream]
            for array, values in zip(held, saved, strict=True):
                array[:] = values
        if stream is None:
            self._aside.clear()
        # Streams that act between the same two steps must not draw the same numbers.
        self.envs["key"][0] = key + bool(stream)

    def update(self, transitions: Sequence[Transition | None]) -> None:
        # Every observation is read first, since a bad one must leave all unlearned.
        entered = [
            (env, step, self.enter(env, step.next_observation, step.next_mask, not step.discount))
            for env, step in enumerate(transitions)
            if step is not None
        ]
        is_summed = 1 < self._summed <= len(entered)  # an explanation follows one agent alone
        largest = self.run.largest_reward if is_summed else 0
        for env, step, state in self._with_shared_errors(entered) if is_summed else entered:
            if self.tiles is None and step.next_mask is not None and step.discount:
                self.table.legal[state] = step.next_mask  # another environment may be there too
            if step.advice and self.table.votes is not None:
                advised, self.table.pull[()] = step.advice
                if advised is not None:
                    left = self.envs["state"][env]
                    self.table.votes[left if self.tiles is None else self.tiles[left], advised] += 1
            action = self.step(env, step.action, step.reward, step.discount, step.truncated, state)
            self._actions[env] = max(action, 0)
            self.room -= 1
            if not self.room:
                self.catch_up()
            elif not self.room % self._average_period:
                self.table.changed()
        if is_summed:
            self.run.largest_reward = max(largest, *(abs(step.reward) for _, step, _ in entered))

    def demonstrate(self, events: Iterable[Start | Transition]) -> None:
        run = self.run
        for event in events:
            if isinstance(event, Transition):
                self.update([event])
                run.step = run.terminations = run.truncations = run.td_error_sum = 0
            else:
                self.start(0, *event)

    def set_schedule(self, length: int) -> None:
        self.run.schedule_length = length * self._rows_per_step
        self.catch_up()

    def forget_experience(self) -> None:
        if self.model is None:  # `follow` can tell whether a known model has changed
            self._forget_visits()

    def metrics(self) -> Row:
        self.require_finite()
        run, steps = self.run, max(int(self.run.step - self._measured_at), 1)
        row = {
            "epsilon": float(exploration.epsilon(run, run.step)),
            "error": float(run.td_error_sum / steps),
            "largest_reward": float(run.largest_reward),
        }
        run.td_error_sum, self._measured_at[()] = 0, run.step
        return row

    def require_finite(self) -> None:
        if not math.isfinite(self.run.td_error_sum):
            raise DivergedError(
                "The values have grown without bound, as they may where tiles or traces meet "
                "off-policy learning. Lower learning_rate or trace_decay, or use algo='sarsa'."
            )

    def arrays(self) -> Arrays:
        arrays = dict(self._views())
        for name, planner in self._planners.items():
            arrays |= prefixed(name, planner.arrays())
        return arrays

    def restore(self, arrays: Arrays) -> None:
        """What the checkpoint has no entry for starts afresh."""
        views = self._views()
        fill({k: v for k, v in views.items() if k in arrays or k.startswith("cells/v")}, arrays)
        self._require_sound_indices()
        self._actions = self.envs["action"].tolist()
        self._forget_models()
        for name, planner in self._planners.items():
            if (saved := within(arrays, name)) and self._model_mark == _mark(self.model):
                planner.restore(saved)
        self.follow(self.model)

    # For sources

    def enter(self, env: int, observation: object, mask: Mask, ended: bool = False) -> int:
        """The state that an environment has come to. This may replace `step`."""
        if self.tiles is not None:
            return self._enter_tiles(self.tiles, env, observation, None if ended else mask)
        try:
            row = self.rows[self.key(observation)]
        except (LookupError, TypeError, ValueError):
            row = int(self.table.add(self.table.states.read(observation))[0])
            if (key := self._key_of(observation)) is not None:
                self.rows[key] = row
            if texts := self.table.states.texts(observation):
                self.table.texts.setdefault(row, texts)
            if self.kernel_arrays.cells is not self.table.cells:
                self.catch_up()
        if mask is not None and not ended:
            self.table.legal[row] = mask
        return row

    def catch_up(self) -> None:
        """Do any planning that is due, and make room for more steps."""
        self.room = min([each.catch_up() for each in self._planners.values()], default=sys.maxsize)
        table = self.table
        table.changed()
        recent = self.counting.recent if self.counting else _NO_TRANSITIONS
        parts = table.cells, recent, self.dyna and self.dyna.model
        if all(map(operator.is_, parts, self._bound_parts)):
            return
        self._bound_parts = parts
        # A large table's averages cost too much to find again after every step.
        self._average_period = 1 + table.legal.size // 1024
        legal = table.legal if self.tiles is None else self._tiles_legal
        scratch = np.zeros((3, table.actions))
        self.kernel_arrays = records.Arrays(table.cells, legal, self._runs, *scratch)
        # Each is compiled or loaded on its first call, since a known model needs neither.
        self.begin: Callable[[int, int], int] = self._first_begin
        self.step: Callable[..., int] = self._first_step

    def follow(self, model: Model | None) -> None:
        """Learn this known model from now on. If it is not the one that was learned so far, the
        values are a first guess, and what was counted is wrong."""
        table, run, self.model = self.table, self.run, model
        if model is not None:
            table.legal[:] = model.legal | ~model.legal.any(axis=1, keepdims=True)
        exact = bool(model and model.deterministic) and self._has_exact_targets
        run.step_size = self.settings.learning_rate or float(exact)
        if self._model_mark != _mark(model):
            self._model_mark = _mark(model)
            self._forget_visits()
        self.catch_up()

    def specialised(self, function: Callable[..., Result]) -> Callable[..., Result]:
        """A compiled function, in the form that can take this learner's rules."""
        if self.own_target is None and self.own_exploration is None:
            return function
        return cast(Callable[..., Result], _uncached(function))

    def _with_shared_errors(
        self, entered: list[tuple[int, Transition, int]]
    ) -> list[tuple[int, Transition, int]]:
        """VDN: rewards are moved between teammates, so that all have their mean TD error."""

        def values(state: int) -> np.ndarray:
            rows = [state] if self.tiles is None else self.tiles[state]
            return self.table.cells["value"][rows].mean(axis=(0, 1))

        legal, gamma = self.kernel_arrays.legal, self.settings.gamma
        gains = np.array(
            [
                gamma * step.discount * values(state)[legal[state]].max()
                - values(self.envs["state"][env])[step.action]
                for env, step, state in entered
            ]
        ).reshape(-1, self._summed)
        shifts = (gains.mean(axis=1, keepdims=True) - gains).ravel().tolist()
        return [
            (env, step._replace(reward=step.reward + shift), state)
            for (env, step, state), shift in zip(entered, shifts, strict=True)
        ]

    def _first_begin(self, *arguments: int) -> int:
        parts = self.kernel_arrays, self.tiles, self.own_exploration, self.envs
        self.begin = compiling.bound(self.specialised(update.start), parts, 0, 0)
        return self.begin(*arguments)

    def _first_step(self, *arguments: object) -> int:
        return self.ready_step()(*arguments)

    def ready_step(self) -> Callable[..., int]:
        """`step`, for a loop that keeps it in a local."""
        if self.step == self._first_step:
            recent = self.counting.recent if self.counting else _NO_TRANSITIONS
            optional = self.tiles, self.traces, self.dyna and self.dyna.model
            parts = self.kernel_arrays, *optional, self.own_target, self.own_exploration
            examples = 0, 0, 0.0, 0.0, False, 0
            function = self.specialised(update.step)
            self.step = compiling.bound(function, (*parts, self.envs, recent), *examples)
        return self.step

    @property
    def _has_exact_targets(self) -> bool:
        """Whether a deterministic model's targets depend on no random action."""
        sampled = self.run.rule == records.SARSA or self.own_target is not None
        return not (sampled or self.settings.trace_decay)

    def _set_hyperparameters(self, rule: int, schedule_length: int) -> None:
        run, settings = self.run, self.settings
        run.rule, run.exploration = rule, EXPLORATIONS[settings.exploration or "epsilon-greedy"]
        for name in ("gamma", "epsilon_start", "epsilon_end", "trace_decay", "prioritized"):
            run[name] = vars(settings)[name]
        softness = settings.temperature or settings.ucb_weight
        run.softness = math.nan if softness is None else softness
        run.delay_cost = records.DELAY_COST * (settings.gamma == 1)
        run.step_size, run.planning_steps = settings.learning_rate or 0, settings.dyna_steps
        run.schedule_length = schedule_length
        run.slowness = WARM_SLOWNESS if self.table.inherited.any() else 1
        run.step_size_decay = step_size_decay(run)

    def _forget_visits(self) -> None:
        """The values stay, as a first guess that new steps soon replace."""
        table, run = self.table, self.run
        table.inherited[: len(table)] = table.tried() & table.legal[: len(table)]
        table.cells["visits"], table.cells["familiarity"] = 0, 0
        run.averages, run.slowness, run.last_change = False, 1, run.step
        self._forget_models()

    def _forget_models(self) -> None:
        table, run, settings = self.table, self.run, self.settings
        solves, run.gamma, table.free_loops = (
            settings.planning_steps == "auto",
            settings.gamma,
            None,
        )
        has_loops = settings.gamma == 1 and not table.tiles and self.own_target is None
        has_loops &= self._summed == 1
        self.counting = (
            CountingPlanner(table, run, self.model, solves) if solves or has_loops else None
        )
        self.dyna = DynaPlanner(table) if run.planning_steps else None
        named = {"planner" if solves else "loops": self.counting} | (
            {} if solves else {"planner": self.dyna}
        )
        self._planners = {name: planner for name, planner in named.items() if planner}
        self.catch_up()

    def _key_of(self, observation: object) -> Hashable | None:
        try:
            return self.key(observation)
        except (LookupError, TypeError, ValueError):  # a form that only the full check can read
            return None

    def _enter_tiles(self, tiles: np.ndarray, env: int, observation: object, mask: Mask) -> int:
        key = self._key_of(observation)
        if (rows := self._tiles_of.get(key)) is None:
            rows = self.table.find(self.table.states.read(observation))[0]
            if key is not None and len(self._tiles_of) < _MOST_REMEMBERED_TILES:
                self._tiles_of[key] = rows
        state = 2 * env + int(self.envs["state"][env] == 2 * env)
        tiles[state] = rows
        if mask is not None or self.table.needs_mask:
            self._tiles_legal[state], self.table.needs_mask = True if mask is None else mask, True
        return state

    def _views(self) -> Arrays:
        table, rows = self.table, len(self.table)
        views = {"legal": table.legal[:rows], "inherited": table.inherited[:rows]}
        views |= {"measured_at": self._measured_at, "model": self._model_mark}
        if table.votes is not None:
            views |= {"votes": table.votes[:rows], "pull": table.pull}
        views |= columns("cells", table.cells[:rows])
        views |= columns("run", self._runs, records.PROGRESS)
        views |= columns("envs", self.envs, set(records.ENVIRONMENT.names or ()) - {"key"})
        return views if self.traces is None else {**views, **columns("traces", self.traces)}

    def _require_sound_indices(self) -> None:
        table, envs = self.table, self.envs
        require_below(len(self.kernel_arrays.legal) + 1, "open episodes", envs["state"] + 1)
        require_below(table.actions, "open episodes", envs["action"])
        if self.traces is not None:
            require_below(self.traces.shape[1] + 1, "traces", envs["traces"])
            require_below(len(table.cells), "traces", self.traces["row"])
            require_below(table.actions, "traces", self.traces["action"])
            require_below(table.states.tilings, "traces", self.traces["tiling"])
        if not table.legal.any(axis=1).all():
            raise ValueError("one of its states has no legal action")


def _mark(model: Model | None) -> np.ndarray:
    return np.array(-1 if model is None else model.checksum)
