"""The statistics beyond the variance, as functions of their own."""

from typing import Any

from warpfold.api.reduce import reduce
from warpfold.api.result_types import gives_numbers, gives_reduced
from warpfold.statistics.arguments import Axes


@gives_numbers
def skew(
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    weights: Any = None,
    skipna: bool = False,
) -> Any:
    """The biased skewness, `m3 / m2**1.5`, or NaN for a constant.

    Args:
        x: An array.
        axis: The axes to reduce; by default, all.
        keepdims: Whether reduced axes stay, with length 1.
        where: A mask of the elements to take.
        weights: How often each element occurs, as for `reduce`.
        skipna: Whether to leave out positions where an array or the weight is NaN.

    Examples:
        >>> x = np.array([1.0, 3.0, 2.0, 6.0])
        >>> wf.skew(x).round(3)
        np.float64(0.687)
    """
    return reduce(x, "skew", axis, keepdims=keepdims, where=where, weights=weights, skipna=skipna)


@gives_numbers
def kurtosis(
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    weights: Any = None,
    skipna: bool = False,
) -> Any:
    """The biased excess kurtosis, `m4 / m2**2 - 3`, or NaN for a constant.

    Args:
        x: An array.
        axis: The axes to reduce; by default, all.
        keepdims: Whether reduced axes stay, with length 1.
        where: A mask of the elements to take.
        weights: How often each element occurs, as for `reduce`.
        skipna: Whether to leave out positions where an array or the weight is NaN.

    Examples:
        >>> x = np.array([1.0, 3.0, 2.0, 6.0])
        >>> wf.kurtosis(x).round(3)
        np.float64(-1.0)
    """
    return reduce(
        x, "kurtosis", axis, keepdims=keepdims, where=where, weights=weights, skipna=skipna
    )


@gives_reduced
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

    Args:
        x: An array.
        y: An array that broadcasts with `x`.
        axis: The axes to reduce; by default, all.
        keepdims: Whether reduced axes stay, with length 1.
        where: A mask of the elements to take.
        weights: How often each element occurs, as for `reduce`.
        skipna: Whether to leave out positions where an array or the weight is NaN.
        ddof: What is subtracted from the count.

    Examples:
        >>> x = np.array([1.0, 3.0, 2.0, 6.0])
        >>> wf.cov(x, -3 * x).round(3)
        np.float64(-14.0)
    """
    selected = {"where": where, "weights": weights, "skipna": skipna}
    return reduce((x, y), "cov", axis, keepdims=keepdims, ddof=ddof, **selected)


@gives_reduced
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
    """Pearson's correlation of two arrays along axes, or NaN where either is constant.

    Args:
        x: An array.
        y: An array that broadcasts with `x`.
        axis: The axes to reduce; by default, all.
        keepdims: Whether reduced axes stay, with length 1.
        where: A mask of the elements to take.
        weights: How often each element occurs, as for `reduce`.
        skipna: Whether to leave out positions where an array or the weight is NaN.

    Examples:
        >>> x = np.array([1.0, 3.0, 2.0, 6.0])
        >>> wf.corr(x, -3 * x).round(3)
        np.float64(-1.0)
    """
    selected = {"where": where, "weights": weights, "skipna": skipna}
    return reduce((x, y), "corr", axis, keepdims=keepdims, **selected)
