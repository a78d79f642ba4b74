"""Keeping passwords, tokens and keys out of all that qlearn writes."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping

import numpy as np

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"passw|passphrase|passcode|secret|credential|authoriz|apikey|accesskey|privatekey|cookie"
    r"|(token|key|key id|session id)( \d+)?$|\b(auth|bearer|creds|dsn|jwt|pass|pin|pwd?|sig)\b"
    r"|\b(signature|webhook|(api|access|auth|private|ssh) (key|token)s?)\b"
)
# The other sense of "key" and "token": a name in a table, or a piece of text.
_PLAIN_NAME = re.compile(
    r"\b(action|column|goal|image|index|info|mask|obs|observation|reward|sort|state) key$"
    r"|\b(bos|eos|pad|start|end|stop|unk) token$|\b(mon|don|tur|hoc|hot)key$"
)
_IN_TEXT = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"://([^/\s]{1,500})@",
        r"://[^/\s:@]{0,200}:(?!\d+/)([^\s@]{1,500})@",  # a password with a slash in it
        r"\b(?:Bearer|Basic) ([\w.~+/=-]*[\d=_-][\w.~+/=-]*)",
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----.*)",
        r"(?<![\w-])((?:[sr]k[-_]|gh[opsu]_|github_pat_|glpat-|xox[a-z]-|hf_|AKIA|AIza|eyJ)"
        r"(?=[\w.-]*[A-Z\d])[\w.-]{16,})",
    )
]
_URL = re.compile(r"://\S+")
_RANDOM_WORD = re.compile(r"(?<![^\W_])(?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z\d]{20,}")
_NAMED_VALUE = re.compile(
    r"""(?<![\w-])(?=([\w-]{2,40})(?:["']\s*:\s*|\s*=\s*)("[^"]*"|'[^']*'|[^\s&;,)"']+))"""
)

_known: set[str] = set()  # the secrets of the tasks that this process has opened


def remember(name: str, value: object) -> bool:
    """Whether an argument holds a secret. From now on, `redact` hides any that it holds."""
    found = set(_secrets(value, _is_secret_name(name), depth=0))
    _known.update(secret for secret in found if len(secret) >= 4)  # shorter would match by accident
    return bool(found)


def redact(text: str) -> str:
    """The text without any secret that is known, or that can be recognised."""
    for secret in sorted({*_known, *_in_text(text)}, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return text


def _is_secret_name(name: object) -> bool:
    if not isinstance(name, str) or len(name) > 60:
        return False
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()
    return bool(_SECRET_NAME.search(words)) and not _PLAIN_NAME.search(words)


def _in_text(text: str) -> Iterator[str]:
    for pattern in _IN_TEXT:
        yield from pattern.findall(text)
    for url in _URL.findall(text):
        yield from _RANDOM_WORD.findall(url)
    for name, value in _NAMED_VALUE.findall(text):
        value = value.strip("\"'")
        is_plain = re.fullmatch(r"|\*+|\.+|True|False|None|true|false|VALUE|[-\d.]{1,3}", value)
        if _is_secret_name(name) and not is_plain:
            yield value


def _secrets(value: object, named_secret: bool, depth: int) -> Iterator[str]:
    if isinstance(value, str | bytes | os.PathLike):
        text = os.fsdecode(value)
        yield from [text] if named_secret and text else _in_text(text)
    elif isinstance(value, int | np.integer):
        if named_secret and abs(int(value)) >= 1000:  # a PIN, and not a count or a flag
            yield str(value)
    elif depth > 20:
        return
    elif isinstance(value, Mapping):
        for key, item in itertools.islice(value.items(), 20_000):
            yield from _secrets(key, False, depth + 1)
            yield from _secrets(item, named_secret or _is_secret_name(key), depth + 1)
    elif isinstance(value, np.ndarray) and value.dtype.kind == "U":
        yield from _secrets(value.ravel().tolist(), named_secret, depth + 1)
    elif isinstance(value, list | tuple | set | frozenset):
        # A name may stand before its value, as in a header or on a command line.
        before = None
        for item in itertools.islice(value, 20_000):
            pair = len(value) == 2 or (isinstance(before, str) and before.startswith("-"))
            yield from _secrets(item, named_secret or (pair and _is_secret_name(before)), depth + 1)
            before = item
