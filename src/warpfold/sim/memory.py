"""Buffers, and the descriptors that memref values hold.

A descriptor is a row of int64: the buffer's number, the offset of the first item, the extents,
the strides and the base. Offsets and strides count bytes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from warpfold.sim.lanes import Array
from warpfold.sim.races import History

Scope = Literal["global", "shared", "private"]


class Descriptor(NamedTuple):
    """Each part has a row for each thread, or one for all."""

    buffer: Array
    offset: Array
    sizes: Array
    strides: Array
    #: The offset that the program knows as 0: where the allocation, view or array starts.
    base: Array

    @classmethod
    def of(cls, data: Array) -> Descriptor:
        rank = data.shape[1] // 2 - 1
        return cls(
            data[:, 0], data[:, 1], data[:, 2 : 2 + rank], data[:, 2 + rank : -1], data[:, -1]
        )

    def packed(self) -> Array:
        columns = [self.buffer, self.offset, *self.sizes.T, *self.strides.T, self.base]
        return columns_of(columns)


def columns_of(columns: Sequence[Array | int]) -> Array:
    """Numbers, each for every thread or one for all, side by side."""
    if not columns:
        return np.zeros((1, 0), np.int64)
    return np.stack(np.broadcast_arrays(*map(np.atleast_1d, columns)), axis=1).astype(np.int64)


def contiguous_strides(sizes: Array, item_bytes: int) -> Array:
    rests = (sizes[:, axis + 1 :].prod(axis=1) * item_bytes for axis in range(sizes.shape[1]))
    return columns_of(list(rests))


@dataclass(eq=False)
class Allocation:
    #: One copy after another, if each workgroup or thread has its own.
    bytes: Array
    #: The bytes of one copy.
    size: int
    #: The bytes that are tracked as one: no access covers only a part of them.
    cell: int
    scope: Scope = "global"
    #: For each cell of shared memory, whether it has been written.
    is_written: Array | None = None
    history: History | None = None
    #: The workgroup that owns a shared or private buffer.
    workgroup: int = 0

    def tracked(self) -> History:
        self.history = self.history or History(len(self.bytes) // self.cell)
        return self.history


class Heap:
    def __init__(self) -> None:
        self.buffers: dict[int, Allocation] = {}
        #: Goes up with every change, so that a loop which waits in vain can be told from work.
        self.version = 0
        #: The workgroup that is running, under a schedule.
        self.workgroup = 0
        self._last_number = 0

    def add(self, buffer: Allocation) -> int:
        self._last_number += 1
        self.buffers[self._last_number] = buffer
        return self._last_number

    def allocate(self, size: int, cell: int, scope: Scope, copies: int) -> int:
        # Whole words, so that a view of any type finds every copy aligned.
        padded = math.ceil(size / 8) * 8
        buffer = Allocation(np.zeros(padded * copies, np.uint8), size, cell, scope)
        buffer.workgroup = self.workgroup
        if scope == "shared":
            buffer.is_written = np.zeros(len(buffer.bytes) // cell, bool)
        return self.add(buffer)

    def free_local_buffers(self) -> None:
        self.buffers = {
            number: buffer
            for number, buffer in self.buffers.items()
            if buffer.scope == "global" or buffer.workgroup != self.workgroup
        }

    def forget_accesses(self) -> None:
        for buffer in self.buffers.values():
            buffer.history = None
