"""Complex Dask arrays as real ones with a last axis of two, and back."""

from __future__ import annotations

from typing import Any

import dask.array as da
import numpy as np

from warpfold.graph.dtypes import Array, DType
from warpfold.interop.dask.tasks import foreign_chunk


def to_pairs(array: da.Array) -> da.Array:
    chunks = (*array.chunks, (2,))
    return array.map_blocks(_split, new_axis=array.ndim, chunks=chunks, meta=array._meta.real)


def _split(chunk: Any) -> Any:
    """A chunk of another kind passes through, to be refused where it is read."""
    if foreign_chunk(chunk):
        return chunk
    array = np.asarray(chunk)
    return array[..., None].view(array.real.dtype)


def from_pairs(array: da.Array) -> da.Array:
    dtype, last = np.result_type(array.dtype, np.complex64), array.ndim - 1
    # Dropping an axis joins its chunks.
    return array.map_blocks(_join, dtype, drop_axis=last, meta=np.empty((0,) * last, dtype))


def _join(chunk: Array, dtype: DType) -> Any:
    return np.ascontiguousarray(chunk).view(dtype)[..., 0][()]
