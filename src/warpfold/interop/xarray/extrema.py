"""`idxmin` and `idxmax` of pending data. xarray's own take two passes, and need the positions."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import dtypes

from warpfold.interop.accessor.positions import LABELS, labels_at
from warpfold.interop.xarray.ducks import Duck, Labels


def label_of_extremum(name: str, labelled: Any, /, dim: Any = None, **options: Any) -> Any:
    if isinstance(labelled, xr.Dataset):
        return labelled.map(functools.partial(label_of_extremum, name, dim=dim, **options))
    along = labelled.dims[0] if dim is None and labelled.ndim == 1 else dim
    has_labels = along in labelled.dims and along in labelled.coords
    is_recorded = type(labelled.variable._data) is Duck and labelled.dtype.kind != "c"
    if is_recorded and has_labels and isinstance(labelled[along].dtype, np.dtype):
        return _recorded(name, labelled, along, **options)
    return getattr(labelled, name)(dim, **options)


def _recorded(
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
        data = Labels(positions.lazy, look_up, look_up(np.zeros(1, int)).dtype)
    else:
        data = look_up(positions)
    result = index._replace(index.variable.copy(deep=False, data=data), name=dim)
    result.encoding = {} if skips else coordinate.encoding
    return result
