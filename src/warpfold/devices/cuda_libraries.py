"""Where memory on an NVIDIA GPU comes from: PyTorch, CuPy, or the driver itself.

Both libraries hand freed memory only to later work on the stream that it was allocated on. So
workspace may be dropped as soon as its kernel has been launched.
"""

from __future__ import annotations

import contextlib
import functools
import math
import sys
import weakref
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from warpfold.devices.base import DeviceError
from warpfold.devices.cuda_driver import Gpu, call, driver, open_gpu
from warpfold.devices.errors import out_of_memory
from warpfold.graph.dtypes import DType, Shape

#: CU_STREAM_LEGACY. The libraries call it 0, which the driver's bindings can be set to read as
#: the per-thread stream.
DEFAULT_STREAM = 1


class DevicePointer(NamedTuple):
    address: int
    #: What keeps it allocated.
    owner: Any


class _Allocation:
    def __init__(self, gpu: Gpu, size: int) -> None:
        with gpu:
            self.address = int(call(driver.cuMemAlloc, size))
        # At exit the driver frees everything, and may have shut down already.
        weakref.finalize(self, _free, gpu, self.address).atexit = False


def _free(gpu: Gpu, address: int) -> None:
    # A failure belongs to an earlier kernel, and the next call that can raise reports it again.
    with contextlib.suppress(DeviceError), gpu:
        call(driver.cuStreamSynchronize, DEFAULT_STREAM)
        call(driver.cuMemFree, address)


def allocate_from_driver(gpu: Gpu, size: int) -> DevicePointer:
    """Memory for work on the default stream."""
    allocation = _Allocation(gpu, size)
    return DevicePointer(allocation.address, allocation)


class Library(ABC):
    """An array library on one GPU, which need not be its current one."""

    def __init__(self, name: str, ordinal: int) -> None:
        self.ordinal = ordinal
        self._module = sys.modules[name]
        self._gpu = open_gpu(ordinal)

    @abstractmethod
    def current_stream(self) -> int: ...

    @abstractmethod
    def empty(self, dtype: DType, shape: Shape, strides: Shape) -> DevicePointer:
        """Memory whose owner is a new dense array, not a view. Strides are in bytes."""

    @abstractmethod
    def assign(self, out: Any, result: Any) -> None: ...


class Torch(Library):
    def __init__(self, ordinal: int) -> None:
        super().__init__("torch", ordinal)
        self._device = self._module.device("cuda", ordinal)
        # A dtype's name takes microseconds to get.
        self._dtype = functools.cache(lambda dtype: getattr(self._module, dtype.name))

    def current_stream(self) -> int:
        # What Triton and torch.compile's kernels call. The public way builds a Stream, slowly.
        stream: int = self._module._C._cuda_getCurrentRawStream(self.ordinal)
        return stream

    def empty(self, dtype: DType, shape: Shape, strides: Shape) -> DevicePointer:
        torch, steps = self._module, [stride // dtype.itemsize for stride in strides]
        try:
            tensor = torch.empty_strided(
                shape, steps, dtype=self._dtype(dtype), device=self._device
            )
        except torch.cuda.OutOfMemoryError as error:
            raise out_of_memory(self._gpu.title) from error
        return DevicePointer(tensor.data_ptr(), tensor)

    def assign(self, out: Any, result: Any) -> None:
        out.copy_(result)


class CuPy(Library):
    def __init__(self, ordinal: int) -> None:
        super().__init__("cupy", ordinal)

    def _current(self) -> Any:
        # A new object each time, since it remembers the device to go back to.
        return self._module.cuda.Device(self.ordinal)

    def current_stream(self) -> int:
        with self._current():
            return int(self._module.cuda.get_current_stream().ptr)

    def empty(self, dtype: DType, shape: Shape, strides: Shape) -> DevicePointer:
        cuda = self._module.cuda
        try:
            with self._current():
                pointer = cuda.alloc(math.prod(shape) * dtype.itemsize)
        except cuda.memory.OutOfMemoryError as error:
            raise out_of_memory(self._gpu.title) from error
        return DevicePointer(pointer.ptr, self._module.ndarray(shape, dtype, pointer, strides))

    def assign(self, out: Any, result: Any) -> None:
        with self._current():
            self._module.copyto(out, result, casting="unsafe")
