"""Shapes, and the nodes that rearrange an array without computing anything."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from types import EllipsisType, NoneType
from typing import Any, NamedTuple

import numpy as np

from warpfold.graph.dtypes import Shape
from warpfold.graph.nodes import VIEWS, Node, node

#: The positions taken from each axis.
Slices = tuple[range, ...]

_BASIC_ITEMS = (slice, int, NoneType, EllipsisType, np.integer, float, np.floating, str)


class View(NamedTuple):
    """One step of rearrangement, and the shape that it gives."""

    op: str
    shape: Shape
    attribute: Any = None

    def of(self, source: Node) -> Node:
        if self.attribute is None and self.shape == source.shape:
            return source
        return node(self.op, (source,), source.dtype, self.shape, self.attribute)


class Ravel(View):
    """A reshape that NumPy copies unless the array is contiguous."""

    __slots__ = ()


class Bitcast(View):
    """The same bits as the dtype in `attribute`."""

    __slots__ = ()

    def of(self, source: Node) -> Node:
        return node("bitcast", (source,), self.attribute, self.shape)


class Indexed(View):
    """The part at positions that only the kernels will know."""

    __slots__ = ()

    def written(self, base: Node, value: Node) -> Node:
        """What `base` holds after `value` is stored to that part."""
        raise NotImplementedError


def sliced(slices: Slices) -> View:
    return View("slice", tuple(map(len, slices)), slices)


def transposed(shape: Shape, order: Sequence[int]) -> View:
    return View("transpose", tuple(shape[axis] for axis in order), tuple(order))


def reshaped(shape: Shape, wanted: Any) -> View:
    return View("reshape", stand_in(shape).reshape(wanted).shape)


def stand_in(shape: Shape) -> np.ndarray[Any, Any]:
    """An array of this shape that takes no memory, so that NumPy works out shapes and errors."""
    return np.ndarray(shape, np.uint8, b"\0", 0, (0,) * len(shape))


def squeezed(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    distinct = set(shapes) - {()}
    if len(distinct) <= 1:
        return distinct.pop() if distinct else ()
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None


def broadcast_to(source: Node, shape: Shape) -> Node:
    if broadcast_shapes((source.shape, shape)) != shape:
        raise ValueError(f"could not broadcast an array of shape {source.shape} to shape {shape}")
    return View("broadcast", shape).of(source)


def basic_index(shape: Shape, key: Any) -> tuple[Slices, Shape]:
    """The positions that a NumPy index takes from each axis, and the shape of the result."""
    items = [_basic_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    result_shape = stand_in(shape)[tuple(items)].shape
    items = [item for item in items if item is not None]
    if ... not in items:
        items.append(...)
    at = items.index(...)
    items[at : at + 1] = [slice(None)] * (len(shape) - len(items) + 1)
    slices = tuple(
        range(extent)[item if isinstance(item, slice) else slice(item, item + 1 or None)]
        for extent, item in zip(shape, items, strict=True)
    )
    return slices, result_shape


def _basic_item(item: Any) -> Any:
    return operator.index(item) if isinstance(item, np.ndarray | np.integer) else item


def is_basic(key: Any) -> bool:
    """Whether an index holds no array. NumPy refuses floats and strings, so they pass here."""
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, np.ndarray):
            if item.ndim or item.dtype.kind not in "iu":
                return False
        elif not isinstance(item, _BASIC_ITEMS) or isinstance(item, bool):
            return False
    return True


def gives_view(key: Any) -> bool:
    """A 0-d array picks as an integer does, but NumPy copies what it picks."""
    items = key if isinstance(key, tuple) else (key,)
    return is_basic(key) and not any(isinstance(item, np.ndarray) for item in items)


def is_byte_swapped(source: Node) -> bool:
    """Whether this is an input in the other byte order, or a view of one."""
    while source.op in VIEWS:
        (source,) = source.args
    return source.op == "input" and bool(source.attribute[2])


def is_c_contiguous(shape: Shape, strides: Sequence[int], itemsize: int) -> bool:
    return all(
        extent == 1 or stride == itemsize * math.prod(shape[axis + 1 :])
        for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True))
    )
