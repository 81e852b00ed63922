"""`.warpfold` on a DataArray or Dataset: `wf.reduce` and `wf.scan` by dimension name.

It arranges the arrays so that they agree by position. xarray's adapter then labels the results.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from warpfold.api.scan import scan
from warpfold.api.statistics import checked_names, takes_several
from warpfold.arrays.groups import Groups
from warpfold.interop.accessor.keys import Keys, keys_of, keys_of_groups
from warpfold.interop.accessor.operands import (
    DATA,
    Dims,
    Operands,
    aligned,
    arranged,
    chosen,
    is_one_name,
    numbered,
    sizes_of,
)
from warpfold.interop.accessor.positions import LABELS, unravelled
from warpfold.interop.accessor.quantile import quantile
from warpfold.interop.accessor.reduction import Reduction, holds_numbers
from warpfold.interop.accessor.variables import Variables
from warpfold.interop.accessor.windows import ewm, rolling
from warpfold.reducers.custom import Reducer
from warpfold.statistics.catalog import NAMES


class Accessor:
    """warpfold's reductions, scans and windows, by dimension name."""

    def __init__(self, data: Any) -> None:
        self._data = data

    ewm = ewm
    quantile = quantile
    rolling = rolling

    def reduce(
        self,
        statistics: str | Sequence[str] | Reducer,
        dim: Dims = None,
        *,
        by: Any = None,
        other: Any = None,
        where: Any = True,
        weights: Any = None,
        skipna: bool | None = None,
        min_count: int | None = None,
        ddof: float | None = None,
        keepdims: bool = False,
        keep_attrs: bool | None = None,
    ) -> Any:
        """Several statistics, or a `Reducer`, from one read of the data.

        Args:
            statistics: As for `wf.reduce`, and also idxmin and idxmax. For a DataArray, a list of
                names gives a Dataset with a variable for each. For a Dataset, it gives a dict with
                a Dataset for each.
            dim: A dimension or several; with `...`, all. By default those of `by`, or else all.
            by: Keys, for a result for each group: a name such as "time.month", a DataArray, a list
                of those, a dict of xarray's groupers by name, or a `Groups` along `dim`.
            other: The second DataArray of cov and corr, or a tuple of a `Reducer`'s further ones.
            where: A DataArray that marks the elements to take.
            weights: A DataArray of how often each element occurs.
            skipna: Whether to leave out NaN and NaT. By default, where xarray does.
            min_count: A slice with fewer elements left gives NaN. argmin and argmax raise for it.
            ddof: What var, std and cov subtract from the count: by default 0, and 1 for cov.
            keepdims: Whether reduced dimensions stay, with length 1.
            keep_attrs: Whether results get the data's attributes; by default, xarray's option.
        """
        others = numbered("other", other)
        if others and not takes_several(statistics):
            raise ValueError(f"other is only for cov, corr and a Reducer, not for {statistics!r}")
        if not others and not isinstance(statistics, Reducer) and takes_several(statistics):
            raise ValueError("cov and corr need a second DataArray: pass it as other")
        operands, keys = _matched(
            {DATA: self._data, **others, "where": where, "weights": weights}, by, dim
        )
        dims = list(sizes_of(operands))
        gone, data = (
            chosen(keys.labels.dims if keys and dim is None else dim, dims),
            operands.pop(DATA),
        )
        if keys and not set(keys.labels.dims) <= set(gone):
            raise ValueError(
                f"dim must have the dimensions of by, {keys.labels.dims}, not only {dim!r}"
            )
        if keys and keepdims:
            raise ValueError("keepdims cannot go with by, whose groups take the place of dim")
        if skipna is None:
            operands["weights"] = _without_nan(operands["weights"])
        reduction = Reduction(
            operands, gone, skipna, 0 if min_count is None else min_count, ddof, keepdims, keys
        )
        variables = Variables(data, gone, keep_attrs, keys)
        if isinstance(statistics, Reducer):
            if isinstance(data, xr.Dataset) and not any(map(holds_numbers, data.values())):
                raise ValueError("the Dataset has no variable of numbers for a Reducer")
            results = {key: reduction.custom(x, statistics) for key, x in variables.items()}
            return variables.joined(results, "a Reducer")
        is_listed = dim is not None and not is_one_name(dim, dims)
        return _named(reduction, variables, statistics, is_listed=is_listed)

    def scan(
        self,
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
        operands, keys = _matched({DATA: self._data, **others, "where": where, **starts}, by, dim)
        if keys:
            operands["by"], dim = (
                xr.DataArray(keys.labels),
                keys.labels.dims if dim is None else dim,
            )
        if len(dims := chosen(dim, list(sizes_of(operands)))) != 1:
            raise ValueError(f"dim must be one dimension for a scan, not {tuple(dims)}")
        (along,) = dims
        for name in starts:
            if isinstance(start := operands[name], xr.DataArray):
                if along in start.dims:
                    raise ValueError(f"{name} must not have the scanned dimension {along!r}")
                # Its other coordinates are those of the element before, and would clash.
                operands[name] = start.reset_coords(drop=True)

        def compute(data: Any) -> Any:
            if along not in data.dims and isinstance(self._data, xr.Dataset):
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
            return scan(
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

        variables = Variables(operands[DATA], (), keep_attrs)
        return variables.joined({key: compute(x) for key, x in variables.items()}, "a scan")


def _matched(operands: Operands, by: Any, dim: Dims) -> tuple[Operands, Keys | None]:
    """The operands with the labels that all share, and the groups of those."""
    operands = aligned({**operands, "by": by} if isinstance(by, xr.DataArray) else operands)
    data, by = operands[DATA], operands.pop("by", by)
    if isinstance(by, Groups):
        return operands, keys_of_groups(data, by, chosen(dim, list(data.dims)))
    return operands, None if by is None else keys_of(data, by)


def _without_nan(weights: Any) -> Any:
    """xarray's own check, which raises for NaN weights, and over Dask when they are computed."""
    if not isinstance(weights, xr.DataArray) or weights.dtype.kind != "f":
        return weights
    return weights.weighted(weights).weights


def _named(reduction: Reduction, variables: Variables, statistics: Any, *, is_listed: bool) -> Any:
    """Statistics by name. As in xarray, a list of dimensions gives an index for each of them."""
    names, dims = checked_names(statistics, [*NAMES, *LABELS]), reduction.dims
    is_dataset, is_one = isinstance(variables.data, xr.Dataset), isinstance(statistics, str)
    by_dim = [name for name in names if is_listed and name in LABELS.values()]
    for name in names:
        if len(dims) != 1 and (name in LABELS or (name in by_dim and is_dataset)):
            raise ValueError(f"dim must be one dimension for {name}, not {tuple(dims)}")
    found = {key: reduction.named(x, names) for key, x in variables.items()}
    results = {
        name: variables.joined({key: own.get(name) for key, own in found.items()}, name)
        for name in names
    }
    if is_dataset:
        return results[statistics] if is_one else results
    sizes = reduction.reduced_sizes(variables.data)
    indices = {name: unravelled(results[name], sizes, dims) for name in by_dim}
    if is_one and statistics in LABELS:
        return results[statistics].rename(*dims)
    if is_one:
        return indices.get(statistics, results[statistics])
    columns: dict[str, Any] = {}
    for name, result in results.items():
        if name in indices and len(dims) > 1:
            columns |= {f"{name}_{dim}": x.variable for dim, x in indices[name].items()}
        else:
            columns[name] = result.variable
    return xr.Dataset(columns, results[names[0]].coords)
