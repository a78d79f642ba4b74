"""Seeds of one compiled task that advance in one call, which is how a GPU is kept busy.

Each agent runs the ordinary loop, in a thread of its own and on the CPU. Where it would call the
chunk function, or play evaluation episodes, it waits for the others, and one `vmap` of that same
function answers them all. Replay stays stacked on the device throughout.
"""

import functools
import itertools
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

import jax
import numpy as np
import psutil

from qlearn.agent import interrupts
from qlearn.deep.config import StaticConfig
from qlearn.deep.sources import compiled as compiled_collector
from qlearn.deep.sources.batched_task import BatchedTask
from qlearn.deep.sources.compiled import CompiledCollector

_LONGEST_CHUNK = 1024  # ticks, so that Ctrl-C is heard
_MOST_SEEDS = 1024


def learn(agents: Iterable[Any]) -> list[BaseException | None]:
    """Finish the planned runs of agents that differ only in their seeds, and return what stopped
    each, if anything did. They are taken from `agents` only as memory has room for them."""
    errors: list[BaseException | None] = []
    waiting = map(_prepared, agents)
    with interrupts.deferred(), jax.default_device(jax.devices("cpu")[0]):
        for first in waiting:
            some = [first, *itertools.islice(waiting, _room(first) - 1)]
            ended: dict[Any, BaseException | None] = {}
            for level in _by_step(some):
                interrupts.check()
                ended.update(zip(level, _Group(level).learn(), strict=True))
            errors += [ended[agent] for agent in some]
    return errors


def _prepared(agent: Any) -> Any:
    interrupts.check()
    agent.prepare()
    return agent


def _room(agent: Any) -> int:
    """How many such agents fit, allowing for the copies that stacking them makes."""
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(agent.collector.state))
    host = psutil.virtual_memory().available
    device = (jax.devices()[0].memory_stats() or {}).get("bytes_limit", host)
    return max(1, min(_MOST_SEEDS, min(host, device) // (3 * size)))


def _by_step(agents: list[Any]) -> Iterable[list[Any]]:
    """Resumed runs may stand at different steps, and only those that are level share a loop."""
    found: dict[int, list[Any]] = {}
    for agent in agents:
        found.setdefault(agent.steps, []).append(agent)
    return found.values()


def _split(both: Any) -> tuple[Any, Any]:
    """Replay's rows and priorities, which only saving reads, and all the rest."""
    state = both[0]
    return (state.replay.rows, state.training.tree), _join((None, None), both)


def _join(heavy: Any, light: Any) -> Any:
    (rows, tree), (state, episodes) = heavy, light
    replay, training = state.replay._replace(rows=rows), state.training._replace(tree=tree)
    return state._replace(replay=replay, training=training), episodes


def _stack(trees: Iterable[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack([np.asarray(leaf) for leaf in leaves]), *trees)


def _pick(stacked: Any, seat: int) -> Any:
    return jax.tree.map(lambda leaf: leaf[seat], stacked)


@functools.lru_cache(maxsize=8)
def _programs(design: StaticConfig, task: BatchedTask) -> tuple[Any, Any]:
    def run(knobs: Any, heavy: Any, light: Any, ticks: Any) -> Any:
        return _split(compiled_collector.run(design, task, knobs, _join(heavy, light), ticks))

    every = jax.vmap(run, in_axes=(None, 0, 0, None))
    return jax.jit(every, donate_argnums=1), jax.jit(jax.vmap(task.player()))


class _Group:
    """A seed that has ended rides along, since a smaller stack would compile again."""

    def __init__(self, agents: list[Any]) -> None:
        self._agents, first = agents, agents[0].collector
        self._knobs, self._device = first.knobs, jax.devices()[0]
        self._run, self._play = _programs(first.design, first.task)
        stacked = _stack((agent.collector.state, agent.collector.episodes) for agent in agents)
        heavy, self._light = _split(stacked)
        self.heavy = jax.device_put(heavy, self._device)
        self._questions: SimpleQueue = SimpleQueue()
        self._answers: list[SimpleQueue] = [SimpleQueue() for _ in agents]

    def learn(self) -> list[BaseException | None]:
        seats = range(len(self._agents))
        for seat in seats:
            threading.Thread(target=self._live, args=(seat,), daemon=True).start()
        asked: dict[str, dict[int, Any]] = {"play": {}, "advance": {}, "ended": {}}
        while True:
            while sum(map(len, asked.values())) < len(seats):
                kind, seat, question = self._questions.get()
                asked[kind][seat] = question
            # Evaluation comes first, so that all have reached the next chunk when it runs.
            if asked["play"]:
                self._answer(self._play_all, asked["play"])
            elif asked["advance"]:
                self._answer(self._advance_all, asked["advance"])
            else:
                return [asked["ended"][seat] for seat in seats]

    def ask(self, kind: str, seat: int, *question: Any) -> Any:
        """From an agent's thread."""
        self._questions.put((kind, seat, question))
        if isinstance(answer := self._answers[seat].get(), Exception):
            raise answer
        return answer

    def _answer(self, work: Callable[..., dict[int, Any]], questions: dict[int, Any]) -> None:
        try:
            with jax.default_device(self._device):
                answers = work(questions)
        except Exception as error:
            answers = dict.fromkeys(questions, error)
        for seat in questions:
            self._answers[seat].put(answers[seat])
        questions.clear()

    def _advance_all(self, questions: dict[int, Any]) -> dict[int, Any]:
        stacks = jax.tree.leaves(self._light)
        for seat, (light, _) in questions.items():  # a review clears its tally
            for stack, leaf in zip(stacks, jax.tree.leaves(light), strict=True):
                stack[seat] = leaf
        ticks = min(ticks for _, ticks in questions.values())
        heavy, light = self._run(self._knobs, self.heavy, self._light, np.int32(ticks))
        self.heavy, self._light = heavy, jax.tree.map(np.array, light)
        return {seat: (_pick(self._light, seat), ticks) for seat in questions}

    def _play_all(self, questions: dict[int, Any]) -> dict[int, Any]:
        policy, clock, wanted, *rest = next(iter(questions.values()))
        idle = (policy, clock, np.zeros_like(wanted), *rest)
        every = _stack(questions.get(seat, idle) for seat in range(len(self._agents)))
        played = jax.device_get(self._play(*every))
        return {seat: _pick(played, seat) for seat in questions}

    def _live(self, seat: int) -> None:
        agent, error = self._agents[seat], None
        try:
            with jax.default_device(jax.devices("cpu")[0]):
                self._learn_in(seat, agent)
        except BaseException as raised:
            error = raised
        self._questions.put(("ended", seat, error))

    def _learn_in(self, seat: int, agent: Any) -> None:
        own = agent.collector
        seated = agent.collector = _Collector(own, self, seat, agent.position)
        if agent.eval_task is agent.task:
            agent._batched = _Task(**vars(own.task), ask=functools.partial(self.ask, "play", seat))
        try:
            agent.learn()
        finally:
            agent.collector, agent._batched, own.ticks = own, None, seated.ticks
            own.state, own.episodes = jax.device_put(
                jax.tree.map(np.array, (seated.state, seated.episodes))
            )


class _Collector(CompiledCollector):
    def __init__(self, own: CompiledCollector, group: _Group, seat: int, position: Any) -> None:
        vars(self).update(vars(own))
        self._group, self._seat, self._position = group, seat, position
        leaves, structure = jax.tree.flatten(group.heavy)
        slices = [_Slice(group, i, seat) for i in range(len(leaves))]
        self._heavy = jax.tree.unflatten(structure, slices)

    def advance(self, ticks: int) -> None:
        """Heads for the next review, which falls at the same step for every seed and where any
        planned run ends. The loop's own `ticks` come from timing one agent, waits and all."""
        ticks = min(self._position.review_at // self.design.envs - self.ticks, _LONGEST_CHUNK)
        _, light = _split((self.state, self.episodes))
        light, ticks = self._group.ask("advance", self._seat, light, ticks)
        self.accept(_join(self._heavy, light), ticks)


@dataclass(frozen=True)
class _Task(BatchedTask):
    ask: Any = field(compare=False)

    def player(self) -> Any:
        return self.ask


class _Slice:
    """One seed's part of an array on the device, fetched only when a checkpoint reads it."""

    def __init__(self, group: _Group, leaf: int, seat: int) -> None:
        self._group, self._leaf, self._seat = group, leaf, seat
        stack = jax.tree.leaves(group.heavy)[leaf]
        self.shape, self.dtype = stack.shape[1:], stack.dtype
        self.nbytes = stack.nbytes // len(stack)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        stack = jax.tree.leaves(self._group.heavy)[self._leaf]
        return np.array(jax.lax.dynamic_index_in_dim(stack, self._seat, keepdims=False), dtype)
