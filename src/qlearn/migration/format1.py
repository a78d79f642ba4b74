"""Format 1's description, position and best score. The other files here convert its arrays."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qlearn.agent import rules as own_rules
from qlearn.agent.arrays import Arrays, Lazy, prefixed, reading
from qlearn.agent.runs import saving
from qlearn.agent.runs.run import DESCRIPTION, Contents, Stored
from qlearn.agent.settings import Settings
from qlearn.tasks.description import TaskDescription
from qlearn.tasks.task import Task

_POSITION_NAMES = {"span": "schedule_length", "review_at": "evaluate_at"}


def to_present_format(
    stored: Stored, kind: type[Settings], tabular: bool, rules: own_rules.Rules, path: Path
) -> Contents:
    with reading(path / DESCRIPTION):
        if stored.description["format"] != 1:
            return stored.contents()
        encoder = stored.description.get("encoder")
        saved = dataclasses.replace(
            stored,
            description=stored.description | {"rules": {"encoder": encoder} if encoder else {}},
            position={_POSITION_NAMES.get(k, k): v for k, v in stored.position.items()},
        ).contents()
        task = Task(TaskDescription.from_json(saved.description.task))
        settings: Any = kind.restored(saved.description.settings)
    own_rules.require_named(rules, saved.description.rules)
    # A save that was killed may leave this description beside a checkpoint of the present format.
    if "schedule_length" in stored.position:
        return saved
    old, steps = saved.checkpoint, saved.position.steps
    with reading(path):
        if tabular:
            from qlearn.migration import table

            policy = table.policy(saved.policy)
            parts = old and table.checkpoint(old, saved.position)
        else:
            from qlearn.deep.network.spec import NetworkSpec, OwnEncoder
            from qlearn.migration import checkpoint, network
            from qlearn.recipe import inputs

            own = OwnEncoder(rules["encoder"]) if encoder else None
            spec = NetworkSpec.of(task, inputs.read(task, settings, bool(own)), settings, own)
            policy = network.policy(saved.policy, spec, steps)
            parts = old and checkpoint.checkpoint(old, settings, spec, saved.position)
        return dataclasses.replace(saved, policy=policy, checkpoint=old and _whole(old, parts))


def _whole(old: Arrays, parts: Arrays | None) -> Arrays:
    """The learner's and the source's arrays, with the evaluator's."""
    small: dict[str, np.ndarray] = {}
    if "keeper" in old:
        episodes, mean, variance, _, _, episode_length = old["keeper"]
        small |= prefixed(saving.EVALUATOR, _evaluator([episodes, mean, variance], episode_length))
    holders: list[Mapping[str, np.ndarray]] = [small, parts or {}]
    return Lazy({name: partial(each.__getitem__, name) for each in holders for name in each})


def _evaluator(score: list[float], episode_length: float) -> Arrays:
    return {
        "score": np.array(score),
        "episode_length": np.array(episode_length),
        "random_score": np.empty(0),
        "starts": np.empty(0),
        "repeats": np.array(False),
        "has_best": np.array(score[0] > 0),
    }
