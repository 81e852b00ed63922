"""Measures a stored array in pieces, so that memory stays bounded and progress shows."""

import math
from collections.abc import Callable

import numpy as np

from warpfold.cli.figures import Figures, merge, no_figures, one_pass
from warpfold.cli.formats.stored import Box, StoredArray, box_shape

#: At most 2**26, or the sums behind `Figures.mean_error` stop being exact.
PIECE_ELEMENTS = 1 << 24


def measure(array: StoredArray, axes: tuple[int, ...], advance: Callable[[int], None]) -> Figures:
    """Figures in the shape of the kept axes. `advance` is told the size of each finished piece."""
    read, rank = array.read, len(array.shape)
    assert read is not None
    if not array.size:
        return no_figures(tuple(n for axis, n in enumerate(array.shape) if axis not in axes))
    stored_shape = array.shape[::-1] if array.is_fortran else array.shape
    stored_axes = tuple(rank - 1 - axis for axis in axes) if array.is_fortran else axes

    def measure_box(box: Box) -> Figures:
        size = math.prod(box_shape(box))
        if size <= PIECE_ELEMENTS:
            figures = one_pass(read(box), stored_axes)
            advance(size)
            return figures
        # Halving the outermost axis reads the file in order and merges pairwise.
        axis, indices = next((axis, x) for axis, x in enumerate(box) if len(x) > 1)
        middle = len(indices) // 2
        first, second = (
            measure_box((*box[:axis], half, *box[axis + 1 :]))
            for half in (indices[:middle], indices[middle:])
        )
        if axis in stored_axes:
            return merge(first, second)
        return Figures(*(np.concatenate(pair, axis) for pair in zip(first, second, strict=True)))

    figures = measure_box(tuple(map(range, stored_shape)))
    figures = figures.map(lambda x: np.asarray(x).squeeze(stored_axes))
    return figures.map(np.transpose) if array.is_fortran else figures
