"""Rewrite settings.md from the settings' own definitions."""

import dataclasses
import math
from pathlib import Path

from qlearn.agent.settings import Settings, describe_type
from qlearn.learners import SETTINGS

INTRODUCTION = """# Settings

Each is a keyword in Python and, with dashes, a flag. Defaults depend on the kind of task (table,
vector, image, memory), never on its name. Large images are 48 pixels a side or more.

<!-- Written by make_settings.py. -->
"""
SECTIONS = {
    "Every learner": Settings,
    "TabularQ": SETTINGS["q"],
    "DQN and DRQN": SETTINGS["dqn"],
    "DRQN only": SETTINGS["drqn"],
}


def row(field: dataclasses.Field) -> str:
    low, high, takes = field.metadata["low"], field.metadata["high"], describe_type(field.type)
    if math.isfinite(low):
        takes += f", from {low:,}" + (f" to {high:,}" if high < 2**40 else "")
    return f"| `{field.name}` | {field.metadata['about']} | {field.metadata['usual']} | {takes} |\n"


def page() -> str:
    text = INTRODUCTION
    for title, kind in SECTIONS.items():
        own = [field for field in dataclasses.fields(kind) if field.name in kind.__annotations__]
        text += f"\n## {title}\n\n| Setting | Meaning | Default | Takes |\n|---|---|---|---|\n"
        text += "".join(map(row, own))
    return text


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), encoding="utf-8")
