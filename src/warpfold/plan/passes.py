"""Groups jobs into passes, so that those over the same axes read their data once."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from warpfold.graph.nodes import Node, substitute, walk
from warpfold.plan.jobs import COORDINATES, Access, Job, can_loop_together
from warpfold.plan.kernel import Stage, Store, state_leaves
from warpfold.plan.layout import Layout, common_factors
from warpfold.plan.nest import Axis, Nest
from warpfold.reducers.algebra import Algebra, Nodes, leaf, leaves, product

# A row that is walked twice should come from the second- or third-level cache the second time.
_CACHED_ROW_BYTES = 1 << 20
# Longer rows still fit the third level, and are worth chaining when each core gets some.
_SHARED_CACHE_ROW_BYTES, _ROWS_FOR_EVERY_CORE = 1 << 22, 16
# Columns are read at memory speed only in strips at least this wide.
_NARROWEST_STRIP = 512


class Pass:
    """Jobs that share one loop nest. A job's stage is later than those whose results it uses."""

    def __init__(self, first: Job) -> None:
        self.shape, self.is_reduced = first.shape, first.is_reduced
        pairs = zip(self.shape, self.is_reduced, strict=True)
        self._kept_shape = tuple(extent for extent, reduced in pairs if not reduced)
        self.stage_of = {first: 0}

    def try_add(self, job: Job) -> bool:
        is_kept = self._is_kept(job)
        same_axes = job.reduction is None or job.is_reduced == self.is_reduced
        if not is_kept and not (job.shape == self.shape and same_axes):
            return False
        inside = [other for other in job.needs if other in self.stage_of]
        if not all(self._reads_own_row(job, other) for other in inside):
            return False
        accesses = self._accesses([*self.stage_of, job])
        if not can_loop_together([access.layout for access in accesses]):
            return False
        needs_whole_rows = not is_kept and (bool(inside) or job.reduction is None)
        if needs_whole_rows and not self._rows_fit_in_cache(accesses):
            return False
        self.stage_of[job] = max((self.stage_of[other] + 1 for other in inside), default=0)
        return True

    def _is_kept(self, job: Job) -> bool:
        """Whether the job stores one element for each kept position."""
        return job.reduction is None and job.shape == self._kept_shape

    def _in_domain(self, job: Job, access: Access) -> Access:
        if not self._is_kept(job):
            return access
        own = iter(access.layout.axes)
        pairs = zip(self.shape, self.is_reduced, strict=True)
        axes = tuple(((extent, 0),) if reduced else next(own) for extent, reduced in pairs)
        return Access(access.buffer, Layout(access.layout.offset, axes))

    def _reads_own_row(self, job: Job, producer: Job) -> bool:
        """Whether each position of the job uses only the producer's result for that position."""
        buffer = producer.target.buffer
        reads = [read.attribute for read in job.reads if read.attribute.buffer is buffer]
        aligned = all(self._in_domain(job, read) == producer.target for read in reads)
        return producer.reduction is not None and aligned

    def _accesses(self, jobs: Sequence[Job]) -> list[Access]:
        return list(
            dict.fromkeys(
                self._in_domain(job, access)
                for job in jobs
                for access in (job.target, *(read.attribute for read in job.reads))
            )
        )

    def _rows_fit_in_cache(self, accesses: Sequence[Access]) -> bool:
        nest = self._loops(accesses).simplified()
        size = nest.k * nest.element_bytes
        if nest.kept and nest.reduced and nest.pitch(nest.kept[-1]) < nest.pitch(nest.reduced[-1]):
            return size * min(nest.kept[-1].extent, _NARROWEST_STRIP) <= _CACHED_ROW_BYTES
        is_shared = nest.m >= _ROWS_FOR_EVERY_CORE
        return size <= (_SHARED_CACHE_ROW_BYTES if is_shared else _CACHED_ROW_BYTES)

    def _loops(self, accesses: Sequence[Access]) -> Nest:
        loops: dict[bool, list[Axis]] = {False: [], True: []}
        for axis, reduced in enumerate(self.is_reduced):
            factors = common_factors([access.layout.axes[axis] for access in accesses])
            loops[reduced] += itertools.starmap(Axis, factors)
        buffers = tuple(access.buffer for access in accesses)
        offsets = tuple(access.layout.offset for access in accesses)
        return Nest(tuple(loops[False]), tuple(loops[True]), buffers, offsets)

    def _reduced_index(self) -> Access:
        axes, stride = [], 1
        for extent, reduced in zip(self.shape[::-1], self.is_reduced[::-1], strict=True):
            axes.append(((extent, stride * reduced),))
            stride *= extent if reduced else 1
        return Access(COORDINATES, Layout(0, tuple(reversed(axes))))

    def nest(self, needed_elsewhere: set[Job]) -> Nest:
        """The pass's loops and expressions. A reduction is stored only for another pass."""
        operands: dict[Access, int] = {}
        results: dict[Job, Node] = {}

        def number(job: Job, access: Access) -> int:
            return operands.setdefault(self._in_domain(job, access), len(operands))

        def values(job: Job) -> Nodes:
            loads = {}
            for read in job.reads:
                made_here = [results[x] for x in read.attribute.buffer.writers if x in results]
                loads[read] = (
                    made_here[0]
                    if made_here
                    else leaf("load", read.dtype, number(job, read.attribute))
                )
            return substitute(job.values, loads)

        def stores(jobs: Sequence[Job]) -> tuple[Store, ...]:
            found = [(job, results[job] if job.reduction else values(job)[0]) for job in jobs]
            return tuple((number(job, job.target), value) for job, value in found)

        stages: list[Stage] = []
        walkers = [job for job in self.stage_of if not self._is_kept(job)]
        for stage in sorted({self.stage_of[job] for job in walkers}):
            jobs = [job for job in walkers if self.stage_of[job] == stage]
            reductions = {job: job.reduction for job in jobs if job.reduction}
            parts = tuple((x.algebra, x.result, values(job)) for job, x in reductions.items())
            fused = _fused(parts, len(stages))
            results.update(zip(reductions, fused.results, strict=True))
            full_size = stores([job for job in jobs if not job.reduction])
            stages.append(Stage(fused.block, fused.combine, full_size))
        stored = [job for job in results if job in needed_elsewhere]
        kept = stores(stored + [job for job in self.stage_of if self._is_kept(job)])
        algebras = [job.reduction.algebra for job in results if job.reduction]
        index = None
        if any(map(_uses_index, algebras)):
            index = operands.setdefault(self._reduced_index(), len(operands))
        return replace(
            self._loops(list(operands)),
            commutative=all(algebra.commutative for algebra in algebras),
            index_operand=index,
            stages=tuple(stages),
            stores=kept,
        ).simplified()


@functools.lru_cache(maxsize=256)
def _fused(parts: tuple[tuple[Algebra, int, Nodes], ...], stage: int) -> Algebra:
    """The product of a stage's reducers, with one result each, in terms of the stage's state."""
    whole = product([(x._replace(results=(x.results[n],)), args) for x, n, args in parts])
    states = dict(zip(leaves("left", whole.block), state_leaves(stage, whole.block), strict=True))
    return whole._replace(results=substitute(whole.results, states))


@functools.lru_cache(maxsize=256)
def _uses_index(algebra: Algebra) -> bool:
    return any(source.op == "position" for source in walk(algebra.block))


def group_into_passes(jobs: Sequence[Job]) -> list[Pass]:
    depth: dict[Job, int] = {}
    for job in jobs:
        depth[job] = max((depth[other] + 1 for other in job.needs), default=0)
    passes: list[Pass] = []
    place: dict[Job, int] = {}
    # Small jobs go first, so that the large pass that uses their results can finish the work.
    for job in sorted(jobs, key=lambda x: (depth[x], x.reduction is None, math.prod(x.shape))):
        earliest = max((place[other] for other in job.needs), default=0)
        candidates = range(earliest, len(passes))
        place[job] = next((at for at in candidates if passes[at].try_add(job)), len(passes))
        if place[job] == len(passes):
            passes.append(Pass(job))
    return passes
