"""Devices whose memory comes in buffers, in which warpfold keeps arrays of its own."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any, NoReturn

from warpfold.arrays.device_array import DeviceArray
from warpfold.arrays.resident import Resident
from warpfold.devices.base import Device
from warpfold.graph.dtypes import Array, DType, Shape


class BufferDevice(Device):
    """A device that keeps arrays. Like `cuda.BoundDevice`, it has `adopt`, `empty` and `assign`."""

    def __init__(self, owner: BufferDevice | None) -> None:
        #: The device whose memory and queue this one shares, and to which its arrays belong.
        self.owner: BufferDevice = owner or self
        self._by_width: dict[int, BufferDevice] = {}

    def with_warp_size(self, warp_size: int) -> BufferDevice:
        """A device with subgroups of this width, which can work on the same arrays."""
        if warp_size == self.traits.warp_size:
            return self
        if warp_size not in self._by_width:
            self._by_width[warp_size] = self._sibling(warp_size)
        return self._by_width[warp_size]

    @abstractmethod
    def _sibling(self, warp_size: int) -> BufferDevice: ...

    @abstractmethod
    def download(self, memory: Any, into: Array, start: int = 0) -> None:
        """Fill these bytes from the memory at `start`, which is a multiple of 4."""

    def adopt(self, resident: Resident, start: int) -> Any:
        """An array's whole buffer, since a kernel cannot be given a part of one."""
        return resident.original.memory

    def empty(self, dtype: DType, shape: Shape, strides: Shape) -> tuple[Any, DeviceArray]:
        memory = self.allocate(math.prod(shape) * dtype.itemsize)
        return memory, DeviceArray(self.owner, memory, dtype, shape, strides)

    def assign(self, out: Resident, result: Any) -> NoReturn:
        raise TypeError(f"out cannot be an array on {self.name}: use the result instead")
