"""Command lines for a user to paste into this system's shell."""

import re
import shlex
import sys
from collections.abc import Iterable


def flag(name: str, value: str) -> list[str]:
    """The words that give a keyword its value."""
    option = "--" + name.replace("_", "-")
    # On its own, argparse would take -1e-05 for another flag.
    return [f"{option}={value}"] if value.startswith("-") else [option, value]


def join(words: Iterable[str]) -> str:
    return " ".join(map(_for_windows if sys.platform == "win32" else shlex.quote, words))


def _for_windows(word: str) -> str:
    """`subprocess.list2cmdline` would leave bare the brackets and signs that shells act on."""
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    escaped = re.sub(r'(\\*)"', r'\1\1\\"', word)
    return '"' + re.sub(r"(\\+)$", r"\1\1", escaped) + '"'
