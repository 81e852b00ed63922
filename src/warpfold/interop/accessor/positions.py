"""Turns the flat index of an extremum, -1 where a slice has none, into what xarray gives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

#: Each statistic that gives labels, and the one that finds their positions.
LABELS = {"idxmin": "argmin", "idxmax": "argmax"}
POSITIONS = (*LABELS, *LABELS.values())


def checked(name: str, index: Any) -> Any:
    """Raises for an index of -1, which `isel` would take as the last. Dask raises on computing."""
    return _mapped(functools.partial(_unless_missing, name), index, index.dtype)


def _unless_missing(name: str, index: Any) -> Any:
    if (index < 0).any():
        raise ValueError(
            f"All-NaN slice encountered: {name} has too few elements to choose from there. "
            f"{name.replace('arg', 'idx')} gives NaN for such a slice, and labels for the others"
        )
    return index


def unravelled(
    index: Any, sizes: Mapping[Hashable, int], dims: Sequence[Hashable]
) -> dict[Hashable, Any]:
    """The index along each of `dims`. `sizes` has them in the order that the flat index counts."""
    along, rest = {}, index.data
    for dim in reversed(list(sizes)):
        rest, along[dim] = rest // sizes[dim], rest % sizes[dim]
    return {dim: index.copy(deep=False, data=along[dim]) for dim in dims}


def labels_at(index: Any, coordinate: Any, *, may_lack: bool) -> Any:
    labels = coordinate.to_numpy()
    found = _mapped(functools.partial(_taken, labels), index, labels.dtype)
    return found.where(index >= 0) if may_lack else found


def _taken(labels: Any, index: Any) -> Any:
    # Always an array, since xarray would unpack a lone tuple from a MultiIndex.
    return labels[np.asarray(index), ...]


def _mapped(function: Callable[[Any], Any], index: Any, dtype: Any) -> Any:
    return xr.apply_ufunc(function, index, dask="parallelized", output_dtypes=[dtype])
