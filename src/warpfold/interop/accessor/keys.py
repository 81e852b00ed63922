"""The groups that xarray has found, as labels for kernels, and the places of their results."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.core.resample import RESAMPLE_DIM

#: The dimension of the groups that occur, in what a kernel gives.
GROUP = "__group__"


class Keys:
    """Those of one of xarray's GroupBy objects. Only groups that have an element get a label."""

    def __init__(self, grouped: Any) -> None:
        codes = grouped.encoded.codes.variable
        occurs = np.bincount(codes.values.ravel() + 1, minlength=1)[1:] > 0
        labels = np.append(np.cumsum(occurs) - 1, -1).astype(np.int32)[codes.values]
        self.labels, self.count = xr.Variable(codes.dims, labels), int(occurs.sum())
        #: With the result's new dimensions and coordinates: each label, and NaN for an empty bin.
        self.layout = _layout(grouped, self.count)
        self._is_dataset = isinstance(grouped._obj, xr.Dataset)

    @property
    def has_gaps(self) -> bool:
        return bool(self.layout.size > self.count)

    def placed(self, result: Any, dims: Sequence[Hashable]) -> Any:
        """A Variable along `GROUP`, as xarray would arrange it for data with these dimensions."""
        attrs, new = result.attrs, self.layout.dims
        if GROUP not in result.dims:
            result = result.set_dims({GROUP: self.count, **result.sizes}).copy()
        labels = self.layout.values.ravel()
        if not np.array_equal(labels, np.arange(self.count)):
            result = result.isel({GROUP: np.nan_to_num(labels).astype(np.intp)})
        if self.has_gaps:
            result = result.where(xr.Variable(GROUP, ~np.isnan(labels)))
        if len(new) > 1:
            result = result.unstack({GROUP: dict(self.layout.sizes)})
            return xr.Variable(result.dims, result.data, attrs)
        if self._is_dataset:
            order = [GROUP, ...]
        elif self.labels.ndim == 1:
            order = [GROUP if dim in self.labels.dims else dim for dim in dims]
            order = [*(dim for dim in order if dim in result.dims), ...]
        else:
            order = [..., GROUP]
        result = result.transpose(*order)
        return xr.Variable([new[0] if x == GROUP else x for x in result.dims], result.data, attrs)


def _layout(grouped: Any, count: int) -> Any:
    """xarray's own last steps, on the labels in the place of the results."""
    labels = xr.DataArray(np.arange(count), dims=grouped.encoded.unique_coord.dims)
    labels = labels.assign_coords(grouped.encoded.coords)
    labels = grouped._maybe_reindex(grouped._maybe_unstack(labels))
    return labels.rename({RESAMPLE_DIM: grouped._dim}) if RESAMPLE_DIM in labels.dims else labels


def keys_of(data: Any, by: Any) -> Keys:
    """For the accessor's `by`: what `groupby` takes, or a list that also has DataArrays."""
    if isinstance(by, list | tuple):
        named = [
            x if not isinstance(x, xr.DataArray) else x.name or f"group_{at}"
            for at, x in enumerate(by)
        ]
        arrays = {name: x for name, x in zip(named, by, strict=True) if name is not x}
        xr.align(data, *arrays.values(), join="exact", copy=False)
        data = data.assign_coords({k: x.variable for k, x in arrays.items() if k not in data.dims})
        by = named
    grouped = data.groupby(by)
    if grouped._by_chunked:
        raise ValueError("the keys in by are a Dask array: compute them first")
    if not set(grouped.encoded.codes.dims) <= set(data.dims):
        raise ValueError(
            f"by has the dimensions {grouped.encoded.codes.dims}, and the data only "
            f"{tuple(data.dims)}. An element can be in one group only"
        )
    return Keys(grouped)
