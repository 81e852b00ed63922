"""Views of the Dask and NumPy arrays at a graph's leaves. No element is touched here."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from warpfold.arrays.libraries import Placeholder
from warpfold.graph import ops, views
from warpfold.graph.dtypes import Shape
from warpfold.graph.ops import Slices
from warpfold.graph.shapes import squeezed
from warpfold.plan.paths import Path, blame


def followed(array: Any, shape: Shape, path: Path) -> Any:
    """Turns an array that broadcasts to `shape` into one that broadcasts to the end of the path."""
    for done, (view, _) in enumerate(path, 1):
        _, after = view.infer(Placeholder(array.dtype, shape, ()))
        if 0 in after:
            array = np.empty([int(extent != 0) for extent in after], array.dtype)
        elif not isinstance(view, ops.Broadcast):
            array = _viewed(with_rank(without_empty_chunks(array), len(shape)), shape, view)
            if array is None:
                raise blame(path[:done])
        shape = after
    return array


def with_rank(array: Any, rank: int) -> Any:
    return array if array.ndim == rank else array[(None,) * (rank - array.ndim)]


def without_empty_chunks(array: Any) -> Any:
    """Drops empty chunks, on which Dask's slices, reshapes and assignments can go wrong."""
    for axis, sizes in enumerate(getattr(array, "chunks", ())):
        if 0 in sizes and any(sizes):
            array = array.blocks[(slice(None),) * axis + (np.flatnonzero(sizes).tolist(),)]
    return array


def as_index(slices: Slices) -> tuple[slice, ...]:
    return tuple(map(views.as_slice, slices))


def _viewed(array: Any, shape: Shape, view: ops.Slice | ops.Transpose | ops.Reshape) -> Any:
    """Applies a view, or gives None for a reshape that needs the broadcast elements to exist."""
    if isinstance(view, ops.Transpose):
        return array.transpose(view.order)
    if isinstance(view, ops.Slice):
        pairs = zip(array.shape, view.taken, strict=True)
        return _sliced(array, tuple(range(1) if own == 1 else taken for own, taken in pairs))
    if squeezed(shape) == squeezed(view.shape):
        bare = array[(*(0 if extent == 1 else slice(None) for extent in shape), ...)]
        return bare[(*(None if extent == 1 else slice(None) for extent in view.shape), ...)]
    return _regrouped(array, shape, view.shape)


def _sliced(array: Any, slices: Slices) -> Any:
    cut = {axis: taken for axis, taken in enumerate(slices) if taken != range(array.shape[axis])}
    if not cut or isinstance(array, np.ndarray) or any(array.numblocks[x] > 1 for x in cut):
        return array[(*as_index(slices), ...)]
    # Dask would copy a part such as one channel, or the real halves of complex numbers.
    index = tuple(x if at in cut else slice(None) for at, x in enumerate(as_index(slices)))
    chunks = tuple((len(cut[at]),) if at in cut else x for at, x in enumerate(array.chunks))
    return array.map_blocks(functools.partial(_part, index), chunks=chunks, meta=array._meta)


def _part(index: tuple[slice, ...], chunk: Any) -> Any:
    return chunk[index]


def _regrouped(array: Any, old: Shape, new: Shape) -> Any:
    """Reshapes, or gives None if it would mix axes that are broadcast with some that are not."""
    joined: list[int] = []
    wanted: list[int] = []
    start = 0
    for end in range(1, len(old) + 1):
        if ends := [
            at for at in range(len(new) + 1) if math.prod(new[:at]) == math.prod(old[:end])
        ]:
            own, group = array.shape[start:end], new[len(wanted) : ends[-1]]
            if own != old[start:end] and squeezed(own):
                return None
            joined.append(math.prod(own))
            wanted += group if own == old[start:end] else [1] * len(group)
            start = end
    # Dask joins axes or splits them, but not both at once.
    return array.reshape(joined).reshape(wanted)
