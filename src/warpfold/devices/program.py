"""Runs a traced call on a GPU device: the one launch path behind every driver."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from warpfold.arrays.host import bytes_under, is_copied
from warpfold.arrays.resident import Resident
from warpfold.caches import Cache
from warpfold.devices import autotuning
from warpfold.devices.base import Device, DeviceError, Launcher, View
from warpfold.devices.kernels import compiled, require_aligned
from warpfold.devices.registry import device_for
from warpfold.generate.grid.kernel import generate
from warpfold.graph.dtypes import Array
from warpfold.graph.nodes import node
from warpfold.graph.ops import Input, Node, Slice
from warpfold.ir.printer import to_text
from warpfold.plan import schedule
from warpfold.plan.grid.alignment import ACCESS_BYTES
from warpfold.plan.grid.launch import GridLaunch
from warpfold.plan.grid.target import Gpu, schedule_for
from warpfold.plan.grid.traits import Traits
from warpfold.plan.jobs import Buffer
from warpfold.plan.planner import make_plan
from warpfold.plan.plans import HostView, Piece, Plan
from warpfold.plan.tuning import Tuning
from warpfold.runtime.compiler import compiling
from warpfold.runtime.options import Placement, TuningChoice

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
    tuning: TuningChoice,
    *,
    in_place: bool,
) -> Plan[GridLaunch]:
    """Plans a call. Unless it is `in_place`, each pass works on dense copies of what it touches."""
    hosted = {at: x for at, x in enumerate(inputs) if not isinstance(x, Resident)}
    for resident in (x for x in inputs if isinstance(x, Resident)):
        require_aligned(resident)
    scalars = tuple(at for at, array in hosted.items() if not array.ndim)
    addresses = (0 if at in hosted else x.address % ACCESS_BYTES for at, x in enumerate(inputs))
    known = tuple(addresses) if in_place else None
    chosen = tuning if isinstance(tuning, Tuning) else Tuning()
    numbers = schedule_for(traits, schedule.DEFAULT)
    return _plan(outputs, Gpu(traits, chosen, scalars, known, numbers))


class GpuProgram:
    def __init__(self, outputs: tuple[Node, ...], placement: Placement) -> None:
        self._outputs, self._placement = outputs, placement

    def plan(self, inputs: Sequence[Any]) -> tuple[Device, Plan[GridLaunch]]:
        residents = [x for x in inputs if isinstance(x, Resident)]
        device, tuning = device_for(self._placement, residents, "cuda"), self._placement.tuning
        plan_with = functools.partial(
            plan_for, self._outputs, inputs, device.traits, in_place=bool(residents)
        )
        # Where arrays are copied to the device, the kernels are a small part of the time.
        if tuning == "auto" and residents:
            run_with = functools.cache(lambda tuning: _InPlace(device, plan_with(tuning)))
            usual = plan_with(None)
            texts = (to_text(generate(x.kernel, KERNEL_NAME)) for x in usual.launches)
            name = repr([*texts, *(x.numbers for x in usual.launches)])
            tuning = autotuning.fastest(device, name, usual, lambda x: run_with(x)(inputs))
        return device, plan_with(tuning)

    def __call__(self, inputs: list[Any]) -> list[Any]:
        residents = [x for x in inputs if type(x) is Resident]
        if not residents:
            return _run_on_copies(*self.plan(inputs), inputs)
        device = device_for(self._placement, residents, "cuda")
        if residents[0].home.device:
            inputs = [_at_start(x) if type(x) is Resident else x for x in inputs]
        key = self._outputs, device, self._placement.tuning, *map(_alignment, inputs)
        if (run := _runs.get(key)) is None:
            run = _runs[key] = _InPlace(*self.plan(inputs))
        return run(inputs)


def _at_start(given: Resident) -> Resident:
    """A fused kernel reads a buffer from its start, so a view that lies further in is copied."""
    layout = Buffer(given.dtype, given.shape, given.strides)
    if not (lowest := given.address + layout.start):
        return given
    # As unsigned integers, which every device has.
    size, unsigned = given.itemsize, np.dtype(f"u{given.itemsize}")
    span = range(lowest // size, (lowest + layout.reach) // size)
    whole = replace(given, address=0, dtype=unsigned, shape=(span.stop,), strides=(size,))
    part = node(Slice((span,)), node(Input(0, unsigned, whole.shape, whole.strides)))
    (copy,) = GpuProgram((part,), Placement())([whole])
    return replace(given, original=copy, address=-layout.start)


def _alignment(value: Any) -> int | None:
    return value.address % ACCESS_BYTES if type(value) is Resident else None


def _launchers(device: Device, launch: GridLaunch) -> list[Launcher]:
    """One for each part of the grid. They take a value for each of the launch's buffers."""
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


class _InPlace:
    """A plan for arrays that lie on the device. A GPU outruns Python, so a call does little."""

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


_runs = Cache[_InPlace](512)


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


def _run_on_copies(device: Device, plan: Plan[GridLaunch], inputs: Sequence[Array]) -> list[Array]:
    host = _Host(inputs)
    for piece, launches in plan.pieces:
        _run_piece(device, piece, launches, host, inputs)
    return [host[buffer] for buffer in plan.outputs]
