"""Command lines for a user to paste into this system's shell."""

import re
import shlex
import sys
from collections.abc import Iterable, Mapping

# A flag's word; True for one that takes none; a dict for one that is repeated with KEY=VALUE.
Flags = Mapping[str, str | bool | Mapping[str, str] | None]


def command(name: str, subject: str, flags: Flags) -> str:
    words = ["qlearn", name, f"./{subject}" if subject.startswith("-") else subject]
    for keyword, value in flags.items():
        flag = "--" + keyword.replace("_", "-")
        if isinstance(value, Mapping):
            words += [word for key in value for word in (flag, f"{key}={value[key]}")]
        elif isinstance(value, str):
            # On its own, argparse would take -1e-05 for another flag.
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
        elif value:
            words.append(flag)
    return join(words)


def join(words: Iterable[str]) -> str:
    return " ".join(map(_for_windows if sys.platform == "win32" else shlex.quote, words))


def _for_windows(word: str) -> str:
    """`subprocess.list2cmdline` would leave bare the brackets and signs that shells act on."""
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    escaped = re.sub(r'(\\*)"', r'\1\1\\"', word)
    return '"' + re.sub(r"(\\+)$", r"\1\1", escaped) + '"'
