"""The order that atomics give: a release hands over to each later acquire of the same address.

Atomics are only logged as they run. A chain of handoffs is looked for when two accesses conflict
and nothing else orders them, which in most kernels is never.
"""

from __future__ import annotations

import functools
import heapq
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from warpfold.sim.lanes import Array

#: A buffer's number and a cell.
Address = tuple[int, int]
#: A level, and a number in the grid. The levels are 0 for threads, 1 for subgroups and 2 for
#: workgroups.
Agent = tuple[int, int]


class Atomics(NamedTuple):
    """One op. The arrays have an entry for each thread, in the order of their turns."""

    buffer: int
    cells: Array
    threads: Array
    times: Array
    #: When the thread's subgroup last passed a barrier of its own, and its workgroup.
    barriers: Array
    acquires: bool
    releases: bool


class _Release(NamedTuple):
    #: What the agent did up to this time is handed over.
    covers: int
    time: int
    address: Address


class Handoffs:
    """The atomics of one launch. Every list is in order of time."""

    def __init__(self, warp_size: int, group_size: int) -> None:
        self._sizes = 1, warp_size, group_size
        self.log: list[Atomics] = []
        self._releases: dict[Agent, list[_Release]] = defaultdict(list)
        self._acquirers: dict[Address, list[tuple[int, Agent]]] = defaultdict(list)
        self._acquired: dict[Agent, dict[Address, list[int]]] = defaultdict(dict)

    def first_unordered(
        self, givers: Array, times: Array, takers: Array, barriers: Array
    ) -> int | None:
        """The first pair in which what one thread did at a time has not been handed to the other.

        `barriers` has the last two that each taker passed, as in `Atomics`.
        """
        self._index_log()
        is_handed = functools.cache(self._is_handed)
        pairs = np.column_stack((givers, times, takers, barriers)).tolist()
        for at, (first, time, second, *passed) in enumerate(pairs):
            # Most threads have no atomics of their own, and share the answer of those around them.
            giver = next((x for x in self._around((0, first)) if x in self._releases), None)
            taker = next((x for x in self._around((0, second)) if x in self._acquired), None)
            if not (giver and taker and is_handed(giver, time, taker, tuple(passed))):
                return at
        return None

    def _around(self, agent: Agent) -> list[Agent]:
        """Itself, and the larger agents that it is part of."""
        level, number = agent
        return [(n, number * self._sizes[level] // self._sizes[n]) for n in range(level, 3)]

    def _index_log(self) -> None:
        for step in self.log:
            turns = np.column_stack((step.cells, step.threads, step.times, step.barriers))
            for cell, thread, time, *barriers in turns.tolist():
                address, agents = (step.buffer, cell), self._around((0, thread))
                if step.releases:
                    for agent, covers in zip(agents, (time, *barriers), strict=True):
                        self._releases[agent].append(_Release(covers, time, address))
                if step.acquires:
                    self._acquirers[address].append((time, agents[0]))
                    for agent in agents:
                        self._acquired[agent].setdefault(address, []).append(time)
        self.log.clear()

    def _has_taken(self, taker: Agent, barriers: tuple[int, ...], release: _Release) -> bool:
        """Whether a thread has acquired since the release, or another before they met."""
        for level, number in self._around(taker):
            times = self._acquired.get((level, number), {}).get(release.address, [])
            first = bisect_left(times, release.time)
            if first < len(times) and (not level or times[first] < barriers[level - 1]):
                return True
        return False

    def _is_handed(self, giver: Agent, time: int, taker: Agent, barriers: tuple[int, ...]) -> bool:
        """Follows the news of an access from address to address, the earliest release first."""
        informed = [(time, giver)]
        pending: list[tuple[int, Address]] = []
        visited: set[Address] = set()
        followed_from: dict[Agent, int] = {}
        while True:
            for since, thread in informed:
                for agent in self._around(thread):
                    releases = self._releases.get(agent, [])
                    end = followed_from.get(agent, len(releases))
                    followed_from[agent] = start = bisect_left(releases, (since,), hi=end)
                    for at in range(start, end):
                        if self._has_taken(taker, barriers, releases[at]):
                            return True
                        heapq.heappush(pending, releases[at][1:])
            if not pending:
                return False
            released, address = heapq.heappop(pending)
            acquirers = [] if address in visited else self._acquirers.get(address, [])
            visited.add(address)
            informed = acquirers[bisect_left(acquirers, (released,)) :]
