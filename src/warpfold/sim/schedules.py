"""Runs a grid in a random order, with each subgroup at its own pace.

Subgroups change places only at atomics and where they wait. That loses nothing: any other access
whose outcome depends on the order is a race, and is found as one.
"""

from __future__ import annotations

import functools
import random
from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from warpfold.ir.core import Operation, Region
from warpfold.ir.dialects import gpu, scf, wf
from warpfold.ir.dialects.memref.access import AtomicOp
from warpfold.sim.fibers import Fiber
from warpfold.sim.lanes import Array, Lanes, choose
from warpfold.sim.machine import Machine, Program

#: Each launch draws from this range how many workgroups may have started and not ended.
_ROOM = 2, 8
#: Workgroups differ in pace by up to this factor, and so do the subgroups of one.
_PACE_RANGE = 16
_MEETINGS = gpu.BarrierOp, gpu.AllReduceOp, wf.AllReduceOp, wf.WorkgroupScanOp

#: Sets up the workgroup of a number. Gives its machine, and the arguments of the kernel's body.
Starter = Callable[[int], tuple[Machine, list[Lanes]]]


class _Subgroup(Machine):
    """A workgroup's machine, with only one subgroup active."""

    stall_period = 1

    def __init__(
        self, whole: Machine, arguments: list[Lanes], peers: list[_Subgroup], pace: float
    ) -> None:
        """`peers` is the list of its workgroup's subgroups, to which it is about to be added."""
        super().__init__(whole.program, whole.batch, whole.detector)
        self.values, self.shared = dict(whole.values), whole.shared
        self.operation, self.depth = whole.operation, whole.depth
        self.whole, self.peers, self.pace = whole, peers, pace
        own = self.batch.present & (self.batch.linear_id // self.batch.warp_size == len(peers))
        body = whole.operation.regions[0]
        self.fiber = Fiber(lambda: self.run(body, arguments, own))
        #: The site of each op that is being run, outermost first, and its turn if it is a loop.
        #: In lockstep, the lesser of two positions comes first.
        self.position: list[list[int]] = [[0, 0]]
        #: The results of the last barrier or workgroup collective. None while it waits at one.
        self.outcome: Sequence[Lanes] | None = ()
        #: The version of memory at which it can only spin, and the threads that do.
        self.stalled_at, self.spinning = -1, own
        self._idle_at: tuple[int, int] | None = None

    @property
    def can_run(self) -> bool:
        is_waiting = self.outcome is None or self.stalled_at == self.program.memory.version
        return not (is_waiting or self.fiber.is_finished)

    def run(self, region: Region, arguments: Sequence[Lanes], mask: Array) -> list[Lanes]:
        self.position[-1][1] += isinstance(self.operation, scf.ForOp | scf.WhileOp)
        return super().run(region, arguments, mask)

    def evaluate(self, operation: Operation, operands: Sequence[Lanes]) -> Sequence[Lanes]:
        self.fiber.stop_if_cancelled()
        self.position.append([self.program.sites[operation], 0])
        if isinstance(operation, _MEETINGS):
            self.outcome = None
            self.fiber.pause()
            results: Sequence[Lanes] = self.outcome or ()
        else:
            if isinstance(operation, AtomicOp):
                self.fiber.pause()
            results = super().evaluate(operation, operands)
        self.position.pop()
        return results

    def stall(self, mask: Array, *, has_met: bool) -> None:
        version = self.program.memory.version
        self._idle_at = version, self.meetings
        # A loop that holds a meeting stands still only if it does so for the whole workgroup.
        partners = [x for x in self.peers if has_met and not x.fiber.is_finished]
        if all(x._idle_at == self._idle_at for x in partners):
            self.stalled_at, self.spinning = version, mask
            self.fiber.pause()


def _meet(waiting: list[_Subgroup]) -> None:
    """Run one op for all who wait at it. Its own rule reports any threads that are missing."""
    # An op that does not need everyone may be what keeps some from the one that does.
    first = min(waiting, key=lambda x: (getattr(x.operation, "uniform", True), x.position))
    came = [x for x in waiting if x.position == first.position]
    whole, operation = first.whole, first.operation
    captured = [value for region in operation.regions for value in region.outside_values()]
    for value in (*operation.operands, *captured):
        whole.values[value] = first.values[value]
        for subgroup in came:
            whole.values[value] = choose(subgroup.mask, subgroup.values[value], whole.values[value])
    whole.operation, whole.mask = operation, functools.reduce(np.bitwise_or, (x.mask for x in came))
    outcome = whole.evaluate(operation, whole.get(operation.operands))
    for subgroup in came:
        subgroup.outcome = outcome
    for subgroup in first.peers:
        subgroup.meetings += 1


def _report_deadlock(resident: list[_Subgroup], unstarted: int, room: int) -> NoReturn:
    stalled = next(x for x in resident if x.outcome is not None and not x.fiber.is_finished)
    message = "deadlock: {0} repeats a turn that changes nothing, and no other subgroup can go on"
    if unstarted:
        message += (
            f". This schedule has room for {room} of the workgroups at a time, "
            f"which keeps {unstarted} from starting"
        )
    stalled.fault("deadlock", message, int(stalled.spinning.argmax()))


def _subgroups(whole: Machine, arguments: list[Lanes], rng: random.Random) -> list[_Subgroup]:
    peers: list[_Subgroup] = []
    common = rng.random()
    for _ in range(whole.batch.count // whole.batch.warp_size):
        peers.append(_Subgroup(whole, arguments, peers, _PACE_RANGE ** (common + rng.random())))
    return peers


def run_shuffled(program: Program, count: int, start: Starter, rng: random.Random) -> None:
    """Run `count` workgroups."""
    room, unstarted = rng.randint(*_ROOM), rng.sample(range(count), count)
    resident: list[_Subgroup] = []
    vacancies, memory = room, program.memory
    try:
        while unstarted or resident:
            if unstarted and vacancies:
                memory.workgroup = unstarted.pop()
                resident += _subgroups(*start(memory.workgroup), rng)
                vacancies -= 1
                continue
            ready = [x for x in resident if x.can_run]
            if not ready:
                _report_deadlock(resident, len(unstarted), room)
            (chosen,) = rng.choices(ready, [x.pace for x in ready])
            memory.workgroup = chosen.batch.groups.start
            chosen.fiber.resume()
            live = [x for x in chosen.peers if not x.fiber.is_finished]
            if not live:
                resident = [x for x in resident if x.peers is not chosen.peers]
                memory.free_local_buffers()
                vacancies += 1
            elif all(x.outcome is None for x in live):
                _meet(live)
    finally:
        for subgroup in resident:
            subgroup.fiber.cancel()
