"""Replaces the few steps that xarray would do worse on ducks than on real arrays."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import dtypes

from warpfold.fusing.standins import Method
from warpfold.interop.accessor.positions import LABELS, labels_at
from warpfold.interop.xarray.ducks import Duck, LookedUp, is_dask
from warpfold.interop.xarray.operands import data_of


def for_ducks(function: Any) -> Any:
    """What to call in the place of a step that would ask the ducks for their values."""
    if type(function) is Method and function.name in LABELS:
        return functools.partial(_label_of_extremum, function.name)
    return _clip if function is np.clip else function


def _clip(array: Any, /, *bounds: Any, **keywords: Any) -> Any:
    """`np.clip` of a DataArray. Its method takes no `out`, so NumPy would ask for its values."""
    (data, *_), has_numbers = data_of(array), all(x is None or np.isscalar(x) for x in bounds)
    if type(array) is xr.DataArray and has_numbers and not (keywords or is_dask(data)):
        return array.__array_wrap__(np.clip(data, *bounds))
    return np.clip(array, *bounds, **keywords)


def keep_chunks(function: Any, args: Sequence[Any], result: Any) -> None:
    """Gives a `shift` or a `roll` its operand's chunks, as xarray does for a real Dask array."""
    if function in (Method("shift"), Method("roll")):
        for old, new in zip(data_of(args[0]), data_of(result), strict=True):
            if type(new) is Duck and is_dask(new) and new.lazy._cell.value is None:
                new.lazy._cell.foreign.take_chunks_of(old.lazy)


def _label_of_extremum(name: str, labelled: Any, /, dim: Any = None, **options: Any) -> Any:
    """`idxmin` or `idxmax` in one pass. xarray's take two, and compute at once."""
    if isinstance(labelled, xr.Dataset):
        return labelled.map(functools.partial(_label_of_extremum, name, dim=dim, **options))
    along = labelled.dims[0] if dim is None and labelled.ndim == 1 else dim
    has_labels = along in labelled.dims and along in labelled.coords
    is_recorded = type(labelled.variable._data) is Duck and labelled.dtype.kind != "c"
    if is_recorded and has_labels and isinstance(labelled[along].dtype, np.dtype):
        return _pending_labels(name, labelled, along, **options)
    return getattr(labelled, name)(dim, **options)


def _pending_labels(
    name: str,
    array: Any,
    dim: Any,
    *,
    skipna: bool | None = None,
    fill_value: Any = dtypes.NA,
    keep_attrs: bool | None = None,
) -> Any:
    is_float = array.dtype.kind == "f"
    skips = is_float if skipna is None else skipna
    worst = np.inf if name == "idxmin" else -np.inf
    filled = array.fillna(worst).assign_attrs(array.attrs) if skips and is_float else array
    index = getattr(filled, LABELS[name])(dim, skipna=False, keep_attrs=keep_attrs)
    positions = index.variable._data
    if skips and is_float:
        positions = np.where(array.notnull().any(dim).variable._data, positions, -1)
    coordinate = array[dim].variable

    def look_up(positions: Any) -> Any:
        index = xr.DataArray(positions)
        found = labels_at(index, coordinate, may_lack=False)
        return (found.where(index >= 0, fill_value) if skips else found).data

    if isinstance(positions, Duck):
        data = LookedUp(positions.lazy, look_up, look_up(np.zeros(1, int)).dtype)
    else:
        data = look_up(positions)
    result = index._replace(index.variable.copy(deep=False, data=data), name=dim)
    result.encoding = {} if skips else coordinate.encoding
    return result
