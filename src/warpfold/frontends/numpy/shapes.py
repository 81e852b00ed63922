"""NumPy's functions that give a view of an array, or a new one in its shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from warpfold.compound.masked import Masked
from warpfold.graph.shapes import stand_in
from warpfold.tracing.frontend import Rules
from warpfold.tracing.primitives import as_traced, broadcast_to, full_like
from warpfold.tracing.traced import Traced

RULES = Rules()
implements = RULES.implements

implements(np.full_like)(full_like)
implements(np.broadcast_to)(broadcast_to)
implements(np.ndarray.view)(Masked.over)


def _filled_with(value: int) -> Callable[..., Traced]:
    return lambda a, dtype=None, *, shape=None: full_like(a, value, dtype, shape=shape)


implements(np.zeros_like, np.empty_like)(_filled_with(0))
implements(np.ones_like)(_filled_with(1))
implements(np.transpose)(lambda a, axes=None: a.transpose(axes))
implements(np.matrix_transpose)(lambda x: x.mT)
implements(np.reshape)(
    lambda a, shape, order="C", *, copy=None: a.reshape(shape, order=order, copy=copy)
)
implements(np.ravel)(lambda a, order="C": a.ravel(order))


def _like_numpy_reshape(function: Any) -> None:
    """Implement a function that only adds or drops axes of length 1."""

    @implements(function)
    def reshape(a: Traced, *args: Any, **keywords: Any) -> Traced:
        shape = function(stand_in(a.shape), *args, **keywords).shape
        return a if shape == a.shape and function is np.squeeze else a.reshape(shape)


def _like_numpy_transpose(function: Any) -> None:
    """Implement a function that only reorders axes."""

    @implements(function)
    def transpose(a: Traced, *args: Any, **keywords: Any) -> Traced:
        # Each axis is as long as its number, so the shape that comes back is the order.
        return a.transpose(function(stand_in(tuple(range(a.ndim))), *args, **keywords).shape)


def _like_numpy_atleast(function: Any) -> None:
    """Implement a function that gives each of its arguments some number of axes."""

    @implements(function)
    def atleast(*arrays: Any) -> Any:
        shaped = [(x, function(stand_in(x.shape)).shape) for x in as_traced(*arrays)]
        results = [x if shape == x.shape else x.reshape(shape) for x, shape in shaped]
        return tuple(results) if len(results) > 1 else results[0]


_function: Any
for _function in (np.squeeze, np.expand_dims):
    _like_numpy_reshape(_function)
for _function in (np.swapaxes, np.moveaxis, np.rollaxis):
    _like_numpy_transpose(_function)
for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _like_numpy_atleast(_function)


@implements(np.flip)
def flip(m: Traced, axis: Any = None) -> Traced:
    flipped = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if at in flipped else 1) for at in range(m.ndim))]


implements(np.flipud)(lambda m: flip(m, 0))
implements(np.fliplr)(lambda m: flip(m, 1))
