"""The settings that a little random play decides, where the user gave none."""

from collections.abc import Collection
from typing import TypeVar

import numpy as np

from qlearn.agent.probes import coverage, marks, random_play
from qlearn.deep.network.inputs import Inputs
from qlearn.deep.settings import NetworkSettings
from qlearn.tasks.task import Task

LONGEST_HOLD = 64
CAREFUL_EPSILON = 0.3

SettingsT = TypeVar("SettingsT", bound=NetworkSettings)


def fill(settings: SettingsT, task: Task, rules: Collection[str]) -> SettingsT:
    settings = _with_coverage(settings, task, rules)
    return settings if "encoder" in rules else _with_centre(settings, task)


def _with_coverage(settings: SettingsT, task: Task, rules: Collection[str]) -> SettingsT:
    found = coverage.measure(task, settings, LONGEST_HOLD)
    if found is None:
        return settings
    if not found.repeats_help:
        settings = settings.filled(longest_hold=1)
    if found.is_hazardous and settings.epsilon is None:
        settings = settings.filled(epsilon_start=max(CAREFUL_EPSILON, settings.epsilon_end or 0))
    if found.counts_help and not {"target", "exploration"} & {*rules}:
        settings = settings.filled(exploration="novelty")
    may_choose = "encoder" not in rules and settings.frames is None and not settings.centre_on
    if found.one_hot and may_choose and Inputs.of(task.leaves, settings).images:
        settings = settings.filled(read_as="numbers")  # it is a state's number, not a picture
    return settings


def _with_centre(settings: SettingsT, task: Task) -> SettingsT:
    grid = next((i for i in Inputs.of(task.leaves, settings).images if i.is_grid), None)
    if not (grid and settings.centre_on is None and random_play.allowance(task, settings)):
        return settings
    # A compiled task's seeds advance together, and so must have one shape of network.
    steps = [] if task.compiled else random_play.play(task, settings, random_play.FEWEST_STEPS)
    if not steps:
        return settings
    before = grid.upright(np.concat([step.observation[grid.leaf] for step in steps]))
    after = grid.upright(np.concat([step.next_observation[grid.leaf] for step in steps]))
    mark = marks.find_mark(before, after, [step.action for step in steps])
    return settings.filled(centre_on=tuple(mark)) if mark else settings
