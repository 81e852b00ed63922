"""`wf.ewm` by dimension name."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import xarray as xr

from warpfold.api.ewm import ewm as by_axis
from warpfold.api.statistics import takes_several
from warpfold.interop.accessor.operands import DATA, aligned, arranged, chosen, sizes_of
from warpfold.interop.accessor.reduction import holds_numbers
from warpfold.interop.accessor.variables import Variables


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
    if takes_several(statistics) != (other is not None):
        raise ValueError("cov and corr, and no others, need a second DataArray: pass it as other")
    given = accessor._data
    times = given[times] if isinstance(times, str) else times
    operands = aligned({DATA: given, "other": other, "where": where, "times": times})
    if len(dims := chosen(dim, list(sizes_of(operands)))) != 1:
        raise ValueError(f"dim must be one dimension for ewm, not {tuple(dims)}")
    (along,) = dims

    def compute(data: Any) -> Any:
        if along not in data.dims and isinstance(given, xr.Dataset):
            return data
        if not holds_numbers(data):
            return None
        x, y, mask, when = arranged(operands | {DATA: data}).values()
        return by_axis(
            x if y is None else (x, y),
            statistics,
            x.dims.index(along),
            times=when,
            where=mask,
            skipna=skipna is None or skipna,
            ddof=ddof,
            **options,
        )

    variables = Variables(operands[DATA], (), keep_attrs)
    results = variables.joined({key: compute(x) for key, x in variables.items()}, "ewm")
    if isinstance(statistics, str):
        return results
    if not isinstance(results, tuple):  # No variable has the dimension.
        return dict.fromkeys(statistics, results)
    by_name = dict(zip(statistics, results, strict=True))
    return by_name if isinstance(given, xr.Dataset) else xr.Dataset(by_name)
