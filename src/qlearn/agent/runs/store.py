"""Saving an agent: what it amounts to at present, and the folders that it has written."""

import dataclasses
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Protocol

import numpy as np

from qlearn.agent import rules as own_rules
from qlearn.agent.parts import Policy
from qlearn.agent.recipe import Recipe
from qlearn.agent.runs import saving
from qlearn.agent.runs.run import Contents, RunDescription, RunFolder
from qlearn.agent.training.trainer import Trained, Trainer

_LIBRARIES = ("qlearn", "gymnasium", "numpy", "numba", "jax", "equinox", "optax", "ale_py")


class Saved(Trained, Protocol):
    """What a store reads of its agent."""

    algo: ClassVar[str]
    given: dict[str, object]
    rule_options: own_rules.Options
    snapshots: dict[int, np.ndarray]

    @property
    def recipe(self) -> Recipe: ...

    @property
    def policy(self) -> Policy: ...


class Store:
    def __init__(self, agent: Saved, trainer: Trainer, read_from: RunFolder | None) -> None:
        self._agent, self._trainer = agent, trainer
        self.checkpoints: RunFolder | None = None  # where learning saves as it goes
        self._folders: dict[Path, RunFolder] = {read_from.path: read_from} if read_from else {}

    def folder_at(self, path: str | os.PathLike[str]) -> RunFolder:
        """Always the same object, since it remembers what this agent last found there."""
        folder = RunFolder(path)
        return self._folders.setdefault(folder.path, folder)

    def save(self, path: str | os.PathLike[str]) -> None:
        tasks = self._agent.task, self._agent.eval_task
        has_model = any(task.description.model is not None for task in tasks)
        if has_model and not self._trainer.is_running:  # a run describes its model
            self._trainer.follow_changes()
        self.folder_at(path).write(self.contents())

    @contextmanager
    def checkpointing(self) -> Iterator[Callable[[], None] | None]:
        """Keeps other writers out, and yields a function that saves; None with no folder."""
        if (folder := self.checkpoints) is None:
            yield None
            return
        with folder.held():
            yield lambda: folder.write(self.contents())

    def contents(self) -> Contents:
        agent, trainer = self._agent, self._trainer
        trainer.require_sound()
        description, checkpoint = _describe(agent), None
        if trainer.training:
            trainer.training.learner.require_finite()
            checkpoint = saving.checkpoint(trainer.training)
            description.fingerprint = saving.fingerprint(agent.task, agent.eval_task)
        elif trainer.loaded:
            checkpoint = trainer.loaded.checkpoint
            description.fingerprint = trainer.loaded.description.fingerprint
        policy = agent.policy.arrays()
        return Contents(
            description, agent.position, agent.metrics, agent.snapshots, policy, checkpoint
        )


def _describe(agent: Saved) -> RunDescription:
    task, second = agent.task, agent.eval_task
    return RunDescription(
        algo=agent.algo,
        task=task.description.to_json(),
        eval_task=None if second is task else second.description.to_json(),
        settings=dataclasses.asdict(agent.settings),
        given=list(agent.given),
        recipe={row.setting: [row.origin, row.reason] for row in agent.recipe},
        rules=dict(agent.recorded_rules),
        rule_options=agent.rule_options,
        versions={n: sys.modules[n].__version__ for n in _LIBRARIES if n in sys.modules},
    )
