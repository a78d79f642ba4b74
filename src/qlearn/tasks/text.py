"""Text as a fixed vector of numbers, by feature hashing (Weinberger et al., 2009)."""

import functools
import hashlib
import re

import numpy as np

WIDTH = 256


@functools.lru_cache(maxsize=4096)
def encode(text: str) -> np.ndarray:
    """Ones at the hashes of each token, and of each token with its position.

    Tokens are words and punctuation marks. A single word is also read letter by letter, as a code
    such as "B7" should be. Saved networks depend on these exact numbers.
    """
    tokens = re.findall(r"\w+|[^\w\s]", text)
    if len(tokens) == 1:
        tokens += list(tokens[0])
    vector = np.zeros(WIDTH, np.float32)
    half = WIDTH // 2
    for position, token in enumerate(tokens):
        vector[_hash(token.lower()) % half] = 1
        vector[half + _hash(f"{position} {token}") % half] = 1
    vector.flags.writeable = False
    return vector


def as_numbers(given: object) -> np.ndarray:
    """The vector of one string, or a row for each of several. Vectors pass as they are."""
    if isinstance(given, str):
        return encode(given)
    if isinstance(given, np.ndarray) and given.dtype.kind == "f":
        return given
    if isinstance(given, list | tuple | np.ndarray) and all(isinstance(t, str) for t in given):
        return np.array([encode(each) for each in given], np.float32).reshape(-1, WIDTH)
    raise TypeError


def _hash(token: str) -> int:
    digest = hashlib.blake2b(token.encode(errors="replace"), digest_size=4).digest()
    return int.from_bytes(digest, "little")
