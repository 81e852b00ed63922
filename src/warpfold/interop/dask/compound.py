"""Dask arrays of complex numbers as pairs of reals, and of times as int64 ticks, and back."""

from __future__ import annotations

from typing import Any

import dask.array as da
import numpy as np

from warpfold.compound import complex, times
from warpfold.graph.dtypes import INT64, Array, DType, complex_of, element_dtype
from warpfold.interop.dask.tasks import foreign_chunk


def to_pairs(array: da.Array) -> da.Array:
    chunks = (*array.chunks, (2,))
    return array.map_blocks(_split, new_axis=array.ndim, chunks=chunks, meta=array._meta.real)


def _split(chunk: Any) -> Any:
    """Views a complex chunk as pairs. One that is not NumPy's is refused later, when it is read."""
    return chunk if foreign_chunk(chunk) else complex.to_pairs(np.asarray(chunk))


def from_pairs(array: da.Array) -> da.Array:
    dtype, last = complex_of(array.dtype), array.ndim - 1
    # Dropping an axis joins its chunks.
    return array.map_blocks(_join, drop_axis=last, meta=np.empty((0,) * last, dtype))


def _join(chunk: Array) -> Any:
    return complex.from_pairs(np.ascontiguousarray(chunk))


def to_ticks(array: da.Array) -> da.Array:
    dtype = element_dtype(array.dtype)
    return array.map_blocks(_ticks, dtype, dtype=INT64, meta=array._meta.astype(INT64))


def _ticks(chunk: Any, dtype: DType) -> Any:
    """Views a chunk as int64. One that is not NumPy's is refused later, when it is read."""
    if foreign_chunk(chunk):
        return chunk
    array = np.asarray(chunk)
    if array.size and not np.can_cast(array.dtype, dtype, "equiv"):
        raise TypeError(
            f"a Dask array of {dtype} has a chunk of {array.dtype}: pass the right dtype= where "
            "it is made"
        )
    return times.to_ticks(array) if array.size else np.empty(array.shape, INT64)


def from_ticks(array: da.Array, dtype: DType) -> da.Array:
    return array.map_blocks(_times, dtype, meta=np.empty((0,) * array.ndim, dtype))


def _times(chunk: Any, dtype: DType) -> Any:
    return times.from_ticks(dtype, chunk)
