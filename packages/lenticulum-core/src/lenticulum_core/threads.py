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


class _Abandoned(BaseException):
    """Ends a job whose result nobody wants any more."""


class _Helper(threading.Thread):
    """A thread that waits for jobs. Starting one for each would cost more than a small solve."""

    def __init__(self) -> None:
        super().__init__(name="lenticulum", daemon=True)
        self.jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.abandoned = False
        self.start()

    def run(self) -> None:
        while True:
            job, replies, done = self.jobs.get()
            try:
                replies.append((job(), None))
            except BaseException as error:
                replies.append((None, error))
            del job, replies  # or their arrays would live until the next job
            done.release()


_idle: list[_Helper] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # threads do not survive a fork


def checkpoint() -> None:
    """Where long work may be stopped. On the main thread, Python raises any pending Ctrl-C here."""
    thread = threading.current_thread()
    if isinstance(thread, _Helper) and thread.abandoned:
        raise _Abandoned


def together(here: Callable[[], First], there: Callable[[], Second]) -> tuple[First, Second]:
    """The results of two jobs that run at once.

    If this thread is interrupted or its job fails, the other job ends at its next checkpoint.
    """
    try:
        helper = _idle.pop()
    except IndexError:
        helper = _Helper()
    replies: list[Any] = []
    done = threading.Lock()
    done.acquire()
    helper.jobs.put((there, replies, done))
    try:
        first = here()
        done.acquire()
    except BaseException:
        helper.abandoned = True
        if not replies:
            done.acquire()
        helper.abandoned = False
        _idle.append(helper)
        raise
    _idle.append(helper)
    second, error = replies[0]
    if error is not None:
        raise error
    return first, second


def in_pieces(work: Callable[[slice], None], count: int, item_size: int) -> None:
    """Call ``work`` on runs of ``count`` items that stay in cache, on two threads if many."""
    length = max(1, _PIECE // item_size)

    def every_other(first: int) -> None:
        for start in range(first, count, 2 * length):
            checkpoint()
            work(slice(start, start + length))

    if count > length:
        together(lambda: every_other(0), lambda: every_other(length))
    else:
        work(slice(None))
