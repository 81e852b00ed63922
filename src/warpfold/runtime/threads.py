"""Runs one launch on several threads, and keeps the main thread ready for Ctrl-C."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

# Far past any item count, and far from overflowing when threads advance it further.
_STOP = 1 << 62


class _Task:
    """A launch in progress. A helper that wakes too late to be of use is never waited for."""

    def __init__(self, entry: Any, arguments: Sequence[Any]) -> None:
        self._next_item = ctypes.c_int64()
        self._call: tuple[Any, Sequence[Any]] | None = (entry, arguments)
        self._busy: list[threading.Lock] = []

    def work(self) -> None:
        # The entry point returns every few milliseconds, which lets Python notice Ctrl-C.
        while (call := self._call) and call[0](ctypes.byref(self._next_item), *call[1]):
            pass

    def help(self) -> None:
        busy = threading.Lock()
        with busy:
            self._busy.append(busy)
            self.work()

    def close(self) -> None:
        """Hand out no more items, let go of the arrays, and wait for the items in progress."""
        self._next_item.value = _STOP
        self._call = None
        for busy in self._busy:
            with busy:
                pass


def _started(target: Callable[[], None], *, is_daemon: bool) -> threading.Thread | None:
    """None if the system has no thread to give."""
    if sys.is_finalizing():
        return None  # It would never run.
    thread = threading.Thread(target=target, name="warpfold", daemon=is_daemon)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._tasks: SimpleQueue[_Task] = SimpleQueue()
        self._growing = threading.Lock()
        self._size = 0

    def offer(self, task: _Task, helpers: int) -> None:
        with self._growing:
            while self._size < helpers and _started(self._serve, is_daemon=True):
                self._size += 1
        for _ in range(min(helpers, self._size)):
            self._tasks.put(task)

    def _serve(self) -> None:
        while True:
            self._tasks.get().help()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)  # A child inherits no threads.


def run_shared(entry: Any, arguments: Sequence[Any], threads: int) -> None:
    """The caller is one of the threads."""
    task = _Task(entry, arguments)
    try:
        _pool.offer(task, threads - 1)
        task.work()
        task.close()
    except BaseException:
        task.close()  # Perhaps again: the caller may unmap an array that a helper still reads.
        raise


def interruptibly(work: Callable[[], T]) -> T:
    """For work that Ctrl-C could not stop, or would leave half done.

    Only the main thread is interrupted, so that one waits while another does the work. After
    Ctrl-C the work goes on, and Python's exit waits for it.
    """
    outcome: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def serve() -> None:
        try:
            outcome.put((work(), None))
        except BaseException as error:
            outcome.put((None, error))

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or not (worker := _started(serve, is_daemon=False)):
        return work()
    # Python takes a thread for dead once its `join` is interrupted, so the long wait is this one.
    result, failure = outcome.get()
    worker.join()
    if failure is not None:
        raise failure
    return result  # type: ignore[no-any-return]
