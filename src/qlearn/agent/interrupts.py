"""Ctrl-C and SIGTERM, held back until learning reaches a point where it can stop and save."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_received: list[int] = []


class Interrupted(KeyboardInterrupt):
    """Learning stopped at a signal. The agent is whole, and saved if it has a run folder."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


@contextmanager
def deferred() -> Iterator[None]:
    """Within this, a first signal only makes `check` raise. A second one stops at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def note(number: int, frame: Any) -> None:
        if _received:
            raise KeyboardInterrupt
        _received.append(number)

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
        check()
    finally:
        _received.clear()
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


def check() -> None:
    if _received:
        raise Interrupted(_received[0])
