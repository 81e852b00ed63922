"""`wf.reduce`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from warpfold.api.entry import entry
from warpfold.api.labels import labels_and_count
from warpfold.api.result_types import gives_statistics
from warpfold.api.statistics import evaluate, inputs_of
from warpfold.reducers.custom import Reducer
from warpfold.statistics.arguments import Axes
from warpfold.statistics.grouping import Grouping, counted_groups
from warpfold.statistics.selection import Selection
from warpfold.tracing.replay import Inputs
from warpfold.tracing.traced import traced


@gives_statistics
def reduce(
    x: Any,
    statistics: str | Sequence[str] | Reducer,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    where: Any = True,
    weights: Any = None,
    skipna: bool = False,
    min_count: int = 0,
    ddof: float = 0,
    by: Any = None,
    groups: int | None = None,
) -> Any:
    """Several statistics, or a `Reducer`, from one read of the data.

    Args:
        x: An array. For cov and corr a tuple of two that broadcast together, and for a `Reducer`
            of any number.
        statistics: A name gives an array, and a list of names a named tuple of arrays. The names:
            sum, prod, mean, median, var, std, skew, kurtosis, cov, corr, min, max, ptp, argmin,
            argmax, any, all, count, count_nonzero, absmax, norm, logsumexp, bitwise_and,
            bitwise_or, bitwise_xor.
        axis: The axes to reduce; by default, all.
        keepdims: Whether reduced axes stay, with length 1.
        where: A mask of the elements to take.
        weights: How often each element occurs. They have the shape of the reduced axes, as in
            `np.average`, or broadcast to `x`. They may be fractional and must not be negative. An
            element of weight 0 is left out, and count is the total weight.
        skipna: Whether to leave out positions where an array or the weight is NaN or NaT.
        min_count: A slice with fewer elements left gives NaN, or -1 for argmin and argmax. If it
            is not 0, integer results other than those and the counts become float64.
        ddof: What var, std and cov subtract from the count. Fractional weights must sum to more.
        by: Integer labels or a `Groups`, for a result for each group. They have the shape of the
            reduced axes, or as many axes as `x` and broadcast to it. The groups take the place of
            the first reduced axis. A negative label leaves its element out.
        groups: How many groups there are. By default, the largest label + 1.

    Where no element of a slice is left, argmin and argmax give -1, and min and max give NaN
    (or, for integers without `min_count`, raise ValueError).

    Examples:
        >>> x = np.array([[1.0, 2.0, 6.0], [4.0, 0.0, 2.0]])
        >>> wf.reduce(x, ["mean", "max"], axis=1)
        Statistics(mean=array([3., 2.]), max=array([6., 4.]))
        >>> wf.reduce(x, "sum", axis=1, by=np.array([0, 1, 0]))
        array([[7., 2.],
               [6., 0.]])
    """
    if isinstance(x, tuple):
        x = Inputs(inputs_of(x, statistics))
    keys = {} if by is None and groups is None else labels_and_count(by, groups)
    return _reduce(x, statistics, axis, keepdims, where, weights, skipna, min_count, ddof, **keys)


@entry
def _reduce(
    x: Any,
    statistics: Any,
    axis: Axes,
    keepdims: bool,
    where: Any,
    weights: Any,
    skipna: bool,
    min_count: int,
    ddof: float,
    by: Any = None,
    groups: int | None = None,
    is_counted: bool = False,
) -> Any:
    inputs = x if isinstance(x, Inputs) else [x]
    options: Any = {"skipna": skipna, "weights": weights, "min_count": min_count}
    if by is not None:
        labels = traced(inputs[0].trace, by)
        groups = counted_groups(labels) if groups is None else groups
        options["is_counted"] = is_counted
        grouping = Grouping(inputs, labels, groups, axis, keepdims, where, **options)
        return evaluate(grouping, statistics, ddof)
    return evaluate(Selection(inputs, axis, keepdims, where, **options), statistics, ddof)
