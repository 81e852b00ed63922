"""NVIDIA GPUs, through cuda-core and NVRTC."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.arrays.resident import Home, Resident
from warpfold.devices.arguments import bind
from warpfold.devices.base import Compiled, Device, DeviceError, Triple, View
from warpfold.devices.cuda_driver import Gpu, call, core, current_ordinal, driver, open_gpu
from warpfold.devices.cuda_libraries import (
    DEFAULT_STREAM,
    CuPy,
    DevicePointer,
    Library,
    Torch,
    allocate_from_driver,
)
from warpfold.graph.dtypes import Array, DType, Shape, unsigned
from warpfold.ir.core import Operation
from warpfold.targets.gpu.cuda import Cuda
from warpfold.targets.gpu.emit import emit


def _passed(value: DevicePointer | np.generic) -> int | np.generic:
    """cuda-core passes a Python int as a pointer, and a NumPy scalar at its own width."""
    if isinstance(value, DevicePointer):
        return value.address
    # It knows no bfloat16, and bits suit every type. Most values are indices, which need no view.
    return value if type(value) in (np.int32, np.int64) else value.view(unsigned(value.itemsize))


class CudaDevice(Device):
    """A GPU and a stream on it. By default, the current GPU's default stream."""

    name = "cuda"

    def __init__(self, ordinal: int | None = None, stream: int = DEFAULT_STREAM) -> None:
        ordinal = current_ordinal() if ordinal is None else ordinal
        self._gpu = gpu = open_gpu(ordinal)
        self.description = f"{gpu.title}, sm_{gpu.capability}"
        self.traits = gpu.traits
        self._handle = stream
        with gpu:
            self._stream = core.Stream.from_handle(stream)

    @property
    def key(self) -> Gpu:
        return self._gpu

    def allocate(self, size: int) -> DevicePointer:
        # Never empty, and a whole number of elements of any type.
        return self._allocate(max(size + -size % 16, 16))

    def _allocate(self, size: int) -> DevicePointer:
        return allocate_from_driver(self._gpu, size)

    def upload(self, data: Array) -> DevicePointer:
        memory = self.allocate(data.nbytes)
        if not data.nbytes:
            return memory
        start = data.ctypes.data
        with self._gpu:
            call(driver.cuMemcpyHtoDAsync, memory.address, start, data.nbytes, self._handle)
            # Ordinary memory has been read by now. Memory that CUDA knows, being pinned, is read
            # when the stream gets there, and the caller may have changed it by then.
            query = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
            if driver.cuPointerGetAttribute(query, start)[0] == driver.CUresult.CUDA_SUCCESS:
                call(driver.cuStreamSynchronize, self._handle)
        return memory

    def download(self, memory: DevicePointer, into: Array) -> None:
        if into.nbytes:
            with self._gpu:
                start = into.ctypes.data
                call(driver.cuMemcpyDtoHAsync, start, memory.address, into.nbytes, self._handle)
                call(driver.cuStreamSynchronize, self._handle)

    def compile(self, module: Operation, *, index_bits: int) -> Compiled:
        dialect = Cuda(capability=self._gpu.capability)
        source = emit(module, dialect, warp_size=self.traits.warp_size, index_bits=index_bits)
        return Compiled(self._gpu.load(source), source)

    def launch(
        self, kernel: Compiled, grid: Triple, arguments: Sequence[View | np.generic]
    ) -> None:
        if 0 in grid:
            return
        source, limits = kernel.source, self._gpu.max_grid
        if grid[0] > limits[0] or grid[1] > limits[1] or grid[2] > limits[2]:
            raise DeviceError(
                f"a grid of {grid} is over the limit of {self._gpu.title}, {limits}. Put the long "
                "axis on x, or give each workgroup more to do."
            )
        values = map(_passed, bind(source.parameters, arguments))
        configuration = core.LaunchConfig(grid=grid, block=source.block)
        with self._gpu:
            core.launch(self._stream, configuration, kernel.handle, *values)


class BoundDevice(CudaDevice):
    """Works on a library's arrays where they lie, with its allocator, on its current stream."""

    def __init__(self, library: Library, stream: int) -> None:
        super().__init__(library.ordinal, stream)
        self._library = library

    def _allocate(self, size: int) -> DevicePointer:
        return self._library.allocate(size)

    def adopt(self, resident: Resident, start: int) -> DevicePointer:
        """An array's memory, from this many bytes after its first element."""
        return DevicePointer(resident.address + start, resident.original)

    def wrap(self, memory: DevicePointer, dtype: DType, shape: Shape, strides: Shape) -> Any:
        """The library's array over memory from `allocate`. No stride, in bytes, is negative."""
        return self._library.wrap(memory, dtype, shape, strides)

    def assign(self, out: Resident, result: Any) -> None:
        """Copy an array from `wrap`, casting it."""
        self._library.assign(out.original, result)


@functools.cache
def _library(home: Home) -> Library:
    return (Torch if home.library == "torch" else CuPy)(home.ordinal)


# Bounded, because a program may make any number of streams.
_bound = functools.lru_cache(maxsize=256)(BoundDevice)


def device_for(residents: Sequence[Resident]) -> BoundDevice:
    """The device for one call on these arrays."""
    home = residents[0].home
    for other in residents:
        if other.home != home:
            remedy = (
                "Move one to the other's GPU."
                if other.home.ordinal != home.ordinal
                else "Convert one with torch.from_dlpack or cupy.from_dlpack, which make no copy."
            )
            raise DeviceError(f"one array belongs to {home} and another to {other.home}. {remedy}")
    library = _library(home)
    return _bound(library, library.current_stream() or DEFAULT_STREAM)
