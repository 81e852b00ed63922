"""`wf.scan` by dimension name."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from warpfold.api.scan import scan as scan_by_axis
from warpfold.interop.accessor.keys import aligned_with_keys
from warpfold.interop.accessor.operands import DATA, arranged, numbered, one_dim
from warpfold.interop.accessor.statistics import holds_numbers
from warpfold.interop.accessor.variables import Variables
from warpfold.reducers.custom import Reducer


def scan(
    accessor: Any,
    statistic: str | np.ufunc | Reducer,
    dim: Hashable = None,
    *,
    by: Any = None,
    other: Any = None,
    exclusive: bool = False,
    reverse: bool = False,
    initial: Any = None,
    where: Any = True,
    skipna: bool | None = None,
    keep_attrs: bool | None = None,
) -> Any:
    """A running statistic: at each element, that of the elements up to it.

    Args:
        statistic: As for `wf.scan`.
        dim: The dimension to run along. It may be left out if there is only one.
        by: Keys, as for `reduce`. Each group is scanned by itself, by default along them.
        other: A `Reducer`'s second DataArray, or a tuple of its further ones.
        exclusive: Whether each element is left out of its own result.
        reverse: Whether to start at the end of the dimension.
        initial: What comes before the first element: a number, or a DataArray without `dim`.
            For a `Reducer` it is a state, with such a value in each field.
        where: A DataArray that marks the elements to take.
        skipna: Whether to leave out NaN. By default they are, as in xarray.
        keep_attrs: Whether results get the data's attributes; by default, xarray's option.
    """
    others, starts = numbered("other", other), numbered("initial", initial)
    if others and not isinstance(statistic, Reducer):
        raise ValueError(f"other is only for a Reducer, not for {statistic!r}")
    given = {DATA: accessor._data, **others, "where": where, **starts}
    operands, keys = aligned_with_keys(given, by, dim)
    if keys:
        operands["by"] = xr.DataArray(keys.labels)
    along = one_dim(keys.labels.dims if keys and dim is None else dim, operands, "a scan")
    for name in starts:
        if isinstance(start := operands[name], xr.DataArray):
            if along in start.dims:
                raise ValueError(f"{name} must not have the scanned dimension {along!r}")
            # Its other coordinates are those of the element before, and would clash.
            operands[name] = start.reset_coords(drop=True)

    def compute(data: Any) -> Any:
        if along not in data.dims and isinstance(accessor._data, xr.Dataset):
            return data
        if data.dtype.kind == "m" and statistic in ("sum", np.add):
            if exclusive or reverse or starts or keys or where is not True:
                raise TypeError(
                    f"{data.name!r} holds time spans, whose running sum takes no exclusive, "
                    "reverse, initial, by or where"
                )
            return data.cumsum(along, skipna=skipna)
        if not holds_numbers(data):
            return None
        own = arranged(operands | {DATA: data})
        inputs = tuple(own[name] for name in (DATA, *others))
        state = tuple(own[name] for name in starts)
        return scan_by_axis(
            inputs if others else inputs[0],
            statistic,
            inputs[0].dims.index(along),
            exclusive=exclusive,
            reverse=reverse,
            initial=state if isinstance(initial, tuple) else own.get("initial"),
            where=own["where"],
            skipna=skipna is None or skipna,
            by=keys and own["by"].data,
            groups=keys.count if keys else None,
        )

    return Variables(operands[DATA], (), keep_attrs).map(compute, "a scan")
