"""Random numbers that depend on the seed and the step alone, so that no state needs saving."""

import numpy as np

from qlearn.agent.compiling import inlined, pasted

ACTION, TABLE, START, OUTCOME = range(4)  # what a step draws
OTHER_KEY = 2**31  # added to a key, it gives unrelated numbers


@inlined
def bits(key: int, step: int, draw: int) -> np.uint64:
    """64 random bits, by SplitMix64's mixing."""
    counter = np.uint64(step * 4 + draw)
    z = counter * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key) * np.uint64(2**32 + 1)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def uniform(drawn: np.uint64) -> float:
    return float(np.int64(drawn >> np.uint64(11)) * 2.0**-53)


@inlined
def below(drawn: np.uint64, count: int) -> int:
    """A whole number from 0 to `count - 1`, from the low half of the bits."""
    return int((np.int64(drawn & np.uint64(0xFFFFFFFF)) * count) >> 32)


@pasted
def any_of(allowed: np.ndarray, length: int, drawn: np.uint64) -> int:
    """The index of a true entry. Counting, in place of branching, spares the processor guesses
    that it would get wrong."""
    count = 0
    for index in range(length):
        count += allowed[index]
    wanted, passed, chosen = below(drawn, count), 0, 0
    for index in range(length - 1):
        passed += allowed[index]
        chosen += passed <= wanted
    return chosen


@inlined
def in_proportion(weights: np.ndarray, share: float) -> int:
    """The index at which the weights' running sum passes this share of their total."""
    total = 0.0
    for index in range(len(weights)):
        total += weights[index]
    chosen, passed = 0, 0.0
    for index in range(len(weights)):
        if weights[index] > 0 and passed <= share * total:
            chosen = index
        passed += weights[index]
    return chosen
