"""A second thread for work that releases the GIL."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

First = TypeVar("First")
Second = TypeVar("Second")

_PIECE = 100_000  # numbers


class _Helper:
    """A thread that waits for jobs. Starting one for each would cost more than a small solve."""

    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="lenticulum", daemon=True).start()

    def _serve(self) -> None:
        while True:
            job, replies = self.jobs.get()
            try:
                replies.put((job(), None))
            except BaseException as error:
                replies.put((None, error))
            del job, replies  # or their arrays would live until the next job


_idle: list[_Helper] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # threads do not survive a fork


def together(here: Callable[[], First], there: Callable[[], Second]) -> tuple[First, Second]:
    """The results of two jobs that run at once."""
    try:
        helper = _idle.pop()
    except IndexError:
        helper = _Helper()
    replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
    helper.jobs.put((there, replies))
    try:
        first = here()
    finally:
        second, error = replies.get()
        _idle.append(helper)
    if error is not None:
        raise error
    return first, second


def in_pieces(work: Callable[[slice], None], count: int, item_size: int) -> None:
    """Call ``work`` on runs of ``count`` items that stay in cache, on two threads if many."""
    length = max(1, _PIECE // item_size)
    pieces = [slice(start, start + length) for start in range(0, count, length)]
    if len(pieces) > 1:
        together(lambda: list(map(work, pieces[::2])), lambda: list(map(work, pieces[1::2])))
    else:
        work(slice(None))
