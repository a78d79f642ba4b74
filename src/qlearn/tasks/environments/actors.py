"""Environments on a Ray cluster. Each actor holds a few, with a process for each."""

import contextlib
import functools
import itertools
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar, cast

import gymnasium as gym

from qlearn.errors import QlearnError
from qlearn.tasks.environments.processes import Answer, Processes, Proxy, has_ended
from qlearn.tasks.sending.connection import connect
from qlearn.tasks.sending.payload import Payload
from qlearn.tasks.stepping import MaskReader
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Action, Start

SHARE = 8  # environments in an actor; with fewer, Ray's messages would cost more than the steps
PATIENCE = 60.0  # seconds at least, or ten times the slowest answer, before an actor counts as hung
_ATTEMPTS = 4  # in a row
_STARTING_SECONDS, _LOADING_SECONDS = 600, 120
_FAILING = "An environment's actor keeps dying or hanging. To see why, train without ray."

P = ParamSpec("P")
Result = TypeVar("Result")
Pilot = Callable[[int, list[int], Sequence[Start]], list[Action]]  # see `deep.pilot`


class ActorLostError(Exception):
    """An environment's episode went with its actor. The next reset reaches a new one."""


def retried(play: Callable[P, Result]) -> Callable[P, Result]:
    """For an evaluation, whose seeds give the same episodes again."""

    @functools.wraps(play)
    def attempts(*arguments: P.args, **keywords: P.kwargs) -> Result:
        for _ in range(_ATTEMPTS):
            with contextlib.suppress(ActorLostError):
                return play(*arguments, **keywords)
        raise QlearnError(_FAILING)

    return attempts


class Cluster:
    """What a run knows of its cluster. None of it is saved."""

    def __init__(self, address: str, pilot: Callable[[], Pilot | None]) -> None:
        self.ray, self.pilot = connect(address)[0], pilot
        self.actors = self.replaced = 0

    def notes(self) -> list[str]:
        lost = (
            f" {self.replaced:,} died or hung, and new ones took over. Their open episodes count "
            "as truncated."
        )
        used = f"{self.actors:,} Ray actors stepped the environments.{lost * bool(self.replaced)}"
        return [used if self.actors else "No environment was stepped on the Ray cluster."]


class Actors:
    """Used as `Processes` are. In training, a request for one step may bring back a whole block."""

    def __init__(self, task: Task, count: int, cluster: Cluster) -> None:
        self.count, self._task, self._cluster, self._ray = count, task, cluster, cluster.ray
        self._answers: list[deque[Answer]] = [deque() for _ in range(count)]
        self._actors: dict[int, Any] = {}  # by the first of each one's environments
        self._failures = dict.fromkeys(range(0, count, SHARE), 0)
        self._slowest = 0.0
        self._new: set[int] = set()  # actors that have yet to load what a first step needs

    def start(self, expected: object, resets_ahead: bool) -> list[gym.Env]:
        self._payload, self._is_training = self._ray.put(Payload.of([self._task])), resets_ahead
        self._start(list(self._failures))
        self._cluster.actors += len(self._actors)
        return [Proxy(self, env, self._task) for env in range(self.count)]

    def submit(self, verb: str, arguments: Mapping[int, object]) -> None:
        shares: dict[int, dict[int, object]] = {}
        for env, argument in arguments.items():
            if verb == "reset":
                self._answers[env].clear()
            if not self._answers[env]:
                shares.setdefault(env - env % SHARE, {})[env] = argument
        pilot = self._cluster.pilot() if shares and verb == "step" and self._is_training else None
        calls = {k: self._actors[k].play.remote(verb, x, pilot) for k, x in shares.items()}
        began, lost, is_loading = time.monotonic(), [], bool(self._new & calls.keys())
        for first, call in calls.items():
            patience = max(PATIENCE, 10 * self._slowest) * 2 ** self._failures[first]
            patience += _LOADING_SECONDS * (first in self._new)
            try:
                blocks = self._ray.get(call, timeout=max(began + patience - time.monotonic(), 1))
            except self._ray.exceptions.RayError:
                lost.append(first)
                continue
            if verb == "step":
                self._failures[first] = 0
                self._new.discard(first)
            for env, block in blocks.items():
                self._answers[env] += block
        if lost:
            self._replace(lost)
            self.submit(verb, {env: x for first in lost for env, x in shares[first].items()})
        elif not is_loading:  # which says nothing of how long a step takes
            self._slowest = max(self._slowest, time.monotonic() - began)

    def answer(self, env: int) -> Answer | None:
        return self._answers[env].popleft() if self._answers[env] else None

    def taken(self, actions: Sequence[Action]) -> list[Action]:
        """A pilot's own, which another kind of processor may have rounded differently."""
        piloted = (block[0].action if block else None for block in self._answers)
        return [x if x is not None else ours for x, ours in zip(piloted, actions, strict=True)]

    def close(self) -> None:
        self._actors.clear()  # Ray ends an actor that nothing refers to

    def _replace(self, lost: list[int]) -> None:
        for first in lost:
            self._ray.kill(self._actors[first])
            self._failures[first] += 1
            if self._failures[first] >= _ATTEMPTS:
                raise QlearnError(_FAILING)
            for block in self._answers[first : first + SHARE]:
                block.append(Answer(ActorLostError()))
        self._cluster.replaced += len(lost)
        self._start(lost)

    def _start(self, firsts: list[int]) -> None:
        # An actor reserves no CPU, so that a replacement fits on whatever nodes are left.
        remote = self._ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(_Relay)
        self._actors |= {first: remote.remote() for first in firsts}
        self._new |= set(firsts)
        how = self._payload, id(self._task), self._is_training
        shares = {first: range(self.count)[first : first + SHARE] for first in firsts}
        calls = [self._actors[first].start.remote(*how, envs) for first, envs in shares.items()]
        try:
            self._ray.get(calls, timeout=_STARTING_SECONDS)
        except self._ray.exceptions.RayError as error:
            cause = " ".join(str(getattr(error, "cause", error)).split())
            raise QlearnError(
                f"{self._task.name} didn't start on the cluster: {cause:.300}\n"
                "Install qlearn and the task's packages on every machine."
            ) from None


class _Relay:
    """What runs in an actor."""

    def start(self, payload: Payload, part: int, is_training: bool, envs: range) -> None:
        task = cast(Task, payload.part(part))
        self._first, self._actions = envs.start, task.actions
        self._masks = MaskReader(task.actions, task.observation_space)
        self._processes = Processes(task, len(envs), len(envs), includes_this=False)
        self._processes.start(None, is_training, (payload, part))

    def play(
        self, verb: str, arguments: dict[int, object], pilot: Pilot | None
    ) -> dict[int, list[Any]]:
        blocks: dict[int, list[Any]] = {env: [] for env in arguments}
        actions: Sequence[Action | None] = [None] * len(blocks)
        for step in itertools.count():
            self._processes.submit(verb, {env - self._first: x for env, x in arguments.items()})
            for (env, block), action in zip(blocks.items(), actions, strict=True):
                answer = cast(Answer, self._processes.answer(env - self._first))
                block.append(answer._replace(action=action))
            chosen: Sequence[Action] = []
            # Anything wrong with an answer ends the block, and the learner then names the fault.
            with contextlib.suppress(QlearnError, TypeError, LookupError, AttributeError):
                shown = [self._shown(block[-1]) for block in blocks.values()] if pilot else []
                chosen = pilot(step, list(blocks), shown) if pilot else []
            if not (actions := chosen):
                break
            arguments = dict(zip(blocks, map(self._actions.value, chosen), strict=True))
        return blocks

    def _shown(self, answer: Any) -> Start:
        returned = (answer.next_start if has_ended(answer.returned) else answer).returned
        return returned[0], self._masks.read(returned[0], returned[-1] or {}, ended=False)
