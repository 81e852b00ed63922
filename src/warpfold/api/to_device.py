"""`wf.to_device`."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpfold.arrays.device_array import DeviceArray
from warpfold.graph.dtypes import numeric
from warpfold.runtime.options import placement
from warpfold.tracing.trace import as_array


def to_device(array: Any, device: str | None = None) -> DeviceArray:
    """Copies an array to "opencl" or "wgpu", by default the device of `wf.options`.

    Kernels, fused functions and the named functions work on it there, and their results stay
    there. `np.asarray` copies one back. An array that is on that device already is returned as is.

    Args:
        array: The array to copy.
        device: "opencl" or "wgpu".

    Examples:
        >>> x = wf.to_device(np.ones(4, np.float32), "wgpu")
        >>> float(wf.sum(x))
        4.0
    """
    from warpfold.devices.registry import buffer_device  # This keeps `import warpfold` quick.

    chosen = buffer_device(placement().updated(device, None).device)
    if isinstance(array, DeviceArray):
        if array.device is chosen:
            return array
        array = np.asarray(array)
    host = as_array(array)
    host = np.asarray(host, numeric(host.dtype), order="C")
    memory = chosen.upload(host.reshape(-1).view(np.uint8))
    return DeviceArray(chosen, memory, host.dtype, host.shape, host.strides)
