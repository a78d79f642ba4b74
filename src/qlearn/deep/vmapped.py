"""Seeds of one compiled task that advance in one call, which is how a GPU is kept busy.

Each agent runs the ordinary loop, on the CPU. Their requests are gathered, and one `vmap` of the
function that would have answered each answers them all. Replay stays stacked on the device.
"""

import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import jax
import numpy as np

from qlearn.agent import interrupts
from qlearn.agent.agent import Agent
from qlearn.agent.training import driver
from qlearn.agent.training.loop import Advance
from qlearn.deep import runtime
from qlearn.deep.config import StaticConfig
from qlearn.deep.learner import NetworkLearner
from qlearn.deep.learning.rounds import State, without_replay
from qlearn.deep.network.policy import NetworkPolicy
from qlearn.deep.settings import NetworkSettings
from qlearn.deep.sources import compiled, rollouts
from qlearn.deep.sources.batched_task import BatchedTask
from qlearn.deep.sources.compiled import Chunk, Collector, CompiledSource, Report
from qlearn.deep.sources.rollouts import CompiledRollouts, Played, Request
from qlearn.errors import free_memory

NetworkAgent = Agent[NetworkSettings, NetworkPolicy, NetworkLearner]
Tree = TypeVar("Tree")
_MOST_SEEDS = 1024


def learn(agents: Iterable[NetworkAgent]) -> list[Exception | None]:
    """Finish the planned runs of agents that differ only in their seeds, and return what stopped
    each, if anything did. They are taken from `agents` only as memory has room for them."""
    errors: list[Exception | None] = []
    with interrupts.deferred(), jax.default_device(jax.devices("cpu")[0]):
        seeds = map(_Seed, agents)
        for first in seeds:
            waiting = some = [first, *itertools.islice(seeds, _room(first) - 1)]
            try:
                while waiting := [seed for seed in waiting if seed.request is not None]:
                    _Group([seed for seed in waiting if seed.is_level_with(waiting[0])]).learn()
            finally:
                for seed in some:
                    seed.stop()
            errors += [seed.error for seed in some]
    return errors


class _Seed:
    """One agent's loop, with its requests put as the arguments of compiled functions."""

    def __init__(self, agent: NetworkAgent) -> None:
        interrupts.check()
        self.agent, self.learner = agent, agent.learner
        source = agent.prepare().source
        assert isinstance(source, CompiledSource)
        self.source = source
        self.error: Exception | None = None
        self.request: Chunk | Request | None = None  # None once it has ended
        self.fetch_replay: Callable[[], None] = lambda: None
        self._requests = self._run()
        self.answer(None)

    def answer(self, reply: tuple[State, Collector, Report] | Played | None) -> None:
        try:
            self.request = next(self._requests) if reply is None else self._requests.send(reply)
        except StopIteration:
            self.request = None
        except Exception as error:
            self.request, self.error = None, error

    def stop(self) -> None:
        self._requests.close()

    def is_level_with(self, other: "_Seed") -> bool:
        """Whether their next rounds fall alike. A limit on episodes ends each seed's elsewhere."""
        ours, theirs = (
            (at.steps, at.evaluate_at, at.schedule_length, at.goal)
            for at in (self.agent.position, other.agent.position)
        )
        return self is other or (ours == theirs and not self.agent.settings.episodes)

    def _run(self) -> Generator[Chunk | Request, Any, None]:
        agent, folder, source = self.agent, self.agent.folder, self.source
        saver = driver.Saver((lambda: agent.save(folder.path)) if folder else None, lambda: 0)

        def save() -> None:
            self.fetch_replay()
            self.learner.require_finite()
            saver.save()

        loop, reply = agent.loop(), None
        with folder.held() if folder else nullcontext():
            try:
                while True:
                    request, reply = loop.send(reply), None
                    if isinstance(request, Advance):
                        if folder and saver.is_due:
                            save()
                        source.accept(*(yield source.chunk(request.steps)))
                        continue
                    player, what = request.rollouts, request[1:]
                    if isinstance(player, CompiledRollouts) and player.task == source.task:
                        played = []
                        for each in player.requests(*what):
                            played.append((yield each))
                        reply = player.evaluation(played, request.episodes, request.cap)
                    else:
                        reply = player.play(*what)
            except (StopIteration, GeneratorExit):
                loop.close()
                save()


class _Group:
    """A seed that has ended or fallen out of step rides along, since a smaller stack would have
    to be compiled for."""

    def __init__(self, seeds: list[_Seed]) -> None:
        self._seeds, self._device = seeds, runtime.device()
        self._run, self._play = _programs(seeds[0].learner.config, seeds[0].source.task)
        replays = _stack([seed.learner.state.replay for seed in seeds])
        self._replay = jax.device_put(replays, self._device)
        self._active = dict(enumerate(seeds))
        for seat, seed in self._active.items():
            seed.fetch_replay = functools.partial(self._fetch_replay, seat)

    def learn(self) -> None:
        try:
            while self._active:
                interrupts.check()
                # Evaluation comes first, so that all have reached the next chunk when it runs.
                if any(isinstance(seed.request, Request) for seed in self._active.values()):
                    self._evaluate()
                    continue
                leader = next((s for s in self._active.values() if s.request is not None), None)
                for seat, seed in list(self._active.items()):
                    if seed.request is None or not (leader and seed.is_level_with(leader)):
                        self._leave(seat)
                if leader:
                    self._advance(leader)
        finally:
            for seat in list(self._active):
                self._leave(seat)

    def _advance(self, leader: _Seed) -> None:
        riders = [self._active.get(seat, leader) for seat in range(len(self._seeds))]
        states, collectors, chunks = _stack(
            [(without_replay(s.learner.state), s.source.collector, s.request) for s in riders]
        )
        with jax.default_device(self._device):
            numbers = jax.device_get(leader.learner.hyperparameters)
            state, *rest = self._run(
                numbers, states._replace(replay=self._replay), collectors, chunks
            )
        self._replay = state.replay
        after = jax.tree.map(np.array, (without_replay(state), *rest))
        for seat, seed in self._active.items():
            state, collector, report = _pick(after, seat)
            seed.answer((state._replace(replay=seed.learner.state.replay), collector, report))

    def _evaluate(self) -> None:
        asked = {n: s.request for n, s in self._active.items() if isinstance(s.request, Request)}
        idle = next(iter(asked.values()))
        idle = idle._replace(wanted=np.zeros_like(idle.wanted))
        requests = _stack([asked.get(seat, idle) for seat in range(len(self._seeds))])
        with jax.default_device(self._device):
            played = jax.device_get(self._play(requests))
        for seat in asked:
            self._seeds[seat].answer(_pick(played, seat))

    def _fetch_replay(self, seat: int) -> None:
        learner = self._seeds[seat].learner
        replay = jax.tree.map(np.array, _pick(self._replay, seat))
        learner.state = learner.state._replace(replay=replay)

    def _leave(self, seat: int) -> None:
        self._fetch_replay(seat)
        self._active.pop(seat).fetch_replay = lambda: None


def _room(seed: _Seed) -> int:
    """How many such agents fit, allowing for the copies that stacking them makes."""
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(seed.learner.state))
    free = min(free_memory(), runtime.free_device_memory() or np.inf)
    return int(np.clip(free // (3 * size), 1, _MOST_SEEDS))


def _stack(trees: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.stack([np.asarray(leaf) for leaf in leaves]), *trees)


def _pick(stacked: Tree, seat: int) -> Tree:
    return jax.tree.map(lambda leaf: leaf[seat], stacked)


@functools.lru_cache(maxsize=8)
def _programs(
    config: StaticConfig, task: BatchedTask
) -> tuple[Callable[..., tuple[State, Collector, Report]], Callable[[Request], Played]]:
    run = jax.vmap(functools.partial(compiled.run, config, task), in_axes=(None, 0, 0, 0))
    play = jax.vmap(functools.partial(rollouts.play, task))
    return runtime.jit(run, donate=(1,), small=False), runtime.jit(play, small=False)
