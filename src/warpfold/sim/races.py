"""Finds data races by happens-before, so whatever order the simulator ran the threads in.

One access happens before a later one if

- the same thread does both;
- a barrier of their workgroup, or of their subgroup, lies between them;
- it is a read, and both threads have since met in a subgroup collective; or
- its thread, or one that it then met at a barrier, has since done an atomic, and the later thread,
  or one that then met it at a barrier, has since used the result of one.

The last rule does not ask that the two atomics be on one address. It can miss a race, but it
never invents one.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from warpfold.sim.lanes import Array
from warpfold.sim.threads import Batch

Access = Literal["read", "write", "atomic"]

_CONFLICTS: dict[Access, tuple[Access, ...]] = {
    "read": ("write", "atomic"),
    "write": ("write", "atomic", "read"),
    "atomic": ("write", "read"),
}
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

    def __init__(self, cells: int) -> None:
        self._cells = cells
        self.trails: dict[Access, _Trail] = {}
        #: When a write last changed each cell, and when the thread at each place last wrote any.
        self._changed = np.zeros(cells, np.int64)
        self._wrote = np.zeros(0, np.int64)

    def note_write(self, cells: Array, places: Array, time: int, is_unchanged: Array) -> None:
        self._changed[cells[~is_unchanged]] = time
        self._make_room(places)
        self._wrote[places] = time

    def may_have_written(self, cells: Array, places: Array) -> Array:
        """False where a thread is not among those that wrote the value that its cell holds."""
        self._make_room(places)
        return self._wrote[places] >= np.maximum(self._changed[cells], 1)

    def _make_room(self, places: Array) -> None:
        if places[-1] >= len(self._wrote):
            self._wrote = np.pad(self._wrote, (0, places[-1] + 1 - len(self._wrote)))

    def trail(self, access: Access) -> _Trail:
        if access not in self.trails:
            self.trails[access] = _Trail(self._cells)
        return self.trails[access]


class Detector:
    """Keeps the clocks of one launch."""

    def __init__(self, batch: Batch) -> None:
        self._ticks = 0
        #: When each thread of the grid last did an atomic, and the barrier that its workgroup
        #: had last passed before one. Most kernels have no atomics, and never make these.
        self._released: Array | None = None
        self._published: Array
        self.start(batch)

    def start(self, batch: Batch) -> None:
        self._batch = batch
        self._barrier = np.zeros(len(batch.groups), np.int64)
        #: When each subgroup last passed a barrier of its own, once any has.
        self._subgroup_barrier: Array | None = None
        self._met = np.zeros(batch.count, np.int64)
        self._acquired = np.zeros(batch.count, np.int64)

    def _now(self, site: int = 0, count: int = 1) -> Array:
        self._ticks += count
        return np.arange(self._ticks - count + 1, self._ticks + 1) << _SITE_BITS | site

    def barrier(self, groups: Array) -> None:
        """The workgroups marked in `groups` pass a barrier."""
        self._pass_barrier(self._barrier, groups)

    def subgroup_barrier(self, subgroups: Array) -> None:
        """The subgroups marked in `subgroups` pass a barrier."""
        if self._subgroup_barrier is None:
            self._subgroup_barrier = np.zeros(len(subgroups), np.int64)
        self._pass_barrier(self._subgroup_barrier, subgroups)

    def _pass_barrier(self, times: Array, groups: Array) -> None:
        times[groups] = self._now()
        if self._released is not None:
            acquired = self._acquired.reshape(len(groups), -1)
            acquired[groups] = acquired[groups].max(axis=1, keepdims=True)

    def meet(self, mask: Array) -> None:
        """These threads exchange values within their subgroups."""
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
    ) -> Race | None:
        """Check and record one op. `places`, in rising order, has the thread for each cell.

        `is_unchanged` marks writes of the value that is there. Those race with no other write.
        """
        for earlier in _CONFLICTS[access]:
            if earlier in history.trails:
                excused = is_unchanged if earlier == "write" else None
                if race := self._find(history, earlier, access, cells, places, excused):
                    return race
        # Atomics take effect one thread after another, and plain accesses all at once.
        times = np.broadcast_to(
            self._now(site, len(cells) if access == "atomic" else 1), cells.shape
        )
        self._record(history.trail(access), access, cells, places, times)
        if is_unchanged is not None:
            history.note_write(cells, places, times[0], is_unchanged)
        if access == "atomic":
            self._synchronise(places, times, acquires=acquires)
        return None

    def _find(
        self,
        history: History,
        earlier: Access,
        later: Access,
        cells: Array,
        places: Array,
        excused: Array | None,
    ) -> Race | None:
        others, times = history.trails[earlier].at(cells, self._batch)
        is_racing = ~self._happened_before(earlier, others, times, places)
        if (earlier, later) == ("write", "read") and is_racing.any():
            # Several threads wrote the same value, and the reader may be one of them.
            is_between = (others[0] <= places) & (places <= others[1])
            excused = is_between & history.may_have_written(cells, places)
        if excused is not None:
            is_racing &= ~excused
        if not is_racing.any():
            return None
        at, end = np.argwhere(is_racing.T)[0]
        site = times[end, at] & (1 << _SITE_BITS) - 1
        return Race(int(places[at]), int(others[end, at]), earlier, int(site))

    def _happened_before(self, access: Access, others: Array, times: Array, places: Array) -> Array:
        batch, group = self._batch, self._batch.group[places]
        ordered: Array = (times == 0) | (others == places)
        if ordered.all():
            return ordered
        ordered |= (others // batch.padded_size == group) & (times < self._barrier[group])
        if self._subgroup_barrier is not None:
            subgroup = places // batch.warp_size
            is_near = others // batch.warp_size == subgroup
            ordered |= is_near & (times < self._subgroup_barrier[subgroup])
        if access == "read":
            is_near = others // batch.warp_size == places // batch.warp_size
            both_met = np.minimum(self._met[places], self._met[np.where(is_near, others, 0)])
            ordered |= is_near & (times < both_met)
        if self._released is not None:
            threads = others + batch.first
            released = np.maximum(
                self._released[threads], self._published[threads // batch.padded_size]
            )
            ordered |= (times <= released) & (times <= self._acquired[places])
        return ordered

    def _record(
        self, trail: _Trail, access: Access, cells: Array, places: Array, times: Array
    ) -> None:
        others, their_times = trail.at(cells, self._batch)
        is_superseded = self._happened_before(access, others, their_times, places)
        # Where a cell repeats, NumPy keeps the last that is assigned to it.
        lowest = np.flatnonzero(is_superseded[0] | (places < others[0]))[::-1]
        highest = np.flatnonzero(is_superseded[1] | (places > others[1]))
        for end, chosen in enumerate((lowest, highest)):
            trail.threads[end][cells[chosen]] = places[chosen] + self._batch.first
            trail.times[end][cells[chosen]] = times[chosen]

    def _synchronise(self, places: Array, times: Array, *, acquires: bool) -> None:
        batch, group = self._batch, self._batch.group[places]
        if self._released is None:
            self._published = np.zeros(math.prod(batch.grid), np.int64)
            self._released = np.zeros(len(self._published) * batch.padded_size, np.int64)
        if self._subgroup_barrier is not None:
            subgroups = np.unique(places // batch.warp_size)
            released = self._released[batch.first :][: batch.count].reshape(-1, batch.warp_size)
            passed = self._subgroup_barrier[subgroups, None]
            released[subgroups] = np.maximum(released[subgroups], passed)
        self._released[places + batch.first] = times
        self._published[group + batch.groups.start] = self._barrier[group]
        if acquires:
            self._acquired[places] = times
