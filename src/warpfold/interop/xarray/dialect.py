"""xarray under `fuse`. It runs its own methods, on data whose NumPy steps are recorded.

So names, alignment and `skipna` are xarray's own. A result is a real DataArray or Dataset, whose
data is a `Duck` until it has been computed.
"""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.computation.weighted import Weighted
from xarray.core import utils

from warpfold.fusing import trust
from warpfold.fusing.dialect import Dialect
from warpfold.fusing.dialects import dialect_of
from warpfold.fusing.effects import IN_PLACE, name_of
from warpfold.fusing.hooks import resolved
from warpfold.fusing.operations import call_unknown
from warpfold.fusing.session import SMALL, Session, local
from warpfold.fusing.standins import LAZY, Keywords, Method, map_arguments
from warpfold.fusing.step import OUTSIDE
from warpfold.graph.dtypes import is_numeric
from warpfold.interop.xarray.ducks import Duck, as_ducks, lazies_in, watch

_LABELLED = (xr.DataArray, xr.Dataset)
#: The methods that compute, which are worth recording.
_COMPUTING = frozenset(
    """all any argmax argmin astype clip conj conjugate count cumprod cumsum diff differentiate dot
    fillna integrate isin isnull max mean min notnull pad prod roll round shift std sum
    sum_of_squares sum_of_weights to_array to_dataarray var where""".split()  # noqa: SIM905
)
#: Those that only take views, or change labels. Like the others, they write to nothing.
_REARRANGING = frozenset(
    """assign assign_attrs assign_coords broadcast_like copy drop_attrs drop_dims drop_isel
    drop_sel drop_vars expand_dims get_axis_num head isel rename rename_dims rename_vars
    reset_coords sel set_coords squeeze stack swap_dims tail thin to_dataset transpose""".split()  # noqa: SIM905
)
_COMPUTING_FUNCTIONS = (xr.where, xr.dot, xr.concat, xr.cov, xr.corr)
_REARRANGING_FUNCTIONS = (
    *(xr.DataArray, xr.Dataset, xr.align, xr.broadcast, xr.merge),
    *(xr.zeros_like, xr.ones_like, xr.full_like),
)
#: These call the method of that name.
_BY_METHOD = (
    *(np.sum, np.prod, np.mean, np.var, np.std, np.min, np.max, np.any, np.all),
    *(np.cumsum, np.cumprod, np.clip, np.round),
)
#: These take a DataArray's values, and give NumPy's arrays.
_ON_VALUES = (
    *(np.where, np.asarray, np.array, np.stack, np.concatenate),
    *(np.nansum, np.nanmean, np.nanmin, np.nanmax, np.nanvar, np.nanstd),
)
#: The attributes that read no data.
_DESCRIBING = frozenset("attrs dims dtype encoding name nbytes ndim shape size sizes T".split())  # noqa: SIM905

trust.IS_INERT.update(dict.fromkeys((utils.Frozen, utils.FrozenMappingWarningOnValuesAccess), True))


class _Xarray(Dialect):
    rank, remedy = 4, OUTSIDE

    def owns(self, kind: type) -> bool:
        return kind in _LABELLED or issubclass(kind, Weighted)

    def apply(
        self, session: Session, function: Any, args: Sequence[Any], keywords: Keywords
    ) -> Any:
        name = function.name if type(function) is Method else None
        if function is len:
            return len(args[0])
        if name == "pipe" and callable(args[1]):
            return resolved(args[1])(args[0], *args[2:], **keywords)
        operands: list[Any] = []
        map_arguments(operands.append, object, (tuple(args), dict(keywords)))
        if not all(map(_is_plain, operands)) or "out" in keywords:
            return self.in_library(session, function, args, keywords)
        if name == "weighted":  # It looks for NaN in the weights.
            session.real([x for weights in operands[1:] for x in lazies_in(weights)])
            return function(*args, **keywords)
        if function in _ON_VALUES and not any(type(x) is xr.Dataset for x in operands):
            if values := _values_of(session, (tuple(args), dict(keywords))):
                return session.apply(function, *values)
        elif (computes := _computes(function)) or _rearranges(function, args):
            enter = functools.partial(_entered, session) if computes else as_ducks
            given, named = map_arguments(enter, object, (tuple(args), dict(keywords)))
            try:
                result = function(*given, **named)
            except Exception as error:
                if session.failure:
                    raise
                # Either it refuses ducks, or it has the right error for the real arrays too.
                refusal = f"this call of {name_of(function)}: {error}", OUTSIDE
            else:
                map_arguments(watch, _LABELLED, args[0] if function is operator.setitem else result)
                return map_arguments(operator.attrgetter("lazy"), Duck, result)
            return self.in_library(session, function, args, keywords, refusal)
        return self.in_library(session, function, args, keywords)

    def attribute(self, session: Session, holder: Any, name: str) -> Any:
        member = getattr(type(holder), name, None)
        if name in ("values", "data") and type(holder) is xr.DataArray:
            data = holder.variable._data
            if type(data) is Duck and data.lazy.ndim and data.lazy.__class__ is np.ndarray:
                return data.lazy
        if member is not None and name not in _DESCRIBING and not callable(member):
            session.real(lazies_in(holder))
        found = getattr(holder, name)
        if isinstance(found, _LABELLED):
            watch(found)
        return found

    def store_attribute(self, session: Session, holder: Any, name: str, value: Any) -> None:
        if name in ("name", "attrs", "encoding"):
            session.check()
            setattr(holder, name, session.real(value))
        else:
            super().store_attribute(session, holder, name, value)

    def resolved(self, function: Any, follow: Callable[[Any], Any]) -> Any:
        if any(function is x for x in (*_COMPUTING_FUNCTIONS, *_REARRANGING_FUNCTIONS)):
            return functools.partial(_call, function)
        return None

    def is_numpy_spelling(self, function: Any, args: Sequence[Any], keywords: Keywords) -> bool:
        """Also a number where xarray takes the name of a dimension, as in `da.sum(0)`."""
        if type(args[0]) is xr.Dataset:
            return False
        is_shared = type(function) is Method and hasattr(np.ndarray, function.name)
        has_axis = len(args) > 1 and type(args[1]) is int
        return (is_shared and has_axis) or super().is_numpy_spelling(function, args, keywords)


def _call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    if local.session:
        return local.session.in_dialect(DIALECT, function, args, keywords)
    return call_unknown(function, *args, **keywords)


def _computes(function: Any) -> bool:
    if type(function) is Method:
        return function.name in _COMPUTING
    is_operator = getattr(function, "__module__", "") == "_operator" and function not in IN_PLACE
    is_arithmetic = is_operator and function not in (operator.getitem, operator.setitem)
    is_known = function in _COMPUTING_FUNCTIONS or function in _BY_METHOD
    return is_arithmetic or is_known or type(function) is np.ufunc


def _rearranges(function: Any, args: Sequence[Any]) -> bool:
    if type(function) is Method:
        return function.name in _REARRANGING
    if function is operator.setitem:  # A new variable, where any other key would write to data.
        return type(args[0]) is xr.Dataset and type(args[1]) is str
    return function in _REARRANGING_FUNCTIONS or (
        function is operator.getitem and bool(dialect_of(args[0]))
    )


def _is_plain(value: Any) -> bool:
    """Whether xarray can take this operand, and runs no code of the user's for it."""
    if type(value) in LAZY:
        return value._cell.foreign is None
    if isinstance(value, pd.Index | pd.Timestamp | pd.Timedelta | xr.Coordinates):
        return True
    is_constant = trust.holds_no_array(value) or type(value) is np.ndarray
    return is_constant or (dialect_of(value) is DIALECT)


def _entered(session: Session, value: Any) -> Any:
    """The same, with a duck for all data whose steps are recorded."""
    if isinstance(value, Weighted):
        entered = copy.copy(value)
        entered.obj = _entered(session, value.obj)
        return entered
    if type(value) is xr.DataArray:
        data = _duck_for(session, value.variable)
        return value if data is None else value.copy(deep=False, data=data)
    if type(value) is xr.Dataset:
        entered = value.copy(deep=False)
        for name in value.data_vars:
            if (data := _duck_for(session, value.variables[name])) is not None:
                entered.variables[name].data = data
        return entered
    return as_ducks(session.lifted(value))


def _duck_for(session: Session, variable: xr.Variable) -> Duck | None:
    is_numbers = isinstance(variable.dtype, np.dtype) and is_numeric(variable.dtype)
    if type(variable._data) is Duck or not is_numbers or type(variable) is xr.IndexVariable:
        return None
    data = variable.data
    if type(data) is np.ndarray:
        is_recorded = data.size >= SMALL or (data.ndim and _is_passed_in(session, data))
    else:
        is_recorded = type(data).__module__.startswith("dask.") and type(data._meta) is np.ndarray
    return Duck(session.stand_in(data)) if is_recorded else None


def _is_passed_in(session: Session, data: Any) -> bool:
    """Whether it is an argument's data or a view of that, and not a coordinate or a constant."""
    arrays = [x._cell.value for x in session.arguments.values()]
    for argument in session.foreign_arguments:
        if type(argument) is xr.DataArray:
            arrays.append(argument.variable._data)
        elif type(argument) is xr.Dataset:
            arrays += [argument.variables[name]._data for name in argument.data_vars]
    return any(type(x) is np.ndarray and np.may_share_memory(x, data) for x in arrays)


def _values_of(session: Session, operands: Any) -> Any:
    """With NumPy's data in the place of each DataArray. None if one holds anything else."""
    arrays: list[Any] = []

    def values(labelled: Any) -> Any:
        data = _entered(session, labelled).data
        arrays.append(data.lazy if type(data) is Duck else data)
        return arrays[-1]

    found = map_arguments(values, xr.DataArray, operands)
    return found if all(x.__class__ is np.ndarray for x in arrays) else None


DIALECT = _Xarray()
