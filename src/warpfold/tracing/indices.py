"""Parses NumPy's basic indices: integers, slices, `None` and `...`."""

from __future__ import annotations

import operator
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from warpfold.graph.dtypes import Shape
from warpfold.graph.ops import Slices
from warpfold.graph.shapes import stand_in

_BASIC_ITEMS = (slice, int, NoneType, EllipsisType, np.integer, float, np.floating, str)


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
