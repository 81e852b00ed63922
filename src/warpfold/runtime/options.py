"""Settings that hold for a block of code, or come from the environment."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from warpfold.plan.tuning import Tuning
from warpfold.runtime.cgroups import quota_in_cores

if TYPE_CHECKING:
    from warpfold.devices.base import Device

DEVICES = ("cpu", "sim", "cuda", "opencl", "wgpu")
TuningChoice = Tuning | Literal["auto"] | None


class Placement(NamedTuple):
    """Where and how work runs. None leaves a choice open."""

    device: str | Device | None = None
    warp_size: int | None = None
    tuning: TuningChoice = None

    def updated(
        self, device: str | Device | None, warp_size: int | None, tuning: TuningChoice = None
    ) -> Placement:
        if device is not None:
            _require_known(device, "device")
        lanes = self.warp_size if warp_size is None else operator.index(warp_size)
        return Placement(device or self.device, lanes, tuning or self.tuning)


_placement: ContextVar[Placement] = ContextVar("placement", default=Placement())  # noqa: B039
#: What `options` has set, whatever the environment says.
chosen_placement = _placement.get
# os.environ takes most of a microsecond to find that a variable is not set. Its dict does not.
ENVIRONMENT: Container[Any] = os.environ._data  # type: ignore[attr-defined]
DEVICE_KEY = os.environ.encodekey("WARPFOLD_DEVICE")
_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_schedule: ContextVar[int | None] = ContextVar("schedule", default=None)
#: The seed that an enclosing `options` block gives the simulator.
requested_schedule = _schedule.get


@contextmanager
def options(
    *,
    device: str | None = None,
    threads: int | None = None,
    warp_size: int | None = None,
    tuning: TuningChoice = None,
    schedule: int | None = None,
) -> Iterator[None]:
    """Settings for the calls in a `with` block, local to this thread or task.

    Args:
        device: "cpu", "sim", "cuda", "opencl" or "wgpu". By default, where the arrays live.
        threads: How many threads a call may use on the CPU. Results do not depend on it.
        warp_size: The lanes of a subgroup, on a GPU device that offers a choice.
        tuning: How reductions are laid out on a GPU device. "auto" times the choices for arrays
            that lie on the device, and keeps the fastest.
        schedule: A seed, from which the simulator draws the order and the pace of workgroups and
            subgroups. By default they run in rising order. Other devices ignore it.

    A setting left out comes from an enclosing block, or else from WARPFOLD_DEVICE and
    WARPFOLD_NUM_THREADS. By default every core that the process may run on is used, up to its
    container's CPU quota.

    Examples:
        >>> with wf.options(threads=1):
        ...     wf.sum(np.ones(4))
        np.float64(4.0)
    """
    if threads is not None and operator.index(threads) < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    if not isinstance(tuning, Tuning | None) and tuning != "auto":
        raise TypeError(f"tuning must be a wf.Tuning or 'auto', not {type(tuning).__name__}")
    seed = _schedule.get() if schedule is None else operator.index(schedule)
    if seed is not None and seed < 0:
        raise ValueError(f"schedule must be at least 0, not {schedule}")
    placement_token = _placement.set(_placement.get().updated(device, warp_size, tuning))
    threads_token = _threads.set(threads or _threads.get())
    schedule_token = _schedule.set(seed)
    try:
        yield
    finally:
        _schedule.reset(schedule_token)
        _threads.reset(threads_token)
        _placement.reset(placement_token)


def _require_known(device: str | Device, source: str) -> None:
    if device not in DEVICES and not hasattr(device, "traits"):
        raise ValueError(f"{source} is {device!r}, but the devices are: {', '.join(DEVICES)}")


def placement() -> Placement:
    chosen = _placement.get()
    if DEVICE_KEY in ENVIRONMENT and not chosen.device and (name := os.environ["WARPFOLD_DEVICE"]):
        _require_known(name, "WARPFOLD_DEVICE")
        return chosen._replace(device=name)
    return chosen


def requested_threads() -> int | None:
    """What an enclosing `options` block asks for."""
    return _threads.get()


def whole_number_from(variable: str, *, least: int) -> int | None:
    """None if the environment does not set it."""
    if not (text := os.environ.get(variable)):
        return None
    if not text.strip().isdecimal() or int(text) < least:
        raise ValueError(f"{variable} must be an integer of at least {least}, not {text!r}")
    return int(text)


def thread_count() -> int:
    return _threads.get() or whole_number_from("WARPFOLD_NUM_THREADS", least=1) or core_count()


def core_count() -> int:
    """Those that this thread may run on, as far as its container pays for them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, quota_in_cores() or sys.maxsize)
