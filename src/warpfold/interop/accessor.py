"""`.warpfold` on a DataArray or Dataset: `wf.reduce` and `wf.scan` by dimension name.

It arranges the arrays so that they agree by position. xarray's adapter then labels the results.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from types import EllipsisType
from typing import Any

import numpy as np
import xarray as xr

from warpfold.api.reduce import reduce
from warpfold.api.scan import scan
from warpfold.api.statistics import takes_several
from warpfold.interop.xarray import keeps_attrs
from warpfold.reducers.custom import Reducer
from warpfold.tracing.labels import LABEL_KINDS

Dims = Hashable | Iterable[Hashable] | EllipsisType | None
#: A call's arrays and numbers, by the name that an error would give each.
Operands = dict[str, Any]

_SELF = "the data"


class Accessor:
    """warpfold's reductions and scans, by dimension name."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def reduce(
        self,
        statistics: str | Sequence[str] | Reducer,
        dim: Dims = None,
        *,
        other: Any = None,
        where: Any = True,
        weights: Any = None,
        skipna: bool | None = None,
        min_count: int | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        keep_attrs: bool | None = None,
    ) -> Any:
        """Several statistics, or a `Reducer`, from one read of the data.

        Args:
            statistics: As for `wf.reduce`. For a DataArray, a list of names gives a Dataset with a
                variable for each. For a Dataset, it gives a dict with a Dataset for each.
            dim: A dimension or several; by default, or with `...`, all.
            other: The second DataArray of cov and corr, or a tuple of a `Reducer`'s further ones.
            where: A DataArray that marks the elements to take.
            weights: A DataArray of how often each element occurs.
            skipna: Whether to leave out NaN. By default they are, as in xarray.
            min_count: A slice with fewer elements left gives NaN, or -1 for argmin and argmax.
            ddof: What var, std and cov subtract from the count.
            keepdims: Whether reduced dimensions stay, with length 1.
            keep_attrs: Whether results get the data's attributes; by default, xarray's option.
        """
        others = _numbered("other", other)
        if others and not takes_several(statistics):
            raise ValueError(f"other is only for cov, corr and a Reducer, not for {statistics!r}")
        if not others and not isinstance(statistics, Reducer) and takes_several(statistics):
            raise ValueError("cov and corr need a second DataArray: pass it as other")
        operands = _aligned({_SELF: self._data, **others, "where": where, "weights": weights})
        gone = _chosen(dim, list(_sizes(operands)))

        def compute(data: Any) -> Any:
            dims, arranged = _arranged(operands | {_SELF: data})
            inputs = tuple(arranged[name] for name in (_SELF, *others))
            return reduce(
                inputs if others else inputs[0],
                statistics,
                tuple(at for at, name in enumerate(dims) if name in gone),
                keepdims=keepdims,
                where=arranged["where"],
                weights=arranged["weights"],
                skipna=skipna is None or skipna,
                min_count=0 if min_count is None else min_count,
                ddof=ddof,
            )

        data = operands[_SELF]
        results = _for_each_variable(compute, data, gone, keeps_attrs(keep_attrs), is_scan=False)
        if isinstance(statistics, str | Reducer):
            return results
        named = dict(zip(statistics, results, strict=True))
        if isinstance(data, xr.Dataset):
            return named
        variables = {name: result.variable for name, result in named.items()}
        return xr.Dataset(variables, results[0].coords)

    def scan(
        self,
        statistic: str | np.ufunc | Reducer,
        dim: Hashable = None,
        *,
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
            other: A `Reducer`'s second DataArray, or a tuple of its further ones.
            exclusive: Whether each element is left out of its own result.
            reverse: Whether to start at the end of the dimension.
            initial: What comes before the first element: a number, or a DataArray without `dim`.
                For a `Reducer` it is a state, with such a value in each field.
            where: A DataArray that marks the elements to take.
            skipna: Whether to leave out NaN. By default they are, as in xarray.
            keep_attrs: Whether results get the data's attributes; by default, xarray's option.
        """
        others, starts = _numbered("other", other), _numbered("initial", initial)
        if others and not isinstance(statistic, Reducer):
            raise ValueError(f"other is only for a Reducer, not for {statistic!r}")
        operands = _aligned({_SELF: self._data, **others, "where": where, **starts})
        chosen = _chosen(dim, list(_sizes(operands)))
        if len(chosen) != 1:
            raise ValueError(f"dim must be one dimension for a scan, not {tuple(chosen)}")
        (along,) = chosen
        for name in starts:
            if isinstance(start := operands[name], xr.DataArray):
                if along in start.dims:
                    raise ValueError(f"{name} must not have the scanned dimension {along!r}")
                # Its other coordinates are those of the element before, and would clash.
                operands[name] = start.reset_coords(drop=True)

        def compute(data: Any) -> Any:
            dims, arranged = _arranged(operands | {_SELF: data})
            inputs = tuple(arranged[name] for name in (_SELF, *others))
            state = tuple(arranged[name] for name in starts)
            return scan(
                inputs if others else inputs[0],
                statistic,
                dims.index(along),
                exclusive=exclusive,
                reverse=reverse,
                initial=state if isinstance(initial, tuple) else arranged.get("initial"),
                where=arranged["where"],
                skipna=skipna is None or skipna,
            )

        data = operands[_SELF]
        return _for_each_variable(compute, data, chosen, keeps_attrs(keep_attrs), is_scan=True)


def _numbered(name: str, given: Any) -> Operands:
    if isinstance(given, tuple):
        return {f"{name}[{at}]": item for at, item in enumerate(given)}
    return {} if given is None else {name: given}


def _aligned(operands: Operands) -> Operands:
    """Cut to the labels that all have, as `weighted` does. Nothing is copied if they are equal."""
    labelled = {}
    for name, value in operands.items():
        if name == _SELF or isinstance(value, xr.DataArray):
            labelled[name] = value
        elif isinstance(value, xr.Variable):
            labelled[name] = xr.DataArray(value)
        elif np.iterable(value):
            raise TypeError(
                f"{name} must be a DataArray, whose dimensions are matched by name, or a scalar, "
                f"not {type(value).__name__}"
            )
    if len(labelled) == 1:
        return operands
    is_exact = xr.get_options()["arithmetic_join"] == "exact"
    try:
        aligned = xr.align(*labelled.values(), join="exact" if is_exact else "inner", copy=False)
    except ValueError as error:
        raise ValueError(f"{' and '.join(labelled)} do not align: {error}") from None
    return operands | dict(zip(labelled, aligned, strict=True))


def _sizes(operands: Operands) -> dict[Hashable, int]:
    """The data's dimensions, and then those that only the other arrays have."""
    labelled = (x for x in operands.values() if isinstance(x, xr.DataArray | xr.Dataset))
    return {dim: size for x in labelled for dim, size in x.sizes.items()}


def _chosen(dim: Dims, dims: list[Hashable]) -> list[Hashable]:
    if dim is None or dim is ...:
        return dims
    is_name = isinstance(dim, str) or (isinstance(dim, tuple) and dim in dims)
    given: list[Any] = list(dim) if isinstance(dim, Iterable) and not is_name else [dim]
    for name in given:
        if name is not ... and name not in dims:
            raise ValueError(f"dim names {name!r}, but the dimensions are {tuple(dims)}")
    if len(set(given)) < len(given):
        raise ValueError(f"dim names a dimension twice: {dim!r}")
    return dims if ... in given else given


def _arranged(operands: Operands) -> tuple[list[Hashable], Operands]:
    """The dimensions, and views that have them in that order.

    What an array lacks has length 1, except in the data, to whose shape the rest must broadcast.
    """
    sizes = _sizes(operands)

    def arrange(name: str, array: Any) -> Any:
        if not isinstance(array, xr.DataArray) or array.dims == tuple(sizes):
            return array
        lacking = {
            dim: n if name == _SELF else 1 for dim, n in sizes.items() if dim not in array.dims
        }
        # A scalar coordinate of that name, which `isel` leaves, would become the new axis's label.
        return array.drop_vars(lacking, errors="ignore").expand_dims(lacking).transpose(*sizes)

    return list(sizes), {name: arrange(name, value) for name, value in operands.items()}


def _for_each_variable(
    compute: Callable[[Any], Any],
    data: Any,
    dims: Sequence[Hashable],
    keep_attrs: bool,
    *,
    is_scan: bool,
) -> Any:
    """What `compute` gives, with the data's names and attributes. For a Dataset, in Datasets."""
    if isinstance(data, xr.DataArray):
        if data.dtype.kind in LABEL_KINDS:
            raise TypeError(f"the data must be numbers, not {data.dtype}")

        def named(results: Mapping[Hashable, Any]) -> Any:
            result = results[None]
            result.name, result.attrs = data.name, dict(data.attrs) if keep_attrs else {}
            return result

        return _gathered(named, {None: compute(data)})

    results, untouched = {}, {}
    for name, variable in data.data_vars.items():
        is_numeric = variable.dtype.kind not in LABEL_KINDS
        has_dims = not set(variable.dims).isdisjoint(dims)
        if is_numeric and (has_dims or not is_scan):
            results[name] = _for_each_variable(compute, variable, dims, keep_attrs, is_scan=is_scan)
        elif not has_dims:
            untouched[name] = variable
    if not results:
        raise ValueError(f"the Dataset has no variable of numbers along {tuple(dims)}")
    coords = data.coords.to_dataset()
    coords = coords if is_scan else coords.drop_dims(dims, errors="ignore")

    def collected(own: Mapping[Hashable, Any]) -> Any:
        variables = {**own, **untouched}
        ordered = {name: variables[name] for name in data.data_vars if name in variables}
        return coords.assign(ordered).assign_attrs(data.attrs if keep_attrs else {})

    return _gathered(collected, results)


def _gathered(
    gather: Callable[[Mapping[Hashable, Any]], Any], results: Mapping[Hashable, Any]
) -> Any:
    """Each variable has one result, or a tuple of them, whose items are then gathered in turn."""
    first = next(iter(results.values()))
    if not isinstance(first, tuple):
        return gather(results)
    items = [gather({name: x[at] for name, x in results.items()}) for at in range(len(first))]
    return getattr(first, "_make", tuple)(items)
