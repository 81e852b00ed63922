"""Cuts a shape into cells, each of which lies within one chunk of every operand."""

from __future__ import annotations

import bisect
import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef

from warpfold.graph.dtypes import Shape
from warpfold.interop.dask.arguments import Unknown, shape_of
from warpfold.interop.dask.tasks import Cell, ChunkView

Index = tuple[int, ...]
#: The positions that each cell has along one axis.
Spans = Sequence[range]


class Grid(NamedTuple):
    #: As Dask's: the lengths along each axis, with NaN for those that are not known.
    chunks: tuple[tuple[Any, ...], ...]
    #: Where the cells start along each axis, if they need not lie end to end.
    origins: tuple[Shape, ...] = ()

    @classmethod
    def under(cls, shape: Shape, arrays: Sequence[Any], dtype: Any = None) -> Grid:
        """Cuts a shape wherever the chunks of any of the arrays end.

        With the `dtype` of a full-size result, an axis that no array cuts may be cut too.
        """
        chunks: list[Any] = []
        for axis, extent in enumerate(shape, -len(shape)):
            along = [x for x in arrays if isinstance(x, da.Array) and x.ndim >= -axis]
            cuts = [x.chunks[axis] for x in along if shape_of(x)[axis] == extent]
            ends = sorted({end for sizes in cuts for end in itertools.accumulate(sizes)} - {0})
            if isinstance(extent, Unknown):
                if not cuts:
                    extent.refuse()  # No chunk would tell a task how long its cell is.
                chunks.append((math.nan,) * extent.chunk_count)
            elif ends:
                chunks.append(tuple(b - a for a, b in itertools.pairwise((0, *ends))))
            elif dtype is None or not all(isinstance(n, int) and n for n in shape):
                chunks.append((extent,))
            else:
                chunks.append("auto")
        if "auto" in chunks:
            return cls(da.core.normalize_chunks(tuple(chunks), shape, dtype=dtype))
        return cls(tuple(chunks))

    def of_spans(self, spans: Mapping[int, Spans]) -> Grid:
        """This grid with other cells along some axes. Its operands must be regrouped likewise."""
        chunks, origins = list(self.chunks), _origins(self.chunks)
        for axis, own in spans.items():
            chunks[axis], origins[axis] = tuple(map(len, own)), tuple(x.start for x in own)
        return Grid(tuple(chunks), tuple(origins))

    @property
    def counts(self) -> Shape:
        return tuple(map(len, self.chunks))

    def indices(self, along: Sequence[int] | None = None) -> Iterator[Index]:
        """The indices of the cells, in C order. With `along`, they are 0 on all other axes."""
        counts = (n if along is None or at in along else 1 for at, n in enumerate(self.counts))
        return itertools.product(*map(range, counts))

    def line(self, first: Index, along: Sequence[int]) -> list[Index]:
        """The cells that differ from the first only along these axes."""
        return [tuple(map(operator.add, first, x)) for x in self.indices(along)]

    def others(self, axes: Sequence[int]) -> list[int]:
        return [axis for axis in range(len(self.chunks)) if axis not in axes]

    def keeps_order(self, axes: Sequence[int]) -> bool:
        """Whether each cell is one stretch of these axes' elements in C order."""
        wide = [at for at, axis in enumerate(axes) if set(self.chunks[axis]) != {1}]
        return not wide or all(self.counts[axis] == 1 for axis in axes[wide[0] + 1 :])


def starts_of(sizes: Sequence[Any]) -> list[Any]:
    return list(itertools.accumulate(sizes, initial=0))


def spans_of(sizes: Sequence[int]) -> Spans:
    return [range(*ends) for ends in itertools.pairwise(starts_of(sizes))]


def _origins(chunks: Sequence[Sequence[Any]]) -> list[Shape]:
    return [tuple(known(at) or 0 for at in starts_of(sizes)) for sizes in chunks]


def known(length: Any) -> int | None:
    return None if math.isnan(length) else int(length)


class Cells:
    """Finds the chunk of each operand that a cell reads, and the cell's part of it."""

    def __init__(self, grid: Grid, operands: Sequence[Any]) -> None:
        self._lengths = [[known(size) for size in sizes] for sizes in grid.chunks]
        self._offsets = _origins(grid.chunks)
        self._origins = grid.origins or self._offsets
        self.arrays = [chunked(x, grid) for x in operands]
        rank = len(grid.chunks)
        self._places = [
            [self._along(x, axis) for axis in range(-min(x.ndim, rank), 0)] for x in self.arrays
        ]

    def _along(self, array: da.Array, axis: int) -> list[tuple[int, int | None, slice]]:
        """For each cell: which chunk it reads, that chunk's length, and which part of it."""
        sizes, lengths = array.chunks[axis], self._lengths[axis]
        if math.isnan(array.shape[axis]):
            return [(at, None, slice(None)) for at in range(len(sizes))]
        if array.shape[axis] == 1:
            return [(sizes.index(1), 1, slice(None))] * len(lengths)
        starts, places = starts_of(sizes), []
        for origin, length in zip(self._offsets[axis], lengths, strict=False):
            at = bisect.bisect_right(starts, origin, hi=len(sizes)) - 1
            first = origin - starts[at]
            places.append((at, sizes[at], slice(first, first + length)))
        return places

    def arguments(self, index: Index) -> tuple[Any, ...]:
        """The arguments of a cell's task: the `Cell`, and then the chunks that it reads."""
        views, chunks = [], []
        for array, axes in zip(self.arrays, self._places, strict=True):
            # A table has more axes than the grid, and each cell takes the whole of those.
            places = [
                *((0, length, slice(None)) for length in array.shape[: array.ndim - len(axes)]),
                *(axes[axis][index[axis]] for axis in range(-len(axes), 0)),
            ]
            block, shape, slices = zip(*places, strict=True) if places else ((), (), ())
            views.append(ChunkView(array.name, array.dtype, shape, slices))
            chunks.append(TaskRef((array.name, *block)))
        origin = tuple(origins[at] for origins, at in zip(self._origins, index, strict=True))
        shape = tuple(lengths[at] for lengths, at in zip(self._lengths, index, strict=True))
        return Cell(origin, shape, tuple(views)), *chunks


def chunked(array: Any, grid: Grid) -> da.Array:
    """Chunks a NumPy array, so that no worker is sent more of it than it needs."""
    if not isinstance(array, np.ndarray):
        return array
    cuts = dict(enumerate(grid.chunks, array.ndim - len(grid.chunks)))
    chunks = ((1,) if n == 1 else cuts.get(axis, (n,)) for axis, n in enumerate(array.shape))
    return da.from_array(array, tuple(chunks))
