"""Failed assertions, which a kernel reports in a status buffer."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from warpfold.devices.base import Device, DeviceError
from warpfold.targets.gpu.source import Source


@contextlib.contextmanager
def checked_status(device: Device, source: Source) -> Iterator[list[Any]]:
    """Around a launch, the memory for the last parameter, if that is a status buffer.

    Only a kernel that has one is waited for.
    """
    if not source.assertions:
        yield []
        return
    status = np.zeros(1, np.int32)
    memory = device.upload(status.view(np.uint8))
    yield [memory]
    device.download(memory, status.view(np.uint8))
    if status[0]:
        raise DeviceError(source.assertions[status[0] - 1])
