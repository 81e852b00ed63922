"""Finds the fastest `Tuning` for a call by timing it, and keeps the answer on disk."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from warpfold.devices.base import Device
from warpfold.plan.grid.launch import GridLaunch
from warpfold.plan.plans import Plan
from warpfold.plan.tuning import Tuning
from warpfold.runtime import disk_cache

# Each trial compiles kernels, in about a third of a second.
_MOST_TRIALS = 24
_ROUNDS, _CALLS = 3, 4
# A smaller gain may be noise.
_LEAST_GAIN = 1.02

#: Makes the call with a tuning. It raises ValueError if the tuning does not suit the call.
Call = Callable[[Tuning], object]


def fastest(device: Device, name: str, usual: Plan[GridLaunch], call: Call) -> Tuning:
    """The best tuning found. `name` says what the call computes, and `usual` is its own plan."""
    reducing = [launch for launch in usual.launches if launch.nest.stages]
    if not reducing:
        return Tuning()
    start = _tuning_of(max(reducing, key=lambda launch: launch.nest.m * launch.nest.k))
    key = hashlib.sha256(f"tuning {device.description} {start} {name}".encode()).hexdigest()
    if (stored := disk_cache.read(key)) is not None:
        return Tuning(**json.loads(stored))
    best = _hill_climb(start, lambda tuning: _seconds(device, call, tuning))
    disk_cache.write(key, json.dumps(dataclasses.asdict(best)).encode())
    return best


def _tuning_of(launch: GridLaunch) -> Tuning:
    tile = launch.kernel.tile
    return Tuning(
        m_cluster=tile.m_cluster,
        k_cluster=tile.k_cluster,
        m_slice=tile.m_slice,
        k_slice=tile.k_slice,
        k_groups=launch.chunks if launch.chunks > 1 else None,
    )


def _hill_climb(start: Tuning, seconds_with: Callable[[Tuning], float]) -> Tuning:
    """Moves to a faster neighbour for as long as there is one."""
    best, least = Tuning(), seconds_with(Tuning())
    tried, waiting = {start}, list(_neighbours(start))
    while waiting and len(tried) <= _MOST_TRIALS:
        if (tuning := waiting.pop(0)) not in tried:
            tried.add(tuning)
            if (seconds := seconds_with(tuning)) * _LEAST_GAIN < least:
                best, least, waiting = tuning, seconds, list(_neighbours(tuning))
    return best


def _neighbours(tuning: Tuning) -> Iterator[Tuning]:
    """One field is doubled or halved, or threads move between the two axes."""
    names = ("k_groups", "m_cluster", "k_cluster", "k_slice", "m_slice")
    moves = [{name: factor} for name in names if getattr(tuning, name) for factor in (2, 1 / 2)]
    moves += [{"m_cluster": factor, "k_cluster": 1 / factor} for factor in (2, 1 / 2)]
    for move in moves:
        changed = {name: int(getattr(tuning, name) * factor) for name, factor in move.items()}
        with contextlib.suppress(ValueError):
            yield dataclasses.replace(tuning, **changed)  # type: ignore[arg-type]


def _seconds(device: Device, call: Call, tuning: Tuning) -> float:
    def elapsed(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call(tuning)
        device.download(device.allocate(1), np.empty(1, np.uint8))  # Waits for the kernels.
        return time.perf_counter() - start

    try:
        elapsed(1)
    except ValueError:
        return math.inf
    return min(elapsed(_CALLS) for _ in range(_ROUNDS))
