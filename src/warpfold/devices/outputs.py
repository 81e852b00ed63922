"""Puts a result where it is wanted: in an `out=` argument, wherever that lies, or on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.arrays.device_array import DeviceArray
from warpfold.arrays.libraries import lazy_library_of, library_of
from warpfold.arrays.resident import as_resident
from warpfold.graph.dtypes import Array


def store(out: Any, result: Any) -> Any:
    """Copy a result into `out` with a cast, and return `out`. Both are on the host, or neither."""
    if lazy := lazy_library_of(result):
        raise TypeError(f"out cannot take a {lazy.name} result, which is lazy: use the result")
    if library := library_of(out):
        library.assign(out, result)
        return out
    residents = [x for x in map(as_resident, (out, result)) if x]
    if residents:
        from warpfold.devices.registry import device_of

        device_of(residents).assign(residents[0], result)
    else:
        out[...] = result
    return out


def on_host(result: Any) -> Array:
    """A copy of a result that a kernel left on a device, which is dense in some order."""
    if type(result) is DeviceArray:
        return np.asarray(result)
    from warpfold.devices.cuda import bound_device

    resident = as_resident(result)
    assert resident is not None
    device, data = bound_device([resident]), np.empty(resident.nbytes, np.uint8)
    device.download(device.adopt(resident, 0), data)
    return np.ndarray(resident.shape, resident.dtype, data, 0, resident.strides)
