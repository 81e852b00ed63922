"""Cuts a Dask array into other chunks, which unlike those of `rechunk` may overlap."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.utils import parse_bytes

from warpfold.graph.dtypes import Array, Shape
from warpfold.interop.dask.grid import Spans, known, starts_of
from warpfold.interop.dask.tasks import ChunkView

#: Which chunk along one axis, its length, and the part of it.
_Piece = tuple[int, int | None, slice]


def chunk_bytes() -> int:
    """The size that the user wants chunks to stay under."""
    return int(parse_bytes(dask.config.get("array.chunk-size")))


def regrouped(array: da.Array, spans: Mapping[int, Spans]) -> da.Array:
    """The array whose chunks are these spans. Axes count from the end, and broadcast ones stay."""
    spans = {at: x for at, x in spans.items() if -at <= array.ndim and array.shape[at] != 1}
    if not spans:
        return array
    axes = list(enumerate(array.chunks, -array.ndim))
    along = [_pieces(sizes, spans.get(at)) for at, sizes in axes]
    token = tokenize(array.name, [(at, [(x.start, x.stop) for x in spans[at]]) for at in spans])
    name, layer = f"regroup-{token}", {}
    for index in itertools.product(*(range(len(x)) for x in along)):
        own = [pieces[at] for pieces, at in zip(along, index, strict=True)]
        counts, parts = tuple(map(len, own)), []
        for number, pieces in enumerate(itertools.product(*own)):
            # A task of its own, so that a chunk need not wait in memory for those it is joined to.
            key = (name, *index) if max(counts) == 1 else (f"part-{token}", *index, number)
            block, shape, slices = zip(*pieces, strict=True)
            cut = functools.partial(_part, ChunkView(array.name, array.dtype, shape, slices))
            layer[key] = Task(key, cut, TaskRef((array.name, *block)))
            parts.append(TaskRef(key))
        if len(parts) > 1:
            layer[name, *index] = Task((name, *index), functools.partial(_joined, counts), *parts)
    chunks = tuple(tuple(map(len, spans[at])) if at in spans else sizes for at, sizes in axes)
    graph = HighLevelGraph.from_collections(name, layer, [array])
    return da.Array(graph, name, chunks, meta=array._meta)


def _pieces(sizes: Sequence[Any], spans: Spans | None) -> list[list[_Piece]]:
    """What each new chunk is made of, along one axis."""
    if spans is None:
        return [[(at, known(size), slice(None))] for at, size in enumerate(sizes)]
    starts = starts_of(sizes)

    def of(span: range) -> list[_Piece]:
        first, end = bisect.bisect_right(starts, span.start), bisect.bisect_left(starts, span.stop)
        return [
            (at, sizes[at], slice(max(span.start - starts[at], 0), span.stop - starts[at]))
            for at in range(first - 1, end)
            if sizes[at]
        ]

    return list(map(of, spans))


def _part(view: ChunkView, chunk: Any) -> Array:
    """A small part is copied, since a view would keep the whole chunk alive."""
    part = view.of(chunk)
    return part.copy() if 2 * part.size <= np.size(chunk) else part


def _joined(counts: Shape, *parts: Array) -> Array:
    nested: list[Any] = list(parts)
    for count in reversed(counts[1:]):
        nested = [nested[at : at + count] for at in range(0, len(nested), count)]
    return np.block(nested)
