"""`wf.average`, and the statistics beyond the variance as functions of their own."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from warpfold.api.entry import entry
from warpfold.api.reduce import reduce
from warpfold.api.reduction import Axes, Selection
from warpfold.graph import views
from warpfold.graph.dtypes import BOOL, FLOAT64, is_float
from warpfold.graph.libraries import Check
from warpfold.graph.nodes import cast
from warpfold.graph.traced import Traced, node_of, traced


@entry(np.average)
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
        mean = selection.mean()
        count = math.prod(a.shape[at] for at in selection.axes)
        total = node_of(a.trace, count, mean.dtype) if returned else None
    else:
        weights = _aligned(traced(a.trace, weights), a, axes)
        floor = a.dtype if is_float(a.dtype) else FLOAT64
        dtype = np.result_type(a.dtype, weights.dtype, floor)
        mean = Selection([a, weights], axes, keepdims).average(dtype)
        total = Selection([weights], axes, keepdims).accumulate("sum", dtype).node
        is_zero = ~Traced(a.trace, cast(total, BOOL)).all()
        message = "Weights sum to zero, can't be normalized"
        a.trace.checks.append(Check(is_zero.node, message, ZeroDivisionError))
    if total is None or not returned:
        return mean
    return mean, Traced(a.trace, views.broadcast_to(total, mean.shape))


def _aligned(weights: Traced, a: Traced, axes: tuple[int, ...] | None) -> Traced:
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
    shape = [extent if at in axes else 1 for at, extent in enumerate(a.shape)]
    return weights.transpose(np.argsort(axes).tolist()).reshape(shape)


def skew(
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    weights: Any = None,
    skipna: bool = False,
) -> Any:
    """The biased skewness, `m3 / m2**1.5`, or NaN for a constant. Arguments as for `wf.reduce`."""
    return reduce(x, "skew", axis, keepdims=keepdims, where=where, weights=weights, skipna=skipna)


def kurtosis(
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    weights: Any = None,
    skipna: bool = False,
) -> Any:
    """The biased excess kurtosis, `m4 / m2**2 - 3`, or NaN for a constant. As for `wf.reduce`."""
    return reduce(
        x, "kurtosis", axis, keepdims=keepdims, where=where, weights=weights, skipna=skipna
    )


def cov(
    x: Any,
    y: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    weights: Any = None,
    skipna: bool = False,
    ddof: float = 1,
) -> Any:
    """The covariance of two arrays along axes: a number for each slice, not `np.cov`'s matrix.

    `ddof` is 1 by default, as in `np.cov`, pandas and xarray. In `wf.reduce` and `wf.var` it is 0.
    """
    selected = {"where": where, "weights": weights, "skipna": skipna}
    return reduce((x, y), "cov", axis, keepdims=keepdims, ddof=ddof, **selected)


def corr(
    x: Any,
    y: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    weights: Any = None,
    skipna: bool = False,
) -> Any:
    """Pearson's correlation of two arrays along axes, or NaN where either is constant."""
    selected = {"where": where, "weights": weights, "skipna": skipna}
    return reduce((x, y), "corr", axis, keepdims=keepdims, **selected)
