"""Groups jobs into passes, so that those over the same axes read their data once."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from warpfold.graph import ops
from warpfold.graph.nodes import bind, leaf
from warpfold.graph.ops import Algebra, Node, Nodes
from warpfold.plan.jobs import COORDINATES, Access, Box, Buffer, Job, Tabulation
from warpfold.plan.keyed.kernel import Keyed
from warpfold.plan.keyed.methods import needs_index
from warpfold.plan.layout import Irregular, Layout, can_loop_together, common_factors
from warpfold.plan.nest import CACHE_LINE, Axis, Nest
from warpfold.plan.placing import Placing, placings
from warpfold.plan.routines.work import RoutineWork, folding
from warpfold.plan.schedule import Schedule
from warpfold.plan.stages import Stage, Store, state_leaves
from warpfold.reducers.algebra import carries_in, uses_index
from warpfold.reducers.states import SharedState


class Pass:
    """Jobs that share one loop nest. A job's stage is later than those whose results it uses."""

    def __init__(self, first: Job, schedule: Schedule) -> None:
        self.schedule = schedule
        self._first, self.shape, self.is_reduced = first, first.shape, first.is_reduced
        self.stage_of: dict[Job, int] = {}
        #: The jobs that store one element for each kept position.
        self._kept: set[Job] = set()
        #: Each job's accesses, along the axes of the pass.
        self._placed: dict[Job, dict[Access, Access]] = {}
        self._accesses: dict[Access, None] = {}
        self._field_count = 0
        placing = Placing(is_kept=first.is_elementwise)
        self._add(first, placing, _placed(first, placing), 0)

    def _add(self, job: Job, placing: Placing, placed: dict[Access, Access], stage: int) -> None:
        self.stage_of[job], self._placed[job] = stage, placed
        self._accesses |= dict.fromkeys(placed.values())
        self._field_count += _field_count(job)
        if placing.is_kept:
            self._kept.add(job)

    @property
    def needs(self) -> set[Job]:
        """The jobs of other passes that must be done first."""
        return {other for job in self.stage_of for other in job.needs} - self.stage_of.keys()

    def try_add(self, job: Job) -> bool:
        # A box has indices of its own, and a pass that merges states takes one as a block.
        first = self._first
        if any(x.tabulation or (x.routine and not x.windows) for x in (first, job)):
            return False
        if job.reduction and job.reduction.is_repeated:
            return False
        can_walk = job.box == first.box and job.merges_states == first.merges_states
        can_walk &= job.windows == first.windows
        if not (can_walk or job.is_elementwise):
            return False
        ways = [x for x in placings(job, first, self._accesses) if can_walk or x.is_kept]
        return any(self._try_placing(job, placing) for placing in ways)

    def _try_placing(self, job: Job, placing: Placing) -> bool:
        try:
            placed = _placed(job, placing)
        except Irregular:
            return False
        shared = (access for access in placed.values() if access in self._accesses)
        if placing.is_rearranged and not any(x.buffer.shape for x in shared):
            return False
        inside = [other for other in job.needs if other in self.stage_of]
        if not inside and _stays_apart(job, self.stage_of, self.schedule):
            return False
        if self._first.routine and not self._keeps_windows(job, placing, placed, inside):
            return False
        if inside and not job.indexed.isdisjoint(x.target.buffer for x in inside):
            return False
        if not all(self._reads_own_row(placed, other) for other in inside):
            return False
        accesses = list(self._accesses | dict.fromkeys(placed.values()))
        if len(accesses) + self._field_count + _field_count(job) > self.schedule.most_operands:
            return False
        if not can_loop_together([access.layout for access in accesses]):
            return False
        if inside and not placing.is_kept and not self._rows_fit_in_cache(accesses):
            return False
        self._add(job, placing, placed, max((self.stage_of[x] + 1 for x in inside), default=0))
        return True

    def _keeps_windows(
        self, job: Job, placing: Placing, placed: dict[Access, Access], inside: Sequence[Job]
    ) -> bool:
        """Whether a job can share a pass over windows: as one more of them, or to use them."""
        if any(len(factors) > 1 for x in placed.values() for factors in x.layout.axes):
            return False
        return bool(inside) if placing.is_kept else not (inside or placing.is_rearranged)

    def _reads_own_row(self, placed: dict[Access, Access], producer: Job) -> bool:
        """Whether each position of a job uses only the producer's result for that position."""
        target = self._placed[producer][producer.target]
        aligned = all(x == target for x in placed.values() if x.buffer is target.buffer)
        return producer.reduction is not None and aligned

    def _rows_fit_in_cache(self, accesses: Sequence[Access]) -> bool:
        schedule = self.schedule
        nest = self._loops(accesses).simplified()
        size = nest.k * nest.element_bytes
        if nest.has_columns:
            return (
                size * min(nest.kept[-1].extent, schedule.narrowest_strip)
                <= schedule.cached_row_bytes
            )
        is_shared = nest.m >= schedule.rows_for_every_core
        return size <= (schedule.shared_cache_row_bytes if is_shared else schedule.cached_row_bytes)

    def _loops(self, accesses: Sequence[Access]) -> Nest:
        loops: dict[bool, list[Axis]] = {False: [], True: []}
        for axis, reduced in enumerate(self.is_reduced):
            factors = common_factors([access.layout.axes[axis] for access in accesses])
            loops[reduced] += itertools.starmap(Axis, factors)
        buffers = tuple(access.buffer for access in accesses)
        offsets = tuple(access.layout.offset for access in accesses)
        return Nest(tuple(loops[False]), tuple(loops[True]), buffers, offsets)

    def _reduced_index(self) -> Access:
        if box := self._first.box:
            return Access(COORDINATES, box.index_layout)
        return Access(COORDINATES, Layout.counting(self.shape, self.is_reduced))

    def nest(self, needed_elsewhere: set[Job]) -> Nest:
        """The pass's loops and expressions. A reduction is stored only if it is needed."""
        if self._first.tabulation:
            return self._keyed_nest(self._first, self._first.tabulation)
        operands: dict[Access, int] = {}
        results: dict[Job, Node] = {}

        def number(job: Job, access: Access) -> int:
            return operands.setdefault(self._placed[job][access], len(operands))

        def values(job: Job) -> Nodes:
            loads = []
            for read in job.reads:
                made_here = next((results[x] for x in read.buffer.writers if x in results), None)
                loads.append(made_here or leaf("load", read.buffer.dtype, number(job, read)))
            return bind(job.values, {"load": loads})

        def stores(jobs: Sequence[Job]) -> tuple[Store, ...]:
            found = [(job, results[job] if job.reduction else values(job)[0]) for job in jobs]
            return tuple((number(job, job.target), value) for job, value in found)

        first = self._first
        if first.routine and not first.reduction:
            work = RoutineWork(first.routine, values(first), target=number(first, first.target))
            marker = operands.setdefault(first.marker, len(operands))
            return replace(self._loops(list(operands)), index_operand=marker, routine=work)
        stages: list[Stage] = []
        walkers = [job for job in self.stage_of if job not in self._kept]
        for stage in sorted({self.stage_of[job] for job in walkers}):
            jobs = [job for job in walkers if self.stage_of[job] == stage]
            reductions = {job: job.reduction for job in jobs if job.reduction}
            reducers = tuple((x.algebra, x.result, values(job)) for job, x in reductions.items())
            fused = _fused(reducers, len(stages))
            results.update(zip(reductions, fused.results, strict=True))
            full_size = stores([job for job in jobs if not job.reduction])
            has_more_to_do = full_size or any(job.scans for job in jobs)
            shortcuts = () if has_more_to_do else (fused.is_final, fused.screen)
            if fused.block or full_size:  # An unrolled reduction has nothing to walk.
                stages.append(Stage(fused.block, fused.combine, full_size, *shortcuts))
        stored = [x for x in results if x in needed_elsewhere or x.target.buffer.is_result]
        kept = stores(stored + [job for job in self.stage_of if job in self._kept])
        if first.routine:
            folds = [(job.routine, values(job)) for job in walkers if job.routine]
            marker = operands.setdefault(first.marker, len(operands))
            nest = self._loops(list(operands))
            return replace(nest, index_operand=marker, stores=kept, routine=folding(folds))
        algebras = [job.reduction.algebra for job in results if job.reduction]
        index = None
        if any(map(uses_index, algebras)):
            index = operands.setdefault(self._reduced_index(), len(operands))
        return replace(
            self._loops(list(operands)),
            commutative=all(x.commutative for x in algebras) and not any(x.scans for x in walkers),
            index_operand=index,
            stages=tuple(stages),
            stores=kept,
        )

    def _keyed_nest(self, job: Job, tabulation: Tabulation) -> Nest:
        op, method, states, table = tabulation
        accesses, count, is_indexed = [*job.reads, states], op.key_count, needs_index(op.keying)
        keyed = Keyed(
            method, job.values[:count], job.values[count:], op.keying, op.groups, len(job.reads)
        )
        if op.keying.running:
            keyed = keyed._replace(result=len(accesses))
            accesses.append(job.target)
        accesses += [self._reduced_index()] * is_indexed
        index = len(accesses) - 1 if is_indexed else None
        # The method was chosen for the axes in their own order.
        return replace(
            self._loops(accesses), commutative=False, index_operand=index, keyed=keyed, table=table
        )


@functools.lru_cache(maxsize=256)
def _fused(reducers: tuple[tuple[Algebra, int, Nodes], ...], stage: int) -> Algebra:
    """A stage's reducers as one, with the chosen result of each in terms of the stage's state."""
    shared = SharedState([(algebra, args) for algebra, _, args in reducers])
    state = state_leaves(stage, shared.block)
    results = tuple(shared.finish(state, at)[n] for at, (_, n, _) in enumerate(reducers))
    screen = shared.screen and bind([shared.screen], {"state": state})[0]
    return Algebra(
        shared.block, shared.combine, results, shared.commutative, shared.is_final, screen=screen
    )


def _field_count(job: Job) -> int:
    """The fields of the job's states. Each becomes an operand if the pass is split."""
    carried = sum(x.expect(ops.Carry).size for x in carries_in(job.values)) if job.scans else 0
    return carried + (len(job.reduction.algebra.block) if job.reduction else 0)


def _stays_apart(job: Job, others: Collection[Job], schedule: Schedule) -> bool:
    """Whether a job that needs none of these is better off in another pass."""
    buffer, layout = job.target
    offsets = (other.target.layout.offset for other in others if other.target.buffer is buffer)
    if any(abs(offset - layout.offset) < CACHE_LINE for offset in offsets):
        return False  # Operands of a join that interleave in memory are written together.
    is_joined = isinstance(job.root.op, ops.Assemble) and buffer.is_temporary
    if is_joined and buffer.nbytes > schedule.cached_row_bytes:
        return True  # Bands without this operand can then skip its pass.
    if job.is_elementwise and math.prod(job.shape) < schedule.least_elements_to_store:
        return False  # Its launch would be most of its time.
    own, theirs = _arrays_of([job]), _arrays_of(others)
    return (
        bool(own) and own.isdisjoint(theirs) and len(own | theirs) > schedule.most_unrelated_arrays
    )


def _arrays_of(jobs: Iterable[Job]) -> set[Buffer]:
    return {read.buffer for job in jobs for read in job.reads if read.buffer.shape}


def _placed(job: Job, placing: Placing) -> dict[Access, Access]:
    return {
        x: Access(x.buffer, functools.reduce(Layout.viewed, placing.views, x.layout))
        for x in (job.target, *job.reads)
    }


def group_into_passes(jobs: Sequence[Job], schedule: Schedule) -> list[Pass]:
    """Puts each job in the first pass that can take it, after those that it needs."""
    depth: dict[Job, int] = {}
    for job in jobs:
        depth[job] = max((depth[other] + 1 for other in job.needs), default=0)
    passes: list[Pass] = []
    place: dict[Job, int] = {}

    def rank(job: Job) -> tuple[int, bool, int, Box | tuple[()]]:
        """Small jobs go first, so that the large pass that uses their results can finish them."""
        return depth[job], job.is_elementwise, math.prod(job.shape), job.box or ()

    for job in sorted(jobs, key=rank):
        earliest = max((place[other] for other in job.needs), default=0)
        candidates = range(max(earliest, len(passes) - schedule.open_passes), len(passes))
        place[job] = next((at for at in candidates if passes[at].try_add(job)), len(passes))
        if place[job] == len(passes):
            passes.append(Pass(job, schedule))
    return passes


class PassLoops(NamedTuple):
    """A pass, or one band of it, and its loops."""

    jobs: Pass
    nest: Nest


def to_loops(passes: Sequence[Pass]) -> list[PassLoops]:
    """Works from the end, so that an empty pass is left out with all that only it needs."""
    needed, loops = set[Job](), list[PassLoops]()
    for jobs in reversed(passes):
        nest = jobs.nest(needed)
        if nest.m and nest.written:
            needed |= jobs.needs
            loops.append(PassLoops(jobs, nest))
    return loops[::-1]
