"""Shapes, and the nodes that rearrange an array without computing anything."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warpfold.graph.dtypes import Shape
from warpfold.graph.errors import cannot_compile
from warpfold.graph.nodes import VIEWS, Node, node

#: The positions taken from each axis.
Slices = tuple[range, ...]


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
    if item is None or item is ... or isinstance(item, slice | float | np.floating | str):
        return item  # NumPy refuses the ones that are no index.
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return operator.index(item)
    if isinstance(item, np.ndarray) and not item.ndim and item.dtype.kind in "iu":
        return operator.index(item)
    if isinstance(item, bool) or getattr(item, "dtype", None) == np.bool_:
        raise cannot_compile(
            "boolean indexing such as x[x > 0], whose shape depends on the data",
            "Give the reduction the mask instead, as in np.sum(x, where=x > 0), or use np.where, "
            "as in d = np.where(d > 0, d * 2, d).",
        )
    raise cannot_compile(
        "indexing with an array or a list",
        "Use integers and slices, or index the array before the call.",
    )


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
