"""Launches a kernel that an author wrote, on the arrays that they gave it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from warpfold import host_arrays
from warpfold.devices.base import Device, DeviceError, Triple, View
from warpfold.graph.dtypes import Array
from warpfold.graph.foreign import Resident
from warpfold.ir.core import Operation
from warpfold.ir.dialects import gpu, memref
from warpfold.ir.dialects.memref.access import AccessOp
from warpfold.ir.printer import to_text
from warpfold.ir.types import MemRefType, Type
from warpfold.ir.value import Value
from warpfold.lower.modules import kernel_of
from warpfold.plan.jobs import Buffer
from warpfold.runtime.compiler import compiling

#: A kernel's Python ints, and MLIR's indices, have this many.
INDEX_BITS = 64
_REMEMBERED_KERNELS = 256
_compiled: dict[Any, Any] = {}


def resident_view(device: Any, resident: Any) -> View:
    """An array that is on the device already."""
    size = resident.itemsize
    if any(number % size for number in (resident.address, *resident.strides)):
        raise DeviceError(f"an array of {resident.dtype} on the device is not aligned: copy it")
    start = Buffer(resident.dtype, resident.shape, resident.strides).start
    strides = tuple(stride // size for stride in resident.strides)
    return View(device.adopt(resident, start), -start // size, resident.shape, strides)


def compiled(device: Device, name: Hashable, make: Callable[[], Operation], index_bits: int) -> Any:
    """The device's handle for the kernel that `name` stands for, which `make` builds if need be."""
    key = device.key, name
    if (handle := _compiled.get(key)) is None:
        with compiling:
            if len(_compiled) >= _REMEMBERED_KERNELS:
                _compiled.clear()
            handle = _compiled[key] = device.compile(make(), index_bits=index_bits)
    return handle


def _only_reads(operation: Operation, operand: Value) -> bool:
    if isinstance(operation, AccessOp):
        return not operation.writes
    if isinstance(operation, memref.CopyOp):
        return operand is not operation.target
    return isinstance(operation, memref.DimOp)


def _may_write(kernel: gpu.FuncOp) -> list[bool]:
    """For each argument, false if it is only ever read. One that is passed on may be written."""
    at_risk = {y for x in kernel.walk() for y in x.operands if not _only_reads(x, y)}
    return [argument in at_risk for argument in kernel.body.arguments[: kernel.input_count]]


def _takes_offset(type_: Type) -> bool:
    """Whether the kernel can find an array that does not start where its memory does."""
    assert isinstance(type_, MemRefType)
    return type_.strided.offset is None


class _Transfer:
    """The bytes under host arrays that overlap, copied to the device together."""

    def __init__(self, device: Device, group: Sequence[Array], types: Sequence[Type]) -> None:
        data, self._start = host_arrays.bytes_under(group)
        pairs = zip(group, types, strict=True)
        if any(byte_bounds(x)[0] != self._start and not _takes_offset(type_) for x, type_ in pairs):
            raise DeviceError(
                "arguments that the kernel may write overlap at different offsets, which only "
                "the simulator can run: pass one array, and the offset as a number"
            )
        if len(data) > device.traits.max_buffer_bytes:
            raise DeviceError(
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
        """Only the arrays' own elements, since the gaps between them belong to others."""
        received = np.empty(self._size, np.uint8)
        self._device.download(self._memory, received)
        for array in written:
            offset = array.ctypes.data - self._start
            array[...] = np.ndarray(array.shape, array.dtype, received, offset, array.strides)


def _is_hosted(argument: Any, type_: Type) -> bool:
    return isinstance(type_, MemRefType) and isinstance(argument, np.ndarray)


def _groups(arrays: Mapping[int, Array], is_written: Sequence[bool]) -> Iterator[list[int]]:
    """Arrays have to share their memory on the device only if one of them is written."""
    for group in host_arrays.overlapping(arrays):
        yield from [group] if any(is_written[at] for at in group) else ([at] for at in group)


def launch(device: Device, module: Operation, grid: Triple, arguments: Sequence[Any]) -> None:
    """Run a module's one kernel. Host arrays are copied over, and back if they may change."""
    kernel = kernel_of(module)
    given, is_written, types = list(arguments), _may_write(kernel), kernel.function_type.inputs
    for at, argument in enumerate(given):
        is_locked = isinstance(argument, np.ndarray) and not argument.flags.writeable
        if is_written[at] and (is_locked or not getattr(argument, "is_writable", True)):
            raise ValueError(f"the kernel writes to argument {at}, which is read-only")
    hosted = {at: x for at, x in enumerate(given) if _is_hosted(x, types[at])}
    with host_arrays.in_native_form(hosted) as native:
        transfers = []
        for group in _groups(native, is_written):
            transfer = _Transfer(device, [native[at] for at in group], [types[at] for at in group])
            transfers.append((transfer, [native[at] for at in group if is_written[at]]))
            for at in group:
                given[at] = transfer.view(native[at])
        bound = [resident_view(device, x) if isinstance(x, Resident) else x for x in given]
        if math.prod(grid):
            name = to_text(module), *(operation.location for operation in module.walk())
            device.launch(compiled(device, name, lambda: module, INDEX_BITS), grid, bound)
        for transfer, written in transfers:
            if written:
                transfer.store_back(written)
