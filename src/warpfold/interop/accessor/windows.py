"""`wf.ewm` and `wf.rolling` by dimension name."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from warpfold.api.ewm import ewm as ewm_by_axis
from warpfold.api.rolling import rolling as rolling_by_axis
from warpfold.api.statistics import checked_names, takes_several
from warpfold.interop.accessor.operands import DATA, Operands, aligned, arranged, chosen, one_dim
from warpfold.interop.accessor.statistics import holds_numbers
from warpfold.interop.accessor.variables import Variables
from warpfold.reducers.custom import Reducer


def ewm(
    accessor: Any,
    statistics: str | Sequence[str],
    dim: Hashable = None,
    *,
    other: Any = None,
    times: Any = None,
    where: Any = True,
    skipna: bool | None = None,
    ddof: float = 1,
    keep_attrs: bool | None = None,
    **options: Any,
) -> Any:
    """Exponentially weighted statistics of the elements up to each one.

    Args:
        statistics: As for `wf.ewm`. For a DataArray, a list of names gives a Dataset with a
            variable for each. For a Dataset, it gives a dict with a Dataset for each.
        dim: The dimension to run along. It may be left out if there is only one.
        other: The second DataArray of cov and corr.
        times: A DataArray, or the name of a coordinate, for a `halflife` in time.
        where: A DataArray that marks the elements to take.
        skipna: Whether to leave out NaN. By default they are, as in xarray.
        ddof: For var, std and cov. It is 1 by default, as in `rolling_exp`.
        keep_attrs: Whether results get the data's attributes; by default, xarray's option.
        options: `alpha`, `span`, `com` or `halflife`, and `adjust`, `ignore_na` and `min_count`.
    """
    given = accessor._data
    times = given[times] if isinstance(times, str) else times
    operands = _matched(statistics, {DATA: given, "other": other, "where": where, "times": times})
    options |= {"skipna": skipna is None or skipna, "ddof": ddof}

    def compute(x: Any, axis: int, own: Operands) -> Any:
        return ewm_by_axis(x, statistics, axis, times=own["times"], where=own["where"], **options)

    return _of_variables(compute, "ewm", statistics, operands, dim, keep_attrs)


def rolling(
    accessor: Any,
    statistics: str | Sequence[str] | Reducer,
    window: Mapping[Hashable, Any] | None = None,
    /,
    *,
    center: bool = False,
    min_count: int | None = None,
    other: Any = None,
    where: Any = True,
    skipna: bool | None = None,
    ddof: float | None = None,
    keep_attrs: bool | None = None,
    **window_by_name: Any,
) -> Any:
    """Statistics of the window that ends at each element, as in `rolling("mean", time=30)`.

    Args:
        statistics: As for `wf.rolling`. For a DataArray, a list of names gives a Dataset with a
            variable for each. For a Dataset, it gives a dict with a Dataset for each.
        window: One dimension and its window, as a dict or a keyword. That is a number of elements,
            or a time span such as "30D", which is measured on the dimension's coordinate.
        center: Whether the element is in the middle of its window.
        min_count: A window with fewer elements gives NaN. By default all, or 1 for a time span.
        other: The second DataArray of cov and corr, or of a `Reducer`.
        where: A DataArray that marks the elements to take.
        skipna: Whether to leave out NaN. By default they are, as in xarray.
        ddof: What var, std and cov subtract from the count: by default 0, and 1 for cov.
        keep_attrs: Whether results get the data's attributes; by default, xarray's option.
    """
    is_mapping = window is None or isinstance(window, Mapping)
    if not is_mapping or len(windows := [*(window or {}).items(), *window_by_name.items()]) != 1:
        raise ValueError("rolling takes one dimension with its window, as in time=30")
    ((dim, length),) = windows
    operands = _matched(statistics, {DATA: accessor._data, "other": other, "where": where})
    is_cov = not isinstance(statistics, Reducer) and "cov" in checked_names(statistics)
    options: dict[str, Any] = {"center": center, "min_count": min_count}
    options |= {"skipna": skipna is None or skipna, "ddof": int(is_cov) if ddof is None else ddof}
    if isinstance(length, str | np.timedelta64 | datetime.timedelta):
        length = pd.Timedelta(length) if isinstance(length, str) else length
        options["times"] = _times(operands[DATA], dim)

    def compute(x: Any, axis: int, own: Operands) -> Any:
        return rolling_by_axis(x, statistics, length, axis, where=own["where"], **options)

    return _of_variables(compute, "rolling", statistics, operands, dim, keep_attrs)


def _times(data: Any, dim: Hashable) -> Any:
    chosen([dim], list(data.dims))
    if dim not in data.coords or data[dim].dtype.kind not in "mM":
        raise ValueError(f"a window of time needs dates or time spans as the coordinate {dim!r}")
    return data[dim].variable


def _matched(statistics: Any, operands: Operands) -> Operands:
    is_named = not isinstance(statistics, Reducer)
    if is_named and takes_several(statistics) != (operands["other"] is not None):
        raise ValueError("cov and corr, and no others, need a second DataArray: pass it as other")
    return aligned(operands)


def _of_variables(
    compute: Callable[[Any, int, Operands], Any],
    what: str,
    statistics: Any,
    operands: Operands,
    dim: Hashable,
    keep_attrs: bool | None,
) -> Any:
    """Runs `compute` on each variable or pair, with the axis and the arranged operands."""
    along, is_dataset = one_dim(dim, operands, what), isinstance(operands[DATA], xr.Dataset)

    def result(data: Any) -> Any:
        if along not in data.dims and is_dataset:
            return data
        if not holds_numbers(data):
            return None
        own = arranged(operands | {DATA: data})
        x, y = own[DATA], own["other"]
        return compute(x if y is None else (x, y), x.dims.index(along), own)

    results = Variables(operands[DATA], (), keep_attrs).map(result, what)
    if isinstance(statistics, str | Reducer):
        return results
    if not isinstance(results, tuple):  # No variable has the dimension.
        return dict.fromkeys(statistics, results)
    by_name = dict(zip(statistics, results, strict=True))
    return by_name if is_dataset else xr.Dataset(by_name)
