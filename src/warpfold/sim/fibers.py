"""Functions that can pause at any depth. Each has a Python thread, and only one runs at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable

import numpy as np

from warpfold.subnormals import with_subnormals


class _Cancelled(BaseException):
    pass


class Fiber:
    def __init__(self, function: Callable[[], object]) -> None:
        self._thread = threading.Thread(target=self._main, args=(function,), daemon=True)
        self._resumed, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        self._error: BaseException | None = None
        self._is_cancelled = self.is_finished = False

    def _main(self, function: Callable[[], object]) -> None:
        try:
            self._resumed.acquire()
            # Both belong to the thread.
            with with_subnormals(), np.errstate(all="ignore"):
                function()
        except BaseException as error:
            self._error = error
        self.is_finished = True
        self._paused.release()

    def resume(self) -> None:
        """Run it until it pauses or ends, and raise what it raises."""
        if self._thread.ident is None:
            self._thread.start()
        self._resumed.release()
        self._paused.acquire()
        if self._error:
            raise self._error

    def cancel(self) -> None:
        """Unwind it, whether it is paused or, after an interrupt, still running."""
        self._is_cancelled = True
        self._resumed.release()
        if self._thread.is_alive():
            self._thread.join()

    # These two are for the function itself to call.

    def pause(self) -> None:
        self._paused.release()
        self._resumed.acquire()
        self.stop_if_cancelled()

    def stop_if_cancelled(self) -> None:
        if self._is_cancelled:
            raise _Cancelled
