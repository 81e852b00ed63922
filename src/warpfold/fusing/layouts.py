"""How NumPy would lay out each computed array, which decides whether a later reshape is a view."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.fusing.standins import Cell
from warpfold.graph import ops
from warpfold.graph.dtypes import Array, DType, Shape
from warpfold.plan.layout import Irregular, Layout
from warpfold.tracing.indices import is_basic
from warpfold.tracing.traced import Traced, is_masked
from warpfold.tracing.writes import Indexed, Ravel

#: In elements. They are empty for C order with no gaps, and None if they are not known.
Strides = tuple[int, ...] | None


def dense(shape: Shape, order: Sequence[int]) -> tuple[int, ...]:
    """The strides of an array whose axes lie in this order, outermost first."""
    inner = {axis: order[at + 1 :] for at, axis in enumerate(order)}
    return tuple(math.prod(shape[x] for x in inner[axis]) for axis in range(len(shape)))


def order_of(strides: Sequence[int]) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def strides_of(array: Any) -> Strides:
    """The `Strides` of a real array, or of a cell."""
    if type(array) is Cell:
        return array.strides if array.value is None else strides_of(array.value)
    if not isinstance(array, np.ndarray) or array.flags.c_contiguous:
        return ()
    return tuple(x // (array.itemsize or 1) for x in array.strides)


def follows(strides: Strides, shape: Shape, order: str) -> bool:
    """Whether the axes lie in this order, "C" or "F", with or without gaps."""
    if not strides:
        return strides is not None and (order == "C" or sum(n > 1 for n in shape) < 2)
    steps = [abs(x) for x, extent in zip(strides, shape, strict=True) if extent > 1]
    steps = steps if order == "C" else steps[::-1]
    return all(map(operator.gt, steps, [*steps[1:], 0]))


def has_gaps(strides: Strides, shape: Shape) -> bool:
    if not strides:
        return strides is None
    packed = dense(shape, order_of(strides))
    return any(n > 1 and x != y for n, x, y in zip(shape, strides, packed, strict=True))


def strides_of_view(view: Traced, base: Traced, strides: Strides) -> Strides:
    """A view's strides, from its base's. A reshape that no strides express is a C-order copy."""
    path = next(filter(None, (view.numbers[0].path_from(x) for x in base.numbers)), None)
    if path is None or strides is None:
        return strides if view.shape == base.shape else None
    if any(type(alias) is Indexed for alias, _ in path):
        return None
    # Two kinds of view may be equal as tuples.
    steps: tuple[Any, ...] = tuple([(type(alias), alias, after) for alias, after in path])
    return _along(steps, base.shape, strides)


@functools.lru_cache(maxsize=1024)
def _along(path: tuple[Any, ...], shape: Shape, strides: tuple[int, ...]) -> tuple[int, ...]:
    for kind, alias, after in path:
        if kind is Ravel:
            strides = ()
        elif kind is not ops.Bitcast and (strides or kind is not ops.Reshape):
            strides = _through(alias, shape, strides or dense(shape, range(len(shape))))
        shape = after
    return strides if has_gaps(strides, shape) or not follows(strides, shape, "C") else ()


def _through(view: ops.View, shape: Shape, strides: tuple[int, ...]) -> tuple[int, ...]:
    try:
        axes = Layout.strided(shape, strides).viewed(view).axes
    except Irregular:
        return ()
    is_copy = any(len(factors) > 1 for factors in axes)
    return () if is_copy else tuple(factors[0][1] if factors else 0 for factors in axes)


def shape_at_most(cell: Cell) -> Shape:
    """A cell's shape, where `x[mask]` counts as if the mask selected everything."""
    if hasattr(cell.inner, "row_shape"):
        return cell.inner.mask.size, *cell.inner.row_shape
    return cell.owner.shape_of(cell)


def overlaps_unevenly(target: Cell, whole: Traced, key: Any, value: Cell) -> bool:
    """Whether `target[key] = value` might read elements that it has already written.

    NumPy copies a line in place, whatever the overlap, unless the two run in opposite directions.
    """
    if target.root is not value.root or not (value.ndim and is_basic(key)):
        return False
    line = whole[key]
    if line.ndim != 1 or value.owner.shape_of(value)[-1] < 2:
        return False
    own, given = strides_of_view(line, whole, strides_of(target)), strides_of(value)
    if own is None or given is None:
        return True
    one, other = (x[-1] if x else 1 for x in (own, given))
    return one != other and one * other >= 0


def laid_out(value: Any, dtype: DType, strides: Strides) -> Any:
    """What kernels computed, in this byte order and with its axes in the order of these strides."""
    if is_masked(value):
        data = laid_out(value.data, dtype, strides)
        if data.strides == value.strides and data.dtype == value.dtype:
            return value
        mask = value.mask
        mask = mask if mask is np.ma.nomask else laid_out(mask, mask.dtype, strides)
        result: Any = np.ma.MaskedArray(data, mask)
        result._update_from(value)
        return result
    if strides:
        order = order_of(strides)
        if not value.transpose(order).flags.c_contiguous:
            return _copied(value, dtype, order)
    return np.asarray(value, dtype, "K" if strides is None or strides else "C")


def _copied(value: Array, dtype: DType, order: Sequence[int]) -> Array:
    model = np.empty((2,) * value.ndim, bool).transpose(np.argsort(order))
    result = np.empty_like(model, dtype, shape=value.shape)
    result[...] = value
    return result
