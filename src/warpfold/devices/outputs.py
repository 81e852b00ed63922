"""Fills an `out=` argument, wherever it lies."""

from __future__ import annotations

from typing import Any

from warpfold.graph.foreign import as_resident


def store(out: Any, result: Any) -> Any:
    """Copy a result into `out` with a cast, and return `out`. Both are on the host, or neither."""
    residents = [x for x in map(as_resident, (out, result)) if x]
    if residents:
        from warpfold.devices.cuda import device_for

        device_for(residents).assign(residents[0], result)
    else:
        out[...] = result
    return out
