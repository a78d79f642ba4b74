"""Rewrite settings.md from the settings' own definitions."""

import dataclasses
import math
from pathlib import Path

from qlearn.agent.settings import Settings, describe_type
from qlearn.algorithms import ALGORITHMS

INTRODUCTION = """# Settings

Each is a keyword in Python and, with dashes, a flag. `help(qlearn.DQN)` lists one learner's.
Defaults depend on what a task is and does, never on its name. Large images are 48 pixels a side or
more.

<!-- Written by make_settings.py. -->
"""


def row(field: dataclasses.Field) -> str:
    low, high, takes = field.metadata["low"], field.metadata["high"], describe_type(field.type)
    if math.isfinite(low):
        takes += f", from {low:,}" + (f" to {high:,.0f}" if high < 2**40 else "")
    return f"| `{field.name}` | {field.metadata['about']} | {field.metadata['usual']} | {takes} |\n"


def title(kind: type[Settings]) -> str:
    """The learners that have these settings."""
    *others, last = (each.title for each in ALGORITHMS.values() if issubclass(each.settings, kind))
    return (
        "Every learner"
        if kind is Settings
        else " and ".join(filter(None, [", ".join(others), last]))
    )


def page() -> str:
    text = INTRODUCTION
    lineages = (reversed(each.settings.__mro__[:-1]) for each in ALGORITHMS.values())
    for kind in dict.fromkeys(kind for lineage in lineages for kind in lineage):
        own = [field for field in dataclasses.fields(kind) if field.name in kind.__annotations__]
        if own:
            text += f"\n## {title(kind)}\n\n"
            text += "| Setting | Meaning | Default | Takes |\n|---|---|---|---|\n"
            text += "".join(map(row, own))
    return text


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), encoding="utf-8")
