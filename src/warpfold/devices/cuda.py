"""NVIDIA GPUs, through their driver and NVRTC."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.arrays.resident import Home, Resident
from warpfold.devices.arguments import bind
from warpfold.devices.base import Compiled, Device, DeviceError, Launcher, Triple, View
from warpfold.devices.cuda_driver import Gpu, call, current_ordinal, driver, launch, open_gpu
from warpfold.devices.cuda_libraries import (
    DEFAULT_STREAM,
    CuPy,
    DevicePointer,
    Library,
    Torch,
    allocate_from_driver,
)
from warpfold.graph.dtypes import Array, DType, Shape
from warpfold.ir.core import Operation
from warpfold.targets.gpu.cuda import Cuda
from warpfold.targets.gpu.emit import emit

_BYTE = np.dtype(np.uint8)


def _word(value: DevicePointer | np.generic | None) -> int:
    """An argument's bits. None stands for memory that a later launch will give."""
    if isinstance(value, DevicePointer):
        return value.address
    return 0 if value is None else int.from_bytes(value.tobytes(), "little")


class CudaDevice(Device):
    """A GPU and a stream on it. By default, the current GPU's default stream."""

    name = "cuda"

    def __init__(self, ordinal: int | None = None, stream: int = DEFAULT_STREAM) -> None:
        ordinal = current_ordinal() if ordinal is None else ordinal
        self._gpu = gpu = open_gpu(ordinal)
        self.description = f"{gpu.title}, sm_{gpu.capability}"
        self.traits = gpu.traits
        self._stream = driver.CUstream(stream)

    @property
    def key(self) -> Gpu:
        return self._gpu

    def allocate(self, size: int) -> DevicePointer:
        # Never empty, and whole words, on which the atomics of narrower types work.
        return allocate_from_driver(self._gpu, max(size + -size % 4, 4))

    def upload(self, data: Array) -> DevicePointer:
        memory = self.allocate(data.nbytes)
        if not data.nbytes:
            return memory
        start = data.ctypes.data
        with self._gpu:
            self._require_no_capture("an array on the host", "Put it on the GPU beforehand.")
            call(driver.cuMemcpyHtoDAsync, memory.address, start, data.nbytes, self._stream)
            # Ordinary memory has been read by now. Memory that CUDA knows, being pinned, is read
            # when the stream gets there, and the caller may have changed it by then.
            query = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
            if driver.cuPointerGetAttribute(query, start)[0] == driver.CUresult.CUDA_SUCCESS:
                call(driver.cuStreamSynchronize, self._stream)
        return memory

    def download(self, memory: DevicePointer, into: Array) -> None:
        if into.nbytes:
            with self._gpu:
                self._require_no_capture("a value on the host", "Make this call outside it.")
                start = into.ctypes.data
                call(driver.cuMemcpyDtoHAsync, start, memory.address, into.nbytes, self._stream)
                call(driver.cuStreamSynchronize, self._stream)

    def _require_no_capture(self, what: str, remedy: str) -> None:
        """Refuse a copy under capture: every replay would use the same host address."""
        if call(driver.cuStreamIsCapturing, self._stream):
            raise DeviceError(f"a CUDA graph cannot capture a call that needs {what}. {remedy}")

    def compile(self, module: Operation, *, index_bits: int) -> Compiled:
        dialect = Cuda(capability=self._gpu.capability)
        dialect.shared_bytes = self._gpu.most_shared_bytes
        source = emit(module, dialect, warp_size=self.traits.warp_size, index_bits=index_bits)
        return Compiled(self._gpu.load(source), source)

    def launch(
        self, kernel: Compiled, grid: Triple, arguments: Sequence[View | np.generic]
    ) -> None:
        self.launcher(kernel, grid, arguments)(())

    def launcher(self, kernel: Compiled, grid: Triple, arguments: Sequence[Any]) -> Launcher:
        gpu, stream, (function, source) = self._gpu, self._stream, kernel
        if any(map(operator.gt, grid, gpu.max_grid)):
            raise DeviceError(
                f"a grid of {grid} is over the limit of {gpu.title}, {gpu.max_grid}. Put the long "
                "axis on x, or give each workgroup more to do."
            )
        usual = [*map(_word, bind(source.parameters, arguments))]
        places = [at for at, x in enumerate(source.parameters) if x.role in ("buffer", "scalar")]

        def start(first: Sequence[Any]) -> None:
            words = usual.copy()
            for at, value in zip(places, first, strict=False):
                words[at] = _word(value)
            with gpu:
                launch(function, grid, source, stream, words)

        return start


class BoundDevice(CudaDevice):
    """Works on a library's arrays where they lie, with its allocator, on its current stream."""

    def __init__(self, library: Library, stream: int) -> None:
        super().__init__(library.ordinal, stream)
        self._library = library

    def allocate(self, size: int) -> DevicePointer:
        return self._library.empty(_BYTE, (size,), (1,))

    def adopt(self, resident: Resident, start: int) -> DevicePointer:
        """An array's memory, from this many bytes after its first element."""
        return DevicePointer(resident.address + start, resident.original)

    def empty(self, dtype: DType, shape: Shape, strides: Shape) -> tuple[DevicePointer, Any]:
        """The memory of a new dense array of the library's, and the array. Strides are in bytes."""
        memory = self._library.empty(dtype, shape, strides)
        return memory, memory.owner

    def assign(self, out: Resident, result: Any) -> None:
        """Copy an array from `empty`, casting it."""
        self._library.assign(out.original, result)


@functools.cache
def _library(home: Home) -> Library:
    return (Torch if home.library == "torch" else CuPy)(home.ordinal)


# Bounded, because a program may make any number of streams.
_bound = functools.lru_cache(maxsize=256)(BoundDevice)


def bound_device(residents: Sequence[Resident]) -> BoundDevice:
    """The device for one call on these arrays, which must belong to one library and one GPU."""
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
