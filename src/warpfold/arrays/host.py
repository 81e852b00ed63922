"""The memory under the NumPy arrays that a kernel is launched on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from warpfold.graph.dtypes import Array


def is_copied(array: Array) -> bool:
    """Whether a kernel works on a copy in C order, which is stored back afterwards."""
    return not array.dtype.isnative or any(stride % array.itemsize for stride in array.strides)


def snapshot(array: Array) -> Array:
    """A native copy with no negative stride. Broadcasts and windows are not expanded."""
    native = array.dtype.newbyteorder("=")
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    low, high = byte_bounds(distinct)
    if distinct.nbytes > high - low and not any(x < 0 or x % array.itemsize for x in array.strides):
        span = as_strided(array, ((high - low) // array.itemsize,), (array.itemsize,))
        return as_strided(span.astype(native), array.shape, array.strides)
    copy = distinct.astype(native)
    return as_strided(copy, array.shape, np.broadcast_to(copy, array.shape).strides)


@contextmanager
def in_native_form(arrays: Mapping[int, Array]) -> Iterator[dict[int, Array]]:
    """The arrays, with a copy in place of each that `is_copied`."""
    originals = {id(array): array for array in arrays.values() if is_copied(array)}
    copies = {key: x.astype(x.dtype.newbyteorder("="), order="C") for key, x in originals.items()}
    for key, original in originals.items():
        copies[key].flags.writeable = original.flags.writeable
    yield {at: copies.get(id(array), array) for at, array in arrays.items()}
    for key, original in originals.items():
        if original.astype(copies[key].dtype).tobytes() != copies[key].tobytes():
            original[...] = copies[key]


def overlapping(arrays: Mapping[int, Array]) -> list[list[int]]:
    """The keys, grouped so that arrays whose bytes overlap are together, the lowest first."""
    groups: list[list[int]] = []
    end = 0
    for at in sorted(arrays, key=lambda at: byte_bounds(arrays[at])):
        low, high = byte_bounds(arrays[at])
        if not groups or low >= end:
            groups.append([])
        groups[-1].append(at)
        end = max(end, high)
    return groups


def bytes_under(group: Sequence[Array]) -> tuple[Array, int]:
    """One view of all the bytes under a group that `overlapping` gave, and its address."""
    lowest = group[0]
    start = byte_bounds(lowest)[0]
    size = max(byte_bounds(array)[1] for array in group) - start if lowest.size else 0
    # They are reached through an array that may write them, if any may.
    owner = next((array for array in group if array.flags.writeable), lowest)
    corner = as_strided(owner.view(f"u{owner.itemsize}"), (2,), (start - owner.ctypes.data,))[1:]
    return as_strided(corner.view(np.uint8), (size,), (1,)), start
