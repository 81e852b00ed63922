"""From the results of a graph to the launches that compute them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from warpfold.graph.nodes import Node
from warpfold.plan.jobs import Buffer, cut_into_jobs
from warpfold.plan.launch import Launch, launch, launch_rest, specialise
from warpfold.plan.nest import Nest
from warpfold.plan.passes import Pass, group_into_passes
from warpfold.plan.split import split
from warpfold.plan.tiling import Machine, tile


class PlannedPass(NamedTuple):
    jobs: Pass
    nest: Nest
    #: One, or if K is split, those that fold chunks and then one that merges them.
    launches: list[Launch]


class Plan(NamedTuple):
    passes: list[PlannedPass]
    outputs: list[Buffer]

    @property
    def launches(self) -> list[Launch]:
        return [launch for planned in self.passes for launch in planned.launches]


def make_nests(outputs: Sequence[Node]) -> tuple[list[tuple[Pass, Nest]], list[Buffer]]:
    """The passes that have work to do, for any device, and the buffer of each output."""
    jobs, buffers = cut_into_jobs(outputs)
    passes = group_into_passes(jobs)
    needed_elsewhere = {
        other
        for x in passes
        for job in x.stage_of
        for other in job.needs
        if other not in x.stage_of
    }
    nests = [(group, group.nest(needed_elsewhere)) for group in passes]
    return [(group, nest) for group, nest in nests if nest.m], buffers


def make_plan(outputs: Sequence[Node], machine: Machine) -> Plan:
    nests, buffers = make_nests(outputs)
    return Plan([PlannedPass(x, nest, _launches(nest, machine)) for x, nest in nests], buffers)


def _launches(nest: Nest, machine: Machine) -> list[Launch]:
    def whole(nest: Nest) -> Launch:
        tiling = tile(nest, machine)
        return launch(specialise(nest, tiling, machine.vector_bytes), nest, tiling)

    parts = split(nest, machine.vector_bytes)
    if parts is None:
        return [whole(nest)]
    main = whole(parts.chunks)
    rest = [launch_rest(main, parts.rest)] if parts.rest else []
    return [main, *rest, whole(parts.merge)]
