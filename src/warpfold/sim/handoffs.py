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
#: A thread's number in the grid, or the complement (`~`) of a workgroup's.
Agent = int


class Atomics(NamedTuple):
    """One op. The arrays have an entry for each thread, in the order of their turns."""

    buffer: int
    cells: Array
    threads: Array
    times: Array
    #: When the thread's workgroup last passed a barrier.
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

    def __init__(self, group_size: int) -> None:
        self._group_size = group_size
        self.log: list[Atomics] = []
        self._releases: dict[Agent, list[_Release]] = defaultdict(list)
        self._acquirers: dict[Address, list[tuple[int, Agent]]] = defaultdict(list)
        self._acquired: dict[Agent, dict[Address, list[int]]] = defaultdict(dict)

    def first_unordered(
        self, givers: Array, times: Array, takers: Array, barriers: Array
    ) -> int | None:
        """The first pair in which what one thread did at a time has not been handed to the other.

        `barriers` has the last that each taker passed.
        """
        self._index_log()
        is_handed = functools.cache(self._is_handed)
        pairs = np.column_stack((givers, times, takers, barriers)).tolist()
        for at, (giver, time, taker, barrier) in enumerate(pairs):
            # Most threads have no atomics of their own, and share their workgroup's answer.
            giver = giver if giver in self._releases else self._group(giver)
            taker = taker if taker in self._acquired else self._group(taker)
            if not is_handed(giver, time, taker, barrier):
                return at
        return None

    def _group(self, agent: Agent) -> Agent:
        return agent if agent < 0 else ~(agent // self._group_size)

    def _index_log(self) -> None:
        for step in self.log:
            turns = np.column_stack((step.cells, step.threads, step.times, step.barriers))
            for cell, thread, time, barrier in turns.tolist():
                address, group = (step.buffer, cell), self._group(thread)
                if step.releases:
                    self._releases[thread].append(_Release(time, time, address))
                    self._releases[group].append(_Release(barrier, time, address))
                if step.acquires:
                    self._acquirers[address].append((time, thread))
                    for agent in (thread, group):
                        self._acquired[agent].setdefault(address, []).append(time)
        self.log.clear()

    def _has_taken(self, taker: Agent, barrier: int, release: _Release) -> bool:
        """Whether a thread has acquired since the release, or its workgroup before the barrier."""
        for agent in {taker, self._group(taker)}:
            times = self._acquired.get(agent, {}).get(release.address, [])
            first = bisect_left(times, release.time)
            if first < len(times) and (agent >= 0 or times[first] < barrier):
                return True
        return False

    def _is_handed(self, giver: Agent, time: int, taker: Agent, barrier: int) -> bool:
        """Follows the news of an access from address to address, the earliest release first."""
        informed = [(time, giver)]
        pending: list[tuple[int, Address]] = []
        visited: set[Address] = set()
        followed_from: dict[Agent, int] = {}
        while True:
            for since, thread in informed:
                for agent in (thread, self._group(thread)):
                    releases = self._releases.get(agent, [])
                    end = followed_from.get(agent, len(releases))
                    followed_from[agent] = start = bisect_left(releases, (since,), hi=end)
                    for at in range(start, end):
                        if self._has_taken(taker, barrier, releases[at]):
                            return True
                        heapq.heappush(pending, releases[at][1:])
            if not pending:
                return False
            released, address = heapq.heappop(pending)
            acquirers = [] if address in visited else self._acquirers.get(address, [])
            visited.add(address)
            informed = acquirers[bisect_left(acquirers, (released,)) :]
