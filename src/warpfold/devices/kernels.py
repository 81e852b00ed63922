"""Launches a kernel that an author wrote, on the arrays that they gave it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from warpfold.arrays import host
from warpfold.arrays.resident import Resident
from warpfold.caches import Cache
from warpfold.devices.base import Compiled, Device, DeviceError, Triple, View
from warpfold.devices.errors import DeviceMemoryError
from warpfold.graph.dtypes import Array
from warpfold.ir.core import Operation
from warpfold.ir.printer import to_text
from warpfold.ir.types import MemRefType
from warpfold.lower.modules import kernel_of
from warpfold.plan.jobs import Buffer
from warpfold.runtime.compiler import compiling

#: A kernel's Python ints, and MLIR's indices, have this many.
INDEX_BITS = 64
_compiled = Cache[Any](256)


def require_aligned(resident: Resident) -> None:
    if any(number % resident.itemsize for number in (resident.address, *resident.strides)):
        raise DeviceError(f"an array of {resident.dtype} on the device is not aligned: copy it")


def _resident_view(device: Any, resident: Resident) -> View:
    require_aligned(resident)
    size, start = resident.itemsize, Buffer(resident.dtype, resident.shape, resident.strides).start
    strides = tuple(stride // size for stride in resident.strides)
    offset = resident.address if resident.home.device else -start
    return View(device.adopt(resident, start), offset // size, resident.shape, strides)


def compiled(device: Device, name: Hashable, make: Callable[[], Operation], index_bits: int) -> Any:
    """The device's handle for the kernel that `name` stands for, which `make` builds if need be."""
    key = device.key, name
    if (handle := _compiled.get(key)) is None:
        with compiling:
            handle = _compiled[key] = device.compile(make(), index_bits=index_bits)
    return handle


def _require_layout(array: Array, type_: MemRefType) -> None:
    """Refuse an array whose strides differ from those that the kernel's type fixes."""
    if type_.layout and array.size:
        axes = zip(array.shape, array.strides, type_.layout.strides, strict=False)
        fits = all(n == 1 or fixed is None or x == fixed * type_.item_bytes for n, x, fixed in axes)
    else:
        fits = array.flags.c_contiguous
    if not fits:
        raise DeviceError(
            f"an array with strides of {array.strides} bytes is not a {type_}: pass a copy in "
            "that layout, or leave the strides open, as in strided<[?, ?], offset: ?>"
        )


class _Transfer:
    """The bytes under host arrays that overlap, copied to the device together."""

    def __init__(self, device: Device, group: Sequence[Array], types: Sequence[MemRefType]) -> None:
        data, self._start = host.bytes_under(group)
        for array, type_ in zip(group, types, strict=True):
            _require_layout(array, type_)
            if byte_bounds(array)[0] != self._start and type_.strided.offset is not None:
                raise DeviceError(
                    "arguments that the kernel may write overlap at different offsets, which only "
                    "the simulator can run: pass one array, and the offset as a number"
                )
        if len(data) > device.traits.max_buffer_bytes:
            raise DeviceMemoryError(
                f"an array spans {len(data):,} bytes, and {device.description} takes "
                f"{device.traits.max_buffer_bytes:,} in one buffer: launch on parts of it"
            )
        self._device, self._size, self._memory = device, len(data), device.upload(data)

    def view(self, array: Array) -> View:
        offset, size = array.ctypes.data - self._start, array.itemsize
        return View(
            self._memory, offset // size, array.shape, tuple(n // size for n in array.strides)
        )

    def store_back(self, written: Sequence[Array]) -> None:
        """Copy back the elements of these arrays, and not the gaps between them."""
        received = np.empty(self._size, np.uint8)
        self._device.download(self._memory, received)
        for array in written:
            offset = array.ctypes.data - self._start
            array[...] = np.ndarray(array.shape, array.dtype, received, offset, array.strides)


def _groups(arrays: Mapping[int, Array], written: set[int]) -> Iterator[list[int]]:
    """The arrays to copy together: those that overlap, if the kernel writes one of them."""
    for group in host.overlapping(arrays):
        yield from [group] if written.intersection(group) else ([at] for at in group)


def _require_writable(argument: Any, at: int) -> None:
    is_resident = isinstance(argument, Resident)
    if not (argument.is_writable if is_resident else argument.flags.writeable):
        raise ValueError(f"the kernel writes to argument {at}, which is read-only")


class Prepared:
    """A module's one kernel, compiled for any device but the simulator, which needs no copies."""

    def __init__(self, device: Device, module: Operation) -> None:
        inputs = enumerate(kernel_of(module).function_type.inputs)
        self._types = {at: type_ for at, type_ in inputs if isinstance(type_, MemRefType)}
        name = to_text(module), *(operation.location for operation in module.walk())
        self._kernel: Compiled = compiled(device, name, lambda: module, INDEX_BITS)
        parameters = self._kernel.source.parameters
        self._written = {x.argument for x in parameters if x.role == "buffer" and x.is_written}

    def launch(self, device: Device, grid: Triple, arguments: Sequence[Any]) -> None:
        """Run on any device with the same key. Host arrays are copied over, and back if written."""
        types, written = self._types, self._written
        for at in written:
            _require_writable(arguments[at], at)
        given = [_resident_view(device, x) if isinstance(x, Resident) else x for x in arguments]
        hosted = {at: arguments[at] for at in types if isinstance(arguments[at], np.ndarray)}
        with host.in_native_form(hosted) as native:
            transfers = []
            for group in _groups(native, written):
                arrays = [native[at] for at in group]
                transfer = _Transfer(device, arrays, [types[at] for at in group])
                transfers.append((transfer, [native[at] for at in group if at in written]))
                for at in group:
                    given[at] = transfer.view(native[at])
            if math.prod(grid):
                device.launch(self._kernel, grid, given)
            for transfer, changed in transfers:
                if changed:
                    transfer.store_back(changed)


def launch(device: Device, module: Operation, grid: Triple, arguments: Sequence[Any]) -> None:
    Prepared(device, module).launch(device, grid, arguments)
