"""The figures of one piece of an array, and how those of two pieces merge."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import warpfold as wf
from warpfold.graph.dtypes import Array, Shape, is_float

# Clears the lower half of a float64's significand.
_UPPER_HALF = -1 << 27


class Figures(NamedTuple):
    """Arrays of one shape. Where `values` is 0, min, max, mean and std mean nothing."""

    #: How many elements are not NaN.
    values: Array
    min: Array
    max: Array
    mean: Array
    #: What rounding took from the mean. Under a large common offset, merging std needs it.
    mean_error: Array
    std: Array
    nan_count: Array
    inf_count: Array

    def map(self, function: Callable[[Array], Array]) -> "Figures":
        return Figures(*map(function, self))


def no_figures(shape: Shape) -> Figures:
    """The figures of empty slices."""
    return Figures(*[np.zeros(shape, np.int64)] * len(Figures._fields))


def _upper_half(x: Array) -> Array:
    upper: Array = (x.view(np.int64) & _UPPER_HALF).view(np.float64)
    return upper


@wf.fuse
def one_pass(x: Array, axes: tuple[int, ...]) -> Figures:
    def reduce(values: Array, *statistics: str) -> tuple[Array, ...]:
        return tuple(wf.reduce(values, statistics, axes, keepdims=True, skipna=True))

    wide = x.astype(np.float64)
    low, high = reduce(x, "min", "max")
    mean, std = (
        statistic(x, axes, dtype=np.float64, keepdims=True) for statistic in (wf.nanmean, wf.nanstd)
    )
    nan_count, inf_count = (
        wf.count_nonzero(test(x), axes, keepdims=True) for test in (np.isnan, np.isinf)
    )
    values = int(np.prod([x.shape[axis] for axis in axes])) - nan_count

    # Where values are close together, sums of halves of their significands are exact.
    upper, mean_upper = _upper_half(wide), _upper_half(mean)
    (upper_sum,), (lower_sum,) = reduce(upper, "sum"), reduce(wide - upper, "sum")
    error = (
        (upper_sum - values * mean_upper) + (lower_sum - values * (mean - mean_upper))
    ) / values
    error = np.where(np.isfinite(error), error, 0)

    if is_float(x.dtype):
        low, high = low.astype(np.float64), high.astype(np.float64)
    elif x.dtype == np.bool_:
        low, high = low.astype(np.uint8), high.astype(np.uint8)
    return Figures(values, low, high, mean, error, std, nan_count, inf_count)


def merge(p: Figures, q: Figures) -> Figures:
    """The figures of two pieces of the same slices."""
    with np.errstate(all="ignore"):
        moments = _merge_moments(p, q)
    sides = zip(moments, (p.mean, p.mean_error, p.std), (q.mean, q.mean_error, q.std), strict=True)
    mean, mean_error, std = (
        np.where(q.values == 0, of_p, np.where(p.values == 0, of_q, of_both))
        for of_both, of_p, of_q in sides
    )
    return Figures(
        values=p.values + q.values,
        # Unlike np.fmin, these order -0 below +0, as the pass does.
        min=wf.nanmin(np.stack([p.min, q.min]), axis=0),
        max=wf.nanmax(np.stack([p.max, q.max]), axis=0),
        mean=mean,
        mean_error=mean_error,
        std=std,
        nan_count=p.nan_count + q.nan_count,
        inf_count=p.inf_count + q.inf_count,
    )


def _merge_moments(p: Figures, q: Figures) -> tuple[Array, Array, Array]:
    """The update of Chan, Golub and LeVeque, arranged so that no step overflows."""
    p_share, q_share = p.values / (p.values + q.values), q.values / (p.values + q.values)
    half_gap, error_gap = q.mean / 2 - p.mean / 2, q.mean_error - p.mean_error
    # Moving from the heavier side keeps the step, and so its rounding error, small.
    from_q = q.values > p.values
    start, weight = np.where(from_q, q.mean, p.mean), np.where(from_q, -p_share, q_share)
    step = half_gap * (2 * weight)
    rest = np.where(from_q, q.mean_error, p.mean_error) + error_gap * weight
    mean = start + (step + rest)
    mean_error = ((start - mean) + step) + rest

    within = np.hypot(np.sqrt(p_share) * p.std, np.sqrt(q_share) * q.std)
    between = 2 * np.sqrt(p_share * q_share) * (half_gap + error_gap / 2)
    is_finite = np.isfinite(half_gap)
    return (
        np.where(is_finite, mean, p.mean + q.mean),
        np.where(is_finite, mean_error, 0),
        np.where(is_finite, np.hypot(within, between), np.nan),
    )
