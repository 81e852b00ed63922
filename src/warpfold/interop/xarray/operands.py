"""Which operands xarray may get as ducks, and the ducks for them."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.computation.rolling import Coarsen, Rolling
from xarray.computation.rolling_exp import RollingExp
from xarray.computation.weighted import Weighted
from xarray.core import duck_array_ops
from xarray.core.dataset_variables import DataVariables
from xarray.core.indexing import ExplicitlyIndexed

from warpfold.fusing import trust
from warpfold.fusing.session import Session
from warpfold.fusing.standins import LAZY, SMALL
from warpfold.graph.dtypes import is_numeric
from warpfold.interop.steps import is_pending, known
from warpfold.interop.xarray import ewm, rolling
from warpfold.interop.xarray.ducks import LABELLED, Duck, as_duck, is_dask
from warpfold.interop.xarray.watching import variables_of

#: What `coords`, `data_vars` and `loc` give. They only hand out parts of their owner.
PARTS = (xr.Coordinates, DataVariables, type(xr.DataArray().loc), type(xr.Dataset().loc))
_LABELS = (pd.Index, pd.Timestamp, pd.Timedelta, xr.Coordinates, set, frozenset)


def converted(convert: Callable[[Any], Any], tree: Any) -> Any:
    """As `map_arguments`, but a list or a dict in which nothing changes stays the same object."""
    kind = type(tree)
    if kind not in (tuple, list, dict):
        return convert(tree)
    old = list(tree.values() if kind is dict else tree)
    new = [converted(convert, x) for x in old]
    if all(map(operator.is_, new, old)):
        return tree
    return dict(zip(tree, new, strict=True)) if kind is dict else kind(new)


def data_of(value: Any) -> list[Any]:
    """The arrays or ducks in a DataArray or Dataset, without coordinates. Or else `[value]`."""
    if type(value) is xr.Dataset:
        return [value.variables[name]._data for name in value]
    return [value.variable._data if type(value) is xr.DataArray else value]


def has_dask(value: Any) -> bool:
    return any(map(is_dask, data_of(value)))


def owner_of(value: Any) -> Any:
    """The DataArray or Dataset that one of `PARTS` belongs to. Anything else is itself."""
    if not isinstance(value, PARTS):
        return value
    names = ("_data", "_dataset", "data_array", "dataset")
    return next(getattr(value, name) for name in names if hasattr(value, name))


def is_plain(value: Any) -> bool:
    """Whether xarray can take this operand beside ducks, and runs no other code for it."""
    if isinstance(value, Weighted):
        return is_plain(value.obj) and is_plain(value.weights)
    if isinstance(value, Coarsen):
        are_own = (type(x) is str or x is duck_array_ops.mean for x in value.coord_func.values())
        return is_plain(value.obj) and all(are_own)
    if isinstance(value, Rolling):
        return is_plain(value.obj) and value.ndim == 1 and not has_dask(value.obj)
    if isinstance(value, RollingExp):
        return is_plain(value.obj) and ewm.compiles(value)
    if type(value) in LABELLED:
        return all(_is_plain_data(x._data) for x in variables_of(value))
    if type(value) in LAZY:
        return issubclass(value._cell.kind, np.ndarray | np.generic) or is_dask(value)
    return trust.holds_no_array(value) or isinstance(value, _LABELS) or _is_array(value)


def _is_plain_data(data: Any) -> bool:
    """Another duck array, such as a pint quantity, would wrap ours and hide it."""
    is_pandas = not isinstance(data.dtype, np.dtype) and isinstance(
        data.dtype, pd.api.extensions.ExtensionDtype
    )
    return isinstance(data, Duck | ExplicitlyIndexed) or is_pandas or _is_array(data)


def _is_array(data: Any) -> bool:
    if is_dask(data):
        return type(data._meta) is np.ndarray and not np.isnan(data.size)
    return type(data) is np.ndarray


def as_given(value: Any) -> Any:
    """An operand for a step that computes nothing, where only a pending one needs a duck."""
    if not is_pending(value):
        return known(value)
    # It may be an attribute, which must stay a scalar.
    is_scalar = issubclass(value._cell.kind, np.number) and not value._cell.may_be_masked
    return Duck(value) if is_scalar else as_duck(value)


def entered(session: Session, value: Any, *, loads: bool = True, takes_small: bool = False) -> Any:
    """A copy of an operand, with a duck for all data whose steps should be recorded.

    Without `loads`, data that are still in their file stay there. With `takes_small`, small data
    get a duck too, as for a step that costs more than a pass over them.
    """
    enter = functools.partial(_entered_variable, session, loads, takes_small)
    if isinstance(value, Weighted):
        value = copy.copy(value)
        value.obj, value.weights = entered(session, value.obj), entered(session, value.weights)
    elif isinstance(value, Coarsen):
        value = copy.copy(value)
        value.obj = entered(session, value.obj)
    elif isinstance(value, Rolling):
        value = rolling.DuckRolling(value, entered(session, value.obj, takes_small=True))
    elif isinstance(value, RollingExp):
        value = ewm.DuckRollingExp(value, entered(session, value.obj, takes_small=True))
    # Unlike `copy`, `_replace` shares the coordinates, as xarray's own results do.
    elif type(value) is xr.DataArray:
        value = value._replace(enter(value.variable))
    elif type(value) is xr.Dataset:
        own = {name: enter(value.variables[name]) for name in value}
        value = value._replace({**value.variables, **own})
    elif type(lazy := session.lifted(value)) in LAZY:
        return as_duck(lazy)
    return value


def _entered_variable(
    session: Session, loads: bool, takes_small: bool, variable: xr.Variable
) -> xr.Variable:
    is_numbers = isinstance(variable.dtype, np.dtype) and is_numeric(variable.dtype)
    if isinstance(variable._data, Duck) or type(variable) is xr.IndexVariable or not is_numbers:
        return variable
    is_in_file = isinstance(variable._data, ExplicitlyIndexed)
    if (is_in_file and not loads) or not _is_array(data := variable.data):
        return variable
    is_large = is_dask(data) or data.size >= SMALL
    if takes_small or is_large or (data.ndim and _is_passed_in(session, data)):
        return variable.copy(deep=False, data=Duck(session.stand_in(data)))
    return variable


def _is_passed_in(session: Session, data: Any) -> bool:
    """Whether it is an argument's data or a view of that, and not a coordinate or a constant."""
    arrays = [x._cell.value for x in session.arguments.values()]
    arrays += [x for argument in session.foreign_arguments for x in data_of(argument)]
    return any(type(x) is np.ndarray and np.may_share_memory(x, data) for x in arrays)
