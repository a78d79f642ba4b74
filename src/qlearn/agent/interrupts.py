"""Ctrl-C and SIGTERM, held back until learning reaches a point where it can stop and save."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# `timeout` and process managers pass one request on twice: to the process, and to its group.
_ECHO_SECONDS = 0.5
_received: list[int] = []


class Interrupted(KeyboardInterrupt):
    """Learning stopped at a signal. The agent is whole, and saved if it has a run folder."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


@contextmanager
def deferred() -> Iterator[None]:
    """Within this, a first signal only makes `check` raise. A later one stops at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    first = 0.0

    def note(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if not _received:
            first = time.monotonic()
            _received.append(number)
        elif time.monotonic() - first > _ECHO_SECONDS:
            raise KeyboardInterrupt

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
