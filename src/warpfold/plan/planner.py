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
from warpfold.plan.tiling import Tiling, tile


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


def make_plan(outputs: Sequence[Node], vector_bytes: int) -> Plan:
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
    planned = [PlannedPass(x, nest, _launches(nest, vector_bytes)) for x, nest in nests if nest.m]
    return Plan(planned, buffers)


def _launches(nest: Nest, vector_bytes: int) -> list[Launch]:
    def whole(nest: Nest, tiling: Tiling | None = None) -> Launch:
        tiling = tiling or tile(nest, vector_bytes)
        return launch(specialise(nest, tiling, vector_bytes), nest, tiling)

    tiling = tile(nest, vector_bytes)
    parts = split(nest, tiling)
    if parts is None:
        return [whole(nest, tiling)]
    main = whole(parts.chunks)
    rest = [launch_rest(main, parts.rest)] if parts.rest else []
    return [main, *rest, whole(parts.merge)]
