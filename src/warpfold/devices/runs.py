"""The two ways to run a plan: in place on arrays of the device, or on copies of the host's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.arrays.host import bytes_under, is_copied
from warpfold.arrays.resident import Resident
from warpfold.devices.base import Device, DeviceError, Launcher, View
from warpfold.devices.kernels import compiled
from warpfold.generate.grid.kernel import generate
from warpfold.graph.dtypes import Array
from warpfold.plan.grid.launch import GridLaunch
from warpfold.plan.jobs import Buffer
from warpfold.plan.plans import HostView, Piece, Plan

KERNEL_NAME = "fused"


def _launchers(device: Device, launch: GridLaunch) -> list[Launcher]:
    """A launcher for each part of the grid. Each takes a value for each of the buffers."""
    kernel, most = launch.kernel, device.traits.max_groups
    handle = compiled(device, kernel, lambda: generate(kernel, KERNEL_NAME), kernel.index_bits)
    arguments = [
        np.zeros((), x.dtype)[()]
        if operand.role == "scalar"
        else View(None, 0, (x.reach // x.dtype.itemsize,), (1,))
        for x, operand in zip(launch.buffers, kernel.passed, strict=True)
    ]
    return [
        device.launcher(
            handle,
            (min(launch.groups - first, most), 1, 1),
            [*arguments, *map(np.int64, (first, *launch.numbers))],
        )
        for first in range(0, launch.groups, most)
    ]


class _Step(NamedTuple):
    """A launch. Its buffers are named by their places in the list of a run's values."""

    launchers: list[Launcher]
    buffers: list[int]
    #: The temporaries that are made before it, with their sizes, and those dropped after it.
    new: list[tuple[int, int]]
    dead: list[int]


class InPlaceRun:
    """Runs a plan on arrays of the device. A GPU outruns Python, so most is worked out once."""

    def __init__(self, device: Any, plan: Plan[GridLaunch]) -> None:
        launches = list(plan.launches)
        last_use = {x: launch for launch in launches for x in launch.buffers}
        places = {x: at for at, x in enumerate(dict.fromkeys([*plan.outputs, *last_use]))}
        self._device, self._count, self._steps = device, len(places), list[_Step]()
        self._results = [(places[x], x.dtype, x.shape, tuple(x.strides)) for x in plan.outputs]
        self._inputs = [(at, x.slot, x.start) for x, at in places.items() if x.slot is not None]
        unmade = {x for x in last_use if x.slot is None} - set(plan.outputs)
        temporaries = unmade.copy()
        for launch in launches:
            new = [(places[x], x.nbytes) for x in launch.buffers if x in unmade]
            dead = [places[x] for x in launch.buffers if x in temporaries and last_use[x] is launch]
            unmade.difference_update(launch.buffers)
            buffers = [places[x] for x in launch.buffers]
            self._steps.append(_Step(_launchers(device, launch), buffers, new, dead))

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        device, results = self._device, []
        values: list[Any] = [None] * self._count
        for at, slot, start in self._inputs:
            values[at] = self._argument(inputs[slot], start)
        for at, dtype, shape, strides in self._results:
            values[at], result = device.empty(dtype, shape, strides)
            results.append(result)
        for launchers, buffers, new, dead in self._steps:
            for at, size in new:
                values[at] = device.allocate(size)
            for launcher in launchers:
                launcher([values[at] for at in buffers])
            for at in dead:
                values[at] = None
        return results

    def _argument(self, given: Any, start: int) -> Any:
        if type(given) is Resident:
            return self._device.adopt(given, start)
        if not given.ndim:
            return given[()]
        if is_copied(given):
            raise DeviceError(
                "a byte-swapped or packed array cannot be used in place on a GPU: copy it"
            )
        return self._device.upload(bytes_under([given])[0])


class _Host(dict[Buffer, Array]):
    """The array behind each buffer. Results and temporaries are made when first asked for."""

    def __init__(self, inputs: Sequence[Array]) -> None:
        self._inputs = inputs

    def __missing__(self, buffer: Buffer) -> Array:
        if buffer.slot is not None:
            return self._inputs[buffer.slot]
        self[buffer] = np.ndarray(buffer.shape, buffer.dtype, strides=tuple(buffer.strides))
        return self[buffer]

    def view(self, view: HostView) -> Array:
        array = self[view.host]
        data, start = bytes_under([array])
        offset = array.ctypes.data - start + view.offset
        return np.ndarray(view.shape, array.dtype, data, offset, view.strides)


def _as_bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _run_piece(
    device: Device,
    piece: Piece,
    launches: Sequence[GridLaunch],
    host: _Host,
    inputs: Sequence[Array],
) -> None:
    values: dict[Buffer, Any] = {}
    written: Mapping[Buffer, HostView] = {x: y for x, y in piece.copies.items() if y.is_written}
    for buffer in (x for x, y in piece.copies.items() if y.is_updated or not y.is_written):
        dense = np.ascontiguousarray(host.view(piece.copies[buffer]), buffer.dtype)
        values[buffer] = device.upload(_as_bytes(dense))
    for launch in launches:
        for x in (x for x in launch.buffers if x not in values):
            values[x] = device.allocate(x.nbytes) if x.slot is None else inputs[x.slot][()]
        for launcher in _launchers(device, launch):
            launcher([values[x] for x in launch.buffers])
    for buffer, view in written.items():
        target = host.view(view)
        dense = target if target.flags.c_contiguous else np.empty(target.shape, target.dtype)
        device.download(values[buffer], _as_bytes(dense))
        target[...] = dense


def run_on_copies(device: Device, plan: Plan[GridLaunch], inputs: Sequence[Array]) -> list[Array]:
    host = _Host(inputs)
    for piece, launches in plan.pieces:
        _run_piece(device, piece, launches, host, inputs)
    return [host[buffer] for buffer in plan.outputs]
