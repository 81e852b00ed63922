"""Stands in for what `rolling` gives, whose methods would pad the data and reduce every window."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import xarray as xr

from warpfold.api.rolling import rolling
from warpfold.interop.xarray import keeps_attrs
from warpfold.interop.xarray.ducks import Duck

NAMES = ("sum", "mean", "var", "std", "min", "max", "median", "count")


def _dtype(name: str, dtype: Any) -> Any:
    """That of xarray's result, without bottleneck and numbagg. Integers become floats, for NaN."""
    if dtype.kind == "f":
        return dtype
    if name in ("sum", "mean"):
        return np.float64
    if dtype.kind == "b":
        raise TypeError("its data are bools")
    return np.float32 if dtype.itemsize <= 2 else np.float64


class DuckRolling:
    """The methods of xarray's `Rolling` along one dimension, with the same defaults."""

    def __init__(self, window: Any, data: Any) -> None:
        self._window, self._data = window, data

    def count(self, keep_attrs: bool | None = None) -> Any:
        counts = self._of_all("count", keep_attrs)
        return counts.where(counts >= self._window.min_periods)

    def _of_all(self, name: str, keep_attrs: bool | None = None, *, ddof: int = 0) -> Any:
        data = self._data
        if type(ddof) is not int or ddof < 0 or (ddof and name not in ("var", "std")):
            raise TypeError(f"it has a ddof of {ddof!r}")
        keep_attrs = keeps_attrs(keep_attrs)

        def result(array: Any) -> Any:
            if self._window.dim[0] in array.dims:
                own = array.notnull(keep_attrs=keep_attrs) if name == "count" else array
                own = own.copy(data=self._of_one(name, own, ddof))
                own.encoding = {}
            else:
                own = array.copy()
            own.attrs = array.attrs if keep_attrs else {}
            return own

        if isinstance(data, xr.DataArray):
            return result(data)
        variables = {key: result(array) for key, array in data.items()}
        return xr.Dataset(variables, data.coords, data.attrs if keep_attrs else {})

    def _of_one(self, name: str, array: Any, ddof: int) -> Any:
        x, window = array.variable._data, self._window
        if not (isinstance(x, Duck) and x.dtype.kind in "biuf" and x.size):
            raise TypeError("its data are not real numbers")
        options = {"axis": array.dims.index(window.dim[0]), "center": window.center[0]}
        if name == "count":  # Of what `notnull` gave.
            return x._step(rolling, "count_nonzero", window.window[0], min_count=0, **options)
        options |= {"min_count": max(window.min_periods, ddof + 1), "ddof": ddof, "skipna": True}
        dtype = _dtype(name, x.dtype)
        return x._step(rolling, name, window.window[0], **options).astype(dtype, copy=False)


for _name in NAMES:
    if not hasattr(DuckRolling, _name):
        setattr(DuckRolling, _name, functools.partialmethod(DuckRolling._of_all, _name))
