"""Runs of earlier formats, turned into the present one as they are opened."""

import dataclasses
from pathlib import Path

import qlearn
from qlearn.agent.arrays import reading
from qlearn.agent.rules import Rules
from qlearn.agent.runs.run import Contents, Stored
from qlearn.agent.settings import Settings
from qlearn.migration import format1, format2


def to_present_format(
    stored: Stored, kind: type[Settings], tabular: bool, rules: Rules, path: Path
) -> Contents:
    saved = format1.to_present_format(stored, kind, tabular, rules, path)
    with reading(path):
        # Each version describes a task in its own way. Its fingerprint would pass for a changed
        # task's, whose replay and counts are dropped.
        if saved.description.versions.get("qlearn") != qlearn.__version__:
            saved.description.fingerprint = None
        checkpoint = saved.checkpoint and format2.converted(saved.checkpoint)
        return dataclasses.replace(
            saved, policy=format2.converted(saved.policy), checkpoint=checkpoint
        )
