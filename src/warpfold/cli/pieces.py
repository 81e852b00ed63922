"""Measures a stored array in pieces, so that memory stays bounded and progress shows."""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from warpfold.cli.figures import Figures, figures_of, no_figures
from warpfold.cli.formats.stored import Box, StoredArray, box_shape
from warpfold.graph.shapes import reduced_shape
from warpfold.streaming.recipe import Recipe
from warpfold.streaming.states import States
from warpfold.streaming.stream import Stream

#: Enough to keep every core busy, and little enough to unpack in memory.
PIECE_ELEMENTS = 1 << 24


def measure(array: StoredArray, axes: tuple[int, ...], advance: Callable[[int], None]) -> Figures:
    """Figures in the shape of the kept axes. `advance` is told the size of each finished piece."""
    read, rank, stored_shape = array.read, len(array.shape), array.stored_shape
    assert read is not None
    if not array.size:
        return no_figures(reduced_shape(array.shape, axes, keepdims=False))
    stored_axes = tuple(rank - 1 - axis for axis in axes) if array.is_fortran else axes
    kept_axes = [axis for axis in range(rank) if axis not in stored_axes]
    length = math.prod(stored_shape[axis] for axis in stored_axes)

    # Where kept axes are cut too, each part of them is a stream of its own.
    streams: dict[Box, Stream] = {}
    figures = None
    for box in _boxes(tuple(map(range, stored_shape))):
        kept = tuple(box[axis] for axis in kept_axes)
        stream = streams.pop(kept, Stream(_states(stored_axes)))
        stream = stream.followed_by(stream.fold([read(box)]))
        advance(math.prod(box_shape(box)))
        if stream.length < length:
            streams[kept] = stream
            continue
        values, *others = stream.result()
        part = Figures._make((values, *others, length - values))
        if figures is None:
            figures = part.map(lambda x: np.empty([stored_shape[at] for at in kept_axes], x.dtype))
        for whole, figure in zip(figures, part, strict=True):
            whole[tuple(slice(x.start, x.stop) for x in kept)] = figure
    assert figures is not None
    return figures.map(np.transpose) if array.is_fortran else figures


@functools.cache
def _states(axes: tuple[int, ...]) -> States:
    return States(Recipe(figures_of, axes, skipna=True))


def _boxes(box: Box) -> Iterator[Box]:
    """Cuts a box into pieces, in the file's order, by halving its outermost axis."""
    if math.prod(box_shape(box)) <= PIECE_ELEMENTS:
        yield box
        return
    axis, indices = next((axis, x) for axis, x in enumerate(box) if len(x) > 1)
    middle = len(indices) // 2
    for half in (indices[:middle], indices[middle:]):
        yield from _boxes((*box[:axis], half, *box[axis + 1 :]))
