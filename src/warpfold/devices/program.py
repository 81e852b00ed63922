"""Runs a traced call on a GPU device: the one launch path behind every driver."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from warpfold.arrays.host import bytes_under, is_copied
from warpfold.arrays.resident import Resident
from warpfold.devices.base import Device, DeviceError, View
from warpfold.devices.kernels import compiled, resident_view
from warpfold.devices.registry import device_for
from warpfold.generate.grid.kernel import generate
from warpfold.graph.dtypes import Array
from warpfold.graph.ops import Node
from warpfold.plan import schedule
from warpfold.plan.grid.alignment import ACCESS_BYTES
from warpfold.plan.grid.launch import GridLaunch
from warpfold.plan.grid.target import Gpu
from warpfold.plan.grid.traits import Traits
from warpfold.plan.jobs import Buffer
from warpfold.plan.planner import make_plan
from warpfold.plan.plans import Piece, Plan, Window
from warpfold.plan.tuning import Tuning
from warpfold.runtime.compiler import compiling
from warpfold.runtime.options import Placement

KERNEL_NAME = "fused"


@functools.lru_cache(maxsize=512)
def _plan(outputs: tuple[Node, ...], target: Gpu) -> Plan[GridLaunch]:
    if isinstance(widths := target.tuning.store_width, tuple) and len(widths) != len(outputs):
        raise ValueError(f"store_width has {len(widths)} widths for {len(outputs)} results")
    with compiling:
        return make_plan(outputs, target)


def plan_for(
    outputs: tuple[Node, ...],
    inputs: Sequence[Any],
    traits: Traits,
    tuning: Tuning | None,
    *,
    in_place: bool,
) -> Plan[GridLaunch]:
    """Plans a call. Unless it is `in_place`, each pass works on dense copies of what it touches."""
    hosted = {at: x for at, x in enumerate(inputs) if not isinstance(x, Resident)}
    if in_place and any(x.ndim and is_copied(x) for x in hosted.values()):
        raise DeviceError(
            "a byte-swapped or packed array cannot be used in place on a GPU: copy it"
        )
    scalars = tuple(at for at, array in hosted.items() if not array.ndim)
    addresses = (0 if at in hosted else x.address % ACCESS_BYTES for at, x in enumerate(inputs))
    known = tuple(addresses) if in_place else None
    return _plan(outputs, Gpu(traits, tuning or Tuning(), scalars, known, schedule.DEFAULT))


class GpuProgram:
    def __init__(self, outputs: tuple[Node, ...], placement: Placement) -> None:
        self._outputs, self._placement = outputs, placement

    def plan(self, inputs: Sequence[Any]) -> tuple[Device, Plan[GridLaunch]]:
        residents = [x for x in inputs if isinstance(x, Resident)]
        device, tuning = device_for(self._placement, residents, "cuda"), self._placement.tuning
        return device, plan_for(
            self._outputs, inputs, device.traits, tuning, in_place=bool(residents)
        )

    def __call__(self, inputs: list[Any]) -> list[Any]:
        is_resident = any(isinstance(x, Resident) for x in inputs)
        return (_run_in_place if is_resident else _run_on_copies)(*self.plan(inputs), inputs)


def _flat(memory: Any, size: int, buffer: Buffer) -> View:
    return View(memory, 0, (size // buffer.dtype.itemsize,), (1,))


def _launch(
    device: Device, launch: GridLaunch, views: dict[Buffer, View], inputs: Sequence[Any]
) -> None:
    """Buffers that have no view yet are allocated."""
    kernel, arguments = launch.kernel, list[Any]()
    for buffer, operand in zip(launch.buffers, kernel.passed, strict=True):
        if operand.role == "scalar" and buffer.slot is not None:
            arguments.append(inputs[buffer.slot][()])
            continue
        if buffer not in views:
            views[buffer] = _flat(device.allocate(buffer.nbytes), buffer.nbytes, buffer)
        arguments.append(views[buffer])
    handle = compiled(device, kernel, lambda: generate(kernel, KERNEL_NAME), kernel.index_bits)
    numbers, most = [*map(np.int64, launch.numbers)], device.traits.max_groups
    for first in range(0, launch.groups, most):
        grid = (min(launch.groups - first, most), 1, 1)
        device.launch(handle, grid, [*arguments, np.int64(first), *numbers])


def _run_in_place(device: Any, plan: Plan[GridLaunch], inputs: Sequence[Any]) -> list[Any]:
    views: dict[Buffer, View] = {}
    for launch in plan.launches:
        for buffer in launch.buffers:
            if buffer.slot is None or buffer in views:
                continue
            if isinstance(given := inputs[buffer.slot], Resident):
                views[buffer] = _flat(resident_view(device, given).memory, buffer.reach, buffer)
            elif given.ndim:
                views[buffer] = _flat(device.upload(bytes_under([given])[0]), buffer.reach, buffer)
        _launch(device, launch, views, inputs)
    memories = (views[x].memory if x in views else device.allocate(x.nbytes) for x in plan.outputs)
    pairs = zip(memories, plan.outputs, strict=True)
    return [device.wrap(memory, x.dtype, x.shape, tuple(x.strides)) for memory, x in pairs]


class _Host(dict[Buffer, Array]):
    """The array behind each buffer. Results and temporaries are made when first asked for."""

    def __init__(self, inputs: Sequence[Array]) -> None:
        self._inputs = inputs

    def __missing__(self, buffer: Buffer) -> Array:
        if buffer.slot is not None:
            return self._inputs[buffer.slot]
        self[buffer] = np.ndarray(buffer.shape, buffer.dtype, strides=tuple(buffer.strides))
        return self[buffer]

    def window(self, window: Window) -> Array:
        array = self[window.host]
        data, start = bytes_under([array])
        offset = array.ctypes.data - start + window.offset
        return np.ndarray(window.shape, array.dtype, data, offset, window.strides)


def _as_bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _run_piece(
    device: Device,
    piece: Piece,
    launches: Sequence[GridLaunch],
    host: _Host,
    inputs: Sequence[Array],
) -> None:
    views: dict[Buffer, View] = {}
    written: Mapping[Buffer, Window] = {x: y for x, y in piece.windows.items() if y.is_written}
    for buffer in piece.windows.keys() - written.keys():
        dense = np.ascontiguousarray(host.window(piece.windows[buffer]), buffer.dtype)
        views[buffer] = _flat(device.upload(_as_bytes(dense)), buffer.nbytes, buffer)
    for launch in launches:
        _launch(device, launch, views, inputs)
    for buffer, window in written.items():
        target = host.window(window)
        dense = target if target.flags.c_contiguous else np.empty(target.shape, target.dtype)
        device.download(views[buffer].memory, _as_bytes(dense))
        target[...] = dense


def _run_on_copies(device: Device, plan: Plan[GridLaunch], inputs: Sequence[Array]) -> list[Array]:
    host = _Host(inputs)
    for piece, launches in plan.pieces:
        _run_piece(device, piece, launches, host, inputs)
    return [host[buffer] for buffer in plan.outputs]
