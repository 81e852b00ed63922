"""Dask arrays. A call's graph becomes Dask tasks, each of which runs kernels on its chunks."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np

from warpfold.arrays.libraries import (
    Call,
    LazyLibrary,
    Library,
    Placeholder,
    Runner,
    Unsuitable,
    unwrapped,
)
from warpfold.graph.dtypes import DType
from warpfold.graph.shapes import stand_in
from warpfold.interop.dask import compound, explain
from warpfold.interop.dask.arguments import placeholder
from warpfold.interop.dask.tasks import foreign_chunk
from warpfold.interop.dask.translation import Translation


class _Dask(LazyLibrary):
    name = "Dask"

    def unwrap(self, value: Any) -> Placeholder:
        return placeholder(value)

    def run(self, call: Call, held: Mapping[int, Any], inner: Runner) -> list[Any]:
        return _translated(call, held).results

    def explain(self, call: Call, held: Mapping[int, Any]) -> str:
        return explain.in_words(_translated(call, held).stages)

    def look_up(self, labels: Any, key: Sequence[Any]) -> da.Array:
        """Indexes labels with lazy positions. It takes one task, since labels are few."""
        items = tuple(unwrapped(item)[1].get(self, item) for item in key)
        blank = tuple(stand_in(x.shape) if isinstance(x, da.Array) else x for x in items)
        shape = stand_in(labels.shape)[blank].shape
        taken = dask.delayed(operator.getitem, pure=True)(np.array(labels), items)
        return da.from_delayed(taken, shape, labels.dtype)

    def computed(self, results: Sequence[Any]) -> Sequence[Any]:
        return tuple(dask.compute(*results))

    def namespace_of(self, value: Any) -> str:
        return "dask.array"

    def like(self, model: Any, array: Any) -> da.Array:
        return da.from_array(array)

    def to_pairs(self, value: Any) -> da.Array:
        return compound.to_pairs(value)

    def from_pairs(self, value: Any) -> da.Array:
        return compound.from_pairs(value)

    def to_ticks(self, value: Any) -> da.Array:
        return compound.to_ticks(value)

    def from_ticks(self, value: Any, dtype: DType) -> da.Array:
        return compound.from_ticks(value, dtype)


def _translated(call: Call, held: Mapping[int, da.Array]) -> Translation:
    for slot, array in held.items():
        if problem := foreign_chunk(array._meta):
            raise TypeError(f"{call.name_of(slot)} {problem}")
    try:
        return Translation(call, held)
    except Unsuitable as refusal:
        slot = next(slot for slot, array in held.items() if refusal.concerns(array))
        raise refusal.error(f"{call.name_of(slot)} {refusal.problem}") from None


_DASK = _Dask()


def library(kind: type) -> Library:
    return _DASK
