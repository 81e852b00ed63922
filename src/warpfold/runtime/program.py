"""A plan, compiled and ready to run on any arrays of the shapes and strides it was made for."""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from warpfold.graph.dtypes import Array
from warpfold.graph.ops import Node
from warpfold.plan import schedule
from warpfold.plan.cpu.launch import Launch
from warpfold.plan.cpu.target import Cpu
from warpfold.plan.jobs import Buffer
from warpfold.plan.planner import make_plan
from warpfold.plan.plans import Plan
from warpfold.plan.reuse import shared_places
from warpfold.plan.schedule import Schedule
from warpfold.runtime import loader, options, threads
from warpfold.runtime.compiler import compiling, entry_point, processor
from warpfold.runtime.shortcuts import Writer


class _Call(NamedTuple):
    #: Takes the kernel's arrays.
    run: Callable[..., Any]
    #: Where those are among the program's.
    places: list[int]


class Program:
    def __init__(self, plan: Plan[Launch]) -> None:
        used = [x.buffers for x in plan.launches]
        # A kernel takes only an array's address, so a temporary can lie in any that is as large.
        hosts = shared_places(used, (x for buffers in used for x in buffers if x.is_temporary))
        allocated = list(dict.fromkeys([*plan.outputs, *hosts.values()]))
        self._allocations = list(map(_allocation, allocated))
        self._output_count = len(plan.outputs)
        places = {buffer: place for place, buffer in enumerate(allocated)}

        def place(buffer: Buffer) -> int:
            if buffer.slot is None:
                return places[hosts.get(buffer, buffer)]
            return len(allocated) + buffer.slot

        self._calls = [
            _Call(_runner(x, plan.schedule), list(map(place, x.buffers))) for x in plan.launches
        ]
        self.part_count = max(len(allocated), len(self._calls))

    def __call__(self, inputs: list[Array]) -> list[Array]:
        arrays = [*starmap(operator.call, self._allocations), *inputs]
        for run, places in self._calls:
            run(*map(arrays.__getitem__, places))
        return arrays[: self._output_count]

    def write(self, writer: Writer, inputs: Sequence[str]) -> list[str]:
        """Adds what a call does to a shortcut. Gives the names of the results."""
        arrays = [*(writer.let(writer.call(*x)) for x in self._allocations), *inputs]
        for run, places in self._calls:
            writer.add(f"{writer.name(run)}({', '.join(arrays[at] for at in places)})")
        return arrays[: self._output_count]


def _allocation(buffer: Buffer) -> tuple[Any, ...]:
    """A function and its arguments."""
    if list(buffer.strides) == Buffer.dense(buffer.dtype, buffer.shape).strides:
        return np.empty, buffer.shape, buffer.dtype
    return np.ndarray, buffer.shape, buffer.dtype, None, 0, buffer.strides


def _runner(launch: Launch, schedule: Schedule) -> Any:
    items, each = launch.item_count, max(launch.effort // launch.item_count, 1)
    useful = min(launch.effort // schedule.effort_per_thread, items)
    if useful < 2 and launch.effort < schedule.effort_per_call:
        useful, least, shares, budget = 0, items, 1, items
    else:
        least = max(schedule.least_effort_per_claim // each, 1)
        budget = schedule.effort_per_call // each
        shares = max(
            schedule.shares_per_core * options.core_count(),
            launch.effort // schedule.effort_per_call,
        )
    numbers = (items, least, shares, budget, *launch.starts, *launch.arguments)
    entry, parameters = entry_point(launch.kernel), struct.pack(f"{len(numbers)}q", *numbers)
    if useful:
        return functools.partial(_run_shared, entry, parameters, useful)
    if launch.effort < schedule.least_effort_without_gil:
        return loader.quick_call(entry, parameters)
    return functools.partial(entry, None, parameters)


def _run_shared(entry: Any, parameters: bytes, useful_threads: int, *arrays: Array) -> None:
    threads.run_shared(entry, (parameters, *arrays), min(useful_threads, options.thread_count()))


def plan_for(outputs: Sequence[Node]) -> Plan[Launch]:
    with compiling:
        machine = {"vector_bytes": processor().vector_bytes, "cores": options.core_count()}
        return make_plan(outputs, Cpu(schedule.DEFAULT._replace(**machine)))


@functools.lru_cache(maxsize=512)
def program_for(outputs: tuple[Node, ...]) -> Program:
    with compiling:
        return Program(plan_for(outputs))
