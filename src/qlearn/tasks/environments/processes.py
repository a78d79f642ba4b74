"""Environments shared out among processes."""

import contextlib
import copy
import itertools
import pickle
import signal
import traceback
import weakref
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from qlearn.errors import QlearnError
from qlearn.tasks import stepping
from qlearn.tasks.environments.local import LocalEnvironments
from qlearn.tasks.environments.probe import Probe, probe
from qlearn.tasks.naming import load_module
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Action, Info, Start, Transition


class Reply(NamedTuple):
    transitions: list[Transition | None]
    starts: dict[int, Start]  # of the episodes that began, by the environment's place in its group
    error: Exception | None = None


class ProcessEnvironments:
    """This process steps the first `local` environments, while a worker steps each other group."""

    def __init__(
        self, task: Task, local: int, remote: Sequence[int], expected: Probe | None = None
    ) -> None:
        self.count, self.steps = local + sum(remote), 0
        self._actions = task.actions
        bounds = list(itertools.accumulate([local, *remote]))
        self._groups = [slice(*pair) for pair in itertools.pairwise(bounds)]
        self._pipes: list[Connection] = []
        workers: list[BaseProcess] = []
        self._local = LocalEnvironments.of(task, 0)
        self._stop = weakref.finalize(self, _stop, self._pipes, workers)
        self._starts: dict[int, Start] = {}
        self._ages = [0] * self.count
        self._unanswered: list[Connection] = []
        try:
            self._start_workers(task, remote, workers, expected)
            self._local = LocalEnvironments.of(task, local)
            self._replies()
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: Sequence[int]) -> list[Start]:
        self._ask("reset", seeds)
        starts = self._local.reset(seeds)
        self._ages = [0] * self.count
        return starts + [start for reply in self._replies() for start in reply.starts.values()]

    def step(self, actions: Sequence[Action]) -> list[Transition | None]:
        self._ask("step", actions)
        transitions = self._local.step(actions)
        for group, reply in zip(self._groups, self._replies(), strict=True):
            transitions += reply.transitions
            self._starts |= {group.start + env: start for env, start in reply.starts.items()}
        self._ages = [age + 1 for age in self._ages]
        self.steps += self.count
        return transitions

    def restart(self, env: int) -> Start:
        self._ages[env] = 0
        return self._local.restart(env) if env < self._local.count else self._starts.pop(env)

    def blame(self, error: BaseException, env: int) -> None:
        stepping.blame(error, max(self.steps - self.count + env + 1, 1), self._ages[env])

    def notes(self) -> list[str]:
        processes = len(self._pipes) + bool(self._local.count)
        return [f"The {self.count} environments were stepped in {processes} processes."]

    def close(self) -> None:
        self._stop()
        self._local.close()

    def _start_workers(
        self, task: Task, sizes: Sequence[int], workers: list[BaseProcess], expected: Probe | None
    ) -> None:
        import cloudpickle
        from loky.backend import get_context

        try:
            packed = cloudpickle.dumps((task.description, task.origin))
        except (pickle.PicklingError, TypeError) as error:
            raise QlearnError(
                f"{task.name} can't be sent to another process: {error}. Make that object inside "
                "the environment's constructor, or use parallel='threads'."
            ) from None
        # Forking after JAX has started can hang, and Python's spawn runs the user's script again.
        context = get_context("loky")
        for size in sizes:
            ours, theirs = context.Pipe()
            arguments = theirs, task.origin.file, packed, size, expected
            workers.append(context.Process(target=_serve, args=arguments, daemon=True))
            workers[-1].start()
            theirs.close()
            self._pipes.append(ours)
        self._unanswered = self._pipes.copy()

    def _ask(self, verb: str, arguments: Sequence[object]) -> None:
        self._collect()  # an error here may have left the last answers unread
        self._local.steps = self.steps
        for pipe, group in zip(self._pipes, self._groups, strict=True):
            with contextlib.suppress(OSError):  # reading its answer tells that a worker has gone
                pipe.send((verb, self.steps + group.start, list(arguments[group])))
            self._unanswered.append(pipe)

    def _collect(self) -> list[Reply]:
        replies = []
        while self._unanswered:
            try:
                replies.append(self._unanswered[0].recv())
            except (EOFError, OSError):
                raise QlearnError(
                    f"An environment's process ended near step {self.steps + 1}. To see why, "
                    "train with parallel='none'."
                ) from None
            self._unanswered.pop(0)
        return replies

    def _replies(self) -> list[Reply]:
        replies = self._collect()
        for reply in replies:
            if reply.error:
                raise reply.error
            if any(mask is not None for _, mask in reply.starts.values()):
                self._actions.has_met_mask = True
        return replies


def _stop(pipes: list[Connection], workers: list[BaseProcess]) -> None:
    for pipe in pipes:
        pipe.close()
    for worker in workers:
        worker.join(5)
        if worker.is_alive():
            worker.terminate()


def _serve(
    pipe: Connection, file: str | None, packed: bytes, count: int, expected: Probe | None
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the learner decides when to stop
    with contextlib.ExitStack() as cleanup, contextlib.suppress(EOFError, OSError):
        try:
            if file:
                load_module(file)  # the pickle names its definitions
            task = Task(*pickle.loads(packed))
            cleanup.callback(task.close)
            if expected and not expected.agrees_with(probe(task) or expected):
                raise QlearnError("The environment behaves differently in another process.")
            envs = LocalEnvironments.of(task, count)
        except Exception as error:
            failure = f"The environment can't be made in its process:\n{traceback.format_exc()}"
            pipe.send(Reply([], {}, error if type(error) is QlearnError else RuntimeError(failure)))
            return
        pipe.send(Reply([], {}))
        while True:
            verb, envs.steps, arguments = pipe.recv()
            try:
                if verb == "reset":
                    reply = Reply([], dict(enumerate(envs.reset(arguments))))
                else:
                    reply = _step(envs, arguments)
            except Exception as error:
                reply = Reply([], {}, _portable(error))
            pipe.send(reply)


def _step(envs: LocalEnvironments, actions: list[Action]) -> Reply:
    """An episode that ends is followed by the next at once, which saves a message."""
    reply = Reply([], {})
    for env, transition in enumerate(envs.step(actions)):
        assert transition is not None
        if transition.discount == 0 or transition.truncated:
            last = copy.deepcopy(transition.next_observation)  # the reset may reuse its array
            transition = transition._replace(next_observation=last, info=_copied(transition.info))
            reply.starts[env] = envs.restart(env)
        else:
            transition = transition._replace(info={})  # only an episode's last info is read
        reply.transitions.append(transition)
    return reply


def _copied(info: Info) -> Info:
    """Those of its entries that can leave this process."""
    copies = {}
    for key, value in info.items():
        with contextlib.suppress(Exception):
            copies[key] = pickle.loads(pickle.dumps(value))
    return copies


def _portable(error: Exception) -> Exception:
    if type(error) is not QlearnError:
        error.add_note(f"In its own process:\n{''.join(traceback.format_tb(error.__traceback__))}")
    copied = _copied({"error": error}).get("error")
    return copied if isinstance(copied, Exception) else RuntimeError(traceback.format_exc())
