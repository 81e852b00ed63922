"""xarray: a DataArray or Variable is its data, and results get dimensions and coordinates."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from warpfold.arrays.libraries import Labeller, Unsuitable
from warpfold.interop.axes import Axis, Line, Outline
from warpfold.interop.labelling import Labelling, common_name, time_dtype, zone_of
from warpfold.interop.pandas.values import column_values, in_zone

_PROTOCOLS = ("__array_function__", "__array_namespace__")


class _Xarray(Labelling):
    name = "xarray"
    how_to_align = (
        "use xr.align and x.transpose first, or pass x.data for one whose labels do not count"
    )

    def unwrap(self, value: Any) -> Any:
        if not isinstance(value, xr.DataArray | xr.Variable):
            problem = (
                f"is a {type(value).__name__}, not one array: pass its variables, such as "
                'ds["name"], or use ds.warpfold.reduce after `import warpfold.xarray`'
            )
            raise Unsuitable(TypeError, problem, lambda given: given is value)
        data = value.data
        return column_values(data) if isinstance(data, pd.api.extensions.ExtensionArray) else data

    def lines(self, value: Any) -> list[Line]:
        coords = value.coords.variables if isinstance(value, xr.DataArray) else {}
        return [
            Line(dim, coords[dim] if dim in coords and coords[dim].dims == (dim,) else None, extent)
            for dim, extent in zip(value.dims, value.shape, strict=True)
        ]

    def labeller(self, outline: Outline, held: Mapping[int, Any]) -> Labeller:
        dims = _dims(outline.axes)
        subjects = [held[slot] for slot in outline.subjects]
        attrs = dict(subjects[0].attrs) if len(subjects) == 1 and keeps_attrs(None) else {}
        variable_of = functools.partial(_variable, dims, attrs, zone_of(time_dtype(outline, held)))
        if not any(isinstance(x, xr.DataArray) for x in held.values()):
            return variable_of
        name = common_name(x.name for x in subjects if isinstance(x, xr.DataArray))
        each = [
            _coords(held[slot], _windows(outline.axes, dims, slot), dims)
            for slot in outline.sources
            if isinstance(held[slot], xr.DataArray)
        ]
        # As in xarray's arithmetic, coordinates on which the arrays disagree are dropped.
        coords = functools.reduce(lambda a, b: a.merge(b).coords, each) if each else None
        return functools.partial(_data_array, variable_of, coords, name)

    def agreed(self, one: Any, other: Any) -> Any:
        if not isinstance(one, xr.DataArray) or not isinstance(other, xr.DataArray):
            return one
        own, theirs = one.coords.variables, other.coords.variables
        # Such as the time of a piece that is one step.
        differing = [x for x in own if x in theirs and not own[x].equals(theirs[x])]
        agreed = one.drop_vars(differing)
        agreed.name = one.name if one.name == other.name else None
        return agreed


def library(kind: type) -> Labelling:
    return _XARRAY


_XARRAY = _Xarray()


def keeps_attrs(keep_attrs: bool | None) -> bool:
    """The argument `keep_attrs`, or for None xarray's option."""
    return bool(xr.get_options()["keep_attrs"] if keep_attrs is None else keep_attrs)


def _dims(axes: Sequence[Axis]) -> list[Hashable]:
    """A name for each axis. One with none, or with an earlier one's, gets xarray's default."""
    given = [next((x.line.name for x in axis if not x.regrouped), None) for axis in axes]
    dims = []
    for at, dim in enumerate(given):
        if dim is None or dim in given[:at]:
            dim = f"dim_{at}"
            while dim in given:
                dim += "_"
        dims.append(dim)
    return dims


def _windows(axes: Sequence[Axis], dims: Sequence[Hashable], slot: int) -> dict[Hashable, slice]:
    """The part of each of an array's dimensions that the result has."""
    return {
        dim: x.window
        for dim, axis in zip(dims, axes, strict=True)
        for x in axis
        if x.slot == slot and x.line.name == dim and x.window is not None
    }


def _coords(array: Any, windows: Mapping[Hashable, slice], dims: Sequence[Hashable]) -> Any:
    lost = [
        name
        for name, coord in array.coords.variables.items()
        if not windows.keys() >= set(coord.dims) or (name in dims and not coord.dims)
    ]
    coords = array.coords.to_dataset().drop_vars(lost)
    cuts = {dim: x for dim, x in windows.items() if x != slice(0, array.sizes[dim], 1)}
    if cuts:
        coords = coords.isel(cuts, missing_dims="ignore")
    if list(windows) != [dim for dim in array.dims if dim in windows]:
        coords = coords.transpose(*windows, missing_dims="ignore")
    return coords.coords


def _variable(dims: Sequence[Hashable], attrs: Mapping[Any, Any], zone: Any, result: Any) -> Any:
    """Labels a result, unless xarray would convert it, which would detach a tensor."""
    can_hold = isinstance(result, np.generic) or any(hasattr(result, x) for x in _PROTOCOLS)
    return xr.Variable(dims, in_zone(zone, result), attrs) if can_hold else result


def _data_array(variable_of: Labeller, coords: Any, name: Hashable, result: Any) -> Any:
    variable = variable_of(result)
    if variable is result:
        return result
    # The constructor would copy every coordinate, for each result.
    return xr.DataArray(variable, name=name).assign_coords(coords)
