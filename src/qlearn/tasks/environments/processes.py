"""Environments shared out among processes, each of which looks like one in this process."""

import contextlib
import copy
import pickle
import signal
import time
import traceback
import weakref
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from numbers import Real
from typing import NamedTuple, Protocol, cast

import gymnasium as gym
import numpy as np

from qlearn.errors import QlearnError
from qlearn.processes import begin_worker, kill
from qlearn.tasks import stepping
from qlearn.tasks.adapters.games import Seated
from qlearn.tasks.environments.probe import Probe, probe
from qlearn.tasks.goals import Goals
from qlearn.tasks.observations import MASK_KEY
from qlearn.tasks.sending.payload import Payload
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Action, Info

_CLOSING_SECONDS = 5


class Answer(NamedTuple):
    returned: object  # by `reset` or `step`, or the exception that it raised
    seat: int = 0
    next_start: "Answer | None" = None  # of a reset that was made ahead, to save a message
    action: Action | None = None  # where a pilot chose it


Request = tuple[str, Mapping[int, object]]  # "reset" with seeds or "step" with actions, by env


class Workers(Protocol):
    def submit(self, verb: str, arguments: Mapping[int, object]) -> None: ...

    def answer(self, env: int) -> Answer | None: ...


class Processes:
    """Environment `i` lives in process `i % processes`, and the last of those may be this one."""

    def __init__(self, task: Task, count: int, processes: int, *, includes_this: bool) -> None:
        self.count, self._task = processes, task
        self._homes = [env % processes for env in range(count)]
        self._pipes: dict[int, Connection] = {}  # by home
        self._workers: dict[int, BaseProcess] = {}
        self._stop = weakref.finalize(self, _stop, self._pipes, self._workers)
        self._unanswered: list[int] = []
        self._answers: dict[int, Answer] = {}
        self._host = _Host(task, self._envs_of(processes - 1) if includes_this else [])
        self._remote = processes - includes_this

    def start(
        self, expected: Probe | None, resets_ahead: bool, packed: tuple[Payload, int] | None = None
    ) -> list[gym.Env]:
        """With `resets_ahead`, every ending must be followed by a reset with no seed."""
        task = self._task
        self._arguments = *(packed or (Payload.of([task]), id(task))), expected, resets_ahead
        self._start_missing()
        return [Proxy(self, env, task) for env in range(len(self._homes))]

    def submit(self, verb: str, arguments: Mapping[int, object]) -> None:
        """Have these environments all work at once. `answer` then gives what each returned."""
        self._collect()
        self._start_missing()
        shares: list[dict[int, object]] = [{} for _ in range(self.count)]
        for env, argument in arguments.items():
            shares[self._homes[env]][env] = argument
        for home, pipe in self._pipes.items():
            if share := shares[home]:
                with contextlib.suppress(OSError):  # reading its answer tells that it has gone
                    pipe.send((verb, share))
                self._unanswered.append(home)
        if self._remote < self.count:
            self._answers |= self._host.answer((verb, shares[-1]))

    def answer(self, env: int) -> Answer | None:
        self._collect()
        return self._answers.pop(env, None)

    def close(self) -> None:
        self._stop()
        self._host.close()

    def _envs_of(self, home: int) -> list[int]:
        return [env for env, its in enumerate(self._homes) if its == home]

    def _start_missing(self) -> None:
        """At first, and after a crash. That ends every episode, so resets come next."""
        if len(self._pipes) == self._remote:
            return
        from loky.backend import get_context

        # Forking after JAX has started can hang, and Python's spawn runs the user's script again.
        context = get_context("loky")
        for home in set(range(self._remote)) - self._pipes.keys():
            self._pipes[home], theirs = context.Pipe()
            given = theirs, self._envs_of(home), *self._arguments
            self._workers[home] = context.Process(target=_serve, args=given, daemon=True)
            self._workers[home].start()
            theirs.close()
            self._unanswered.append(home)
        self._collect()

    def _collect(self) -> None:
        while self._unanswered:
            pipe, worker = self._pipes[self._unanswered[0]], self._workers[self._unanswered[0]]
            try:
                # A simulator's own processes may hold the pipe open after its worker has died.
                while not pipe.poll(1):
                    if not worker.is_alive() and not pipe.poll():
                        raise EOFError
                answers = pipe.recv()
            except (EOFError, OSError):
                _stop(self._pipes, self._workers)
                self._unanswered.clear()
                raise QlearnError(
                    "An environment's process ended. To see why, train with parallel='none'."
                ) from None
            self._unanswered.pop(0)
            if isinstance(answers, Exception):
                raise answers
            self._answers |= answers


class Proxy(Seated):
    def __init__(self, processes: Workers, env: int, task: Task) -> None:
        self._processes, self._env = processes, env
        self.observation_space, self.action_space = task.observation_space, task.joint_actions.space
        self._next_start: Answer | None = None

    def reset(self, *, seed: int | None = None, options: object = None) -> object:  # type: ignore[override]
        if seed is None and self._next_start:
            return self._read(self._next_start)
        return self._read(self._asked("reset", seed))

    def step(self, action: object) -> object:  # type: ignore[override]
        return self._read(self._processes.answer(self._env) or self._asked("step", action))

    def _asked(self, verb: str, argument: object) -> Answer:
        self._processes.submit(verb, {self._env: argument})
        answer = self._processes.answer(self._env)
        assert answer is not None
        return answer

    def _read(self, answer: Answer) -> object:
        returned, self.seat, self._next_start, _ = answer
        if isinstance(returned, Exception):
            raise returned
        return returned


class _Host:
    """The environments of one process."""

    def __init__(self, task: Task, envs: Sequence[int]) -> None:
        self._task, self._envs = task, {env: task.make() for env in envs}
        in_observation = stepping.has_mask_key(task.observation_space)
        self._mask_methods = {
            env: None if in_observation else stepping.mask_method(made)
            for env, made in self._envs.items()
        }

    def answer(self, request: Request) -> dict[int, Answer]:
        verb, arguments = request
        return {env: self._call(env, verb, argument) for env, argument in arguments.items()}

    def close(self) -> None:
        for env in self._envs.values():
            self._task.release(env)

    def _call(self, env: int, verb: str, argument: object) -> Answer:
        made, method = self._envs[env], self._mask_methods[env]
        try:
            returned = made.step(argument) if verb == "step" else made.reset(seed=argument)  # type: ignore[arg-type]
            if method and (info := _info_of(returned)) is not None and MASK_KEY not in info:
                returned = (*returned[:-1], {**info, MASK_KEY: method()})  # type: ignore[assignment]
        except Exception as error:
            return Answer(error)
        return Answer(returned, made.seat if isinstance(made, Seated) else 0)


def _stop(pipes: dict[int, Connection], workers: dict[int, BaseProcess]) -> None:
    while pipes:
        pipes.popitem()[1].close()
    deadline = time.monotonic() + _CLOSING_SECONDS
    while workers:
        worker = workers.popitem()[1]
        worker.join(max(deadline - time.monotonic(), 0))
        if worker.is_alive() and worker.pid:
            kill(worker.pid)


def _serve(
    pipe: Connection,
    envs: list[int],
    payload: Payload,
    part: int,
    expected: Probe | None,
    resets_ahead: bool,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the learner decides when to stop
    begin_worker(grace=2)
    with contextlib.ExitStack() as cleanup, contextlib.suppress(EOFError, OSError):
        try:
            task = cast(Task, payload.part(part))
            cleanup.callback(task.close)
            if expected and not expected.agrees_with(probe(task, expected.steps) or expected):
                raise QlearnError("The environment behaves differently in another process.")
            host = _Host(task, envs)
            has_goals = Goals.of(task) is not None  # `compute_reward` may read any of `info`
        except Exception as error:
            pipe.send(_portable_error(error))
            return
        pipe.send({})
        while True:
            answers = host.answer(pipe.recv())
            for env, answer in answers.items():
                ended = has_ended(answer.returned)
                answers[env] = answer = _portable(answer, whole_info=ended or has_goals)
                if ended and resets_ahead:
                    answer = copy.deepcopy(answer)  # the reset may reuse its arrays
                    start = _portable(host.answer(("reset", {env: None}))[env], whole_info=False)
                    answers[env] = answer._replace(next_start=start)
            pipe.send(answers)


def _info_of(returned: object) -> Info | None:
    """None where the answer has a wrong form, which the stepper is left to name."""
    if not isinstance(returned, tuple | list) or len(returned) not in (2, 5):
        return None
    return returned[-1] or {} if isinstance(returned[-1], Mapping | None) else None


def has_ended(returned: object) -> bool:
    flags = returned[2:4] if isinstance(returned, tuple | list) and len(returned) == 5 else ()
    return any(flag is not False and np.any(flag) for flag in flags)


def _portable(answer: Answer, whole_info: bool) -> Answer:
    """Within an episode only the mask and numbers are read from `info`, so only they are sent."""
    returned = answer.returned
    if isinstance(returned, Exception):
        return Answer(_portable_error(returned))
    if not (info := _info_of(returned)):
        return answer
    kept = {k: v for k, v in info.items() if k == MASK_KEY or isinstance(v, Real | np.bool_)}
    sent = _copied(info) if whole_info else kept
    return answer._replace(returned=(*returned[:-1], sent))  # type: ignore[index]


def _copied(info: Info) -> Info:
    """Those of its entries that can leave this process."""
    copies = {}
    for key, value in info.items():
        with contextlib.suppress(Exception):
            copies[key] = pickle.loads(pickle.dumps(value))
    return copies


def _portable_error(error: Exception) -> Exception:
    if type(error) is not QlearnError:
        error.add_note(f"In its own process:\n{''.join(traceback.format_tb(error.__traceback__))}")
    copied = _copied({"error": error}).get("error")
    return (
        copied
        if isinstance(copied, Exception)
        else RuntimeError(*traceback.format_exception(error))
    )
