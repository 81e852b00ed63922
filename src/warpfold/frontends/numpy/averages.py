"""`np.average`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from warpfold.compound.masked import Masked
from warpfold.graph.dtypes import FLOAT64, is_float, real_of
from warpfold.statistics.arguments import Axes, along_axes, complex_if_wanted
from warpfold.statistics.builtin.counts import COUNT
from warpfold.statistics.builtin.mean import AVERAGE, MEAN
from warpfold.statistics.builtin.sum import SUM
from warpfold.statistics.selection import Selection
from warpfold.tracing.frontend import Rules
from warpfold.tracing.primitives import broadcast_to, fail_if
from warpfold.tracing.replay import replayed
from warpfold.tracing.traced import Traced, converted, traced

RULES = Rules()
implements = RULES.implements


def average(
    a: Any,
    axis: Axes = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """`sum(a * weights) / sum(weights)`. Takes the arguments of `numpy.average`.

    As in NumPy, and unlike in `wf.reduce`, weights may be negative, one of 0 does not hide a NaN,
    and weights that sum to 0 raise ZeroDivisionError.
    """
    axes = None if axis is None else normalize_axis_tuple(axis, a.ndim, "axis")
    if weights is None:
        selection = Selection([a], axes, keepdims)
        mean = MEAN(selection)
        if not returned:
            return mean
        count = math.prod(a.shape[at] for at in selection.axes)
        given = COUNT(selection) if selection.has_mask else count
        total = converted(a.trace, given, mean.dtype)
    else:
        weights = aligned(traced(a.trace, weights), a, axes)
        floor = a.dtype if is_float(real_of(a.dtype)) else FLOAT64
        dtype = np.result_type(a.dtype, weights.dtype, floor)
        selection = Selection([a, weights], axes, keepdims, dtype=dtype)
        mean = AVERAGE(selection)
        counted = broadcast_to(weights, a.shape) if selection.has_mask else weights
        totals = Selection(
            [complex_if_wanted(counted, dtype)], axes, keepdims, selection.where, dtype=dtype
        )
        total = selection.as_result(SUM(totals))
        if selection.gives_masked:
            mean = Masked.of(mean.data, mean.missing, total.data == 0)
        else:
            require_weight(total)
    return (mean, broadcast_to(total, mean.shape).__copy__()) if returned else mean


def require_weight(total: Traced) -> None:
    fail_if((total == 0).any(), "Weights sum to zero, can't be normalized", ZeroDivisionError)


def aligned(weights: Traced, a: Traced, axes: tuple[int, ...] | None) -> Traced:
    """NumPy takes weights of the array's shape, or of the shape of the reduced axes as listed."""
    if weights.shape == a.shape:
        return weights
    shapes = f"a has shape {a.shape} and weights {weights.shape}"
    if axes is None:
        raise TypeError(f"Axis must be specified when shapes of a and weights differ: {shapes}")
    if weights.shape != tuple(a.shape[at] for at in axes):
        raise ValueError(
            "Shape of weights must be consistent with shape of a along specified axis: "
            f"{shapes}, with axis={axes}"
        )
    return along_axes(weights, axes, a.ndim)


implements(np.average)(replayed(average))
