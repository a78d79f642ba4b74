"""Text as a fixed vector of numbers, by feature hashing (Weinberger et al., 2009)."""

import functools
import hashlib
import re

import numpy as np

WORDS, LETTERS, DIGEST = 256, 124, 4  # the numbers in each section of the vector
WIDTH = WORDS + LETTERS + DIGEST
HIGHEST = 2**16


@functools.lru_cache(maxsize=4096)
def encode(text: str) -> np.ndarray:
    """Whole numbers that differ for different texts. Saved runs depend on exactly these.

    First come ones at the hashes of each word or punctuation mark, alone and with its position.
    Then each character is counted at the hash of it and its position, as suits a board or a code.
    Last comes a 64-bit digest of the whole, which tells apart texts whose other hashes collide.
    """
    tokens = re.findall(r"\w+|[^\w\s]", text)
    if len(tokens) == 1:
        tokens += list(tokens[0])
    vector = np.zeros(WIDTH, np.float32)
    half = WORDS // 2
    for position, token in enumerate(tokens):
        vector[_hash(token.lower()) % half] = 1
        vector[half + _hash(f"{position} {token}") % half] = 1
    for position, letter in enumerate(text[:HIGHEST]):
        vector[WORDS + _hash(f"{position} {letter}") % LETTERS] += 1
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=2 * DIGEST).digest()
    vector[-DIGEST:] = np.frombuffer(digest, "<u2")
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
