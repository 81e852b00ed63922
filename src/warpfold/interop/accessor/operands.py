"""Matches a call's arrays by dimension name and label, so that they agree by position."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Sequence
from types import EllipsisType
from typing import Any

import numpy as np
import xarray as xr

Dims = Hashable | Iterable[Hashable] | EllipsisType | None
#: A call's arrays and numbers, by the name that an error would give each.
Operands = dict[str, Any]

DATA = "the data"
#: Labels that are this many times closer than any neighbours were meant to be equal.
_NEARNESS = 10


def numbered(name: str, given: Any) -> Operands:
    """An argument that may be None, one value or a tuple, as operands such as "other[0]"."""
    if isinstance(given, tuple):
        return {f"{name}[{at}]": item for at, item in enumerate(given)}
    return {} if given is None else {name: given}


def aligned(operands: Operands) -> Operands:
    """Cuts the operands to the labels that all have, as xarray's `weighted` does."""
    labelled = {}
    for name, value in operands.items():
        if name == DATA or isinstance(value, xr.DataArray):
            labelled[name] = value
        elif isinstance(value, xr.Variable):
            labelled[name] = xr.DataArray(value)
        elif np.iterable(value):
            raise TypeError(
                f"{name} must be a DataArray, whose dimensions are matched by name, or a scalar, "
                f"not {type(value).__name__}"
            )
    if len(labelled) == 1:
        return operands
    is_exact = xr.get_options()["arithmetic_join"] == "exact"
    try:
        views = xr.align(*labelled.values(), join="exact" if is_exact else "inner", copy=False)
    except ValueError as error:
        raise ValueError(f"{' and '.join(labelled)} do not align: {error}") from None
    cut = dict(zip(labelled, views, strict=True))
    for (name, one), (other_name, other) in itertools.combinations(labelled.items(), 2):
        for dim, size in one.sizes.items():
            if dim not in one.xindexes or dim not in other.xindexes:
                continue
            is_cut = cut[name].sizes[dim] < min(size, other.sizes[dim])
            if is_cut and (
                problem := _mismatch(*(x[dim].variable.to_index() for x in (one, other)))
            ):
                raise ValueError(
                    f"along {dim!r}, the labels of {name} and {other_name} {problem}. Give both "
                    "the same labels with assign_coords, or cut them with xr.align first"
                )
    return operands | cut


def _mismatch(one: Any, other: Any) -> str | None:
    """Why a cut to the labels that two indexes share would lose elements by accident."""
    if pair := _near_pair(one, other):
        return f"nearly match: {pair[0]} ({one.dtype}) is not {pair[1]} ({other.dtype})"
    if one.intersection(other).empty:
        return f"have nothing in common: they start with {one[0]!r} and {other[0]!r}"
    return None


def _near_pair(one: Any, other: Any) -> tuple[Any, ...] | None:
    """A label of each index that the other lacks, if two such differ only by a rounding."""
    kinds = {one.dtype.kind, other.dtype.kind}
    if kinds not in ({"f"}, {"f", "i"}, {"f", "u"}, {"M"}, {"m"}):
        return None
    both = [np.unique(x.dropna().values) for x in (one, other)]
    own, theirs = np.setdiff1d(both[0], both[1]), np.setdiff1d(both[1], both[0])
    steps = np.concatenate([np.diff(x) for x in both])
    if not (own.size and theirs.size and steps.size):
        return None
    after = np.searchsorted(theirs, own)
    for at in after - 1, after:
        beside = theirs.take(at, mode="clip")
        is_near = abs(own - beside) < steps.min() / _NEARNESS
        if "f" in kinds:
            is_near |= abs(own - beside) <= np.maximum(*map(np.spacing, (abs(own), abs(beside))))
        if is_near.any():
            first = is_near.argmax()
            # As a float64, a float32 shows the digits in which it differs.
            return tuple(x[first].item() if "f" in kinds else x[first] for x in (own, beside))
    return None


def sizes_of(operands: Operands) -> dict[Hashable, int]:
    """The data's dimensions, and then those that only the other arrays have."""
    labelled = (x for x in operands.values() if isinstance(x, xr.DataArray | xr.Dataset))
    return {dim: size for x in labelled for dim, size in x.sizes.items()}


def is_one_name(dim: Dims, dims: Iterable[Hashable]) -> bool:
    is_listed = dim is ... or (isinstance(dim, Iterable) and not isinstance(dim, str))
    return not is_listed or (isinstance(dim, tuple) and dim in dims)


def chosen(dim: Any, dims: Sequence[Hashable]) -> Sequence[Hashable]:
    """The dimensions that the argument `dim` names."""
    if dim is None or dim is ...:
        return dims
    given = [dim] if is_one_name(dim, dims) else list(dim)
    for name in given:
        if name is not ... and name not in dims:
            raise ValueError(f"dim names {name!r}, but the dimensions are {tuple(dims)}")
    if len(set(given)) < len(given):
        raise ValueError(f"dim names a dimension twice: {dim!r}")
    return dims if ... in given else given


def one_dim(dim: Dims, operands: Operands, what: str) -> Hashable:
    """The dimension that a scan or a window runs along."""
    if len(dims := chosen(dim, list(sizes_of(operands)))) != 1:
        raise ValueError(f"dim must be one dimension for {what}, not {tuple(dims)}")
    return dims[0]


def arranged(operands: Operands) -> Operands:
    """Views that have all the dimensions, in one order.

    What an array lacks has length 1, except in the data, to whose shape the rest must broadcast.
    """
    sizes = sizes_of(operands)

    def arrange(name: str, array: Any) -> Any:
        if not isinstance(array, xr.DataArray) or array.dims == tuple(sizes):
            return array
        lacking = {
            dim: n if name == DATA else 1 for dim, n in sizes.items() if dim not in array.dims
        }
        # A scalar coordinate of that name, which `isel` leaves, would become the new axis's label.
        return array.drop_vars(lacking, errors="ignore").expand_dims(lacking).transpose(*sizes)

    return {name: arrange(name, value) for name, value in operands.items()}
