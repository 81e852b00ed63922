"""Stands in for what `rolling_exp` gives, whose methods would hand the data to numbagg."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from warpfold.api.ewm import ewm
from warpfold.interop.xarray import keeps_attrs
from warpfold.interop.xarray.ducks import Duck


def compiles(window: Any) -> bool:
    """Whether `wf.ewm` agrees with numbagg, which for an alpha of 1 gives NaN in a gap."""
    return bool(not window.min_weight and np.ndim(window.alpha) == 0 and 0 < window.alpha < 1)


class DuckRollingExp:
    """The methods of xarray's `RollingExp`, with the same defaults."""

    def __init__(self, window: Any, data: Any) -> None:
        self._dim, self._alpha, self._data = window.dim, float(window.alpha), data

    def mean(self, keep_attrs: bool | None = None) -> Any:
        return self._apply("mean", keep_attrs=keep_attrs)

    def sum(self, keep_attrs: bool | None = None) -> Any:
        return self._apply("sum", keep_attrs=keep_attrs)

    def var(self) -> Any:
        return self._apply("var")

    def std(self) -> Any:
        return self._apply("std")

    def cov(self, other: Any) -> Any:
        return self._apply("cov", other)

    def corr(self, other: Any) -> Any:
        return self._apply("corr", other)

    def _apply(self, name: str, *others: Any, keep_attrs: bool | None = True) -> Any:
        def statistic(*arrays: Any) -> Any:
            if not isinstance(arrays[0], Duck) or any(x.dtype.kind not in "biuf" for x in arrays):
                raise TypeError("its data are not real numbers")
            x, *y = (a.astype(np.float32) if a.dtype == np.float16 else a for a in arrays)
            options = {"alpha": self._alpha, "skipna": True, "min_count": 1, "ddof": 1}
            return x._apply(ewm, (x, *y) if y else x, name, **options)

        result = xr.apply_ufunc(
            statistic,
            self._data,
            *others,
            input_core_dims=[[self._dim]] * (1 + len(others)),
            output_core_dims=[[self._dim]],
            keep_attrs=keeps_attrs(keep_attrs),
            on_missing_core_dim="copy",
            dask="allowed",
        )
        return result.transpose(*self._data.dims)
