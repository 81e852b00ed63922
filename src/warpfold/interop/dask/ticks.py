"""Dask arrays of dates or time spans as int64 ones, and back."""

from __future__ import annotations

from typing import Any

import dask.array as da
import numpy as np

from warpfold.compound import times as in_memory
from warpfold.graph.dtypes import INT64, DType, element_dtype
from warpfold.interop.dask.tasks import foreign_chunk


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
    return in_memory.to_ticks(array) if array.size else np.empty(array.shape, INT64)


def from_ticks(array: da.Array, dtype: DType) -> da.Array:
    return array.map_blocks(_times, dtype, meta=np.empty((0,) * array.ndim, dtype))


def _times(chunk: Any, dtype: DType) -> Any:
    return in_memory.from_ticks(dtype, chunk)
