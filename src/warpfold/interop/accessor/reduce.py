"""`wf.reduce` by dimension name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import xarray as xr

from warpfold.api.statistics import checked_names, takes_several
from warpfold.interop.accessor.keys import aligned_with_keys
from warpfold.interop.accessor.operands import DATA, Dims, chosen, is_one_name, numbered, sizes_of
from warpfold.interop.accessor.positions import LABELS, unravelled
from warpfold.interop.accessor.statistics import Reduction, holds_numbers
from warpfold.interop.accessor.variables import Variables
from warpfold.reducers.custom import Reducer
from warpfold.statistics.catalog import NAMES


def reduce(
    accessor: Any,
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
    given = {DATA: accessor._data, **others, "where": where, "weights": weights}
    operands, keys = aligned_with_keys(given, by, dim)
    dims = list(sizes_of(operands))
    gone = chosen(keys.labels.dims if keys and dim is None else dim, dims)
    data = operands.pop(DATA)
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
        return variables.map(lambda x: reduction.custom(x, statistics), "a Reducer")
    is_listed = dim is not None and not is_one_name(dim, dims)
    return _named(reduction, variables, statistics, is_listed=is_listed)


def _without_nan(weights: Any) -> Any:
    """The weights behind xarray's check for NaN, which for Dask's raises on computing."""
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
