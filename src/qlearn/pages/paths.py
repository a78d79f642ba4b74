"""Keeping the layout of a user's disk out of what they may pass on."""

import os
import re

_ROOT = r"(?:[A-Za-z]:[\\/]+|\\\\|/)"
_QUOTED = re.compile(rf"""(["']){_ROOT}(?:(?!\1)[^\n])*[\\/](?=[^\\/\n]*\1)""")
_BARE = re.compile(rf"""(?<![\w:/.~<)\]]){_ROOT}(?:[^\s\\/"',;]+[\\/]+)+""")


def without_folders(text: str) -> str:
    """The text, with each absolute path in it shortened to its last part."""
    return _BARE.sub("", _QUOTED.sub(r"\1", text))


def relative(path: str | os.PathLike[str]) -> str:
    """From the working directory, if it lies within."""
    return os.fspath(path).removeprefix(os.path.join(os.getcwd(), ""))
