"""Finds data races by happens-before, so whatever order the simulator ran the threads in.

One access happens before a later one if

- the same thread does both;
- a barrier of their workgroup, or of their subgroup, lies between them;
- it is a read, and both threads have since met in a subgroup collective; or
- its thread, or one that it then met at a barrier, has since released an address, and the later
  thread, or one that then met it at a barrier, has acquired it after that; or
- a chain of such handoffs leads from one to the other.
"""

from __future__ import annotations

import itertools
from typing import Literal, NamedTuple

import numpy as np

from warpfold.sim.handoffs import Atomics, Handoffs
from warpfold.sim.lanes import Array
from warpfold.sim.threads import Batch

Access = Literal["read", "write", "atomic", "atomic read"]

_CONFLICTS: dict[Access, tuple[Access, ...]] = {
    "read": ("write", "atomic"),
    "write": ("write", "atomic", "read", "atomic read"),
    "atomic": ("write", "read"),
    "atomic read": ("write",),
}
_READS = ("read", "atomic read")
#: A time is a tick of the clock above this many bits, which hold the number of the op.
_SITE_BITS = 22


class Race(NamedTuple):
    #: The two threads, as places in the batch.
    later: int
    earlier: int
    earlier_access: Access
    earlier_site: int


class _Trail:
    """For each cell, the lowest and the highest thread among those that still matter.

    Threads are numbered by workgroup, so if any of them is in another workgroup or subgroup than
    the newcomer, one of these two is. A time of 0 marks a cell that nobody has touched.
    """

    def __init__(self, cells: int) -> None:
        self.threads = np.zeros((2, cells), np.int32)
        self.times = np.zeros((2, cells), np.int64)

    def at(self, cells: Array, batch: Batch) -> tuple[Array, Array]:
        """The two threads at each of these cells, as places in the batch, and their times."""
        return self.threads.take(cells, axis=1) - batch.first, self.times.take(cells, axis=1)


class History:
    """The accesses to one buffer during one launch."""

    _numbers = itertools.count()

    def __init__(self, cells: int) -> None:
        self.number, self._cells = next(self._numbers), cells
        self.trails: dict[Access, _Trail] = {}
        #: When a write last changed each cell, and when the thread at each place last wrote any.
        self.changed = np.zeros(cells, np.int64)
        self._wrote = np.zeros(0, np.int64)

    def note_write(self, cells: Array, places: Array, time: int, is_unchanged: Array) -> None:
        self.changed[cells[~is_unchanged]] = time
        self._make_room(places)
        self._wrote[places] = time

    def may_have_written(self, cells: Array, places: Array) -> Array:
        """False where a thread is not among those that wrote the value that its cell holds."""
        self._make_room(places)
        return self._wrote[places] >= np.maximum(self.changed[cells], 1)

    def _make_room(self, places: Array) -> None:
        if places[-1] >= len(self._wrote):
            self._wrote = np.pad(self._wrote, (0, places[-1] + 1 - len(self._wrote)))

    def trail(self, access: Access) -> _Trail:
        if access not in self.trails:
            self.trails[access] = _Trail(self._cells)
        return self.trails[access]


class Clock:
    """What the batches of one launch share."""

    def __init__(self, handoffs: Handoffs | None) -> None:
        """`handoffs` is None for a kernel in which no atomic acquires."""
        self._ticks, self.handoffs = 0, handoffs

    def now(self, site: int = 0, count: int = 1) -> Array:
        self._ticks += count
        return np.arange(self._ticks - count + 1, self._ticks + 1) << _SITE_BITS | site


class Detector:
    """Checks the accesses of one batch."""

    def __init__(self, batch: Batch, clock: Clock) -> None:
        self._batch, self._now, self._handoffs = batch, clock.now, clock.handoffs
        self._barrier = np.zeros(len(batch.groups), np.int64)
        self._subgroup_barrier = np.zeros(batch.count // batch.warp_size, np.int64)
        self._met = np.zeros(batch.count, np.int64)

    def barrier(self, groups: Array) -> None:
        """Note that the workgroups marked in `groups` pass a barrier."""
        self._barrier[groups] = self._now()

    def subgroup_barrier(self, subgroups: Array) -> None:
        """Note that the subgroups marked in `subgroups` pass a barrier."""
        self._subgroup_barrier[subgroups] = self._now()

    def _barriers(self, places: Array) -> Array:
        """When each thread last passed a barrier of its subgroup, and one of its workgroup."""
        subgroups, groups = places // self._batch.warp_size, self._batch.group[places]
        return np.column_stack((self._subgroup_barrier[subgroups], self._barrier[groups]))

    def meet(self, mask: Array) -> None:
        """Note that these threads exchange values within their subgroups."""
        self._met[mask] = self._now()

    def access(
        self,
        history: History,
        access: Access,
        cells: Array,
        places: Array,
        site: int,
        *,
        is_unchanged: Array | None = None,
        acquires: bool = False,
        releases: bool = False,
    ) -> Race | None:
        """Check and record one op. `places`, in rising order, has the thread for each cell.

        `is_unchanged` marks writes of the value that is there. Those race with no other write.
        """
        for earlier in _CONFLICTS[access]:
            if race := self._find(history, earlier, access, cells, places, is_unchanged):
                return race
        # Atomics take effect one thread after another, and plain accesses all at once.
        times = np.broadcast_to(
            self._now(site, len(cells) if access == "atomic" else 1), cells.shape
        )
        self._record(history.trail(access), access, cells, places, times, is_unchanged)
        if is_unchanged is not None:
            history.note_write(cells, places, times[0], is_unchanged)
        if self._handoffs and (acquires or releases):
            threads, barriers = places + self._batch.first, self._barriers(places)
            step = Atomics(history.number, cells, threads, times, barriers, acquires, releases)
            self._handoffs.log.append(step)
        return None

    def _find(
        self,
        history: History,
        earlier: Access,
        later: Access,
        cells: Array,
        places: Array,
        is_unchanged: Array | None,
    ) -> Race | None:
        if earlier not in history.trails:
            return None
        others, times = history.trails[earlier].at(cells, self._batch)
        is_racing = ~self._happened_before(earlier, others, times, places)
        if not is_racing.any():
            return None
        # Several threads may write the same value, and each read it back, in any order.
        if earlier == "write" and is_unchanged is not None:
            is_racing &= ~is_unchanged
        elif earlier == "write" and later in _READS:
            is_between = (others[0] <= places) & (places <= others[1])
            is_racing &= ~(is_between & history.may_have_written(cells, places))
        elif earlier in _READS and is_unchanged is not None:
            (lowest, highest), (written, _) = history.trail("write").at(cells, self._batch)
            is_between = (written != 0) & (lowest <= others) & (others <= highest)
            is_racing &= ~(is_unchanged & is_between & (times > history.changed[cells]))
        if not is_racing.any():
            return None
        at, end = np.nonzero(is_racing.T)
        if self._handoffs:
            first, barriers = self._batch.first, self._barriers(places[at])
            givers, takers = others[end, at] + first, places[at] + first
            found = self._handoffs.first_unordered(givers, times[end, at], takers, barriers)
            if found is None:
                return None
            at, end = at[found:], end[found:]
        at, end = at[0], end[0]
        site = times[end, at] & (1 << _SITE_BITS) - 1
        return Race(int(places[at]), int(others[end, at]), earlier, int(site))

    def _happened_before(self, access: Access, others: Array, times: Array, places: Array) -> Array:
        """Whether barriers and collectives alone order each earlier access before this one."""
        batch, group = self._batch, self._batch.group[places]
        ordered: Array = (times == 0) | (others == places)
        if ordered.all():
            return ordered
        ordered |= (others // batch.padded_size == group) & (times < self._barrier[group])
        if self._subgroup_barrier.any():
            subgroup = places // batch.warp_size
            is_near = others // batch.warp_size == subgroup
            ordered |= is_near & (times < self._subgroup_barrier[subgroup])
        if access in _READS:
            is_near = others // batch.warp_size == places // batch.warp_size
            both_met = np.minimum(self._met[places], self._met[np.where(is_near, others, 0)])
            ordered |= is_near & (times < both_met)
        return ordered

    def _record(
        self,
        trail: _Trail,
        access: Access,
        cells: Array,
        places: Array,
        times: Array,
        is_unchanged: Array | None,
    ) -> None:
        others, their_times = trail.at(cells, self._batch)
        is_superseded = self._happened_before(access, others, their_times, places)
        if is_unchanged is not None:
            # A write that changes its cell has been found to come after the others.
            is_superseded |= ~is_unchanged
        # Where a cell repeats, NumPy keeps the last that is assigned to it.
        lowest = np.flatnonzero(is_superseded[0] | (places < others[0]))[::-1]
        highest = np.flatnonzero(is_superseded[1] | (places > others[1]))
        for end, chosen in enumerate((lowest, highest)):
            trail.threads[end][cells[chosen]] = places[chosen] + self._batch.first
            trail.times[end][cells[chosen]] = times[chosen]
