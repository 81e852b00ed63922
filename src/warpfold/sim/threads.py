"""The threads that run together: some whole workgroups of a grid, or the host alone."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from warpfold.ir.dialects.gpu.threads import Triple
from warpfold.sim.faults import Thread
from warpfold.sim.lanes import Array


def _coordinates(linear: int, sizes: Triple) -> Triple:
    return linear % sizes[0], linear // sizes[0] % sizes[1], linear // (sizes[0] * sizes[1])


def padded_size(block: Triple, warp_size: int) -> int:
    """The threads of a workgroup, rounded up to whole subgroups."""
    return -(-math.prod(block) // warp_size) * warp_size


class Batch:
    """Workgroups side by side, each padded with absent threads to whole subgroups."""

    def __init__(self, grid: Triple, block: Triple, warp_size: int, groups: range) -> None:
        self.grid, self.block, self.warp_size, self.groups = grid, block, warp_size, groups
        self.group_size = math.prod(block)
        self.padded_size = padded_size(block, warp_size)
        self.count = len(groups) * self.padded_size
        #: What turns a place in this batch into a number that is unique in the grid.
        self.first = groups.start * self.padded_size
        self.places = np.arange(self.count)
        #: Each thread's workgroup among the batch's, and its linear id there.
        self.group, self.linear_id = np.divmod(self.places, self.padded_size)
        self.present = self.linear_id < self.group_size

    @cached_property
    def lane(self) -> Array:
        return self.places % self.warp_size

    def thread_id(self, axis: int) -> Array:
        return _along(self.linear_id, self.block, axis)

    def block_id(self, axis: int) -> Array:
        groups = self.group if len(self.groups) > 1 else self.group[:1]
        return _along(groups + self.groups.start, self.grid, axis)

    def thread(self, place: int) -> Thread:
        """The thread at a place in this batch. Earlier batches have negative places."""
        group, linear_id = divmod(self.first + int(place), self.padded_size)
        return Thread(_coordinates(linear_id, self.block), _coordinates(group, self.grid))


def _along(linear: Array, sizes: Triple, axis: int) -> Array:
    if sizes[axis] == 1:
        return np.zeros(1, np.int64)
    coordinate: Array = linear // math.prod(sizes[:axis]) % sizes[axis]
    return coordinate


def host_batch() -> Batch:
    return Batch((1, 1, 1), (1, 1, 1), 1, range(1))
