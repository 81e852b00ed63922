"""Plans a traced call for a GPU device, and runs it there."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from warpfold.arrays.resident import Resident
from warpfold.caches import Cache
from warpfold.devices import autotuning
from warpfold.devices.base import Device
from warpfold.devices.kernels import require_aligned
from warpfold.devices.registry import device_for
from warpfold.devices.runs import KERNEL_NAME, InPlaceRun, run_on_copies
from warpfold.generate.grid.kernel import generate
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
from warpfold.plan.plans import Plan
from warpfold.plan.tuning import Tuning
from warpfold.runtime.compiler import compiling
from warpfold.runtime.options import Placement, TuningChoice

_runs = Cache[InPlaceRun](512)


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
            run_with = functools.cache(lambda tuning: InPlaceRun(device, plan_with(tuning)))
            usual = plan_with(None)
            texts = (to_text(generate(x.kernel, KERNEL_NAME)) for x in usual.launches)
            name = repr([*texts, *(x.numbers for x in usual.launches)])
            tuning = autotuning.fastest(device, name, usual, lambda x: run_with(x)(inputs))
        return device, plan_with(tuning)

    def __call__(self, inputs: list[Any]) -> list[Any]:
        residents = [x for x in inputs if type(x) is Resident]
        if not residents:
            return run_on_copies(*self.plan(inputs), inputs)
        device = device_for(self._placement, residents, "cuda")
        if residents[0].home.device:
            inputs = [_from_buffer_start(x) if type(x) is Resident else x for x in inputs]
        key = self._outputs, device, self._placement.tuning, *map(_alignment, inputs)
        if (run := _runs.get(key)) is None:
            run = _runs[key] = InPlaceRun(*self.plan(inputs))
        return run(inputs)


def _from_buffer_start(given: Resident) -> Resident:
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
