"""Complex Dask arrays as real ones with a last axis of two, and back."""

from __future__ import annotations

from typing import Any

import dask.array as da
import numpy as np

from warpfold.compound import complex as in_memory
from warpfold.graph.dtypes import Array, complex_of
from warpfold.interop.dask.tasks import foreign_chunk


def to_pairs(array: da.Array) -> da.Array:
    chunks = (*array.chunks, (2,))
    return array.map_blocks(_split, new_axis=array.ndim, chunks=chunks, meta=array._meta.real)


def _split(chunk: Any) -> Any:
    """Views a complex chunk as pairs. One that is not NumPy's is refused later, when it is read."""
    return chunk if foreign_chunk(chunk) else in_memory.to_pairs(np.asarray(chunk))


def from_pairs(array: da.Array) -> da.Array:
    dtype, last = complex_of(array.dtype), array.ndim - 1
    # Dropping an axis joins its chunks.
    return array.map_blocks(_join, drop_axis=last, meta=np.empty((0,) * last, dtype))


def _join(chunk: Array) -> Any:
    return in_memory.from_pairs(np.ascontiguousarray(chunk))
