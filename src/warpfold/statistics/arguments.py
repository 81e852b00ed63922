"""Checks and normalises the arguments that reductions and scans share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from warpfold.arrays.libraries import library_of
from warpfold.graph.dtypes import is_time
from warpfold.tracing.primitives import common_dtype
from warpfold.tracing.trace import described
from warpfold.tracing.traced import Traced

Axes = int | Sequence[int] | None

#: NumPy's default for an argument that was left out. Its wrappers pass it on.
NO_VALUE: Any = vars(np)["_NoValue"]


def or_default(value: Any, default: Any) -> Any:
    """The argument, or `default` if it is NumPy's mark for none."""
    return default if value is NO_VALUE else value


def complex_if_wanted(x: Traced, dtype: Any, *others: Any) -> Traced:
    """A real array as a complex one, if the result's dtype, `out` or `initial` is complex."""
    if x.dtype.kind == "c" or is_time(x.dtype):
        return x
    if dtype is not None and np.dtype(dtype).kind == "c":
        return x.astype(np.result_type(x.dtype, dtype))
    given = (described(y) if library_of(y) else y for y in others if y is not None)
    wanted = [y for y in given if np.iscomplexobj(y)]
    return x.astype(common_dtype(x, *wanted)) if wanted else x


def checked_integer(name: str, value: Any) -> int:
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return operator.index(value)


def checked_count(min_count: Any) -> int:
    if (count := checked_integer("min_count", min_count)) < 0:
        raise ValueError(f"min_count must not be negative, and is {count}")
    return min(count, 1 << 62)  # No slice has more, and kernels take it as an int64.


def checked_axes(axis: Axes, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    if type(axis) is int and -rank <= axis < rank:
        return (axis % rank,)
    given = axis if isinstance(axis, Sequence) else (axis,)
    if isinstance(axis, str) or any(isinstance(item, str) for item in given):
        raise TypeError(
            f"axis takes numbers, not {axis!r}: for the names of xarray's dimensions, use "
            "x.warpfold.reduce or x.warpfold.scan after `import warpfold.xarray`"
        )
    if any(isinstance(item, bool | np.bool_) for item in given):
        raise TypeError("an axis must be an integer, not a bool")
    if not rank and given is not axis and operator.index(given[0]) in (0, -1):
        return ()  # NumPy lets a scalar be reduced along this axis.
    return tuple(sorted(normalize_axis_tuple(tuple(map(operator.index, given)), rank)))


def along_axes(x: Traced, axes: Sequence[int], rank: int) -> Traced:
    """A view of this rank, in which the axes of `x` lie along `axes`."""
    extents = dict(zip(axes, x.shape, strict=True))
    return x.transpose(np.argsort(axes).tolist()).reshape(
        [extents.get(at, 1) for at in range(rank)]
    )
