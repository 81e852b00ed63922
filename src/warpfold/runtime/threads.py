"""Runs one launch on several threads. The caller is one of them."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Sequence
from queue import SimpleQueue
from typing import Any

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


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._tasks: SimpleQueue[_Task] = SimpleQueue()
        self._growing = threading.Lock()
        self._size = 0

    def offer(self, task: _Task, helpers: int) -> None:
        with self._growing:
            while self._size < helpers:
                threading.Thread(target=self._serve, name="warpfold", daemon=True).start()
                self._size += 1
        for _ in range(helpers):
            self._tasks.put(task)

    def _serve(self) -> None:
        while True:
            self._tasks.get().help()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)  # A child inherits no threads.


def run_shared(entry: Any, arguments: Sequence[Any], threads: int) -> None:
    task = _Task(entry, arguments)
    try:
        _pool.offer(task, threads - 1)
        task.work()
    finally:
        task.close()
