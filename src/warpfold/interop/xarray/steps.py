"""The steps that xarray may run on ducks, by what they do."""

from __future__ import annotations

import enum
import operator
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.computation.rolling import Coarsen, Rolling
from xarray.computation.rolling_exp import RollingExp
from xarray.computation.weighted import Weighted

from warpfold.fusing.effects import IN_PLACE, name_of, written
from warpfold.fusing.standins import ARITHMETIC, Keywords, Method
from warpfold.interop.steps import operands_of
from warpfold.interop.xarray import rolling
from warpfold.interop.xarray.ducks import LABELLED, Duck, is_dask
from warpfold.interop.xarray.operands import has_dask, is_plain, owner_of


class Kind(enum.Enum):
    #: It reads the data, so those are recorded.
    COMPUTES = enum.auto()
    #: Likewise for data in memory. It leaves those in a file there.
    COPIES = enum.auto()
    #: It takes views, or changes labels.
    REARRANGES = enum.auto()
    #: Likewise, by the values of its other operands.
    INDEXES = enum.auto()
    #: A function of NumPy's that takes a DataArray's values, and gives a NumPy array.
    UNWRAPS = enum.auto()
    #: Python needs the data.
    DEMANDS = enum.auto()


def _methods(names: str) -> list[Method]:
    return [Method(name) for name in names.split()]


def _of(module: Any, names: str) -> list[Any]:
    return [getattr(module, name) for name in names.split()]


_BY_KIND = {
    Kind.COMPUTES: (
        *_methods("""all any argmax argmin astype clip combine_first conj conjugate corr count cov
        cumprod cumsum cumulative_integrate diff differentiate dot fillna idxmax idxmin integrate
        isin isnull max mean median min notnull pad prod quantile reduce roll round shift std sum
        sum_of_squares sum_of_weights to_array to_dataarray var where"""),
        *_of(xr, "apply_ufunc concat corr cov dot where"),
        # These call the method of that name.
        *_of(
            np, "all amax amin any around clip cumprod cumsum max mean min prod round std sum var"
        ),
        *_of(operator, "lt le gt ge eq ne neg pos abs invert"),
        *(getattr(operator, f"__{name}__") for name in ARITHMETIC),
    ),
    Kind.COPIES: (Method("copy"), *_of(xr, "align full_like ones_like zeros_like")),
    Kind.REARRANGES: (
        *_methods("""assign assign_attrs assign_coords broadcast_like coarsen construct drop_attrs
        drop_dims drop_vars expand_dims get get_axis_num get_index head map merge rename rename_dims
        rename_vars reset_coords rolling rolling_exp set_coords squeeze stack swap_dims tail thin
        to_dataset transpose weighted"""),
        *_of(xr, "DataArray Dataset broadcast merge"),
    ),
    Kind.INDEXES: (*_methods("drop_isel drop_sel isel sel"), operator.getitem),
    Kind.UNWRAPS: _of(
        np,
        """array asarray concatenate count_nonzero median nanargmax nanargmin nanmax nanmean
        nanmedian nanmin nanpercentile nanquantile nanstd nansum nanvar percentile quantile stack
        where""",
    ),
    Kind.DEMANDS: _methods("compute item load to_numpy"),
}
_KINDS = {function: kind for kind, functions in _BY_KIND.items() for function in functions}

#: They call the functions among their arguments, which are then followed.
_CALLING = (*_methods("assign map reduce where"), xr.apply_ufunc)


def listed_kind(function: Any) -> Kind | None:
    """What a function or method does with its data, whatever the arguments."""
    if type(function) is np.ufunc:
        return Kind.COMPUTES
    return _KINDS.get(function) if isinstance(function, Hashable) else None


def kind_of(function: Any, args: Sequence[Any], keywords: Keywords) -> Kind | None:
    """What a call does with its data. None if it must have real arrays."""
    first: Any = args[0] if args else None
    operands = operands_of((owner_of(first), *args[1:]), keywords)
    if not all(is_plain(x) or is_callback(function, x) for x in operands):
        return None
    if function is operator.setitem:  # A new variable, where any other key would write to data.
        is_named = type(args[1]) is str and isinstance(first, (*LABELLED, xr.Coordinates))
        return Kind.REARRANGES if is_named else None
    if function in IN_PLACE:
        data = first.variable._data if type(first) is xr.DataArray else None
        return Kind.COMPUTES if type(data) is Duck and data.ndim and not is_dask(data) else None
    if isinstance(first, Rolling):
        return (
            Kind.COMPUTES if type(function) is Method and function.name in rolling.NAMES else None
        )
    if isinstance(first, Weighted) and function == Method("quantile"):
        return None  # It sorts each slice in Python.
    kind = listed_kind(function)
    is_of_first = type(function) in (Method, type(np.sum)) or function is operator.getitem
    is_xarrays = isinstance(owner_of(first), (*LABELLED, Weighted, Coarsen, RollingExp))
    if is_of_first and not is_xarrays and kind is not Kind.UNWRAPS:
        return None
    if function is xr.apply_ufunc:
        is_chunked = any(map(has_dask, operands))
        if keywords.get("vectorize") or (is_chunked and keywords.get("dask") != "allowed"):
            return None
    drops = name_of(function) == "where" and (keywords.get("drop") or len(args) > 3)
    writes = "out" in keywords or (type(function) is not Method and written(function, args, {}))
    return None if drops or writes else kind


def is_callback(function: Any, value: Any) -> bool:
    return callable(value) and not isinstance(value, type) and function in _CALLING
