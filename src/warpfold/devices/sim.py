"""The simulator as a device, so that it runs the same launches as a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.devices.base import Device, Triple, View
from warpfold.graph.dtypes import Array
from warpfold.ir import limits
from warpfold.ir.core import Operation
from warpfold.ir.dialects.gpu import FuncOp
from warpfold.ir.types import MemRefType
from warpfold.lower.modules import kernel_of
from warpfold.plan.grid.traits import Traits
from warpfold.runtime.options import requested_schedule
from warpfold.sim import run
from warpfold.sim.lanes import dtype_of

#: New memory holds this, so that a result which no thread wrote does not look right by luck.
_JUNK = 0xA5


class SimDevice(Device):
    name = "sim"
    description = "the checking simulator"

    def __init__(self, *, warp_size: int | None = None) -> None:
        warp_size = limits.USUAL_WARP_SIZE if warp_size is None else warp_size
        limits.require_warp_size(warp_size)
        # Few processors, so that small inputs take the same paths as large ones do on a GPU.
        self.traits = Traits(warp_size, processors=4, max_block=1024, shared_bytes=48 << 10)

    def allocate(self, size: int) -> Array:
        return np.full(size, _JUNK, np.uint8)

    def upload(self, data: Array) -> Array:
        return data.copy()

    def download(self, memory: Array, into: Array) -> None:
        into[:] = memory[: len(into)]

    def compile(self, module: Operation, *, index_bits: int) -> tuple[Operation, FuncOp]:
        return module, kernel_of(module)

    def launch(self, kernel: Any, grid: Triple, arguments: Sequence[View | np.generic]) -> None:
        module, function = kernel
        pairs = zip(function.function_type.inputs, arguments, strict=True)
        given = [_array(type_, x) if isinstance(x, View) else x for type_, x in pairs]
        block, warp_size = function.known_block_size, self.traits.warp_size
        seed = requested_schedule()
        run.launch(module, function, grid, block, given, warp_size=warp_size, schedule=seed)


def _array(type_: MemRefType, view: View) -> Array:
    dtype = dtype_of(type_.element)
    strides = [stride * dtype.itemsize for stride in view.strides]
    return np.ndarray(view.shape, dtype, view.memory, view.offset * dtype.itemsize, strides)
