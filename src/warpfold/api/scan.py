"""`wf.scan`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

import numpy as np

from warpfold.api.entry import entry
from warpfold.api.labels import labels_and_count
from warpfold.api.statistics import inputs_of
from warpfold.frontends.numpy.scans import as_statistic
from warpfold.reducers.custom import Reducer
from warpfold.statistics.arguments import complex_if_wanted
from warpfold.statistics.catalog import NAMES, STATISTICS
from warpfold.statistics.grouping import GroupScanning, counted_groups
from warpfold.statistics.scanning import Scanning
from warpfold.tracing.replay import Inputs
from warpfold.tracing.traced import traced

if TYPE_CHECKING:
    from warpfold.api.result_types import Array, Masked

    class _Options(TypedDict, total=False):
        exclusive: bool
        reverse: bool
        initial: Any
        where: Any
        skipna: bool
        by: Any
        groups: int | None


@overload
def scan(
    x: Masked,
    statistic: str | np.ufunc | Reducer,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> Any: ...
@overload
def scan(
    x: Array, statistic: str | np.ufunc, axis: int | None = None, **options: Unpack[_Options]
) -> Array: ...
@overload
def scan(
    x: object,
    statistic: str | np.ufunc | Reducer,
    axis: int | None = None,
    **options: Unpack[_Options],
) -> Any: ...
def scan(
    x: Any,
    statistic: str | np.ufunc | Reducer,
    axis: int | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool = False,
    by: Any = None,
    groups: int | None = None,
) -> Any:
    """A running statistic: at each element, that of the elements up to it.

    Args:
        x: An array. For a `Reducer`, also a tuple of arrays that broadcast together.
        statistic: One of sum, prod, min, max, logsumexp, any, all, bitwise_and, bitwise_or and
            bitwise_xor; or a NumPy ufunc, for its `accumulate`; or a `Reducer`.
        axis: The axis to run along. By default the array is flattened first.
        exclusive: Whether each element is left out of its own result.
        reverse: Whether to start at the end of the axis.
        initial: What comes before the first element: a number, or an array with one for each
            line. For a `Reducer` it is a state, with such a value in each field.
        where: A mask of the elements to take. The others repeat the result before them.
        skipna: Whether to leave out NaN.
        by: Integer labels or a `Groups`, as for `reduce`. Each group is scanned by itself.
        groups: How many groups there are. By default, the largest label + 1.

    Examples:
        >>> x = np.array([1.0, 3.0, 2.0, 6.0])
        >>> wf.scan(x, "max")
        array([1., 3., 3., 6.])
        >>> wf.scan(x, "sum", exclusive=True)
        array([0., 1., 4., 6.])
    """
    if isinstance(statistic, Reducer) and isinstance(x, tuple):
        x = Inputs(inputs_of(x, statistic))
    keys = {} if by is None and groups is None else labels_and_count(by, groups)
    return _scan(x, statistic, axis, exclusive, reverse, initial, where, skipna, **keys)


@entry
def _scan(
    x: Any,
    statistic: Any,
    axis: int | None,
    exclusive: bool,
    reverse: bool,
    initial: Any,
    where: Any,
    skipna: bool,
    by: Any = None,
    groups: int | None = None,
    is_counted: bool = False,
) -> Any:
    dtype = None
    if isinstance(statistic, np.ufunc):
        statistic, skips_nan, x, dtype = as_statistic(statistic, x, None)
        skipna = skipna or skips_nan
    if not isinstance(statistic, Reducer):
        x = complex_if_wanted(x, None, initial)
    inputs = x if isinstance(x, Inputs) else [x]
    select: Callable[..., Scanning] = functools.partial(Scanning, inputs)
    if by is not None:
        labels = traced(inputs[0].trace, by)
        groups = counted_groups(labels) if groups is None else groups
        select = functools.partial(GroupScanning, inputs, labels, groups, is_counted=is_counted)
    scanning = select(
        axis,
        where,
        skipna=skipna,
        exclusive=exclusive,
        reverse=reverse,
        dtype=dtype,
        initial=initial,
    )
    if isinstance(statistic, Reducer):
        return scanning.custom(statistic)
    if not isinstance(statistic, str):
        raise TypeError(f"statistic must be a name, a ufunc or a Reducer, not {statistic!r}")
    if statistic not in (names := [name for name in NAMES if STATISTICS[name].running]):
        raise ValueError(
            f"{statistic!r} has no running form: use {', '.join(names)}, or a wf.Reducer"
        )
    return STATISTICS[statistic](scanning)
