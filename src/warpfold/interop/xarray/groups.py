"""`groupby`, `groupby_bins` and `resample`. xarray finds the groups, and one kernel takes them all.

xarray also takes the same step without groups, on ducks. Nothing computes that, but it has the
result's variables, dtypes, attributes and other coordinates.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.core.groupby import DataArrayGroupBy, DatasetGroupBy
from xarray.core.resample import DataArrayResample, DatasetResample
from xarray.groupers import BinGrouper, TimeResampler, UniqueGrouper

from warpfold.api import numpy_named, order
from warpfold.api.reduce import reduce
from warpfold.api.scan import scan
from warpfold.arrays.groups import groups_from_codes
from warpfold.fusing.session import Session, local
from warpfold.fusing.standins import ARITHMETIC, Keywords, Method
from warpfold.interop.accessor.keys import GROUP, Keys
from warpfold.interop.steps import operands_of, require
from warpfold.interop.xarray.ducks import LABELLED, Duck, as_duck, is_dask, recording
from warpfold.interop.xarray.operands import data_of, entered, has_dask, is_plain
from warpfold.interop.xarray.watching import compute, variables_of, watch

GROUPED = (DataArrayGroupBy, DatasetGroupBy, DataArrayResample, DatasetResample)
_GROUPING = tuple(map(Method, ("groupby", "groupby_bins", "resample")))
#: Their groups never overlap, and they run no code of the user's.
GROUPERS = (UniqueGrouper, BinGrouper, TimeResampler)

_OPERATORS = [getattr(operator, f"__{name}__") for name in (*ARITHMETIC, "lt", "le", "gt", "ge")]
_SCANS = {"cumsum": "sum", "cumprod": "prod"}
#: The options of each step, beside `keep_attrs`.
_OPTIONS = {
    **dict.fromkeys(("sum", "prod"), ("skipna", "min_count")),
    **dict.fromkeys(("var", "std"), ("skipna", "ddof")),
    **dict.fromkeys(("mean", "median", "min", "max", *_SCANS), ("skipna",)),
    **dict.fromkeys(("count", "any", "all"), ()),
}
#: The functions that `reduce` may be given, with their names in NumPy.
_FUNCTIONS = {
    getattr(module, name): name
    for ours in (numpy_named, order)
    for module in (np, ours)
    for statistic in _OPTIONS.keys() - _SCANS.keys()
    for name in (statistic, f"nan{statistic}")
    if hasattr(ours, name)
}


def make_grouper(kind: Any, /, *args: Any, **keywords: Any) -> Any:
    """Makes one of `GROUPERS`. It only stores its arguments, so only those are computed."""
    if session := local.session:
        compute(session, *operands_of(args, keywords))
        args, keywords = session.real((args, keywords))
    return kind(*args, **keywords)


def is_grouping(function: Any, args: Sequence[Any], keywords: Keywords) -> bool:
    """Whether the step is a `groupby`, `groupby_bins` or `resample` that may keep its ducks."""
    if function not in _GROUPING or type(args[0]) not in LABELLED:
        return False
    return all(is_plain(x) or type(x) in GROUPERS for x in operands_of(args, keywords))


def make_groups(session: Session, function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    """Runs a step that `is_grouping`. Only its keys are computed, which `strict` allows."""
    data, *given = args
    names = _names_in([*given, *keywords.items()])
    variables = [data[name] for name in getattr(data, "data_vars", ()) if name in names]
    compute(session, *operands_of(given, keywords), *variables, data.coords.to_dataset())
    given, named = session.real((given, dict(keywords)))
    with recording():
        grouped = function(data, *given, **named)
    watch(grouped._obj)  # Keys of several dimensions have stacked it.
    return grouped


def _names_in(keys: Any) -> list[Any]:
    if type(keys) in (list, tuple, dict):
        return [name for x in keys for name in _names_in(x)]
    return [keys] if type(keys) in (str, int) else []


def has_rule(function: Any, args: Sequence[Any]) -> bool:
    """Whether the step is a statistic of groups, or arithmetic between groups and an array."""
    if type(function) is Method:
        return type(args[0]) in GROUPED and function.name in (*_OPTIONS, "reduce")
    kinds = sorted((type(x) in GROUPED, type(x) in LABELLED) for x in args)
    return function in _OPERATORS and kinds == [(False, True), (True, False)]


def recorded(session: Session, function: Any, args: Sequence[Any], keywords: Keywords) -> Any:
    """Takes a step that `has_rule`, while ducks are recording."""
    grouped = next(x for x in args if type(x) in GROUPED)
    are_known = all(type(x.grouper) in GROUPERS for x in grouped.groupers)
    require(are_known and not grouped._by_chunked, "by these keys")
    require(type(grouped._obj) in LABELLED and is_plain(grouped._obj), "of these data")
    if type(function) is not Method:
        return _arithmetic(session, function, args, grouped)
    bound = inspect.signature(getattr(grouped, function.name)).bind(*args[1:], **keywords).arguments
    return _statistic(session, grouped, function.name, **bound.pop("kwargs", {}), **bound)


def _arithmetic(session: Session, function: Any, args: Sequence[Any], grouped: Any) -> Any:
    """Groups and an array with a value for each. xarray indexes that, which becomes a gather."""
    (other,) = (x for x in args if x is not grouped)
    require(is_plain(other), "of these data")
    twin, given = object.__new__(type(grouped)), other
    twin.groupers, twin.encoded = grouped.groupers, grouped.encoded
    twin._original_obj = entered(session, grouped._original_obj)
    if has_dask(twin._original_obj) and not has_dask(other):
        session.real([x.lazy for x in data_of(other) if isinstance(x, Duck)])
        given = other.chunk()  # xarray sees no chunks in a duck.
    given = entered(session, given, takes_small=True)
    result = function(*(twin if x is grouped else given for x in args))
    for name in [name for name, x in other.coords.items() if not x.ndim]:
        other[name] = given[name].variable  # xarray spreads these over the groups, in place.
    _keep_chunks(session, twin._original_obj, result)
    return result


def _keep_chunks(session: Session, data: Any, result: Any) -> None:
    """Gives the result the data's chunks. Dask's indexing would make them tiny."""
    old, new = (
        [x for x in variables_of(y) if type(x._data) is Duck and is_dask(x._data)]
        for y in (data, result)
    )
    chunks = {
        (dim, sum(own)): own
        for x in old
        for dim, own in zip(x.dims, session.attribute(x._data.lazy, "chunks"), strict=True)
    }
    for x in new:
        if (cell := x._data.lazy._cell).value is None:
            by_axis = {at: chunks[key] for at, key in enumerate(x.sizes.items()) if key in chunks}
            cell.foreign.twin = cell.foreign.twin.rechunk(by_axis)


def _statistic(
    session: Session, grouped: Any, name: str, /, dim: Any = None, func: Any = None, **options: Any
) -> Any:
    data, along = entered(session, grouped._obj, takes_small=True), grouped._group_dim
    given = [along] if dim is None else [dim] if type(dim) is str else dim
    dims = list(data.dims if dim is ... else given)
    require(along in dims and set(dims) <= set(data.dims), "over these dimensions")
    require(all(data.sizes.values()) and (keys := Keys(grouped)).count, "of no elements")
    labels = keys.labels.values.ravel()
    require(all(type(x) in (bool, int, type(None)) for x in options.values()))
    if name == "reduce":
        require(func in _FUNCTIONS, "with this function")
        function, name = getattr(np, _FUNCTIONS[func]), _FUNCTIONS[func].removeprefix("nan")
        require(options.keys() <= {"keep_attrs", "ddof"})
        model = data.reduce(function, dims, **options)
        options["skipna"] = name != _FUNCTIONS[func]
    else:
        require(func is None and options.keys() <= {"keep_attrs", *_OPTIONS[name]})
        model = getattr(data, name)(dims, **options)

    def result(key: Hashable, like: Any) -> Any:
        own = data.variable if key is None else data.variables[key]
        if along not in own.dims or key in grouped.encoded.coords:
            require(name not in _SCANS, f"beside a variable without {along!r}")
            return like
        require(type(own._data) is Duck and own.dtype.kind in "biuf", f"of {own.dtype}")
        by = labels.reshape([-1 if x == along else 1 for x in own.dims])
        named = {
            "by": groups_from_codes(by, keys.count),
            **_reduce_options(name, own.dtype, options),
        }
        if name in _SCANS:
            found = session.apply(
                scan, (own._data.lazy, _SCANS[name], own.dims.index(along)), named
            )
            return like.copy(deep=False, data=as_duck(found.astype(like.dtype, copy=False)))
        axes = own.get_axis_num([x for x in own.dims if x in dims])
        found = session.apply(reduce, (own._data.lazy, name, axes), named)
        found = found.astype(like.dtype, copy=False)
        placed = [*like.dims[: axes[0]], GROUP, *like.dims[axes[0] :]]
        return xr.Variable(placed, as_duck(found), like.attrs)

    if name in _SCANS:
        is_whole = len(grouped.groupers) == keys.labels.ndim == len(dims) == 1
        require(is_whole and labels.min() >= 0, "by these keys")
    if type(model) is xr.DataArray:
        whole = model._replace(result(None, model.variable))
    else:
        own = {key: result(key, model.variables[key]) for key in model}
        whole = model._replace_with_new_dims({**own, **model.coords.variables})
    return whole if name in _SCANS else keys.arranged(whole)


def _reduce_options(name: str, dtype: Any, options: Keywords) -> dict[str, Any]:
    """xarray's options for a statistic, as `wf.reduce` takes them."""
    if name in ("count", "any", "all"):
        return {"skipna": name == "count"}
    skips = dtype.kind == "f" if options.get("skipna") is None else bool(options["skipna"])
    if name in ("var", "std"):
        ddof = options.get("ddof", 0)
        least = ddof + 1 if skips and dtype.kind == "f" else 0
        return {"skipna": skips, "ddof": ddof, "min_count": least}
    least = options.get("min_count") if skips else None
    return {"skipna": skips, **({"min_count": least} if least else {})}
