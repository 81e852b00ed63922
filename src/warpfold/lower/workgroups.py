"""Reductions and scans over a workgroup, as those of subgroups joined through shared memory.

Each subgroup leaves its total in shared memory. After a barrier, the first threads take one total
each and do the same again, until one subgroup holds them all.

Nothing that is read after the last barrier is written before the first. So the next collective may
use the same memory at once, be it another op or the same one in a loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from warpfold.ir import build
from warpfold.ir.dialects import gpu, memref
from warpfold.ir.types import WORKGROUP, MemRefType, ScalarType, Type, VectorType
from warpfold.ir.value import Value
from warpfold.lower.combiners import Combiner, State
from warpfold.lower.sites import Site
from warpfold.lower.subgroups import TeamLanes
from warpfold.lower.threads import Team, as_i32, lane_id, subgroup_id


@dataclass(frozen=True)
class _Slots:
    """A state in shared memory for each thread of a team, with a buffer for each value."""

    team: Team
    buffers: list[Value]

    def load(self, slot: Value) -> State:
        return [build.emit(memref.LoadOp(buffer, slot)).result for buffer in self.buffers]

    def store(self, slot: Value, state: State) -> None:
        for value, buffer in zip(state, self.buffers, strict=True):
            build.emit(memref.StoreOp(value, buffer, slot))


class Workgroup:
    """Emits one collective, which every thread must reach. Each has at least one barrier."""

    def __init__(self, site: Site, warp_size: int, types: Sequence[Type], combiner: Combiner):
        self._site, self._types, self._combiner = site, types, combiner
        self._everyone = Team.workgroup(site.workgroup_size, warp_size)

    def reduce(self, state: State) -> State:
        lanes = TeamLanes(self._everyone)
        state = lanes.reduce(state, self._combiner)
        if self._everyone.is_one_subgroup:
            _barrier()
            return state
        totals = self._slots("totals", self._everyone.per_subgroup())
        _store_total(totals, lanes, state)
        _barrier()
        while totals.team.limit > 1:
            team = totals.team
            next_totals = self._slots("totals", team.per_subgroup())
            thread = self._thread()
            with _only_in(team, thread):
                lanes = TeamLanes(team)
                _store_total(next_totals, lanes, lanes.reduce(totals.load(thread), self._combiner))
            _barrier()
            totals = next_totals
        return totals.load(build.as_index(0))

    def scan(self, state: State, first: State) -> State:
        """The scan, which is exclusive if there is a `first` state."""
        combiner, lanes = self._combiner, TeamLanes(self._everyone)
        state = lanes.scan(state, combiner)
        if self._everyone.is_one_subgroup:
            _barrier()
            return lanes.shift(state, first) if first else state
        totals = self._slots("totals", self._everyone.per_subgroup())
        _store_total(totals, lanes, state)
        _barrier()
        prefixes = self._scan_slots(totals)
        subgroup = subgroup_id()
        if not first:
            return build.if_else(
                subgroup > 0,
                lambda: combiner.combine(prefixes.load(subgroup - 1), state),
                lambda: state,
            )
        previous, exists = lanes.read_previous(state)

        def after_prefix() -> State:
            prefix = prefixes.load(subgroup - 1)
            return combiner.combine_if(exists, prefix, previous, otherwise=prefix)

        return build.if_else(
            subgroup > 0, after_prefix, lambda: build.select_each(exists, previous, first)
        )

    def _scan_slots(self, source: _Slots) -> _Slots:
        """The inclusive scan of some slots, in new ones that every thread may read."""
        team, thread = source.team, self._thread()
        scanned = self._slots("prefixes", team)
        totals = None if team.is_one_subgroup else self._slots("totals", team.per_subgroup())
        with _only_in(team, thread):
            lanes = TeamLanes(team)
            state = lanes.scan(source.load(thread), self._combiner)
            scanned.store(thread, state)
            if totals:
                _store_total(totals, lanes, state)
        _barrier()
        if totals:
            prefixes, subgroup = self._scan_slots(totals), subgroup_id()
            with _only_in(team, thread), build.only_if(subgroup > 0):
                prefix = prefixes.load(subgroup - 1)
                scanned.store(thread, self._combiner.combine(prefix, scanned.load(thread)))
            _barrier()
        return scanned

    def _thread(self) -> Value:
        return subgroup_id() * self._everyone.warp_size + lane_id()

    def _slots(self, purpose: str, team: Team) -> _Slots:
        """Shared memory for a team. The teams of one collective differ in size, so none share."""
        buffers = []
        for position, type_ in enumerate(self._types):
            assert isinstance(type_, ScalarType | VectorType)
            buffer_type = MemRefType((team.limit,), type_, space=WORKGROUP)
            buffers.append(self._site.shared_buffer((purpose, position), buffer_type))
            buffers[-1].hint = purpose
        return _Slots(team, buffers)


def _barrier() -> None:
    build.emit(gpu.BarrierOp())


def _only_in(team: Team, thread: Value) -> AbstractContextManager[None]:
    return build.only_if(as_i32(thread) < team.count)


def _store_total(totals: _Slots, lanes: TeamLanes, state: State) -> None:
    """The last lane stores its state, which after a reduction or a scan is the total."""
    with build.only_if(build.compare("eq", lanes.lane + 1, lanes.width)):
        totals.store(subgroup_id(), state)
