"""The groups that xarray has found, as labels for kernels, and the places of their results."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.core.resample import RESAMPLE_DIM
from xarray.groupers import EncodedGroups, Grouper

from warpfold.arrays.groups import Groups
from warpfold.interop.accessor.operands import DATA, Dims, Operands, aligned, chosen

#: The dimension of the groups that occur, in what a kernel gives.
GROUP = "__group__"


class Keys:
    """The groups of one of xarray's GroupBy objects. Only those with an element get a label."""

    def __init__(self, grouped: Any) -> None:
        self._grouped, codes = grouped, grouped.encoded.codes.variable
        occurs = np.bincount(codes.values.ravel() + 1, minlength=len(grouped) + 1)[1:] > 0
        ranks = np.append(np.cumsum(occurs) - 1, -1).astype(np.int32)
        self.labels, self.count = xr.Variable(codes.dims, ranks[codes.values]), int(occurs.sum())
        # Labels that were asked for by name are all listed, whether they occur or not.
        is_listed = grouped.encoded.unique_coord.size > self.count
        self._listed = np.where(occurs, ranks[:-1], np.nan) if is_listed else np.arange(self.count)

    def arranged(self, result: Any) -> Any:
        """Replaces a result's dimension `GROUP` by xarray's dimensions and coordinates."""
        is_array = isinstance(result, xr.DataArray)
        whole = result._to_temp_dataset() if is_array else result
        layout = self._layout(whole)
        placed = {
            key: self._placed(whole.variables[key], layout.variables[key], is_array)
            for key in layout.data_vars
        }
        whole = layout._replace_with_new_dims({**layout.variables, **placed})
        return result._from_temp_dataset(whole) if is_array else whole

    def _layout(self, whole: Any) -> Any:
        """Where xarray puts each group: its last steps, run on labels. Empty bins get NaN."""
        grouped, encoded = self._grouped, self._grouped.encoded
        labels = dict.fromkeys(
            whole.data_vars, xr.Variable(encoded.unique_coord.dims, self._listed)
        )
        layout = whole._replace_with_new_dims({**labels, **whole.coords.variables})
        layout = grouped._maybe_reindex(
            grouped._maybe_unstack(layout.assign_coords(encoded.coords))
        )
        return (
            layout.rename({RESAMPLE_DIM: grouped._dim}) if RESAMPLE_DIM in layout.dims else layout
        )

    def _lacks_combinations(self) -> bool:
        if len(self._grouped.groupers) == 1:
            return False
        index = self._grouped.encoded.coords.to_index()
        return math.prod(index.remove_unused_levels().levshape) > self.count

    def _placed(self, result: Any, layout: Any, is_array: bool) -> Any:
        attrs, labels = result.attrs, layout.values.ravel()
        if GROUP not in result.dims:
            result = result.set_dims({GROUP: self.count, **result.sizes}).copy()
        if not np.array_equal(labels, np.arange(self.count)):
            result = result.isel({GROUP: np.nan_to_num(labels).astype(np.intp)})
        if (is_empty := np.isnan(labels)).any():
            if result.dtype == bool and self._lacks_combinations():
                # `unstack` makes objects of these. No kernel holds those, so a duck is computed.
                data = result.data.computed() if hasattr(result.data, "computed") else result.data
                result = result.copy(data=data.astype(object))
            result = result.where(xr.Variable(GROUP, ~is_empty))
        if layout.ndim > 1:
            result = result.unstack({GROUP: dict(layout.sizes)})
        elif not is_array:
            result = result.transpose(GROUP, ...)
        elif self.labels.ndim > 1:
            result = result.transpose(..., GROUP)
        else:
            order = (GROUP if x in self.labels.dims else x for x in self._grouped._obj.dims)
            result = result.transpose(*(x for x in order if x in result.dims), ...)
        dims = [layout.dims[0] if x == GROUP else x for x in result.dims]
        return xr.Variable(dims, result.data, attrs)


def _keys_of(data: Any, by: Any) -> Keys:
    """The groups for the accessor's `by`: what `groupby` takes, or a list with DataArrays too."""
    if isinstance(by, list | tuple):
        names = [x.name or f"group_{at}" if hasattr(x, "dims") else x for at, x in enumerate(by)]
        arrays = {name: x for name, x in zip(names, by, strict=True) if name is not x}
        xr.align(data, *arrays.values(), join="exact", copy=False)
        own = {name: x.variable for name, x in arrays.items() if name not in data.dims}
        data, by = data.assign_coords(own), names
    grouped = data.groupby(by)
    if grouped._by_chunked:
        raise ValueError("the keys in by are a Dask array: compute them first")
    if not set(dims := grouped.encoded.codes.dims) <= set(data.dims):
        raise ValueError(
            f"by has the dimensions {dims}, and the data only {tuple(data.dims)}. "
            "An element can be in one group only"
        )
    return Keys(grouped)


class _Given(Grouper):  # type: ignore[misc]
    """Tells xarray the groups of a `Groups`."""

    def __init__(self, keys: Any) -> None:
        is_several = isinstance(keys, tuple)
        self._index = (
            pd.MultiIndex.from_arrays(keys).to_flat_index() if is_several else pd.Index(keys)
        )

    def factorize(self, group: Any) -> EncodedGroups:
        listed = xr.Variable(group.name, self._index)
        return EncodedGroups(group, self._index, group_indices=(), unique_coord=listed)

    def reset(self) -> _Given:
        return self


def _keys_of_groups(data: Any, groups: Groups, dims: Sequence[Hashable]) -> Keys:
    """The keys for a `wf.Groups` whose axes are `dims`. The result's dimension is "group"."""
    if groups.codes.shape != (shape := tuple(data.sizes.get(x) for x in dims)):
        raise ValueError(
            f"by has shape {groups.codes.shape}, but {tuple(dims)} have {shape}: "
            "dim must name the axes of a wf.Groups"
        )
    return _keys_of(data.assign_coords(group=(dims, groups.codes)), {"group": _Given(groups.keys)})


def aligned_with_keys(operands: Operands, by: Any, dim: Dims) -> tuple[Operands, Keys | None]:
    """The operands with the labels that all share, and the groups of those."""
    operands = aligned({**operands, "by": by} if isinstance(by, xr.DataArray) else operands)
    data, by = operands[DATA], operands.pop("by", by)
    if isinstance(by, Groups):
        return operands, _keys_of_groups(data, by, chosen(dim, list(data.dims)))
    return operands, None if by is None else _keys_of(data, by)
