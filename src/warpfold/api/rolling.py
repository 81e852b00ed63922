"""`wf.rolling`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from warpfold.api.entry import entry, traced_times
from warpfold.api.result_types import gives_statistics
from warpfold.api.statistics import checked_names, evaluate, inputs_of, packed
from warpfold.arrays.libraries import is_array
from warpfold.frontends.numpy.durations import as_bounds, bounds_in_time, longest_window
from warpfold.fusing.standins import LAZY
from warpfold.reducers.custom import Reducer
from warpfold.statistics.arguments import checked_integer
from warpfold.statistics.catalog import STATISTICS
from warpfold.statistics.windowing import Bounds, Windowing
from warpfold.tracing.labels import Labels
from warpfold.tracing.replay import Inputs
from warpfold.tracing.traced import Traced


@gives_statistics
def rolling(
    x: Any,
    statistics: str | Sequence[str] | Reducer,
    window: Any,
    axis: int = -1,
    *,
    center: bool = False,
    min_count: int | None = None,
    where: Any = True,
    skipna: bool = False,
    ddof: float = 0,
    times: Any = None,
) -> Any:
    """Statistics of the window that ends at each element. The results have the shape of `x`.

    Each is as accurate as `reduce` of its window, and depends on nothing outside it.

    Args:
        x: An array, or a tuple of them as for `reduce`.
        statistics: A name that `reduce` knows, a list of them for a named tuple, or a `Reducer`.
        window: A number of elements. With `times`, a length of time w: the window is (t - w, t].
        axis: The axis to run along.
        center: Whether the element is in the middle. An even window has one more before it.
        min_count: A window with fewer elements gives NaN, or -1 for argmin and argmax, and so
            integer results become float64. By default it is `window`, or 1 with `times`. For
            statistics that have no NaN, such as any, the default is 0.
        where: A mask of the elements to take.
        skipna: Whether to leave out NaN.
        ddof: What var, std and cov subtract from the count.
        times: The time of each position along the axis, in order: dates, time spans or numbers.

    Examples:
        >>> x = np.array([1.0, 3.0, 2.0, 6.0])
        >>> wf.rolling(x, "mean", 2)
        array([nan, 2. , 2.5, 4. ])
    """
    if isinstance(x, tuple):
        x = Inputs(inputs_of(x, statistics))
    options = center, min_count, where, skipna, ddof
    if times is None:
        return _rolling(x, statistics, window, axis, *options)
    times, longest = times if is_array(times) else np.asarray(times), None
    is_known = type(times) not in LAZY and not isinstance(times, Traced | Labels)
    if is_known and not isinstance(statistics, Reducer) and "median" in checked_names(statistics):
        longest = window_length_bound(times, window, center)
    return _rolling(x, statistics, window, axis, *options, times=times, longest=longest)


@entry
def _longest(times: Any, window: Any, center: bool, closed: str) -> Any:
    return longest_window(bounds_in_time(times, window, center, closed))


def window_length_bound(times: Any, window: Any, center: bool, closed: str = "right") -> int:
    """A bound on the elements in any window: a power of two, so similar times share a plan."""
    return 1 << int(_longest(times, window, center, closed)).bit_length()


def reach_of(window: Any, center: bool) -> tuple[int, int]:
    """Where the window of so many elements starts and ends, from its own element."""
    if (length := checked_integer("without times, window", window)) < 1:
        raise ValueError(f"window must be at least 1, and is {length}")
    low = -(length // 2) if center else 1 - length
    return low, low + length


@entry
def _rolling(
    x: Any,
    statistics: Any,
    window: Any,
    axis: int,
    center: bool,
    min_count: int | None,
    where: Any,
    skipna: bool,
    ddof: float,
    times: Any = None,
    longest: int | None = None,
) -> Any:
    inputs = x if isinstance(x, Inputs) else [x]
    extent: tuple[int, int] | Bounds
    if times is None:
        extent = reach_of(window, center)
    else:
        times = traced_times(inputs[0].trace, times, "times")
        extent = as_bounds(bounds_in_time(times, window, center), longest)
    least = (window if times is None else 1) if min_count is None else min_count
    windowing = Windowing(
        inputs, checked_integer("axis", axis), extent, where, skipna=skipna, min_count=least
    )
    if times is not None and len(times) != (length := windowing.domain[windowing.axes[0]]):
        raise ValueError(f"times has {len(times)} elements, but the axis has {length}")
    if isinstance(statistics, Reducer):
        return evaluate(windowing, statistics, ddof)

    def named(name: str) -> Any:
        has_no_nan = min_count is None and STATISTICS[name].too_few == "refused"
        return evaluate(windowing.but(min_count=0) if has_no_nan else windowing, name, ddof)

    return packed(statistics, [named(name) for name in checked_names(statistics)])
