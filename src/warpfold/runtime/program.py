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
from warpfold.runtime import options, threads
from warpfold.runtime.compiler import compiling, entry_point, processor

_allocate: Callable[..., Array] = np.ndarray


class _Call(NamedTuple):
    entry: Any
    parameters: bytes
    #: Picks the kernel's arrays from the program's.
    pick: Callable[[list[Array]], Sequence[Array]]
    #: How many threads would pay off; 0 if the call is too short to need interrupting either.
    threads: int


class Program:
    def __init__(self, plan: Plan[Launch]) -> None:
        used = [x.buffers for x in plan.launches]
        # A kernel takes only an array's address, so a temporary can lie in any that is as large.
        hosts = shared_places(used, (x for buffers in used for x in buffers if x.is_temporary))
        allocated = list(dict.fromkeys([*plan.outputs, *hosts.values()]))
        self._allocations = [
            (x.shape, x.dtype, None, 0, x.strides) if len(x.shape) > 1 else (x.shape, x.dtype)
            for x in allocated
        ]
        self._output_count = len(plan.outputs)
        places = {buffer: place for place, buffer in enumerate(allocated)}

        def place(buffer: Buffer) -> int:
            if buffer.slot is None:
                return places[hosts.get(buffer, buffer)]
            return len(allocated) + buffer.slot

        self._calls = [_call(x, list(map(place, x.buffers)), plan.schedule) for x in plan.launches]

    def __call__(self, inputs: list[Array]) -> list[Array]:
        arrays = [*starmap(_allocate, self._allocations), *inputs]
        for entry, parameters, pick, useful_threads in self._calls:
            if useful_threads:
                count = min(useful_threads, options.thread_count())
                threads.run_shared(entry, (parameters, *pick(arrays)), count)
            else:
                entry(None, parameters, *pick(arrays))
        return arrays[: self._output_count]


def _call(launch: Launch, places: list[int], schedule: Schedule) -> _Call:
    items, each = launch.item_count, max(launch.effort // launch.item_count, 1)
    threads = min(launch.effort // schedule.effort_per_thread, items)
    if threads < 2 and launch.effort < schedule.effort_per_call:
        threads, least, shares, budget = 0, items, 1, items
    else:
        least, budget = (
            max(schedule.least_effort_per_claim // each, 1),
            schedule.effort_per_call // each,
        )
        shares = max(
            schedule.shares_per_core * options.core_count(),
            launch.effort // schedule.effort_per_call,
        )
    numbers = (items, least, shares, budget, *launch.starts, *launch.arguments)
    only = slice(places[0], places[0] + 1)
    pick = operator.itemgetter(*places) if len(places) > 1 else operator.itemgetter(only)
    parameters = struct.pack(f"{len(numbers)}q", *numbers)
    return _Call(entry_point(launch.kernel), parameters, pick, threads)


def plan_for(outputs: Sequence[Node]) -> Plan[Launch]:
    with compiling:
        machine = {"vector_bytes": processor().vector_bytes, "cores": options.core_count()}
        return make_plan(outputs, Cpu(schedule.DEFAULT._replace(**machine)))


@functools.lru_cache(maxsize=512)
def program_for(outputs: tuple[Node, ...]) -> Program:
    with compiling:
        return Program(plan_for(outputs))
