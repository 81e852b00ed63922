"""How NumPy would lay out each computed array, which decides whether a later reshape is a view."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.fusing.standins import LAZY, Cell, Keywords, map_arguments
from warpfold.graph import ops
from warpfold.graph.dtypes import Array, DType, Shape, is_complex, real_of
from warpfold.plan.layout import Irregular, Layout
from warpfold.tracing.traced import Traced, is_masked
from warpfold.tracing.writes import Ravel

#: In elements. They are empty for C order with no gaps, and None if they are not known.
Strides = tuple[int, ...] | None


def dense(shape: Shape, order: Sequence[int]) -> tuple[int, ...]:
    """The strides of an array whose axes lie in this order, outermost first."""
    inner = {axis: order[at + 1 :] for at, axis in enumerate(order)}
    return tuple(math.prod(shape[x] for x in inner[axis]) for axis in range(len(shape)))


def order_of(strides: Sequence[int]) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def strides_of(array: Any) -> Strides:
    """Of a real array, or of a cell."""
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
    """Given those of its base. A reshape that no strides can express is a copy in C order."""
    path = next(filter(None, (view.numbers[0].path_from(x) for x in base.numbers)), None)
    if path is None or strides is None:
        return strides if view.shape == base.shape else None
    shape = base.shape
    for alias, after in path:
        if isinstance(alias, Ravel):
            strides = ()
        elif not isinstance(alias, ops.View | ops.Bitcast):
            return None
        elif isinstance(alias, ops.View) and (strides or not isinstance(alias, ops.Reshape)):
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


def on_miniatures(function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    """What NumPy gives for tiny arrays that are laid out like the operands. None if it raises."""
    if function is operator.getitem:
        key = args[1] if type(args[1]) is tuple else (args[1],)
        args = args[0], tuple(map(_index_of_miniature, key))
    elif function is np.insert and len(args) > 1:
        args = args[0], 0, *args[2:]
    options = {name: x for name, x in keywords.items() if name != "ddof"}
    try:
        args, options = map_arguments(_miniature, object, (tuple(args), options))
        with np.errstate(all="ignore"):
            return function(*args, **options)
    except Exception:
        return None


def _index_of_miniature(index: Any) -> Any:
    if type(index) is int or isinstance(index, np.integer):
        return 0
    return (
        slice(None)
        if type(index) is slice
        else np.asarray(index)
        if type(index) in (list, range)
        else index
    )


def _miniature(value: Any) -> Any:
    """Its integers are 0, so that they are in bounds as indices."""
    if type(value) not in LAZY and not isinstance(value, np.ndarray):
        return value
    cell = value._cell if type(value) in LAZY else None
    if not value.ndim and (cell is None or cell.value is not None):
        return value if cell is None else cell.value
    # A cast of complex numbers would warn once more.
    dtype = value.dtype
    dtype = real_of(dtype).newbyteorder(dtype.byteorder) if is_complex(dtype) else dtype
    whole = shape_at_most(cell) if cell else value.shape
    shape = tuple(min(n, 3 if len(whole) < 6 else 2) for n in whole)
    strides = strides_of(cell or value)
    if strides is None:
        raise LookupError
    order = order_of(strides) if strides else list(range(len(shape)))
    stored = [1 if strides and not strides[axis] else shape[axis] for axis in order]
    made = np.full((*stored, 1 + has_gaps(strides, whole)), dtype.kind not in "iu", dtype)[..., 0]
    made = made.transpose(np.argsort(order))
    made = made if made.shape == shape else np.broadcast_to(made, shape)
    has_mask = hasattr(cell.kind if cell else value, "filled")
    return np.ma.MaskedArray(made, np.zeros_like(made, bool)) if has_mask else made


def shape_at_most(cell: Cell) -> Shape:
    """Its shape, which for a selection has the length of all that it is selected from."""
    if hasattr(cell.inner, "row_shape"):
        return cell.inner.mask.size, *cell.inner.row_shape
    return cell.owner.shape_of(cell)


def laid_out(value: Any, dtype: DType, strides: Strides) -> Any:
    """What kernels computed, in this byte order and with its axes in the order of these strides."""
    if is_masked(value):
        data = laid_out(value.data, dtype, strides)
        if data.strides == value.strides and data.dtype == value.dtype:
            return value
        mask = (
            value.mask
            if value.mask is np.ma.nomask
            else laid_out(value.mask, value.mask.dtype, strides)
        )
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
