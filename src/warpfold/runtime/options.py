"""Settings that hold for a block of code, or come from the environment."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_DEVICES = ("cpu", "sim")

_device: ContextVar[str | None] = ContextVar("device", default=None)
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def options(*, device: str | None = None, threads: int | None = None) -> Iterator[None]:
    """Settings for the calls in a `with` block, local to this thread or task.

    Args:
        device: Where work runs: "cpu" for reductions, or "sim" for a `@gpu.kernel`.
        threads: How many threads a call may use. Results do not depend on it.

    A setting left out comes from an enclosing block, or else from WARPFOLD_DEVICE and
    WARPFOLD_NUM_THREADS. By default every core that the process may run on is used.
    """
    if device is not None:
        _require_known(device, "device")
    if threads is not None and operator.index(threads) < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    device_token = _device.set(device or _device.get())
    threads_token = _threads.set(threads or _threads.get())
    try:
        yield
    finally:
        _threads.reset(threads_token)
        _device.reset(device_token)


def _require_known(name: str, source: str) -> None:
    if name not in _DEVICES:
        raise ValueError(f"{source} is {name!r}, but the devices are: {', '.join(_DEVICES)}")


def require_device(able: str, work: str, given: str | None = None) -> None:
    """A device that was asked for and cannot do the work is an error, never a move to another."""
    name = given or _device.get() or os.environ.get("WARPFOLD_DEVICE") or able
    if name != able:
        _require_known(name, "device" if given else "WARPFOLD_DEVICE")
        raise ValueError(f"the device {name!r} cannot run {work}; {able!r} can")


def thread_count() -> int:
    if chosen := _threads.get():
        return chosen
    if text := os.environ.get("WARPFOLD_NUM_THREADS"):
        if not text.strip().isdecimal() or int(text) < 1:
            raise ValueError(f"WARPFOLD_NUM_THREADS must be a positive integer, not {text!r}")
        return int(text)
    return core_count()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
