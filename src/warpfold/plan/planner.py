"""From the results of a graph to the launches that compute them."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from warpfold.graph.nodes import Node
from warpfold.plan.bands import Step, in_bands
from warpfold.plan.cutter import cut_into_jobs
from warpfold.plan.jobs import Buffer, Job
from warpfold.plan.kernel import written_operands
from warpfold.plan.launch import Launch, launch, launch_rest, shifted, specialise
from warpfold.plan.nest import Nest
from warpfold.plan.passes import Pass, group_into_passes
from warpfold.plan.split import split
from warpfold.plan.storage import unrepeatable_scans, worth_banding, worth_reusing, worth_storing
from warpfold.plan.tiling import Machine, tile
from warpfold.plan.turns import in_turns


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
        whole = {buffer for _, nest in other for buffer in nest.buffers if buffer.is_temporary}
        if not any(job.root in banded for buffer in whole for job in buffer.writers):
            return other, buffers
    return steps, results


def _steps(outputs: Sequence[Node], stored: set[Node]) -> tuple[list[Step], list[Buffer]]:
    jobs, buffers = cut_into_jobs(outputs, stored, ())
    passes = group_into_passes(jobs)
    if reuses := worth_reusing(outputs, passes):
        jobs, buffers = cut_into_jobs(outputs, stored, reuses)
        passes = group_into_passes(jobs)
    if unrepeatable := unrepeatable_scans(passes) - stored:
        return _steps(outputs, stored | unrepeatable)
    # From the end, so that what only an empty pass needs is left out too.
    needed, steps = set[Job](), list[Step]()
    for group in reversed(passes):
        nest = group.nest(needed)
        if nest.m and written_operands(nest.stages, nest.stores):
            needed |= group.needs
            steps.insert(0, Step(group, nest))
    return [Step(x, nest.simplified()) for x, nest in in_bands(steps)], buffers


def make_plan(outputs: Sequence[Node], machine: Machine) -> Plan:
    steps, buffers = make_nests(outputs)
    passes: list[PlannedPass] = []
    # The bands of a pass mostly differ only in where they start.
    planned: dict[Nest, PlannedPass] = {}
    turns = (Step(x.jobs, nest) for x in steps for nest in in_turns(x.nest, machine.vector_bytes))
    for jobs, nest in turns:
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
