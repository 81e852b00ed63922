"""`wf.quantile` by dimension name."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from warpfold.api import order
from warpfold.interop.accessor.operands import DATA, Dims, aligned, arranged, chosen, sizes_of
from warpfold.interop.accessor.statistics import holds_numbers
from warpfold.interop.accessor.variables import Variables

_DIM = "quantile"


def quantile(
    accessor: Any,
    q: Any,
    dim: Dims = None,
    *,
    method: str = "linear",
    where: Any = True,
    weights: Any = None,
    skipna: bool | None = None,
    keep_attrs: bool | None = None,
) -> Any:
    """Exact quantiles, with `q` as the coordinate "quantile", as from xarray's method.

    Args:
        q: A number from 0 to 1, or a list of them for a new first dimension.
        dim: A dimension or several. By default, all.
        method: One of those of `np.quantile`.
        where: A DataArray that marks the elements to take.
        weights: A DataArray. As in NumPy, it needs the method "inverted_cdf".
        skipna: Whether to leave out NaN. By default they are, as in xarray.
        keep_attrs: Whether results get the data's attributes; by default, xarray's option.
    """
    if (shares := np.asarray(q, np.float64)).ndim > 1:
        raise ValueError(f"q must be a number or a list of numbers, and has shape {shares.shape}")
    operands = aligned({DATA: accessor._data, "where": where, "weights": weights})
    for name, x in operands.items():
        if isinstance(x, xr.DataArray | xr.Dataset):  # As in xarray, scalar coordinates go.
            operands[name] = x.drop_vars([key for key, own in x.coords.items() if not own.ndim])
    gone = chosen(dim, dims := list(sizes_of(operands)))
    if _DIM in dims and _DIM not in gone:
        raise ValueError(f"the data have a dimension {_DIM!r} already: rename it first")
    is_dataset = isinstance(operands[DATA], xr.Dataset)
    by_axis = order.nanquantile if skipna is None or skipna else order.quantile

    def compute(data: Any) -> Any:
        if data.ndim and set(data.dims).isdisjoint(gone) and is_dataset:
            return data
        if not holds_numbers(data):
            return None
        x, mask, own = arranged(operands | {DATA: data}).values()
        axes = tuple(at for at, name in enumerate(x.dims) if name in gone)
        found = by_axis(x, shares, axes, method=method, weights=own, where=mask)
        return found.rename({found.dims[0]: _DIM}) if shares.ndim else found

    result = Variables(operands[DATA], gone, keep_attrs).map(compute, _DIM)
    return result.assign_coords({_DIM: shares})
