"""The steps that xarray may run on ducks, by what they do. None of them writes to an array."""

from __future__ import annotations

import enum
import operator
from typing import Any

import numpy as np
import xarray as xr

from warpfold.fusing.standins import ARITHMETIC, Method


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
        *_methods("""all any argmax argmin astype clip combine_first conj conjugate count cumprod
        cumsum cumulative_integrate diff differentiate dot fillna idxmax idxmin integrate isin isnull
        max mean min notnull pad prod reduce roll round shift std sum sum_of_squares sum_of_weights
        to_array to_dataarray var where"""),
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
        *_methods("""assign assign_attrs assign_coords broadcast_like drop_attrs drop_dims drop_vars
        expand_dims get get_axis_num get_index head map merge rename rename_dims rename_vars
        reset_coords set_coords squeeze stack swap_dims tail thin to_dataset transpose weighted"""),
        *_of(xr, "DataArray Dataset broadcast merge"),
    ),
    Kind.INDEXES: (*_methods("drop_isel drop_sel isel sel"), operator.getitem),
    Kind.UNWRAPS: _of(
        np,
        """array asarray concatenate count_nonzero nanargmax nanargmin nanmax nanmean nanmin nanstd
        nansum nanvar stack where""",
    ),
    Kind.DEMANDS: _methods("compute item load to_numpy"),
}
_KINDS = {function: kind for kind, functions in _BY_KIND.items() for function in functions}

#: They call the functions among their arguments, which are then followed.
CALLING = (*_methods("assign map reduce where"), xr.apply_ufunc)


def kind_of(function: Any) -> Kind | None:
    if type(function) is np.ufunc:
        return Kind.COMPUTES
    return _KINDS.get(function) if type(function).__hash__ else None
