"""What a trace sees of a Dask array."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import dask.array as da

from warpfold.graph.libraries import Placeholder
from warpfold.interop.dask.tasks import foreign_chunk


@dataclass(frozen=True)
class Unknown:
    """The length of an axis whose chunk sizes are unknown."""

    chunk_count: int


def placeholder(array: Any) -> Placeholder:
    if not isinstance(array, da.Array):
        raise TypeError("a Dask table is not supported")
    if problem := foreign_chunk(array._meta):
        raise TypeError(f"a Dask array {problem}")
    if any(map(math.isnan, array.shape)):
        raise ValueError("a Dask array has unknown chunk sizes: call its compute_chunk_sizes()")
    shape = tuple(map(int, array.shape))
    strides = tuple(array.itemsize * math.prod(shape[at + 1 :]) for at in range(len(shape)))
    return Placeholder(array.dtype, shape, strides)
