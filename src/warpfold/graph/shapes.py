"""Arithmetic on shapes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from warpfold.graph.dtypes import Array, Shape


def stand_in(shape: Shape) -> Array:
    """An array of this shape that takes no memory, so that NumPy works out shapes and errors."""
    return np.ndarray(shape, np.uint8, b"\0", 0, (0,) * len(shape))


def squeezed(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def reduced_shape(shape: Shape, axes: Sequence[int], keepdims: bool = True) -> Shape:
    return tuple(
        [1 if at in axes else n for at, n in enumerate(shape) if keepdims or at not in axes]
    )


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    distinct = set(shapes) - {()}
    if len(distinct) <= 1:
        return distinct.pop() if distinct else ()
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None
