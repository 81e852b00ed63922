"""From the results of a graph to the launches that compute them."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from warpfold.graph.nodes import Node
from warpfold.plan.bands import Step, in_bands
from warpfold.plan.cutter import cut_into_jobs
from warpfold.plan.jobs import Buffer
from warpfold.plan.launch import Launch, launch, launch_rest, shifted, specialise
from warpfold.plan.nest import Nest
from warpfold.plan.passes import Pass, group_into_passes
from warpfold.plan.split import split
from warpfold.plan.storage import worth_banding, worth_reusing, worth_storing
from warpfold.plan.tiling import Machine, tile


class PlannedPass(NamedTuple):
    """A pass, or one band of it."""

    jobs: Pass
    nest: Nest
    #: One, unless K is split.
    launches: list[Launch]


class Plan(NamedTuple):
    passes: list[PlannedPass]
    outputs: list[Buffer]

    @property
    def launches(self) -> list[Launch]:
        return [launch for planned in self.passes for launch in planned.launches]


def make_nests(outputs: Sequence[Node]) -> tuple[list[Step], list[Buffer]]:
    """The work to do, in order and for any device, and the buffer of each output."""
    stored = worth_storing(outputs)
    steps, results = _steps(outputs, stored)
    if banded := worth_banding(steps):
        other, buffers = _steps(outputs, stored | banded)
        # A buffer that is held in bands has been replaced by one that no job writes.
        whole = {buffer for _, nest in other for buffer in nest.buffers} - set(buffers)
        if not any(job.root in banded for buffer in whole for job in buffer.writers):
            return other, buffers
    return steps, results


def _steps(outputs: Sequence[Node], stored: set[Node]) -> tuple[list[Step], list[Buffer]]:
    jobs, buffers = cut_into_jobs(outputs, stored, ())
    passes = group_into_passes(jobs)
    if reuses := worth_reusing(outputs, passes):
        jobs, buffers = cut_into_jobs(outputs, stored, reuses)
        passes = group_into_passes(jobs)
    needed_elsewhere = {other for x in passes for other in x.needs}
    steps = [Step(x, nest) for x in passes if (nest := x.nest(needed_elsewhere)).m]
    return [Step(x, nest.simplified()) for x, nest in in_bands(steps, buffers)], buffers


def make_plan(outputs: Sequence[Node], machine: Machine) -> Plan:
    steps, buffers = make_nests(outputs)
    passes: list[PlannedPass] = []
    # The bands of a pass mostly differ only in where they start.
    planned: dict[Nest, PlannedPass] = {}
    for jobs, nest in steps:
        shape = replace(nest, offsets=())
        if twin := planned.get(shape):
            shifts = list(map(operator.sub, nest.offsets, twin.nest.offsets))
            passes.append(PlannedPass(jobs, nest, [shifted(x, shifts) for x in twin.launches]))
        else:
            planned[shape] = PlannedPass(jobs, nest, list(_launches(nest, machine)))
            passes.append(planned[shape])
    return Plan(passes, buffers)


def _launches(whole: Nest, machine: Machine) -> Iterator[Launch]:
    for nest, rest in split(whole, machine.vector_bytes):
        tiling = tile(nest, machine)
        main = launch(specialise(nest, tiling, machine.vector_bytes), nest, tiling)
        yield main
        if rest:
            yield launch_rest(main, rest)
