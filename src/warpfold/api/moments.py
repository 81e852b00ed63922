"""`wf.average`, and the statistics beyond the variance as functions of their own."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from warpfold.api.arguments import Axes, complex_if_wanted
from warpfold.api.entry import entry
from warpfold.api.reduce import reduce
from warpfold.api.reduction import select
from warpfold.graph.dtypes import FLOAT64, is_float, real_of
from warpfold.graph.functions import broadcast_to
from warpfold.graph.traced import Traced, converted, traced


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
        selection = select([a], axes, keepdims)
        mean = selection.mean()
        if not returned:
            return mean
        count = math.prod(a.shape[at] for at in selection.axes)
        given = selection.plain("count") if selection.is_masked else count
        total = converted(a.trace, given, mean.dtype)
    else:
        weights = _aligned(traced(a.trace, weights), a, axes)
        floor = a.dtype if is_float(real_of(a.dtype)) else FLOAT64
        dtype = np.result_type(a.dtype, weights.dtype, floor)
        selection = select([a, weights], axes, keepdims)
        mean = selection.average(dtype)
        counted = broadcast_to(weights, a.shape) if selection.is_masked else weights
        totals = select([complex_if_wanted(counted, dtype)], axes, keepdims, selection.where)
        total = selection.as_result(totals.accumulate("sum", dtype))
        mean = selection.unless_weightless(mean, total)
    return (mean, broadcast_to(total, mean.shape).__copy__()) if returned else mean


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
